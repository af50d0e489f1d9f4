import { conditionsFor } from '../../lib/api/conditions.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus, Retry, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { isKubeError, messageOf } from '../../lib/kube/errors.ts';
import { fleetViewOf } from '../../lib/notifications/fleet-changes.ts';
import { updateJournal } from '../../lib/notifications/journal.ts';
import type { ClusterSelection } from '../../lib/placement/select.ts';
import { ensureRetry } from '../../lib/queue/retry-chain.ts';
import type { Work } from '../../lib/runtime/batch.ts';
import { stalledBy } from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { hubFault } from '../../lib/status/hub-fault.ts';
import { bundleHash, clusterHash, deliveryHash, observedDigest } from '../../lib/status/observed.ts';
import { rotationError } from '../../lib/status/rotation.ts';
import type { Assignment } from './assign.ts';
import type { PlaceContext } from './context.ts';
import type { Distributed } from './distribute.ts';
import { recordEvents } from './events.ts';
import { withWaitingDrops } from './large-drop.ts';
import type { RenderedAssignment } from './renderings.ts';
import type { ResolvedRevision } from './revise.ts';
import { rollUp } from './roll-up.ts';

/** What one pass found and wrote, from which the Bundle's status is made. */
export interface Placement
  extends ResolvedRevision,
    Distributed,
    Pick<Assignment, 'rotationWait'>,
    Pick<RenderedAssignment, 'unrendered' | 'awaitsRenders'> {
  readonly gaveRendering?: boolean;
  readonly bundle: Bundle;
  /** When the next suspension ends by itself. */
  readonly resumesAt?: number;
  /** The clusters that match the targets, before `count` narrows them to the selection. */
  readonly candidates: readonly TargetCluster[];
  readonly selection: ClusterSelection;
  readonly rollout: BundleStatus['rollout'];
  /** The clusters that were read. Undefined if the Deliveries came from a list that may have lagged. */
  readonly fleet?: readonly TargetCluster[];
}

/** Sends a delayed message if the Bundle waits for something that no watch reports, such as the end of a soak. */
function scheduleRetry(
  { services }: PlaceContext,
  { messages }: Work,
  { bundle, rollout, needsRetry, refusals, resumesAt }: Placement,
): Promise<Retry> | undefined {
  const request = { messages, chain: isObserved(bundle) ? bundle.status?.retry : undefined, now: services.now() };
  if (rollout?.soakUntil)
    return ensureRetry(services.queues, {
      ...request,
      at: Math.min(Date.parse(rollout.soakUntil), resumesAt ?? Number.POSITIVE_INFINITY),
    });
  if (needsRetry || refusals.length > 0) return ensureRetry(services.queues, request);
  return resumesAt === undefined ? undefined : ensureRetry(services.queues, { ...request, at: resumesAt });
}

/** Writes the status if it differs, and records Events. Returns false if the Bundle changed after it was read. */
export async function writeBundleStatus(context: PlaceContext, work: Work, placement: Placement): Promise<boolean> {
  const { bundle, selection, deliveries, target, history, rollout, reads } = placement;
  const revision = target?.number ?? (bundle.metadata.deletionTimestamp ? bundle.status?.revision : undefined);
  const revisions = placement.rotated?.length ? placement.rotated : undefined;
  const rotation = revisions && { revisions, ...placement.rotationWait };
  const rolledUp = rollUp({
    bundle,
    clusters: selection.clusters,
    deliveries,
    revision,
    rollout,
    rotation,
    sourceError: placement.error ?? rotationError(rotation, revision, rollout),
    pulling: placement.pulling,
    unrendered: placement.unrendered,
    obstacles: [...selection.missing, ...placement.refusals],
  });
  const { conditions, details, pruneRequest } = withWaitingDrops(rolledUp, placement);
  const { blankKeys = bundle.status?.blankKeys, origins = bundle.status?.origins } = placement;
  const status: BundleStatus = {
    observedGeneration: bundle.metadata.generation ?? -1,
    revision,
    latestRevision: history.revisions.at(-1)?.number,
    lastAppliedRevision: conditions.Applied.status === 'True' ? revision : bundle.status?.lastAppliedRevision,
    conditions: conditionsFor(bundle, conditions, context.services.now()),
    ...details,
    pruneRequest,
    blankKeys: blankKeys?.length ? [...blankKeys] : undefined,
    rollout,
    rotation,
    origins: origins?.length ? [...origins] : undefined,
    reads: reads.length > 0 ? reads : undefined,
    retry: await scheduleRetry(context, work, placement),
    observed: observedDigest([
      bundleHash(bundle),
      ...placement.candidates.map(clusterHash),
      ...deliveries.values().map(deliveryHash),
    ]),
  };
  const fleet = fleetViewOf(bundle, selection.clusters, deliveries);
  status.journal = updateJournal({
    bundle,
    status,
    fleet,
    completedAt: target?.completedAt,
    provenance: target?.provenance,
    now: context.services.now(),
  });
  if (placement.fleet) context.rollouts.remember(bundle, status, { fleet: placement.fleet, deliveries });
  if (toJson(status) === toJson(bundle.status)) return true;
  if (!(await context.hub.writeStatus(bundleAt(keyOfBundle(bundle)), bundle, status))) return false;
  await recordEvents(context, { bundle, status, conditions, target });
  return true;
}

/** Reports an error that broke off the pass, and schedules a retry. Returns false if the Bundle changed after it was read. */
export async function writeStalledStatus(
  { hub, services }: PlaceContext,
  { messages }: Work,
  bundle: Bundle,
  error: unknown,
): Promise<boolean> {
  const [key, now] = [keyOfBundle(bundle), services.now()];
  const conditions = isKubeError(error)
    ? hubFault(error)
    : stalledBy({ reason: 'InternalError', message: `the pass broke off: ${messageOf(error)}` });
  services.telemetry({ type: 'error', ...key, message: `place: ${conditions.Applied.message}` });
  const status: BundleStatus = {
    ...bundle.status,
    observedGeneration: bundle.metadata.generation ?? -1,
    conditions: conditionsFor(bundle, conditions, now),
    retry: await ensureRetry(services.queues, { messages, chain: bundle.status?.retry, now }),
  };
  return hub.writeStatus(bundleAt(key), bundle, { ...status, journal: updateJournal({ bundle, status, now }) });
}
