/** Readers for the annotations whose values have structure. Each gives undefined for a value that is not well formed. */
import type { Dependency } from '../api/types.ts';
import { isRecord } from '../base/json.ts';
import { isPathSegment } from '../kube/paths.ts';

const MAX_DEPENDENCIES = 64;
const BUNDLE_NAME = /^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/;
const POINTER = /^\/(?!.*~(?![01]))/s;
const IDENTITY_POINTER = /^\/(apiVersion|kind|(metadata|\*)(\/(name|namespace|\*))?)?$/;

function parseList(text: string): unknown[] | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function isNonEmptyString(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

function isObjectRef(value: unknown): boolean {
  if (!isRecord(value)) return false;
  const { apiVersion, kind, namespace, name, ...unknownFields } = value;
  const hasValidType =
    isNonEmptyString(apiVersion) &&
    /^[^/]+(\/[^/]+)?$/.test(apiVersion) &&
    apiVersion.split('/').every(isPathSegment) &&
    isPathSegment(kind);
  const hasValidNamespace = namespace === undefined || namespace === '' || isPathSegment(namespace);
  return hasValidType && hasValidNamespace && isPathSegment(name) && Object.keys(unknownFields).length === 0;
}

function isDependency(value: unknown): value is Dependency {
  if (!isRecord(value)) return false;
  const { bundle, object, ready, ...unknownFields } = value;
  if (Object.keys(unknownFields).length > 0) return false;
  if (bundle === undefined)
    return isObjectRef(object) && (ready === undefined || (isNonEmptyString(ready) && ready.length <= 4096));
  return isNonEmptyString(bundle) && BUNDLE_NAME.test(bundle) && object === undefined && ready === undefined;
}

export function parseDependencies(text: string): Dependency[] | undefined {
  const list = parseList(text);
  return list?.every(isDependency) && list.length <= MAX_DEPENDENCIES ? list : undefined;
}

function isPointer(value: unknown): value is string {
  return isNonEmptyString(value) && POINTER.test(value) && !IDENTITY_POINTER.test(value);
}

/** A JSON list, or pointers separated by commas or white space. */
export function parsePointers(text: string): string[] | undefined {
  const list: unknown[] | undefined = text.trimStart().startsWith('[')
    ? parseList(text)
    : (text.match(/[^\s,]+/g) ?? []);
  return list?.every(isPointer) ? list : undefined;
}
