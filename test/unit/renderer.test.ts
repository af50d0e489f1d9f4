import * as fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { globMatcher } from '../../lib/base/glob.ts';
import { pathInside } from '../../lib/base/paths.ts';
import { confinedSchema } from '../../lib/helm/schema.ts';
import { parseRemote } from '../../lib/kustomize/remote.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { chartTraits } from '../../lib/renderer/chart-traits.ts';
import { contentsOf, reachedFiles } from '../../lib/renderer/contents.ts';
import { renderWithLookups } from '../../lib/renderer/lookups.ts';
import { decodeBuild, encodeBuild } from '../../lib/renderer/payload.ts';
import { newRenderer } from '../../lib/renderer/render.ts';
import { chartYaml, configMapText, messageOf, objectsOf } from '../support/rendering.ts';
import { treeOf } from '../support/trees.ts';

const withoutPrograms = newRenderer(() => Promise.reject(new Error('no program may run')));
const helm = { releaseName: 'web', namespace: 'shop' };
const REPOSITORY = treeOf({
  'README.md': '# fleet',
  'chart/Chart.yaml': chartYaml('web'),
  'chart/.helmignore': 'ci/\n*.md\n',
  'chart/README.md': '# web',
  'chart/ci/prod.yaml': {},
  'chart/ci/dev.yaml': {},
  'chart/templates/a.yaml': configMapText('a'),
  'web-1.0.0.tgz': 'bytes',
  'overlay/Kustomization': { resources: ['../plain/b.yaml'] },
  'plain/b.yaml': configMapText('b'),
  'plain/a/z.YML': Buffer.from(`\ufeff${configMapText('z').replaceAll('\n', '\r\n')}`, 'utf16le'),
  'plain/a-blank.yaml': '# nothing\n',
  'plain/notes.txt': 'text',
  'plain/.sops.yaml': { creation_rules: [] },
  'plain/.github/workflows/ci.yaml': { on: 'push' },
});

describe('a path', () => {
  test.each([
    ['chart', 'chart', ['chart/Chart.yaml', 'chart/.helmignore', 'chart/ci/prod.yaml', 'chart/templates/a.yaml']],
    ['web-1.0.0.tgz', 'chart', ['web-1.0.0.tgz']],
    ['./overlay/', 'kustomization', ['overlay/Kustomization', 'plain/b.yaml']],
    ['overlay/Kustomization', 'kustomization', ['overlay/Kustomization', 'plain/b.yaml']],
    ['/plain', 'manifests', ['plain/a/z.YML', 'plain/a-blank.yaml', 'plain/b.yaml']],
    ['plain/b.yaml', 'manifests', ['plain/b.yaml']],
  ])('%s holds a %s, and reaches only its own files', (path, type, files) => {
    expect(contentsOf(REPOSITORY, path).type).toBe(type);
    expect([...reachedFiles(REPOSITORY, path, ['ci/prod.yaml']).keys()]).toEqual(files);
  });

  test('of plain manifests is read with no program', async () => {
    expect(await withoutPrograms.render({ tree: REPOSITORY, path: 'plain' })).toMatchObject({
      manifests: [{ origin: 'plain/a/z.YML' }, { origin: 'plain/b.yaml' }],
      blankFiles: ['a-blank.yaml'],
    });
  });

  test("keeps a manifest, or an empty file, that has the name of another tool's settings", async () => {
    const tree = treeOf({
      'a/cloudbuild.yaml': configMapText('trigger'),
      'a/renovate.json': { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'bot' } },
      'b/cloudbuild.yaml': 'steps:\n- name: builder\n',
      'b/renovate.json': { extends: [] },
      'c/cloudbuild.yaml': '',
    });
    expect(await withoutPrograms.render({ tree, path: '' })).toMatchObject({
      manifests: [{ origin: 'a/cloudbuild.yaml' }, { origin: 'a/renovate.json' }],
      blankFiles: ['c/cloudbuild.yaml'],
    });
  });

  test('that has no manifest still exists once only the files that it reaches are kept', async () => {
    const tree = reachedFiles(treeOf({ 'apps/README.md': '# none yet' }), 'apps');
    expect(objectsOf(await withoutPrograms.render({ tree, path: 'apps' }))).toEqual([]);
  });

  test.each([
    ['plai', 'the path "plai" does not exist'],
    ['plain/../..', 'leads outside'],
    ['.', 'chart is a chart; make it a source of its own'],
    ['chart', 'needs a release name'],
  ])('%s is refused: %s', async (path, message) => {
    expect(messageOf(await withoutPrograms.render({ tree: REPOSITORY, path }))).toContain(message);
  });

  test('never resolves to one outside its root', () => {
    const path = fc.array(fc.constantFrom('..', '.', '', 'a', 'root')).map((segments) => segments.join('/'));
    const inside = (text: string) => {
      expect(pathInside('root/a', text, 'root') ?? 'root').toMatch(/^root(\/(a|root))*$/);
    };
    fc.assert(fc.property(path, inside), { seed: 1, numRuns: 500 });
  });
});

test.each([
  ['{{ .Values.now }} {{ $lookup }} now, lookup {{/* randAlpha */}} {{ include "now" . }}', []],
  ['{{ include "a" (dict "Release" .Release) }} {{ .Release.Name }}', []],
  ['{{ if .Capabilities.APIVersions.Has "a" }}', ['capabilities']],
  ['{{- $s := (lookup "v1" "Secret" "a" "b") }}', ['capabilities', 'lookup']],
  ['{{ printf "}}" |\n now }}', ['varies']],
  ['{{ $.Release.IsUpgrade }} {{ genCA "a" 1 }}', ['upgrade', 'varies']],
  ['{{ toYaml .Release }}', ['upgrade', 'revision']],
])('%j has the traits %j, in a subchart and in values alike', async (text, expected) => {
  const bare = { 'Chart.yaml': chartYaml('web'), 'templates/tests/a.yaml': '"helm.sh/hook": test\n{{ randAlpha 5 }}' };
  for (const traits of [
    await chartTraits(treeOf({ ...bare, 'charts/db/templates/_a.tpl': text }), '.'),
    await chartTraits(treeOf(bare), '', { values: [{ a: [text] }] }),
  ])
    expect(Object.keys(traits).filter((name) => traits[name])).toEqual(expected);
});

test.each([
  ['https://github.com/o/r//a/b?ref=v1&timeout=9', { url: 'https://github.com/o/r', path: 'a/b', ref: 'v1' }],
  ['github.com/o/r/a/b?version=v2', { url: 'https://github.com/o/r', path: 'a/b', ref: 'v2' }],
  ['git@git.example:o/g/r.git/a', { url: 'ssh://git@git.example/o/g/r.git', path: 'a' }],
  ['git::ssh://git@git.example:2222/r.git', { url: 'ssh://git@git.example:2222/r.git', path: '' }],
  ['https://git.example/o/p/_git/r/a', { url: 'https://git.example/o/p/_git/r', path: 'a' }],
  ['https://github.com/o/r/releases/download/v1/all.yaml', { type: 'file' }],
  ['https://files.example/install', { type: 'file' }],
])('%s is a remote base', (reference, expected) => {
  expect(parseRemote(reference, true)).toMatchObject({ type: 'git', ...expected });
});

test('a schema keeps its references to itself, and a property named like one', () => {
  const $id = 'https://charts.example/values.json';
  const schema = {
    $id,
    allOf: [{ $ref: `${$id}#/a` }, { $ref: 'other.json' }],
    properties: { $ref: { type: 'string' } },
  };
  const confined = JSON.parse(String(confinedSchema(Buffer.from(`\ufeff${JSON.stringify(schema)}`), 'f')));
  expect(confined).toEqual({ ...schema, allOf: [{ $ref: '#/a' }, {}] });
});

test('a pattern with many stars is matched without backtracking', () => {
  expect(globMatcher(`${'*a'.repeat(50)}b`)('a'.repeat(500))).toEqual([]);
});

test('a .helmignore that would take minutes is refused, and the usual one is not', () => {
  const files = Object.fromEntries(Array.from({ length: 20_000 }, (_, at) => [`files/${'a'.repeat(30)}${at}`, '']));
  const reached = (rules: string) => reachedFiles(treeOf({ ...files, 'Chart.yaml': '', '.helmignore': rules }), '');
  expect(reached('.git/\n*.swp\n*.bak\n*~\n.idea/\n'.repeat(5)).size).toBe(20_002);
  expect(() => reached(`${'*a'.repeat(20)}*[b]\n`.repeat(300))).toThrow('too many patterns');
});

describe('substitution', () => {
  const render = (value: string, substitute: Record<string, string>) =>
    withoutPrograms.render({ tree: treeOf({ 'a.yaml': `---\n${configMapText('a', value)}` }), path: '', substitute });

  test('with no variables changes nothing', async () => {
    expect(objectsOf(await render('${A} $$', {}))[0].data.v).toBe('${A} $$');
  });

  test('takes a variable that is empty, has a default or is escaped', async () => {
    expect(objectsOf(await render('x${A}${B:=}${B:-d}$${B}', { A: '' }))[0].data.v).toBe('xd${B}');
  });

  test('does not show a part of a secret value as the name of a variable', async () => {
    const password = 'a${marked}z';
    const tree = treeOf({ 'a.yaml': configMapText('a', password) });
    const result = await withoutPrograms.render({ tree, path: '', substitute: { A: 'a' }, secrets: [password] });
    expect(messageOf(result)).toMatch(/^(?!.*marked).*data.v: .* is not set/);
  });

  test.each([
    ['${A', { A: 'a' }, /^a.yaml:2: data.v: .*malformed/],
    ['${A}', { A: 'marked: value' }, /^a.yaml:2: data.v: (?!.*marked)/],
    ['${A}', { A: 'a\rkind: Other' }, /line break/],
    ['${A}', { 'a-b': '' }, /"a-b" is no variable name/],
    ['${A//a/${A//a/${A}}}', { A: 'a'.repeat(5000) }, /past the limit/],
    ['${B}', { A: 'a' }, /in ConfigMap a: the variable B is not set;.* \$\{B:=\} .* \$\$\{B\} .*substitute: disabled$/],
    ['${B^^}', { A: 'a' }, /B is not set/],
    ['${B:1}', { A: 'a' }, /B is not set/],
    ['${#B}', { A: 'a' }, /B is not set/],
    ['${A:=${B}}', { A: 'a' }, /B is not set/],
  ])('refuses %s', async (value, variables, expected) => {
    expect(messageOf(await render(value, variables))).toMatch(expected);
  });
});

test('a kustomization is built once for all the variables that it is rendered with', async () => {
  const documents = [{ origin: 'k', text: configMapText('a', '${A}') }];
  const builder = vi.fn(async () => ({ output: { documents }, unanswered: [] }));
  const renderer = newRenderer(builder);
  const valueFor = async (A: string) =>
    objectsOf(await renderer.render({ tree: REPOSITORY, path: 'overlay', substitute: { A } }))[0].data.v;
  expect([...(await Promise.all(['a', 'b'].map(valueFor))), await valueFor('c')]).toEqual(['a', 'b', 'c']);
  expect(builder).toHaveBeenCalledOnce();
});

describe('lookups that are answered between renders', () => {
  const request = { tree: REPOSITORY, path: 'chart', helm };
  const alwaysAsking = newRenderer(async (build) => {
    const name = String(build.type === 'helm' && build.helm.answers?.length);
    return { output: { documents: [] }, unanswered: [{ apiVersion: 'v1', kind: 'Secret', plural: 'secrets', name }] };
  });

  test('end for a chart that always asks for more', async () => {
    expect(messageOf((await renderWithLookups(alwaysAsking, request, async () => ({}))).result)).toContain('8 deep');
  });

  test('fail the render if one is refused', async () => {
    const refusing = () => Promise.reject(new SourceError('not that Secret'));
    expect(messageOf((await renderWithLookups(alwaysAsking, request, refusing)).result)).toBe('not that Secret');
  });
});

test("a build reaches the function as it was sent, whatever its files' bytes", () => {
  const files = fc.dictionary(
    fc.string({ unit: 'grapheme' }),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  );
  const arrives = (given: Record<string, Buffer>) => {
    const build = {
      type: 'helm',
      path: '',
      tree: treeOf(given),
      helm: { ...helm, values: [{ id: 2n ** 60n }] },
    } as const;
    expect(decodeBuild(JSON.parse(JSON.stringify(encodeBuild(build))))).toEqual(build);
  };
  fc.assert(fc.property(files, arrives), { seed: 1, numRuns: 30 });
});
