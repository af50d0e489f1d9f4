import { type BundleKey, FINALIZER, LABEL } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { deleteSecrets } from '../../lib/blobs/blobs.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import { hasFinalizer, isAbandoned } from '../../lib/status/observed.ts';
import { deleteDelivery, readDeliveries } from './deliveries.ts';
import { isBeingTornDown } from './teardown.ts';

function setFinalizers(hub: KubeClient, bundle: Bundle, finalizers: readonly string[]): Promise<HasMetadata> {
  return hub.mergePatch(bundleAt(keyOfBundle(bundle)), { metadata: { finalizers } }, bundle.metadata, {
    metadataOnly: true,
  });
}

export async function addFinalizer(hub: KubeClient, bundle: Bundle): Promise<Bundle> {
  if (hasFinalizer(bundle) || bundle.metadata.deletionTimestamp) return bundle;
  const { metadata } = await setFinalizers(hub, bundle, [...(bundle.metadata.finalizers ?? []), FINALIZER]);
  return { ...bundle, metadata };
}

/**
 * Deletes a deleted Bundle's revisions and pushed sources, and removes our finalizer. If the Bundle is going only
 * because our CRDs or its namespace are, those Secrets are kept for a restore.
 */
export async function finalize(hub: KubeClient, bundle: Bundle): Promise<void> {
  const { namespace, bundle: name } = keyOfBundle(bundle);
  if (!hasFinalizer(bundle)) return;
  const labelSelector = `${LABEL.bundle}=${name},${LABEL.holds} in (source,revision,revision-part,rotation,pull,pull-part,rendering,render-result)`;
  const [secrets, isTornDown] = await Promise.all([
    hub.list<HasMetadata>({ ...SECRETS, namespace }, { labelSelector, metadataOnly: true }),
    isBeingTornDown(hub, namespace),
  ]);
  if (!isTornDown)
    await deleteSecrets(
      hub,
      secrets.map(({ metadata }) => metadata),
    );
  await setFinalizers(hub, bundle, bundle.metadata.finalizers?.filter((other) => other !== FINALIZER) ?? []).catch(
    ignoreCodes(404),
  );
}

/** For the Deliveries of a Bundle that was deleted without our finalizer. Their objects stay on the targets. */
export async function deleteAbandonedDeliveries(hub: KubeClient, key: BundleKey, now: number): Promise<void> {
  for (const delivery of (await readDeliveries(hub, key)).values()) {
    if (isAbandoned(delivery.metadata.creationTimestamp, now)) await deleteDelivery(hub, delivery);
  }
}
