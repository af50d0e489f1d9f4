// An override's `patch`. It works like a strategic merge patch, but finds a list's merge key without a schema.
import { isRecord, type JsonObject } from '../base/json.ts';
import { OverrideError } from './override-error.ts';

/** Gives the key by which a list item is merged, or undefined if the item lacks that key. */
type Identify = (item: JsonObject) => string | undefined;

function by(field: string): Identify {
  return (item) => (typeof item[field] === 'string' ? item[field] : undefined);
}

function byPort(item: JsonObject): string | undefined {
  const port = item.containerPort ?? item.port;
  return typeof port === 'number' ? `${port}/${typeof item.protocol === 'string' ? item.protocol : 'TCP'}` : undefined;
}

const BY_NAME = [by('name')];

/** Lists whose items are not told apart by name alone. The first key that fits both sides is used. */
const LIST_KEYS: ReadonlyMap<string, readonly Identify[]> = new Map([
  ['volumeMounts', [by('mountPath'), by('name')]],
  ['volumeDevices', [by('devicePath'), by('name')]],
  ['ports', [by('name'), byPort]],
  ['hostAliases', [by('ip')]],
  ['topologySpreadConstraints', [by('topologyKey')]],
  ['volumeClaimTemplates', [(item) => (isRecord(item.metadata) ? by('name')(item.metadata) : undefined)]],
  // A subject's name is only part of what it is, and a merge would keep access that the patch meant to drop.
  ['subjects', []],
]);

function directiveOf(patch: unknown, path: string): 'delete' | 'replace' | undefined {
  const directive = isRecord(patch) ? patch.$patch : undefined;
  if (directive === undefined || directive === 'delete' || directive === 'replace') return directive;
  throw new OverrideError(`$patch at ${path} must be delete or replace`);
}

function isReplaceMark(item: unknown): boolean {
  return isRecord(item) && item.$patch === 'replace' && Object.keys(item).length === 1;
}

function mergeByKey(base: JsonObject[], patch: JsonObject[], identify: Identify, path: string): unknown[] {
  const items = new Map<unknown, unknown>();
  const repeated = new Set<string | undefined>();
  for (const item of base) {
    const key = identify(item);
    if (items.has(key)) repeated.add(key);
    items.set(key === undefined || items.has(key) ? Symbol() : key, item);
  }
  patch.forEach((item, index) => {
    const key = identify(item);
    if (repeated.has(key)) throw new OverrideError(`${path}[${index}] matches more than one item; use jsonPatch`);
    if (item.$patch === 'delete') items.delete(key);
    else items.set(key, merge(items.get(key), item, '', `${path}[${index}]`));
  });
  return [...items.values()];
}

function mergeList(base: unknown, patch: unknown[], field: string, path: string): unknown[] {
  const items = patch.filter((item) => !isReplaceMark(item));
  const old: unknown[] = Array.isArray(base) && items.length === patch.length ? base : [];
  if (items.length > 0 && items.every(isRecord) && old.every(isRecord)) {
    const keys = (LIST_KEYS.get(field) ?? BY_NAME).filter((key) => items.every((item) => key(item) !== undefined));
    const identify = keys.find((key) => old.every((item) => key(item) !== undefined)) ?? keys[0];
    const isNew = old.length === 0 && !items.some((item) => item.$patch === 'delete');
    if (identify && !isNew) return mergeByKey(old, items, identify, path);
    // Replacing here would drop every other container because one name was forgotten.
    if (keys.length === 0 && old.length > 0 && field.toLowerCase().endsWith('containers')) {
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
  const isFresh = directiveOf(patch, path) === 'replace' || !isRecord(base);
  // A Map, so that `__proto__` is a key like any other.
  const fields = new Map(isFresh ? [] : Object.entries(base));
  for (const [key, value] of Object.entries(patch)) {
    if (key === '$patch') continue;
    const at = path ? `${path}.${key}` : key;
    if (value === null || directiveOf(value, at) === 'delete') fields.delete(key);
    else fields.set(key, merge(fields.get(key), value, key, at));
  }
  return Object.fromEntries(fields);
}

/** Changes neither argument, and shares with `object` the parts that the patch leaves alone. */
export function mergePatch(object: JsonObject, patch: JsonObject): unknown {
  if (patch.$patch === 'delete') throw new OverrideError('to leave a manifest out, use omit');
  return merge(object, patch, '', '');
}
