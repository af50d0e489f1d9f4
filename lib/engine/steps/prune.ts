import pMap from 'p-map';
import { DATA_LOSS_ANNOTATION, deliveryId } from '../../api/names.ts';
import type { BundlePolicy } from '../../api/types.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isMarkedFor, isOwnedBy, marksFor, type Owner, parseOwner } from '../../inventory/marks.ts';
import { ignoring } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/objects.ts';
import { observeOne, type Present } from '../../kube/observe.ts';
import { CRDS, type Location } from '../../kube/paths.ts';
import { forbidsPrune } from '../../manifests/policy.ts';
import { crdNameOf, locationOf } from '../../render/kinds.ts';
import type { RenderError } from '../../render/render.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { type NotApplied, OUT_OF_TIME, waitForDeletion } from '../plan/decide.ts';
import { ApplyError, classifyError } from '../plan/errors.ts';
import { checkDeletable, type DeleteBlocker, deleteObject, disposal, isConflict, readObserved } from './deletion.ts';

const CONFLICT_TRIES = 3;

export interface PruneRules {
  /** Why nothing may be pruned in this pass. */
  readonly postponed?: string;
  /** The Bundle's policy as it is now, which may be newer than the revision. */
  readonly currentPolicy: () => Promise<BundlePolicy | undefined>;
  /** Whether the entry is a copy for a namespace that has stopped matching, and is to be orphaned. */
  readonly isDeselected: (entry: Entry) => boolean;
}

/** An object that is no longer wanted and is still there. With `hold`, it is yet to go. */
export interface Leftover extends RenderError {
  readonly ref: ObjectRef;
  readonly hold?: NotApplied;
}

function waiting(reason: string, message: string, retry?: boolean): NotApplied {
  return { state: 'Pending', reason, message, retry };
}

/** The safest of what the last revision, the live object and the Bundle say. */
async function whyLeft(
  pass: Pass,
  rules: PruneRules,
  entry: Entry,
  object: KubeObject,
): Promise<DeleteBlocker | undefined> {
  const { annotations = {} } = object.metadata;
  const isBundleKept = !annotations['kubeferry.dev/prune'] && (await rules.currentPolicy())?.prune === 'None';
  if (entry.prune === 'None' || forbidsPrune(object) || isBundleKept)
    return { reason: 'PrunePolicy', message: 'its prune policy is None' };
  if (entry.prune === 'IfCreated' && !parseOwner(object.metadata)?.created)
    return { reason: 'Adopted', message: 'kubeferry did not create it' };
  if (rules.isDeselected(entry))
    return { reason: 'Deselected', message: 'its namespace no longer matches, and onDeselect is Orphan' };
  return checkDeletable(pass, object, annotations[DATA_LOSS_ANNOTATION] === 'true');
}

/** True if the object is another Delivery's to have. One that is yet to ask for it takes it itself, or loses interest. */
async function handOver(pass: Pass, entry: Entry, at: Location, object: KubeObject): Promise<boolean> {
  const key = keyOf(entry);
  const heir = await pass.neighbours.heirOf(key);
  if (!heir) return false;
  const note = `to ${deliveryId(heir.key)}`;
  const metadata = marksFor({
    ...heir.key,
    created: parseOwner(object.metadata)?.created ?? false,
    secretParts: entry.secretParts,
  });
  const isDone =
    pass.dryRun ||
    (heir.isWaiting &&
      (await disposal(pass, key, pass.tenantClient.mergePatch(at, { metadata }, object.metadata)).catch(
        ignoring(400, 403, 422),
      )));
  if (!isDone) throw new ApplyError(waiting('HandOver', `it is to go ${note}, which has not taken it yet`, true));
  pass.ledger.entries.delete(key);
  pass.changes.set(key, { action: 'handedOver', ref: entry, note });
  return true;
}

async function dispose(pass: Pass, rules: PruneRules, entry: Entry, at: Location, live: Present): Promise<void> {
  const key = keyOf(entry);
  const object = await readObserved(pass, at, live);
  if (await handOver(pass, entry, at, object)) return;
  const kept = await whyLeft(pass, rules, entry, object);
  if (kept?.isPassing) throw new ApplyError(waiting(kept.reason, kept.message, true));
  if (kept)
    return void pass.ledger.entries.set(key, {
      ...entry,
      state: 'left',
      kept: { reason: kept.reason, message: kept.message },
      version: object.metadata.resourceVersion,
    });
  await deleteObject(pass, at, object);
  pass.changes.set(key, { action: 'pruned', ref: entry, before: pass.dryRun ? object : undefined });
}

/** A kind that is not served may still have its objects. They are gone only if its CRD is. */
async function whenUnserved(pass: Pass, entry: Entry): Promise<NotApplied | undefined> {
  const isStale = pass.kinds.mapper.isStale(entry.apiVersion);
  if (isStale || (await pass.connection.client.get({ ...CRDS, name: crdNameOf(entry) }, { metadataOnly: true }))) {
    return waiting('KindNotServed', 'the cluster does not serve its kind at present', true);
  }
  pass.ledger.entries.delete(keyOf(entry));
  return undefined;
}

/** Rule 6: an entry stays until the server says that its object is gone, or the object is not ours. */
function forget(pass: Pass, entry: Entry): NotApplied | undefined {
  if ((entry.unansweredUntil ?? 0) > pass.now())
    return waiting('Unanswered', 'a create that got no answer may still land', true);
  pass.ledger.entries.delete(keyOf(entry));
  return undefined;
}

/** For an object that is not ours. If it is another Bundle's and we had asked for it, it may be coming to us just now. */
async function letGo(
  pass: Pass,
  entry: Entry,
  at: Location,
  mark: Owner | undefined,
  blocked: NotApplied | undefined,
): Promise<NotApplied | undefined> {
  if (!mark || entry.uid) return forget(pass, entry);
  if (blocked) return blocked;
  if (
    (await pass.neighbours.areDisposingOf(keyOf(entry))) ||
    isMarkedFor(pass.key, await observeOne(pass.tenantClient, at))
  )
    return waiting('HandOver', 'another Bundle may be handing it over to this one', true);
  return forget(pass, entry);
}

/** Undefined once the entry is settled: dropped, or left for good. */
async function pruneOne(
  pass: Pass,
  rules: PruneRules,
  key: string,
  blocked: NotApplied | undefined,
  attempt = 1,
): Promise<NotApplied | undefined> {
  const entry = pass.ledger.entries.get(key);
  if (!entry) return undefined;
  const served = pass.kinds.mapper.inAnyVersion(entry);
  const live = pass.live.get(key);
  if (!served || !live) return whenUnserved(pass, entry);
  if (live.state === 'unreadable') throw live.cause;
  if (live.state === 'absent') return forget(pass, entry);
  const at = locationOf(entry, served);
  const mark = parseOwner(live.metadata);
  if (!isOwnedBy(pass.key, mark)) return letGo(pass, entry, at, mark, blocked);
  if (entry.state === 'left') return undefined;
  if (live.metadata.deletionTimestamp) return waitForDeletion(live.metadata);
  if (blocked) return blocked;
  if (pass.now() > pass.stopAt) return OUT_OF_TIME;
  try {
    await dispose(pass, rules, entry, at, live);
  } catch (error) {
    if (attempt >= CONFLICT_TRIES || !isConflict(error)) throw error;
    pass.live.set(key, await observeOne(pass.tenantClient, at));
  }
  return pruneOne(pass, rules, key, blocked, attempt + 1);
}

/** Removes what is no longer wanted, in the reverse of the order that it came in, and lists what stays. */
export async function prune(pass: Pass, rules: PruneRules): Promise<Leftover[]> {
  const unwanted = [...pass.ledger.entries].filter(([, { state }]) => state === 'leaving' || state === 'left');
  const stages = [...Map.groupBy(unwanted, ([, { rank }]) => rank)].sort(([a], [b]) => b - a);
  const holds = new Map<string, NotApplied>();
  let blocked = rules.postponed ? waiting('Postponed', rules.postponed) : undefined;
  const doomed = unwanted.filter(([key, { state }]) => {
    const live = pass.live.get(key);
    return state === 'leaving' && live?.state === 'present' && !live.metadata.deletionTimestamp;
  });
  if (!blocked) await pass.ledger.intendDeletion(doomed.map(([key]) => key));
  for (const [, stage] of stages) {
    const pruneEntry = async ([key, { state }]: [string, Entry]): Promise<void> => {
      const hold = await pruneOne(pass, rules, key, blocked).catch(classifyError);
      if (hold && state !== 'left') holds.set(key, hold);
    };
    await pMap(stage, pruneEntry, { concurrency: WRITES_AT_ONCE });
    // An operator must outlive the objects whose finalizers it removes.
    const isHeldUp = stage.some(([key]) => ['Terminating', 'Retrying'].includes(holds.get(key)?.reason ?? ''));
    if (isHeldUp) blocked ??= waiting('Postponed', 'it goes after the objects that came after it');
  }
  return unwanted.flatMap(([key]): Leftover | [] => {
    const entry = pass.ledger.entries.get(key);
    const hold = holds.get(key);
    const fault = hold ?? entry?.kept;
    return entry && fault ? { ref: entry, reason: fault.reason, message: fault.message, hold } : [];
  });
}
