import { isRecord, type JsonObject } from '../base/json.ts';
import { ParseError } from '../yaml/budget.ts';
import type { ParsedDocument } from '../yaml/parse.ts';
import { needsDecrypting, SOPS_REFUSAL } from './sops.ts';

interface ItemPosition {
  readonly line: number;
  /** Such as `.items[2].items[0]`, or empty for the document itself. Errors quote it, since JSON items have no line. */
  readonly path: string;
}

export function itemError({ line, path }: ItemPosition, cause: string): ParseError {
  return new ParseError(path ? `${path.slice(1)}: ${cause}` : cause, line);
}

/**
 * kubectl treats anything with `items` as a list. Here, a named object whose kind does not end in List is an object.
 */
function isList({ kind, items, metadata }: JsonObject): boolean {
  if (kind === 'List') return true;
  if (items === undefined || typeof kind !== 'string') return false;
  return kind.endsWith('List') || (Array.isArray(items) && !(isRecord(metadata) && metadata.name));
}

/** The API server leaves kind and apiVersion off the items of a typed list, such as a ConfigMapList. */
function withListType(list: JsonObject, item: unknown): unknown {
  if (!isRecord(item) || item.kind || item.apiVersion) return item;
  return { ...item, apiVersion: list.apiVersion, kind: String(list.kind).replace(/List$/, '') };
}

/** The objects of a document: itself, or the items of a List at any depth. */
export function* flattenLists(
  { value, lines }: ParsedDocument,
  position: ItemPosition = { line: 0, path: '' },
): Generator<ItemPosition & { readonly fields: JsonObject }> {
  if (value === null) return;
  if (!isRecord(value)) {
    throw itemError(
      position,
      `expected a Kubernetes object, found ${Array.isArray(value) ? 'a list' : 'a single value'}`,
    );
  }
  if (needsDecrypting(value)) throw itemError(position, SOPS_REFUSAL);
  if (!isList(value)) return yield { ...position, fields: value };
  const items = value.items ?? [];
  if (!Array.isArray(items)) throw itemError(position, 'items must be a list');
  for (const [index, item] of items.entries()) {
    const inner = { line: lines?.get(item) ?? position.line, path: `${position.path}.items[${index}]` };
    if (item !== null) yield* flattenLists({ value: withListType(value, item), lines }, inner);
  }
}
