import { keyOf } from '../kube/objects.ts';
import type { Entry } from './inventory.ts';
import type { NamedInventory, StoredInventory } from './store.ts';

/**
 * The object is applied again for its new marks. Without a digest that counts as an update, and not as a repair of
 * drift. A Job with a TTL keeps its digest, which is the only record that it has run.
 */
function asInherited(entry: Entry): Entry {
  if (entry.state !== 'applied' || entry.expires) return entry;
  return { ...entry, digest: undefined, wasHealthy: entry.wasHealthy || !entry.health || undefined };
}

/**
 * Joins a Delivery's own inventory with those that its Bundle has under the cluster's former names. Where they
 * disagree, the one with the latest revision wins. If one of them cannot be read, that one is the result.
 */
export function inherit(
  own: StoredInventory | undefined,
  former: readonly NamedInventory[],
): StoredInventory | undefined {
  if (former.length === 0) return own;
  const all = [...former.map(({ stored }) => stored), ...(own ? [own] : [])];
  const inventories = all
    .flatMap(({ inventory }) => inventory ?? [])
    .sort((a, b) => a.provenance.latest - b.provenance.latest);
  const latest = inventories.at(-1);
  if (!latest || inventories.length < all.length) return all.find(({ inventory }) => !inventory);
  // The entries of an earlier Bundle of the same name must not pass for this Bundle's, or they would be pruned.
  const related = inventories.filter(({ provenance }) => provenance.history === latest.provenance.history);
  const entries = new Map<string, Entry>();
  for (const entry of related.flatMap((inventory) => inventory.entries)) {
    const neverHadObject = entry.state === 'held' && entry.uid === undefined;
    if (!neverHadObject || !entries.has(keyOf(entry))) entries.set(keyOf(entry), asInherited(entry));
  }
  const deleting = [...new Set(related.flatMap((inventory) => inventory.deleting ?? []))];
  return {
    metadata: own?.metadata ?? { name: '' },
    blobs: own?.blobs ?? [],
    inventory: { ...latest, deleting, entries: [...entries.values()] },
    inherited: former,
  };
}
