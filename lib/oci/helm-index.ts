import { isRecord, type JsonObject } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { MIB, TooLargeError } from '../trees/limits.ts';
import { ParseError } from '../yaml/budget.ts';
import { recordOf, recordsOf, stringOf, yamlIn } from './content.ts';

/** Parsing takes some twenty times the text in memory, so a large index is never parsed whole. */
const MAX_PARSED_BYTES = 16 * MIB;
const PLAIN_KEY = /^(["']?)([\w.-]+)\1:(?:\s|$)/;

export interface ChartVersion {
  readonly version: string;
  readonly url: string;
  /** Hex, or empty. */
  readonly digest: string;
}

/** The versions of one chart, or else the names of the charts that the index has. */
export type Listing = { readonly versions: readonly ChartVersion[] } | { readonly charts: readonly string[] };

/** Where each chart's block starts and ends. Undefined unless `entries` is a block mapping with plain keys, as Helm writes it. */
function findBlocks(index: Buffer): Map<string, { start: number; end: number }> | undefined {
  // In latin1 a character is a byte, so the offsets hold for the buffer.
  const text = index.toString('latin1');
  const entries = /^entries: *\r?\n( +)(?=[^\s#-])/m.exec(text);
  const indent = entries?.[1]?.length ?? 0;
  if (!entries || indent > 16) return undefined;
  const blocks = new Map<string, { start: number; end: number }>();
  const outerLine = new RegExp(String.raw`\n( {0,${indent}})(?!-\s)(?=[^\s#])`, 'g');
  outerLine.lastIndex = entries.index;
  let open = { start: 0, end: 0 };
  for (const { index: newline, 1: spaces } of text.matchAll(outerLine)) {
    open.end = newline + 1;
    if (spaces === '') break;
    const name = PLAIN_KEY.exec(text.slice(newline + 1 + indent, newline + 300))?.[2];
    if (name === undefined || blocks.size >= 100_000) return undefined;
    open = { start: newline + 1, end: text.length };
    blocks.set(name, open);
  }
  return blocks;
}

function parse(bytes: Buffer, what: string): JsonObject {
  if (bytes.length <= MAX_PARSED_BYTES) return yamlIn(bytes);
  throw new TooLargeError(`${what} is larger than the limit of ${MAX_PARSED_BYTES / MIB} MiB`);
}

function listingIn(entries: JsonObject, name: string): Listing {
  if (!Object.hasOwn(entries, name)) return { charts: Object.keys(entries) };
  const versions = recordsOf(entries[name])
    .filter(({ removed }) => removed !== true)
    .map(({ version, urls, digest }) => ({
      version: stringOf(version),
      url: stringOf(Array.isArray(urls) ? urls[0] : undefined),
      digest: stringOf(digest)
        .toLowerCase()
        .replace(/^sha256:/, ''),
    }));
  // A parsed string is a slice of the whole text, and would keep that in memory.
  return { versions: structuredClone(versions.filter(({ url }) => url !== '')) };
}

/** Looks a chart up in an index.yaml, and parses only that chart's block where it can. Throws SourceError or ParseError. */
export function lookUpChart(index: Buffer, name: string): Listing {
  const blocks = findBlocks(index);
  const block = blocks?.get(name);
  if (blocks && !block) return { charts: structuredClone([...blocks.keys()]) };
  try {
    if (block) return listingIn(parse(index.subarray(block.start, block.end), `the entry of ${name}`), name);
  } catch (error) {
    // The block may use an anchor from another chart's.
    if (!(error instanceof ParseError) || index.length > MAX_PARSED_BYTES) throw error;
  }
  const { apiVersion, entries } = parse(index, 'an index that is not in block YAML');
  if (!apiVersion && !isRecord(entries)) throw new SourceError('this is not the index of a Helm repository');
  return listingIn(recordOf(entries), name);
}
