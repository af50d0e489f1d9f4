import type { DeliveryKey } from '../api/names.ts';
import type { HealthCheck } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import type { Health } from '../health/health.ts';
import type { ObjectRef } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selector.ts';
import type { Policy } from '../manifests/policy.ts';

/** How long an unanswered create may take to land: a pass's deadline, then the API server's limit on one request. */
export const LATE_WRITE_MS = 120_000;

export type EntryState =
  /** The manifest is on the object. */
  | 'applied'
  /** A create-only object exists. */
  | 'present'
  /** The object must not exist, and does not. */
  | 'absent'
  /** A create or an adoption is about to be sent. */
  | 'intent'
  /** Wanted, but pending or failed. */
  | 'held'
  /** No longer wanted, and to be pruned. */
  | 'leaving'
  /** No longer wanted, and never to be pruned. */
  | 'left';

/** How often in a row an object has had to be repaired. */
export interface Repairs {
  readonly score: number;
  readonly at: number;
  /** A digest of what the object had been changed to. */
  readonly from: string;
}

export interface Entry extends ObjectRef {
  readonly plural: string;
  readonly state: EntryState;
  /** Removal runs from the highest rank down. */
  readonly rank: number;
  readonly prune: Policy['prune'];
  /** The uid of the object while it is ours. */
  readonly uid?: string;
  readonly created?: boolean;
  /** The resourceVersion at which all below was true. */
  readonly version?: string;
  /** Of the manifest that was last applied. */
  readonly digest?: string;
  /** Of the values that we own, without the shared ones. */
  readonly fingerprint?: string;
  /** Fields that others may set: a digest of the value that we want, or null if it is never ours to mend. */
  readonly shared?: Readonly<Record<string, string | null>>;
  /** While it is held: a digest of the object as it was found. */
  readonly stamp?: string;
  /** Absent when healthy. */
  readonly health?: Health;
  readonly hasStatus?: boolean;
  /** A Job that deletes itself once it has finished. */
  readonly expires?: boolean;
  /** The namespace whose matching `namespaceSelector` brought it about. */
  readonly copyFor?: string;
  /** Until then a create that got no answer may still land. */
  readonly unansweredUntil?: number;
  readonly repairs?: Repairs;
  /** The digest of a manifest whose create was refused after the delete, so that the old object was put back. */
  readonly refused?: string;
  /** Why it was left. */
  readonly kept?: { readonly reason: string; readonly message: string };
}

/** An object that manifests depend on, and what the last pass made of it. */
export interface AwaitedObject extends ObjectRef {
  readonly plural: string;
  readonly ready?: string;
  readonly hasStatus?: boolean;
  readonly met: boolean;
  /** It is unmet, but not for certain. */
  readonly isUncertain?: boolean;
}

/** Which revision a target was last given, and from which hub history. */
export interface Provenance {
  readonly history: string;
  readonly revision: number;
  readonly digest: string;
  readonly latest: number;
  readonly force?: string;
}

/** What one Delivery has on its target, and what the watcher must look out for there. */
export interface Inventory {
  readonly key: DeliveryKey;
  readonly provenance: Provenance;
  readonly entries: readonly Entry[];
  readonly healthChecks?: readonly HealthCheck[];
  readonly awaited?: readonly AwaitedObject[];
  readonly namespaces?: { readonly selector: LabelSelector; readonly digest: string };
  /** The keys of objects for which a delete or a hand-over may be under way. */
  readonly deleting?: readonly string[];
  /** The same as in the Delivery's status, unless that status was never written. */
  readonly outcome?: string;
  /** Some kind is not served yet. */
  readonly awaitsKinds?: boolean;
}

export function isWanted({ state }: Entry): boolean {
  return state !== 'leaving' && state !== 'left' && state !== 'absent';
}

/** A resourceVersion that moved while nothing of ours did is no reason to write. */
function substanceOf(entry: Entry): string {
  return toJson({ ...entry, version: undefined });
}

export function isSameInventory(a: Inventory, b: Inventory): boolean {
  if (a.entries.length !== b.entries.length) return false;
  if (toJson({ ...a, entries: undefined }) !== toJson({ ...b, entries: undefined })) return false;
  return a.entries.every((entry, index) => {
    const other = b.entries[index];
    return entry === other || (other !== undefined && substanceOf(entry) === substanceOf(other));
  });
}
