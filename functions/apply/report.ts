import type { ChangeSet } from '../../lib/engine/change-set.ts';
import { newEntry, notAppliedEntry } from '../../lib/engine/steps/entries.ts';
import type { Entry, Inventory } from '../../lib/inventory/inventory.ts';
import { reportStore } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { keyOf } from '../../lib/kube/objects.ts';

/**
 * Stores on the hub how a pass in Report mode found each object, since that mode writes nothing on the target. The
 * watcher asks for a new pass when an object differs from this record.
 */
export async function saveReport(hub: KubeClient, { rendering, live }: ChangeSet, inventory: Inventory): Promise<void> {
  const predicted = new Map(inventory.entries.map((entry) => [keyOf(entry), entry]));
  const entries = rendering.manifests.flatMap((manifest): Entry | [] => {
    const mapping = rendering.kinds.mapper.findAnyVersion(manifest.ref);
    const found = live.get(manifest.key);
    if (!mapping || !found || found.state === 'unreadable') return [];
    const mapped = { manifest, mapping, rank: 0, prerequisites: [] };
    const absent = { ...newEntry('absent', mapped), health: predicted.get(manifest.key)?.health };
    return found.state === 'absent' ? absent : notAppliedEntry(inventory, mapped, absent, found);
  });
  const store = reportStore(hub);
  await store.save({ ...inventory, deleting: undefined, entries }, await store.read(inventory.key));
}
