import { type BundleKey, LIMITS } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { type ClusterSelection, isCandidate, selectClusters } from '../../lib/placement/select.ts';
import { areSuperseded, continueNow } from '../../lib/queue/retry-chain.ts';
import { type History, readHistory } from '../../lib/revisions/history.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import { isDeparting } from '../../lib/status/removal.ts';
import { assign } from './assign.ts';
import type { PlaceContext } from './context.ts';
import { distribute } from './distribute.ts';
import { addFinalizer, deleteAbandonedDeliveries, finalize } from './finalizer.ts';
import { readHubState } from './hub-state.ts';
import { isRollUp, resolveRevision, updateHistory } from './revise.ts';
import { type Placement, writeBundleStatus, writeStalledStatus } from './status.ts';
import { ifTornDown } from './teardown.ts';

type Deliveries = ReadonlyMap<string, Delivery>;

/** A Bundle that is being deleted selects no cluster. */
function select({ metadata, spec }: Bundle, fleet: readonly TargetCluster[], deliveries: Deliveries): ClusterSelection {
  const { name, namespace = '', deletionTimestamp } = metadata;
  if (deletionTimestamp) return { clusters: [], missing: [] };
  const current = new Set(
    deliveries.values().flatMap((delivery) => (isDeparting(delivery) ? [] : [delivery.spec.cluster])),
  );
  return selectClusters({ namespace, name, targets: spec.targets }, fleet, current);
}

/**
 * Whether a list of Deliveries from the API server's cache will do. It will unless a rollout is under way or may
 * begin, since `maxUnavailable` must be counted against current Deliveries.
 */
function mayDeliveriesLag(bundle: Bundle, { messages }: Work): boolean {
  const { revision, rollout } = bundle.status ?? {};
  if (revision === undefined) return true;
  return isRollUp(bundle, messages) && (revision === 1 || rollout?.completedRevision === revision);
}

/** Turns the sources into a revision, and the revision into Deliveries. */
async function place(context: PlaceContext, work: Work, asRead: Bundle, cachedHistory: History): Promise<Placement> {
  const { hub, services } = context;
  const stopAt = stopTimeOf(work, services.now());
  const reading = readHubState(hub, asRead, mayDeliveriesLag(asRead, work));
  const [bundle, { fleet, deliveries: existing, room }, resolved] = await Promise.all([
    addFinalizer(hub, asRead),
    reading,
    resolveRevision(context, asRead, work.messages, cachedHistory, reading),
  ]);
  const candidates = fleet.filter((cluster) =>
    isCandidate(keyOfBundle(asRead).namespace, asRead.spec.targets, cluster),
  );
  const selection = select(bundle, fleet, existing);
  const selected = selection.clusters;
  const { history, target } = resolved;
  const isTooLarge = selected.length > LIMITS.clusters;
  const input = { bundle, clusters: selected, deliveries: existing, history, now: services.now() };
  const { specs = [], rollout = bundle.status?.rollout } = target && !isTooLarge ? assign({ ...input, target }) : {};
  const plan = { bundle, fleet, selected, before: existing, specs, room: room ?? specs.length, stopAt };
  const distributed = await distribute(context, plan);
  const refusals = isTooLarge
    ? [`it selects more than the limit of ${LIMITS.clusters} clusters`]
    : distributed.refusals;
  return { ...resolved, ...distributed, refusals, bundle, candidates, selection, rollout };
}

/** Returns false if another pass must follow at once: time ran out, or an object changed after it was read. */
async function reconcile(context: PlaceContext, work: Work, key: BundleKey): Promise<boolean> {
  const { hub, services } = context;
  const [bundle, cachedHistory] = await Promise.all([
    hub.get<Bundle>(bundleAt(key)).catch(ifTornDown(hub, key)),
    readHistory(hub, key, { cached: true }),
  ]);
  if (!bundle) await deleteAbandonedDeliveries(hub, key, services.now());
  if (!bundle || areSuperseded(work.messages, bundle.status?.retry)) return true;

  let placement: Placement;
  try {
    placement = await place(context, work, bundle, cachedHistory);
  } catch (error) {
    return writeStalledStatus(context, work, bundle, error);
  }
  if (placement.isUnfinished) return false;
  const isDeleted = bundle.metadata.deletionTimestamp !== undefined;
  if (isDeleted && placement.deliveries.size === 0) {
    await finalize(hub, bundle);
    return true;
  }
  const isCurrent = await writeBundleStatus(context, work, placement);
  if (isCurrent && !isDeleted) await updateHistory(context, placement).catch(ignoreCodes(400, 403, 422));
  return isCurrent;
}

/** One pass over one Bundle: its revision, its Deliveries, its rollout and its status. */
export async function runPass(context: PlaceContext, work: Work): Promise<void> {
  const { namespace, bundle } = work.messages[0];
  const isDone = await reconcile(context, work, { namespace, bundle }).catch(ignoreCodes(409));
  if (!isDone) await continueNow(context.services.queues, 'place', { namespace, bundle });
}
