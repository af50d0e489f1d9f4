import { DELIVERIES, hasCanonicalName } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { CLUSTERS_PER_SELECTOR, dependentsOf, onClusters } from '../../lib/placement/dependents.ts';
import { onlyReports, removalFor } from '../../lib/placement/removal.ts';
import { isLeaving } from '../../lib/placement/select.ts';
import { isOpenTo } from '../../lib/placement/tenants.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { commonSpec } from './assign.ts';

/**
 * For a Delivery whose cluster the Bundle no longer selects: the spec that orders its removal. Undefined if the Delivery
 * is just to be deleted, which leaves the cluster as it is.
 */
export function removalSpec(
  bundle: Bundle,
  delivery: Delivery,
  cluster: TargetCluster | undefined,
): DeliverySpec | undefined {
  const { metadata, spec } = bundle;
  const isDone = delivery.spec.remove && delivery.status?.removed && isObserved(delivery);
  const isReport = onlyReports(spec, delivery.spec);
  if (isDone || isReport || !cluster || !isOpenTo(metadata.namespace ?? '', cluster)) return undefined;
  const remove = removalFor(bundle, delivery.spec, cluster);
  // A cluster that has left and joined again, or a Bundle restored from YAML, has not "stopped matching".
  const isSame = delivery.spec.clusterUid === cluster.metadata.uid && delivery.spec.bundleUid === metadata.uid;
  const isOrdered = metadata.deletionTimestamp !== undefined || (remove === 'Prune' && (isSame || isLeaving(cluster)));
  if (!isOrdered) return undefined;
  return { ...delivery.spec, ...commonSpec(bundle, cluster), remove, report: undefined, dependents: undefined };
}

/**
 * Returns the specs that replace those `orders` which must wait for other Bundles, by cluster. Such a spec has
 * `dependents` in place of `remove`, so the objects are still kept applied and the dependents stay Ready.
 */
export async function postponeForDependents(
  hub: KubeClient,
  namespace: string,
  orders: readonly DeliverySpec[],
  clusters: ReadonlyMap<string, TargetCluster>,
): Promise<Map<string, DeliverySpec>> {
  const postponed = new Map<string, DeliverySpec>();
  for (let start = 0; start < orders.length; start += CLUSTERS_PER_SELECTOR) {
    const some = orders.slice(start, start + CLUSTERS_PER_SELECTOR);
    const labelSelector = onClusters(some.map(({ cluster }) => cluster));
    const listed = await hub.list<Delivery>({ ...DELIVERIES, namespace }, { labelSelector });
    const specs = listed.filter(hasCanonicalName).map(({ spec }) => spec);
    const byCluster = Map.groupBy(specs, ({ cluster }) => cluster);
    for (const order of some) {
      const { bundle, cluster } = order;
      const dependents = dependentsOf(bundle, byCluster.get(cluster) ?? [], isLeaving(clusters.get(cluster)));
      if (dependents) postponed.set(cluster, { ...order, remove: undefined, dependents });
    }
  }
  return postponed;
}
