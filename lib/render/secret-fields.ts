import { isRecord } from '../base/json.ts';
import { formatPointer, keyToken } from '../base/pointers.ts';
import { groupKind, type KubeObject } from '../kube/objects.ts';
import { hasTemplate, readsSecret } from './template.ts';

/** With more pointers than this, each is cut back to the field that holds it, so that the annotation stays small. */
const MOST_POINTERS = 64;
/** The owner mark covers the name and namespace, and a Secret's data is never shown. */
const IDENTITY = /^\/metadata\/name(space)?$/;
const SECRET_DATA = /^\/(data|stringData)(\/|$)/;

function hasPlainName(item: unknown): boolean {
  return isRecord(item) && typeof item.name === 'string' && !hasTemplate(item.name);
}

function findPaths(value: unknown, secretInputs: readonly string[]): string[][] {
  if (typeof value === 'string') return readsSecret(value, secretInputs) ? [[]] : [];
  if (typeof value !== 'object' || value === null) return [];
  const children = Object.entries(value).map(([key, child]) => ({ key, child, paths: findPaths(child, secretInputs) }));
  const secret = children.filter(({ paths }) => paths.length > 0);
  if (!Array.isArray(value)) return secret.flatMap(({ key, paths }) => paths.map((path) => [key, ...path]));
  // An item with no name of its own may move, so its whole list counts.
  const names = value.map((item) => (hasPlainName(item) ? keyToken(item, ['name']) : ''));
  const nameAt = (key: string): string => names[Number(key)] ?? '';
  const isNamed = (key: string): boolean =>
    names.indexOf(nameAt(key)) === names.lastIndexOf(nameAt(key)) && !!nameAt(key);
  if (!secret.every(({ key }) => isNamed(key))) return [[]];
  return secret.flatMap(({ key, paths }) => paths.map((path) => [nameAt(key), ...path]));
}

function shorten(paths: readonly string[][]): string[] {
  const pointers = [...new Set(paths.map(formatPointer))];
  const depth = Math.max(...paths.map((path) => path.length));
  return pointers.length > MOST_POINTERS && depth > 1
    ? shorten(paths.map((path) => path.slice(0, depth - 1)))
    : pointers;
}

/**
 * Pointers to the fields whose templates read a secret input. They come from the manifest as it is written, so they
 * say nothing of any value.
 */
export function secretFieldsOf(unfilled: KubeObject, secretInputs: readonly string[]): string[] {
  const isCovered = (pointer: string): boolean =>
    IDENTITY.test(pointer) || (groupKind(unfilled) === 'Secret' && SECRET_DATA.test(pointer));
  return shorten(findPaths(unfilled, secretInputs).filter((path) => !isCovered(formatPointer(path))));
}
