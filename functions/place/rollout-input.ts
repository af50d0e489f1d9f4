// Turns the hub's objects into the input of the rollout's state machine.

import { lastCondition } from '../../lib/api/conditions.ts';
import type { Bundle, Delivery, DeliveryRotation, Promotion, TargetCluster } from '../../lib/api/types.ts';
import { stageOf } from '../../lib/placement/gates.ts';
import { inRolloutOrder } from '../../lib/placement/order.ts';
import type { ClusterState, RolloutCluster, RolloutInput, RolloutRevision } from '../../lib/placement/rollout-state.ts';
import { isSuspended } from '../../lib/placement/suspensions.ts';
import { type History, lastCompleted, type Revision } from '../../lib/revisions/history.ts';
import { hasCompleted, rolledBackTo } from '../../lib/revisions/rollbacks.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { isProven, readinessOf, wasProven } from '../../lib/status/readiness.ts';

export interface AssignInput {
  readonly bundle: Bundle;
  readonly clusters: readonly TargetCluster[];
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly history: History;
  readonly target: Revision;
  readonly now: number;
}

/** The revision that was last applied for real. In Report mode `spec.revision` is only compared with the cluster. */
export function enforcedRevision(delivery: Delivery | undefined): number | undefined {
  return delivery?.spec.report ? delivery.spec.report.enforced : delivery?.spec.revision;
}

/** The rotation that goes with `enforcedRevision`. */
export function enforcedRotation(delivery: Delivery | undefined): DeliveryRotation | undefined {
  const { report, rotation } = delivery?.spec ?? {};
  if (!report) return rotation;
  return report.rotatedAt === undefined ? undefined : { at: report.rotatedAt };
}

function stateAfterPass(delivery: Delivery): ClusterState {
  if (isProven(delivery)) return 'proven';
  if (lastCondition(delivery, 'Stalled')?.reason === 'PruneNeedsApproval')
    return lastCondition(delivery, 'Available')?.status === 'True' ? 'held' : 'progressing';
  return ['failed', 'stalled'].includes(readinessOf(delivery, lastCondition)) ? 'failed' : 'progressing';
}

/**
 * Uses the Delivery's last conditions even if their generation is old. Relabelling a cluster bumps the generation, and
 * must not make the cluster look unavailable, since an unavailable cluster takes a new revision ahead of its turn.
 */
function reportedState(delivery: Delivery | undefined): ClusterState {
  if (!delivery || delivery.spec.report || delivery.spec.remove || delivery.status?.revision !== delivery.spec.revision)
    return 'silent';
  switch (lastCondition(delivery, 'Applied')?.reason) {
    case 'ClusterUnreachable':
      return 'unreachable';
    case 'Suspended':
      if (wasProven(delivery)) return 'resumed';
      return delivery.status.hasInventory ? 'progressing' : 'silent';
    case 'AwaitsTurn':
      return delivery.spec.awaitsTurn ? 'queued' : 'silent';
    default:
      return stateAfterPass(delivery);
  }
}

function stateOf(bundle: Bundle, cluster: TargetCluster, delivery: Delivery | undefined): ClusterState {
  if (isSuspended(bundle, cluster)) return 'suspended';
  return unreachableCause(cluster) === undefined ? reportedState(delivery) : 'unreachable';
}

/**
 * Whether the hub has lost Deliveries since the target was made: the Bundle was restored, or a revision has completed
 * before the target and yet no Delivery is as old as the target.
 */
function hasLostDeliveries({ bundle: { metadata }, deliveries, history, target }: AssignInput): boolean {
  const isLater = (time = ''): boolean => Date.parse(time) > Date.parse(target.createdAt);
  if (target.history !== metadata.uid && isLater(metadata.creationTimestamp)) return true;
  return (
    history.revisions.some(({ number, completedAt }) => number < target.number && completedAt) &&
    deliveries.values().every((delivery) => isLater(delivery.metadata.creationTimestamp))
  );
}

/**
 * The cluster's revision and state. One that was reporting or being pruned must not apply its old revision again on its
 * way to another, so the first is queued, and the second starts as a newcomer.
 */
function standingOf(
  { bundle, target }: AssignInput,
  cluster: TargetCluster,
  delivery: Delivery | undefined,
): Pick<RolloutCluster, 'state' | 'revision' | 'isReporting' | 'formerRevision'> {
  const [state, revision] = [stateOf(bundle, cluster, delivery), enforcedRevision(delivery)];
  if (!delivery || revision === undefined || (revision === target.number && delivery.status?.hasInventory))
    return { state, revision };
  if (delivery.spec.remove) return { state, formerRevision: revision };
  if (delivery.spec.report) return { state: state === 'silent' ? 'queued' : state, revision, isReporting: true };
  return { state, revision };
}

function memberOf(input: AssignInput, cluster: TargetCluster, isAfterLoss: boolean): RolloutCluster {
  const { deliveries, history, target } = input;
  const { name, labels } = cluster.metadata;
  const delivery = deliveries.get(name);
  const { spec, status } = delivery ?? {};
  const standing = standingOf(input, cluster, delivery);
  const { state, revision } = standing;
  const rotatedAt = history.revisions.find(({ number }) => number === revision)?.rotatedAt ?? '';
  return {
    ...{ name, labels, ...standing, awaitsTurn: spec?.awaitsTurn },
    mayHaveTarget: isAfterLoss && !status?.hasInventory && (state === 'suspended' || state === 'unreachable'),
    isApplied: state !== 'silent' && state !== 'queued' && lastCondition(delivery, 'Applied')?.status === 'True',
    wasProven: delivery && wasProven(delivery),
    hasLapsed: Date.parse(status?.unprovenSince ?? status?.unreadySince ?? '') > Date.parse(target.createdAt),
    lacksRotation: rotatedAt > (enforcedRotation(delivery)?.at ?? ''),
    isUntouched: !status?.hasInventory,
    rotation: enforcedRotation(delivery),
    hasSettled: status?.settledRotation === spec?.rotation?.at,
    isStale: delivery && !isObserved(delivery),
  };
}

/**
 * The target's Secret records the stages that it has passed, a moment after status does. Status alone is believed only
 * where a cluster of the stage bears it out, since 0.1.0 passed a stage whose clusters were all suspended.
 */
function passedStages({ bundle, target }: AssignInput, members: readonly RolloutCluster[]): string[] {
  const { spec, status } = bundle;
  const isProvenIn = (stage: string): boolean =>
    members.some(
      ({ revision, wasProven, labels }) =>
        revision === target.number && wasProven && stageOf(spec.rollout, labels)?.name === stage,
    );
  const inStatus = status?.revision === target.number ? (status.rollout?.passed ?? []) : [];
  return [...new Set([...(target.passed ?? []), ...inStatus.filter(isProvenIn)])];
}

/** A rollback to a revision is a new rollout, which waits for the clusters that earlier promotions gave up on. */
function promotionsInForce({ spec: { promotions, rollbacks = [] } }: Bundle): Promotion[] | undefined {
  return promotions?.map((promotion) => {
    const isOver = rollbacks.some(
      ({ to, from, at }) => to === promotion.revision && from > to && Date.parse(at) > Date.parse(promotion.at),
    );
    return isOver ? { ...promotion, clusters: undefined } : promotion;
  });
}

export function rolloutInput(input: AssignInput): RolloutInput {
  const { bundle, clusters, history, target, now } = input;
  const { spec, status } = bundle;
  const isKnown = (number: number | undefined): boolean => history.revisions.some((one) => one.number === number);
  const completedRevision = [status?.rollout?.completedRevision, lastCompleted(history)?.number].find(isKnown);
  const isAfterLoss = !hasCompleted(target, completedRevision) && hasLostDeliveries(input);
  const members = inRolloutOrder(clusters).map((cluster) => memberOf(input, cluster, isAfterLoss));
  const progressOf = (revision: Revision): RolloutRevision => ({
    number: revision.number,
    passed: revision.passed,
    hasCompleted: hasCompleted(revision, completedRevision),
    isUngated: revision.names === undefined,
    rolledBackTo: rolledBackTo(spec, revision.number),
  });
  return {
    members,
    target: { ...progressOf(target), passed: passedStages(input, members) },
    history: history.revisions.map(progressOf),
    ...{ rollout: spec.rollout, approvals: spec.approvals, promotions: promotionsInForce(bundle), now },
    count: spec.targets?.count,
    before: { ...(status?.revision === target.number && status.rollout), completedRevision },
  };
}
