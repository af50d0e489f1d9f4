// Every delete on a target goes through this file: `checkDeletable` first, then `deleteObject`.

import { DATA_LOSS_ANNOTATION } from '../../api/names.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isOwnedBy, parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import type { ApiError } from '../../kube/errors.ts';
import { groupKind, groupOf, type KubeObject, keyOf, nameOf, type ObjectRef, refOf } from '../../kube/objects.ts';
import { ABSENT, type Observed, observeOne } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import { CRD_KIND, crdNameOf } from '../../render/kinds.ts';
import type { Dependent } from '../pass/cascade.ts';
import type { Pass } from '../pass/pass.ts';
import { predictDelete } from '../pass/predictions.ts';
import { holdsData, isDataKind } from '../plan/data-kinds.ts';
import { type DeleteBlocker, whyKept } from '../plan/decide-prune.ts';
import { isUnanswered, serverCause } from '../plan/errors.ts';

/** Whether deleting the Namespace or CRD `container` deletes the entry's object. */
function contains(container: ObjectRef, entry: Entry): boolean {
  if (groupKind(container) === 'Namespace') return entry.namespace === container.name;
  return groupKind(container) === CRD_KIND && crdNameOf(entry) === container.name;
}

function isContainer(ref: ObjectRef): boolean {
  return ['Namespace', CRD_KIND].includes(groupKind(ref));
}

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

/** Whether this pass is itself about to delete the entry's object. Another Bundle's prune may never be finished. */
function isOurPrune({ inventory }: Pass, entry: Entry): boolean {
  return entry.state === 'leaving' && inventory.entries.get(keyOf(entry)) === entry;
}

function dataBlocker(subject: string): DeleteBlocker {
  return { reason: 'HoldsData', message: `${subject}, and it does not carry ${DATA_LOSS_ANNOTATION}: "true"` };
}

function unknownCascade(unreadable: ApiError): DeleteBlocker {
  const message = `kubeferry must be able to list what may be deleted with it: ${serverCause(unreadable)}`;
  return { reason: 'CascadeUnknown', message, isTemporary: true };
}

/** A Namespace or CRD is not deleted while a Bundle has an object in it. `container` is the object or a dependent. */
async function checkContents(pass: Pass, container: ObjectRef, subject: string): Promise<DeleteBlocker | undefined> {
  if (!isContainer(container)) return undefined;
  const contents = (await existingEntries(pass)).filter((entry) => contains(container, entry));
  const inside = contents.find((entry) => !isOurPrune(pass, entry)) ?? contents[0];
  if (!inside) {
    const { dependents, unreadable } = await pass.cascades.findContents(container);
    const kept = dependents.find((one) => isToStay(pass, one));
    if (kept) return { reason: 'HoldsObjects', message: `${subject} holds ${nameOf(kept.ref)}, which is to stay` };
    return unreadable && unknownCascade(unreadable);
  }
  const isTemporary = isOurPrune(pass, inside);
  const fate = isTemporary ? 'is yet to be pruned or handed over' : 'is to stay';
  return { reason: 'HoldsObjects', message: `${subject} holds ${nameOf(inside)}, which ${fate}`, isTemporary };
}

/** Whether a Bundle wants the dependent, or has kept it or would. One that this pass may prune anyway does not count. */
function isToStay(pass: Pass, { ref, metadata }: Dependent): boolean {
  const owner = parseOwner(metadata);
  if (!isOwnedBy(pass.key, owner)) return owner !== undefined && wasWrittenByUs(metadata);
  const entry = pass.inventory.entries.get(keyOf(ref));
  if (!entry) return owner.kept === true;
  return !isOurPrune(pass, entry) || whyKept(entry, metadata) !== undefined;
}

/** Checks what the garbage collector would delete along with the object. */
async function checkCascade(
  pass: Pass,
  object: KubeObject,
  allowsDataLoss: boolean,
): Promise<DeleteBlocker | undefined> {
  const { dependents, unreadable } = await pass.cascades.find(object);
  const data = allowsDataLoss ? undefined : dependents.find(({ ref }) => isDataKind(ref));
  if (data) return dataBlocker(`deleting it would also delete ${nameOf(data.ref)}, which it owns`);
  const staying = dependents.find((dependent) => isToStay(pass, dependent));
  if (staying) return { reason: 'HoldsObjects', message: `it owns ${nameOf(staying.ref)}, which is to stay` };
  for (const { ref } of dependents) {
    const blocker = await checkContents(pass, ref, `it owns ${nameOf(ref)}, and that`);
    if (blocker) return blocker;
  }
  // Operators make custom resources the owners of data. For a built-in kind, what could be read is taken to be all.
  if (!unreadable || allowsDataLoss || isBuiltInGroup(groupOf(object.apiVersion))) return undefined;
  return unknownCascade(unreadable);
}

/**
 * Rule 7: says why the object may not be deleted, whatever its policy. Undefined means that it may. `propagation` is that
 * of the delete to come.
 */
export async function checkDeletable(
  pass: Pass,
  object: KubeObject,
  allowsDataLoss: boolean,
  propagation?: 'Orphan',
): Promise<DeleteBlocker | undefined> {
  if (!allowsDataLoss && holdsData(object)) return dataBlocker('deleting it could lose data');
  const blocker =
    (await checkContents(pass, refOf(object), 'it')) ??
    (propagation === 'Orphan' ? undefined : await checkCascade(pass, object, allowsDataLoss));
  if (blocker || !(await pass.ownAccess.dependsOn(object))) return blocker;
  return { reason: 'OwnAccess', message: "it grants kubeferry's own access to the cluster" };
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
