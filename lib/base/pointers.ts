import { isRecord, type JsonObject } from './json.ts';

/** The unescaped tokens of an RFC 6901 JSON pointer: `/a~1b/0` gives `['a/b', '0']`. */
export function parsePointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function formatPointer(tokens: readonly string[]): string {
  return tokens.map((token) => `/${token.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

/** The fields that may identify a list item. An argument such as `--level=2` has the one field `flag`. */
export function itemFields(item: unknown): JsonObject {
  if (isRecord(item)) return item;
  return { flag: typeof item === 'string' ? /^(-[^=]+)=/.exec(item)?.[1] : undefined };
}

/**
 * The token that names a list item by its key and not by its index, such as `name=main` or `port=53&protocol=UDP`.
 * `valueAt` and `withValueAt` take such tokens. `valueAtPath`, which serves RFC 6902 patches, does not.
 */
export function keyToken(item: unknown, fields: readonly string[]): string {
  const values = itemFields(item);
  return String(
    new URLSearchParams(
      fields.flatMap((field): [string, string][] => (values[field] === undefined ? [] : [[field, `${values[field]}`]])),
    ),
  );
}

/** A manifest may leave out a part of a key that the server defaults, such as a port's protocol. */
function indexOfKey(list: readonly unknown[], token: string): number {
  const key = [...new URLSearchParams(token)];
  const countMatches = (item: unknown): number => {
    const values = itemFields(item);
    const given = key.filter(([field]) => values[field] !== undefined);
    return given.every(([field, value]) => `${values[field]}` === value) ? given.length : 0;
  };
  const whole = list.findIndex((item) => countMatches(item) === key.length);
  return whole >= 0 ? whole : list.findIndex((item) => countMatches(item) > 0);
}

function plainToken(parent: unknown, token: string): string {
  return Array.isArray(parent) && token.includes('=') ? String(indexOfKey(parent, token)) : token;
}

/** Follows only own fields and list indexes, never a property of JavaScript's such as `toString` or `length`. */
function childOf(value: unknown, token: string): unknown {
  const isContainer = Array.isArray(value) ? token !== 'length' : isRecord(value);
  return isContainer && Object.hasOwn(value as object, token) ? Reflect.get(value as object, token) : undefined;
}

/** The value that a parsed pointer names, or undefined if there is none. */
export function valueAtPath(object: unknown, tokens: readonly string[]): unknown {
  return tokens.reduce(childOf, object);
}

export function valueAt(object: unknown, pointer: string): unknown {
  return parsePointer(pointer).reduce((parent, token) => childOf(parent, plainToken(parent, token)), object);
}

function replaceAt(parent: unknown, [first, ...rest]: readonly string[], value: unknown): unknown {
  if (first === undefined) return value;
  const token = plainToken(parent, first);
  const child = childOf(parent, token);
  if (Array.isArray(parent))
    return child === undefined ? parent : parent.with(Number(token), replaceAt(child, rest, value));
  if (!isRecord(parent) || (child === undefined && (rest.length > 0 || value === undefined))) return parent;
  return { ...parent, [token]: replaceAt(child, rest, value) };
}

/**
 * Returns a copy of `object` with `value` at `pointer`. Nothing is set if the parent is missing. An undefined
 * `value` leaves the field out of the JSON.
 */
export function withValueAt<T>(object: T, pointer: string, value: unknown): T {
  return replaceAt(object, parsePointer(pointer), value) as T;
}
