import { LABEL } from '../api/names.ts';
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle } from '../api/types.ts';
import { deleteSecrets } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import type { HasMetadata } from '../kube/objects.ts';
import { SECRETS } from '../kube/paths.ts';
import { originsOf } from './origin.ts';
import { PULL_LABEL, PULL_SECRETS, recordAt } from './record.ts';

/** Deletes what was pulled for origins that the spec no longer has. It makes no request unless status names one. */
export async function deleteDroppedPulls(hub: KubeClient, bundle: Bundle): Promise<void> {
  const key = keyOfBundle(bundle);
  const ids = originsOf(bundle.spec).map(({ id }) => id);
  const isDropped = ({ name }: { readonly name?: string }): boolean =>
    name?.slice(0, -16) === recordAt(key, '').name && !ids.includes(name.slice(-16));
  if (!bundle.status?.reads?.some(isDropped)) return;
  const labelSelector = `${LABEL.bundle}=${key.bundle},${PULL_SECRETS}`;
  const stored = await hub.list<HasMetadata>(
    { ...SECRETS, namespace: key.namespace },
    { labelSelector, metadataOnly: true },
  );
  await deleteSecrets(
    hub,
    stored.map(({ metadata }) => metadata).filter(({ labels }) => !ids.includes(labels?.[PULL_LABEL.origin] ?? '')),
  );
}
