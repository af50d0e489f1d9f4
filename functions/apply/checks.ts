// What must hold before a pass may act on a Delivery.

import type { Cause } from '../../lib/api/reasons.ts';
import type { Bundle, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import type { IdentityVerdict } from '../../lib/clusters/identity.ts';
import type { Provenance } from '../../lib/inventory/inventory.ts';
import { isAhead } from '../../lib/inventory/provenance.ts';
import type { StoredInventory } from '../../lib/inventory/store.ts';
import { type Removal, removalFor } from '../../lib/placement/removal.ts';
import { isLeaving, isTargeted } from '../../lib/placement/select.ts';
import { capForStatus } from '../../lib/status/conditions.ts';
import type { Outcome } from './outcome.ts';

/** Says why the Delivery must not overwrite the target: the target has a later revision. */
export function checkTargetAhead(
  stored: StoredInventory | undefined,
  spec: DeliverySpec,
  next: Provenance,
): Cause | undefined {
  const reason = 'TargetAhead';
  const last = stored?.inventory?.provenance;
  if (!last || spec.report || spec.remove || !isAhead(last, next)) return undefined;
  const remedy = `push, or run kubeferry sync ${spec.bundle} --force to overwrite it`;
  const what =
    last.digest === next.digest
      ? 'later values of secret inputs than those'
      : `a revision ${last.revision} that is not`;
  return { reason, message: `the cluster has ${what} in the hub's history: ${remedy}` };
}

/** A cluster whose identity cannot be checked is delivered to, with a warning. */
export function withIdentityWarning(outcome: Outcome, { reason, message }: IdentityVerdict): Outcome {
  if (reason !== 'IdentityUnknown') return outcome;
  const warnings = capForStatus([message, ...(outcome.details?.warnings ?? [])]);
  return { ...outcome, details: { ...outcome.details, warnings } };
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
