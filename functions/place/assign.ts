import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import type { Bundle, DeliverySpec, RolloutStatus, TargetCluster } from '../../lib/api/types.ts';
import { consentDigest } from '../../lib/drops/approvals.ts';
import { nextStep, type RolloutStep } from '../../lib/placement/rollout.ts';
import { nextRotation, type RotationStep } from '../../lib/placement/rotation.ts';
import { clusterDigestOf } from '../../lib/placement/select.ts';
import { isSuspended } from '../../lib/placement/suspensions.ts';
import { shownDigest } from '../../lib/revisions/history.ts';
import { type AssignInput, enforcedRevision, enforcedRotation, rolloutInput } from './rollout-input.ts';

export interface Assignment {
  readonly specs: readonly DeliverySpec[];
  readonly rollout?: RolloutStatus;
  readonly rotationWait?: RotationStep['wait'];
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
    suspend: isSuspended(bundle, cluster) || undefined,
    sync: bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.sync],
    pruneApprovals: consentDigest(bundle),
  };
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
  if (before && before.revision === number && (!revision || (!isTarget && before.digest === shownDigest(revision))))
    return before;
  const given = revision ?? target;
  return {
    revision: given.number,
    digest: shownDigest(given),
    history: given.history,
    // apply refuses a target whose inventory is ahead of `latest`. An earlier revision does not raise the number,
    // so that it cannot overwrite a cluster that has a later one than its Delivery says.
    latest: given === target ? (history.revisions.at(-1)?.number ?? number) : Math.max(number, before?.latest ?? 0),
    needs: given.needs.length > 0 ? given.needs : undefined,
    force: given === target ? bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.force] : undefined,
  };
}

/** The objects that promotions have excused for one revision. */
function excusedAt({ spec }: Bundle, revision: number): DeliverySpec['excused'] {
  const excused = spec.promotions?.flatMap((promotion) => (promotion.revision === revision && promotion.excused) || []);
  return excused?.length ? excused : undefined;
}

/** A cluster that cannot be given the target stays at its revision, or if it has none, gets the last that completed. */
function withoutTarget(
  step: RolloutStep,
  { deliveries, target }: AssignInput,
  blocked: ReadonlySet<string>,
): RolloutStep {
  const grants = new Map(step.grants);
  for (const name of blocked) {
    const before = deliveries.get(name)?.spec;
    const revision = before?.revision ?? step.status.completedRevision;
    if (revision === undefined || revision === target.number || before?.report || before?.remove) continue;
    grants.set(name, { revision, awaitsTurn: before?.awaitsTurn });
  }
  return { ...step, grants };
}

/**
 * The Delivery that each selected cluster is to have now. Report mode shows the new revision everywhere at once. A
 * cluster that no revision may go to yet gets no Delivery, or if it has one from Report mode, goes on reporting.
 */
export function assign(input: AssignInput, blocked: ReadonlySet<string> = new Set()): Assignment {
  const { bundle, clusters, deliveries, target } = input;
  const state = bundle.spec.mode === 'Report' ? undefined : rolloutInput(input);
  const step = state && withoutTarget(nextStep(state), input, blocked);
  const rotatedAt = new Map(input.history.revisions.map((revision) => [revision.number, revision.rotatedAt]));
  const isRotated = rotatedAt.values().some(Boolean) || deliveries.values().some(({ spec }) => spec.rotation);
  const rotation = !step || !isRotated ? undefined : nextRotation({ ...state, grants: step.grants, rotatedAt });
  const specs = clusters.flatMap((cluster): DeliverySpec[] => {
    const before = deliveries.get(cluster.metadata.name);
    const grant = step?.grants.get(cluster.metadata.name);
    if (step && !grant && !before) return [];
    const number = grant?.revision ?? target.number;
    const { revision, digest, history, latest, needs, force } = revisionFields(input, number, before?.spec);
    const at = rotatedAt.get(revision);
    const lastRotation = at === undefined ? undefined : { at };
    return [
      {
        ...commonSpec(bundle, cluster),
        ...{ revision, digest, history, latest, needs, force },
        pruneDeselected: bundle.spec.targets?.onDeselect === 'Prune' || undefined,
        excused: excusedAt(bundle, revision),
        awaitsTurn: grant?.awaitsTurn,
        rotation:
          rotation && grant && revision === number ? rotation.rotations.get(cluster.metadata.name) : lastRotation,
        report: grant ? undefined : { enforced: enforcedRevision(before), rotatedAt: enforcedRotation(before)?.at },
      },
    ];
  });
  const completedRevision = bundle.status?.rollout?.completedRevision;
  return {
    specs,
    rotationWait: rotation?.wait,
    rollout: step?.status ?? (completedRevision ? { completedRevision } : undefined),
  };
}

/** Whether the specs give a waiting cluster its turn, which must be decided from current Deliveries. */
export function admitsCluster(specs: readonly DeliverySpec[], deliveries: AssignInput['deliveries']): boolean {
  const waits = (spec: DeliverySpec | undefined): boolean => Boolean(spec?.awaitsTurn || spec?.report);
  return specs.some((spec) => !waits(spec) && waits(deliveries.get(spec.cluster)?.spec));
}

/**
 * All that is done while an origin is being pulled. The spec may open a gate, add a cluster or end Report mode, and
 * means that for the content that is coming, so no revision is handed out.
 */
export function suspensions(
  bundle: Bundle,
  clusters: readonly TargetCluster[],
  deliveries: AssignInput['deliveries'],
): DeliverySpec[] {
  return clusters.flatMap((cluster) => {
    const spec = deliveries.get(cluster.metadata.name)?.spec;
    return spec && isSuspended(bundle, cluster) ? { ...spec, suspend: true } : [];
  });
}
