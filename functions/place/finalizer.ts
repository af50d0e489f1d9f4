import { type BundleKey, FINALIZER, LABEL } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { deleteSecrets } from '../../lib/blobs/blobs.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoring } from '../../lib/kube/errors.ts';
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

export async function withFinalizer(hub: KubeClient, bundle: Bundle): Promise<Bundle> {
  if (hasFinalizer(bundle) || bundle.metadata.deletionTimestamp) return bundle;
  const { metadata } = await setFinalizers(hub, bundle, [...(bundle.metadata.finalizers ?? []), FINALIZER]);
  return { ...bundle, metadata };
}

/** Lets a deleted Bundle go, with its history and what was pushed for it. If our CRDs went instead, those stay for a restore. */
export async function release(hub: KubeClient, bundle: Bundle): Promise<void> {
  const { namespace, bundle: name } = keyOfBundle(bundle);
  if (!hasFinalizer(bundle)) return;
  const labelSelector = `${LABEL.bundle}=${name},${LABEL.holds} in (source,revision,revision-part)`;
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
    ignoring(404),
  );
}

/** For a Bundle that went without us. Nothing changes on any cluster. */
export async function dropAbandoned(hub: KubeClient, key: BundleKey, now: number): Promise<void> {
  for (const delivery of (await readDeliveries(hub, key)).values()) {
    if (isAbandoned(delivery.metadata.creationTimestamp, now)) await deleteDelivery(hub, delivery);
  }
}
