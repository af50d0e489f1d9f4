// What the hub knows of each Bundle on each cluster. Nothing here dials a target.

import { bundleId, LABEL } from '../../api/names.ts';
import { BUNDLES, DELIVERIES, hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import type { Collection } from '../../kube/paths.ts';
import { readBundle, readFleet } from '../bundles.ts';
import { type ClusterDisplayState, clusterStates } from '../status/display-state.ts';
import { staleStatusWarning } from '../status/read.ts';
import { readHeartbeats } from '../status/watcher-health.ts';

export interface FleetScope {
  /** The namespace to read if the caller may not read all. */
  readonly namespace: string;
  /** Read that namespace alone. */
  readonly isNarrowed?: boolean;
  readonly cluster?: string;
  /** One Bundle of `namespace`. */
  readonly bundle?: string;
}

export interface Placed extends ClusterDisplayState {
  readonly bundle: Bundle;
  readonly delivery: Delivery;
}

export interface FleetState {
  /** Undefined for a tenant. */
  readonly fleet?: readonly TargetCluster[];
  readonly bundles: readonly Bundle[];
  readonly placed: readonly Placed[];
  readonly warnings: readonly string[];
}

/** The Bundles of every namespace that the caller may read, since a cluster is not well while a tenant's Bundle fails there. */
export async function readFleetState(hub: KubeClient, scope: FleetScope): Promise<FleetState> {
  const { namespace, isNarrowed, cluster, bundle: name } = scope;
  const list = async <T extends Bundle | Delivery>(of: Collection, labelSelector?: string): Promise<T[]> => {
    const all = isNarrowed ? undefined : await hub.list<T>(of, { labelSelector }).catch(ignoreCodes(403));
    return all ?? hub.list<T>({ ...of, namespace }, { labelSelector });
  };
  const [bundles, deliveries, fleet, leases] = await Promise.all([
    name ? Promise.all([readBundle(hub, { namespace, bundle: name })]) : list<Bundle>(BUNDLES),
    list<Delivery>(DELIVERIES, cluster && `${LABEL.cluster}=${cluster}`),
    readFleet(hub),
    readHeartbeats(hub),
  ]);
  const clusters = new Map(fleet?.map((one) => [one.metadata.name, one]));
  const byId = new Map(bundles.map((bundle) => [bundleId(keyOfBundle(bundle)), bundle]));
  const placed = deliveries.filter(hasCanonicalName).flatMap((delivery): Placed[] => {
    const bundle = byId.get(bundleId(keyOfDelivery(delivery)));
    if (!bundle || (fleet && !clusters.has(delivery.spec.cluster))) return [];
    return clusterStates(bundle, [delivery], clusters).map((state) => ({ ...state, bundle, delivery }));
  });
  const staleness = staleStatusWarning({ bundles, deliveries, leases }, Date.now());
  return { fleet, bundles, placed, warnings: staleness ? [staleness] : [] };
}
