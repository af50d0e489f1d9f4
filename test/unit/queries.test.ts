import { expect, test } from 'vitest';
import { namesWithin } from '../../cli/output/status-view.ts';
import { LIMITS } from '../../lib/api/names.ts';
import { imageFields } from '../../lib/inventory/images.ts';
import { readManifests } from '../../lib/manifests/read.ts';
import { matchesPattern, summarizeImages } from '../../lib/operations/fleet/images.ts';
import { parseBundleFile } from '../../lib/operations/push/bundle-file.ts';
import { propose } from '../../lib/operations/push/proposal.ts';
import { endsOf } from '../../lib/operations/revisions/compare.ts';
import { expiryPatch, liftedPatch, patchFor, recordInForce } from '../../lib/placement/suspensions.ts';
import { spacedTemplateWarnings } from '../../lib/render/spaced-templates.ts';
import { authorAnnotation, authorOf } from '../../lib/revisions/author.ts';
import { newSnapshot, partsOf } from '../../lib/revisions/snapshot.ts';
import type { Any } from '../support/cluster.ts';
import { annotated, configMap, deployment } from '../support/objects.ts';

const manifestsOf = (object: Any) => readManifests(JSON.stringify(object), 'a test').map(({ manifest }) => manifest);
const at = (minute: number) => new Date(minute * 60_000).toISOString();
function recorded(...records: Any[]): Any {
  const spec = {};
  for (const record of records) Object.assign(spec, patchFor(spec, { action: 'Suspend', at: at(0), ...record }));
  return spec;
}

test('a suspension ends at its time, but not on a cluster that was suspended again since', () => {
  const spec = recorded({ clusters: ['a', 'b'], until: at(5) }, { clusters: ['b'] }, {});
  expect(expiryPatch(spec, 5 * 60_000 - 1)).toBeUndefined();
  const ended = { ...spec, ...expiryPatch(spec, 5 * 60_000) };
  expect([ended.suspend, ended.suspendedClusters, expiryPatch(ended, 1e12)]).toEqual([true, ['b'], undefined]);
});

test.each([
  [undefined, { suspend: false }, { suspend: true }],
  [['a', 'b'], { suspendedClusters: ['b'] }, { suspendedClusters: ['a'] }],
])('a suspension of %j that is lifted with kubectl does not end the next one', (clusters, lift, again) => {
  const timed = recorded({ clusters, until: at(5), by: 'first' });
  const lifted = { ...timed, ...lift };
  const closed = { ...lifted, ...liftedPatch(lifted, 60_000) };
  expect(closed).toMatchObject(lift);
  expect([liftedPatch(timed, 60_000), liftedPatch(closed, 60_000)]).toEqual([undefined, undefined]);
  const next = { ...closed, ...again };
  expect([expiryPatch(next, 1e12), recordInForce(next, clusters?.[0])]).toEqual([undefined, undefined]);
});

test('by default a revision is compared with the last that completed, even if the two are the same', () => {
  const revisions = [
    { number: 1, digest: 'a', completedAt: at(1) },
    { number: 2, digest: 'b', completedAt: at(2) },
    { number: 3, digest: 'c' },
    { number: 4, digest: 'b' },
  ];
  const ends = (spec: Any) => endsOf({ spec, status: { revision: 4 } } as Any, { revisions } as Any, {});
  expect([ends({}), ends({ rollbacks: [{ to: 1, from: 2 }] })]).toEqual([
    { from: 2, to: 4 },
    { from: 1, to: 4 },
  ]);
});

test.each([
  [{ hasInventory: true }, 1],
  [{ hasInventory: true, provenRevision: 1 }, 0],
  [{ hasInventory: true, unprovenSince: at(1) }, 0],
  [undefined, 0],
])('a Delivery with the status %j gets %i warnings that its images are not known', (status, count) => {
  const metadata = { name: 'web', namespace: 'kubeferry' };
  const placed: Any = [{ cluster: 'a', bundle: { metadata }, delivery: { metadata, spec: {}, status } }];
  expect(summarizeImages({ placed, bundles: [], warnings: [] }, '').warnings).toEqual(
    Array(count).fill(expect.stringMatching(/since the upgrade.* web$/)),
  );
});

test('a full list of suspensions keeps the record that is in force', () => {
  const churn = Array.from({ length: 100 }, (_, n) => ({ action: n % 2 ? 'Resume' : 'Suspend', clusters: ['b'] }));
  const spec = recorded({ clusters: ['a'], until: at(5) }, ...churn);
  expect([spec.suspensions.length, recordInForce(spec, 'a')?.until]).toEqual([LIMITS.records, at(5)]);
});

test.each([
  ['the generation that was pushed', { generation: 3, uid: 'u' }, 'system:ci'],
  ['a later edit', { generation: 4, uid: 'u' }, undefined],
  ['an edit after a restore', { generation: 3, uid: 'v' }, undefined],
])('the author of %s', (_, metadata, author) => {
  const annotations = authorAnnotation({ name: 'web', generation: 2, uid: 'u' }, 'system:ci');
  expect(authorOf({ name: 'web', annotations, ...metadata })).toBe(author);
});

test.each([undefined, 'Never', 'Always'])('after a push with --take-over, the next goes back to %s', (takeOver) => {
  const [key, manifests] = [{ namespace: 'kubeferry', bundle: 'web' }, manifestsOf(configMap('a', 'b'))];
  const file: Any = { origin: 'f', spec: { policy: { takeOver } } };
  const first = propose(key, { clusterNames: ['a'], takeOver: true }, { manifests, file }, undefined).bundle;
  const second = propose(key, { takeOver: true }, { manifests }, first).bundle;
  const third = propose(key, {}, { manifests }, second).bundle;
  expect([first, second, third].map(({ spec }) => spec.policy?.takeOver)).toEqual(['Always', 'Always', takeOver]);
});

test.each([
  ['/spec/template/spec/containers/[name=main]/image', ['[redacted]']],
  ['/spec/template/spec/containers', ['[redacted]']],
  ['/spec/template/spec/containers/[name=main]/env', ['app:1']],
])('with a secret input in %s, the images are %j', (pointer, images) => {
  const live = annotated(deployment('a', 'b'), { 'secret-fields': JSON.stringify([pointer]) });
  expect(imageFields(live, undefined, undefined).images).toEqual(images);
});

test.each([
  ['', true],
  ['nginx', true],
  ['docker*:1.2', true],
  ['1.2*nginx', false],
  ['n.inx', false],
])('the pattern "%s" matches an image: %s', (pattern, matches) => {
  expect(matchesPattern(pattern, 'docker.io/nginx:1.27')).toBe(matches);
});

test.each([
  ['{{ ferry cluster.name }}', 1],
  ['{{- ferry cluster.name }}', 1],
  ['{{\tferry cluster.name }}', 1],
  ['{{ferry cluster.name }} {{ .Labels.ferry }} {{ ferryboat }}', 0],
])('%j gets %i warnings of a template that is not one', (value, count) => {
  const snapshot = newSnapshot({}, partsOf(manifestsOf(configMap('a', 'b', { value }))));
  expect(spacedTemplateWarnings(snapshot)).toEqual(
    Array(count).fill(expect.stringContaining('ConfigMap a/b has a space')),
  );
});

test.each([
  [{ targets: { clusterNames: ['Prod'] } }, 'clusterNames[0]: it must be a name of a-z, 0-9, "-" and "."'],
  [{ targets: { namespace: 'a.b' } }, 'namespace: it must be a name of a-z, 0-9 and "-"'],
  [{ rollout: { stages: [{ name: 'a', clusterSelector: {}, soak: '1d' }] } }, 'soak: it must be a time such as'],
  [{ rollout: { stages: [{ name: 'a' }] } }, 'clusterSelector: it is required'],
  [{ rollout: { maxUnavailable: 'half' } }, 'maxUnavailable: it must be a whole number such as 2, or a percentage'],
  [{ mode: 'report' }, 'mode: it must be Enforce or Report'],
  [{ suspend: 'yes' }, 'suspend: it must be true or false'],
])('a bad field is explained in plain words: %j', (spec, words) => {
  expect(() => parseBundleFile(JSON.stringify(spec), 'f')).toThrow(words);
});

test('a malformed kind is quoted', () => {
  expect(() => manifestsOf({ ...configMap('a', 'b'), kind: 'Config Map' })).toThrow('it is "Config Map"');
});

test('a list of clusters takes the width that there is', () => {
  const names = Array.from({ length: 40 }, (_, n) => `prod-${n + 10}`);
  for (const width of [40, 80, 200])
    expect(width - namesWithin(names, width).length).toBeOneOf([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
  expect(namesWithin(names, Number.POSITIVE_INFINITY)).toBe(names.join(', '));
});
