// An override's `jsonPatch`: RFC 6902, with errors that quote no value and a bound on how much a patch may copy.
import type { Override } from '../api/types.ts';
import { isRecord, type JsonObject, toJson } from '../base/json.ts';
import { parsePointer, valueAtPath } from '../base/pointers.ts';
import { OverrideError } from './override-error.ts';

type PatchOperation = NonNullable<Override['jsonPatch']>[number];

/** Each `copy` can double a manifest. 3 MiB is the largest request that an API server accepts. */
const MAX_COPIED = 3 * 1024 * 1024;

/** Refused in a pointer, so that an assignment can never reach a prototype. */
const RESERVED_KEYS = new Set(['__proto__', 'constructor', 'prototype']);
const LIST_INDEX = /^(0|[1-9]\d*)$/;

/** What a pointer names: the value if there is one, and the container and key that hold it. */
interface PatchTarget {
  readonly parent: unknown;
  readonly key: string;
  readonly value: unknown;
}

function resolve(document: unknown, pointer: string | undefined, field: 'path' | 'from'): PatchTarget {
  if (!pointer?.startsWith('/')) throw new OverrideError(`${field} must start with /`);
  const tokens = parsePointer(pointer);
  if (tokens.some((token) => RESERVED_KEYS.has(token))) {
    throw new OverrideError(`${field} names a reserved key; use patch`);
  }
  const key = tokens.pop() ?? '';
  const parent = valueAtPath(document, tokens);
  return { parent, key, value: valueAtPath(parent, [key]) };
}

function resolveExisting(document: unknown, pointer: string | undefined, field: 'path' | 'from'): PatchTarget {
  const target = resolve(document, pointer, field);
  if (target.value === undefined) throw new OverrideError(`${field} does not exist`);
  return target;
}

/** Adds a copy of `value`, since a later operation may change it in place. */
function add({ parent, key }: PatchTarget, value: unknown): void {
  if (isRecord(parent)) {
    parent[key] = structuredClone(value);
    return;
  }
  if (!Array.isArray(parent)) throw new OverrideError('the parent of the path does not exist');
  const isPosition = key === '-' || (LIST_INDEX.test(key) && Number(key) <= parent.length);
  if (!isPosition) throw new OverrideError('the list has no such position');
  parent.splice(key === '-' ? parent.length : Number(key), 0, structuredClone(value));
}

function remove({ parent, key }: PatchTarget): void {
  if (Array.isArray(parent)) parent.splice(Number(key), 1);
  else delete (parent as JsonObject)[key];
}

/** Applies `move` or `copy` in place, and returns the length of the value as JSON. */
function transfer(document: unknown, { op, path, from }: PatchOperation): number {
  const source = resolveExisting(document, from, 'from');
  if (op === 'move' && path.startsWith(`${from}/`)) throw new OverrideError('a value cannot move into itself');
  // RFC 6902 resolves `path` after the removal.
  if (op === 'move') remove(source);
  add(resolve(document, path, 'path'), source.value);
  return toJson(source.value).length;
}

/** Applies `add`, `remove`, `replace` or `test` in place. */
function edit(document: unknown, { op, path, value }: PatchOperation): void {
  if (op !== 'remove' && value === undefined) throw new OverrideError('value is missing');
  const target = op === 'add' ? resolve(document, path, 'path') : resolveExisting(document, path, 'path');
  if (op === 'test' && toJson(target.value) !== toJson(value)) throw new OverrideError('the value differs');
  // In a map, `add` replaces the value and keeps the key's position.
  if (op === 'remove' || (op === 'replace' && Array.isArray(target.parent))) remove(target);
  if (op === 'add' || op === 'replace') add(target, value);
}

/** Returns a patched copy of `object`. Throws OverrideError, naming the first operation that fails. */
export function jsonPatch(object: JsonObject, operations: readonly PatchOperation[]): unknown {
  const document = structuredClone(object);
  let copied = 0;
  for (const [index, operation] of operations.entries()) {
    try {
      if (operation.op === 'move' || operation.op === 'copy') copied += transfer(document, operation);
      else edit(document, operation);
      if (copied > MAX_COPIED) throw new OverrideError('the patch copies more than 3 MiB');
    } catch (error) {
      if (!(error instanceof OverrideError)) throw error;
      throw new OverrideError(`jsonPatch[${index}] (${operation.op} ${operation.path}): ${error.message}`);
    }
  }
  return document;
}
