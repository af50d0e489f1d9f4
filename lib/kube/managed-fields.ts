import { digest, isRecord, toJson } from '../base/json.ts';
import { withValueAt } from '../base/pointers.ts';
import type { FieldSet, KubeObject, ManagedFields, Metadata } from './objects.ts';

/** Whether a managedFields entry records kubeferry's own server-side apply. */
export function isOurApply({ manager, operation }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && operation === 'Apply';
}

export function ourFields({ managedFields }: Metadata): FieldSet {
  return managedFields?.find(isOurApply)?.fieldsV1 ?? {};
}

function isEmpty(value: object): boolean {
  for (const _ in value) return false;
  return true;
}

/**
 * The child of `parent` that a FieldsV1 element names: `f:` a field, and `i:`, `v:` or `k:` a list item by index, value
 * or key.
 */
export function selectElement(parent: unknown, element: string): unknown {
  const name = element.slice(2);
  if (element.startsWith('f:')) return isRecord(parent) && Object.hasOwn(parent, name) ? parent[name] : undefined;
  if (!Array.isArray(parent) || element === '.') return undefined;
  if (element.startsWith('i:')) return parent[Number(name)];
  if (element.startsWith('v:')) return parent.find((item) => toJson(item) === toJson(JSON.parse(name)));
  const keys = Object.entries(JSON.parse(name));
  const hasKey = (item: unknown): boolean => isRecord(item) && keys.every(([key, value]) => item[key] === value);
  // A manifest may leave out a part of the key that the server defaults. A port's protocol is then TCP.
  const mayHaveKey = (item: unknown): boolean =>
    isRecord(item) && keys.every(([key, value]) => (item[key] ?? (key === 'protocol' ? 'TCP' : value)) === value);
  return parent.find(hasKey) ?? parent.find(mayHaveKey);
}

/**
 * Whether a leaf of a field set owns all of `value`. A map that was applied empty is a leaf too, but its manager does
 * not own the keys that others add.
 */
function isOwnedAtomically(value: unknown, others: readonly FieldSet[]): boolean {
  return !isRecord(value) || (!isEmpty(value) && others.every(isEmpty));
}

function pathSegment(element: string): string {
  return element.startsWith('f:') ? `.${element.slice(2)}` : `[${element.slice(2)}]`;
}

function collectLeaves(
  value: unknown,
  set: FieldSet,
  others: readonly FieldSet[],
  path: string,
  leaves: Map<string, string>,
): void {
  const positions: number[] = [];
  for (const element in set) {
    const child = selectElement(value, element);
    if (child === undefined) continue;
    if (Array.isArray(value)) positions.push(value.indexOf(child));
    const inner = set[element] ?? {};
    const othersInner = others.flatMap((other) => other[element] ?? []);
    if (!isEmpty(inner)) collectLeaves(child, inner, othersInner, path + pathSegment(element), leaves);
    else if (isOwnedAtomically(child, othersInner)) leaves.set(path + pathSegment(element), toJson(child));
  }
  if (positions.length > 1) {
    const sorted = positions.toSorted((a, b) => a - b);
    leaves.set(`${path} (order)`, positions.map((position) => sorted.indexOf(position)).join());
  }
}

/** The values of `object` at the fields of `set`, as JSON by path. `others` are the sets of the other managers. */
export function fieldValues(object: unknown, set: FieldSet, others: readonly FieldSet[] = []): Map<string, string> {
  const leaves = new Map<string, string>();
  collectLeaves(object, set, others, '', leaves);
  return leaves;
}

/**
 * A digest of the values that kubeferry owns in `live`, without the `ignored` pointers. It changes only when one of
 * those values is edited, removed or reordered.
 */
export function fingerprintOf(live: KubeObject, ignored: readonly string[]): string {
  const object = ignored.reduce((rest, pointer) => withValueAt(rest, pointer, undefined), live);
  const others = (live.metadata.managedFields ?? []).flatMap((entry) =>
    isOurApply(entry) ? [] : (entry.fieldsV1 ?? []),
  );
  return digest([...fieldValues(object, ourFields(live.metadata), others)].join('\n')).slice(0, 16);
}

/** The field set of everything in `value`, for an object that has no managedFields. */
export function allFieldsOf(value: unknown): FieldSet {
  return isRecord(value)
    ? Object.fromEntries(Object.entries(value).map(([key, child]) => [`f:${key}`, allFieldsOf(child)]))
    : {};
}

export function unionFields(a: FieldSet, b: FieldSet): FieldSet {
  const elements = new Set([...Object.keys(a), ...Object.keys(b)]);
  return Object.fromEntries(
    elements.values().map((element) => [element, unionFields(a[element] ?? {}, b[element] ?? {})]),
  );
}

type Nesting = 'outside' | 'item' | 'struct in item';

function nestingBelow(nesting: Nesting, element: string): Nesting {
  if (element.startsWith('k:')) return 'item';
  return nesting === 'outside' ? nesting : 'struct in item';
}

/**
 * `set` without the fields of `removed`. A client-side write also owns the fields that the server defaulted, such as a
 * probe's timeouts, and those would keep an incomplete probe in place after a manifest drops it. With `hasDefaults`,
 * such sibling fields are removed from the set too. The object's values do not change.
 */
export function subtractFields(
  set: FieldSet,
  removed: FieldSet,
  hasDefaults: boolean,
  nesting: Nesting = 'outside',
): FieldSet {
  const rest = Object.entries(set).flatMap(([element, inner]): [string, FieldSet][] => {
    const removedInner = removed[element];
    if (!removedInner) {
      const isDefault = hasDefaults && nesting === 'struct in item' && element.startsWith('f:') && isEmpty(inner);
      return isDefault ? [] : [[element, inner]];
    }
    const remaining = subtractFields(inner, removedInner, hasDefaults, nestingBelow(nesting, element));
    return Object.keys(remaining).some((key) => key !== '.') ? [[element, remaining]] : [];
  });
  return Object.fromEntries(rest);
}

export const FIELD_MANAGER = 'kubeferry';
