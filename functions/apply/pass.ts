import { bundleAt, clusterAt, deliveryAt, hasCanonicalName, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { clusterDigestOf, isTargeted } from '../../lib/placement/select.ts';
import { areSuperseded, continueNow, planRetry } from '../../lib/queue/retry-chain.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { recordEvents } from './events.ts';
import { statusOf } from './outcome.ts';
import type { DeliveryReconciler } from './reconciler.ts';

/** The create of a Delivery may land late, when its Bundle has moved on. Place takes such a one away again. */
async function isStaleDelivery(
  hub: KubeClient,
  delivery: Delivery,
  cluster: TargetCluster,
  { metadata }: HasMetadata,
): Promise<boolean> {
  if (delivery.status?.revision !== undefined || delivery.spec.remove || metadata.generation === 1) return false;
  const bundle = await hub.get<Bundle>(bundleAt(keyOfDelivery(delivery)));
  return !bundle || bundle.metadata.deletionTimestamp !== undefined || !isTargeted(bundle.spec.targets, cluster);
}

/** One pass over one Delivery: read it, deliver it, and write its status once. */
export async function runPass(deps: Services, courier: DeliveryReconciler, work: Work): Promise<void> {
  const { messages } = work;
  const startedAt = deps.now();
  const hub = deps.clusters.hub.client;
  const { namespace, bundle, cluster: clusterName = '' } = messages[0];
  const key = { namespace, bundle, cluster: clusterName };
  const [delivery, cluster, owner] = await Promise.all([
    hub.get<Delivery>(deliveryAt(key)).catch(ignoring(404)),
    hub.get<TargetCluster>(clusterAt(key.cluster)).catch(ignoring(404)),
    hub.get(bundleAt(key), { metadataOnly: true }).catch(ignoring(404)),
  ]);
  if (!delivery || !cluster || !owner || !hasCanonicalName(delivery) || areSuperseded(messages, delivery.status?.retry))
    return;
  // Place has yet to look at this Bundle or this cluster, and will rewrite the Delivery or take it away.
  const { bundleUid, clusterUid, clusterDigest } = delivery.spec;
  if (
    bundleUid !== owner.metadata.uid ||
    clusterUid !== cluster.metadata.uid ||
    clusterDigest !== clusterDigestOf(cluster)
  )
    return;

  if (await isStaleDelivery(hub, delivery, cluster, owner)) return;

  const stopAt = stopTimeOf(work, startedAt);
  const outcome = await courier.reconcile({
    delivery,
    cluster,
    stopAt,
    isProbe: messages.some(({ reason }) => reason === 'cluster'),
  });
  if (!outcome) return continueNow(deps.queues, 'apply', key);

  const now = deps.now();
  const chain = isObserved(delivery) ? delivery.status?.retry : undefined;
  // A pass that goes on at once has a retry too, in case that message is lost.
  const retry = outcome.again ? await planRetry(deps.queues, { messages, chain, now }) : undefined;
  const status = { ...statusOf(delivery, outcome, now), retry };
  const [isCurrent] = await Promise.all([
    toJson(status) === toJson(delivery.status) || hub.writeStatus(deliveryAt(key), delivery, status),
    recordEvents(deps, delivery, outcome, { startedAt, stopAt }),
  ]);
  if (!isCurrent || outcome.again === 'now') await continueNow(deps.queues, 'apply', key);
}
