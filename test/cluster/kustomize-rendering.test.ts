import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { localRenderer } from '../../infra/local/renderer.ts';
import { toolPath } from '../../infra/local/toolchain.ts';
import { graft } from '../../lib/kustomize/remote.ts';
import { withFiles } from '../../lib/programs/run.ts';
import { reachedFiles, remoteBases } from '../../lib/renderer/contents.ts';
import type { Tree } from '../../lib/trees/tree.ts';
import { type Any, objectsIn } from '../support/cluster.ts';
import { configMapText, messageOf, objectsOf, useWitness } from '../support/rendering.ts';
import { savedOnWindows, treeOf } from '../support/trees.ts';

const renderer = localRenderer();
const witness = useWitness();
const render = (files: Record<string, unknown>, path = '') => renderer.render({ tree: treeOf(files), path });
const builtin = (kind: string, fields: object) => ({ apiVersion: 'builtin', kind, metadata: { name: 'p' }, ...fields });

async function printedBy(tool: 'kustomize' | 'flux', tree: Tree, args: string[]): Promise<Any[]> {
  const program = await toolPath(tool);
  const run = (cwd: string) => promisify(execFile)(program, args, { cwd, env: { HOME: cwd } });
  return objectsIn((await withFiles(tmpdir(), tree, run)).stdout);
}

const patchOf = (value: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {${value}: "yes"}\n`;
const ESTATE = {
  'base/kustomization.yml': '\ufeffresources:\r\n- a.yaml\r\n- blank.yaml\r\n- sub/../b.json\r\n',
  'base/a.yaml': configMapText('a'),
  'base/b.json': { apiVersion: 'v1', kind: 'Service', metadata: { name: 'b' } },
  'base/blank.yaml': '# gone\n',
  'base/unused.yaml': configMapText('unused'),
  'parts/kustomization.yaml': {
    apiVersion: 'kustomize.config.k8s.io/v1alpha1',
    kind: 'Component',
    patches: [{ path: 'p.yaml' }, { patch: patchOf('inline') }],
  },
  'parts/p.yaml': patchOf('component'),
  'labels/kustomization.yaml': { resources: ['l.yaml'] },
  'labels/l.yaml': builtin('LabelTransformer', {
    labels: { l: 'é/😀' },
    fieldSpecs: [{ path: 'metadata/labels', create: true }],
  }),
  'shared/settings.conf': 'a=1\n',
  'shared/c.yaml': configMapText('c'),
  'prod/kustomization.yaml': {
    namespace: 'prod',
    Resources: ['../base/', '../shared/c.yaml'],
    components: ['../parts'],
    patchesStrategicMerge: ['s.yaml', patchOf('merged')],
    replacements: [{ path: 'r.yaml' }],
    configMapGenerator: [{ name: 'g', files: ['../shared/settings.conf', 'named=s.yaml'], envs: ['e.env'] }],
    transformers: ['../labels', 't.yaml', JSON.stringify(builtin('PatchTransformer', { patch: patchOf('a/b') }))],
  },
  'prod/s.yaml': patchOf('strategic'),
  'prod/t.yaml': builtin('PatchTransformer', { metadata: { name: 'q' }, path: 'u.yaml' }),
  'prod/u.yaml': patchOf('plugin'),
  'prod/e.env': 'A=1\nHOME\n',
  'prod/r.yaml': { source: { kind: 'Service' }, targets: [{ select: { name: 'c' }, fieldPaths: ['data.v'] }] },
};

test('an overlay equals what kustomize builds, and needs only the files that it reaches', async () => {
  const whole = treeOf(ESTATE);
  const tree = reachedFiles(whole, 'prod');
  expect([...whole.keys()].filter((file) => !tree.has(file))).toEqual(['base/unused.yaml']);
  const result = await renderer.render({ tree, path: './prod/' });
  const expected = await printedBy('kustomize', whole, ['build', '--load-restrictor=LoadRestrictionsNone', 'prod']);
  expect(objectsOf(result)).toEqual(expected);
  expect(Object.keys(expected[0].data)).toHaveLength(7);
  expect(result).toMatchObject({ blankFiles: ['../base/blank.yaml'] });
});

test('files that were saved as UTF-16 build as clean ones do, and a generator keeps their bytes', async () => {
  const files = {
    'k/kustomization.yaml': JSON.stringify({
      resources: ['both.yaml', '../outside.yaml'],
      patches: [{ path: 'p.yaml' }],
      configMapGenerator: [{ name: 'g', envs: ['e.env'] }],
    }),
    'k/both.yaml': `${configMapText('a')}---\n${configMapText('b')}`,
    'outside.yaml': `${configMapText('c')}---\n${configMapText('d')}`,
    'k/p.yaml': `${patchOf('first')}---\n${patchOf('second')}`,
    'k/e.env': 'A=1\nB=2\n',
  };
  const clean = objectsOf(await render(files, 'k'));
  expect(clean).toHaveLength(5);
  const saved = Object.fromEntries(Object.entries(files).map(([path, text]) => [path, savedOnWindows(text)]));
  expect(objectsOf(await render(saved, 'k'))).toEqual(clean);
  const script = savedOnWindows('echo 1\n');
  const generated = await render({
    'kustomization.yaml': { secretGenerator: [{ name: 's', files: ['script'] }] },
    script,
  });
  expect(objectsOf(generated)[0].data.script).toBe(script.toString('base64'));
});

test('an env file that is still encrypted is refused', async () => {
  const result = await render({
    'kustomization.yaml': { secretGenerator: [{ name: 's', envs: ['db.env'] }] },
    'db.env': 'PASSWORD=ENC[AES256_GCM,data:AA==]\nsops_mac=ENC[AES256_GCM,data:AA==]\n',
  });
  expect(messageOf(result)).toMatch(/^db.env: it is encrypted with SOPS; .* set `decrypt`/);
});

test('a plain folder builds the subfolders that have a kustomization', async () => {
  const overlay = (name: string) => ({
    [`apps/${name}/kustomization.yaml`]: { namePrefix: `${name}-`, resources: ['a.yaml'] },
    [`apps/${name}/a.yaml`]: configMapText('a'),
  });
  const result = await render({ ...overlay('one'), ...overlay('two'), 'apps/z.yaml': configMapText('z') }, 'apps');
  expect(objectsOf(result).map(({ metadata }) => metadata.name)).toEqual(['z', 'one-a', 'two-a']);
});

test('grafted bases are built, and reach nothing of the tree around them', async () => {
  const resources = ['https://git.example/org/repo//overlay?ref=v1', 'https://files.example/c.yaml'];
  const tree = treeOf({ 'kustomization.yaml': { resources }, 'own.yaml': configMapText('own') });
  expect(messageOf(await renderer.render({ tree, path: '' }))).toMatch(/remote base .* has not been fetched/);
  const grafted = (reference: string) => {
    const repository = treeOf({
      'overlay/kustomization.yaml': { resources: [reference] },
      'a.yaml': configMapText('a'),
    });
    const contents = { git: repository, file: Buffer.from(configMapText('c')) };
    return graft(
      tree,
      remoteBases(tree, '').map((base) => ({ base, content: contents[base.type] })),
    );
  };
  const built = await renderer.render({ tree: reachedFiles(grafted('../a.yaml'), ''), path: '' });
  expect(objectsOf(built).map(({ metadata }) => metadata.name)).toEqual(['a', 'c']);
  expect(messageOf(await renderer.render({ tree: grafted('../../../own.yaml'), path: '' }))).toMatch(/leads outside/);
  expect(remoteBases(grafted('github.com/org/more'), '')).toMatchObject([{ url: 'https://github.com/org/more' }]);
});

describe('a kustomization reads nothing outside its tree', () => {
  const PLACES: Record<string, (reference: string) => object> = {
    resources: (to) => ({ resources: [to] }),
    'a field in another case': (to) => ({ BASES: [to] }),
    components: (to) => ({ components: [to] }),
    patches: (to) => ({ patches: [{ Path: to }] }),
    patchesJson6902: (to) => ({ patchesJson6902: [{ path: to, target: { name: 'a' } }] }),
    patchesStrategicMerge: (to) => ({ patchesStrategicMerge: [to] }),
    "a generator's files": (to) => ({ configMapGenerator: [{ name: 'g', files: [`k=${to}`] }] }),
    "a generator's envs": (to) => ({ secretGenerator: [{ name: 'g', envs: [to] }] }),
    crds: (to) => ({ crds: [to] }),
    configurations: (to) => ({ configurations: [to] }),
    openapi: (to) => ({ openapi: { path: to } }),
    replacements: (to) => ({ replacements: [{ path: to }] }),
    validators: (to) => ({ validators: [to] }),
    'an inline transformer': (to) => ({ transformers: [JSON.stringify(builtin('PatchTransformer', { path: to }))] }),
    'an inline generator': (to) => ({ generators: [JSON.stringify(builtin('ConfigMapGenerator', { files: [to] }))] }),
  };

  test.each(Object.entries(PLACES))('through %s', async (_, fields) => {
    for (const reference of [witness.url, witness.file, witness.folder, `../../../../../../..${witness.file}`]) {
      // A file in the tree whose path is spelled like the URL does not make the URL local.
      const files = { 'kustomization.yaml': fields(reference), [witness.url.replace('//', '/')]: configMapText('a') };
      expect(messageOf(await render(files))).toMatch(/leads outside|has not been fetched|may not name a URL/);
    }
    expect(witness.requests).toEqual([]);
  });

  test('through text that kustomize would read in another way than the check does', async () => {
    const header = 'apiVersion: builtin\nmetadata: {name: p}\n';
    for (const plugin of [
      `${header}kind: PatchTransformer\n# note\u2028path: ${witness.url}\n`,
      `${header}kind: PatchTransformer\npath: ${witness.url}\nkind: HashTransformer\n`,
    ]) {
      await render({ 'kustomization.yaml': { transformers: ['t.yaml'] }, 't.yaml': plugin });
    }
    await render({ 'kustomization.yaml': `namePrefix: p\n# note\u2028resources: [${witness.url}]\n` });
    const unnamed = `apiVersion: builtin\nkind: HashTransformer\n#/../../../../../../..${witness.folder}`;
    expect(messageOf(await render({ 'kustomization.yaml': { transformers: [unnamed] } }))).not.toContain('witness');
    expect(witness.requests).toEqual([]);
  });

  test("through a patch of a plugin's settings", async () => {
    const patch = JSON.stringify([{ op: 'add', path: '/path', value: witness.url }]);
    const result = await render({
      'kustomization.yaml': { transformers: ['plugins'] },
      'plugins/kustomization.yaml': { resources: ['t.yaml'], patches: [{ patch, target: { name: 'p' } }] },
      'plugins/t.yaml': builtin('PatchTransformer', {}),
    });
    expect(messageOf(result)).toContain('"patches" is not supported in a folder of generators or transformers');
  });

  test('and runs no program', async () => {
    const made = join(witness.folder, 'made');
    const exec = JSON.stringify({ exec: { path: '/usr/bin/touch', args: [made] } });
    const metadata = { name: 'f', annotations: { 'config.kubernetes.io/function': exec } };
    for (const plugin of [
      { apiVersion: 'example.com/v1', kind: 'F', metadata },
      builtin('HelmChartInflationGenerator', {}),
    ]) {
      const result = await render({ 'kustomization.yaml': { generators: ['f.yaml'] }, 'f.yaml': plugin });
      expect(messageOf(result)).toMatch(/^f.yaml: only kustomize's built-in/);
    }
    expect(existsSync(made)).toBe(false);
  });
});

test.each([
  ['a missing file', { resources: ['gone.yaml'] }, 'k/kustomization.yaml: "gone.yaml" is no file'],
  ['an unknown field', { imports: ['a.yaml'] }, 'the field "imports" is not supported'],
  ['a chart', { helmCharts: [{ name: 'a' }] }, 'make the chart a source of its own'],
  ['broken YAML', 'resources:\n- a\n b: [', 'k/kustomization.yaml:3: '],
  ['a cycle', { resources: ['.'] }, 'cycle detected'],
  ['a patch with no target', { patches: [{ patch: patchOf('k') }] }, /^kustomize: no resource matches .*ConfigMap/],
])('%s is named, with no temporary path', async (_, kustomization, expected) => {
  const message = messageOf(await render({ 'k/kustomization.yaml': kustomization }, 'k'));
  expect(message).toMatch(expected);
  expect(message).not.toContain('kubeferry-');
});

test("kustomize's errors show no secret value", async () => {
  const literals = ['password=marked-value', 'password=marked-other'];
  for (const files of [
    { 'kustomization.yaml': { secretGenerator: [{ name: 's', literals: [...literals, 'no-equals'] }] } },
    {
      'kustomization.yaml': { secretGenerator: [{ name: 's', envs: ['vars'] }] },
      vars: Buffer.from('A=marked-value\xff\n', 'latin1'),
    },
    {
      'kustomization.yaml': { resources: ['s.yaml'] },
      's.yaml': { apiVersion: 'v1', kind: 'Secret', stringData: { k: 'marked-value' } },
    },
  ]) {
    expect(messageOf(await render(files))).not.toMatch(/marked|109 97 114/);
  }
});

test('substitution equals that of flux build', async () => {
  const substitute = {
    N: '3',
    S: 'a.b/c.d',
    E: '',
    YES: 'yes',
    LIST: '[1, b]',
    LINES: 'one\ntwo',
    U: 'éa',
    NAME: 'web',
  };
  const forms = ['N', 'S^', 'S^^', 'U^', 'YES,,', '#U', 'S:2', 'S:2:3', 'S: -3', 'S:x', 'S:99', 'S#*.', 'S##*.'];
  forms.push(
    'S%.*',
    'S%%.*',
    'S#[a-c]?',
    'S/./-',
    'S//./$&',
    'S/./',
    'S/#a/z',
    'S/%d/z',
    'S/\\//|',
    'E:=d e',
    'E:-${N}x',
  );
  forms.push('UNSET:=', 'UNSET=d', 'N:=d', 'E:+d', 'E:?d', 'E:=', 'YES', 'LIST', 'LINES', 'E:="1"');
  const texts = [
    ...forms.flatMap((form) => [`\${${form}}`, `x\${${form}}`]),
    ...[
      '$N',
      '$${N}',
      '$$',
      '$$${N}',
      '"${N}"',
      "'${N}",
      '${N}: x',
      '${N} #x',
      ' ${N}',
      '*${N}',
      '- ${N}',
      '${N}\t',
      '😀${N}',
    ],
    ...['${E}\n${N}\n${E}\n', ' ${N}\nb', '${N}\n\n', '${N} \nb', 'a\\b ${N}\n', `${'long '.repeat(30)}\${E:=a b} end`],
  ];
  const object = (name: string, metadata: object, spec: object) =>
    JSON.stringify({ apiVersion: 'example.com/v1', kind: 'Thing', metadata: { name, ...metadata }, spec });
  const off = { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' };
  const things = [
    object('a-${NAME}', {}, { list: texts, fields: { ...texts }, 'key-${NAME}': 1 }),
    object('b', { annotations: off }, { kept: '${N} ${' }),
    object('c', { labels: off }, { kept: '${N}' }),
  ];
  const spec = {
    interval: '1m',
    prune: true,
    sourceRef: { kind: 'GitRepository', name: 'r' },
    postBuild: { substitute },
  };
  const plain = {
    'app/things.yaml': things.join('\n---\n'),
    'flux.yaml': {
      apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
      kind: 'Kustomization',
      metadata: { name: 'app', namespace: 'flux-system' },
      spec,
    },
  };
  const args = ['build', 'kustomization', 'app', '--path=app', '--kustomization-file=flux.yaml', '--dry-run'];
  const essence = (objects: Any[]) => objects.map(({ metadata, spec }) => [metadata.name, spec]);
  const expected = essence(await printedBy('flux', treeOf(plain), args));
  for (const files of [plain, { ...plain, 'app/kustomization.yaml': { resources: ['things.yaml'] } }])
    expect(essence(objectsOf(await renderer.render({ tree: treeOf(files), path: 'app', substitute })))).toEqual(
      expected,
    );
});
