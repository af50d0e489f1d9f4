import { CONTROL_ANNOTATIONS } from '../api/names.ts';
import type { Bundle, DeliverySpec, TargetCluster } from '../api/types.ts';
import { isLeaving } from './select.ts';

export type Removal = NonNullable<DeliverySpec['remove']>;

/** After Report mode, a Delivery that was enforced before goes on reporting until its turn, and its objects are ours. */
export function onlyReports({ mode }: Bundle['spec'], delivery: DeliverySpec | undefined): boolean {
  return mode === 'Report' || (delivery?.report !== undefined && delivery.report.enforced === undefined);
}

/**
 * Rule 7: what becomes of a Bundle's objects on a cluster that the Bundle leaves. Only deleting the Bundle,
 * `leave --prune` or `onDeselect: Prune` prunes them. place orders a removal by this, apply checks the order by it, and
 * diff predicts by it.
 */
export function removalFor(
  { metadata, spec }: Bundle,
  delivery: DeliverySpec | undefined,
  cluster?: TargetCluster,
): Removal {
  if (onlyReports(spec, delivery)) return 'Orphan';
  if (!metadata.deletionTimestamp && !isLeaving(cluster)) return spec.targets?.onDeselect ?? 'Orphan';
  return metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true' ? 'Orphan' : 'Prune';
}
