import { type BundleKey, GROUP } from '../../lib/api/names.ts';
import { BUNDLES, DELIVERIES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode } from '../../lib/kube/errors.ts';
import { CRDS, type Location, NAMESPACES } from '../../lib/kube/paths.ts';

/** Rule 7: when our CRDs or the Bundle's namespace are going, nobody asked for the Bundle's objects to go. */
export async function isBeingTornDown(hub: KubeClient, namespace: string): Promise<boolean> {
  const grounds: Location[] = [
    { ...NAMESPACES, name: namespace },
    ...[BUNDLES, DELIVERIES, TARGET_CLUSTERS].map(({ plural }) => ({ ...CRDS, name: `${plural}.${GROUP}` })),
  ];
  const found = await Promise.all(grounds.map((at) => hub.get(at, { metadataOnly: true })));
  return found.some((object) => !object || object.metadata.deletionTimestamp);
}

/** For `.catch`. A 404 that names no object means that our kinds have gone only if they have: a proxy may send one too. */
export function ifTornDown(hub: KubeClient, { namespace }: BundleKey): (error: unknown) => Promise<undefined> {
  return async (error) => {
    if (hasCode(error, 404) && (await isBeingTornDown(hub, namespace))) return undefined;
    throw error;
  };
}
