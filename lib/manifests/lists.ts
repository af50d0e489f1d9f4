import { isRecord, type JsonObject } from '../base/json.ts';
import { ParseError } from '../yaml/budget.ts';
import type { Parsed } from '../yaml/parse.ts';

interface Place {
  readonly line: number;
  /** Such as `.items[2].items[0]`; empty for the document itself. JSON gives no lines for items, so this places them. */
  readonly path: string;
}

export function faultIn({ line, path }: Place, cause: string): ParseError {
  return new ParseError(path ? `${path.slice(1)}: ${cause}` : cause, line);
}

/** kubectl takes anything with `items` for a list. A named object of another kind is delivered here, not dropped. */
function isList({ kind, items, metadata }: JsonObject): boolean {
  if (kind === 'List') return true;
  if (items === undefined || typeof kind !== 'string') return false;
  return kind.endsWith('List') || (Array.isArray(items) && !(isRecord(metadata) && metadata.name));
}

/** The API server leaves kind and apiVersion off the items of a typed list, such as a ConfigMapList. */
function itemOf(list: JsonObject, item: unknown): unknown {
  if (!isRecord(item) || item.kind || item.apiVersion) return item;
  return { ...item, apiVersion: list.apiVersion, kind: String(list.kind).replace(/List$/, '') };
}

/** The objects of a document: itself, or the items of a List at any depth. */
export function* entriesOf(
  { value, lines }: Parsed,
  place: Place = { line: 0, path: '' },
): Generator<Place & { readonly fields: JsonObject }> {
  if (value === null) return;
  if (!isRecord(value)) {
    throw faultIn(place, `expected a Kubernetes object, found ${Array.isArray(value) ? 'a list' : 'a single value'}`);
  }
  if (!isList(value)) return yield { ...place, fields: value };
  const items = value.items ?? [];
  if (!Array.isArray(items)) throw faultIn(place, 'items must be a list');
  for (const [index, item] of items.entries()) {
    const inner = { line: lines?.get(item) ?? place.line, path: `${place.path}.items[${index}]` };
    if (item !== null) yield* entriesOf({ value: itemOf(value, item), lines }, inner);
  }
}
