import { bundleAt, clusterAt, deliveryAt, hasCanonicalName, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { clusterDigestOf, isTargeted } from '../../lib/placement/select.ts';
import {
  areSuperseded,
  continueNow,
  ensureRetry,
  isLastTry,
  retryAfterConflict,
  unsentRetry,
} from '../../lib/queue/retry-chain.ts';
import { stopTimeOf, type Work } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { recordEvents } from './events.ts';
import { type Outcome, stopped, toStatus } from './outcome.ts';
import type { DeliveryReconciler } from './reconciler.ts';

/** Whether the Delivery was created by a request that landed after its Bundle had stopped targeting the cluster. */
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

/** For a pass whose inventory, or report, has met a conflict each time that it was written. */
function lastingConflict({ spec }: Delivery): Outcome {
  const cause = 'every write of it meets a conflict';
  if (spec.report)
    return stopped({ reason: 'HubError', message: `the hub does not store the report: ${cause}` }, 'later');
  return stopped({ reason: 'StateNotWritable', message: `its inventory cannot be stored: ${cause}` }, 'later');
}

/** One pass over one Delivery: read it, reconcile it, and write its status once. */
export async function runPass(services: Services, reconciler: DeliveryReconciler, work: Work): Promise<void> {
  const { messages } = work;
  const startedAt = services.now();
  const hub = services.clusters.hub.client;
  const { namespace, bundle, cluster: clusterName = '' } = messages[0];
  const key = { namespace, bundle, cluster: clusterName };
  const [delivery, cluster, owner] = await Promise.all([
    hub.get<Delivery>(deliveryAt(key)).catch(ignoreCodes(404)),
    hub.get<TargetCluster>(clusterAt(key.cluster)).catch(ignoreCodes(404)),
    hub.get(bundleAt(key), { metadataOnly: true }).catch(ignoreCodes(404)),
  ]);
  if (!delivery || !cluster || !owner || !hasCanonicalName(delivery) || areSuperseded(messages, delivery.status?.retry))
    return;
  // place has not seen this Bundle or this cluster yet, and will rewrite or delete the Delivery.
  const { bundleUid, clusterUid, clusterDigest } = delivery.spec;
  if (
    bundleUid !== owner.metadata.uid ||
    clusterUid !== cluster.metadata.uid ||
    clusterDigest !== clusterDigestOf(cluster)
  )
    return;

  if (await isStaleDelivery(hub, delivery, cluster, owner)) return;

  const stopAt = stopTimeOf(work, startedAt);
  const result = await reconciler.reconcile({
    delivery,
    cluster,
    stopAt,
    isProbe: messages.some(({ reason }) => reason === 'cluster'),
  });
  if (!result && !isLastTry(messages)) return retryAfterConflict(services.queues, 'apply', messages);
  const outcome = result ?? lastingConflict(delivery);

  const now = services.now();
  const chain = isObserved(delivery) ? delivery.status?.retry : undefined;
  // A pass that is requeued at once gets a delayed retry too, in case the first message is lost.
  const retrying = outcome.requeue && ensureRetry(services.queues, { messages, chain, now });
  // What the pass found is written even if the queue is down. Its error is thrown afterwards.
  const retry = await retrying?.catch(() => unsentRetry(chain, now));
  const status = { ...toStatus(delivery, outcome, now), retry };
  const [isCurrent] = await Promise.all([
    toJson(status) === toJson(delivery.status) || hub.writeStatus(deliveryAt(key), delivery, status),
    recordEvents(services, delivery, outcome, { startedAt, stopAt }),
  ]);
  await retrying;
  if (!isCurrent) await retryAfterConflict(services.queues, 'apply', messages);
  else if (outcome.requeue === 'now') await continueNow(services.queues, 'apply', key);
}
