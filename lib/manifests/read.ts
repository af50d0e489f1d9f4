import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { newCache } from '../base/cache.ts';
import { digest, toJson } from '../base/json.ts';
import {
  newParseBudget,
  type ParseBudget,
  ParseError,
  spend,
  spendOn,
  TOO_MANY_BYTES,
  TOO_MANY_OBJECTS,
} from '../yaml/budget.ts';
import { countLines, type Document, splitDocuments } from '../yaml/documents.ts';
import { type Parsed, parseDocument } from '../yaml/parse.ts';
import { clean } from './clean.ts';
import { entriesOf, faultIn } from './lists.ts';
import { type Manifest, SourceError } from './manifest.ts';
import { PolicyError } from './policy.ts';

export interface SourcedManifest {
  readonly manifest: Manifest;
  readonly origin: string;
  /** Counted from 1. For inline objects, the position in their list. */
  readonly line: number;
}

/** A manifest, `line` lines below the start of its document. */
type Found = Omit<SourcedManifest, 'origin'>;

interface Reading {
  readonly found: readonly Found[];
  readonly values: number;
  readonly characters: number;
  readonly containers: number;
}

const BYTES_PER_VALUE = 64;
const readings = newCache<Reading>(
  48 * 2 ** 20,
  ({ values, characters }, text) => 256 + text.length + 2 * characters + BYTES_PER_VALUE * values,
);

/** Runs one step of reading, and gives its fault a place. */
function at<T>(origin: string, line: number, step: () => T): T {
  try {
    return step();
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    throw new SourceError(`${origin}:${line + 1 + (error.line ?? 0)}: ${error.message}`);
  }
}

/** UTF-8, or what a byte-order mark says, as in kubectl. Where kubectl would deliver a garbled value, this refuses. */
function decode(bytes: Uint8Array): string {
  const text = legacyHookDecode(bytes, 'utf-8');
  const garbled = isUtf8(bytes) ? -1 : text.indexOf('\uFFFD');
  if (garbled >= 0) throw new ParseError('the text is not UTF-8; save it as UTF-8', countLines(text, 0, garbled));
  return text;
}

function documentsOf(input: Uint8Array | string, origin: string, allowance: ParseBudget): Document[] {
  return at(origin, 0, () => {
    allowance.textBytes -= Buffer.byteLength(input);
    if (allowance.textBytes < 0) throw new ParseError(TOO_MANY_BYTES);
    return splitDocuments(typeof input === 'string' ? input.replace(/^\uFEFF/, '') : decode(input));
  });
}

function manifestsOf(parsed: Parsed, room: number): Found[] {
  const found: Found[] = [];
  for (const entry of entriesOf(parsed)) {
    if (found.length >= room) throw new ParseError(TOO_MANY_OBJECTS, entry.line);
    try {
      const object = clean(entry.fields);
      const json = toJson(object);
      found.push({ manifest: { object, json, digest: digest(json) }, line: entry.line });
    } catch (error) {
      throw error instanceof ParseError || error instanceof PolicyError ? faultIn(entry, error.message) : error;
    }
  }
  return found;
}

function readDocument(slice: string, allowance: ParseBudget): readonly Found[] {
  const cached = readings.get(slice);
  if (cached) {
    spend(allowance, cached.values, cached.characters, cached.containers);
    if (cached.found.length > allowance.objects) throw new ParseError(TOO_MANY_OBJECTS);
    return cached.found;
  }
  // A slice keeps the whole text that it was cut from alive, which the cache's size would not count.
  const text = structuredClone(slice);
  const { values, characters, containers } = allowance;
  const found = manifestsOf(parseDocument(text, allowance), allowance.objects);
  readings.set(text, {
    found,
    values: values - allowance.values,
    characters: characters - allowance.characters,
    containers: containers - allowance.containers,
  });
  return found;
}

/**
 * The objects in YAML or JSON text, with the values that kubectl would read. Throws SourceError.
 * Pass one `allowance` for all the sources of a Bundle, and reading stops as soon as they pass a limit together.
 */
export function readManifests(
  input: Uint8Array | string,
  origin: string,
  allowance = newParseBudget(),
): SourcedManifest[] {
  const located: SourcedManifest[] = [];
  for (const { text, line } of documentsOf(input, origin, allowance)) {
    const found = at(origin, line, () => readDocument(text, allowance));
    allowance.objects -= found.length;
    for (const each of found) located.push({ manifest: each.manifest, origin, line: line + 1 + each.line });
  }
  return located;
}

/** The same for objects that are already parsed, which are left unchanged. */
export function readInline(
  objects: readonly unknown[],
  origin: string,
  allowance = newParseBudget(),
): SourcedManifest[] {
  return objects.flatMap((value, index) =>
    at(origin, index, () => {
      spendOn(allowance, value);
      const found = manifestsOf({ value }, allowance.objects);
      allowance.objects -= found.length;
      return found.map(({ manifest }) => ({ manifest, origin, line: index + 1 }));
    }),
  );
}

/** The documents that are not empty, in the same dialect, with no check that they are Kubernetes objects. */
export function parseYaml(input: Uint8Array | string, origin: string): unknown[] {
  const allowance = newParseBudget();
  return documentsOf(input, origin, allowance)
    .map(({ text, line }) => at(origin, line, () => parseDocument(text, allowance).value))
    .filter((value) => value !== null);
}
