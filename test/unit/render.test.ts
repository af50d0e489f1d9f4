import { describe, expect, test } from 'vitest';
import { RESTMapper } from '../../lib/kube/discovery.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import { readInline } from '../../lib/manifests/read.ts';
import { render } from '../../lib/render/render.ts';

const resources = Object.entries({ ConfigMap: 'Namespaced', Secret: 'Namespaced', Namespace: 'Cluster' }).map(
  ([kind, scope]) => ({ resource: `${kind.toLowerCase()}s`, responseKind: { kind }, scope }),
);
const mapper = new RESTMapper([{ items: [{ metadata: {}, versions: [{ version: 'v1', resources }] }] }]);

const object = (kind, metadata = {}, rest = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'a', ...metadata },
  ...rest,
});
const configMap = (metadata = {}, data = { x: '1' }) => object('ConfigMap', metadata, { data });
const widget = { ...object('Widget'), apiVersion: 'example.test/v1' };
const widgetCrd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.test' },
  spec: {
    group: 'example.test',
    scope: 'Cluster',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [{ name: 'v1', served: true }],
  },
};

/** Renders for the cluster `prod`. `original` says where on the hub each manifest was copied from. */
function rendering(objects, { namespaces, hub, original, ...settings } = {}) {
  const manifests = readInline(objects, 'test').map(({ manifest }) => manifest);
  const originals = original && Object.fromEntries(manifests.map(({ digest }) => [digest, original]));
  const cluster = { metadata: { name: 'prod', labels: { env: 'prod' } }, spec: { hub } };
  return render({ manifests, settings: { ...settings, originals } }, { cluster, mapper, namespaces });
}

const namesIn = ({ manifests }) => manifests.map(({ ref }) => nameOf(ref));
const namespaces = ['x', 'y'];

test.each([
  ['default, if nothing names one', configMap(), {}, ['ConfigMap default/a']],
  ["the Bundle's", configMap(), { namespace: 'web' }, ['ConfigMap web/a']],
  ["the manifest's own first", configMap({ namespace: 'own' }), { namespace: 'web' }, ['ConfigMap own/a']],
  ['none for a cluster-scoped kind', object('Namespace', { namespace: 'own' }), { namespaces }, ['Namespace a']],
  ['each one that is selected', configMap(), { namespaces }, ['ConfigMap x/a', 'ConfigMap y/a']],
  ['its own, whatever is selected', configMap({ namespace: 'own' }), { namespaces }, ['ConfigMap own/a']],
  [
    'a copy for each, if a template reads targetNamespace',
    configMap({ namespace: 'own', name: '{{ferry targetNamespace }}' }),
    { namespaces },
    ['ConfigMap own/x', 'ConfigMap own/y'],
  ],
  ["never a hub object's own", configMap(), { namespaces, hub: true, original: { namespace: 'x' } }, ['ConfigMap y/a']],
  [
    "a hub object's own on another cluster",
    configMap(),
    { namespace: 'x', original: { namespace: 'x' } },
    ['ConfigMap x/a'],
  ],
])('the namespace is %s', (_name, manifest, options, expected) => {
  expect(namesIn(rendering([manifest], options))).toEqual(expected);
});

test("a kind takes its scope from the Bundle's own CRD", () => {
  expect(namesIn(rendering([widget]))).toEqual(['Widget default/a']);
  expect(namesIn(rendering([widget, widgetCrd]))[0]).toBe('Widget a');
});

describe('overrides', () => {
  const set = (x, more = {}) => ({ target: {}, patch: { data: { x } }, ...more });

  test.each([
    ['apply in order', [set('2'), set('3')], ['3'], []],
    ['come before templates', [set('{{ferry cluster.name }}')], ['prod'], []],
    ['leave other clusters alone', [set('2', { clusterSelector: { matchLabels: { env: 'dev' } } })], ['1'], []],
    ['match the defaulted namespace', [set('2', { target: { namespace: 'default' } })], ['2'], []],
    ['omit a manifest', [{ target: {}, omit: true }, set('2')], [], []],
    ['warn if unused', [set('2', { target: { name: 'b' } })], ['1'], ['overrides[0] matches no manifest']],
  ])('%s', (_name, overrides, values, warnings) => {
    const result = rendering([configMap()], { overrides });
    expect([result.manifests.map(({ object }) => object.data.x), result.warnings]).toEqual([values, warnings]);
  });
});

test.each([
  ['a template fails', [configMap({}, { x: '{{ferry cluster.no }}' })], {}, 'TemplateError', 'does not exist'],
  ['a name is not valid', [configMap({ name: "{{ferry 'a/b' }}" })], {}, 'TemplateError', 'not a valid name'],
  [
    'an override fails',
    [configMap()],
    { overrides: [{ target: {}, jsonPatch: [{ op: 'remove', path: '/no' }] }] },
    'TemplateError',
    'overrides[0]: jsonPatch[0]',
  ],
  [
    'a template gives a bad policy',
    [configMap({ annotations: { 'kubeferry.dev/prune': '{{ferry cluster.name }}' } })],
    {},
    'Invalid',
    'kubeferry.dev/prune must be',
  ],
  ['a hub object cannot be copied', [configMap()], { original: { error: 'gone' } }, 'MissingReference', 'gone'],
  [
    'two manifests differ for one object',
    [configMap(), configMap({ namespace: 'default' }, { x: '2' })],
    {},
    'Invalid',
    'defined twice',
  ],
])('a manifest carries an error when %s', (_name, objects, options, reason, message) => {
  const { manifests } = rendering(objects, options);
  expect(manifests.map(({ error }) => error)).toEqual([{ reason, message: expect.stringContaining(message) }]);
});

test('two manifests that come to the same object count once', () => {
  const { manifests } = rendering([configMap(), configMap({ namespace: 'default' })]);
  expect(manifests.map(({ error }) => error)).toEqual([undefined]);
});

test('a hook that is never applied is skipped, with a warning', () => {
  const { manifests, skipped, warnings } = rendering([configMap({ annotations: { 'helm.sh/hook': 'test' } })]);
  expect([manifests, [...skipped]]).toEqual([[], ['ConfigMap/default/a']]);
  expect(warnings).toEqual([expect.stringContaining('ConfigMap default/a is never applied')]);
});

test('a name from a secret input is not shown', () => {
  const options = { inputs: { db: { user: 'hunter2' } }, secretInputs: ['db'] };
  const result = rendering([configMap({ name: '{{ferry inputs.db.user }}' })], options);
  expect([result.manifests[0].ref.name, ...namesIn(result)]).toEqual(['hunter2', 'ConfigMap default/[redacted]']);
});

test("a Secret's ignored stringData is ignored as data", () => {
  const secret = object('Secret', { annotations: { 'kubeferry.dev/ignore-fields': '/stringData/token' } });
  expect(rendering([secret]).manifests[0].policy.ignoreFields).toEqual(['/data/token']);
});

test('namespaceSelector warns when it matches nothing, and is refused when it makes too many objects', () => {
  expect(rendering([configMap()], { namespaces: [] }).warnings).toEqual(['namespaceSelector matches no namespace']);
  const tooMany = Array.from({ length: 50_001 }, (_, index) => `n${index}`);
  expect(() => rendering([configMap()], { namespaces: tooMany })).toThrow('more than the limit of 50000 objects');
});
