// Paths through an object in the terms of managedFields, which name a list item by its key and not by its index.
import { isRecord, type JsonObject } from '../base/json.ts';
import { isOurApply, selectElement } from './managed-fields.ts';
import type { FieldSet, Metadata } from './objects.ts';

/** The FieldsV1 elements that lead to a field or a list item, such as `f:spec`, `f:ports`, `k:{"port":80}`. */
export type FieldPath = readonly string[];

export function isItem(element: string): boolean {
  return element.startsWith('k:') || element.startsWith('v:');
}

export function fieldAt(value: unknown, path: FieldPath): unknown {
  return path.reduce(selectElement, value);
}

export function setAt(set: FieldSet | undefined, path: FieldPath): FieldSet | undefined {
  return path.reduce((inner, element) => inner?.[element], set);
}

/** The elements below a field set's root, each with its own set. */
export function childrenOf(set: FieldSet | undefined): [string, FieldSet][] {
  return Object.entries(set ?? {}).filter(([element]) => element !== '.');
}

/** The paths to the innermost fields of `set`. */
export function leavesOf(set: FieldSet | undefined, path: FieldPath = []): FieldPath[] {
  const children = childrenOf(set);
  return children.length === 0 ? [path] : children.flatMap(([element, inner]) => leavesOf(inner, [...path, element]));
}

/** The field sets of every manager but kubeferry's apply. */
export function othersFields({ managedFields = [] }: Metadata): FieldSet[] {
  return managedFields.flatMap((entry) => (isOurApply(entry) ? [] : (entry.fieldsV1 ?? [])));
}

/** Whether one of `sets` keeps the field at `path` alive. Owning a part of a list item does not keep the item. */
export function isHeldBy(sets: readonly FieldSet[], path: FieldPath): boolean {
  return sets.some((set) => {
    const inner = setAt(set, path);
    return inner !== undefined && (!isItem(path.at(-1) ?? '') || '.' in inner || childrenOf(inner).length === 0);
  });
}

/** Whether the API server may store `value` as no value at all. */
export function isBlank(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length === 0 : !value;
}

/** A copy of `value` with `field` at `path`, or with nothing there if `field` is undefined. The parent must exist. */
export function withFieldAt<T>(value: T, [element, ...rest]: FieldPath, field: unknown): T {
  if (element === undefined) return field as T;
  const child = selectElement(value, element);
  if (child === undefined && (rest.length > 0 || !isRecord(value))) return value;
  const replacement = withFieldAt(child, rest, field);
  const kept = replacement === undefined ? [] : [replacement];
  if (Array.isArray(value)) return value.toSpliced(value.indexOf(child), 1, ...kept) as T;
  const { [element.slice(2)]: _, ...fields } = value as JsonObject;
  return { ...fields, ...Object.fromEntries(kept.map((inner) => [element.slice(2), inner])) } as T;
}

export function withoutPath<T>(value: T, path: FieldPath): T {
  return withFieldAt(value, path, undefined);
}

function nameOfElement(element: string): string {
  if (!isItem(element)) return `.${element.slice(2)}`;
  const key: unknown = JSON.parse(element.slice(2));
  return `[${isRecord(key) ? Object.entries(key).map((pair) => pair.join('=')) : key}]`;
}

/** Such as `spec.containers[name=main].command`. The keys of list items are values, so the text must be masked. */
export function nameOfPath(path: FieldPath): string {
  return path.map(nameOfElement).join('').slice(1);
}
