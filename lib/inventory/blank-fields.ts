// A fingerprint holds values, so it says nothing of a field that a manifest sets to `{}`, `[]`, `false`, `0` or `""`,
// which the API server stores empty or not at all. An entry lists those fields instead.
import { isRecord } from '../base/json.ts';
import { withValueAt } from '../base/pointers.ts';
import { childrenOf, type FieldPath, fieldAt, isBlank, othersFields, setAt } from '../kube/field-paths.ts';
import { ourFields, selectElement } from '../kube/managed-fields.ts';
import type { FieldSet, KubeObject } from '../kube/objects.ts';
import type { BlankField, Entry } from './inventory.ts';

/** The fields outside metadata that `manifest` leaves blank on purpose, and that `live` has no value for. */
export function blankFields(live: KubeObject, manifest: KubeObject, ignored: readonly string[]): BlankField[] {
  const search = (set: FieldSet, wanted: unknown, above: FieldPath): FieldPath[] =>
    childrenOf(set).flatMap(([element, inner]) => {
      const value = selectElement(wanted, element);
      if (element === 'f:metadata' || value === undefined || value === null) return [];
      return isBlank(value) ? [[...above, element]] : search(inner, value, [...above, element]);
    });
  const { status, ...wanted } = ignored.reduce((rest, pointer) => withValueAt(rest, pointer, undefined), manifest);
  return search(ourFields(live.metadata), wanted, []).flatMap((path): BlankField | [] => {
    const stored = fieldAt(live, path);
    if (stored === undefined) return { path };
    return isRecord(stored) && isBlank(stored) ? { path, isStored: true } : [];
  });
}

/** Whether a blank field has gone, or has been given a value as a whole. Single keys and items are added fields. */
export function hasBlankChanged({ blanks = [] }: Entry, live: KubeObject): boolean {
  return blanks.some(({ path, isStored }) => {
    const value = fieldAt(live, path);
    if (value === undefined) return isStored === true;
    if (isBlank(value)) return false;
    const owners = othersFields(live.metadata).flatMap((set) => setAt(set, path) ?? []);
    return owners.some((set) => Object.keys(set).length === 0);
  });
}
