// When a drop is large. `push` and place apply this to the manifests of two revisions, and apply to one cluster's objects.
import type { BundlePolicy } from '../api/types.ts';
import { pluralize } from '../base/words.ts';
import { groupKind, keyOf, type ObjectRef } from '../kube/objects.ts';

const DEFAULT_MAX_PRUNE = '25%';
/** Under a percentage, fewer objects than this are never too many. */
const FEWEST_TO_COUNT = 3;
const GENERATED_KINDS: readonly string[] = ['ConfigMap', 'Secret'];
/** kustomize's ten characters, a hexadecimal digest, or another mix of digits and letters that is no word. */
const HASH_SUFFIX = /-([b-df-hj-np-tv-z0-9]{10}|(?=[a-f]*\d)[0-9a-f]{5,64}|(?=[a-z]*\d+[a-z])[a-z0-9]{6,64})$/;

/** A drop in numbers. Objects whose prune has been approved are in none of them. */
export interface DropSize {
  /** How many objects there were before. */
  readonly had: number;
  /** How many of those are still wanted, under their own name or with a new hash suffix. */
  readonly remaining: number;
  /** How many would be deleted. Dropped objects that stay anyway are neither lost nor remaining. */
  readonly lost: number;
  /** A likely slip that the drop comes with, as a clause. Any loss is then large. */
  readonly slip?: string;
}

/** Says why a drop needs consent, as a clause for a message. Undefined if the drop needs none. */
export function whyLarge(
  { had, remaining, lost, slip }: DropSize,
  maxPrune: BundlePolicy['maxPrune'] = DEFAULT_MAX_PRUNE,
): string | undefined {
  if (lost === 0 || maxPrune === '100%') return undefined;
  const loss = `would delete ${lost} of ${pluralize(had, 'object')}`;
  if (slip) return `${loss}, and ${slip}`;
  if (remaining === 0) return lost === had ? loss : `${loss}, and drop the rest`;
  const isOver =
    typeof maxPrune === 'number'
      ? lost > maxPrune
      : lost >= FEWEST_TO_COUNT && lost * 100 > had * Number.parseInt(maxPrune, 10);
  return isOver ? `${loss}, over the limit of ${maxPrune}` : undefined;
}

function keyWithoutHash(ref: ObjectRef): string | undefined {
  const isHashed = GENERATED_KINDS.includes(groupKind(ref)) && HASH_SUFFIX.test(ref.name);
  return isHashed ? keyOf({ ...ref, name: ref.name.replace(HASH_SUFFIX, '') }) : undefined;
}

/** The dropped objects that an added one succeeds. Each added object succeeds at most one, in the same group. */
export function withSuccessor<Ref extends ObjectRef>(
  dropped: readonly Ref[],
  added: readonly ObjectRef[],
  groupOf: (ref: ObjectRef) => string | undefined,
): Set<Ref> {
  const successors = Map.groupBy(added, groupOf);
  successors.delete(undefined);
  return new Set(dropped.filter((ref) => successors.get(groupOf(ref))?.pop()));
}

/** The dropped ConfigMaps and Secrets that come back with another hash suffix. */
export function rehashed<Ref extends ObjectRef>(dropped: readonly Ref[], added: readonly ObjectRef[]): Set<Ref> {
  return withSuccessor(dropped, added, keyWithoutHash);
}
