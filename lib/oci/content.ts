import { hash } from 'node:crypto';
import { isRecord, type JsonObject } from '../base/json.ts';
import { decodeText } from '../base/text.ts';
import { listSome } from '../base/words.ts';
import { FetchError } from '../http/errors.ts';
import { SourceError } from '../manifests/manifest.ts';
import { TooLargeError } from '../trees/limits.ts';
import { quoted } from '../trees/paths.ts';
import { highestMatch, sortVersions } from '../trees/versions.ts';
import { newParseBudget, ParseError } from '../yaml/budget.ts';
import { splitDocuments } from '../yaml/documents.ts';
import { parseDocument } from '../yaml/parse.ts';

export const DIGEST = /^(sha256:[\da-f]{64}|sha512:[\da-f]{128})$/;

export function sha256(bytes: Buffer): string {
  return `sha256:${hash('sha256', bytes)}`;
}

/** `digest` matches `DIGEST`. */
export function requireDigest(bytes: Buffer, digest: string, subject: string): void {
  const [algorithm = '', expected] = digest.split(':');
  if (hash(algorithm, bytes) === expected) return;
  throw new FetchError('Unverified', `${subject}: what the server sent does not have the digest ${digest}`);
}

/** A field of someone else's document as a mapping, an empty one if it is anything else. */
export function recordOf(value: unknown): JsonObject {
  return isRecord(value) ? value : {};
}

export function recordsOf(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.map(recordOf) : [];
}

/** YAML reads `version: 2` as a number, and Helm takes that for text. */
export function stringOf(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

/** Undefined unless the bytes are a JSON object. The parser's own error would quote them. */
export function jsonIn(bytes: Buffer): JsonObject | undefined {
  try {
    const value = JSON.parse(bytes.toString());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The first document, as a mapping. Throws ParseError. */
export function yamlIn(bytes: Buffer): JsonObject {
  const budget = newParseBudget();
  for (const { text } of splitDocuments(decodeText(bytes))) {
    const { value } = parseDocument(text, budget);
    if (value !== null && value !== undefined) return recordOf(value);
  }
  return {};
}

/** Turns an error in content into a FetchError that says whose content it is. */
export async function about<T>(subject: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof SourceError || error instanceof ParseError)) throw error;
    throw new FetchError(error instanceof TooLargeError ? 'TooLarge' : 'Invalid', `${subject}: ${error.message}`);
  }
}

/** As Helm chooses: the version with exactly that text, or else the highest in the range. */
export async function chooseVersion(versions: readonly string[], range: string, subject: string): Promise<string> {
  const chosen = versions.includes(range) ? range : await about(subject, () => highestMatch(versions, range));
  if (chosen !== undefined) return chosen;
  const sorted = sortVersions(versions).map((version) => version.slice(0, 64));
  const available = sorted.length > 0 ? `it has ${listSome(sorted, 5)}` : 'it has no semantic version at all';
  throw new FetchError('NotFound', `${subject} has no version that matches ${quoted(range)}; ${available}`);
}
