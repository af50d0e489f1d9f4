// What a rollout step is computed from. All of it is plain data, so a step is a pure function.
import type { Approval, BundleSpec, DeliveryRotation, Promotion, RolloutStatus, Stage } from '../api/types.ts';

/** What a cluster's Delivery last reported about the revision that the cluster was given. */
export type ClusterState =
  | 'proven'
  | 'progressing'
  | 'failed'
  /** It has reported nothing yet. */
  | 'silent'
  /** It was proven when it was suspended, and has not reported since it was resumed. */
  | 'resumed'
  /** It is applied and healthy, and a large drop there waits for approval, which holds no other cluster. */
  | 'held'
  /** It waits for room in the budget before it changes existing objects. */
  | 'queued'
  | 'unreachable'
  | 'suspended';

/** One selected cluster, as a rollout sees it. */
export interface RolloutCluster {
  readonly name: string;
  readonly labels?: Record<string, string>;
  /** The revision that it has been given. Undefined for a cluster that has been given none. */
  readonly revision?: number;
  readonly state: ClusterState;
  /** Every manifest of `revision` is applied, healthy or not. */
  readonly isApplied?: boolean;
  /** For a suspended cluster: `revision` was proven when the suspension began. */
  readonly wasProven?: boolean;
  /** It stopped being proven only after the target revision was made. */
  readonly hasLapsed?: boolean;
  /** No pass has written to it yet. */
  readonly isUntouched?: boolean;
  /** It is away, and the hub has lost its Delivery since the target was made, so the target may have failed on it. */
  readonly mayHaveTarget?: boolean;
  /** Report mode has ended, and the cluster goes on reporting until it is given a revision. */
  readonly isReporting?: boolean;
  /** The secret inputs of `revision` have been rotated since the cluster was given it. */
  readonly lacksRotation?: boolean;
  /** For a cluster that is selected again while it is being pruned: the revision that it had. */
  readonly formerRevision?: number;
  /** Its Delivery has `spec.awaitsTurn`. */
  readonly awaitsTurn?: boolean;
  /** The rotation of secret inputs that it has been given with `revision`. */
  readonly rotation?: DeliveryRotation;
  /** It has reported what `rotation.awaits` asks for. */
  readonly hasSettled?: boolean;
  /** Its Delivery has changed since the report that `state` comes from. */
  readonly isStale?: boolean;
}

/** How far one revision has come. */
export interface RolloutRevision {
  readonly number: number;
  readonly passed?: readonly string[];
  readonly hasCompleted?: boolean;
  /** It was made by 0.1.0, which gave revisions to unhealthy clusters with no gate and recorded no stages. */
  readonly isUngated?: boolean;
  /** Set if it has been rolled back: the revision that took its place. */
  readonly rolledBackTo?: number;
}

export interface RolloutInput {
  /** In the order in which they take a revision within a stage. */
  readonly members: readonly RolloutCluster[];
  /** The revision to deliver. */
  readonly target: RolloutRevision;
  /** Oldest first. */
  readonly history: readonly RolloutRevision[];
  readonly rollout?: BundleSpec['rollout'];
  /** `targets.count`. */
  readonly count?: number;
  readonly approvals?: readonly Approval[];
  readonly promotions?: readonly Promotion[];
  /** The last step's status. `stage` and `soakUntil` must be about `target`. */
  readonly before: Pick<RolloutStatus, 'completedRevision' | 'stage' | 'soakUntil'>;
  readonly now: number;
}

/** What one cluster's Delivery is to say. */
export type Grant = Required<Pick<RolloutCluster, 'revision'>> & Pick<RolloutCluster, 'awaitsTurn'>;

export interface StageGroup {
  /** Undefined for the clusters in no stage, which come last. */
  readonly stage?: Stage;
  readonly members: readonly RolloutCluster[];
}

export function isAway({ state }: RolloutCluster): boolean {
  return state === 'suspended' || state === 'unreachable';
}

/**
 * Whether the rollout waits for the cluster, and counts it against `maxUnavailable`. A cluster that is away counts only
 * if the target may be at fault: it became unreachable after taking the target, or was suspended before proving it.
 */
export function isCounted(member: RolloutCluster, { target, promotions }: RolloutInput): boolean {
  const hasTarget = member.revision === target.number || member.mayHaveTarget === true;
  const isWaived = ({ revision, clusters }: Promotion): boolean =>
    revision === target.number && (clusters?.includes(member.name) ?? false);
  if (hasTarget && (member.state === 'held' || promotions?.some(isWaived))) return false;
  if (!isAway(member)) return true;
  const wasProven = member.state === 'suspended' && member.wasProven;
  return hasTarget && !target.hasCompleted && (!member.isUntouched || member.mayHaveTarget === true) && !wasProven;
}
