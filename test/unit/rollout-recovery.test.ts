import { describe, expect, it } from 'vitest';
import { admitsCluster, assign } from '../../functions/place/assign.ts';
import { removalSpec } from '../../functions/place/departure.ts';
import { baseRevision } from '../../lib/drops/judge.ts';
import { AwaitsTurnError, awaitTurn } from '../../lib/engine/steps/await-turn.ts';
import { leaveNewerCrds } from '../../lib/engine/steps/leave-crds.ts';
import { promotionOf } from '../../lib/operations/promote.ts';
import { previousRevision } from '../../lib/operations/rollback.ts';
import { emptyStageWarnings } from '../../lib/placement/empty-stages.ts';
import { selectClusters } from '../../lib/placement/select.ts';
import { nextNumber } from '../../lib/revisions/numbering.ts';
import { contentOf } from '../../lib/revisions/rollbacks.ts';
import { nextCommand } from '../../lib/status/next-command.ts';
import type { Any } from '../support/cluster.ts';
import { crd, targetCluster } from '../support/objects.ts';

const [BEFORE, MADE, AFTER] = ['2026-01-01T00:00:00Z', '2026-01-02T00:00:00Z', '2026-01-03T00:00:00Z'];
/** In the order in which they take a revision. */
const NAMES = ['c', 'b', 'a'];
const stage = (name: string, more: Any = {}) => ({ name, clusterSelector: { matchLabels: { ring: name } }, ...more });
const stages = [stage('canary'), stage('live', { approval: true })];
const revision = (number: number, more: Any = {}) => ({
  ...{ number, digest: `d${number}`, names: 'n', history: 'h', needs: [], createdAt: MADE },
  ...more,
});
const done = (number: number, passed?: string[]) => revision(number, { completedAt: MADE, passed });
const bundleOf = (spec: Any, status?: Any, metadata?: Any): Any => ({
  metadata: { name: 'b', namespace: 'kubeferry', uid: 'h', generation: 1, ...metadata },
  spec,
  status,
});
const condition = (type: string, status: string, reason?: string) => ({ type, status, reason, observedGeneration: 1 });
const APPLIED = {
  proven: condition('Applied', 'True'),
  unhealthy: condition('Applied', 'True'),
  failed: condition('Applied', 'False'),
  queued: condition('Applied', 'Unknown', 'AwaitsTurn'),
  unreachable: condition('Applied', 'Unknown', 'ClusterUnreachable'),
  silent: undefined,
};
const at = (number: number, state: keyof typeof APPLIED, spec: Any = {}): Any => ({
  metadata: { generation: 1, creationTimestamp: BEFORE },
  spec: {
    revision: number,
    digest: `d${number}`,
    latest: number,
    awaitsTurn: state === 'queued' || undefined,
    ...spec,
  },
  status: APPLIED[state] && {
    ...{ revision: number, conditions: [APPLIED[state]] },
    ...{ proven: state === 'proven', hasInventory: state !== 'queued' },
  },
});

/** Each cluster's revision after a step: `2?` awaits its turn, `report` only reports, and `-` has no Delivery. */
function step(
  held: Any[],
  { rings = [], spec = {}, revisions = [done(1), revision(2)], target = 2, metadata }: Any = {},
) {
  const deliveries = new Map(held.flatMap((one, index) => (one ? [[NAMES[index]!, one] as const] : [])));
  const { specs, rollout } = assign({
    bundle: bundleOf({ ...spec, rollout: { maxUnavailable: 1, stages: rings[0] && stages } }, undefined, metadata),
    clusters: held.map((_, index) => targetCluster(NAMES[index]!, {}, rings[index] && { ring: rings[index] })),
    deliveries,
    history: { revisions, blobs: new Map() } as Any,
    target: revisions.find(({ number }: Any) => number === target),
    now: Date.parse(AFTER),
  });
  const given = held.map((_, index) => {
    const one = specs.find(({ cluster }) => cluster === NAMES[index]);
    if (!one) return '-';
    return one.report ? 'report' : `${one.revision}${one.awaitsTurn ? '?' : ''}`;
  });
  return { given: given.join(' '), rollout, admits: admitsCluster(specs, deliveries) };
}

describe('a step of a rollout', () => {
  const rings = ['canary', 'live', 'live'];
  const added = { rings, revisions: [done(1, ['canary']), revision(2)] };
  const passed = { rings, revisions: [done(1, ['canary', 'live']), revision(2)] };
  const approved = { ...added, spec: { approvals: [{ stage: 'live', revision: 2 }] } };
  const upgraded = { rings, revisions: [done(1), revision(2, { names: undefined })] };
  const completed = { revisions: [done(1), done(2)] };
  const reporting = at(2, 'proven', { report: { enforced: 1 } });
  const pruning = at(1, 'unhealthy', { remove: 'Prune' });
  const [old, updated, away] = [at(1, 'proven'), at(2, 'proven'), at(1, 'unreachable')];
  const waiving = (when: string) => ({
    ...{ ...completed, target: 1 },
    spec: { promotions: [{ revision: 1, at: when, clusters: ['c'] }], rollbacks: [{ to: 1, from: 2, at: MADE }] },
  });

  it.each<[string, Any[], Any, string]>([
    ['gives a new stage nothing before its approval', [updated, null, null], added, '2 - -'],
    ['gives a new stage no older revision after its approval', [updated, null, null], approved, '2 2? 2?'],
    ['gives newcomers the revision that passed their stage', [updated, null, null], passed, '2 1? 1?'],
    ['gives a newcomer the revision that its stage holds', [updated, old, null], added, '2 1 1?'],
    ['admits one cluster of a shut stage at a time', [updated, at(1, 'queued'), at(1, 'queued')], passed, '2 1 1?'],
    [
      'gives a newcomer what 0.1.0 put on its stage',
      [at(2, 'unhealthy'), at(2, 'unhealthy'), null],
      upgraded,
      '2 2 2?',
    ],
    ['lets no relabelled cluster open a gate for a newcomer', [updated, updated, null], added, '2 2 -'],
    ['makes unreachable clusters await their turn', [updated, away, away], completed, '2 2? 2?'],
    ['admits those that return one at a time', [updated, at(2, 'queued'), at(2, 'queued')], completed, '2 2 2?'],
    ['ends Report mode one cluster at a time', [reporting, reporting, reporting], {}, '2 report report'],
    ['keeps a shut stage reporting', [updated, reporting, reporting], passed, '2 report report'],
    [
      'lets no gate hold a rotation for a cluster that was reporting',
      [updated, reporting, reporting],
      { rings, revisions: [{ ...done(1), rotatedAt: AFTER }, revision(2)] },
      '2 1 report',
    ],
    ['ends Report mode at once where nothing has changed', [reporting, reporting], { target: 1 }, '1 1'],
    ['does not restore the old revision of a cluster that was being pruned', [updated, pruning], completed, '2 2?'],
    ['restores it if no other has reached the stage', [updated, pruning], added, '2 1?'],
    ['gives a fix to a cluster that never reported', [old, old, at(1, 'silent')], {}, '1 1 2'],
    ['rolls back a cluster that never reported', [old, at(2, 'silent')], { target: 1 }, '1 1'],
    ['counts in a rollback a cluster that was waived before', [at(1, 'failed'), updated], waiving(BEFORE), '1 2'],
    ['does not count one that is waived during the rollback', [at(1, 'failed'), updated], waiving(AFTER), '1 1'],
  ])('%s', (_, held, options, given) => {
    expect(step(held, options).given).toBe(given);
  });

  it('needs current Deliveries only if it admits a cluster', () => {
    const queued = at(2, 'queued');
    expect([updated, at(2, 'failed')].map((first) => step([first, queued]).admits)).toEqual([true, false]);
  });

  it('passes no stage after a restore while a cluster of it is away, unless that cluster is waived', () => {
    const restored = { creationTimestamp: AFTER, uid: 'new' };
    const stageAfter = (metadata: Any, promotions?: Any) => {
      const spec = { suspendedClusters: ['b'], promotions };
      const { rollout } = step([updated, null, old], { rings: ['canary', 'canary', 'live'], spec, metadata });
      return `${rollout?.stage} ${rollout?.waitsFor}`;
    };
    expect(stageAfter(restored)).toBe('canary Suspended');
    expect(stageAfter(restored, [{ revision: 2, at: AFTER, clusters: ['b'] }])).toBe('live Approval');
    expect(stageAfter({})).toBe('live Approval');
  });

  it('prunes a deselected cluster that was still reporting', () => {
    const cluster = targetCluster('c');
    const leaving = at(2, 'proven', {
      report: { enforced: 1 },
      bundleUid: 'h',
      clusterUid: cluster.metadata.uid,
    });
    expect(removalSpec(bundleOf({ targets: { onDeselect: 'Prune' } }), leaving, cluster)).toMatchObject({
      remove: 'Prune',
      report: undefined,
    });
  });
});

describe('a pass', () => {
  const provenance = (number: number): Any => ({
    history: 'h',
    revision: number,
    latest: number,
    digest: `d${number}`,
  });
  const from = (held: number): Any => ({
    provenance: provenance(3),
    stored: { inventory: { provenance: provenance(held) } },
  });

  it('awaits its turn unless the inventory has its revision', () => {
    const run = (held: number) => () => awaitTurn({} as Any, { ...from(held), awaitsTurn: true }, []);
    expect(run(2)).toThrow(AwaitsTurnError);
    expect(run(3)).not.toThrow();
  });

  it.each([
    [2, 'CreateOnly'],
    [1, 'Apply'],
  ])(
    'from revision %i, when 2 is rolled back, treats a CRD that drops a stored version as %s',
    async (held, update) => {
      const object = crd('example.com', 'Widget', { version: 'v1beta1' });
      const ref = { apiVersion: object.apiVersion, kind: object.kind, name: object.metadata.name };
      const live = { state: 'present', object: { ...object, status: { storedVersions: ['v1beta1', 'v1'] } } };
      const { manifests } = await leaveNewerCrds(
        { inventory: { entries: new Map() }, live: new Map([['k', live]]) } as Any,
        { ...from(held), isRolledBack: async (number: number) => number === 2 },
        { manifests: [{ key: 'k', ref, object, mapping: {}, policy: { update: 'Apply' } }], warnings: [] } as Any,
      );
      expect(manifests[0]!.policy.update).toBe(update);
    },
  );
});

describe('the revisions', () => {
  const history: Any = { revisions: [done(1), done(2)] };

  it('stay as they are on a rollback of sources that are held', () => {
    const status = { revision: 2, pruneRequest: { revision: 2, objects: ['x'] } };
    expect(previousRevision(bundleOf({}, status), history).number).toBe(2);
    expect(previousRevision(bundleOf({}, { revision: 2 }), history).number).toBe(1);
  });

  it('have no rolled-back base when status is lost', () => {
    expect(baseRevision(bundleOf({ rollbacks: [{ to: 1, from: 2 }] }), history)?.number).toBe(1);
  });

  it('have the same content when a restore changes the uids of hub objects', () => {
    const content = (original: Any) => contentOf({ settings: { originals: { m: original } }, parts: [] } as Any);
    expect(content({ uid: 'old', namespace: 'a' })).toBe(content({ uid: 'new', namespace: 'a' }));
    expect(content({ uid: 'old', namespace: 'a' })).not.toBe(content({ uid: 'old', namespace: 'b' }));
  });

  it('skip approved numbers only when the history is lost', () => {
    const approved = bundleOf({ approvals: [{ stage: 'live', revision: 3 }] });
    expect([nextNumber(approved, undefined), nextNumber(approved, 2)]).toEqual([4, 3]);
    expect(nextNumber(bundleOf({ approvals: [{ stage: 'live', revision: 1 }] }), undefined)).toBe(1);
  });
});

describe('count', () => {
  const fleet = Array.from({ length: 20 }, (_, n) => targetCluster(`c${n}`, {}, { ring: n ? 'live' : 'canary' }));
  const spec = { targets: { clusterSelector: {}, count: 2 }, rollout: { stages } };
  const pick = (name: string, current: string[] = []) =>
    selectClusters({ namespace: 'kubeferry', name, ...spec }, fleet, new Set(current)).clusters;

  it.each(['a', 'b', 'c'])('picks a cluster of each required stage for the Bundle %s', (name) => {
    expect(pick(name).map(({ metadata }) => metadata.labels?.ring)).toEqual(['canary', 'live']);
  });

  it('is named as a cause if the clusters that it keeps miss a stage', () => {
    expect(emptyStageWarnings(spec, pick('a', ['c1', 'c2']))).toEqual([expect.stringContaining('raise count')]);
  });
});

describe('the next command', () => {
  const pruneRequest = { revision: 2, drops: ['x'] };
  it.each<[string | undefined, Any, string]>([
    ['Halted', { pruneRequest }, 'rollback b'],
    ['Approval', { pruneRequest }, 'approve b --stage live --revision 2'],
    ['Suspended', { pruneRequest }, 'resume b --cluster c'],
    ['EmptyStage', { pruneRequest }, 'promote b --stage live'],
    ['Clusters', { pruneRequest }, 'approve b --prune'],
    [undefined, { pruneRequest }, 'approve b --prune'],
    ['Clusters', { conditions: [condition('Stalled', 'True', 'Degraded')] }, 'rollback b'],
  ])('for %s with %j is %s', (waitsFor, more, command) => {
    const rollout = { waitsFor, stage: 'live', clusters: ['c'], completedRevision: 1 };
    const status = { observedGeneration: 1, revision: 2, rollout, ...more };
    expect(nextCommand(bundleOf({ suspendedClusters: ['c'] }, status))?.command).toBe(`kubeferry ${command}`);
  });

  it('resumes the whole cluster if it is not this Bundle that is suspended there', () => {
    const status = { observedGeneration: 1, revision: 2, rollout: { waitsFor: 'Suspended', clusters: ['c'] } };
    expect(nextCommand(bundleOf({}, status))?.command).toBe('kubeferry resume --all --cluster c');
  });

  it('as promote, gives up on a cluster that never reported, and not on one that is queued', () => {
    const waiting = bundleOf({}, { revision: 2, rollout: { waitsFor: 'Clusters', clusters: ['c'] } });
    const deliveries = [at(2, 'silent', { cluster: 'c' }), at(2, 'queued', { cluster: 'b' })];
    expect(promotionOf(waiting, deliveries, {}, Date.parse(AFTER))?.clusters).toEqual(['c']);
  });
});
