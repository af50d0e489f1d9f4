import type { DeliveryKey } from '../api/names.ts';
import type { Cause } from '../api/reasons.ts';
import type { HealthCheck } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import type { Health } from '../health/health.ts';
import type { FieldPath } from '../kube/field-paths.ts';
import type { ObjectRef } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selector.ts';
import type { Hook } from '../manifests/hooks.ts';
import type { Policy } from '../manifests/policy.ts';
import type { HookRun } from './hook-run.ts';

/** How long an unanswered create may take to land: a pass's deadline, then the API server's limit on one request. */
export const LATE_WRITE_MS = 120_000;

/** Raise this when the rules for drift or health change. Each Delivery then gets one pass that reads every object. */
export const RULES_VERSION = 3;

export type EntryState =
  /** The manifest has been applied. */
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

/** A large drop on one cluster that waits for approval. */
export interface HeldDrop {
  /** What an approval lists under `drops`. */
  readonly id: string;
  /** How many objects the cluster had when the drop was found. */
  readonly had: number;
  /** Why the drop is large. */
  readonly why: string;
}

/** What status warns of about a live object. */
export interface Notices {
  /** The annotation or label that pauses it, in words. */
  readonly paused?: string;
  /** The pointers of `ignore-fields` that match nothing in the manifest or the object. */
  readonly unmatched?: readonly string[];
  readonly hasStoppedAutoscaler?: boolean;
  /** Its replicas are not the default, and neither a field manager nor an autoscaler accounts for them. */
  readonly isScaledByHand?: boolean;
  /** The fields that 0.1.0 left from an earlier manifest. They stay for as long as `until` is the `requestId`. */
  readonly oldDefaults?: { readonly fields: readonly string[]; readonly until: string };
}

/** Hand-added fields that would be drift, and stay because they were there before kubeferry looked for them. */
export interface Spared {
  /** Their names. Until the object has been read, every added field is spared. */
  readonly fields?: readonly string[];
  /** The `requestId` under which they were found. With none they came with an adoption, and only a take-over ends it. */
  readonly until?: string;
}

/** A field that the manifest leaves blank. */
export interface BlankField {
  readonly path: FieldPath;
  /** The API server stores it as an empty map, and not as no value. */
  readonly isStored?: boolean;
}

/** One object of a Delivery. These properties are stored: renaming one needs a new format version. */
export interface Entry extends ObjectRef {
  readonly plural: string;
  readonly state: EntryState;
  /** Removal runs from the highest rank down. */
  readonly rank: number;
  readonly prune: Policy['prune'];
  /** The uid of the object while it is ours. */
  readonly uid?: string;
  readonly created?: boolean;
  /** The resourceVersion at which `fingerprint`, `stamp` and `health` were taken. */
  readonly version?: string;
  /** The digest of the manifest that was last applied. */
  readonly digest?: string;
  /** A digest of the live values that we own, without those in `shared`. */
  readonly fingerprint?: string;
  /** Fields that others may set: a digest of the value that we want, or null if it is never ours to mend. */
  readonly shared?: Readonly<Record<string, string | null>>;
  readonly blanks?: readonly BlankField[];
  /** A take-over has made the whole object ours, though it is not ours to prune. */
  readonly isWhole?: boolean;
  /** The names of the fields that people have added to an object that is wholly ours, and that stay. */
  readonly added?: readonly string[];
  readonly spared?: Spared;
  /** The names of the manifest's fields that admission changed when it created the object. */
  readonly rewritten?: readonly string[];
  /** The fields in which the last write could not make the object what a fresh create would give. */
  readonly unreached?: readonly FieldPath[];
  /** The object lacks our label, as when a webhook strips it, so a watch by label does not show it. */
  readonly isUnlabelled?: boolean;
  /** While it is held: a digest of the object as it was found. */
  readonly stamp?: string;
  /** Absent when healthy. */
  readonly health?: Health;
  /** Set beside `health`: the object was healthy on this cluster before, so it is not excused. */
  readonly wasHealthy?: boolean;
  /** The container images that the live object names. */
  readonly images?: readonly string[];
  /** Set beside `health`: the images that it had when it was last healthy. */
  readonly oldImages?: readonly string[];
  readonly hasStatus?: boolean;
  /** A Job that deletes itself once it has finished. */
  readonly expires?: boolean;
  /** The object is that of a hook, of this style. */
  readonly hook?: Hook['style'];
  /** For a hook that reads secret inputs: the digest of its manifest before they were filled in. */
  readonly template?: string;
  /** For a copy made by `namespaceSelector`: the namespace that matched. */
  readonly copyFor?: string;
  /** The key of the manifest as written, if a template, an override or the kind's scope gave the object another. */
  readonly manifestKey?: string;
  /** In the state `leaving`: the object is not pruned until this drop is approved. */
  readonly hold?: HeldDrop;
  /** In the state `leaving`: its drop needed no approval only because another Bundle wants the object. */
  readonly awaitsHandOver?: boolean;
  /** Its defaults may be left from earlier manifests. Mending them could restart pods, so a mere repair does not. */
  readonly hasOldDefaults?: boolean;
  /** Until then a create that got no answer may still land. */
  readonly unansweredUntil?: number;
  readonly repairs?: Repairs;
  readonly notices?: Notices;
  /** The digest of a manifest whose create was refused after the delete, so that the old object was put back. */
  readonly refused?: string;
  /** In the state `left`: why the object is kept. */
  readonly kept?: Cause;
}

/** An object that manifests depend on, and whether the last pass found it ready. */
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
  /** The rotation of secret inputs that it was given. */
  readonly rotatedAt?: string;
  /** A digest of the revision with the values that it was given, if that is not `digest`. */
  readonly content?: string;
}

/** What one Delivery has on its target, and what the watcher compares the target with. */
export interface Inventory {
  readonly key: DeliveryKey;
  readonly provenance: Provenance;
  readonly entries: readonly Entry[];
  /** The `RULES_VERSION` by which the entries' drift and health were judged. */
  readonly rules?: number;
  readonly healthChecks?: readonly HealthCheck[];
  /** By key: what the pods of an unhealthy workload say. Not masked. */
  readonly podCauses?: Readonly<Record<string, string>>;
  readonly hooks?: HookRun;
  readonly awaited?: readonly AwaitedObject[];
  readonly namespaces?: { readonly selector: LabelSelector; readonly digest: string };
  /** The keys of objects for which a delete or a hand-over may be under way. */
  readonly deleting?: readonly string[];
  /** A digest of the status that the last pass made. If `status.outcome` differs, that status was never written. */
  readonly outcome?: string;
  /** Some kind is not served yet. */
  readonly awaitsKinds?: boolean;
}

export type EntryIn<State extends EntryState> = Entry & { readonly state: State };

/** No manifest names the object any more. */
export function isUnwanted({ state }: Entry): boolean {
  return state === 'leaving' || state === 'left';
}

/** A manifest says that the object is to exist. */
export function isWanted(entry: Entry): boolean {
  return !isUnwanted(entry) && entry.state !== 'absent';
}

/** Leaves out the resourceVersion, since a change of that alone is no reason to write the inventory. */
function contentJson(entry: Entry): string {
  return toJson({ ...entry, version: undefined });
}

export function isSameInventory(a: Inventory, b: Inventory): boolean {
  if (a.entries.length !== b.entries.length) return false;
  if (toJson({ ...a, entries: undefined }) !== toJson({ ...b, entries: undefined })) return false;
  return a.entries.every((entry, index) => {
    const other = b.entries[index];
    return entry === other || (other !== undefined && contentJson(entry) === contentJson(other));
  });
}
