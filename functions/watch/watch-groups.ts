import type { AwaitedObject, Entry, Inventory } from '../../lib/inventory/inventory.ts';
import { keyOf } from '../../lib/kube/objects.ts';
import type { ObjectRequest } from '../../lib/kube/observe.ts';
import { CRDS, NAMESPACES } from '../../lib/kube/paths.ts';
import { locationOf } from '../../lib/render/kinds.ts';
import { specId, type WatchSpec } from './watch-set.ts';

/** Up to this many objects of a kind that lack our label get a watch each. More share one on the whole kind. */
const MOST_SINGLE_WATCHES = 3;

/** One object that a Delivery's status depends on. */
export type WatchedObject = ObjectRequest & ({ readonly entry: Entry } | { readonly awaited: AwaitedObject });

export interface WatchGroup {
  readonly spec: WatchSpec;
  readonly objects: readonly WatchedObject[];
}

function hasOurLabel(watchedObject: WatchedObject): boolean {
  if (!('entry' in watchedObject)) return false;
  const { uid, state, isUnlabelled } = watchedObject.entry;
  return !isUnlabelled && (uid !== undefined || state === 'intent');
}

/** The watch for each of a group of objects of one kind, which either all carry our label or all do not. */
function assignWatches(
  group: readonly WatchedObject[],
  cluster: string,
  namespacedOnly: ReadonlySet<string>,
): [WatchSpec, WatchedObject][] {
  const isSpread = group.some(({ at }) => at.namespace !== group[0]?.at.namespace);
  return group.map((watchedObject) => {
    const { apiVersion, plural, namespace } = watchedObject.at;
    const narrowed = namespacedOnly.has(plural) ? namespace : undefined;
    if (hasOurLabel(watchedObject)) return [{ apiVersion, plural, namespace: narrowed, cluster }, watchedObject];
    return [
      group.length <= MOST_SINGLE_WATCHES
        ? watchedObject.at
        : { apiVersion, plural, namespace: isSpread ? narrowed : namespace },
      watchedObject,
    ];
  });
}

/** Which watch shows each of an inventory's objects. `namespacedOnly` names the resources that may only be watched by namespace. */
export function watchGroupsFor(inventory: Inventory, namespacedOnly: ReadonlySet<string>): WatchGroup[] {
  const { entries, awaited = [], namespaces, awaitsKinds, key } = inventory;
  const objects: WatchedObject[] = [
    ...entries
      .filter(({ state, stamp, unansweredUntil }) => state !== 'held' || stamp || unansweredUntil)
      .map((entry) => ({ key: keyOf(entry), at: locationOf(entry, entry), entry })),
    ...awaited.map((object) => ({ key: keyOf(object), at: locationOf(object, object), awaited: object })),
  ];
  const byKind = Map.groupBy(objects, (object) => `${object.at.apiVersion}/${object.at.plural} ${hasOurLabel(object)}`);
  const pairs = [...byKind.values()].flatMap((group) => assignWatches(group, key.cluster, namespacedOnly));
  const groups = [...Map.groupBy(pairs, ([spec]) => specId(spec)).values()].flatMap((same) =>
    same[0] ? { spec: same[0][0], objects: same.map(([, watchedObject]) => watchedObject) } : [],
  );
  const collections = [...(namespaces ? [NAMESPACES] : []), ...(awaitsKinds ? [CRDS] : [])];
  return [...groups, ...collections.map((spec) => ({ spec, objects: [] }))];
}
