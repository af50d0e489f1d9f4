import { type DeliveryKey, PRUNE_ANNOTATION } from '../../api/names.ts';
import type { Cause } from '../../api/reasons.ts';
import type { BundlePolicy } from '../../api/types.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isOwnedBy, parseOwner } from '../../inventory/marks.ts';
import { pausedBy } from '../../inventory/paused.ts';
import { type ApiError, hasCode, isNotServed } from '../../kube/errors.ts';
import type { KubeObject, Metadata } from '../../kube/objects.ts';
import type { Observed, Present } from '../../kube/observe.ts';
import { forbidsPrune } from '../../manifests/policy.ts';
import { classifyError } from './errors.ts';
import { type NotApplied, OUT_OF_TIME, pending, retrying, waitForDeletion } from './not-applied.ts';

/** The Delivery that wants an object which this one has dropped. */
export interface NextOwner {
  readonly key: DeliveryKey;
  /** Its inventory lists the object already, so the object can be given its mark. */
  readonly hasEntry: boolean;
}

/** Why an object may not be deleted, whatever its prune policy says. */
export interface DeleteBlocker extends Cause {
  /** It may end with no change to any Bundle. */
  readonly isTemporary?: boolean;
}

/** Facts that cost requests. `decidePrune` asks for each one only when the decision depends on it. */
export interface PruneLookups {
  /** For a kind that is not served: its CRD exists or its aggregated API is down, so the object may still be stored. */
  readonly mayStillExist: boolean;
  /** For an object with another Bundle's mark: that Bundle may be handing it to us right now. */
  readonly isBeingHandedToUs: boolean;
  /** For an object that the tenant may not read: the cluster's own identity finds our mark on it, or cannot tell. */
  readonly isOursToAdmin: boolean;
  readonly nextOwner: NextOwner | undefined;
  /** The Bundle's policy as it is now, which may be newer than the revision's. */
  readonly bundlePolicy: BundlePolicy | undefined;
  readonly blocker: DeleteBlocker | undefined;
}

export interface PruneFacts extends Partial<PruneLookups> {
  /** The Delivery that prunes. */
  readonly owner: DeliveryKey;
  /** Undefined if the cluster does not serve the entry's kind. */
  readonly live: Observed | undefined;
  /** Set while a manifest is not applied. Nothing is deleted or handed over until then. */
  readonly postponed?: NotApplied;
  /** Set while something may still use the object: the old pods, or an object that is waiting for its finalizers. */
  readonly stillNeeded?: NotApplied;
  /** The entry is a copy for a namespace that has stopped matching, under `onDeselect: Orphan`. */
  readonly isDeselected: boolean;
  /** The whole Bundle is being taken off the cluster. */
  readonly isRemoval?: boolean;
  readonly now: number;
  readonly stopAt: number;
}

export type PruneStep =
  /** Read the whole object, or look the fact up, and decide again. */
  | { readonly do: 'readObject'; readonly live: Present }
  | { readonly do: 'lookUp'; readonly fact: keyof PruneLookups }
  /** `forget` drops the entry, and sends nothing. */
  | { readonly do: 'forget' }
  | { readonly do: 'wait'; readonly cause: NotApplied }
  | { readonly do: 'keep'; readonly cause: Cause; readonly metadata: Metadata }
  | { readonly do: 'handOver'; readonly to: NextOwner; readonly object: KubeObject }
  | { readonly do: 'delete'; readonly object: KubeObject };

/** The pass changed the kind's CRD, or its discovery is stale. The next pass uses a version that is served. */
export const VERSION_GONE = retrying('the cluster has stopped serving its API version');

const NEEDS_APPROVAL = pending('PruneNeedsApproval', 'it is part of a large drop, which waits for approval');
const DESELECTED: Cause = {
  reason: 'Deselected',
  message: 'its namespace no longer matches, and onDeselect is Orphan',
};

export const KEPT_BEFORE: Cause = { reason: 'Orphaned', message: 'it was left on purpose, as its mark says' };

/** Rule 6: decides what becomes of an entry that no manifest names. The first match wins, and `delete` comes last. */
export function decidePrune(entry: Entry, facts: PruneFacts): PruneStep {
  const { live } = facts;
  if (!live) return whenNotServed(facts);
  if (live.state === 'unreadable') return whenUnreadable(entry, facts, live.cause);
  if (live.state === 'absent') return forgetUnlessUnanswered(entry, facts);
  if (!isOwnedBy(facts.owner, parseOwner(live.metadata))) return whenNotOurs(entry, facts, live);
  if (entry.state === 'left') return { do: 'keep', cause: entry.kept ?? KEPT_BEFORE, metadata: live.metadata };
  if (live.metadata.deletionTimestamp) return wait(waitForDeletion(live.metadata));
  const waits = entry.hold ? NEEDS_APPROVAL : facts.postponed;
  // A choice to keep is recorded at once, or a later revision without that policy would prune the object.
  if (waits) return keepByPolicy(entry, facts, live.metadata) ?? wait(waits);
  if (facts.now > facts.stopAt) return wait(OUT_OF_TIME);
  return live.object ? whenOurs(entry, facts, live.object) : { do: 'readObject', live };
}

function whenOurs(entry: Entry, facts: PruneFacts, object: KubeObject): PruneStep {
  const { metadata } = object;
  const keep = ({ reason, message }: Cause): PruneStep => ({ do: 'keep', cause: { reason, message }, metadata });

  if (!('nextOwner' in facts)) return { do: 'lookUp', fact: 'nextOwner' };
  const pause = whyPaused(metadata);
  if (facts.nextOwner && !pause) return { do: 'handOver', to: facts.nextOwner, object };

  const kept = keepByPolicy(entry, facts, metadata);
  if (kept) return kept;
  // No later pass will come for a Bundle that is removed, so its paused objects stay for good.
  if (pause) return facts.isRemoval ? keep(pause) : wait(pause);

  if (!('blocker' in facts)) return { do: 'lookUp', fact: 'blocker' };
  if (facts.blocker && !facts.blocker.isTemporary) return keep(facts.blocker);
  if (facts.stillNeeded) return wait(facts.stillNeeded);
  if (facts.blocker) return wait(pending(facts.blocker.reason, facts.blocker.message, { retry: true }));
  return { do: 'delete', object };
}

function keepByPolicy(entry: Entry, facts: PruneFacts, metadata: Metadata): PruneStep | undefined {
  if (!('bundlePolicy' in facts)) return { do: 'lookUp', fact: 'bundlePolicy' };
  const cause = whyKept(entry, metadata, facts.bundlePolicy) ?? (facts.isDeselected ? DESELECTED : undefined);
  return cause && { do: 'keep', cause, metadata };
}

function whyPaused(metadata: Metadata): NotApplied | undefined {
  const by = pausedBy(metadata);
  return by === undefined ? undefined : pending('Paused', `it is not pruned while it is paused by ${by}`);
}

/** Why a policy keeps our object: the safest of what the last revision, the live object and the Bundle say. */
export function whyKept(entry: Entry, metadata: Metadata, bundlePolicy?: BundlePolicy): Cause | undefined {
  const owner = parseOwner(metadata);
  const isKeptByBundle = bundlePolicy?.prune === 'None' && !metadata.annotations?.[PRUNE_ANNOTATION];
  if (entry.prune === 'None' || forbidsPrune({ metadata }) || isKeptByBundle)
    return { reason: 'PrunePolicy', message: 'its prune policy is None' };
  if (entry.prune === 'IfCreated' && !owner?.created)
    return { reason: 'Adopted', message: 'kubeferry did not create it' };
  return owner?.kept ? KEPT_BEFORE : undefined;
}

/** An entry without a uid may stand for a create that was refused, in a namespace where a tenant may not even read. */
function whenUnreadable(entry: Entry, facts: PruneFacts, cause: ApiError): PruneStep {
  if (isNotServed(cause)) return wait(VERSION_GONE);
  if (entry.uid || !hasCode(cause, 403)) return wait(classifyError(cause));
  if (facts.isOursToAdmin === undefined) return { do: 'lookUp', fact: 'isOursToAdmin' };
  return facts.isOursToAdmin ? wait(classifyError(cause)) : forgetUnlessUnanswered(entry, facts);
}

function wait(cause: NotApplied): PruneStep {
  return { do: 'wait', cause };
}

function whenNotServed({ mayStillExist }: PruneFacts): PruneStep {
  if (mayStillExist === undefined) return { do: 'lookUp', fact: 'mayStillExist' };
  if (!mayStillExist) return { do: 'forget' };
  return wait(pending('KindNotServed', 'the cluster does not serve its kind at present', { retry: true }));
}

/** An entry stays while a create that got no answer may still land, or its object would never be pruned. */
function forgetUnlessUnanswered({ unansweredUntil = 0 }: Entry, { now }: PruneFacts): PruneStep {
  if (unansweredUntil <= now) return { do: 'forget' };
  return wait(pending('Unanswered', 'a create that got no answer may still land', { retry: true }));
}

/** An entry without a uid asked for an object that another Bundle had, and that Bundle may be handing it over. */
function whenNotOurs(entry: Entry, facts: PruneFacts, live: Present): PruneStep {
  if (entry.uid || !parseOwner(live.metadata)) return forgetUnlessUnanswered(entry, facts);
  if (facts.postponed) return wait(facts.postponed);
  if (facts.isBeingHandedToUs === undefined) return { do: 'lookUp', fact: 'isBeingHandedToUs' };
  if (!facts.isBeingHandedToUs) return forgetUnlessUnanswered(entry, facts);
  return wait(pending('HandOver', 'another Bundle may be handing it over to this one', { retry: true }));
}
