import type { AwaitedObject, Entry, Inventory } from '../../lib/inventory/inventory.ts';
import { keyOf } from '../../lib/kube/objects.ts';
import type { ObjectRequest } from '../../lib/kube/observe.ts';
import { CRDS, NAMESPACES } from '../../lib/kube/paths.ts';
import { locationOf } from '../../lib/render/kinds.ts';
import { specId, type WatchSpec } from './watch-set.ts';

/** Up to this many unmarked objects of a kind get a watch each. More share one on the whole kind. */
const FEW = 3;

/** One object that a Delivery's status rests on. */
export type WatchedObject = ObjectRequest & ({ readonly entry: Entry } | { readonly awaited: AwaitedObject });

export interface WatchGroup {
  readonly spec: WatchSpec;
  readonly interests: readonly WatchedObject[];
}

function isMarked(interest: WatchedObject): boolean {
  return 'entry' in interest && (interest.entry.uid !== undefined || interest.entry.state === 'intent');
}

/** The watch for each of a group of objects of one kind, which either all carry our label or all do not. */
function specsOf(
  group: readonly WatchedObject[],
  cluster: string,
  confined: ReadonlySet<string>,
): [WatchSpec, WatchedObject][] {
  const isSpread = group.some(({ at }) => at.namespace !== group[0]?.at.namespace);
  return group.map((interest) => {
    const { apiVersion, plural, namespace } = interest.at;
    const narrowed = confined.has(plural) ? namespace : undefined;
    if (isMarked(interest)) return [{ apiVersion, plural, namespace: narrowed, cluster }, interest];
    return [
      group.length <= FEW ? interest.at : { apiVersion, plural, namespace: isSpread ? narrowed : namespace },
      interest,
    ];
  });
}

/** Which watch shows each of an inventory's objects. `confined` names the resources that may only be watched by namespace. */
export function watchGroupsFor(inventory: Inventory, confined: ReadonlySet<string>): WatchGroup[] {
  const { entries, awaited = [], namespaces, awaitsKinds, key } = inventory;
  const interests: WatchedObject[] = [
    ...entries
      .filter(({ state, stamp, unansweredUntil }) => state !== 'held' || stamp || unansweredUntil)
      .map((entry) => ({ key: keyOf(entry), at: locationOf(entry, entry), entry })),
    ...awaited.map((one) => ({ key: keyOf(one), at: locationOf(one, one), awaited: one })),
  ];
  const groups = Map.groupBy(interests, (one) => `${one.at.apiVersion}/${one.at.plural} ${isMarked(one)}`);
  const pairs = [...groups.values()].flatMap((group) => specsOf(group, key.cluster, confined));
  const lookouts = [...Map.groupBy(pairs, ([spec]) => specId(spec)).values()].flatMap((same) =>
    same[0] ? { spec: same[0][0], interests: same.map(([, interest]) => interest) } : [],
  );
  const whole = [...(namespaces ? [NAMESPACES] : []), ...(awaitsKinds ? [CRDS] : [])];
  return [...lookouts, ...whole.map((spec) => ({ spec, interests: [] }))];
}
