// An override's `patch`. It works like a strategic merge patch, but finds a list's merge key without a schema.
import { isRecord, type JsonObject } from '../base/json.ts';
import { OverrideError } from './override-error.ts';

/** Gives the key by which a list item is merged, or undefined if the item lacks that key. */
type MergeKey = (item: JsonObject) => string | undefined;

function byField(field: string): MergeKey {
  return (item) => (typeof item[field] === 'string' ? item[field] : undefined);
}

function byPort(item: JsonObject): string | undefined {
  const port = item.containerPort ?? item.port;
  return typeof port === 'number' ? `${port}/${typeof item.protocol === 'string' ? item.protocol : 'TCP'}` : undefined;
}

const BY_NAME = [byField('name')];

/**
 * Merge keys of the lists that are not merged by `name` alone. The first key that every item on both sides has is used.
 */
const MERGE_KEYS: ReadonlyMap<string, readonly MergeKey[]> = new Map([
  ['volumeMounts', [byField('mountPath'), byField('name')]],
  ['volumeDevices', [byField('devicePath'), byField('name')]],
  ['ports', [byField('name'), byPort]],
  ['hostAliases', [byField('ip')]],
  ['topologySpreadConstraints', [byField('topologyKey')]],
  ['volumeClaimTemplates', [(item) => (isRecord(item.metadata) ? byField('name')(item.metadata) : undefined)]],
  // A name does not identify an RBAC subject, and merging would keep access that the patch meant to remove.
  ['subjects', []],
]);

function directiveOf(patch: unknown, path: string): 'delete' | 'replace' | undefined {
  const directive = isRecord(patch) ? patch.$patch : undefined;
  if (directive === undefined || directive === 'delete' || directive === 'replace') return directive;
  throw new OverrideError(`$patch at ${path} must be delete or replace`);
}

function isReplaceDirective(item: unknown): boolean {
  return isRecord(item) && item.$patch === 'replace' && Object.keys(item).length === 1;
}

function mergeByKey(base: JsonObject[], patch: JsonObject[], mergeKey: MergeKey, path: string): unknown[] {
  const items = new Map<unknown, unknown>();
  const repeated = new Set<string | undefined>();
  for (const item of base) {
    const key = mergeKey(item);
    if (items.has(key)) repeated.add(key);
    items.set(key === undefined || items.has(key) ? Symbol() : key, item);
  }
  patch.forEach((item, index) => {
    const key = mergeKey(item);
    if (repeated.has(key)) throw new OverrideError(`${path}[${index}] matches more than one item; use jsonPatch`);
    if (item.$patch === 'delete') items.delete(key);
    else items.set(key, merge(items.get(key), item, '', `${path}[${index}]`));
  });
  return [...items.values()];
}

function mergeList(base: unknown, patch: unknown[], field: string, path: string): unknown[] {
  const items = patch.filter((item) => !isReplaceDirective(item));
  const baseItems: unknown[] = Array.isArray(base) && items.length === patch.length ? base : [];
  if (items.length > 0 && items.every(isRecord) && baseItems.every(isRecord)) {
    const keys = (MERGE_KEYS.get(field) ?? BY_NAME).filter((key) => items.every((item) => key(item) !== undefined));
    const mergeKey = keys.find((key) => baseItems.every((item) => key(item) !== undefined)) ?? keys[0];
    const isNew = baseItems.length === 0 && !items.some((item) => item.$patch === 'delete');
    if (mergeKey && !isNew) return mergeByKey(baseItems, items, mergeKey, path);
    // Replacing here would drop every other container because one name was forgotten.
    if (keys.length === 0 && baseItems.length > 0 && field.toLowerCase().endsWith('containers')) {
      throw new OverrideError(`each item of ${path} needs a name`);
    }
  }
  return items.map((item, index) => {
    if (directiveOf(item, path) === 'delete') throw new OverrideError(`${path}[${index}] names no item to delete`);
    return merge(undefined, item, '', `${path}[${index}]`);
  });
}

function merge(base: unknown, patch: unknown, field: string, path: string): unknown {
  if (Array.isArray(patch)) return mergeList(base, patch, field, path);
  if (!isRecord(patch)) return patch;
  const discardsBase = directiveOf(patch, path) === 'replace' || !isRecord(base);
  // A Map, so that `__proto__` is a key like any other.
  const fields = new Map(discardsBase ? [] : Object.entries(base));
  for (const [key, value] of Object.entries(patch)) {
    if (key === '$patch') continue;
    const childPath = path ? `${path}.${key}` : key;
    if (value === null || directiveOf(value, childPath) === 'delete') fields.delete(key);
    else fields.set(key, merge(fields.get(key), value, key, childPath));
  }
  return Object.fromEntries(fields);
}

/** Returns the patched object without modifying either argument. Unpatched parts are shared with `object`. */
export function mergePatch(object: JsonObject, patch: JsonObject): unknown {
  if (patch.$patch === 'delete') throw new OverrideError('to leave a manifest out, use omit');
  return merge(object, patch, '', '');
}
