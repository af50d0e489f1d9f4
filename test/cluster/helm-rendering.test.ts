import { execFile } from 'node:child_process';
import { chmodSync, readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { localPrograms, localRenderer } from '../../infra/local/renderer.ts';
import { toolPath } from '../../infra/local/toolchain.ts';
import { type Capabilities, readCapabilities } from '../../lib/helm/capabilities.ts';
import type { HelmSettings, LookupReader } from '../../lib/helm/settings.ts';
import { HELM_LIMITS } from '../../lib/helm/template.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { type RunLimits, withFiles } from '../../lib/programs/run.ts';
import { processBuilder } from '../../lib/renderer/builder.ts';
import { renderWithLookups } from '../../lib/renderer/lookups.ts';
import { newRenderer } from '../../lib/renderer/render.ts';
import { packTree } from '../../lib/trees/archive.ts';
import { type Any, Cluster, objectsIn, until } from '../support/cluster.ts';
import { secret } from '../support/objects.ts';
import { usePlane } from '../support/planes.ts';
import { chartYaml, configMapText, messageOf, objectsOf, useWitness } from '../support/rendering.ts';
import { savedOnWindows, treeOf } from '../support/trees.ts';

type Files = Record<string, unknown>;

const plane = usePlane();
const witness = useWitness();
const renderer = localRenderer();
const RELEASE = { releaseName: 'web', namespace: 'default' };
let cluster: Cluster;
let capabilities: Capabilities;

beforeAll(async () => {
  cluster = new Cluster(plane);
  capabilities = await readCapabilities(cluster.client);
});
afterAll(() => cluster?.client.close());
afterEach(() => vi.unstubAllEnvs());

const read: LookupReader = async (lookup) =>
  (await cluster.client.request<Any>('GET', pathOf(lookup)).catch(ignoreCodes(404))) ?? null;
const under = (folder: string, files: Files) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));
const packaged = (files: Files) => packTree(treeOf(under('any', files)));
/** A chart whose one ConfigMap holds what `template` prints. */
const printing = (template: string, more: Files = {}): Files => ({
  'Chart.yaml': chartYaml('web'),
  'templates/a.yaml': configMapText('a', `>-\n    ${template}`),
  ...more,
});
const requestFor = (files: Files, helm: Partial<HelmSettings> = {}) => ({
  tree: treeOf(files),
  path: '',
  helm: { ...RELEASE, capabilities, ...helm },
});
const render = (files: Files, helm?: Partial<HelmSettings>) => renderer.render(requestFor(files, helm));
const printed = async (files: Files, helm?: Partial<HelmSettings>) =>
  objectsOf(await render(files, helm)).at(-1).data.v;
const hook = (name: string, when: string) =>
  configMapText(name).replace('metadata:', `metadata:\n  annotations: {helm.sh/hook: ${when}}`);
const crd = (kind: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.example.com` },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
});

test('an install and an upgrade render what real Helm releases', async () => {
  await cluster.apply(secret('default', 'db', { password: 'kept' }));
  const facts = {
    apis: '.Capabilities.APIVersions | toJson | fromJsonArray | sortAlpha | join "\\n"',
    version: '.Capabilities.KubeVersion | toJson',
    release: '.Release | toJson',
    values: '.Values | toJson',
    tpl: 'tpl .Values.greeting .',
    files: '.Files.Glob "**" | toJson | fromJson | keys | sortAlpha | toJson',
    found: '(lookup "v1" "Secret" "default" "db").data | toJson',
    absent: 'lookup "v1" "Secret" "default" "none" | toJson',
    clusterScoped: '(lookup "v1" "Namespace" "ignored" "default").metadata.uid',
    list: '(lookup "v1" "Namespace" "" "").items | len',
  };
  const data = Object.entries(facts).map(([key, action]) => `  ${key}: {{ ${action} | quote }}\n`);
  const subchart = (name: string, more: Files) => ({
    'Chart.yaml': chartYaml(name),
    'templates/a.yaml': configMapText('{{ .Chart.Name }}', '"{{ .Values.global.env }} {{ .Release.Revision }}"'),
    ...more,
  });
  const dependency = (name: string, more: object) => ({ name, version: '1.0.0', ...more });
  const dependencies = [
    dependency('db', { alias: 'one' }),
    dependency('db', { alias: 'two' }),
    dependency('unused', { condition: 'unused.enabled' }),
  ];
  const files = {
    'Chart.yaml': chartYaml('web', { kubeVersion: '>=1.30.0-0', dependencies }),
    '.helmignore': '*.bak\nscratch/\n',
    'values.yaml': {
      greeting: 'to {{ .Release.Name }}',
      global: { env: 'dev' },
      unused: { enabled: false },
      dropped: 1,
    },
    'values-prod.yaml': '\ufeffglobal: {env: prod}\r\nbig: 1000000\r\nlast: file\r\n',
    'values.schema.json': {
      properties: { last: { $ref: '#/definitions/text' } },
      definitions: { text: { type: 'string' } },
    },
    'crds/widgets.json': crd('Widget'),
    'conf/a.conf': 'a',
    'conf/a.bak': 'b',
    'scratch/a': 'c',
    'charts/db-1.0.0.tgz': await packaged(
      subchart('db', { 'charts/inner-1.0.0.tgz': await packaged(subchart('inner', { 'templates/a.yaml': '' })) }),
    ),
    ...under('charts/unused', subchart('unused', { 'crds/gadgets.json': crd('Gadget') })),
    'templates/facts.yaml': configMapText('facts') + data.join(''),
    'templates/mixed.yaml': [
      hook('late', '"test,post-install"'),
      configMapText('m'),
      '# nothing',
      hook('probe', 'test'),
      'apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: m}',
    ].join('\n---\n'),
    'templates/early.yaml': hook('early', 'pre-upgrade'),
    'templates/widget.yaml': { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' } },
    'templates/NOTES.txt': 'Revision {{ .Release.Revision }} of "{{ .Release.Name }}"{{ .Values.none }}\n',
  };
  const values = [{ last: 'layer', dropped: null, odd: 'a\u2028b\u0085 😀' }];
  const helm = await toolPath('helm');
  const onDisk = treeOf({ ...under('chart', files), 'layer.yaml': 'last: layer\ndropped: null\nodd: "a\\Lb\\N 😀"' });

  for (const [revision, verb] of [
    [1, 'install'],
    [2, 'upgrade'],
  ] as const) {
    const settings = { valuesFiles: ['values-prod.yaml'], values, revision, upgrade: verb === 'upgrade' };
    const request = requestFor(files, { ...settings, capabilities: await readCapabilities(cluster.client) });
    const { result } = await renderWithLookups(renderer, request, read);
    // Helm creates the CRD itself, but does not always wait for discovery to list it.
    await cluster.apply(crd('Widget'));
    const args = [verb, 'web', 'chart', '-f', 'chart/values-prod.yaml', '-f', 'layer.yaml', '--no-hooks', '-o', 'json'];
    const { stdout } = await withFiles(tmpdir(), onDisk, (cwd) =>
      promisify(execFile)(helm, args, { cwd, env: { HOME: cwd, KUBECONFIG: plane.kubeconfigPath } }),
    );
    const { manifest, hooks, info } = JSON.parse(stdout);
    const kept = hooks
      .filter(({ events }: Any) => events.join() !== 'test')
      .flatMap((one: Any) => objectsIn(one.manifest));
    expect(kept).toHaveLength(2);
    expect(objectsOf(result)).toEqual([crd('Widget'), ...objectsIn(manifest), ...kept]);
    expect(result).toMatchObject({ notes: info.notes });
    expect((result as Any).manifests.slice(0, 2)).toMatchObject([
      { origin: 'web/crds/widgets.json', fromCrds: true },
      { origin: 'web/templates/mixed.yaml' },
    ]);
  }
});

test('a chart that was saved as UTF-16 renders as a clean one does', async () => {
  const files = {
    'Chart.yaml': JSON.stringify(chartYaml('web')),
    '.helmignore': 'draft.yaml\n',
    'values.yaml': 'a: one\n',
    'values.schema.json': '{"required": ["b"]}\n',
    'prod.yaml': 'b: two\n',
    'templates/both.yaml': `${configMapText('a', '{{ .Values.a }}')}---\n${configMapText('b', '{{ .Values.b }}')}`,
    'templates/draft.yaml': configMapText('draft'),
  };
  const tree = new Map(Object.entries(files).map(([path, text]) => [path, savedOnWindows(text)]));
  const result = await renderer.render({ tree, path: '', helm: { ...RELEASE, valuesFiles: ['prod.yaml'] } });
  expect(objectsOf(result).map(({ data }) => data.v)).toEqual(['one', 'two']);
});

test('values that are still encrypted are refused', async () => {
  const sealed = { password: 'ENC[AES256_GCM,data:AA==]', sops: { mac: 'ENC[AES256_GCM,data:AA==]' } };
  const tree = treeOf({ 'Chart.yaml': chartYaml('web'), 'secrets.yaml': sealed });
  for (const settings of [{ valuesFiles: ['secrets.yaml'] }, { values: [sealed] }]) {
    const result = await renderer.render({ tree, path: '', helm: { ...RELEASE, ...settings } });
    expect(messageOf(result)).toMatch(/^(secrets.yaml|values): it is encrypted with SOPS/);
  }
});

test('a packaged chart renders as its folder does', async () => {
  const files = printing('{{ .Values.a }}', { 'more.yaml': 'a: b' });
  const helm = { ...RELEASE, valuesFiles: ['./more.yaml'] };
  const result = await renderer.render({
    tree: treeOf({ 'c/web.tgz': await packaged(files) }),
    path: 'c/web.tgz',
    helm,
  });
  expect(objectsOf(result)).toMatchObject([{ data: { v: 'b' } }]);
});

describe('lookup', () => {
  const files = printing(
    '{{ (lookup "v1" "ConfigMap" "default" "a").data }}{{ (lookup "v1" "ConfigMap" "default" "a").data }}',
  );
  const lookup = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespace: 'default', name: 'a' };
  const body = { apiVersion: 'v1', kind: 'ConfigMap', data: { k: 'v' } };

  test('is reported once while it has no answer, and then answered', async () => {
    expect(await render(files)).toMatchObject({
      state: 'needsLookups',
      lookups: [lookup],
      ifAbsent: { state: 'rendered' },
    });
    expect(await printed(files, { answers: [{ lookup, body }] })).toBe('map[k:v]map[k:v]');
  });

  test('costs one run of Helm and one read in this process', async () => {
    const [counted, reader] = [{ render: vi.fn(renderer.render) }, vi.fn(async () => body)];
    expect((await renderWithLookups(counted, requestFor(files), reader)).answers).toEqual([{ lookup, body }]);
    expect([counted.render.mock.calls.length, reader.mock.calls.length]).toEqual([1, 1]);
  });

  test('never takes a failed read for absence', async () => {
    const failing = () => Promise.reject(new Error('the cluster is down'));
    await expect(renderWithLookups(renderer, requestFor(files), failing)).rejects.toThrow('the cluster is down');
  });
});

describe('a chart reads nothing outside itself', () => {
  test('no file, variable or address', async () => {
    const reads = ['../kubeconfig', '../values-0.yaml', witness.file].map((path) => `{{ .Files.Get "${path}" }}`);
    expect(await printed(printing(`[${reads.join('')}{{ getHostByName "localhost" }}]`), { values: [{ a: 1 }] })).toBe(
      '[]',
    );
    expect(messageOf(await render(printing('{{ env "HOME" }}')))).toContain('function "env" not defined');
  });

  test("nothing that a schema names, its subcharts' included, and the rest of the schema holds", async () => {
    const targets = [witness.url, `file://${witness.file}`, witness.file];
    const outside = targets.flatMap((to) => [
      { $ref: to },
      { $dynamicRef: to },
      { $schema: to, $id: `urn:x:${to.length}` },
    ]);
    const schema = { $schema: witness.url, allOf: outside, properties: { count: { type: 'integer' } } };
    const subchart = { 'Chart.yaml': chartYaml('sub'), 'values.schema.json': schema };
    const files = printing('ok', { 'values.schema.json': schema, 'charts/sub.tgz': await packaged(subchart) });
    expect(await printed(files)).toBe('ok');
    const message = messageOf(await render(files, { values: [{ count: 'x', sub: { count: 'y' } }] }));
    expect(message).toMatch(/web:.*count.*got string, want integer.*sub:.*count/);

    for (const id of ['$id', 'id']) {
      const moved = { [id]: witness.url, properties: { a: { $ref: '#/definitions/a' } }, definitions: { a: {} } };
      for (const draft of [
        'http://json-schema.org/draft-04/schema#',
        'http://json-schema.org/draft-07/schema#',
        undefined,
      ])
        await render(printing('ok', { 'values.schema.json': { $schema: draft, $ref: '#/hidden', hidden: moved } }));
    }
    const disguised = printing('ok', { 'x\\values.schema.json': { $ref: witness.url } });
    expect(messageOf(await render(disguised))).toContain('backslash');
    expect(witness.requests).toEqual([]);
  });
});

describe('errors', () => {
  test.each([
    [
      'a failed template',
      printing('{{ required "give a host" .Values.host }}'),
      {},
      /web\/templates\/a.yaml:7:\d+\): give a host$/,
    ],
    ['a nil pointer', printing('{{ .Values.a.b }}'), {}, /web\/templates\/a.yaml:7:.*nil pointer/],
    ['broken syntax', printing('{{ if }}'), {}, /web\/templates\/a.yaml:7.*missing value for if/],
    ['broken YAML', printing('x\n}: ['), {}, /^YAML parse error on web\/templates\/a.yaml: .*line \d+: [\w ]+$/],
    [
      'failed notes',
      printing('x', { 'templates/NOTES.txt': '{{ fail "no" }}' }),
      {},
      /\(web\/templates\/NOTES.txt:1:\d+\): no$/,
    ],
    ['no object', printing('x', { 'templates/b.yaml': 'a: b' }), {}, /^web\/templates\/b.yaml:1: /],
    ['a missing values file', printing('x'), { valuesFiles: ['../v.yaml'] }, /the chart has no file "..\/v.yaml"/],
    [
      'a broken values file',
      printing('x', { 'v.yaml': 'a: [' }),
      { valuesFiles: ['v.yaml'] },
      /failed to parse v.yaml: .*line 1/,
    ],
    [
      'a missing subchart',
      printing('x', { 'Chart.yaml': chartYaml('web', { dependencies: [{ name: 'db' }] }) }),
      {},
      /^the chart's dependencies .*missing.*: db$/,
    ],
    ['a broken subchart', printing('x', { 'charts/db.tgz': 'text' }), {}, /^charts\/db.tgz: the archive is not/],
    [
      'too old a cluster',
      printing('x', { 'Chart.yaml': chartYaml('web', { kubeVersion: '>=2' }) }),
      {},
      /requires kubeVersion/,
    ],
    ['a name like a flag', printing('x'), { releaseName: '--help' }, /invalid release name/],
  ])('name %s', async (_, files, helm, expected) => {
    expect(messageOf(await render(files, helm))).toMatch(expected);
  });

  test('show no secret value from values or lookups', async () => {
    await cluster.apply(secret('default', 'quoted', { key: 'marked-in-cluster' }));
    const found = '(lookup "v1" "Secret" "default" "quoted").data.key';
    const listed = '(lookup "v1" "Secret" "default" "").items | toJson';
    const values = [{ host: 'marked-listed-value', auth: { adminPassword: 'marked-by-its-key' } }];
    for (const template of [
      `{{ fail (print (toJson .Values) (b64enc .Values.host) " " ${found} " " (b64dec ${found})) }}`,
      `{{ fail (${listed}) }}`,
      'x\n  w: *{{ .Values.host }}',
      'x\n---\n{{ .Values.host }}',
    ]) {
      const request = { ...requestFor(printing(template), { values }), secrets: ['marked-listed-value'] };
      const message = messageOf((await renderWithLookups(renderer, request, read)).result);
      expect(message).toContain('web/templates/a.yaml');
      expect(message).not.toMatch(/marked|bWFya2Vk/);
    }
  });
});

describe('limits', () => {
  const LOOP = '{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}';
  const limited = (limits: Partial<RunLimits>) =>
    newRenderer(processBuilder(localPrograms(), { ...HELM_LIMITS, ...limits }));

  const left = () => readdirSync(localPrograms().scratch());

  test.each([
    ['loops', LOOP, { cpuSeconds: 1 }, 'Helm was stopped after 1 s of CPU time'],
    [
      'prints gigabytes',
      '{{ range until 4000 }}{{ repeat 1000000 "x" }}{{ end }}',
      { memoryBytes: 2 ** 28 },
      'more than 256 MiB of memory',
    ],
    ['prints too much', '{{ repeat 200000 "x" }}', { outputBytes: 2 ** 16 }, 'the limit for a Bundle'],
    ['includes itself', '{{ include .Template.Name . }}', {}, 'nested reference'],
  ])('a chart that %s fails, and leaves no file', async (_, template, limits, expected) => {
    expect(messageOf(await limited(limits).render(requestFor(printing(template))))).toContain(expected);
    expect(left()).toEqual([]);
  });

  test('a process that is killed in the middle of a render leaves no file', async () => {
    const script = `
      const { localRenderer } = await import('./infra/local/renderer.ts');
      const { savedOnWindows, treeOf } = await import('./test/support/trees.ts');
      const [files, helm] = JSON.parse(process.argv[1]);
      const read = () => process.kill(process.pid, 'SIGKILL');
      await localRenderer().render({ tree: treeOf(files), path: '', helm }, { read });`;
    const input = JSON.stringify([printing('{{ lookup "v1" "Secret" "a" "b" }}'), { ...RELEASE, capabilities }]);
    await withFiles(tmpdir(), [], async (TMPDIR) => {
      const ran = promisify(execFile)(process.execPath, ['-e', script, input], { env: { ...process.env, TMPDIR } });
      await expect(ran).rejects.toMatchObject({ signal: 'SIGKILL' });
      await until('the files to be removed', () => readdirSync(TMPDIR).length === 0);
    });
  });

  test('many renders of a chart that loops hold up no other chart, and end when they are aborted', async () => {
    const [patient, stop] = [limited({ cpuSeconds: 60 }), new AbortController()];
    const looping = Array.from({ length: 100 }, () =>
      patient.render(requestFor(printing(LOOP)), { signal: stop.signal }),
    );
    const ended = Promise.allSettled(looping);
    expect(objectsOf(await patient.render(requestFor(printing('ok'))))).toHaveLength(1);
    stop.abort();
    expect(new Set((await ended).map(({ status }) => status))).toEqual(new Set(['rejected']));
    expect(left()).toEqual([]);
  });
});

test('an older Helm on the PATH is passed over, and with none at all the result says what to install', async () => {
  await withFiles(tmpdir(), [['helm', '#!/bin/sh\necho v3.19.0\n']], async (folder) => {
    chmodSync(join(folder, 'helm'), 0o755);
    vi.stubEnv('PATH', folder);
    expect(await localPrograms().helm()).toEqual([await toolPath('helm')]);
    vi.stubEnv('XDG_CACHE_HOME', folder);
    vi.stubEnv('KUBEBUILDER_ASSETS', undefined);
    const result = await localRenderer().render(requestFor(printing('x')));
    expect(result).toMatchObject({ cause: 'Unavailable', message: expect.stringContaining('no helm 4') });
  });
});
