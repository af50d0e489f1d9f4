import { currentCondition } from '../../lib/api/conditions.ts';
import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, RolloutStatus } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { shortId } from '../../lib/drops/approvals.ts';
import { baseRevision } from '../../lib/drops/judge.ts';
import { hasCode, ignoreCodes, isPermanentError } from '../../lib/kube/errors.ts';
import { deleteDroppedPulls } from '../../lib/origins/clean-up.ts';
import type { Message } from '../../lib/queue/message.ts';
import { authorOf } from '../../lib/revisions/author.ts';
import {
  type History,
  markCompleted,
  markPassed,
  type Revision,
  readHistory,
  trimHistory,
} from '../../lib/revisions/history.ts';
import { hasOrigins, originsIn } from '../../lib/revisions/input-origins.ts';
import { nextNumber } from '../../lib/revisions/numbering.ts';
import { trimRenderings } from '../../lib/revisions/render-results.ts';
import { isPinRecorded, rollbackTarget, rolledBackTo } from '../../lib/revisions/rollbacks.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import type { SourceReads } from '../../lib/sources/reads.ts';
import type { SourceResult } from '../../lib/sources/source-reader.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { PlaceContext } from './context.ts';
import type { ClustersAndDeliveries } from './hub-state.ts';
import { ignoreDeleteAndTestHooks } from './ignored-hooks.ts';
import { type HeldSources, holdSources } from './large-drop.ts';
import { followPin, rolledBackError } from './pin.ts';
import { isRotationOf, type Reading, type Rotated, rotate } from './rotate.ts';

/** A revision's summary is an annotation, which every list of the history carries. */
const VERSIONS_KEPT = 16;

export interface ResolvedRevision extends Rotated {
  readonly history: History;
  /** The revision to deliver. When the sources cannot be read, the last good one. */
  readonly target?: Revision;
  readonly error?: string;
  /** Which origin has yet to be pulled. Until then, `target` is not what the spec asks for. */
  readonly pulling?: string;
  /** For `status.origins`. Undefined if this pass read no sources. */
  readonly origins?: SourceResult['origins'];
  /** Set if the sources drop too much to be made a revision. */
  readonly held?: HeldSources;
  /** For `status.blankKeys`. Undefined if this pass did not accept the sources, so that the last record stays. */
  readonly blankKeys?: readonly string[];
}

/** The latest revision, unless one of its blobs has been deleted. */
function latestIfIntact({ revisions, blobs }: History): Revision | undefined {
  const latest = revisions.at(-1);
  return latest?.blobs.every((name) => blobs.has(name)) ? latest : undefined;
}

/** Whether the next revision comes of a change to the spec. With an origin, it is made only once that has been pulled. */
function isOfPush(bundle: Bundle, latest: Revision | undefined): boolean {
  const pushedAt = bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.force] ?? '';
  return (
    !isObserved(bundle) ||
    (currentCondition(bundle, 'Applied')?.reason === 'Pulling' && pushedAt > (latest?.createdAt ?? ''))
  );
}

function provenanceOf({ bundle, sources }: Reading): Revision['provenance'] {
  const pushed = (bundle.spec.sources ?? []).flatMap(({ archive }) =>
    archive?.chart ? { url: archive.chart, ref: archive.version } : [],
  );
  const all = [...pushed, ...sources.origins.map(({ url, ref, id }) => ({ url, ref, id }))];
  return all.length > 0
    ? [...new Map(all.map((one) => [toJson(one), one])).values()].slice(0, VERSIONS_KEPT)
    : undefined;
}

/** Stores the snapshot as a new revision, unless the latest has the same content or needs only a rotation. Returns the history with it. */
async function saveIfChanged(
  context: PlaceContext,
  reading: Reading,
  history: History,
  snapshot: Snapshot,
): Promise<History> {
  const [{ hub, revisions: store, services }, { bundle }] = [context, reading];
  const isLatest = async (known: History): Promise<boolean> => {
    const intact = latestIfIntact(known);
    // Rolled-back content that is delivered again gets a new number, and so passes the gates afresh.
    if (!intact || intact.number === reading.outgrown || rolledBackTo(bundle.spec, intact.number)) return false;
    if (intact.digest === snapshot.digest && !intact.rotatedAt) return hasOrigins(bundle.spec, intact.origins);
    return snapshot.settings.secretInputs !== undefined && isRotationOf(context, reading, intact, snapshot);
  };
  if (await isLatest(history)) return history;
  const key = keyOfBundle(bundle);
  const latest = history.revisions.at(-1);
  const note = bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.note];
  const header = {
    number: nextNumber(bundle, latest?.number),
    history: latest?.history ?? bundle.metadata.uid ?? '',
    origins: originsIn(bundle.spec),
    salt: history.revisions.findLast(({ salt }) => salt)?.salt,
    provenance: provenanceOf(reading),
    createdAt: new Date(services.now()).toISOString(),
    author: isOfPush(bundle, latest) ? authorOf(bundle.metadata) : undefined,
    // A revision that a changed source or input brings about does not inherit the last push's note.
    note: isOfPush(bundle, latest) ? note?.slice(0, 500) : undefined,
  };
  try {
    const revision = await store.save(key, snapshot, header, history.blobs);
    const objects = revision.salt ? undefined : revision.objects;
    services.telemetry({ type: 'revision', ...key, revision: revision.number, objects });
    return { ...history, revisions: [...history.revisions, revision] };
  } catch (error) {
    // An earlier pass may have stored this very revision, which the cached history did not show yet.
    const current = hasCode(error, 409) ? await readHistory(hub, key) : undefined;
    if (current && (await isLatest(current))) return current;
    throw error;
  }
}

async function fromSources(context: PlaceContext, reading: Reading, history: History): Promise<ResolvedRevision> {
  const { bundle, sources, hubState } = reading;
  const { reads, needsRetry } = sources;
  // On an error the clusters keep the revision in status. The latest may be the bad one that a rollback left.
  const kept = rolledBackTo(bundle.spec, bundle.status?.revision ?? 0) ?? bundle.status?.revision;
  const target = history.revisions.find(({ number }) => number === kept);
  if ('error' in sources)
    return { history, target, reads, needsRetry, [sources.isPending ? 'pulling' : 'error']: sources.error };
  const refusal = rolledBackError(bundle, sources.snapshot);
  if (refusal) return { history, target, reads, needsRetry, error: refusal };
  const unchanged = unchangedSinceUpgrade(bundle, history, sources);
  if (unchanged) return unchanged;
  const held = await holdSources(context, bundle, history, sources, hubState);
  if (held) return { history, target: baseRevision(bundle, history), reads, needsRetry, held };
  try {
    const saved = await saveIfChanged(context, reading, history, sources.snapshot);
    const blankKeys = sources.blankKeys.map(shortId).sort();
    return { history: saved, target: saved.revisions.at(-1), reads, needsRetry, blankKeys };
  } catch (error) {
    if (!isPermanentError(error)) throw error;
    const message = `the hub refused to store the revision: ${error.message}`;
    return { history, target, reads, needsRetry: true, error: message };
  }
}

async function fromPin(context: PlaceContext, reading: Reading, history: History): Promise<ResolvedRevision> {
  const pin = reading.bundle.spec.revision;
  const target = history.revisions.find(({ number }) => number === pin);
  if (!target) return { history, reads: [], needsRetry: true, error: `revision ${pin} is not in the history` };
  const { reads, needsRetry } = reading.sources;
  const rotated = await rotate(context, reading, { history, target, reads, needsRetry });
  await followPin(context, reading, rotated, target);
  return rotated;
}

/** Whether the history has every rotation that status names. */
function hasRotations({ status }: Bundle, { revisions }: History): boolean {
  return (status?.rotation?.revisions ?? []).every(({ revision, at }) =>
    revisions.some(({ number, rotatedAt }) => number === revision && rotatedAt === at),
  );
}

/** The last pass's result, if that pass read the sources without error and its revision is still the pin or the latest. */
function fromStatus(bundle: Bundle, history: History): ResolvedRevision | undefined {
  const { revision, latestRevision, reads = [], retry, pruneRequest, rotation } = bundle.status ?? {};
  const { spec } = bundle;
  const pinned = isPinRecorded(spec, latestRevision)
    ? history.revisions.find(({ number }) => number === spec.revision)
    : undefined;
  const target = spec.revision ? pinned : latestIfIntact(history);
  const hasSucceeded =
    !retry &&
    !pruneRequest?.objects &&
    !['SourceError', 'Pulling'].includes(currentCondition(bundle, 'Applied')?.reason ?? '');
  const isLatest =
    target !== undefined && target.number === revision && history.revisions.at(-1)?.number === latestRevision;
  return hasSucceeded && isLatest && hasRotations(bundle, history)
    ? { history, target, reads, needsRetry: false, rotated: rotation?.revisions }
    : undefined;
}

/**
 * The last pass's result, if neither the spec nor a source has changed since and a manifest has a null. Version 0.1.0
 * dropped the nulls of custom resources as it read them, and an upgrade by itself must make no revision.
 */
function unchangedSinceUpgrade(
  bundle: Bundle,
  history: History,
  { reads, snapshot }: SourceReads & { readonly snapshot: Snapshot },
): ResolvedRevision | undefined {
  const last = isObserved(bundle) ? fromStatus(bundle, history) : undefined;
  if (!last || last.target?.digest === snapshot.digest || toJson(last.reads) !== toJson(reads)) return undefined;
  return snapshot.manifests.some(({ json }) => json.includes('":null')) ? last : undefined;
}

/** Whether the pass only follows a change of status or of a cluster, with no change to the spec or the sources. */
export function isRollUp(bundle: Bundle, messages: readonly Message[]): boolean {
  return isObserved(bundle) && messages.every(({ reason }) => reason === 'status' || reason === 'cluster');
}

/** From the pin or the sources. The history is listed again if it lacks a revision that the Bundle names. */
async function fromSpec(
  context: PlaceContext,
  bundle: Bundle,
  listed: History,
  hubState: Promise<ClustersAndDeliveries>,
  outgrown?: number,
): Promise<ResolvedRevision> {
  const pin = bundle.spec.revision;
  const isComplete = [bundle.status?.latestRevision, pin].every(
    (named) => !named || listed.revisions.some(({ number }) => number === named),
  );
  const [history, read] = await Promise.all([
    isComplete && hasRotations(bundle, listed) ? listed : readHistory(context.hub, keyOfBundle(bundle)),
    context.sources.read(bundle),
  ]);
  const sources = await ignoreDeleteAndTestHooks(context, bundle, read, latestIfIntact(history));
  const reading = { bundle, sources, hubState, outgrown };
  const resolved = pin
    ? await fromPin(context, reading, history)
    : await rotate(context, reading, await fromSources(context, reading, history));
  await deleteDroppedPulls(context.hub, bundle).catch(ignoreCodes(400, 403, 422));
  return { ...resolved, origins: sources.origins };
}

/**
 * Finds the revision to deliver: the one that `spec.revision` pins, or else that of the sources, stored if it is new.
 *
 * A roll-up reads no sources: a rollout has many roll-ups, and each would fetch every input and list every
 * `hubObjects` source. No change is missed, because the watcher compares the sources with `status.reads`, at each
 * change and at each sweep, and sends a message of its own.
 */
export async function resolveRevision(
  context: PlaceContext,
  bundle: Bundle,
  messages: readonly Message[],
  cachedHistory: History,
  hubState: Promise<ClustersAndDeliveries>,
  outgrown?: number,
): Promise<ResolvedRevision> {
  if (bundle.metadata.deletionTimestamp) return { history: cachedHistory, reads: [], needsRetry: false };
  const resolved =
    (!outgrown && isRollUp(bundle, messages) && fromStatus(bundle, cachedHistory)) ||
    (await fromSpec(context, bundle, cachedHistory, hubState, outgrown));
  // A pass that was cut short may have handed out a revision or a rotation that neither status nor the cached history shows yet.
  const latest = resolved.history.revisions.at(-1)?.number ?? 0;
  const isUnknown = ({ revision, rotation }: Delivery['spec']): boolean =>
    resolved.history.revisions.some(
      ({ number, rotatedAt = '' }) => number === revision && (rotation?.at ?? '') > rotatedAt,
    );
  const isBehind = (await hubState).deliveries.values().some(({ spec }) => spec.latest > latest || isUnknown(spec));
  return isBehind ? fromSpec(context, bundle, await readHistory(context.hub, keyOfBundle(bundle)), hubState) : resolved;
}

interface HistoryUpdate extends Pick<ResolvedRevision, 'history' | 'target'> {
  readonly bundle: Bundle;
  readonly rollout: RolloutStatus | undefined;
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly awaitsRenders?: boolean;
  /** This pass has given some cluster another rendering. */
  readonly gaveRendering?: boolean;
}

/** Records the rollout's progress, and deletes old revisions that neither a Delivery nor the next rollback needs. */
export async function updateHistory(
  { hub, services }: PlaceContext,
  { bundle, history, target, rollout, deliveries, awaitsRenders, gaveRendering }: HistoryUpdate,
): Promise<void> {
  const key = keyOfBundle(bundle);
  const completed = rollout?.completedRevision;
  const done = history.revisions.find(({ number }) => number === completed);
  const isNewlyDone = done === target && completed !== bundle.status?.rollout?.completedRevision;
  // Status lists no stages for a completed revision, and a stage that is added later must not count as passed.
  const stages = (bundle.spec.rollout?.stages ?? []).map(({ name }) => name);
  const passed =
    done === target && !done?.completedAt
      ? stages.filter((stage) => !rollout?.skipped?.includes(stage))
      : (rollout?.passed ?? []);
  if (target && passed.some((stage) => !target.passed?.includes(stage))) await markPassed(hub, key, target, passed);
  if (done && (isNewlyDone || !done.completedAt)) await markCompleted(hub, key, done, services.now());
  const previous = target && rollbackTarget(bundle.spec, history, target.number, completed);
  const delivered = deliveries
    .values()
    .flatMap(({ spec }) => [spec.revision, spec.report?.enforced, spec.rotation?.at, spec.report?.rotatedAt]);
  const gone = await trimHistory(
    hub,
    key,
    history,
    new Set([target?.number, completed, previous?.number, ...delivered]),
  );
  const specs = [...deliveries.values()].map(({ spec }) => spec);
  const mayLeaveRenderings =
    history.revisions.some(({ number, salt }) => salt && gone.includes(number)) ||
    (gaveRendering && specs.every(({ revision }) => revision === target?.number));
  if (!mayLeaveRenderings || awaitsRenders) return;
  const kept = new Set(history.revisions.map(({ number }) => number)).difference(new Set(gone));
  await trimRenderings(
    hub,
    key,
    (number) => kept.has(number),
    specs.flatMap(({ rendering }) => rendering?.ids ?? []),
  );
}
