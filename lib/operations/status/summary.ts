import { bundleId } from '../../api/names.ts';
import { hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import type { ClusterDisplayState, DisplayState } from './display-state.ts';
import { bundleState, clusterStates, worstFirst } from './display-state.ts';

export interface BundleOverview extends DisplayState {
  readonly bundle: Bundle;
  readonly clusters: readonly ClusterDisplayState[];
}

/** The state of each Bundle and of its clusters, worst first. */
export function summarizeBundles(
  bundles: readonly Bundle[],
  deliveries: readonly Delivery[],
  fleet: readonly TargetCluster[] = [],
): BundleOverview[] {
  const byName = new Map(fleet.map((cluster) => [cluster.metadata.name, cluster]));
  const byBundle = Map.groupBy(deliveries.filter(hasCanonicalName), (delivery) => bundleId(keyOfDelivery(delivery)));
  const idOf = (bundle: Bundle): string => bundleId(keyOfBundle(bundle));
  const rows = bundles.map((bundle): BundleOverview => {
    const clusters = clusterStates(bundle, byBundle.get(idOf(bundle)) ?? [], byName);
    const own = bundleState(bundle);
    const [worst] = clusters;
    // A Bundle's status is rolled up from its Deliveries and lags them, so a cluster that is not ready takes priority.
    const lags = own.state === 'Ready' && worst && worst.state !== 'Ready' && worst.state !== 'Deleting';
    return {
      bundle,
      clusters,
      ...(lags ? { state: worst.state, message: `${worst.cluster}: ${worst.message}` } : own),
    };
  });
  return rows.sort((a, b) => worstFirst(a, b) || (idOf(a.bundle) < idOf(b.bundle) ? -1 : 1));
}

/**
 * A Bundle with its summary, safe to show. Inline manifests and overrides are left out because they may hold a Secret's
 * values, and annotations because kubectl copies the whole spec into one.
 */
export function publicStatus({ bundle, state, message, clusters }: BundleOverview): object {
  const { sources, overrides, ...spec } = bundle.spec;
  const { managedFields, annotations, ...metadata } = bundle.metadata;
  return { ...bundle, metadata, spec, summary: { state, message, clusters } };
}
