import { DELIVERIES, hasCanonicalName } from '../../lib/api/resources.ts';
import type { Delivery } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import type { Informer } from '../../lib/kube/informer.ts';
import { RemovalLog } from '../../lib/operations/removal/log.ts';
import type { InformerSet } from './informer-set.ts';
import { awaitResult } from './poll.ts';

/** Watches Deliveries whose removal is about to be ordered, and resolves once they are listed, so that none is missed. */
export async function followRemovals(
  hub: KubeClient,
  informers: InformerSet,
  { namespace, labelSelector }: { readonly namespace?: string; readonly labelSelector: string },
  timeoutMs: number,
): Promise<{ deliveries: Informer<Delivery, Delivery>; log: RemovalLog }> {
  const log = new RemovalLog();
  const record = (delivery: Delivery | undefined): void => {
    if (delivery && hasCanonicalName(delivery)) log.record(delivery);
  };
  const deliveries = informers.watch<Delivery>(
    { ...DELIVERIES, namespace },
    { labelSelector, onChange: (now, before) => record(now ?? before) },
  );
  await awaitResult(hub, informers, timeoutMs, () =>
    deliveries.hasListed ? { result: true } : { awaited: 'the hub' },
  );
  deliveries.values().forEach(record);
  return { deliveries, log };
}
