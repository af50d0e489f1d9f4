import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { localRenderer } from '../../infra/local/renderer.ts';
import { convertArgo } from '../../lib/import/argocd/argocd.ts';
import { Checkout } from '../../lib/import/checkout.ts';
import { convertFluxCheckout, convertFluxClusters } from '../../lib/import/flux/flux.ts';
import { convertReleases, releasesIn, secretsOfRelease } from '../../lib/import/helm.ts';
import { matchesSelector } from '../../lib/kube/selector.ts';
import { hunksOf } from '../../lib/operations/diff/patch.ts';
import { type Imported, toBundles } from '../../lib/operations/import/bundles.ts';
import { beyondMarks } from '../../lib/operations/import/marks.ts';
import { fillTemplates } from '../../lib/render/template.ts';
import { mergeValues } from '../../lib/sources/values.ts';
import { readFolder } from '../../lib/trees/folder.ts';
import type { Tree } from '../../lib/trees/tree.ts';
import { CASES, hasCases } from '../support/cases.ts';
import type { Any } from '../support/cluster.ts';

const URL = 'https://git.example/fleet.git';
const renderer = localRenderer();

const made =
  (apiVersion: string, kind: string, namespace?: string) =>
  (name: string, spec: Any, more: Any = {}): Any => ({
    apiVersion,
    kind,
    spec,
    ...more,
    metadata: { name, namespace, ...more.metadata },
  });
const kustomization = (name: string, spec: Any, more?: Any) =>
  made('kustomize.toolkit.fluxcd.io/v1', 'Kustomization', 'flux-system')(
    name,
    { prune: true, sourceRef: { kind: 'GitRepository', name: 'flux-system' }, ...spec },
    more,
  );
const release = (name: string, spec: Any = {}) =>
  made(
    'helm.toolkit.fluxcd.io/v2',
    'HelmRelease',
    'shop',
  )(name, {
    chart: { spec: { chart: 'web', version: '1.x', sourceRef: { kind: 'HelmRepository', name: 'charts' } } },
    ...spec,
  });
const gitRepository = (spec: Any = {}) =>
  made(
    'source.toolkit.fluxcd.io/v1',
    'GitRepository',
    'flux-system',
  )('flux-system', { url: URL, ref: { branch: 'main' }, ...spec });
const charts = made(
  'source.toolkit.fluxcd.io/v1',
  'HelmRepository',
  'shop',
)('charts', { url: 'https://charts.example' });
const core = (kind: string, name: string, namespace: string | undefined, more: Any) =>
  made('v1', kind, namespace)(name, undefined, more);
const application = made('argoproj.io/v1alpha1', 'Application', 'argocd');
const applicationSet = made('argoproj.io/v1alpha1', 'ApplicationSet', 'argocd');
const AUTOMATED = { project: 'default', syncPolicy: { automated: { prune: true, selfHeal: true } } };

function filesOf(files: Record<string, Any>): Tree {
  const text = (content: Any) =>
    typeof content === 'string'
      ? content
      : [content]
          .flat()
          .map((one) => JSON.stringify(one))
          .join('\n---\n');
  return new Map(Object.entries(files).map(([path, content]) => [path, Buffer.from(text(content))]));
}

function resultOf({ bundles, notes }: Imported) {
  return {
    specs: Object.fromEntries(bundles.map(({ bundle }) => [bundle.metadata.name, bundle.spec as Any])),
    needs: bundles.flatMap(({ needs }) => needs),
    fields: notes.map(({ field }) => field),
    failed: notes.filter(({ failed }) => failed),
    printed: JSON.stringify([bundles.map(({ bundle }) => bundle), notes]),
  };
}

const fluxTree = async (tree: Tree) =>
  resultOf(toBundles(await convertFluxCheckout(new Checkout(tree, renderer)), 'kubeferry'));
const flux = (files: Record<string, Any>) => fluxTree(filesOf(files));
const live = async (clusters: Record<string, Any[]>, secrets?: string[]) =>
  resultOf(toBundles(await convertFluxClusters(new Map(Object.entries(clusters))), 'kubeferry', secrets));

async function argoTree(tree: Tree) {
  const checkout = new Checkout(tree, renderer, { url: URL });
  const objects = (await checkout.named()).map(({ object }) => object);
  return resultOf(toBundles(await convertArgo(objects, { checkout, home: 'home' }), 'kubeferry'));
}
const argo = (objects: Any[], files = {}) => argoTree(filesOf({ 'argo/apps.yaml': objects, ...files }));

/** The value with its templates filled in, as delivery fills them. */
function filled(value: Any, cluster: Any, inputs: Any = {}): Any {
  const holder = { apiVersion: 'v1', kind: 'Holder', metadata: { name: 'it' }, value };
  const { object, error } = fillTemplates(holder, { cluster, inputs, targetNamespace: 'shop', secretInputs: [] });
  expect(error).toBeUndefined();
  return object.value;
}

describe('Flux', () => {
  test('a HelmRelease is read as its overlay and its Kustomization build it, and Flux’s objects are not delivered', async () => {
    const { specs } = await flux({
      'clusters/prod/sync.yaml': [
        gitRepository(),
        kustomization('base', { path: './base', wait: true }),
        kustomization('apps', { path: './apps', dependsOn: [{ name: 'base' }], postBuild: { substitute: { N: '3' } } }),
      ],
      'base/all.yaml': [core('Namespace', 'shop', undefined, {}), charts, release('db')],
      'apps/kustomization.yaml': {
        resources: ['web.yaml'],
        patches: [{ patch: JSON.stringify(release('web', { values: { tier: 'prod' } })) }],
      },
      'apps/web.yaml': release('web', { values: { replicas: '$' + '{N}' } }),
      'apps/off.yaml': release('off'),
      'README.md': '{{ not YAML',
    });
    expect(Object.keys(specs).sort()).toEqual(['base', 'db', 'web']);
    expect(specs.web).toEqual({
      sources: [
        {
          chart: { repository: 'https://charts.example', name: 'web', version: '1.x' },
          helm: { releaseName: 'web', values: { replicas: 3, tier: 'prod' } },
        },
      ],
      targets: { clusterNames: ['prod'], namespace: 'shop' },
      dependsOn: [{ bundle: 'base' }, { bundle: 'db' }],
    });
    expect(specs.base.overrides).toContainEqual({ target: { group: 'helm.toolkit.fluxcd.io' }, omit: true });
  });

  test('a Kustomization of a repository’s root keeps its Bundle when only its own file is read', async () => {
    const { specs } = await flux({ 'sync.yaml': [gitRepository(), kustomization('all', { path: './' })] });
    expect(specs.all.sources).toEqual([{ git: { url: URL, branch: 'main' } }]);
  });

  test('a folder with a broken link gets no Bundle', async () => {
    const files = filesOf({
      'sync.yaml': [gitRepository(), kustomization('app', { path: 'app' })],
      'app/a.yaml': core('ConfigMap', 'a', 'shop', {}),
    });
    const { apps, notes } = await convertFluxCheckout(new Checkout(files, renderer, { brokenLinks: ['app/b.yaml'] }));
    expect([apps, notes.map(({ object }) => object)]).toEqual([[], ['app/b.yaml', 'Kustomization flux-system/app']]);
  });

  test('a secret variable becomes a template, with its default', async () => {
    const { specs, needs } = await flux({
      'clusters/prod/sync.yaml': [
        gitRepository(),
        kustomization('apps', { path: 'apps', postBuild: { substituteFrom: [{ kind: 'Secret', name: 'vars' }] } }),
      ],
      'apps/web.yaml': [charts, release('web', { values: { host: 'web.$' + '{DOMAIN}', zone: '$' + '{ZONE:=a}' } })],
    });
    expect(filled(specs.web.sources[0].helm.values, { name: 'prod' }, { vars: { DOMAIN: 'example.com' } })).toEqual({
      host: 'web.example.com',
      zone: 'a',
    });
    expect(specs.web.sources[0].helm.values.host).toBe('web.{{ferry inputs.vars.DOMAIN }}');
    expect(specs.web.inputs).toEqual([{ name: 'vars', secretRef: { name: 'vars' } }]);
    expect(needs).toEqual([{ kind: 'Secret', name: 'vars', from: { namespace: 'flux-system', name: 'vars' } }]);
  });

  test('what targetNamespace and components change is kept', async () => {
    const { specs } = await flux({
      'clusters/prod/sync.yaml': [
        gitRepository(),
        kustomization('app', { path: 'app', targetNamespace: 'shop', components: ['../extra'] }),
      ],
      'app/one.yaml': [core('ConfigMap', 'one', 'other', {}), core('ConfigMap', 'two', undefined, {})],
      'extra/kustomization.yaml': {
        apiVersion: 'kustomize.config.k8s.io/v1alpha1',
        kind: 'Component',
        resources: ['more.yaml'],
      },
      'extra/more.yaml': core('ConfigMap', 'more', undefined, {}),
    });
    expect(specs.app.overrides).toEqual([
      {
        target: { kind: 'ConfigMap', name: 'one' },
        jsonPatch: [{ op: 'replace', path: '/metadata/namespace', value: 'shop' }],
      },
    ]);
    expect(specs.app.sources[1].manifests).toMatchObject([{ metadata: { name: 'more', namespace: 'shop' } }]);
  });

  test.each([
    ['web', '@repo/apps/**', '@artifact/x/', 'x/web', 'apps/web'],
    ['web', '@repo/apps/', '@artifact/x/', 'x/apps/web', 'apps/web'],
    ['{app}', '@repo/apps/{team}/{app}/**', '@artifact/{team}/{app}/', 'shop/web', 'apps/shop/web'],
  ])('the artifact %s, copied from %s to %s, has %s from %s', async (name, from, to, path, expected) => {
    const sources = [{ alias: 'repo', kind: 'GitRepository', name: 'flux-system' }];
    const generator = made(
      'source.extensions.fluxcd.io/v1beta1',
      'ArtifactGenerator',
      'flux-system',
    )('all', { sources, artifacts: [{ name, copy: [{ from, to }] }] });
    const { specs } = await live({
      a: [
        gitRepository(),
        generator,
        kustomization('web', { path, sourceRef: { kind: 'ExternalArtifact', name: 'web' } }),
      ],
    });
    expect(specs.web.sources[0].git.path).toBe(expected);
  });

  test('one Bundle gives each cluster the values that it had', async () => {
    const values = {
      a: { replicas: 2, host: "it's", only: { x: [1, null] }, same: 1 },
      b: { replicas: 5, host: 'b', same: 1 },
    };
    const { specs } = await live({
      a: [charts, release('web', { values: values.a })],
      b: [charts, release('web', { values: values.b })],
    });
    expect(specs.web.targets.clusterNames).toEqual(['a', 'b']);
    for (const name of ['a', 'b'] as const)
      expect(filled(specs.web.sources[0].helm.values, { name })).toEqual(values[name]);
  });

  test('clusters do not share a Secret of values', async () => {
    const objects = [charts, release('web', { valuesFrom: [{ kind: 'Secret', name: 'values' }] })];
    const { specs, needs } = await live({ a: objects, b: objects });
    expect(Object.keys(specs)).toEqual(['web-a', 'web-b']);
    expect(needs.map(({ name }) => name)).toEqual(['values', 'b-values']);
  });

  test.each([
    [undefined, { branch: 'master' }],
    [{ branch: 'b', tag: 't' }, { tag: 't' }],
    [{ semver: '1.x', tag: 't' }, { semver: '1.x' }],
    [{ name: 'refs/tags/v1' }, { tag: 'v1' }],
  ])('the ref %j is %j', async (ref, expected) => {
    const { specs } = await live({ a: [gitRepository({ ref }), kustomization('app', { path: './app/' })] });
    expect(specs.app.sources).toEqual([{ git: { url: URL, path: 'app', ...expected } }]);
  });

  test('the release name, pruning and suspension are kept', async () => {
    const { specs } = await live({
      a: [
        charts,
        gitRepository(),
        release('web', { targetNamespace: 'store', suspend: true }),
        kustomization('app', { prune: false }),
      ],
    });
    expect(specs.web).toMatchObject({
      suspend: true,
      targets: { namespace: 'store' },
      sources: [{ helm: { releaseName: 'store-web' } }],
    });
    expect(specs.app.policy).toEqual({ prune: 'None' });
  });

  test('a field that is not known is named, and an app that would go elsewhere gets no Bundle', async () => {
    const { specs, fields, failed } = await live({
      a: [
        charts,
        release('web', { novel: 1, install: { novel: 2 } }),
        release('far', { kubeConfig: {} }),
        release('odd', { values: [1] }),
      ],
    });
    expect(Object.keys(specs)).toEqual(['web']);
    expect(fields).toEqual(expect.arrayContaining(['spec.novel', 'spec.install.novel']));
    expect(failed.map(({ field }) => field)).toEqual(['spec.kubeConfig', 'spec.values']);
  });

  test('no secret value is printed, and the Bundle still gives it', async () => {
    const values = {
      auth: { password: 'hidden-1', existingSecret: 'db' },
      env: [{ name: 'API_TOKEN', value: 'hidden-2' }],
      dsn: 'pg://u:hidden-3@db',
      host: 'a.hidden-4',
    };
    const objects = [{ ...charts, spec: { url: 'https://u:hidden-5@charts.example' } }, release('web', { values })];
    const { specs, needs, printed } = await live({ a: objects }, ['hidden-4']);
    expect(printed).not.toContain('hidden-');
    expect(specs.web.sources[0].helm.values.auth.existingSecret).toBe('db');
    expect(filled(specs.web.sources[0].helm.values, { name: 'a' }, { withheld: needs[0]?.data })).toEqual(values);
  });
});

describe('Argo CD', () => {
  const chart = { repoURL: 'https://charts.example', chart: 'web', targetRevision: '1.0.0' };
  const setOf = (generators: Any[], source: Any, more: Any = {}) =>
    applicationSet('web', {
      generators,
      ...more,
      template: {
        metadata: { name: 'web' },
        spec: {
          ...AUTOMATED,
          source,
          destination: { name: more.goTemplate ? '{{ .name }}' : '{{name}}', namespace: 'shop' },
        },
      },
    });
  const merge = (over: Any) => ({
    merge: {
      mergeKeys: ['server'],
      generators: [
        { clusters: { values: { v: '1.0.0' } } },
        { clusters: { selector: { matchLabels: over }, values: { v: '2.0.0' } } },
      ],
    },
  });

  test('an Application with several sources keeps the order of its values', async () => {
    const helm = {
      valueFiles: ['$values/web.yaml'],
      values: 'a: 1\nb: 1',
      parameters: [
        { name: 'b', value: '2' },
        { name: 'c\\.d[1]', value: '3', forceString: true },
      ],
    };
    const sources = [
      { ...chart, repoURL: 'registry.example/charts', helm },
      { repoURL: URL, targetRevision: 'v1.2.3', ref: 'values' },
    ];
    const { specs } = await argo([
      application('web', {
        ...AUTOMATED,
        sources,
        destination: { server: 'https://kubernetes.default.svc', namespace: 'shop' },
      }),
    ]);
    expect(specs.web).toEqual({
      targets: { clusterNames: ['home'], namespace: 'shop' },
      sources: [
        {
          chart: { repository: 'oci://registry.example/charts', name: 'web', version: '1.0.0' },
          helm: {
            releaseName: 'web',
            crds: 'Apply',
            valuesFrom: [{ git: { url: URL, tag: 'v1.2.3', path: 'web.yaml' } }],
            values: { a: 1, b: 2, 'c.d': [null, '3'] },
          },
        },
      ],
    });
  });

  test('an Application that is synced by hand delivers nothing, and gains no subfolder', async () => {
    const files = {
      'web/a.yaml': core('ConfigMap', 'a', 'shop', {}),
      'web/old/b.yaml': core('ConfigMap', 'b', 'shop', {}),
    };
    const { specs } = await argo(
      [application('web', { source: { repoURL: URL, path: 'web' }, destination: { name: 'a' } })],
      files,
    );
    expect(specs.web).toMatchObject({
      mode: 'Report',
      policy: { prune: 'None' },
      sources: [{ git: { path: 'web/a.yaml' } }],
    });
  });

  test('a merge over values is one Bundle with a condition', async () => {
    const { specs } = await argo([
      setOf([merge({ env: 'prod' })], { ...chart, helm: { values: 'tag: {{values.v}}\nhost: {{name}}.example' } }),
    ]);
    const { values } = specs.web.sources[0].helm;
    expect(specs.web.targets).toEqual({ clusterSelector: {}, namespace: 'shop', onDeselect: 'Prune' });
    expect(filled(values, { name: 'a', labels: { env: 'prod' } })).toEqual({ tag: '2.0.0', host: 'a.example' });
    expect(filled(values, { name: 'b' })).toEqual({ tag: '1.0.0', host: 'b.example' });
  });

  test('a merge over the chart’s version gives each cluster exactly one Bundle', async () => {
    const { specs } = await argo([
      setOf([merge({ env: 'prod', tier: 'one' })], { ...chart, targetRevision: '{{values.v}}' }),
    ]);
    const versions = (labels: Any) =>
      Object.values(specs)
        .filter(({ targets }) => matchesSelector(targets.clusterSelector, labels))
        .map(({ sources }) => sources[0].chart.version);
    expect([{}, { env: 'prod' }, { tier: 'one' }, { env: 'prod', tier: 'one' }].map(versions)).toEqual([
      ['1.0.0'],
      ['1.0.0'],
      ['1.0.0'],
      ['2.0.0'],
    ]);
  });

  test('a list of clusters in Go templates is one Bundle', async () => {
    const list = { elements: [{ name: 'a', env: 'dev' }, { name: 'b' }] };
    const { specs } = await argo([
      setOf([{ list }], { repoURL: URL, path: 'web/{{ .env | default "prod" }}' }, { goTemplate: true }),
    ]);
    expect(['a', 'b'].map((name) => filled(specs.web.sources[0].git.path, { name }))).toEqual(['web/dev', 'web/prod']);
  });

  test('a matrix of folders and clusters gives a Bundle for each folder', async () => {
    const git = { repoURL: URL, directories: [{ path: 'apps/*' }, { path: 'apps/old', exclude: true }] };
    const set = setOf([{ matrix: { generators: [{ git }, { clusters: {} }] } }], { repoURL: URL, path: '{{path}}' });
    set.spec.template.metadata.name = '{{name}}-{{path.basename}}';
    const { specs } = await argo([set], { 'apps/one/a.yaml': '', 'apps/two/a.yaml': '', 'apps/old/a.yaml': '' });
    expect(Object.entries(specs).map(([name, { sources }]) => [name, sources[0].git.path])).toEqual([
      ['one', 'apps/one'],
      ['two', 'apps/two'],
    ]);
  });

  test('a version that depends on the cluster is taken from its Secret, or else nothing is delivered', async () => {
    const set = setOf([{ clusters: { selector: { matchLabels: { env: 'prod' } } } }], {
      ...chart,
      targetRevision: '{{metadata.annotations.v}}',
    });
    const metadata = {
      labels: { 'argocd.argoproj.io/secret-type': 'cluster', env: 'prod' },
      annotations: { v: '3.0.0' },
    };
    const secret = core('Secret', 'a', 'argocd', { metadata, stringData: { name: 'a', server: 'https://a.example' } });
    expect((await argo([set])).specs.web.mode).toBe('Report');
    expect((await argo([set, secret])).specs.web).toMatchObject({
      targets: { clusterNames: ['a'] },
      sources: [{ chart: { version: '3.0.0' } }],
    });
  });

  test('a generator or a template that is not understood gives no Bundle', async () => {
    const sets = [
      setOf([{ pullRequest: {} }], chart),
      setOf([{ clusters: {} }], { ...chart, chart: '{{ if .x }}a{{ end }}' }, { goTemplate: true }),
    ];
    const { specs, failed } = await argo(sets);
    expect([specs, failed.map(({ field }) => field)]).toEqual([{}, ['spec.generators[0]', 'spec.template']]);
  });
});

describe('Helm', () => {
  const record = (name: string, version: number, status: string, more: Any = {}) => {
    const body = { info: { status }, chart: { metadata: { name: 'web', version: `${version}.0.0` } }, ...more };
    const data = { release: btoa(gzipSync(JSON.stringify(body)).toString('base64')) };
    return core('Secret', `${name}.v${version}`, 'shop', {
      data,
      metadata: { labels: { name, version: String(version) } },
    });
  };

  test('the latest revision counts if it is deployed, and a value that its Secrets hold is not printed', () => {
    const manifest = JSON.stringify(core('Secret', 'web', 'shop', { stringData: { key: 'hidden-1' } }));
    const holders = [
      record('web', 10, 'deployed', { manifest, config: { salt: 'hidden-1', size: 2 } }),
      record('web', 9, 'superseded'),
      record('db', 1, 'deployed'),
      record('db', 2, 'failed'),
    ];
    const releases = releasesIn(holders);
    const conversion = convertReleases(new Map([['a', releases]]), 'oci://registry.example/charts');
    const { specs, failed, printed } = resultOf(toBundles(conversion, 'kubeferry', releases.flatMap(secretsOfRelease)));
    expect(specs.web.sources).toMatchObject([
      { chart: { version: '10.0.0' }, helm: { releaseName: 'web', values: { size: 2 } } },
    ]);
    expect(failed.map(({ object }) => object)).toEqual(['Release shop/db']);
    expect(printed).not.toContain('hidden-');
  });
});

test.each([
  [
    { metadata: { labels: { 'kubeferry.dev/bundle': 'web' }, annotations: { 'meta.helm.sh/release-name': 'web' } } },
    true,
  ],
  [{ metadata: { labels: { team: 'shop' } } }, false],
  [{ spec: { selector: { 'app.kubernetes.io/instance': 'web' } } }, false],
  [{ spec: { template: { metadata: { labels: { 'app.kubernetes.io/instance': 'web' } } } } }, false],
])('whether adding %j is only a change of marks: %s', (more: Any, isOnlyMarks) => {
  const before = {
    kind: 'Service',
    metadata: { name: 'web' },
    spec: { selector: { a: 'b' }, template: { metadata: { labels: { a: 'b' } } } },
  };
  const diff = hunksOf(before as Any, mergeValues(before, more) as Any);
  const reasons = beyondMarks({ cluster: 'a', changes: [{ action: 'adopt', kind: 'Service', name: 'web', diff }] });
  expect(reasons).toEqual(isOnlyMarks ? [] : ['a: it would change Service web']);
});

test.skipIf(!hasCases).each([
  ['flux', fluxTree, 7],
  ['argocd', argoTree, 51],
] as const)('the %s example imports whole', async (folder, convert, count) => {
  const { specs, failed } = await convert(readFolder(join(CASES, 'gitops', folder)));
  expect([failed, Object.keys(specs).length]).toEqual([[], count]);
});
