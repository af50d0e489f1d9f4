// Finds, from managedFields, what people have added to a live object with kubectl.
import { withValueAt } from '../base/pointers.ts';
import { childrenOf, type FieldPath, fieldAt, isHeldBy, isItem, nameOfPath, setAt } from '../kube/field-paths.ts';
import { isOurApply, ourFields, unionFields } from '../kube/managed-fields.ts';
import type { FieldSet, KubeObject, ManagedFields, Metadata } from '../kube/objects.ts';
import { isKubectl } from '../manifests/field-managers.ts';
import type { Entry } from './inventory.ts';
import { parseOwner } from './marks.ts';

/** At any depth: labels and annotations, such as that of `kubectl rollout restart`, and finalizers. */
const METADATA = 'f:metadata';
/** People scale, suspend and pause in an emergency, and put in a CA that no manifest has. */
const SWITCHES = new Set(['f:replicas', 'f:suspend', 'f:paused', 'f:caBundle']);
const REPLICAS_PATH = ['f:spec', 'f:replicas'];
const KEYED_KINDS = new Set(['ConfigMap', 'Secret']);
const KEY_MAPS = new Set(['f:data', 'f:binaryData']);

export interface AddedField {
  readonly path: FieldPath;
  readonly name: string;
  /** It is never removed, whatever the kind of the object. */
  readonly stays: boolean;
}

/** Whether the manifest stands for the whole object, and not for a few fields of someone else's. */
export function isWhollyOurs(entry: Entry | undefined, metadata: Metadata): boolean {
  return Boolean((parseOwner(metadata) ?? entry)?.created || (entry?.isWhole && entry.uid === metadata.uid));
}

/** What was written through another subresource, such as a status or a debug container, no apply can remove. */
function isHandEdit(entry: ManagedFields): boolean {
  return isKubectl(entry) && (entry.subresource ?? 'scale') === 'scale';
}

/** Whether a person may have added a field. If not, the object need not be read to find out. */
export function hasHandEdits({ managedFields = [] }: Metadata): boolean {
  const leavesMetadata = (set: FieldSet | undefined): boolean =>
    childrenOf(set).some(
      ([element, inner]) => element !== METADATA && (childrenOf(inner).length === 0 || leavesMetadata(inner)),
    );
  return managedFields.some((entry) => isHandEdit(entry) && leavesMetadata(entry.fieldsV1));
}

function hasPartThatStays(set: FieldSet): boolean {
  return childrenOf(set).some(
    ([element, inner]) =>
      element === METADATA || SWITCHES.has(element) || (!isItem(element) && hasPartThatStays(inner)),
  );
}

/**
 * The outermost fields and list items outside metadata that kubectl alone has set, but for the `ignored` pointers. They
 * are those that `body` does not name, or without a body, those that the last apply did not.
 */
export function addedFields(live: KubeObject, ignored: readonly string[], body?: KubeObject): AddedField[] {
  if (!hasHandEdits(live.metadata)) return [];
  const entries = (live.metadata.managedFields ?? []).filter((entry) => !isOurApply(entry));
  const byHand = entries.filter(isHandEdit).reduce((all: FieldSet, one) => unionFields(all, one.fieldsV1 ?? {}), {});
  const others = entries.flatMap((entry) => (isHandEdit(entry) ? [] : (entry.fieldsV1 ?? [])));
  const compared = ignored.reduce((rest, pointer) => withValueAt(rest, pointer, undefined), live);
  const ours = ourFields(live.metadata);
  const isKey = ([top = '']: FieldPath): boolean =>
    live.apiVersion === 'v1' && KEYED_KINDS.has(live.kind) && KEY_MAPS.has(top);
  const isNamed = (path: FieldPath): boolean => (body ? fieldAt(body, path) : setAt(ours, path)) !== undefined;
  const isShared = (path: FieldPath): boolean =>
    isHeldBy(others, path) || fieldAt(compared, path) !== fieldAt(live, path);
  const isLeftOut = (path: FieldPath): boolean =>
    path[0] === 'f:status' || (path.at(-1) === METADATA && !isKey(path)) || fieldAt(compared, path) === undefined;
  const visit = (element: string, inner: FieldSet, path: FieldPath): AddedField[] => {
    if (isLeftOut(path)) return [];
    if (isNamed(path)) return search(inner, path);
    const added = { path, name: nameOfPath(path), stays: isKey(path) || SWITCHES.has(element) };
    // A list item goes whole or not at all.
    if (isItem(element)) return isShared(path) ? [] : [added];
    const isKeyMap = isKey(path) && path.length === 1;
    return isShared(path) || isKeyMap || hasPartThatStays(inner) ? search(inner, path) : [added];
  };
  const search = (set: FieldSet, above: FieldPath): AddedField[] =>
    childrenOf(set).flatMap(([element, inner]) => visit(element, inner, [...above, element]));
  return search(byHand, []);
}

/** The added fields of an entry's object, if that is wholly ours. */
export function addedTo(entry: Entry, live: KubeObject): AddedField[] {
  return isWhollyOurs(entry, live.metadata) ? addedFields(live, Object.keys(entry.shared ?? {})) : [];
}

/** The API server records no manager for a scale of replicas that have none, as when the manifest leaves them out. */
export function hasUnrecordedScale(live: KubeObject): boolean {
  if (live.apiVersion !== 'apps/v1' || (fieldAt(live, REPLICAS_PATH) ?? 1) === 1) return false;
  return !live.metadata.managedFields?.some(({ fieldsV1 }) => setAt(fieldsV1, REPLICAS_PATH));
}

/** The fields as an entry holds them in `added`. */
export function namesOf(added: readonly AddedField[]): string[] | undefined {
  return added.length > 0 ? added.map(({ name }) => name).sort() : undefined;
}
