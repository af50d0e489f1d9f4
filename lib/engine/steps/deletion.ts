import { DATA_LOSS_ANNOTATION } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { hasCode } from '../../kube/errors.ts';
import { groupKind, type KubeObject, keyOf, nameOf, refOf } from '../../kube/objects.ts';
import { ABSENT, observeOne, type Present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import { CRD_KIND, crdNameOf } from '../../render/kinds.ts';
import type { RenderError } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { ApplyError, isUnanswered } from '../plan/errors.ts';

export interface DeleteBlocker extends RenderError {
  /** It may fall away with no change to any Bundle. */
  readonly isPassing?: boolean;
}

interface DataKind {
  readonly holdsData?: (object: KubeObject) => boolean;
  /** Whether deleting the object would take the entry's object with it. */
  readonly contains?: (object: KubeObject, entry: Entry) => boolean;
}

/** Rule 7: the kinds whose deletion loses what no manifest can bring back. */
const DATA_KINDS: Readonly<Record<string, DataKind>> = {
  Namespace: { contains: ({ metadata }, entry) => entry.namespace === metadata.name },
  [CRD_KIND]: { contains: ({ metadata }, entry) => crdNameOf(entry) === metadata.name },
  PersistentVolume: {},
  PersistentVolumeClaim: {},
  'StatefulSet.apps': {
    holdsData: (object) => valueAt(object, '/spec/persistentVolumeClaimRetentionPolicy/whenDeleted') === 'Delete',
  },
};

/** The observed object has changed, so what was decided about it no longer holds. */
class ConflictError extends ApplyError {
  constructor() {
    super({ state: 'Pending', reason: 'Retrying', message: 'it changed while it was being written', retry: true });
  }
}

export function isConflict(error: unknown): boolean {
  return error instanceof ConflictError || hasCode(error, 409);
}

/** The whole of the object that was observed. */
export async function readObserved(pass: Pass, at: Location, live: Present): Promise<KubeObject> {
  const whole = live.object ?? (await pass.tenantClient.get(at));
  if (!whole || whole.metadata.resourceVersion !== live.metadata.resourceVersion) throw new ConflictError();
  return whole;
}

/** The objects that another Bundle has on the cluster, and those of this one that are not on their way out. */
async function staying({ ledger, live, neighbours }: Pass): Promise<Entry[]> {
  const own = [...ledger.entries].filter(([key]) => {
    const found = live.get(key);
    return found?.state === 'present' ? !found.metadata.deletionTimestamp : found?.state === 'unreadable';
  });
  const others = (await neighbours.entries()).filter(({ state, uid, stamp, unansweredUntil }) =>
    state === 'held' ? (uid ?? stamp ?? unansweredUntil) : state !== 'absent',
  );
  return [...others, ...own.map(([, entry]) => entry)];
}

/** Why the object may not be deleted, whatever the policy says. Every prune, withdrawal and recreate asks here first. */
export async function checkDeletable(
  pass: Pass,
  object: KubeObject,
  allowsDataLoss: boolean,
): Promise<DeleteBlocker | undefined> {
  const { holdsData, contains } = DATA_KINDS[groupKind(object)] ?? { holdsData: () => false };
  if (!allowsDataLoss && (holdsData?.(object) ?? true)) {
    return {
      reason: 'HoldsData',
      message: `deleting it could lose data, and it does not carry ${DATA_LOSS_ANNOTATION}: "true"`,
    };
  }
  const contents = contains ? (await staying(pass)).filter((entry) => contains(object, entry)) : [];
  // Another Bundle's object may be on its way out for ever: that Bundle may have gone.
  const isOnItsWay = (entry: Entry): boolean =>
    entry.state === 'leaving' && pass.ledger.entries.get(keyOf(entry)) === entry;
  const inside = contents.find((entry) => !isOnItsWay(entry)) ?? contents[0];
  if (inside) {
    const isPassing = isOnItsWay(inside);
    const fate = isPassing ? 'is yet to be pruned or handed over' : 'is to stay';
    return { reason: 'HoldsObjects', message: `it holds ${nameOf(inside)}, which ${fate}`, isPassing };
  }
  if (await pass.ownAccess.dependsOn(object))
    return { reason: 'OwnAccess', message: "it grants kubeferry's own access to the cluster" };
  return undefined;
}

/** Awaits a delete or a hand-over. One that gets no answer stays in the inventory as under way. */
export function disposal<T>(pass: Pass, key: string, request: Promise<T>): Promise<T> {
  return request.catch((error: unknown) => {
    if (isUnanswered(error)) pass.unanswered.add(key);
    throw error;
  });
}

/** Deletes the object as it was observed, and notes in the pass whether it has gone. */
export async function deleteObject(
  pass: Pass,
  at: Location,
  object: KubeObject,
  propagation?: 'Orphan',
): Promise<void> {
  const key = keyOf(refOf(object));
  await pass.ledger.intendDeletion([key]);
  const answer = await disposal(
    pass,
    key,
    pass.tenantClient.delete(at, object.metadata, { propagation, dryRun: pass.dryRun }),
  );
  // Some kinds answer with the object even when it has gone at once.
  pass.live.set(key, answer && !pass.dryRun ? await observeOne(pass.tenantClient, at) : ABSENT);
}
