import { describe, expect, it } from 'vitest';
import { assign } from '../../functions/place/assign.ts';
import type { Any } from '../support/cluster.ts';
import { bundle, targetCluster } from '../support/objects.ts';

const [BEFORE, MADE, AFTER] = ['2026-01-01T00:00:00Z', '2026-01-02T00:00:00Z', '2026-01-03T00:00:00Z'];
/** In the order in which they take a revision. */
const NAMES = ['c', 'b', 'a'];
const revision = (number: number) => ({ number, digest: `d${number}`, history: 'h', needs: [], createdAt: MADE });

function delivery(number: number, ready: string, { spec, status, generation = 1, stalled = 'False' }: Any = {}) {
  const [value, reason] = ready.split(' ');
  const conditions = [
    { type: 'Ready', status: value, reason, observedGeneration: 1 },
    { type: 'Applied', status: reason ? value : 'True', reason, observedGeneration: 1 },
    { type: 'Stalled', status: stalled, observedGeneration: 1 },
  ];
  return {
    metadata: { generation, creationTimestamp: BEFORE },
    spec: { revision: number, digest: `d${number}`, history: 'h', latest: number, ...spec },
    status: { revision: number, readyRevision: number, hasInventory: true, conditions, ...status },
  };
}

/** Revision 1 is complete, and revision 2 is being rolled out. */
const DELIVERIES: Record<string, Any> = {
  none: undefined,
  old: delivery(1, 'True'),
  relabelled: delivery(1, 'True', { generation: 2 }),
  broken: delivery(1, 'False', { stalled: 'True', status: { unreadySince: BEFORE } }),
  lapsed: delivery(1, 'False', { status: { unreadySince: AFTER } }),
  unreachable: delivery(1, 'Unknown ClusterUnreachable'),
  reporting: delivery(2, 'True', { spec: { report: { enforced: 1 } } }),
  unreported: delivery(2, 'True', { status: { revision: 1 } }),
  updating: delivery(2, 'False'),
  failed: delivery(2, 'False', { stalled: 'True' }),
  new: delivery(2, 'True'),
  unhealthy: delivery(1, 'False', { status: { proven: false, unprovenSince: BEFORE } }),
  excused: delivery(2, 'False', { status: { proven: true } }),
  pruning: delivery(2, 'True', { status: { proven: false } }),
  resumed: delivery(1, 'Unknown Suspended'),
  paused: delivery(2, 'Unknown Suspended', { status: { readyRevision: 1 } }),
};

function assigned(states: string, spec: Any = {}, { annotations, target = 2, known = [1, 2] }: Any = {}) {
  const named = states.split(' ').map((state, index) => [NAMES[index], DELIVERIES[state]]);
  const base = bundle('b', { rollout: { maxUnavailable: 1 }, ...spec });
  const revisions = known.map(revision);
  return assign({
    bundle: {
      ...base,
      metadata: { ...base.metadata, annotations },
      status: { revision: 2, rollout: { completedRevision: 1 } },
    },
    clusters: named.map(([name]) => targetCluster(name)),
    deliveries: new Map(named.filter(([, found]) => found)),
    history: { revisions, blobs: new Map() },
    target: revisions.find(({ number }) => number === target),
    now: Date.parse(AFTER),
  });
}

describe('a rollout with one cluster unavailable at most', () => {
  it.each([
    ['old old old', [2, 1, 1], 'Clusters'],
    ['unreported old old', [2, 1, 1], 'Clusters'],
    ['updating old old', [2, 1, 1], 'Clusters'],
    ['new old old', [2, 2, 1], 'Clusters'],
    ['failed old old', [2, 1, 1], 'Halted'],
    ['failed relabelled old', [2, 1, 1], 'Halted'],
    ['failed broken old', [2, 2, 1], 'Clusters'],
    ['failed lapsed old', [2, 1, 1], 'Halted'],
    ['failed none old', [2, 1, 1], 'Halted'],
    ['failed reporting old', [2, 1, 1], 'Halted'],
    ['updating lapsed old', [2, 1, 1], 'Clusters'],
    ['old old unhealthy', [1, 1, 2], 'Clusters'],
    ['unhealthy unhealthy unhealthy', [2, 1, 1], 'Clusters'],
    ['updating unhealthy unhealthy', [2, 2, 1], 'Clusters'],
    ['failed unhealthy unhealthy', [2, 1, 1], 'Halted'],
    ['excused old old', [2, 2, 1], 'Clusters'],
    ['pruning old old', [2, 1, 1], 'Clusters'],
    ['resumed resumed resumed', [2, 1, 1], 'Clusters'],
    ['paused resumed resumed', [2, 1, 1], 'Clusters'],
    ['new none old', [2, 2, 2], 'Clusters'],
    ['unreachable old old', [1, 2, 1], 'Clusters'],
    ['unreachable new new', [2, 2, 2], undefined],
    ['new new new', [2, 2, 2], undefined],
  ])('gives the clusters %s the revisions %j, and waits for %s', (states, revisions, waitsFor) => {
    const { specs, rollout } = assigned(states);
    expect(specs.map((spec) => spec.report?.enforced ?? spec.revision)).toEqual(revisions);
    expect([rollout.waitsFor, rollout.completedRevision]).toEqual([waitsFor, waitsFor ? 1 : 2]);
  });
});

describe("a Delivery's spec", () => {
  const force = { annotations: { 'kubeferry.dev/force': AFTER } };
  it.each([
    [
      'passes over a suspended cluster',
      'old old',
      { suspendedClusters: ['c'] },
      {},
      [
        { revision: 1, suspend: true },
        { revision: 2, suspend: undefined },
      ],
    ],
    [
      'forces only the target revision',
      'failed old none',
      {},
      { ...force, known: [1, 2, 3] },
      [
        { revision: 2, force: AFTER },
        { revision: 1, force: undefined },
        { revision: 1, latest: 1, force: undefined },
      ],
    ],
    ['carries the force with the target revision', 'old', {}, force, [{ revision: 2, force: AFTER }]],
    [
      'names the latest revision in a rollback',
      'new',
      { revision: 1 },
      { target: 1 },
      [{ revision: 1, digest: 'd1', latest: 2 }],
    ],
    [
      'keeps a revision that the history has lost',
      'failed old',
      {},
      { known: [2] },
      [{ revision: 2 }, { revision: 1, digest: 'd1' }],
    ],
    [
      'reports on every cluster at once',
      'old reporting none',
      { mode: 'Report' },
      {},
      [
        { revision: 2, report: { enforced: 1 } },
        { revision: 2, report: { enforced: 1 } },
        { revision: 2, report: { enforced: undefined } },
      ],
    ],
    ['records that deselecting prunes', 'old', { targets: { onDeselect: 'Prune' } }, {}, [{ pruneDeselected: true }]],
    [
      'carries what a promotion excused, with that revision alone',
      'failed old',
      { promotions: [{ revision: 2, excused: [{ kind: 'Job', name: 'j' }] }] },
      {},
      [{ excused: [{ kind: 'Job', name: 'j' }] }, { revision: 1, excused: undefined }],
    ],
    ['passes on a sync', 'old', {}, { annotations: { 'kubeferry.dev/sync': 'now' } }, [{ sync: 'now' }]],
  ])('%s', (_, states, spec, more, expected) => {
    expect(assigned(states, spec, more).specs).toMatchObject(expected);
  });
});
