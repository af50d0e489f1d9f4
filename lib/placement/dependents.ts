import { LABEL } from '../api/names.ts';
import type { DeliverySpec } from '../api/types.ts';

/** Bounds the length of the selector that `onClusters` makes. */
export const CLUSTERS_PER_SELECTOR = 50;

/** A label selector for the Deliveries of these clusters, among which a Bundle's dependents are found. */
export function onClusters(names: readonly string[]): string {
  return `${LABEL.cluster} in (${names.join()})`;
}

/** The part of a Delivery's spec that decides the order of removals. */
export type DependencySpec = Pick<DeliverySpec, 'bundle' | 'needs' | 'remove' | 'report' | 'dependents'>;

/** A Bundle that is being orphaned, or has only ever reported, has no objects of ours that could need another's. */
function hasObjects({ remove, report }: DependencySpec): boolean {
  return remove !== 'Orphan' && (!report || report.enforced !== undefined);
}

/** The Deliveries that depend on `bundle`, directly or through others. In a cycle, its own is among them. */
function allDependents(bundle: string, neighbours: readonly DependencySpec[]): Set<DependencySpec> {
  const direct = (name: string): DependencySpec[] => neighbours.filter(({ needs }) => needs?.includes(name));
  const found = new Set(direct(bundle));
  for (const dependent of found) for (const next of direct(dependent.bundle)) found.add(next);
  return found;
}

/**
 * The Bundles that keep `bundle` on a cluster, given the Deliveries of its namespace there. Undefined if it may go.
 * Bundles that depend on each other go together, once all of them are to go and no other depends on them.
 */
export function dependentsOf(
  bundle: string,
  deliveries: readonly DependencySpec[],
  isClusterLeaving = false,
): DeliverySpec['dependents'] {
  const neighbours = deliveries.filter(hasObjects);
  const others = [...allDependents(bundle, neighbours)].filter((other) => other.bundle !== bundle);
  const isLeaving = ({ remove, dependents }: DependencySpec): boolean => isClusterLeaving || !!(remove ?? dependents);
  const isInCycle = (other: DependencySpec): boolean =>
    allDependents(other.bundle, neighbours)
      .values()
      .some((one) => one.bundle === bundle);
  if (others.every((other) => isLeaving(other) && isInCycle(other))) return undefined;
  const names = (some: readonly DependencySpec[]): string[] => some.map((other) => other.bundle).sort();
  return { staying: names(others.filter((other) => !isLeaving(other))), leaving: names(others.filter(isLeaving)) };
}
