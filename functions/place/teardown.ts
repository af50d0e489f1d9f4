import { type BundleKey, GROUP } from '../../lib/api/names.ts';
import { BUNDLES, DELIVERIES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode } from '../../lib/kube/errors.ts';
import { CRDS, type Location, NAMESPACES } from '../../lib/kube/paths.ts';

/**
 * Whether the Bundle's namespace or one of our CRDs is deleted or being deleted. Kubernetes then deletes the Bundle
 * too, but nobody asked for its objects to be removed from the targets (rule 7).
 */
export async function isBeingTornDown(hub: KubeClient, namespace: string): Promise<boolean> {
  const required: Location[] = [
    { ...NAMESPACES, name: namespace },
    ...[BUNDLES, DELIVERIES, TARGET_CLUSTERS].map(({ plural }) => ({ ...CRDS, name: `${plural}.${GROUP}` })),
  ];
  const found = await Promise.all(required.map((at) => hub.get(at, { metadataOnly: true })));
  return found.some((object) => !object || object.metadata.deletionTimestamp);
}

/**
 * For `.catch`: turns a 404 for a whole resource into undefined, but only after checking that a teardown explains it.
 * A proxy may send such a 404 too, and it must not pass for an empty list.
 */
export function ifTornDown(hub: KubeClient, { namespace }: BundleKey): (error: unknown) => Promise<undefined> {
  return async (error) => {
    if (hasCode(error, 404) && (await isBeingTornDown(hub, namespace))) return undefined;
    throw error;
  };
}
