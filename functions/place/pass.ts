import { conditionsFor } from '../../lib/api/conditions.ts';
import { type BundleKey, LIMITS } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus, Retry, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { ignoring, isKubeError, isLastingRefusal, messageOf } from '../../lib/kube/errors.ts';
import { isCandidate, type Selection, selectClusters } from '../../lib/placement/select.ts';
import { areSuperseded, continueNow, planRetry } from '../../lib/queue/retry-chain.ts';
import { type History, markCompleted, readHistory, trimHistory } from '../../lib/revisions/history.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import { stalledBy } from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { bundleHash, clusterHash, deliveryHash, observedDigest } from '../../lib/status/observed.ts';
import { assign } from './assign.ts';
import type { Placing } from './context.ts';
import { type Distributed, distribute } from './distribute.ts';
import { recordEvents } from './events.ts';
import { dropAbandoned, release, withFinalizer } from './finalizer.ts';
import { asLastRevised, type Revised, revise } from './revise.ts';
import { rollUp } from './roll-up.ts';
import { type Survey, survey } from './survey.ts';
import { ifTornDown } from './teardown.ts';

const NOWHERE: Selection = { clusters: [], missing: [] };

interface Placement extends Revised, Distributed {
  readonly bundle: Bundle;
  readonly targeted: readonly TargetCluster[];
  readonly selection: Selection;
  readonly rollout: BundleStatus['rollout'];
}

function selectionOf(bundle: Bundle, fleet: readonly TargetCluster[], held: ReadonlySet<string>): Selection {
  const { name, namespace = '', deletionTimestamp } = bundle.metadata;
  return deletionTimestamp ? NOWHERE : selectClusters({ namespace, name, targets: bundle.spec.targets }, fleet, held);
}

/** Nothing has been heard of the Bundle's spec or sources since its status was written. */
function isRollUp(bundle: Bundle, { messages }: Work): boolean {
  return isObserved(bundle) && messages.every(({ reason }) => reason === 'status' || reason === 'cluster');
}

/**
 * Whether the API server's cached view of the Deliveries will do. Each write is guarded, and the watcher asks again if
 * the status misses something, but a rollout's budget must be counted against the truth.
 */
function mayLag(bundle: Bundle, work: Work): boolean {
  const { revision, rollout } = bundle.status ?? {};
  if (revision === undefined) return true;
  return isRollUp(bundle, work) && (revision === 1 || rollout?.completedRevision === revision);
}

/** A pass that was cut short may have handed out a revision that neither status nor the cached history shows yet. */
async function revisedFor(
  placing: Placing,
  work: Work,
  bundle: Bundle,
  cached: History,
  surveying: Promise<Survey>,
): Promise<Revised> {
  if (bundle.metadata.deletionTimestamp) return { history: cached, reads: [], needsRetry: false };
  const expectChange = work.messages.some(({ reason }) => reason === 'source' || reason === 'sweep');
  const revised =
    (isRollUp(bundle, work) && asLastRevised(bundle, cached)) || (await revise(placing, bundle, cached, expectChange));
  const latest = revised.history.revisions.at(-1)?.number ?? 0;
  const isBehind = (await surveying).deliveries.values().some(({ spec }) => spec.latest > latest);
  return isBehind
    ? revise(placing, bundle, await readHistory(placing.hub, keyOfBundle(bundle)), expectChange)
    : revised;
}

/** Sources to a revision, the revision to Deliveries. */
async function place(placing: Placing, work: Work, read: Bundle, cached: History): Promise<Placement> {
  const { hub, deps } = placing;
  const stopAt = stopTimeOf(work, deps.now());
  const surveying = survey(hub, read, mayLag(read, work));
  const [bundle, { fleet, deliveries: before, room }, revised] = await Promise.all([
    withFinalizer(hub, read),
    surveying,
    revisedFor(placing, work, read, cached, surveying),
  ]);
  const targeted = fleet.filter((cluster) => isCandidate(keyOfBundle(read).namespace, read.spec.targets, cluster));
  const selection = selectionOf(bundle, fleet, new Set(before.keys().filter((name) => !before.get(name)?.spec.remove)));
  const { history, target } = revised;
  const isTooLarge = selection.clusters.length > LIMITS.clusters;
  const input = { bundle, clusters: selection.clusters, deliveries: before, history, now: deps.now() };
  const { specs = [], rollout = bundle.status?.rollout } = target && !isTooLarge ? assign({ ...input, target }) : {};
  const distributed = await distribute(placing, {
    bundle,
    fleet,
    selected: selection.clusters,
    before,
    specs,
    room: room ?? specs.length,
    stopAt,
  });
  const refusals = isTooLarge
    ? [`it selects more than the limit of ${LIMITS.clusters} clusters`]
    : distributed.refusals;
  return { ...revised, ...distributed, refusals, bundle, targeted, selection, rollout };
}

function retryOf(
  { deps }: Placing,
  { messages }: Work,
  { bundle, rollout, needsRetry: hasGap, refusals }: Placement,
): Promise<Retry> | undefined {
  const request = { messages, chain: isObserved(bundle) ? bundle.status?.retry : undefined, now: deps.now() };
  if (rollout?.soakUntil) return planRetry(deps.queues, { ...request, at: Date.parse(rollout.soakUntil) });
  return hasGap || refusals.length > 0 ? planRetry(deps.queues, request) : undefined;
}

/** False if the Bundle changed in the meantime. */
async function report(placing: Placing, work: Work, placement: Placement): Promise<boolean> {
  const { bundle, selection, deliveries, target, history, rollout, reads } = placement;
  const revision = target?.number ?? (bundle.metadata.deletionTimestamp ? bundle.status?.revision : undefined);
  const obstacles = [...selection.missing, ...placement.refusals];
  const { verdicts, details } = rollUp({
    bundle,
    clusters: selection.clusters,
    deliveries,
    revision,
    rollout,
    sourceError: placement.error,
    obstacles,
  });
  const status: BundleStatus = {
    observedGeneration: bundle.metadata.generation ?? -1,
    revision,
    latestRevision: history.revisions.at(-1)?.number,
    lastAppliedRevision: verdicts.Applied.status === 'True' ? revision : bundle.status?.lastAppliedRevision,
    conditions: conditionsFor(bundle, verdicts, placing.deps.now()),
    ...details,
    rollout,
    reads: reads.length > 0 ? reads : undefined,
    retry: await retryOf(placing, work, placement),
    observed: observedDigest([
      bundleHash(bundle),
      ...placement.targeted.map(clusterHash),
      ...deliveries.values().map(deliveryHash),
    ]),
  };
  if (toJson(status) === toJson(bundle.status)) return true;
  if (!(await placing.hub.writeStatus(bundleAt(keyOfBundle(bundle)), bundle, status))) return false;
  await recordEvents(placing, bundle, status, verdicts, target);
  return true;
}

async function tendHistory(
  { hub, deps }: Placing,
  { bundle, history, target, rollout, deliveries }: Placement,
): Promise<void> {
  const key = keyOfBundle(bundle);
  const completed = rollout?.completedRevision;
  const isNews = completed !== bundle.status?.rollout?.completedRevision || !target?.completedAt;
  if (target && completed === target.number && isNews) await markCompleted(hub, key, target, deps.now());
  const held = deliveries.values().flatMap(({ spec }) => [spec.revision, spec.report?.enforced]);
  await trimHistory(hub, key, history, new Set([target?.number, completed, ...held]));
}

/** A fault that redelivery would not mend is told in status, and not left to end as a dead letter. */
async function stall({ hub, deps }: Placing, { messages }: Work, bundle: Bundle, error: unknown): Promise<boolean> {
  if (isKubeError(error) && !isLastingRefusal(error)) throw error;
  const [key, now] = [keyOfBundle(bundle), deps.now()];
  const cause = {
    reason: isKubeError(error) ? 'Forbidden' : 'InternalError',
    message: `the pass broke off: ${messageOf(error)}`,
  };
  deps.telemetry({ type: 'error', ...key, message: `place: ${cause.message}` });
  return hub.writeStatus(bundleAt(key), bundle, {
    ...bundle.status,
    observedGeneration: bundle.metadata.generation,
    conditions: conditionsFor(bundle, stalledBy(cause), now),
    retry: await planRetry(deps.queues, { messages, chain: bundle.status?.retry, now }),
  });
}

/** False if there is more to do at once. */
async function attempt(placing: Placing, work: Work, key: BundleKey): Promise<boolean> {
  const { hub, deps } = placing;
  const [bundle, history] = await Promise.all([
    hub.get<Bundle>(bundleAt(key)).catch(ifTornDown(hub, key)),
    readHistory(hub, key, true),
  ]);
  if (!bundle) await dropAbandoned(hub, key, deps.now());
  if (!bundle || areSuperseded(work.messages, bundle.status?.retry)) return true;
  const placement = await place(placing, work, bundle, history).catch((error: unknown) =>
    stall(placing, work, bundle, error),
  );
  if (typeof placement === 'boolean') return placement;
  if (placement.isUnfinished) return false;
  if (bundle.metadata.deletionTimestamp && placement.deliveries.size === 0) {
    await release(hub, bundle);
    return true;
  }
  const isCurrent = await report(placing, work, placement);
  if (isCurrent && !bundle.metadata.deletionTimestamp)
    await tendHistory(placing, placement).catch(ignoring(400, 403, 422));
  return isCurrent;
}

/** One pass over one Bundle: its revision, its Deliveries, its rollout and its status. */
export async function runPass(placing: Placing, work: Work): Promise<void> {
  const { namespace, bundle } = work.messages[0];
  const isDone = await attempt(placing, work, { namespace, bundle }).catch(ignoring(409));
  if (!isDone) await continueNow(placing.deps.queues, 'place', { namespace, bundle });
}
