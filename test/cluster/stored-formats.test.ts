import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { InventoryStore } from '../../lib/inventory/store.ts';
import type { Any, Cluster } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, deployment, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ renderer: { render: () => Promise.reject(new Error('nothing is to be rendered')) } });

/** A create makes its sender the manager of every field, so the saved managers are put back afterwards. */
async function restore(cluster: Cluster, saved: Any): Promise<void> {
  await cluster.apply({ ...saved, metadata: { ...saved.metadata, managedFields: undefined } });
  if (saved.metadata.managedFields)
    await cluster.patch(saved, { metadata: { managedFields: saved.metadata.managedFields } });
}

describe('stored formats', () => {
  /** What format version 1 left on a hub and its target. The file never changes: a new version adds another. */
  it('version 1 opens whole: no object is written, drift is told from none, history rolls back and pruning works', async () => {
    const { hub, target } = JSON.parse(readFileSync(new URL('./formats/v1.json', import.meta.url), 'utf8'));
    await fleet.pause();
    for (const one of target) await restore(fleet.target, one);
    for (const one of hub) await restore(fleet.hub, one);
    fleet.target.proxy.requests.length = 0;
    await fleet.resume();
    expect((await fleet.reaches('stored', 'Applied')).status).toMatchObject({ revision: 2, latestRevision: 2 });
    await fleet.settled();
    expect(
      fleet.target.proxy.requests.filter(({ isWrite, path }) => isWrite && !path.includes('kubeferry-state')),
    ).toEqual([]);
    await fleet.hub.patch(bundle('stored'), { spec: { revision: 1 } });
    await fleet.reaches('stored', 'Applied');
    expect((await fleet.target.get(configMap('stored', 'settings'))).data).toEqual({ version: '1', at: 'a' });
    expect(await fleet.target.get(deployment('stored', 'web'))).toBeUndefined();
  });

  it('version 2 opens whole: each rendering comes back without Helm, with the values that it drew', async () => {
    const { hub, target } = JSON.parse(readFileSync(new URL('./formats/v2.json', import.meta.url), 'utf8'));
    const settings = configMap('rendered', 'settings');
    await fleet.pause();
    for (const one of target) await restore(fleet.target, one);
    for (const one of hub) await restore(fleet.hub, one);
    const { data } = await fleet.target.get(settings);
    await fleet.resume();
    expect((await fleet.reaches('rendered', 'Applied')).status).toMatchObject({ revision: 2, latestRevision: 2 });
    expect((await fleet.target.get(settings)).data).toEqual(data);
    await fleet.hub.patch(bundle('rendered'), { spec: { revision: 1 } });
    await fleet.when('rendered', (found) => found.status.revision === 1 && conditionOf(found).status === 'True');
    expect((await fleet.target.get(settings)).data.value).toBe('1-a');
  });

  it('an inventory of a later version is left alone', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a'), configMap(ns, 'b')]);
    const [inventory] = await fleet.target.list(secret('kubeferry-state', '', {}), `kubeferry.dev/bundle=${ns}`);
    const { metadata } = await fleet.target.patch(inventory, { stringData: { format: '2' } });
    await fleet.put(ns, [configMap(ns, 'a')]);
    expect(conditionOf(await fleet.reaches(ns, 'TargetAhead', 'Stalled')).message).toContain('upgrade');
    expect((await fleet.target.get(inventory)).metadata.resourceVersion).toBe(metadata.resourceVersion);
    expect(await fleet.target.get(configMap(ns, 'b'))).toBeDefined();
  });

  it('an inventory too large for one Secret spreads over several, and cleans up after itself', async () => {
    const store = new InventoryStore(fleet.target.client, 'large');
    const key = { namespace: 'kubeferry', bundle: 'large', cluster: 'x' };
    const entry = (): Any => ({
      ...configMap('n', ''),
      metadata: undefined,
      name: randomBytes(100).toString('hex'),
      uid: randomUUID(),
    });
    const inventoryOf = (count: number): Any =>
      JSON.parse(JSON.stringify({ key, entries: Array.from({ length: count }, entry) }));
    const count = async () => (await fleet.target.list(secret('large', '', {}))).length;
    const large = inventoryOf(10_000);
    const stored = await store.write(large, undefined);
    expect([(await store.read(key))?.inventory, await count()]).toEqual([large, 3]);
    await store.write(inventoryOf(1), stored);
    expect(await count()).toBe(1);
  });
});
