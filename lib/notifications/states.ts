// The states of a Bundle that people are told of. Each is read from status alone.

import { lastCondition } from '../api/conditions.ts';
import type { BundleEvent, OpenState } from '../api/notifier.ts';
import { hasTrait } from '../api/reasons.ts';
import type { Bundle, OriginStatus } from '../api/types.ts';
import { pluralize } from '../base/words.ts';

export interface State extends OpenState, Pick<BundleEvent, 'reason' | 'message'> {}

const COMMIT = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

/** The commits that were last pulled. A pinned Bundle delivers none of those, but those of its `provenance`. */
export function commitsOf(
  { spec, status }: Bundle,
  provenance: readonly Pick<OriginStatus, 'url' | 'id'>[] = [],
): BundleEvent['commits'] {
  const origins = spec.revision ? provenance : (status?.origins ?? []);
  const commits = new Map(origins.flatMap(({ url, id = '' }) => (COMMIT.test(id) ? [[id, { url, sha: id }]] : [])));
  return commits.size > 0 ? [...commits.values()] : undefined;
}

function failure(bundle: Bundle): State | undefined {
  const stalled = lastCondition(bundle, 'Stalled');
  if (stalled?.status !== 'True' || hasTrait(stalled.reason, 'isNoFailure')) return undefined;
  const { failures = [], unhealthy = [], rollout } = bundle.status ?? {};
  const { reason } = stalled;
  const findings = [...failures, ...unhealthy.filter((finding) => finding.reason === 'Degraded')];
  const message = stalled.message + (rollout?.waitsFor === 'Halted' ? '; the rollout is halted' : '');
  // A commit that cannot be read makes no revision, so only the commit tells one such failure from the next.
  if (reason === 'SourceError')
    return {
      type: 'Failed',
      key: ['source', ...(commitsOf(bundle) ?? []).map(({ sha }) => sha)].join(' '),
      reason,
      message,
    };
  return {
    type: 'Failed',
    key: 'delivery',
    reason,
    message,
    clusters: [...new Set(findings.map(({ cluster }) => cluster))],
  };
}

function halt(bundle: Bundle): State | undefined {
  const { rollout, rotation } = bundle.status ?? {};
  const halted = { type: 'Halted', reason: 'RolloutHalted' } as const;
  if (rotation?.waitsFor === 'Halted')
    return { ...halted, key: 'rotation', message: rotation.message ?? '', clusters: rotation.clusters };
  const { waitsFor, stage = '', message = '', clusters } = rollout ?? {};
  if (waitsFor === 'Halted') return { ...halted, key: `stage ${stage}`, message, clusters };
  if (waitsFor === 'EmptyStage') return { type: 'Halted', key: `empty ${stage}`, reason: waitsFor, message };
  const stalled = lastCondition(bundle, 'Stalled');
  if (stalled?.reason !== 'HasDependents') return undefined;
  return { type: 'Halted', key: 'dependents', reason: stalled.reason, message: stalled.message };
}

function stageApproval({ status }: Bundle): State | undefined {
  const { waitsFor, stage, message = '' } = status?.rollout ?? {};
  return waitsFor === 'Approval' ? { type: 'Approval', key: `stage ${stage}`, reason: waitsFor, message } : undefined;
}

export const PRUNE_KEY = 'prune';

function pruneApproval(bundle: Bundle): State | undefined {
  const stalled = lastCondition(bundle, 'Stalled');
  if (stalled?.reason !== 'PruneNeedsApproval') return undefined;
  return { type: 'Approval', key: PRUNE_KEY, reason: stalled.reason, message: stalled.message };
}

/** A rollback's revision has completed before it is applied again, so the clusters must have reported too. */
function completion(bundle: Bundle): State | undefined {
  const { revision, rollout, clusters } = bundle.status ?? {};
  if (!clusters?.applied || rollout?.completedRevision !== revision || rollout?.waitsFor) return undefined;
  if (bundle.spec.mode === 'Report' || lastCondition(bundle, 'Stalled')?.status === 'True') return undefined;
  const reason = lastCondition(bundle, 'Applied')?.reason;
  if (reason !== 'Applied' && reason !== 'ClusterUnreachable' && reason !== 'Suspended') return undefined;
  const share = clusters.applied < clusters.selected ? `${clusters.applied} of ` : '';
  const message = `revision ${revision} is applied on ${share}${pluralize(clusters.selected, 'cluster')}`;
  return { type: 'Completed', key: 'rollout', reason: 'Applied', message };
}

export function statesOf(bundle: Bundle): State[] {
  if (bundle.spec.suspend) return [];
  const revision = bundle.status?.revision;
  return [failure, halt, stageApproval, pruneApproval, completion].flatMap((find) => {
    const state = find(bundle);
    return state ? { ...state, revision } : [];
  });
}

/**
 * Whether status shows that a failure or a halt is over. It is not enough that status has stopped saying so, which also
 * happens during any pass, and when the failing cluster is suspended or stops answering.
 */
export function hasRecovered(bundle: Bundle, troubles: readonly OpenState[], away: ReadonlySet<string>): boolean {
  const { clusters, rollout, rotation, revision } = bundle.status ?? {};
  const [stalled, available] = [lastCondition(bundle, 'Stalled'), lastCondition(bundle, 'Available')];
  const isStalled = stalled?.status === 'True' && stalled.reason !== 'PruneNeedsApproval';
  if (!clusters?.available || isStalled || available?.status === 'False' || rotation?.waitsFor) return false;
  if (troubles.some((one) => one.revision === revision && one.clusters?.some((name) => away.has(name)))) return false;
  const isAtGate = rollout?.waitsFor === 'Approval' || rollout?.waitsFor === 'Soak';
  return isAtGate || clusters.available + away.size >= clusters.selected;
}
