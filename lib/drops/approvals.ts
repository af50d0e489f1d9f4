// `spec.pruneApprovals`: how an approval names what may be pruned, what it covers, and when it is removed.

import { commandFor } from '../api/commands.ts';
import { isConditionTrue } from '../api/conditions.ts';
import type { BundleKey } from '../api/names.ts';
import type { Bundle, BundlePolicy, Delivery, PruneApproval, TargetCluster } from '../api/types.ts';
import { digest, digestOf, toJson } from '../base/json.ts';
import { isLeaving } from '../placement/select.ts';
import { redact } from '../redact/redact.ts';

const ID_LENGTH = 12;
/** Up to this many manifests are written out, for people to read. More are written as digests, so that 10,000 fit. */
const NAMED_IN_FULL = 50;
const MAX_APPROVALS = 64;
/** Keeps a Bundle, with a request for 10,000 manifests in its status, well within what etcd stores. */
const MAX_IDS = 40_000;

/** A short digest, by which an approval names a manifest or a drop on one cluster. */
export function shortId(text: string): string {
  return digest(text).slice(0, ID_LENGTH);
}

/**
 * An approval for the manifests with these keys. The keys are those of the manifests as written, with templates not
 * filled in. A chart's are as rendered, so if one holds any of `secrets`, all are written as digests.
 */
export function approvalOfManifests(
  revision: number,
  keys: readonly string[],
  secrets: readonly string[] = [],
): PruneApproval {
  const isReadable =
    keys.length <= NAMED_IN_FULL && keys.every((key) => key.length <= 512 && redact(key, secrets) === key);
  return { revision, objects: (isReadable ? keys : keys.map(shortId)).toSorted() };
}

/** The id of one item of an approval's `objects`, which is a key or the id of a key. */
export function idOfItem(item: string): string {
  return item.includes('/') ? shortId(item) : item;
}

/**
 * Gives a test of whether an approval names one of some keys. Only approvals that were given from revision `from` to
 * revision `to` count: an object that has been delivered again since its approval needs a new one.
 */
export function approvedBetween(
  approvals: readonly PruneApproval[] = [],
  from: number,
  to: number,
): (keys: readonly string[]) => boolean {
  const current = approvals.filter(({ revision }) => revision >= from && revision <= to);
  const ids = new Set(current.flatMap(({ objects = [] }) => objects.map(idOfItem)));
  return (keys) => ids.size > 0 && keys.some((key) => ids.has(shortId(key)));
}

export function isDropApproved(approvals: readonly PruneApproval[] = [], id: string): boolean {
  return approvals.some(({ drops }) => drops?.includes(id));
}

/** The id of the drop that empties a deselected cluster. A cluster that is selected again later has a new Delivery. */
export function removalId({ metadata }: Pick<Delivery, 'metadata'>): string {
  return shortId(`removal ${metadata.uid}`);
}

/** What a Bundle allows one Delivery to prune. */
export interface PruneConsent {
  readonly approvals?: readonly PruneApproval[];
  readonly policy?: BundlePolicy;
  /** The revision that a rollback has pinned. */
  readonly pinned?: number;
  /** The Bundle is being deleted, `leave --prune` takes the cluster out, or the cluster's deselection has been approved. */
  readonly coversAll: boolean;
}

export function consentOf(bundle: Bundle | undefined, delivery?: Delivery, cluster?: TargetCluster): PruneConsent {
  const { pruneApprovals: approvals, policy, revision: pinned } = bundle?.spec ?? {};
  const isRemovalApproved =
    delivery?.spec.remove !== undefined && (isLeaving(cluster) || isDropApproved(approvals, removalId(delivery)));
  return {
    approvals,
    policy,
    pinned,
    coversAll: isRemovalApproved || bundle?.metadata.deletionTimestamp !== undefined,
  };
}

/** For `spec.pruneApprovals` of a Delivery. It changes with the Bundle's consent, so that a held drop gets a new pass. */
export function consentDigest({ metadata, spec }: Bundle): string | undefined {
  const consent = [spec.pruneApprovals, spec.policy?.maxPrune, metadata.deletionTimestamp];
  return consent.some((part) => part !== undefined) ? digestOf(consent).slice(0, 16) : undefined;
}

/** Whether every cluster has applied a later revision, and so has recorded the approved objects as due for a prune. */
function isSpent({ revision }: PruneApproval, deliveries: readonly Delivery[]): boolean {
  return deliveries.every(
    (delivery) =>
      !delivery.spec.report && isConditionTrue(delivery, 'Applied') && (delivery.status?.revision ?? 0) > revision,
  );
}

/** Removes the approvals that no cluster needs any more. One of the `latest` revision may be for a drop still to come. */
export function withoutSpent(
  approvals: readonly PruneApproval[],
  deliveries: readonly Delivery[],
  latest: number,
): PruneApproval[] {
  return approvals.filter((approval) => approval.revision >= latest || !isSpent(approval, deliveries));
}

/**
 * Adds an approval, unless it is empty or there already. Past the limits the oldest ones go, and a cluster that still
 * needed one of those asks for its own.
 */
export function withApproval(approvals: readonly PruneApproval[], added: PruneApproval): PruneApproval[] {
  const size = ({ objects = [], drops = [] }: PruneApproval): number => objects.length + drops.length;
  if (size(added) === 0 || approvals.some((one) => toJson(one) === toJson(added))) return [...approvals];
  const all = [...approvals, added].slice(-MAX_APPROVALS);
  while (all.reduce((sum, one) => sum + size(one), 0) > MAX_IDS) all.shift();
  return all;
}

/** The end of every message about a drop that waits. */
export function approvalRemedy(key: BundleKey): string {
  return `if that is meant, run ${commandFor('approve', key, '--prune')}`;
}
