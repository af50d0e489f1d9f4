import type { Lease } from '../../api/heartbeat.ts';
import { LABEL } from '../../api/names.ts';
import { BUNDLES, DELIVERIES } from '../../api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../api/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { nameSelector } from '../../kube/paths.ts';
import { readFleet } from '../bundles.ts';
import { NoSuchBundle } from '../errors.ts';
import { readHeartbeats, watcherWarning } from './watcher-health.ts';

export interface StatusScope {
  /** Without it, every namespace. */
  readonly namespace?: string;
  /** Without it, every Bundle. */
  readonly name?: string;
}

/** The hub's objects from which status is worked out. A tenant may not list `fleet` or `leases`. */
export interface StatusObjects {
  readonly bundles: Bundle[];
  readonly deliveries: Delivery[];
  readonly fleet?: TargetCluster[];
  readonly leases?: Lease[];
}

/** The collections and selectors with which to list or watch a scope. */
export function statusQueries({ namespace, name }: StatusScope) {
  return {
    bundles: [{ ...BUNDLES, namespace }, { fieldSelector: name && nameSelector(name) }],
    deliveries: [{ ...DELIVERIES, namespace }, { labelSelector: name && `${LABEL.bundle}=${name}` }],
  } as const;
}

/** Throws NoSuchBundle if the scope names a namespace and a Bundle that is not in it. */
export async function readStatus(hub: KubeClient, scope: StatusScope): Promise<StatusObjects> {
  const { namespace, name } = scope;
  const queries = statusQueries(scope);
  const [bundles, deliveries, fleet, leases] = await Promise.all([
    hub.list<Bundle>(...queries.bundles),
    hub.list<Delivery>(...queries.deliveries),
    readFleet(hub),
    readHeartbeats(hub),
  ]);
  if (namespace && name && bundles.length === 0) throw new NoSuchBundle({ namespace, bundle: name });
  return { bundles, deliveries, fleet, leases };
}

/** A warning if a watch shard has stopped, since statuses are then no longer kept current. */
export function staleStatusWarning({ leases }: StatusObjects, now: number): string | undefined {
  const silence = watcherWarning(leases, now);
  return silence && `this status may be out of date, as ${silence}`;
}
