import { isRecord, parseJson, toJson } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';

const BASE = 'file:///values.schema.json';
/** Helm carries these, and would download any other. */
const KNOWN_DRAFT = /^https?:\/\/json-schema\.org\/(schema|draft-0[467]\/schema|draft\/(2019-09|2020-12)\/schema)#?$/;
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef'];

/** The `#...` form of a reference into the same file, or undefined. */
function localReference(reference: string, id: string): string | undefined {
  if (reference.startsWith('#')) return reference;
  const target = URL.parse(reference, id);
  const isSameFile = target && target.href.split('#')[0] === id.split('#')[0];
  return isSameFile ? target.hash || '#' : undefined;
}

function confine(value: unknown, id: string): unknown {
  if (Array.isArray(value)) return value.map((item) => confine(item, id));
  if (!isRecord(value)) return value;
  const ownId = (typeof value.$id === 'string' && URL.parse(value.$id, id)?.href) || id;
  const fields = Object.entries(value).flatMap(([key, field]) => {
    if (typeof field !== 'string') return [[key, confine(field, ownId)]];
    if (key === '$schema' && !KNOWN_DRAFT.test(field)) return [];
    const kept = REFERENCES.includes(key) ? localReference(field, ownId) : field;
    return kept === undefined ? [] : [[key, kept]];
  });
  return Object.fromEntries(fields);
}

/**
 * A values schema without its references to other files and URLs, which Helm would read. Any value passes where one
 * stood. The text is written anew, so that Helm reads only what was checked.
 */
export function confinedSchema(bytes: Buffer, file: string): Buffer {
  const text = bytes.toString().trim();
  if (text === '') return Buffer.alloc(0);
  try {
    return Buffer.from(toJson(confine(parseJson(text), BASE)));
  } catch (error) {
    const cause = error instanceof RangeError ? 'it is nested too deeply' : (error as Error).message;
    throw new SourceError(`${file} is not valid JSON: ${cause}`);
  }
}
