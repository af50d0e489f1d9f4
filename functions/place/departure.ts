import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import { isOpenTo } from '../../lib/placement/tenants.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { commonSpec } from './assign.ts';

/**
 * Rule 7: only deleting a Bundle, or `onDeselect: Prune`, orders a removal. This gives the spec that orders it, or
 * undefined if the Delivery is just to be deleted, which leaves the cluster as it is.
 */
export function removalOf(
  bundle: Bundle,
  delivery: Delivery,
  cluster: TargetCluster | undefined,
): DeliverySpec | undefined {
  const { metadata, spec } = bundle;
  const isDone = delivery.spec.remove && delivery.status?.removed && isObserved(delivery);
  if (
    isDone ||
    !cluster ||
    !isOpenTo(metadata.namespace ?? '', cluster) ||
    spec.mode === 'Report' ||
    delivery.spec.report
  )
    return undefined;
  if (metadata.deletionTimestamp) {
    const remove = metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true' ? 'Orphan' : 'Prune';
    return { ...delivery.spec, ...commonSpec(bundle, cluster), remove };
  }
  // A cluster that has left and joined again, or a Bundle restored from YAML, has not "stopped matching".
  const isSame = delivery.spec.clusterUid === cluster.metadata.uid && delivery.spec.bundleUid === metadata.uid;
  return isSame && spec.targets?.onDeselect === 'Prune'
    ? { ...delivery.spec, ...commonSpec(bundle, cluster), remove: 'Prune' }
    : undefined;
}
