// What must hold before a pass may act on a Delivery.
import type { Cause } from '../../lib/api/reasons.ts';
import type { Bundle, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import type { Provenance } from '../../lib/inventory/inventory.ts';
import type { StoredInventory } from '../../lib/inventory/store.ts';
import { type Removal, removalFor } from '../../lib/placement/removal.ts';
import { isLeaving, isTargeted } from '../../lib/placement/select.ts';

export function provenanceOf({ history, revision, digest, latest, force }: DeliverySpec): Provenance {
  return { history, revision, digest, latest, force };
}

/** The target has had a revision that this hub does not know of, as after a restore of the hub from an old backup. */
function isAhead(target: Provenance, hub: Provenance): boolean {
  if (target.digest === hub.digest || (hub.force ?? '') > (target.force ?? '')) return false;
  return target.history !== hub.history || target.latest > hub.latest || target.revision === hub.revision;
}

/** Says why the Delivery must not overwrite the target: the target has a later revision, or a later inventory format. */
export function checkTargetAhead(stored: StoredInventory | undefined, spec: DeliverySpec): Cause | undefined {
  const reason = 'TargetAhead';
  if (stored?.isNewerFormat) return { reason, message: 'a later version of kubeferry wrote the inventory: upgrade' };
  const last = stored?.inventory?.provenance;
  if (!last || spec.report || spec.remove || !isAhead(last, provenanceOf(spec))) return undefined;
  const remedy = `push, or run kubeferry sync ${spec.bundle} --force to overwrite it`;
  return { reason, message: `the cluster has a revision ${last.revision} that is not in the hub's history: ${remedy}` };
}

/**
 * Checks `spec.remove` against the Bundle as it is now, since the order may be late, forged or overtaken. Gives the
 * removal to carry out, or undefined if the Bundle asks for none.
 */
export function checkRemoval(
  spec: DeliverySpec,
  bundle: Bundle | undefined,
  cluster: TargetCluster,
): Removal | undefined {
  if (!bundle) return undefined;
  const prunes = removalFor(bundle, spec, cluster) === 'Prune';
  if (bundle.metadata.deletionTimestamp || isLeaving(cluster)) return prunes ? spec.remove : 'Orphan';
  const { targets } = bundle.spec;
  const mayBeDeselected = !isTargeted(targets, cluster) || targets?.count !== undefined;
  return prunes && mayBeDeselected ? spec.remove : undefined;
}
