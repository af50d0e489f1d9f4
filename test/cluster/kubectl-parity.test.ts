import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { parseJson } from '../../lib/base/json.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { schemaOf, withStorableNulls } from '../../lib/engine/plan/nulls.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { parseYaml, readInline, readManifests } from '../../lib/manifests/read.ts';
import { CASES, hasCases } from '../support/cases.ts';
import { kubectl, usePlane } from '../support/planes.ts';

const plane = usePlane();
let client;
let inputs = 0;

const CRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            typed:
              type: object
              properties:
                text: {type: string}
                defaulted: {type: string, default: fallback}
                list: {type: array, items: {type: string}}
                map: {type: object, additionalProperties: {type: string}}
`;

beforeAll(async () => {
  client = new KubeClient(storedCredentials(plane.kubeconfig, 'test'));
  await kubectl(plane, ['apply', '-f', '-'], CRD);
  await kubectl(plane, ['wait', '--for=condition=Established', 'crd/things.example.com']);
});
afterAll(() => client.close());

function locationOf({ apiVersion, kind, metadata }) {
  const namespace = kind.startsWith('Cluster') ? undefined : (metadata.namespace ?? 'default');
  return { apiVersion, plural: `${kind.toLowerCase()}s`, namespace, name: metadata.name };
}

/** What is stored, less what differs between any two creations. The object is deleted, so that its name is free again. */
async function take(object) {
  const live = await client.get(locationOf(object));
  await client.delete(locationOf(object), { uid: live.metadata.uid });
  const { uid, resourceVersion, creationTimestamp, managedFields, annotations, ...metadata } = live.metadata;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _, ...others } = annotations ?? {};
  return { ...live, metadata: { ...metadata, annotations: others } };
}

function fileOf(input) {
  const file = join(plane.directory, `input-${inputs++}.yaml`);
  writeFileSync(file, input);
  return file;
}

async function viaKubectl(input, ...flags) {
  const printed = await kubectl(plane, ['apply', ...flags, '-o', 'json', '-f', fileOf(input)]);
  const applied = JSON.parse(printed);
  return Promise.all((applied.items ?? [applied]).map(take));
}

async function viaReader(located) {
  const schema = schemaOf(parseYaml(CRD, 'the CRD')[0], 'example.com/v1');
  const objects = located.map(({ manifest: { object } }) =>
    object.kind === 'Thing' ? withStorableNulls(object, schema) : object,
  );
  await Promise.all(objects.map((object) => client.apply(locationOf(object), object, undefined)));
  return Promise.all(objects.map(take));
}

async function expectParity(input) {
  const expected = await viaKubectl(input);
  expect(expected).not.toEqual([]);
  expect(await viaReader(readManifests(Buffer.from(input), 'input'))).toEqual(expected);
  return expected;
}

const head = (kind, name) =>
  `apiVersion: ${kind === 'Thing' ? 'example.com/' : ''}v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n`;
const thing = (spec) => `${head('Thing', 'a')}spec:\n${spec.replace(/^/gm, '  ')}\n`;
const values = (words) => thing(words.map((word, index) => `v${index}: ${word}`).join('\n'));
const scalars = (words) => values(words.split(' '));
const config = (name, rest = 'data:\n  k: v\n') => head('ConfigMap', name) + rest;
const json = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { k: '}{"\\' } });
const line = (name) => JSON.stringify(json(name));
const list = (items, kind = 'List') => `apiVersion: v1\nkind: ${kind}\nitems: ${items}\n`;
const deployment = (container, pod = '') => `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null}
spec:
  replicas:
  strategy: {}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {creationTimestamp: null, labels: {app: web}, annotations: null}
    spec:
      ${pod}
      containers:
        - name: web
          image: web
          ${container}
status: {}
`;
const MULTILINE = config('a', 'data:\n  block: |\n    één\n    two\n  quoted: "a\n    b"\n');

const ACCEPTED = {
  booleans: scalars('y Y yes Yes YES yEs n N no No NO on On ON oN off Off OFF true True TRUE tRue false "yes" t f'),
  integers: scalars(
    '0 -0 +1 0644 0o644 0O17 -0644 08 0099 0x1F 0XfF -0x1 0b101 -0b11 0b2 1_000 1__0 _1 1_ 0_7 0x 0o8 00',
  ),
  floats: scalars(
    '1e3 1E+3 1.0 1. .5 -.5 +.5 .5_5 ._5 1_0.5 1e e3 . .e1 1.2.3 1e400 1e-7 1e18 1e21 0.1 -0.0 1,000 0x1p2',
  ),
  'dates and times': scalars('2001-12-14 2001-12-14T21:59:43.10Z 2001-1-2 12:30 12:30:45 190:20:30.15 = <<'),
  '64-bit integers': scalars(
    '9007199254740993 -9007199254740993 9223372036854775807 -9223372036854775808 0x7fffffffffffffff 9223372036854775808 18446744073709551615 18446744073709551616 123456789012345678901234567890',
  ),
  '64-bit integers in JSON': `{"apiVersion":"example.com/v1","kind":"Thing","metadata":{"name":"a"},"spec":{"a":9007199254740993,"b":[-9223372036854775808,18446744073709551615,1.0,1e3]}}`,
  tags: values([
    '!!str 1',
    '!!int "7"',
    '!!float 1',
    '!!bool "yes"',
    '!!binary aGk=',
    '!custom 12',
    '! 12',
    '!x {a: 1}',
    '!!timestamp 2001-12-14',
    '!!str',
  ]),
  'keys that are not strings': thing(
    '1 0x10 010 yes off 1.5 2.0 1e6 1000001 1e-5 3.14159265358979 .inf 2001-12-14 9007199254740993 __proto__ constructor toJSON'
      .split(' ')
      .map((key) => `${key}: v`)
      .join('\n'),
  ),
  'a repeated key': thing('a: {x: 1}\nb: 2\na: {z: 3}'),
  'anchors and merge keys': thing(
    'a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nafter: {<<: *a, p: 9}\nbefore: {p: 9, <<: *a}\nmany: {<<: [*a, *b]}\ntwice: {<<: *a, <<: *b}\nquoted: {"<<": *a}\ns: &s text\n*s : *s\nagain: &a 5\nlast: *a',
  ),
  'block scalars': thing(
    'a: |\n  x\n  ---\n  # y\n\nb: >-\n  x\n  y\n\n   z\nc: |+\n  x\n\nd: |2\n    x\ne: |\nf: plain\n  continued',
  ),
  'a block scalar with no final newline': config('a', 'data:\n  k: |\n    x'),
  'kept blank lines before a separator': `${config('a', 'data:\n  k: |+\n    x\n\n\n')}---\n${config('b', 'data:\n  k: |+\n    x\n\n    ')}`,
  escapes: values(['"\\x41\\u00e9\\U0001F600\\e\\0\\_\\ "', '"it\\\'s"', "'it''s'", '"a\\\n    b"']),
  'characters that JSON may hold raw and YAML may not': values([
    '"a\\Nb"',
    '"a\\x7fb"',
    '"a\\x9fb"',
    '"a\\uFFFEb"',
    '"a\\uFEFFb"',
    '"a \\L b"',
  ]),
  'brackets and quotes that continue with little indentation': `${head('Thing', 'a')}spec:\n  a: [\n    1,\n  ]\n  b: {\nx: 1,\n  z: one\ntwo\n}\n  c: "one\n  two\n\nthree"\n  d: 'one\ntwo'\n`,
  'tabs and tight comments': `${head('Thing', 'a')}spec:\t{a:\t[1,\t2],\tb: "x"}#c\n`,
  'colons in flow style': values(['[http://x:80/y, a:b]', '{"a":1}', '[a: 1]']),
  CRLF: `${MULTILINE}---\n${config('b')}`.replaceAll('\n', '\r\n'),
  'a byte-order mark': `\uFEFF---\n${MULTILINE}---\n\uFEFF${config('b')}`,
  'a byte-order mark before JSON': `\uFEFF${line('a')}${line('b')}`,
  'UTF-16': Buffer.from(`\uFEFF${MULTILINE}`, 'utf16le'),
  'non-ASCII text': config('a', 'data:\n  k: héllo 世界 😀\u00a0\n  l: \u00a0x\n'),
  'empty and comment-only documents': `---\n---\n# only\n--- # note\n\n${config('a')}...\n---\nnull\n---\n  \n---`,
  'an indented document': config('a').replace(/^/gm, '  '),
  'indented JSON': JSON.stringify(json('a'), null, '\t'),
  'concatenated JSON': `${line('a')}${line('b')}\n${JSON.stringify(json('c'), null, 2)} ${line('d')}\n`,
  'JSON between separators': `${line('a')}\n---\n${line('b')}\n---\n${config('c')}`,
  'flow style that starts like JSON': `{"apiVersion": v1, kind: ConfigMap, metadata: {name: a}, data: {k: '}'},}`,
  Lists: `${list(`[${line('a')}, ${line('b')}]`)}---\n${list('[]')}`,
  'a typed list': list('[{metadata: {name: a}}, {metadata: {name: b}}]', 'ConfigMapList'),
  'nulls in fields': deployment('resources:\n          env:\n          args: null', 'volumes: null'),
  'a null that stands for an empty structure': deployment(
    '',
    'volumes: [{name: a, emptyDir: }]\n      securityContext:',
  ),
  'nulls in maps of strings': `${config('a', 'data:\n  k:\n  l: v\n')}---\n${head('Secret', 'a')}data:\n  k:\nstringData:\n  l:\n`,
  'nulls in selectors and quantities': deployment(
    'resources: {limits: {cpu: null, memory: 1Gi}}',
    'nodeSelector: {a: null}',
  ),
  'a null in a list': deployment('args: [a, null]'),
  'null labels and annotations': `${config('a', '  labels: {a: null, b: c}\n  annotations: {a: null, b: c}\n')}`,
  'empty metadata': `${head('Thing', 'a')}  namespace: ""\n  labels: {}\n  annotations:\n  finalizers: []\n`,
  'nulls in the typed fields of a custom resource': `${head('Thing', 'a')}typed: {text: null, defaulted: null, list: null, map: {a: null}}\n`,
  'numbers as quantities': deployment('resources: {limits: {cpu: 0.5, memory: 1e9}}'),
  'a name that RBAC allows, and a namespace on a cluster-scoped object':
    'apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: "sys:a b?c#d+é", namespace: ignored}\n',
  'text that looks like a template': config('a', 'data:\n  k: "{{ $labels.job }}"\n  l: |\n    {{- if .X }}\n'),
};

const REFUSED = {
  'broken indentation': config('a', 'data:\n  k: v\n l: w\n'),
  'an unclosed bracket': config('a', 'data: {k: v\nimmutable: true\n'),
  'an unclosed quote': config('a', 'data:\n  k: "v\n  l: w\n'),
  'a tab as indentation': config('a', 'data:\n\tk: v\n'),
  'content after a separator': `--- ${line('a')}\n`,
  'an unknown alias': thing('a: *b'),
  'an alias inside its anchor': thing('a: &a [*a]'),
  'a null key': thing('~: a'),
  infinity: thing('a: .inf'),
  'a value that does not fit its tag': thing('a: !!int x'),
  'a merge of a string': thing('<<: a'),
  'an unrendered Helm template': config('{{ .Release.Name }}'),
  'a number as a label': config('a', '  labels: {version: 1.0}\n'),
  'a number as a name': config('123'),
  'a slash in a name': config('a/b'),
  'no kind': 'apiVersion: v1\nmetadata: {name: a}\n',
  'generateName alone': 'apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: a-}\n',
  'a bare list': `[${line('a')}]`,
};

describe('stores what kubectl stores', () => {
  test.each(Object.entries(ACCEPTED))('%s', (_, input) => expectParity(input));

  test('random text that is nearly a number', async () => {
    const word = fc.string({ unit: fc.constantFrom(...'00112789_.+-exobE'), minLength: 1, maxLength: 6 });
    await expectParity(values((await fc.sample(word, { seed: 7, numRuns: 3000 })).filter((text) => text !== '-')));
  });

  test('nulls in the free fields of a custom resource, which only its server-side apply keeps', async () => {
    const input = thing('a: null\nb: {c: ~}\nd: [null, {e: }]');
    expect(await viaReader(readManifests(input, 'input'))).toEqual(await viaKubectl(input, '--server-side'));
  });

  test('inline objects', async () => {
    const input = ACCEPTED['64-bit integers in JSON'];
    expect(await viaReader(readInline([parseJson(input)], 'inline'))).toEqual(await viaKubectl(input));
  });

  test('nested Lists and null items, as one flat List', async () => {
    const located = readManifests(
      `${list(`[null, {kind: List, items: [${line('a')}, ~]}]`)}---\n${list('null')}`,
      'input',
    );
    expect(await viaReader(located)).toEqual(await viaKubectl(list(`[${line('a')}]`)));
  });

  test('a repeated variable, as the last one alone', async () => {
    const located = readManifests(deployment('env: [{name: A, value: a}, {name: B}, {name: A, value: b}]'), 'input');
    expect(await viaReader(located)).toEqual(await viaKubectl(deployment('env: [{name: B}, {name: A, value: b}]')));
  });

  test('the output of helm template', async () => {
    const folder = join(plane.directory, 'charts');
    const env = { ...process.env, HOME: folder };
    const helm = await toolPath('helm');
    mkdirSync(folder);
    execFileSync(helm, ['create', 'web'], { cwd: folder, env });
    const only = ['deployment', 'serviceaccount'].flatMap((name) => ['--show-only', `templates/${name}.yaml`]);
    expect(
      await expectParity(execFileSync(helm, ['template', 'a', 'web', ...only], { cwd: folder, env })),
    ).toHaveLength(2);
  });

  test.each(['yaml', 'json'])('objects exported as %s', async (format) => {
    const file = fileOf(`${deployment('')}---\n${MULTILINE}---\n${ACCEPTED['64-bit integers']}`);
    await kubectl(plane, ['apply', '-f', file]);
    const exported = await kubectl(plane, ['get', '-f', file, '--show-managed-fields', '-o', format]);
    const originals = await Promise.all(parseYaml(exported, 'exported')[0].items.map(take));
    expect(await viaReader(readManifests(exported, 'exported'))).toEqual(originals);
  });
});

describe('refuses what kubectl refuses', () => {
  test.each(Object.entries(REFUSED))('%s', async (_, input) => {
    await expect(kubectl(plane, ['apply', '--dry-run=server', '-f', fileOf(input)])).rejects.toThrow();
    expect(() => readManifests(input, 'input')).toThrow(SourceError);
  });
});

test.each([
  'ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]',
  'env: [{name: A, value: a}, {name: A, value: $(A)b}]',
])('leaves a duplicate that has an effect for the server to name: %s', async (container) => {
  await expect(viaReader(readManifests(deployment(container), 'input'))).rejects.toThrow('duplicate entries');
});

const APPS = join(CASES, 'apps');

test.skipIf(!hasCases)('parses published applications to the values that kubectl parses', async () => {
  const files = readdirSync(APPS, { recursive: true }).filter((file) => /\.yaml$/.test(file) && !file.includes('v1/'));
  const paths = files.map((file) => join(APPS, file));
  // A no-op local patch makes kubectl print what it read, with no need for the kinds to be served.
  const flags = [
    'patch',
    '--local',
    '--type=merge',
    '-p',
    '{}',
    '-o',
    'json',
    ...paths.flatMap((path) => ['-f', path]),
  ];
  const digests = (located) => located.map(({ manifest }) => `${manifest.object.metadata.name} ${manifest.digest}`);
  const ours = paths.flatMap((path) => readManifests(readFileSync(path), path));
  expect(ours.length).toBeGreaterThan(100);
  expect(digests(ours)).toEqual(digests(readManifests(await kubectl(plane, flags), 'kubectl')));
});
