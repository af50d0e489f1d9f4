// Turns the pointers of `ignore-fields`, which count list items as the manifest has them, into pointers that find the
// same items in a live object.
import { isRecord } from '../base/json.ts';
import {
  formatPointer,
  itemFields,
  keyToken,
  parsePointer,
  valueAt,
  valueAtPath,
  withValueAt,
} from '../base/pointers.ts';
import type { FieldSet, KubeObject, Metadata } from '../kube/objects.ts';

type Path = readonly string[];

/** For a list that has no merge key: the fields that usually tell its items apart. */
const USUAL_KEYS = ['name', 'id', 'key', 'host', 'path', 'type', 'flag'];
/** The server fills this part of a port's merge key in. */
const KEY_DEFAULTS = { protocol: 'TCP' };

/** The paths that `tokens` stands for in `value`, with each `*` replaced by every index or field name. */
function expand(value: unknown, [token, ...rest]: Path): Path[] {
  if (token === undefined) return [[]];
  const isContainer = Array.isArray(value) || isRecord(value);
  const names = token === '*' && isContainer ? Object.keys(value) : [token];
  return names.flatMap((name) => expand(valueAtPath(value, [name]), rest).map((path) => [name, ...path]));
}

/** Whether a pointer of `ignore-fields` names some field of the object. */
export function matchesField(object: KubeObject, pointer: string): boolean {
  return expand(object, parsePointer(pointer)).some((path) => valueAtPath(object, path) !== undefined);
}

/** To ignore every item of a list or every key of a map is to ignore all of it, with what others add. */
function withoutLastWildcards(path: Path): Path {
  return path.at(-1) === '*' ? withoutLastWildcards(path.slice(0, -1)) : path;
}

/** The fields of a list's merge key, as managedFields show them. */
function mergeKeyIn(sets: readonly FieldSet[]): string[] | undefined {
  const element = sets.flatMap(Object.keys).find((name) => name.startsWith('k:'));
  return element === undefined ? undefined : Object.keys(JSON.parse(element.slice(2)));
}

/** Names a list's item by its key. An item that has none, or whose key is itself ignored, is named by its index. */
function itemToken(
  list: readonly unknown[],
  index: string,
  mergeKey: readonly string[] | undefined,
  isIgnored: (field: string) => boolean,
): string {
  const item = valueAtPath(list, [index]);
  const tokenOf = (one: unknown, key: readonly string[]): string =>
    keyToken({ ...KEY_DEFAULTS, ...itemFields(one) }, key);
  const identifies = (key: readonly string[]): boolean => {
    const token = tokenOf(item, key);
    return token !== '' && !key.some(isIgnored) && list.filter((one) => tokenOf(one, key) === token).length === 1;
  };
  const key = [...(mergeKey ? [mergeKey] : []), ...USUAL_KEYS.map((field) => [field])].find(identifies);
  return key && item !== undefined ? tokenOf(item, key) : index;
}

/** The pointers with no `*`, and with list items named by key. `metadata` is the live object's. */
export function ignoredPointers(pointers: readonly string[], manifest: KubeObject, metadata: Metadata): string[] {
  if (pointers.length === 0) return [];
  const paths = pointers.flatMap((pointer) => expand(manifest, withoutLastWildcards(parsePointer(pointer))));
  const ignored = new Set(paths.map(formatPointer));
  const byKey = (path: Path): string => {
    let sets = (metadata.managedFields ?? []).flatMap(({ fieldsV1 }) => fieldsV1 ?? []);
    const tokens = path.map((token, depth) => {
      const above = path.slice(0, depth);
      const [parent, parentSets] = [valueAtPath(manifest, above), sets];
      sets = sets.flatMap((set) => (Array.isArray(parent) ? Object.values(set) : (set[`f:${token}`] ?? [])));
      const isIgnored = (field: string): boolean => ignored.has(formatPointer([...above, token, field]));
      return Array.isArray(parent) ? itemToken(parent, token, mergeKeyIn(parentSets), isIgnored) : token;
    });
    return formatPointer(tokens);
  };
  return [...new Set(paths.map(byKey))];
}

/** Gives `body` the value that `live` has at `pointer`. A list item that `live` lacks is new, and keeps the manifest's. */
export function withLiveValue(body: KubeObject, live: KubeObject, pointer: string): KubeObject {
  const tokens = parsePointer(pointer);
  const upTo = (length: number): string => formatPointer(tokens.slice(0, length));
  const isInNewItem = tokens.some(
    (_, depth) => Array.isArray(valueAt(body, upTo(depth))) && valueAt(live, upTo(depth + 1)) === undefined,
  );
  return isInNewItem ? body : withValueAt(body, pointer, valueAt(live, pointer));
}
