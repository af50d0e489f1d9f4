// Every delete on a target goes through this file: `checkDeletable` first, then `deleteObject`.
import { DATA_LOSS_ANNOTATION } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { groupKind, type KubeObject, keyOf, nameOf, refOf } from '../../kube/objects.ts';
import { ABSENT, type Observed, observeOne } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import { CRD_KIND, crdNameOf } from '../../render/kinds.ts';
import type { Pass } from '../pass/pass.ts';
import { predictDelete } from '../pass/predictions.ts';
import type { DeleteBlocker } from '../plan/decide-prune.ts';
import { isUnanswered } from '../plan/errors.ts';

interface DataKind {
  readonly holdsData?: (object: KubeObject) => boolean;
  /** Whether deleting the object would take the entry's object with it. */
  readonly contains?: (object: KubeObject, entry: Entry) => boolean;
}

/** The kinds whose deletion loses what no manifest can bring back. */
const DATA_KINDS: Readonly<Record<string, DataKind>> = {
  Namespace: { contains: ({ metadata }, entry) => entry.namespace === metadata.name },
  [CRD_KIND]: { contains: ({ metadata }, entry) => crdNameOf(entry) === metadata.name },
  PersistentVolume: {},
  PersistentVolumeClaim: {},
  'StatefulSet.apps': {
    holdsData: (object) => valueAt(object, '/spec/persistentVolumeClaimRetentionPolicy/whenDeleted') === 'Delete',
  },
};

/** The entries of all Bundles whose objects exist on the cluster, or may. */
async function existingEntries({ inventory, live, otherBundles }: Pass): Promise<Entry[]> {
  const own = [...inventory.entries].filter(([key]) => {
    const found = live.get(key);
    return found?.state === 'present' ? !found.metadata.deletionTimestamp : found?.state === 'unreadable';
  });
  const others = (await otherBundles.entries()).filter(({ state, uid, stamp, unansweredUntil }) =>
    state === 'held' ? (uid ?? stamp ?? unansweredUntil) : state !== 'absent',
  );
  return [...others, ...own.map(([, entry]) => entry)];
}

/** Rule 7: says why the object may not be deleted, whatever its policy. Undefined means that it may. */
export async function checkDeletable(
  pass: Pass,
  object: KubeObject,
  allowsDataLoss: boolean,
): Promise<DeleteBlocker | undefined> {
  const { holdsData, contains } = DATA_KINDS[groupKind(object)] ?? { holdsData: () => false };
  if (!allowsDataLoss && (holdsData?.(object) ?? true)) {
    const message = `deleting it could lose data, and it does not carry ${DATA_LOSS_ANNOTATION}: "true"`;
    return { reason: 'HoldsData', message };
  }
  const contents = contains ? (await existingEntries(pass)).filter((entry) => contains(object, entry)) : [];
  // Only our own prunes are waited for. Another Bundle may have been deleted with its prune unfinished.
  const isOurPrune = (entry: Entry): boolean =>
    entry.state === 'leaving' && pass.inventory.entries.get(keyOf(entry)) === entry;
  const inside = contents.find((entry) => !isOurPrune(entry)) ?? contents[0];
  if (inside) {
    const isTemporary = isOurPrune(inside);
    const fate = isTemporary ? 'is yet to be pruned or handed over' : 'is to stay';
    return { reason: 'HoldsObjects', message: `it holds ${nameOf(inside)}, which ${fate}`, isTemporary };
  }
  if (await pass.ownAccess.dependsOn(object))
    return { reason: 'OwnAccess', message: "it grants kubeferry's own access to the cluster" };
  return undefined;
}

/** Awaits a delete or a hand-over. If no answer comes, the inventory goes on listing the request as under way. */
export function trackDeletion<T>(pass: Pass, key: string, request: Promise<T>): Promise<T> {
  return request.catch((error: unknown) => {
    if (isUnanswered(error)) pass.inventory.deletionUnanswered(key);
    throw error;
  });
}

/** Deletes the object as it was observed. Gives what remains of it, which is `present` while it is terminating. */
export async function deleteObject(
  pass: Pass,
  at: Location,
  object: KubeObject,
  propagation?: 'Orphan',
): Promise<Observed> {
  const key = keyOf(refOf(object));
  await pass.inventory.intendDeletion([key]);
  const answer = await trackDeletion(pass, key, pass.tenantClient.delete(at, object.metadata, { propagation }));
  // Some kinds answer with the object even when it has gone at once.
  const remains = predictDelete(pass) ?? (answer ? await observeOne(pass.tenantClient, at) : ABSENT);
  pass.live.set(key, remains);
  return remains;
}
