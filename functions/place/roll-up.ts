import type { ConditionType } from '../../lib/api/conditions.ts';
import { type ConditionState, currentCondition } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { Cause, Reason } from '../../lib/api/reasons.ts';
import type {
  Bundle,
  BundleStatus,
  Delivery,
  Finding,
  RolloutStatus,
  RotationStatus,
  TargetCluster,
} from '../../lib/api/types.ts';
import { pluralize } from '../../lib/base/words.ts';
import { emptyStageWarnings } from '../../lib/placement/empty-stages.ts';
import { isSuspended, suspensionMessage } from '../../lib/placement/suspensions.ts';
import { holdsFor } from '../../lib/render/override.ts';
import { type Conditions, capForStatus, capUnhealthy, deriveConditions, unknown } from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { isDeparting, REMOVED, removalProgress, stallByDependents } from '../../lib/status/removal.ts';
import { awaitsRotation, needsRevision } from '../../lib/status/rotation.ts';

/** Of the reasons for Unknown, the first that any cluster has is the Bundle's. */
const UNKNOWN_REASONS = ['Progressing', 'Pending', 'ClusterUnreachable', 'Suspended'];
/** What a rollout waits for, where someone must act. */
const STALL_REASONS: Partial<Record<NonNullable<RolloutStatus['waitsFor']>, Reason>> = {
  Halted: 'RolloutHalted',
  EmptyStage: 'EmptyStage',
};
const LISTS = ['failures', 'pending', 'unhealthy', 'leftovers', 'additions', 'differences'] as const;

export interface RollUpInput {
  readonly bundle: Bundle;
  /** Those selected, whether or not they have a Delivery yet. */
  readonly clusters: readonly TargetCluster[];
  /** By cluster, including Deliveries that are being removed. */
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly revision?: number;
  readonly rollout?: RolloutStatus;
  readonly rotation?: RotationStatus;
  readonly sourceError?: string;
  /** Which origin has yet to be pulled, so that what the clusters report is about an earlier spec. */
  readonly pulling?: string;
  /** The `Applied` of each cluster that lacks the rendering that it is to have. */
  readonly unrendered?: ReadonlyMap<string, ConditionState>;
  /** Why some cluster that the Bundle wants cannot be given a Delivery. */
  readonly obstacles: readonly string[];
}

export interface RollUp {
  readonly conditions: Conditions;
  readonly details: Pick<BundleStatus, (typeof LISTS)[number] | 'clusters' | 'warnings'>;
}

interface ClusterStatus {
  readonly name: string;
  readonly applied: ConditionState;
  /** The Delivery, but only if its status is about the Bundle's revision, and is not stale. */
  readonly current?: Delivery;
}

/** Whether the Delivery names a revision that the rollout has not let it apply yet. */
function isWaitingTurn(bundle: Bundle, delivery: Delivery | undefined): boolean {
  const isStillReporting = delivery?.spec.report !== undefined && bundle.spec.mode !== 'Report';
  return isStillReporting || currentCondition(delivery, 'Applied')?.reason === 'AwaitsTurn';
}

/** Rule 5: waiting, stale and unreachable are Unknown, and a stale failure is not a failure. */
function clusterStatus(
  { bundle, deliveries, revision, rollout, rotation, unrendered }: RollUpInput,
  cluster: TargetCluster,
): ClusterStatus {
  const { name } = cluster.metadata;
  const delivery = deliveries.get(name);
  const cause = unreachableCause(cluster);
  if (isSuspended(bundle, cluster))
    return { name, applied: unknown('Suspended', suspensionMessage(bundle, name, cluster)) };
  if (cause !== undefined) return { name, applied: unknown('ClusterUnreachable', cause) };
  const lacking = unrendered?.get(name);
  if (lacking) return { name, applied: lacking };
  const applied = currentCondition(delivery, 'Applied');
  const hasRevision = delivery?.spec.revision === revision && !isWaitingTurn(bundle, delivery);
  if (delivery && hasRevision && applied?.status === 'True' && awaitsRotation(delivery, rotation))
    return { name, applied: unknown('Progressing', 'it does not have the new values of the secret inputs yet') };
  if (applied && (hasRevision || applied.reason === 'ClusterUnreachable')) return { name, applied, current: delivery };
  if (hasRevision || rollout?.waitsFor === undefined)
    return { name, applied: unknown('Progressing', `it does not have revision ${revision} yet`) };
  return { name, applied: unknown(rollout.waitsFor === 'Clusters' ? 'Progressing' : 'Pending', rollout.message ?? '') };
}

/** The first cluster's cause, and how many clusters are affected. */
function summarizeCauses(
  affected: readonly { readonly name: string; readonly cause: Cause }[],
  total: number,
): Cause | undefined {
  const [first] = affected;
  const share = affected.length > 1 ? ` (${affected.length} of ${total} clusters)` : '';
  return first && { reason: first.cause.reason, message: `${first.name}: ${first.cause.message}${share}` };
}

function appliedCondition(input: RollUpInput, statuses: readonly ClusterStatus[]): ConditionState {
  // The message names the first cluster, so those that have the revision go before those that wait for their turn.
  const isBehind = ({ name }: ClusterStatus): number =>
    Number(input.deliveries.get(name)?.spec.revision !== input.revision);
  const ordered = statuses.toSorted((a, b) => isBehind(a) - isBehind(b));
  const where = (test: (applied: ConditionState) => boolean): Cause | undefined =>
    summarizeCauses(
      ordered.filter(({ applied }) => test(applied)).map(({ name, applied }) => ({ name, cause: applied })),
      statuses.length,
    );
  if (input.sourceError) return { status: 'False', reason: 'SourceError', message: input.sourceError };
  const failed = where(({ status }) => status === 'False');
  if (failed) return { status: 'False', ...failed };
  const [obstacle] = input.obstacles;
  const { namespace } = input.bundle.metadata;
  const tenancy = namespace === ADMIN_NAMESPACE ? '' : ` and lists the tenant ${namespace}`;
  if (statuses.length === 0) return unknown('NoClusters', obstacle ?? `no cluster matches the targets${tenancy}`);
  const waiting =
    UNKNOWN_REASONS.map((wanted) => where(({ reason }) => reason === wanted)).find(Boolean) ??
    where(({ status }) => status !== 'True');
  if (waiting) return { status: 'Unknown', ...waiting };
  const pending = obstacle ?? needsRevision(input.rotation, input.revision);
  if (pending) return unknown('Pending', pending);
  return {
    status: 'True',
    reason: 'Applied',
    message: `revision ${input.revision} is applied on ${pluralize(statuses.length, 'cluster')}`,
  };
}

function beingRemoved({ deliveries }: RollUpInput): Delivery[] {
  return [...deliveries.values()].filter(isDeparting);
}

/** False for a removal that is only finishing, or that has not reported yet. */
function isRemovalWaiting(delivery: Delivery): boolean {
  if (delivery.spec.dependents) return true;
  return isObserved(delivery) && currentCondition(delivery, 'Applied')?.message !== REMOVED;
}

function describeRemoval(delivery: Delivery): string {
  return `${delivery.spec.cluster}: ${removalProgress(delivery)}`;
}

function warningsOf(input: RollUpInput, current: readonly Delivery[]): string[] {
  const { bundle, clusters, obstacles } = input;
  const { overrides = [], targets } = bundle.spec;
  const matchesNoCluster = (override: (typeof overrides)[number]): boolean =>
    clusters.length > 0 && !clusters.some((cluster) => holdsFor(override, cluster));
  const isShort = targets?.count !== undefined && clusters.length < targets.count && !bundle.metadata.deletionTimestamp;
  return [
    ...obstacles,
    ...(input.rotation?.revisions ?? []).flatMap(({ message }) =>
      message && message !== input.sourceError ? message : [],
    ),
    ...(isShort ? [`count is ${targets.count}, but the targets match ${pluralize(clusters.length, 'cluster')}`] : []),
    ...emptyStageWarnings(
      bundle.spec,
      clusters,
      input.rollout?.waitsFor === 'EmptyStage' ? input.rollout.stage : undefined,
    ),
    ...overrides.flatMap((override, index) =>
      matchesNoCluster(override) ? `overrides[${index}] matches no selected cluster` : [],
    ),
    ...new Set(current.flatMap(({ status }) => status?.warnings ?? [])),
    ...beingRemoved(input).map((delivery) => `still to be removed from ${describeRemoval(delivery)}`),
  ];
}

/** Why a cluster that the Bundle is leaving does not get on with it. */
function stalledRemoval(input: RollUpInput): Cause | undefined {
  const removals = beingRemoved(input);
  const stalled = removals.flatMap((delivery) => {
    const cause = delivery.spec.remove && currentCondition(delivery, 'Stalled');
    return cause?.status === 'True' ? { name: delivery.spec.cluster, cause } : [];
  });
  return summarizeCauses(stalled, removals.length);
}

function deletionConditions(input: RollUpInput, stalled: Cause | undefined): Conditions {
  const { bundle } = input;
  const remaining = beingRemoved(input).filter((delivery) => !(delivery.status?.removed && isObserved(delivery)));
  const waiting = remaining.filter(isRemovalWaiting);
  const stuck =
    waiting.find((one) => currentCondition(one, 'Applied')?.reason !== 'Progressing' && one.spec.remove) ?? waiting[0];
  const { status = 'Unknown', reason = 'Progressing' } =
    (stuck?.spec.remove && currentCondition(stuck, 'Applied')) ?? {};
  const remedy = `; to leave the objects where they are, run kubeferry delete ${bundle.metadata.name} --orphan`;
  // A hand-over, a finalizer or a dependent that is going too is part of a normal deletion, which needs no way out.
  const cause = stuck ? `: ${describeRemoval(stuck)}${stalled || reason !== 'Progressing' ? remedy : ''}` : '';
  const message = remaining[0]
    ? `its deletion waits for ${pluralize(remaining.length, 'cluster')}${cause}`
    : 'its deletion is being finished';
  return deriveConditions(
    { status, reason, message },
    undefined,
    stalled && { ...stalled, message: stalled.message + remedy },
  );
}

function bundleConditions(input: RollUpInput, statuses: readonly ClusterStatus[]): Conditions {
  const { bundle, rollout, rotation } = input;
  const stalled = stallByDependents(beingRemoved(input)) ?? stalledRemoval(input);
  if (bundle.metadata.deletionTimestamp) return deletionConditions(input, stalled);
  if (input.pulling) return deriveConditions(unknown('Pulling', input.pulling));
  const having = (type: ConditionType, status: ConditionState['status'], reason?: Reason): Cause | undefined => {
    const affected = statuses.flatMap(({ name, current }) => {
      const cause = currentCondition(current, type);
      return cause?.status === status && cause.reason === (reason ?? cause.reason) ? { name, cause } : [];
    });
    return summarizeCauses(affected, statuses.length);
  };
  const pruning = beingRemoved(input).find(({ spec }) => spec.remove === 'Prune');
  const [halt] = [rotation, rollout].flatMap((wait): Cause | [] => {
    const reason = STALL_REASONS[wait?.waitsFor ?? 'Clusters'];
    return reason ? { reason, message: wait?.message ?? '' } : [];
  });
  return deriveConditions(
    appliedCondition(input, statuses),
    having('Available', 'False'),
    having('Stalled', 'True') ?? halt ?? stalled,
    having('Ready', 'Unknown', 'Pruning')?.message ??
      (pruning && `it is still to be removed from ${describeRemoval(pruning)}`),
  );
}

/** Sums up a Bundle's Deliveries, counted against the clusters that it selects. */
export function rollUp(input: RollUpInput): RollUp {
  const statuses = input.clusters.map((cluster) => clusterStatus(input, cluster));
  const current = statuses.flatMap((cluster) => cluster.current ?? []);
  const reporting = [...current, ...beingRemoved(input).filter((one) => one.spec.remove && isObserved(one))];
  const count = (test: (cluster: ClusterStatus) => boolean): number => statuses.filter(test).length;
  const lists = LISTS.map((list): [string, Finding[] | undefined] => [
    list,
    (list === 'unhealthy' ? capUnhealthy : capForStatus)(reporting.flatMap(({ status }) => status?.[list] ?? [])),
  ]);
  return {
    conditions: bundleConditions(input, statuses),
    details: {
      ...Object.fromEntries(lists),
      warnings: capForStatus(warningsOf(input, current)),
      clusters: {
        selected: statuses.length,
        updated: count(({ name }) => {
          const delivery = input.deliveries.get(name);
          return (
            delivery !== undefined &&
            delivery.spec.revision === input.revision &&
            !isWaitingTurn(input.bundle, delivery)
          );
        }),
        applied: count(({ applied }) => applied.status === 'True'),
        available: count((cluster) => currentCondition(cluster.current, 'Available')?.status === 'True'),
        failed: count(({ applied }) => applied.status === 'False'),
        unreachable: count(({ applied }) => applied.reason === 'ClusterUnreachable'),
      },
    },
  };
}
