import { currentCondition } from '../api/conditions.ts';
import type { BundleKey } from '../api/names.ts';
import { CONTROL_ANNOTATIONS } from '../api/names.ts';
import { bundleAt } from '../api/resources.ts';
import type { Bundle } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Metadata } from '../kube/objects.ts';
import { hasFinalizer } from '../status/observed.ts';
import { editBundle, readBundle, retryOnConflict } from './bundles.ts';
import { NoSuchBundle } from './errors.ts';

export interface DeleteRequest {
  /** A Bundle of the same name with another uid is not deleted. */
  readonly uid: string | undefined;
  /** Leave the Bundle's objects on every cluster. */
  readonly orphan?: boolean;
}

/** Starts a Bundle's deletion, and returns whether its objects will be orphaned. Does not wait for the finalizer. */
export async function deleteBundle(hub: KubeClient, key: BundleKey, { uid, orphan }: DeleteRequest): Promise<boolean> {
  const checkUid = (metadata: Metadata): void => {
    if (metadata.uid !== uid) throw new Error(`${key.bundle} has been replaced by another Bundle of that name`);
  };
  if (orphan)
    await editBundle(hub, key, ({ metadata }) => {
      checkUid(metadata);
      return { metadata: { annotations: { [CONTROL_ANNOTATIONS.orphan]: 'true' } } };
    });
  return retryOnConflict(async () => {
    const { metadata } = await readBundle(hub, key);
    checkUid(metadata);
    if (!metadata.deletionTimestamp) await hub.delete(bundleAt(key), metadata);
    return metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true';
  }).catch((error: unknown) => {
    // Once orphaned, a Bundle whose deletion was stuck may go before it is read again.
    if (orphan && error instanceof NoSuchBundle) return true;
    throw error;
  });
}

/** Why a deleted Bundle still exists, in words that follow "waiting for". */
export function describePendingDeletion(bundle: Bundle): string {
  const { name, deletionTimestamp, finalizers = [] } = bundle.metadata;
  if (deletionTimestamp && !hasFinalizer(bundle)) return `${name} to lose the finalizer ${finalizers.join(', ')}`;
  const applied = deletionTimestamp && currentCondition(bundle, 'Applied');
  return applied ? `${name} to go: ${applied.message}` : 'kubeferry to see the deletion';
}
