import { digest, isRecord, toJson } from '../base/json.ts';
import { withValueAt } from '../base/pointers.ts';
import type { FieldSet, KubeObject, ManagedFields, Metadata } from './objects.ts';

export function isOurs({ manager, operation }: ManagedFields): boolean {
  return manager === FIELD_MANAGER && operation === 'Apply';
}

export function ourFields({ managedFields }: Metadata): FieldSet {
  return managedFields?.find(isOurs)?.fieldsV1 ?? {};
}

function isEmpty(value: object): boolean {
  for (const _ in value) return false;
  return true;
}

/** The part of `parent` that one element of a field set names. */
function select(parent: unknown, element: string): unknown {
  const name = element.slice(2);
  if (element.startsWith('f:')) return isRecord(parent) && Object.hasOwn(parent, name) ? parent[name] : undefined;
  if (!Array.isArray(parent) || element === '.') return undefined;
  if (element.startsWith('i:')) return parent[Number(name)];
  if (element.startsWith('v:')) return parent.find((item) => toJson(item) === toJson(JSON.parse(name)));
  const keys = Object.entries(JSON.parse(name));
  return parent.find(
    (item) => isRecord(item) && keys.every(([key, value]) => item[key] === value || item[key] === undefined),
  );
}

/** A map that was applied empty is owned, but what others put into it is not. */
function isOwnedWhole(value: unknown, others: readonly FieldSet[]): boolean {
  return !isRecord(value) || (!isEmpty(value) && others.every(isEmpty));
}

function stepTo(element: string): string {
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
    const child = select(value, element);
    if (child === undefined) continue;
    if (Array.isArray(value)) positions.push(value.indexOf(child));
    const inner = set[element] ?? {};
    const othersInner = others.flatMap((other) => other[element] ?? []);
    if (!isEmpty(inner)) collectLeaves(child, inner, othersInner, path + stepTo(element), leaves);
    else if (isOwnedWhole(child, othersInner)) leaves.set(path + stepTo(element), toJson(child));
  }
  if (positions.length > 1) {
    const sorted = positions.toSorted((a, b) => a - b);
    leaves.set(`${path} (order)`, positions.map((position) => sorted.indexOf(position)).join());
  }
}

/** The values of `object` at the fields of `set`, as JSON by path. `others` are the sets of the other managers. */
export function leavesOf(object: unknown, set: FieldSet, others: readonly FieldSet[] = []): Map<string, string> {
  const leaves = new Map<string, string>();
  collectLeaves(object, set, others, '', leaves);
  return leaves;
}

/** Changes when a value that we own is edited, removed or reordered, and with nothing else. */
export function fingerprintOf(live: KubeObject, ignored: readonly string[]): string {
  const object = ignored.reduce((rest, pointer) => withValueAt(rest, pointer, undefined), live);
  const others = (live.metadata.managedFields ?? []).flatMap((entry) => (isOurs(entry) ? [] : (entry.fieldsV1 ?? [])));
  return digest([...leavesOf(object, ourFields(live.metadata), others)].join('\n')).slice(0, 16);
}

/** The set of all that an object holds, for one that has no managedFields. */
export function allFieldsOf(value: unknown): FieldSet {
  return isRecord(value)
    ? Object.fromEntries(Object.entries(value).map(([key, child]) => [`f:${key}`, allFieldsOf(child)]))
    : {};
}

export function union(a: FieldSet, b: FieldSet): FieldSet {
  const elements = new Set([...Object.keys(a), ...Object.keys(b)]);
  return Object.fromEntries(elements.values().map((element) => [element, union(a[element] ?? {}, b[element] ?? {})]));
}

type Nesting = 'outside' | 'item' | 'struct in item';

function nestingBelow(nesting: Nesting, element: string): Nesting {
  if (element.startsWith('k:')) return 'item';
  return nesting === 'outside' ? nesting : 'struct in item';
}

/**
 * `set` without `taken`. A client-side write also owns what the server defaulted, such as a probe's timeouts, which
 * would keep a husk of the probe alive once we drop it. With `hasDefaults`, those are given up too; the values stay.
 */
export function difference(
  set: FieldSet,
  taken: FieldSet,
  hasDefaults: boolean,
  nesting: Nesting = 'outside',
): FieldSet {
  const rest = Object.entries(set).flatMap(([element, inner]): [string, FieldSet][] => {
    const takenInner = taken[element];
    if (!takenInner) {
      const isDefault = hasDefaults && nesting === 'struct in item' && element.startsWith('f:') && isEmpty(inner);
      return isDefault ? [] : [[element, inner]];
    }
    const remaining = difference(inner, takenInner, hasDefaults, nestingBelow(nesting, element));
    return Object.keys(remaining).some((key) => key !== '.') ? [[element, remaining]] : [];
  });
  return Object.fromEntries(rest);
}

export const FIELD_MANAGER = 'kubeferry';
