import type { BundleKey } from '../../api/names.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, BundleSpec, Delivery, TargetCluster } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import { listSome, pluralize } from '../../base/words.ts';
import { type ClusterSelection, isTargeted, selectClusters } from '../../placement/select.ts';
import { tenantAccess } from '../../placement/tenants.ts';
import { NAMESPACE_HINT } from '../hints.ts';

/** How a new spec changes the clusters that a Bundle selects. */
export interface SelectionChange {
  /** Undefined for a tenant, who cannot see the fleet. */
  readonly selection?: ClusterSelection;
  /** The clusters that would stop being selected. For a tenant, those that might. */
  readonly dropped: readonly string[];
  /** The clusters that the targets match, but that do not list the Bundle's namespace as a tenant. */
  readonly closed?: readonly string[];
}

function selectionFields({ targets = {} }: BundleSpec): string {
  return toJson([targets.clusterSelector, targets.clusterNames, targets.count, targets.spreadBy]);
}

/** True if a field that selects clusters differs between the two specs. */
export function changesSelection(present: Bundle | undefined, next: Bundle): boolean {
  return present !== undefined && selectionFields(present.spec) !== selectionFields(next.spec);
}

/**
 * Whether a cluster might be deselected, for a tenant who cannot read clusters' labels. The cluster is known to stay
 * only if the new spec names it, or the selector cannot have narrowed.
 */
function mayDrop(cluster: string, { targets: before = {} }: BundleSpec, { targets: after = {} }: BundleSpec): boolean {
  if (after.count !== undefined && after.count < (before.count ?? Number.POSITIVE_INFINITY)) return true;
  if (after.clusterNames?.includes(cluster) || toJson(after.clusterSelector) === '{}') return false;
  return before.clusterNames?.includes(cluster) || toJson(before.clusterSelector) !== toJson(after.clusterSelector);
}

/** Selects clusters with the current spec and with the next one, and compares the results. */
export function compareSelections(
  present: Bundle | undefined,
  next: Bundle,
  fleet: readonly TargetCluster[] | undefined,
  deliveries: readonly Delivery[],
): SelectionChange {
  const current = new Set(deliveries.filter(({ spec }) => !spec.remove).map(({ spec }) => spec.cluster));
  if (!fleet)
    return { dropped: [...current].filter((cluster) => present && mayDrop(cluster, present.spec, next.spec)) };
  const { namespace, bundle: name } = keyOfBundle(next);
  const select = (bundle: Bundle | undefined): ClusterSelection =>
    selectClusters({ namespace, name, targets: bundle?.spec.targets, rollout: bundle?.spec.rollout }, fleet, current);
  const selection = select(next);
  const staying = new Set(selection.clusters);
  const leaving = select(present).clusters.filter((cluster) => !staying.has(cluster));
  const closed = fleet.filter((cluster) => isTargeted(next.spec.targets, cluster) && !tenantAccess(namespace, cluster));
  const nameOf = ({ metadata }: TargetCluster): string => metadata.name;
  return { selection, dropped: leaving.map(nameOf), closed: closed.map(nameOf) };
}

export function deselectRefusal({ spec }: Bundle, { dropped, selection }: SelectionChange): string {
  const fate = spec.targets?.onDeselect === 'Prune' ? 'deleted' : 'left unmanaged';
  const clusters = `${pluralize(dropped.length, 'cluster')} (${listSome(dropped, 8)})`;
  return `the new targets ${selection ? 'drop' : 'may drop'} ${clusters}, where the objects would be ${fate}; if that is meant, add --allow-deselect`;
}

export function selectionWarnings({ namespace }: BundleKey, { selection, closed = [] }: SelectionChange): string[] {
  if (!selection) return [];
  const nowhere =
    closed.length > 0
      ? `nothing is delivered, as the namespace ${namespace} is no tenant of ${listSome(closed)}; add it with kubeferry join --tenant, or leave out -n: ${NAMESPACE_HINT}`
      : 'no cluster matches the targets, so nothing is delivered until one does';
  return [...selection.missing, ...(selection.clusters.length === 0 ? [nowhere] : [])];
}
