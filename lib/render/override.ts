import { applyPatch, type Operation, Pointer } from 'rfc6902';
import type { Override } from '../api/types.ts';
import { isRecord, toJson } from '../base/json.ts';
import { groupOf, type KubeObject, type ObjectRef } from '../kube/objects.ts';
import { mergePatch, OverrideError } from './override-merge.ts';

export type Overridden = { readonly object: KubeObject } | { readonly omit: true } | { readonly error: string };

type JsonPatch = NonNullable<Override['jsonPatch']>;

/** Each `copy` can double a manifest. An API server takes no larger request. */
const MAX_COPIED = 3 * 1024 * 1024;

/** The library skips these steps of a pointer, and would act on another field than the one named. */
const UNREACHABLE = new Set(['__proto__', 'constructor', 'prototype']);

export function overrideMatches({ target }: Override, ref: ObjectRef): boolean {
  return (
    (target.group === undefined || target.group === groupOf(ref.apiVersion)) &&
    (target.kind === undefined || target.kind === ref.kind) &&
    (target.namespace === undefined || target.namespace === (ref.namespace ?? '')) &&
    (target.name === undefined || target.name === ref.name)
  );
}

/** Follows own fields and list indexes only. The library also follows inherited ones, such as `/toString/x`. */
function valueAt(root: unknown, steps: readonly string[]): unknown {
  let value = root;
  for (const step of steps) {
    if (Array.isArray(value)) value = /^(0|[1-9]\d*)$/.test(step) ? value[Number(step)] : undefined;
    else value = isRecord(value) && Object.hasOwn(value, step) ? value[step] : undefined;
  }
  return value;
}

function stepsOf(pointer: string | undefined, name: string): string[] {
  if (!pointer?.startsWith('/')) throw new OverrideError(`${name} must start with /`);
  const steps = Pointer.fromJSON(pointer).tokens.slice(1);
  if (steps.some((step) => UNREACHABLE.has(step))) throw new OverrideError(`${name} names a reserved key; use patch`);
  return steps;
}

function add(document: unknown, path: string, value: unknown): void {
  const parent = valueAt(document, stepsOf(path, 'path').slice(0, -1));
  if (typeof parent !== 'object' || parent === null) throw new OverrideError('the parent of the path does not exist');
  const [failure] = applyPatch(document, [{ op: 'add', path, value }]);
  if (failure) throw new OverrideError('the list has no such position');
}

function existing(document: unknown, pointer: string | undefined, name: string): unknown {
  const value = valueAt(document, stepsOf(pointer, name));
  if (value === undefined) throw new OverrideError(`${name} does not exist`);
  return value;
}

/** Returns the size of what was copied. */
function applyOperation(document: unknown, { op, path, from, value }: JsonPatch[number]): number {
  if (op === 'move' || op === 'copy') {
    const moved = existing(document, from, 'from');
    if (op === 'move' && path.startsWith(`${from}/`)) throw new OverrideError('a value cannot move into itself');
    // RFC 6902 reads `path` after the removal.
    if (op === 'move') applyPatch(document, [{ op: 'remove', path: from ?? '' }]);
    add(document, path, moved);
    return toJson(moved).length;
  }
  if (op !== 'remove' && value === undefined) throw new OverrideError('value is missing');
  if (op === 'add') {
    add(document, path, value);
    return 0;
  }
  const present = existing(document, path, 'path');
  if (op !== 'test') applyPatch(document, [{ op, path, value } as Operation]);
  else if (toJson(present) !== toJson(value)) throw new OverrideError('the value differs');
  return 0;
}

function jsonPatch(object: KubeObject, operations: JsonPatch): unknown {
  const document = structuredClone(object);
  let copied = 0;
  for (const [index, operation] of operations.entries()) {
    try {
      copied += applyOperation(document, operation);
      if (copied > MAX_COPIED) throw new OverrideError('the patch copies more than 3 MiB');
    } catch (error) {
      if (!(error instanceof OverrideError)) throw error;
      throw new OverrideError(`jsonPatch[${index}] (${operation.op} ${operation.path}): ${error.message}`);
    }
  }
  return document;
}

function checked(object: unknown): KubeObject {
  for (const field of ['apiVersion', 'kind', 'metadata.name']) {
    const value = valueAt(object, field.split('.'));
    if (typeof value !== 'string' || value === '') throw new OverrideError(`the result has no ${field}`);
  }
  const { namespace, labels, annotations } = (object as KubeObject).metadata;
  if (typeof (namespace ?? '') !== 'string') throw new OverrideError('metadata.namespace must be a string');
  for (const [field, map] of Object.entries({ labels, annotations })) {
    const isValid = typeof map === 'string' || Object.values(map ?? {}).every((value) => typeof value === 'string');
    if (!isValid) throw new OverrideError(`each value of metadata.${field} must be a string`);
  }
  return object as KubeObject;
}

export function applyOverride(object: KubeObject, override: Override): Overridden {
  if (override.omit) return { omit: true };
  try {
    const patched = override.patch ? mergePatch(object, override.patch) : jsonPatch(object, override.jsonPatch ?? []);
    return { object: checked(patched) };
  } catch (error) {
    if (error instanceof OverrideError) return { error: error.message };
    throw error;
  }
}
