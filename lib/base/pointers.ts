import { isRecord } from './json.ts';

/** The unescaped tokens of an RFC 6901 JSON pointer: `/a~1b/0` gives `['a/b', '0']`. */
export function parsePointer(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((token) => token.replaceAll('~1', '/').replaceAll('~0', '~'));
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
  return valueAtPath(object, parsePointer(pointer));
}

function replaceAt(parent: unknown, [token, ...rest]: readonly string[], value: unknown): unknown {
  if (token === undefined) return value;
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
