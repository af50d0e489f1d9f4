import { describe, expect, test } from 'vitest';
import { readInline } from '../../lib/manifests/read.ts';
import { approvalPatch } from '../../lib/operations/approve.ts';
import { desiredCluster } from '../../lib/operations/clusters/join.ts';
import { propose } from '../../lib/operations/push/proposal.ts';
import { compareSelections } from '../../lib/operations/push/selection-change.ts';
import { RemovalLog } from '../../lib/operations/removal/log.ts';
import { previousRevision } from '../../lib/operations/rollback.ts';
import { publicStatus } from '../../lib/operations/status/summary.ts';
import { evaluateWait } from '../../lib/operations/status/wait-condition.ts';
import { suspensionPatch } from '../../lib/operations/suspend.ts';
import { partOf } from '../../lib/revisions/snapshot.ts';
import type { Any } from '../support/cluster.ts';
import { configMap } from '../support/objects.ts';

const KEY = { namespace: 'kubeferry', bundle: 'web' };

/** Conditions are given by type, as `Status` or `Status/Reason`. */
function bundle(spec: Any, status: Any = {}, conditions: Record<string, string> = {}): Any {
  const listed = Object.entries(conditions).map(([type, value]) => {
    const [status, reason = type] = value.split('/');
    return { type, status, reason, message: reason, observedGeneration: 1 };
  });
  return {
    metadata: { name: 'web', namespace: 'kubeferry', generation: 1 },
    spec,
    status: { observedGeneration: 1, conditions: listed, ...status },
  };
}

describe('propose', () => {
  const manifests = readInline([configMap('a', 'b')], 'a test').map(({ manifest }) => manifest);
  const pushed = { secretRef: { name: `kubeferry.source.web.${'0'.repeat(32)}` } };
  const own = { secretRef: { name: 'own' } };
  const selector = { matchLabels: { env: 'prod' } };
  const spec = { sources: [pushed, own], targets: { clusterSelector: selector }, policy: { recreate: 'IfImmutable' } };

  test.each([
    ['no update keeps everything', {}, {}],
    ['names replace the selector', { clusterNames: ['b', 'a', 'b'] }, { targets: { clusterNames: ['a', 'b'] } }],
    ['an empty selector is a choice', { clusterSelector: {} }, { targets: { clusterSelector: {} } }],
    [
      'a namespace keeps the selector',
      { targetNamespace: 'x' },
      { targets: { clusterSelector: selector, namespace: 'x' } },
    ],
    ['recreate can be undone', { recreate: false }, { policy: undefined }],
    ['take-over adds to the policy', { takeOver: true }, { policy: { recreate: 'IfImmutable', takeOver: 'Always' } }],
  ])('%s, and a pinned revision is cleared', (_, update, changed) => {
    expect(propose(KEY, update, {}, bundle({ ...spec, revision: 3 })).bundle.spec).toEqual({ ...spec, ...changed });
  });

  test('new manifests replace only the pushed sources', () => {
    const { bundle: next, uploads } = propose(KEY, {}, { manifests }, bundle(spec));
    expect(next.spec.sources).toEqual([{ secretRef: { name: uploads[0]!.name } }, own]);
    expect(uploads[0]!.name).toBe(`kubeferry.source.web.${partOf(manifests).digest}`);
  });

  test('a file replaces the spec, but not suspensions, approvals or pushed manifests', () => {
    const kept = { suspend: true, suspendedClusters: ['a'], approvals: [{ stage: 'prod', revision: 1 }] };
    const file = { origin: 'bundle.yaml', spec: { targets: { clusterNames: ['a'] } } };
    const next = propose(KEY, {}, { file }, bundle({ ...spec, ...kept })).bundle;
    expect(next.spec).toEqual({ ...kept, ...file.spec, sources: [pushed] });
  });

  test.each([
    ['say where it goes', {}, { manifests }, undefined],
    ['would have no manifests', { clusterNames: ['a'] }, {}, undefined],
    ['is being deleted', {}, { manifests }, { metadata: { deletionTimestamp: '2030-01-01T00:00:00Z' }, spec }],
  ])('is refused with "%s"', (message, update, input, present) => {
    expect(() => propose(KEY, update, input, present as Any)).toThrow(message);
  });
});

describe('a change of targets', () => {
  const fleet: Any[] = Object.entries({ a: 'prod', b: 'test' }).map(([name, env]) => ({
    metadata: { name, labels: { env } },
    spec: {},
  }));
  const deliveries: Any[] = ['a', 'b'].map((cluster) => ({ spec: { cluster } }));

  test.each([
    [{ clusterSelector: {} }, [], []],
    [{ clusterNames: ['a'] }, ['b'], ['b']],
    [{ clusterSelector: { matchLabels: { env: 'prod' } } }, ['b'], ['a', 'b']],
  ])('to %j drops %j, and for a tenant may drop %j', (targets, dropped, mayDrop) => {
    const [before, after] = [bundle({ targets: { clusterNames: ['a', 'b'] } }), bundle({ targets })];
    expect(compareSelections(before, after, fleet, deliveries).dropped).toEqual(dropped);
    expect(compareSelections(before, after, undefined, deliveries).dropped).toEqual(mayDrop);
  });
});

describe('the default revision of a rollback', () => {
  const history: Any = {
    revisions: [...'abccde'].map((digest, index) => ({
      number: index + 1,
      digest,
      completedAt: index < 4 ? 'once' : undefined,
    })),
  };
  const sourceError = { Applied: 'False/SourceError' };

  test.each([
    ['is the one before', bundle({}, { revision: 3 }), 2],
    ['skips one with the same content', bundle({}, { revision: 4 }), 2],
    ['skips one that never completed', bundle({}, { revision: 6 }), 4],
    ['skips those that were rolled back', bundle({ rollbacks: [{ to: 2, from: 4 }] }, { revision: 5 }), 2],
    ['counts from a pinned one', bundle({ revision: 2 }, { revision: 4 }), 1],
    ['is the current one after a change that made none', bundle({}, { revision: 4 }, sourceError), 4],
    ['is not a current one that failed', bundle({}, { revision: 4, clusters: { failed: 1 } }, sourceError), 2],
  ])('%s', (_, present, expected) => {
    expect(previousRevision(present, history).number).toBe(expected);
  });

  test('does not exist for the first', () => {
    expect(() => previousRevision(bundle({}, { revision: 1 }), history)).toThrow('no earlier revision');
  });
});

test.each([
  ['is added', [], [{ stage: 'prod', revision: 2, by: 'me', at: 'now' }]],
  ['is not repeated', [{ stage: 'prod', revision: 2 }], undefined],
  [
    'keeps the earlier ones, and is signed',
    [
      { stage: 'prod', revision: 1 },
      { stage: 'test', revision: 2 },
    ],
    [
      { stage: 'prod', revision: 1 },
      { stage: 'test', revision: 2 },
      { stage: 'prod', revision: 2, by: 'me', at: 'now' },
    ],
  ],
])('an approval %s', (_, approvals, expected) => {
  expect(approvalPatch({ approvals }, 'prod', 2, { by: 'me', at: 'now' })?.spec?.approvals).toEqual(expected);
});

test.each([
  [{}, undefined, { suspend: true }, undefined],
  [{ suspend: true }, undefined, undefined, { suspend: null }],
  [{ suspend: true }, ['a'], { suspendedClusters: ['a'] }, undefined],
  [{ suspendedClusters: ['b'] }, ['b', 'a'], { suspendedClusters: ['a', 'b'] }, { suspendedClusters: null }],
  [{ suspendedClusters: ['a', 'b'] }, ['a'], undefined, { suspendedClusters: ['b'] }],
])('on %j, for the clusters %j, suspend sets %j and resume sets %j', (spec, clusters, suspended, resumed) => {
  for (const [action, patch] of [
    ['Suspend', suspended],
    ['Resume', resumed],
  ] as const) {
    const record = { action, at: 'now', clusters };
    expect(suspensionPatch(spec, record)).toEqual(patch && { ...patch, suspensions: [record] });
  }
});

describe('a wait', () => {
  const spec = { rollout: { stages: [{ name: 'test' }, { name: 'prod' }] } };
  const conditions: Any[] = [{ until: 'applied' }, { until: 'ready' }, { until: 'stage', stage: 'test' }];

  test.each([
    ['ready', undefined, { Applied: 'True', Ready: 'True' }, 'met met met'],
    ['applied but unhealthy', undefined, { Applied: 'True', Ready: 'Unknown' }, 'met awaited awaited'],
    ['failed', undefined, { Applied: 'False' }, 'failed failed failed'],
    ['degraded while applying', undefined, { Applied: 'Unknown', Stalled: 'True/Degraded' }, 'awaited failed failed'],
    ['halted in the stage', { waitsFor: 'Halted', stage: 'test' }, {}, 'failed failed failed'],
    ['soaking in the stage', { waitsFor: 'Soak', stage: 'test' }, {}, 'awaited awaited awaited'],
    ['past a stage that has no cluster', { skipped: ['test'] }, { Applied: 'True', Ready: 'True' }, 'met met failed'],
    [
      'past the stage with an earlier change',
      { waitsFor: 'Approval', stage: 'prod' },
      { Applied: 'False/SourceError' },
      'failed failed failed',
    ],
    ['at a later stage', { waitsFor: 'Approval', stage: 'prod' }, {}, 'awaited awaited met'],
  ])('for applied, ready and a stage, on a Bundle that is %s', (_, rollout, reported, expected) => {
    const present = bundle(spec, { rollout }, reported);
    expect(conditions.map((condition) => evaluateWait(present, condition).is).join(' ')).toBe(expected);
  });
});

const PRUNED = { removed: true, outcome: 'digest', leftovers: [{ name: 'data' }] };
test.each([
  ['pruned', { remove: 'Prune' }, [PRUNED], false],
  ['pruned', { remove: 'Prune' }, [PRUNED], true],
  ['unconfirmed', { remove: 'Prune' }, [{ ...PRUNED, observedGeneration: 0 }], false],
  ['unconfirmed', { remove: 'Prune' }, [{ ...PRUNED, removed: false }], false],
  ['unconfirmed', {}, [{}], false],
  ['orphaned', { remove: 'Orphan' }, [{ removed: true }], false],
  ['orphaned', { remove: 'Prune' }, [{ removed: true }], true],
  ['orphaned', { report: { enforced: 1 } }, [{}], false],
  ['partlyPruned', { remove: 'Prune' }, [{ ...PRUNED, removed: false }, { removed: true }], true],
  ['untouched', { report: {} }, [{}], false],
])('a removal counts as %s with the spec %j and the statuses %j (orphaned: %s)', (result, spec, seen, isOrphaned) => {
  const log = new RemovalLog();
  for (const status of seen) log.record(bundle(spec, status));
  const { results, leftovers } = log.summarize(() => isOrphaned);
  expect([[...results.keys()], leftovers]).toEqual([[result], result === 'pruned' ? PRUNED.leftovers : []]);
});

describe('joining a cluster again', () => {
  const tenants = [{ namespace: 'team', impersonate: 'team' }];
  const spec = { hub: true, stateNamespace: 'state', tenants };
  const before: Any = { metadata: { name: 'a', labels: { env: 'prod' } }, spec };
  const eks = { name: 'a', region: 'eu-west-1' };

  test.each<[Any, Any, Any]>([
    [{}, { env: 'prod' }, spec],
    [
      {
        labels: [
          ['env', undefined],
          ['tier', ''],
        ],
      },
      { tier: '' },
      spec,
    ],
    [{ route: { eks } }, { env: 'prod' }, { eks, stateNamespace: 'state', tenants }],
    [{ tenants: [['team', undefined]] }, { env: 'prod' }, { hub: true, stateNamespace: 'state' }],
  ])('with %j changes nothing else', (request, labels, expected) => {
    const { metadata, spec } = desiredCluster({ name: 'a', ...request }, before);
    expect([metadata.labels, spec]).toEqual([labels, expected]);
  });
});

test('joining a cluster again calls off its leaving, and relabelling it does not', () => {
  const annotations = { 'kubeferry.dev/leaving': 'true', other: 'stays' };
  const before: Any = { metadata: { name: 'a', annotations }, spec: { hub: true } };
  const after = (request: Any) => desiredCluster({ name: 'a', ...request }, before).metadata.annotations;
  expect([after({ route: { hub: true } }), after({ replace: true }), after({})]).toEqual([
    { other: 'stays' },
    { other: 'stays' },
    annotations,
  ]);
});

test('status data leaves out every field that may hold the values of a Secret', () => {
  const present = bundle({ sources: ['hidden'], overrides: ['hidden'], mode: 'Report' });
  present.metadata.annotations = { copy: 'hidden' };
  const data = publicStatus({ bundle: present, state: 'Ready', message: '', clusters: [] });
  expect(data).toMatchObject({ spec: { mode: 'Report' }, summary: { state: 'Ready' } });
  expect(JSON.stringify(data)).not.toContain('hidden');
});
