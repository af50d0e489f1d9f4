import type { Convergence } from '../../lib/engine/converge.ts';
import { WorkingInventory } from '../../lib/engine/pass/working-inventory.ts';
import { entryIn, sighting } from '../../lib/engine/steps/entries.ts';
import type { Entry } from '../../lib/inventory/inventory.ts';
import { reportStore } from '../../lib/inventory/store.ts';

/** Report mode writes nothing on the target, so what the watcher needs to keep the report true goes on the hub. */
export async function saveReport({ pass, rendering, observed }: Convergence): Promise<void> {
  const store = reportStore(pass.hub.client);
  const ledger = new WorkingInventory(store, await store.read(pass.key), pass.ledger.heading);
  ledger.entries.clear();
  for (const manifest of rendering.manifests) {
    const served = pass.kinds.mapper.inAnyVersion(manifest.ref);
    const live = observed.get(manifest.key);
    if (!served || !live || live.state === 'unreadable') continue;
    const located = { manifest, served, rank: 0, prerequisites: [] };
    const entry: Entry = entryIn(live.state === 'present' ? 'held' : 'absent', located, undefined);
    const health = pass.ledger.entries.get(manifest.key)?.health;
    ledger.entries.set(manifest.key, { ...entry, health, ...sighting(pass, live, served.hasStatus) });
  }
  await ledger.save();
}
