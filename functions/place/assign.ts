import { lastCondition } from '../../lib/api/conditions.ts';
import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import type { Bundle, Delivery, DeliverySpec, RolloutStatus, TargetCluster } from '../../lib/api/types.ts';
import { consentDigest } from '../../lib/drops/approvals.ts';
import { nextStep, type RolloutCluster } from '../../lib/placement/rollout.ts';
import { clusterDigestOf } from '../../lib/placement/select.ts';
import { type History, lastCompleted, type Revision } from '../../lib/revisions/history.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { type Readiness, readinessOf } from '../../lib/status/readiness.ts';

const MEMBER_STATES: Readonly<Record<Readiness, RolloutCluster['state']>> = {
  ready: 'available',
  failed: 'failed',
  stalled: 'failed',
  progressing: 'progressing',
};

export interface Assignment {
  readonly specs: readonly DeliverySpec[];
  readonly rollout?: RolloutStatus;
}

export interface AssignInput {
  readonly bundle: Bundle;
  readonly clusters: readonly TargetCluster[];
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly history: History;
  readonly target: Revision;
  readonly now: number;
}

export function isSuspended({ spec }: Bundle, cluster: string): boolean {
  return spec.suspend === true || (spec.suspendedClusters?.includes(cluster) ?? false);
}

/** The fields of a Delivery that follow the Bundle and the cluster, whichever revision it has. */
export function commonSpec(
  bundle: Bundle,
  cluster: TargetCluster,
): Pick<
  DeliverySpec,
  'bundle' | 'bundleUid' | 'cluster' | 'clusterUid' | 'clusterDigest' | 'suspend' | 'sync' | 'pruneApprovals'
> {
  return {
    bundle: bundle.metadata.name,
    bundleUid: bundle.metadata.uid ?? '',
    cluster: cluster.metadata.name,
    clusterUid: cluster.metadata.uid ?? '',
    clusterDigest: clusterDigestOf(cluster),
    suspend: isSuspended(bundle, cluster.metadata.name) || undefined,
    sync: bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.sync],
    pruneApprovals: consentDigest(bundle),
  };
}

/**
 * Uses the Delivery's last conditions even if their generation is old. Relabelling a cluster bumps the generation, and
 * must not make the cluster look unavailable, since an unavailable cluster takes a new revision ahead of its turn.
 */
function memberState(bundle: Bundle, cluster: TargetCluster, delivery: Delivery | undefined): RolloutCluster['state'] {
  if (isSuspended(bundle, cluster.metadata.name)) return 'suspended';
  if (unreachableCause(cluster) !== undefined) return 'unreachable';
  if (!delivery || delivery.spec.report || delivery.spec.remove || delivery.status?.revision !== delivery.spec.revision)
    return 'silent';
  const ready = lastCondition(delivery, 'Ready');
  if (ready?.reason === 'ClusterUnreachable') return 'unreachable';
  if (ready?.reason === 'Suspended') return 'silent';
  return MEMBER_STATES[readinessOf(delivery, lastCondition)];
}

/**
 * A large drop that waits for approval holds only its own cluster. Once that cluster is healthy, the rollout of the
 * revision that it has goes on without it, and it takes its turn for a later one.
 */
function withHeldDrop(
  state: RolloutCluster['state'],
  delivery: Delivery | undefined,
  target: Revision,
): RolloutCluster['state'] {
  if (state !== 'failed' || !delivery || lastCondition(delivery, 'Stalled')?.reason !== 'PruneNeedsApproval')
    return state;
  if (lastCondition(delivery, 'Available')?.status !== 'True') return 'progressing';
  return delivery.spec.revision === target.number ? 'suspended' : 'available';
}

/** Whether the cluster joined, or stopped being Ready, after the target revision was made. */
function changeSince(delivery: Delivery | undefined, { createdAt }: Revision): RolloutCluster['since'] {
  const isLater = (time: string | undefined): boolean => Date.parse(time ?? '') > Date.parse(createdAt);
  if (delivery?.status?.readyRevision !== delivery?.spec.revision)
    return isLater(delivery?.metadata.creationTimestamp) ? 'joined' : undefined;
  return isLater(delivery?.status?.unreadySince) ? 'lapsed' : undefined;
}

/** The revision that was last applied for real. In Report mode `spec.revision` is only compared with the cluster. */
function enforcedRevision(delivery: Delivery | undefined): number | undefined {
  return delivery?.spec.report ? delivery.spec.report.enforced : delivery?.spec.revision;
}

function planRollout({ bundle, clusters, deliveries, history, target, now }: AssignInput): ReturnType<typeof nextStep> {
  const isKnown = (number: number | undefined): boolean =>
    history.revisions.some((revision) => revision.number === number);
  const members = clusters.map((cluster): RolloutCluster => {
    const { name, labels } = cluster.metadata;
    const delivery = deliveries.get(name);
    return {
      name,
      labels,
      revision: enforcedRevision(delivery),
      state: withHeldDrop(memberState(bundle, cluster, delivery), delivery, target),
      since: changeSince(delivery, target),
    };
  });
  const { status, spec } = bundle;
  const completedRevision = [status?.rollout?.completedRevision, lastCompleted(history)?.number].find(isKnown);
  const before = { ...(status?.revision === target.number && status.rollout), completedRevision };
  const isRollback = spec.revision !== undefined;
  return nextStep({
    members,
    revision: target.number,
    rollout: spec.rollout,
    approvals: spec.approvals,
    isRollback,
    before,
    now,
  });
}

type RevisionFields = Pick<DeliverySpec, 'revision' | 'digest' | 'history' | 'latest' | 'needs' | 'force'>;

/** The fields of a Delivery that name revision `number`. If the history lacks that revision, the target stands in. */
function revisionFields(
  { bundle, history, target }: AssignInput,
  number: number,
  before: DeliverySpec | undefined,
): RevisionFields {
  const isTarget = number === target.number;
  const revision = history.revisions.find((known) => known.number === number);
  if (before && before.revision === number && (!revision || (!isTarget && before.digest === revision.digest)))
    return before;
  const given = revision ?? target;
  return {
    revision: given.number,
    digest: given.digest,
    history: given.history,
    // apply refuses a target whose inventory is ahead of `latest`. An earlier revision gives its own number here, so
    // that it cannot overwrite a cluster that has a later one.
    latest: given === target ? (history.revisions.at(-1)?.number ?? number) : number,
    needs: given.needs.length > 0 ? given.needs : undefined,
    force: given === target ? bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.force] : undefined,
  };
}

/** The Delivery that each selected cluster is to have now. Report mode shows the new revision everywhere at once. */
export function assign(input: AssignInput): Assignment {
  const { bundle, clusters, deliveries, target } = input;
  const step = bundle.spec.mode === 'Report' ? undefined : planRollout(input);
  const specs = clusters.map((cluster): DeliverySpec => {
    const before = deliveries.get(cluster.metadata.name);
    const number = step?.revisions.get(cluster.metadata.name) ?? target.number;
    const { revision, digest, history, latest, needs, force } = revisionFields(input, number, before?.spec);
    return {
      ...commonSpec(bundle, cluster),
      ...{ revision, digest, history, latest, needs, force },
      pruneDeselected: bundle.spec.targets?.onDeselect === 'Prune' || undefined,
      report: step ? undefined : { enforced: enforcedRevision(before) },
    };
  });
  const completedRevision = bundle.status?.rollout?.completedRevision;
  return { specs, rollout: step?.status ?? (completedRevision ? { completedRevision } : undefined) };
}
