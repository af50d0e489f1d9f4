// What a pass finds out before it may act: which cluster answers, and what the Delivery has there.
import { LRUCache } from 'lru-cache';
import { deliveryId, LIMITS } from '../../api/names.ts';
import type { Cause } from '../../api/reasons.ts';
import type { Clusters } from '../../clusters/clusters.ts';
import { type Identity, type IdentityVerdict, isSameIdentity, recordedIdentity } from '../../clusters/identity.ts';
import { readIdentity, verifyIdentity } from '../../clusters/verify.ts';
import { inherit } from '../../inventory/inherit.ts';
import type { NamedInventory, StoredInventory } from '../../inventory/store.ts';
import { CONNECT_DEADLINE_MS } from '../../kube/transport.ts';
import { stateNamespaceOf } from '../../placement/select.ts';
import { isFormerName } from './former-names.ts';
import { inventoryStore, type Target } from './target.ts';

export interface OpenedTarget {
  readonly target: Target;
  /** If its status is False, the pass must leave the cluster alone. */
  readonly verdict: IdentityVerdict;
  /** The Delivery's inventory, with the entries that its Bundle had under the cluster's former names. */
  readonly stored: StoredInventory | undefined;
}

/**
 * By Delivery, the uid of its inventory Secret and the identity of the cluster on which this process last saw that
 * Secret. A restored Secret has a new uid, so a pass that reads the same uid again need not read kube-system.
 */
const seen = new LRUCache<string, { readonly secretUid: string; readonly identity: Identity }>({
  max: LIMITS.deliveries / 10,
});

/** Call with an inventory that was read or written on a cluster whose identity has been verified. */
export function rememberInventory({ key, cluster }: Target, stored: StoredInventory | undefined): void {
  const [secretUid, identity] = [stored?.metadata.uid, recordedIdentity(cluster)];
  if (secretUid && identity) seen.set(deliveryId(key), { secretUid, identity });
}

async function identify(target: Target, reading: Promise<StoredInventory | undefined>): Promise<Identity | undefined> {
  const known = seen.get(deliveryId(target.key));
  const isCurrent = known && isSameIdentity(known.identity, recordedIdentity(target.cluster));
  if (isCurrent && (await reading)?.metadata.uid === known.secretUid) return known.identity;
  return readIdentity(target.adminClient, target.cluster);
}

/** `hadInventory`: the Delivery has stored an inventory before, and so has dealt with any former names. */
export async function openTarget(
  clusters: Clusters,
  connected: Target,
  { hadInventory, dryRun }: { readonly hadInventory: boolean; readonly dryRun?: boolean },
): Promise<OpenedTarget> {
  const { key, adminClient: client } = connected;
  const store = inventoryStore(connected);
  const reading = store.read(key, { deadlineMs: CONNECT_DEADLINE_MS });
  const [own, found, listed] = await Promise.all([
    reading,
    identify(connected, reading),
    hadInventory ? undefined : store.keysUnderOtherNames(key),
  ]);
  const { verdict, cluster } = await verifyIdentity(
    clusters,
    { client, cluster: connected.cluster, found },
    { dryRun },
  );
  const target = { ...connected, cluster };
  if (verdict.status === 'False') return { target, verdict, stored: undefined };
  if (found) rememberInventory(target, own);

  const former: NamedInventory[] = [];
  for (const other of listed ?? (own ? [] : await store.keysUnderOtherNames(key))) {
    const stored = (await isFormerName(clusters.hub.client, target, other)) && (await store.read(other));
    if (stored) former.push({ key: other, stored });
  }
  return { target, verdict, stored: inherit(own, former) };
}

/** Says why a pass must not act on an inventory that exists, but cannot be read. */
export function checkReadable({ key, cluster }: Target, stored: StoredInventory | undefined): Cause | undefined {
  if (!stored || stored.inventory) return undefined;
  if (stored.isNewerFormat)
    return { reason: 'TargetAhead', message: 'a later version of kubeferry wrote the inventory: upgrade' };
  const command = `kubectl delete secret -n ${stateNamespaceOf(cluster)} ${stored.metadata.name}`;
  const remedy = `restore it from a backup, or run ${command} on ${key.cluster} to have it rebuilt from the objects' marks`;
  return { reason: 'InventoryUnreadable', message: `its inventory is damaged: ${remedy}` };
}
