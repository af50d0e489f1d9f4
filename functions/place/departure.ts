import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import { removalFor } from '../../lib/placement/removal.ts';
import { isOpenTo } from '../../lib/placement/tenants.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { commonSpec } from './assign.ts';

/**
 * For a Delivery whose cluster the Bundle no longer selects: the spec that orders its removal. Undefined if the Delivery
 * is just to be deleted, which leaves the cluster as it is.
 */
export function removalOf(
  bundle: Bundle,
  delivery: Delivery,
  cluster: TargetCluster | undefined,
): DeliverySpec | undefined {
  const { metadata, spec } = bundle;
  const isDone = delivery.spec.remove && delivery.status?.removed && isObserved(delivery);
  const isReport = spec.mode === 'Report' || delivery.spec.report;
  if (isDone || isReport || !cluster || !isOpenTo(metadata.namespace ?? '', cluster)) return undefined;
  const remove = removalFor(bundle, delivery.spec);
  // A cluster that has left and joined again, or a Bundle restored from YAML, has not "stopped matching".
  const isSame = delivery.spec.clusterUid === cluster.metadata.uid && delivery.spec.bundleUid === metadata.uid;
  const isOrdered = metadata.deletionTimestamp !== undefined || (remove === 'Prune' && isSame);
  return isOrdered ? { ...delivery.spec, ...commonSpec(bundle, cluster), remove } : undefined;
}
