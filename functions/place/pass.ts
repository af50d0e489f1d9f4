import { type BundleKey, LIMITS } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, RolloutStatus, TargetCluster } from '../../lib/api/types.ts';
import { hasCode, ignoreCodes, isKubeError, isPermanentError } from '../../lib/kube/errors.ts';
import { type ClusterSelection, isCandidate, selectClusters } from '../../lib/placement/select.ts';
import { QueueError } from '../../lib/queue/queues.ts';
import { areSuperseded, continueNow, isLastTry, retryAfterConflict } from '../../lib/queue/retry-chain.ts';
import { type History, readHistory } from '../../lib/revisions/history.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import { isDeparting } from '../../lib/status/removal.ts';
import { type Assignment, admitsCluster, suspensions } from './assign.ts';
import type { PlaceContext } from './context.ts';
import { roomForDeliveries } from './deliveries.ts';
import { distribute } from './distribute.ts';
import { addFinalizer, deleteAbandonedDeliveries, finalize } from './finalizer.ts';
import { readHubState } from './hub-state.ts';
import { assignRendered, changesRendering, type RenderedAssignment } from './renderings.ts';
import { isRollUp, type ResolvedRevision, resolveRevision, updateHistory } from './revise.ts';
import type { AssignInput } from './rollout-input.ts';
import { type Placement, writeBundleStatus, writeStalledStatus } from './status.ts';
import { endExpiredSuspensions, nextExpiry, suspendables } from './suspensions.ts';
import { ifTornDown } from './teardown.ts';

/** The queue redelivers after 1 s and then 2 s, which gets past most faults of the hub with no change of status. */
const RECEIVES_BEFORE_STATUS = 3;

type Deliveries = ReadonlyMap<string, Delivery>;

/** A Bundle that is being deleted selects no cluster. */
function select({ metadata, spec }: Bundle, fleet: readonly TargetCluster[], deliveries: Deliveries): ClusterSelection {
  const { name, namespace = '', deletionTimestamp } = metadata;
  if (deletionTimestamp) return { clusters: [], missing: [] };
  const current = new Set(
    deliveries.values().flatMap((delivery) => (isDeparting(delivery) ? [] : [delivery.spec.cluster])),
  );
  return selectClusters({ namespace, name, targets: spec.targets, rollout: spec.rollout }, fleet, current);
}

/**
 * Whether a list of Deliveries from the API server's cache will do. It will unless a rollout or a rotation is under way or may
 * begin, since `maxUnavailable` must be counted against current Deliveries.
 */
function mayDeliveriesLag(bundle: Bundle, { messages }: Work): boolean {
  const { revision, rollout, rotation } = bundle.status ?? {};
  if (revision === undefined) return true;
  if (rotation?.waitsFor) return false;
  const goesEverywhere = revision === 1 && !bundle.spec.rollout?.stages?.length;
  const isOver = rollout?.completedRevision === revision && !rollout.waitsFor;
  return isRollUp(bundle, messages) && (goesEverywhere || isOver);
}

function opensGate(before: RolloutStatus | undefined, after: RolloutStatus | undefined): boolean {
  return before?.stage !== after?.stage || before?.completedRevision !== after?.completedRevision;
}

/** The Deliveries that the selected clusters are to have now. */
async function decide(
  context: PlaceContext,
  { messages }: Work,
  input: Omit<AssignInput, 'target'>,
  { target, pulling, held, needsRetry }: ResolvedRevision,
): Promise<Assignment & RenderedAssignment & Partial<Pick<Placement, 'needsRetry'>>> {
  if (pulling) return { specs: suspensions(input.bundle, input.clusters, input.deliveries) };
  if (!target || input.clusters.length > LIMITS.clusters) return { specs: [] };
  const isRetry = messages.some(({ token }) => token !== undefined);
  const rendered = await assignRendered(context, { ...input, target }, isRetry);
  return {
    ...rendered,
    held: held ?? rendered.held,
    needsRetry: needsRetry || rendered.awaitsRenders === true,
  };
}

/** Turns the sources into a revision, and the revision into Deliveries. */
async function place(
  context: PlaceContext,
  work: Work,
  asRead: Bundle,
  cachedHistory: History,
  mayLag = mayDeliveriesLag(asRead, work),
  outgrown?: number,
): Promise<Placement> {
  const { hub, services } = context;
  const stopAt = stopTimeOf(work, services.now());
  const remembered = context.rollouts.take(asRead, work.messages);
  const reading = remembered ?? readHubState(hub, asRead, mayLag);
  const [bundle, { fleet, deliveries: existing, room }, resolved] = await Promise.all([
    addFinalizer(hub, asRead),
    reading,
    resolveRevision(context, asRead, work.messages, cachedHistory, reading, outgrown),
  ]);
  const candidates = fleet.filter((cluster) =>
    isCandidate(keyOfBundle(asRead).namespace, asRead.spec.targets, cluster),
  );
  const suspended = suspendables(bundle, fleet, (one) => existing.has(one.metadata.name) || candidates.includes(one));
  await endExpiredSuspensions(hub, suspended, services.now());
  const selection = select(bundle, fleet, existing);
  const selected = selection.clusters;
  const { history, target } = resolved;
  const isTooLarge = selected.length > LIMITS.clusters;
  const input = { bundle, clusters: selected, deliveries: existing, history, now: services.now() };
  const {
    specs,
    needsRevision,
    rollout = bundle.status?.rollout,
    ...assigned
  } = await decide(context, work, input, resolved);
  // A message that names a change may have been lost, so a gate opens only on a fresh list.
  if (remembered && opensGate(bundle.status?.rollout, rollout)) return place(context, work, bundle, cachedHistory);
  const gaveRendering = changesRendering(specs, existing);
  if (mayLag && (gaveRendering || admitsCluster(specs, existing))) return place(context, work, bundle, history, false);
  if (needsRevision && !outgrown) return place(context, work, bundle, history, false, target?.number);
  const grows = specs.some(({ cluster }) => !existing.has(cluster));
  const roomLeft = room ?? (grows ? await roomForDeliveries(hub).catch(ignoreCodes(404)) : undefined);
  const plan = { bundle, fleet, selected, before: existing, specs, room: roomLeft ?? specs.length, stopAt };
  const distributed = await distribute(context, { ...plan, isLastTry: isLastTry(work.messages) });
  const refusals = isTooLarge
    ? [`it selects more than the limit of ${LIMITS.clusters} clusters`]
    : distributed.refusals;
  return {
    ...resolved,
    ...distributed,
    ...assigned,
    gaveRendering,
    refusals,
    bundle,
    candidates,
    selection,
    rollout,
    resumesAt: nextExpiry(suspended),
    fleet: mayLag ? undefined : fleet,
  };
}

/** How a pass ended. After `conflict`, an object had changed since it was read. */
type PassResult = 'done' | NonNullable<Placement['unfinished']>;

async function finish(context: PlaceContext, work: Work, placement: Placement): Promise<PassResult> {
  const { bundle, unfinished, deliveries } = placement;
  if (unfinished) return unfinished;
  const isDeleted = bundle.metadata.deletionTimestamp !== undefined;
  if (isDeleted && deliveries.size === 0) {
    await finalize(context.hub, bundle);
    return 'done';
  }
  if (!(await writeBundleStatus(context, work, placement))) return 'conflict';
  if (!isDeleted) await updateHistory(context, placement).catch(ignoreCodes(400, 403, 422));
  return 'done';
}

/**
 * Decides what becomes of an error that broke off a pass. A conflict or a passing fault of the hub is tried again a few
 * times first. Whatever lasts goes into status, with a retry, so that its message does not end as a dead letter.
 */
async function onError(context: PlaceContext, work: Work, bundle: Bundle, error: unknown): Promise<PassResult> {
  if (hasCode(error, 409)) {
    if (!isLastTry(work.messages)) return 'conflict';
  } else if (isKubeError(error) && !isPermanentError(error) && work.receives < RECEIVES_BEFORE_STATUS) throw error;
  return (await writeStalledStatus(context, work, bundle, error)) ? 'done' : 'conflict';
}

async function reconcile(context: PlaceContext, work: Work, key: BundleKey): Promise<PassResult> {
  const { hub, services } = context;
  const reading = readHistory(hub, key, { cached: true });
  reading.catch(() => undefined);
  const bundle = await hub.get<Bundle>(bundleAt(key)).catch(ifTornDown(hub, key));
  if (!bundle) await deleteAbandonedDeliveries(hub, key, services.now());
  if (!bundle || areSuperseded(work.messages, bundle.status?.retry)) return 'done';
  try {
    return await finish(context, work, await place(context, work, bundle, await reading));
  } catch (error) {
    if (error instanceof QueueError) throw error;
    return onError(context, work, bundle, error);
  }
}

/** One pass over one Bundle: its revision, its Deliveries, its rollout and its status. */
export async function runPass(context: PlaceContext, work: Work): Promise<void> {
  const { namespace, bundle } = work.messages[0];
  const { queues } = context.services;
  const result = await reconcile(context, work, { namespace, bundle });
  if (result === 'conflict') await retryAfterConflict(queues, 'place', work.messages);
  if (result === 'outOfTime') await continueNow(queues, 'place', { namespace, bundle });
}
