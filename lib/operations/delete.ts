import { currentCondition } from '../api/conditions.ts';
import type { BundleKey } from '../api/names.ts';
import { CONTROL_ANNOTATIONS } from '../api/names.ts';
import { bundleAt } from '../api/resources.ts';
import type { Bundle, Delivery, Finding } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { isObserved } from '../status/delivery.ts';
import { hasFinalizer } from '../status/observed.ts';
import { editBundle, readBundle, retryOnConflict } from './bundles.ts';
import { NoSuchBundle } from './errors.ts';

export interface DeleteRequest {
  /** A Bundle of the same name with another uid is not deleted. */
  readonly uid: string | undefined;
  /** Leave the Bundle's objects on every cluster. */
  readonly orphan?: boolean;
}

export interface DeletionSummary {
  /** The clusters from which the Bundle's objects were pruned. */
  readonly pruned: readonly string[];
  /** The clusters that keep all of the objects. */
  readonly orphaned: readonly string[];
  /** The objects that pruning left in place. */
  readonly leftovers: readonly Finding[];
}

/** Starts a Bundle's deletion, and returns whether its objects will be orphaned. Does not wait for the finalizer. */
export async function deleteBundle(hub: KubeClient, key: BundleKey, { uid, orphan }: DeleteRequest): Promise<boolean> {
  if (orphan)
    await editBundle(hub, key, () => ({ metadata: { annotations: { [CONTROL_ANNOTATIONS.orphan]: 'true' } } }));
  return retryOnConflict(async () => {
    const { metadata } = await readBundle(hub, key);
    if (metadata.uid !== uid) throw new Error(`${key.bundle} has been replaced by another Bundle of that name`);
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

/** Tells what became of a deleted Bundle's objects, from the last version of each of its Deliveries. */
export function summarizeDeletion(deliveries: readonly Delivery[], isOrphaned: boolean): DeletionSummary {
  const isPruned = (delivery: Delivery): boolean =>
    !isOrphaned && delivery.spec.remove === 'Prune' && isObserved(delivery) && delivery.status?.removed === true;
  const clusterNames = (some: readonly Delivery[]): string[] => some.map(({ spec }) => spec.cluster).sort();
  const pruned = deliveries.filter(isPruned);
  return {
    pruned: clusterNames(pruned),
    orphaned: clusterNames(deliveries.filter((delivery) => !isPruned(delivery))),
    leftovers: pruned.flatMap(({ status }) => status?.leftovers ?? []),
  };
}
