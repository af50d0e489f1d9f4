// The API server does not show the result of an apply that it refuses. This file works that result out from the live
// object's managedFields, so that variants of it can be tried as dry runs. What it builds is never stored.
import { isRecord, type JsonObject, toJson } from '../../base/json.ts';
import { type FieldPath, isItem, othersFields } from '../../kube/field-paths.ts';
import { ourFields, selectElement } from '../../kube/managed-fields.ts';
import type { FieldSet, KubeObject } from '../../kube/objects.ts';

export interface Merged {
  readonly object: KubeObject;
  /** The outermost fields and list items that the apply leaves in place although its body does not name them. */
  readonly unnamed: readonly FieldPath[];
  /** Fields with no manager in a map that is owned as a whole. They are left out, as if the map were atomic. */
  readonly replaced: readonly FieldPath[];
}

interface Position {
  readonly path: FieldPath;
  readonly ours: FieldSet | undefined;
  readonly others: readonly FieldSet[];
}

function below({ path, ours, others }: Position, element: string): Position {
  return { path: [...path, element], ours: ours?.[element], others: others.flatMap((set) => set[element] ?? []) };
}

function ownedElements({ ours = {}, others }: Position): string[] {
  return [...new Set([ours, ...others].flatMap(Object.keys))];
}

class Merger {
  readonly unnamed: FieldPath[] = [];
  readonly replaced: FieldPath[] = [];

  merge(live: unknown, body: unknown, at: Position): unknown {
    if (Array.isArray(live) && Array.isArray(body)) return this.#mergeList(live, body, at);
    if (!isRecord(live) || !isRecord(body)) return body;
    const isAtomic = (at.ours !== undefined || at.others.length > 0) && ownedElements(at).length === 0;
    if (!isAtomic) return this.#mergeFields(live, body, at);
    const missing = Object.keys(live).filter((field) => body[field] === undefined);
    this.replaced.push(...missing.map((field) => [...at.path, `f:${field}`]));
    return body;
  }

  #mergeFields(live: JsonObject, body: JsonObject, at: Position): JsonObject {
    const fields = [...new Set([...Object.keys(live), ...Object.keys(body)])].map((field) => {
      const element = `f:${field}`;
      const [was, wanted] = [selectElement(live, element), selectElement(body, element)];
      return [field, this.#mergeChild(was, wanted, below(at, element))] as const;
    });
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
  }

  /** A list in which no manager owns single items is atomic. */
  #mergeList(live: readonly unknown[], body: readonly unknown[], at: Position): readonly unknown[] {
    const merged = [...body];
    for (const element of ownedElements(at).filter(isItem)) {
      const [was, wanted] = [selectElement(live, element), selectElement(body, element)];
      const item = this.#mergeChild(was, wanted, below(at, element));
      if (wanted !== undefined && body.includes(wanted)) merged[body.indexOf(wanted)] = item;
      else if (item !== undefined) merged.push(item);
    }
    return merged;
  }

  #mergeChild(live: unknown, body: unknown, at: Position): unknown {
    if (body !== undefined) return this.merge(live, body, at);
    if (live === undefined || (at.ours && at.others.length === 0)) return undefined;
    this.unnamed.push(at.path);
    // Of a field that we drop and others share, only their part stays.
    const isShared = at.ours && at.others.some((set) => Object.keys(set).length > 0);
    return isShared ? new Merger().merge(live, emptyLike(live, at.path), at) : live;
  }
}

/** An empty list or map. A list item keeps its keys, which stay for as long as the item does. */
function emptyLike(value: unknown, path: FieldPath): unknown {
  const element = path.at(-1) ?? '';
  if (element.startsWith('k:')) return JSON.parse(element.slice(2));
  return Array.isArray(value) ? [] : {};
}

/** What a forced apply of `body` would make of `live`, before defaulting and validation. */
export function mergeApply(live: KubeObject, body: KubeObject): Merged {
  const others = othersFields(live.metadata);
  const merger = new Merger();
  const object = merger.merge(live, body, { path: [], ours: ourFields(live.metadata), others }) as KubeObject;
  const isContent = ([top]: FieldPath): boolean => top !== 'f:metadata' && top !== 'f:status';
  return { object, unnamed: merger.unnamed.filter(isContent), replaced: merger.replaced.filter(isContent) };
}

/** The JSON merge patch that turns `before` into `after`. */
export function mergePatchBetween(before: JsonObject, after: JsonObject): JsonObject {
  const changes = [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((field) => {
    const [was, wanted] = [selectElement(before, `f:${field}`), selectElement(after, `f:${field}`)];
    if (toJson(was) === toJson(wanted)) return [];
    return [[field, isRecord(was) && isRecord(wanted) ? mergePatchBetween(was, wanted) : (wanted ?? null)]];
  });
  return Object.fromEntries(changes);
}
