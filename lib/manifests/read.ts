import { isUtf8 } from 'node:buffer';
import { newCache } from '../base/cache.ts';
import { digest, isRecord, type JsonObject, toJson } from '../base/json.ts';
import { decodeText } from '../base/text.ts';
import type { KubeObject } from '../kube/objects.ts';
import {
  newParseBudget,
  type ParseBudget,
  ParseError,
  spendOnValue,
  spendValues,
  TOO_MANY_BYTES,
  TOO_MANY_OBJECTS,
} from '../yaml/budget.ts';
import { countLines, type DocumentText, splitDocuments } from '../yaml/documents.ts';
import { type ParsedDocument, parseDocument } from '../yaml/parse.ts';
import { cleanManifest } from './clean.ts';
import { flattenLists, itemError } from './lists.ts';
import { type Manifest, SourceError } from './manifest.ts';
import { PolicyError } from './policy.ts';

export interface SourcedManifest {
  readonly manifest: Manifest;
  readonly origin: string;
  /** Counted from 1. For inline objects, the position in their list. */
  readonly line: number;
}

/** A manifest, `line` lines below the start of its document. */
type DocumentManifest = Omit<SourcedManifest, 'origin'>;

interface CachedDocument {
  readonly manifests: readonly DocumentManifest[];
  readonly values: number;
  readonly characters: number;
  readonly containers: number;
}

const BYTES_PER_VALUE = 64;
/**
 * Parsed documents by their text, so that after an edit only the changed document is parsed again. One cache serves the
 * process, which bounds its memory. A hit is charged to the budget as a parse would be.
 */
const documentCache = newCache<CachedDocument>(
  48 * 2 ** 20,
  ({ values, characters }, text) => 256 + text.length + 2 * characters + BYTES_PER_VALUE * values,
);

/** Runs `step`, and turns a ParseError into a SourceError that names the origin and line. */
function withPosition<T>(origin: string, line: number, step: () => T): T {
  try {
    return step();
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    throw new SourceError(`${origin}:${line + 1 + (error.line ?? 0)}: ${error.message}`);
  }
}

/**
 * Decodes UTF-8, or the encoding that a byte-order mark names, as kubectl does. Unlike kubectl, it refuses invalid
 * UTF-8.
 */
function decode(bytes: Uint8Array): string {
  const text = decodeText(bytes);
  const invalidAt = isUtf8(bytes) ? -1 : text.indexOf('\uFFFD');
  if (invalidAt >= 0) throw new ParseError('the text is not UTF-8; save it as UTF-8', countLines(text, 0, invalidAt));
  return text;
}

function splitInput(input: Uint8Array | string, origin: string, budget: ParseBudget): DocumentText[] {
  return withPosition(origin, 0, () => {
    budget.textBytes -= Buffer.byteLength(input);
    if (budget.textBytes < 0) throw new ParseError(TOO_MANY_BYTES);
    return splitDocuments(typeof input === 'string' ? input.replace(/^\uFEFF/, '') : decode(input));
  });
}

/** Changes an object before it is checked. Throws ParseError. */
export type Edit = (fields: JsonObject) => JsonObject;

function toManifests(parsed: ParsedDocument, maxObjects: number, edit?: Edit): DocumentManifest[] {
  const manifests: DocumentManifest[] = [];
  for (const entry of flattenLists(parsed)) {
    if (manifests.length >= maxObjects) throw new ParseError(TOO_MANY_OBJECTS, entry.line);
    try {
      const object = cleanManifest(edit?.(entry.fields) ?? entry.fields);
      const json = toJson(object);
      manifests.push({ manifest: { object, json, digest: digest(json) }, line: entry.line });
    } catch (error) {
      throw error instanceof ParseError || error instanceof PolicyError ? itemError(entry, error.message) : error;
    }
  }
  return manifests;
}

function readDocument(slice: string, budget: ParseBudget, edit?: Edit): readonly DocumentManifest[] {
  if (edit) return toManifests(parseDocument(slice, budget), budget.objects, edit);
  const cached = documentCache.get(slice);
  if (cached) {
    spendValues(budget, cached.values, cached.characters, cached.containers);
    if (cached.manifests.length > budget.objects) throw new ParseError(TOO_MANY_OBJECTS);
    return cached.manifests;
  }
  // A slice keeps the whole text that it was cut from alive, which the cache's size would not count.
  const text = structuredClone(slice);
  const { values, characters, containers } = budget;
  const manifests = toManifests(parseDocument(text, budget), budget.objects);
  documentCache.set(text, {
    manifests,
    values: values - budget.values,
    characters: characters - budget.characters,
    containers: containers - budget.containers,
  });
  return manifests;
}

/**
 * Reads the objects in YAML or JSON text, with the values that kubectl would read. Throws SourceError. Pass one
 * `budget` for all the sources of a Bundle, so that the limits apply to their sum. `editOf` is given each document's text.
 */
export function readManifests(
  input: Uint8Array | string,
  origin: string,
  budget = newParseBudget(),
  editOf?: (text: string) => Edit | undefined,
): SourcedManifest[] {
  const sourced: SourcedManifest[] = [];
  for (const { text, line } of splitInput(input, origin, budget)) {
    const manifests = withPosition(origin, line, () => readDocument(text, budget, editOf?.(text)));
    budget.objects -= manifests.length;
    for (const entry of manifests) sourced.push({ manifest: entry.manifest, origin, line: line + 1 + entry.line });
  }
  return sourced;
}

/** Like `readManifests`, for objects that are already parsed. The objects are not modified. */
export function readInline(objects: readonly unknown[], origin: string, budget = newParseBudget()): SourcedManifest[] {
  return objects.flatMap((value, index) =>
    withPosition(origin, index, () => {
      spendOnValue(budget, value);
      const manifests = toManifests({ value }, budget.objects);
      budget.objects -= manifests.length;
      return manifests.map(({ manifest }) => ({ manifest, origin, line: index + 1 }));
    }),
  );
}

function toLiveObjects(parsed: ParsedDocument): KubeObject[] {
  // `jq --slurp` and `jq .items` give a bare list.
  const list = Array.isArray(parsed.value) ? { value: { kind: 'List', items: parsed.value } } : parsed;
  return Array.from(flattenLists(list), (entry) => {
    const { apiVersion, kind } = entry.fields;
    if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion || !kind)
      throw itemError(entry, 'an object needs an apiVersion and kind');
    const metadata = isRecord(entry.fields.metadata) ? entry.fields.metadata : {};
    return { ...entry.fields, apiVersion, kind, metadata: { ...metadata, name: String(metadata.name ?? '') } };
  });
}

/** Like `readManifests`, for objects as a server gave them: status stays, and a missing name is empty. */
export function readLiveObjects(input: Uint8Array | string, origin: string, budget = newParseBudget()): KubeObject[] {
  return splitInput(input, origin, budget).flatMap(({ text, line }) =>
    withPosition(origin, line, () => toLiveObjects(parseDocument(text, budget))),
  );
}

/** Parses the non-empty documents as kubectl would, without checking that they are Kubernetes objects. */
export function parseYaml(input: Uint8Array | string, origin: string): unknown[] {
  const budget = newParseBudget();
  return splitInput(input, origin, budget)
    .map(({ text, line }) => withPosition(origin, line, () => parseDocument(text, budget).value))
    .filter((value) => value !== null);
}
