import { bundleAt, clusterAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { expiries, expiryPatch, liftedPatch } from '../../lib/placement/suspensions.ts';

/**
 * Ends the suspensions whose time is up, and records the end of those that were lifted by hand. Each write makes a new
 * generation, and so another pass. Every Bundle of a cluster tries this at the same moment, so a conflict is expected,
 * and `nextExpiry` has the pass run again.
 */
export async function endExpiredSuspensions(
  hub: KubeClient,
  objects: readonly (Bundle | TargetCluster)[],
  now: number,
): Promise<void> {
  for (const object of objects) {
    const spec = expiryPatch(object.spec, now) ?? liftedPatch(object.spec, now);
    if (!spec) continue;
    const at = object.kind === 'Bundle' ? bundleAt(keyOfBundle(object)) : clusterAt(object.metadata.name);
    await hub.mergePatch(at, { spec }, object.metadata, { metadataOnly: true }).catch(ignoreCodes(404, 409));
  }
}

/** The Bundle, and the clusters on which it has a Delivery or may get one. */
export function suspendables(
  bundle: Bundle,
  fleet: readonly TargetCluster[],
  isConcerned: (cluster: TargetCluster) => boolean,
): (Bundle | TargetCluster)[] {
  return [bundle, ...fleet.filter((cluster) => cluster.spec.suspensions && isConcerned(cluster))];
}

export function nextExpiry(objects: readonly (Bundle | TargetCluster)[]): number | undefined {
  const times = objects.flatMap(({ spec }) => expiries(spec));
  return times.length > 0 ? Math.min(...times) : undefined;
}
