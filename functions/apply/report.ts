import type { ChangeSet } from '../../lib/engine/change-set.ts';
import { newEntry, notAppliedEntry } from '../../lib/engine/steps/entries.ts';
import { specVersion, unhealthyStatus } from '../../lib/inventory/drift.ts';
import type { Entry, Inventory } from '../../lib/inventory/inventory.ts';
import { reportStore } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { keyOf } from '../../lib/kube/objects.ts';

/** The objects that no manifest names, and that the report says would be deleted, handed over or left. */
function droppedEntries({ rendering, live, stored, inventory }: ChangeSet): Entry[] {
  const wanted = new Set(rendering.manifests.map(({ key }) => key));
  const known = [...(stored?.inventory?.entries ?? []), ...inventory.entries];
  return [...new Map(known.map((entry) => [keyOf(entry), entry]))].flatMap(([key, entry]): Entry | [] => {
    const found = live.get(key);
    if (wanted.has(key) || found?.state !== 'present') return [];
    const { metadata, object } = found;
    const { kind, namespace, name, rank, prune, hasStatus } = entry;
    const { apiVersion, plural } = rendering.kinds.mapper.findAnyVersion(entry) ?? entry;
    return {
      ...{ apiVersion, plural, kind, namespace, name, rank, prune, hasStatus },
      state: 'held',
      version: metadata.resourceVersion,
      stamp: specVersion(metadata),
      health: object && unhealthyStatus(object, inventory.healthChecks, hasStatus),
    };
  });
}

/**
 * Stores on the hub how a pass in Report mode found each object, since that mode writes nothing on the target. The
 * watcher asks for a new pass when an object differs from this record.
 */
export async function saveReport(hub: KubeClient, changeSet: ChangeSet, inventory: Inventory): Promise<void> {
  const { rendering, live } = changeSet;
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
  await store.save(
    { ...inventory, deleting: undefined, entries: [...entries, ...droppedEntries(changeSet)] },
    await store.read(inventory.key),
  );
}
