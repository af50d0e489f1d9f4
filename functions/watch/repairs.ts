import { truncateMessage } from '../../lib/api/conditions.ts';
import { deliveryAt } from '../../lib/api/resources.ts';
import type { Delivery } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import type { Inventory } from '../../lib/inventory/inventory.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import type { WatchContext } from './context.ts';
import type { DeliverySummary } from './summaries.ts';

const LONGEST_LIST = 300;

/**
 * Copies the latest repairs from an inventory into `status.repaired`, from where place puts them in the journal. apply
 * writes nothing to the hub for a repair, and only the watcher knows without a request whether a Notifier wants one.
 */
export function reportRepairs(
  { coalescer, services }: WatchContext,
  { id, key, repairedAt = '' }: DeliverySummary,
  { entries }: Inventory,
  wantedSince: number,
): void {
  if (wantedSince === Number.POSITIVE_INFINITY) return;
  const after = Math.max(wantedSince, Date.parse(repairedAt) || 0);
  const repaired = entries.filter(({ repairs }) => repairs && repairs.at > after);
  if (repaired.length === 0) return;
  const at = new Date(Math.max(...repaired.map(({ repairs }) => repairs?.at ?? 0))).toISOString();
  const objects = truncateMessage(listSome(repaired.map((entry) => nameOf(entry)).sort()), LONGEST_LIST);
  // After a conflict, the Delivery's change leads here again.
  coalescer.run(`repairs ${id}`, 0, async () => {
    const { client } = services.clusters.hub;
    const delivery = await client.get<Delivery>(deliveryAt(key));
    if (!delivery?.status || (delivery.status.repaired?.at ?? '') >= at) return;
    await client.writeStatus(deliveryAt(key), delivery, { ...delivery.status, repaired: { at, objects } });
  });
}
