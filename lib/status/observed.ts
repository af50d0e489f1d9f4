import { currentCondition } from '../api/conditions.ts';
import { CONTROL_ANNOTATIONS, FINALIZER } from '../api/names.ts';
import type { Bundle, Delivery, TargetCluster } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { clusterDigestOf } from '../placement/select.ts';
import { statusDigestOf } from './delivery.ts';

export function unreachableCause(cluster: TargetCluster): string | undefined {
  const reachable = currentCondition(cluster, 'Reachable');
  return reachable?.status === 'False' ? reachable.message : undefined;
}

/** All that place acts on in a Bundle's metadata. */
export function bundleHash({ metadata }: Pick<Bundle, 'metadata'>): string {
  const { uid, generation, deletionTimestamp, annotations = {} } = metadata;
  return digestOf([
    uid,
    generation,
    deletionTimestamp,
    annotations[CONTROL_ANNOTATIONS.orphan],
    annotations[CONTROL_ANNOTATIONS.sync],
    annotations[CONTROL_ANNOTATIONS.force],
  ]);
}

export function hasFinalizer({ metadata }: Pick<Bundle, 'metadata'>): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

export function clusterHash(cluster: TargetCluster): string {
  const { uid, deletionTimestamp } = cluster.metadata;
  return `${uid} ${deletionTimestamp} ${clusterDigestOf(cluster)} ${unreachableCause(cluster) === undefined}`;
}

export function deliveryHash(delivery: Delivery): string {
  return `${delivery.metadata.uid} ${delivery.metadata.generation} ${statusDigestOf(delivery)}`;
}

/**
 * Place stores this for the Bundle, the clusters that it targets and its Deliveries. The watcher works out the same from
 * its own view, so it needs no checkpoint to know whether place has seen everything.
 */
export function observedDigest(hashes: readonly string[]): string {
  return digest(hashes.toSorted().join('\n')).slice(0, 16);
}

/** A Delivery without a Bundle may be part of a restore that is under way, so it is given five minutes. */
export function isAbandoned(createdAt: string | undefined, now: number): boolean {
  return now - Date.parse(createdAt ?? '') > 5 * 60_000;
}
