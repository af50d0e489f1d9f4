import { LIMITS } from '../api/names.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { type Edit, readManifests, type SourcedManifest } from '../manifests/read.ts';
import { type ParseBudget, ParseError } from '../yaml/budget.ts';
import { parseDocument } from '../yaml/parse.ts';
import { expandVariables, type Variables } from './variables.ts';

const VARIABLE_NAME = /^[A-Za-z_]\w*$/;
/** As a label or an annotation, with the value `disabled`: the object is left as it is. */
const OPT_OUT_KEYS = ['kustomize.toolkit.fluxcd.io/substitute', 'kubeferry.dev/substitute'];
const HAS_VARIABLE = /\$[${]/;
const UNPRINTABLE = /[^\n\x20-\x7e\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]/gu;
const NOT_PLAIN = /^([ #,[\]{}&*!|>'"%@`]|[-?:] |---|\.\.\.)|: | #|[ :]$/;
const ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\t': '\\t', '\r': '\\r' };

function doubleQuoted(text: string): string {
  const escaped = (character: string): string =>
    ESCAPES[character] ?? `\\U${character.codePointAt(0)?.toString(16).padStart(8, '0')}`;
  return `"${text.replace(/["\\]/g, '\\$&').replace(UNPRINTABLE, escaped).replaceAll('\n', escaped)}"`;
}

function literalBlock(text: string): string {
  const chomping = text.endsWith('\n\n') ? '+' : text.endsWith('\n') ? '' : '-';
  const lines = text.replace(/\n$/, '').split('\n');
  return `|${/^[ \n]/.test(text) ? 2 : ''}${chomping}\n${lines.map((line) => line && `  ${line}`).join('\n')}`;
}

/**
 * A string as go-yaml prints it. Flux substitutes in that text, and not in the author's. So the quotes in a file are lost,
 * and `"${N}"` can become a number.
 */
function asFluxPrints(text: string): string {
  if (text.search(UNPRINTABLE) >= 0) return doubleQuoted(text);
  if (text.includes('\n')) return / (\n|$)/.test(text) ? doubleQuoted(text) : literalBlock(text);
  return NOT_PLAIN.test(text) ? `'${text.replaceAll("'", "''")}'` : text;
}

interface Substitution {
  readonly variables: Variables;
  readonly budget: ParseBudget;
  /** The object's kind and name. The line of an error is no help in what kustomize has built. */
  readonly object: string;
}

/** The text with its variables filled in, read back as a field's value, a list's item or a key. */
function fill(text: string, as: 'field' | 'item' | 'key', path: string, substitution: Substitution): unknown {
  const { variables, budget, object } = substitution;
  try {
    const filled = expandVariables(asFluxPrints(text), variables);
    const { value } = parseDocument(
      { field: `v: ${filled}\n`, item: `- ${filled}\n`, key: `${filled}: 0\n` }[as],
      budget,
    );
    const entries = Object.entries(value ?? {});
    if (entries.length !== 1) throw new ParseError('a variable has a line break');
    return entries[0]?.[as === 'key' ? 0 : 1];
  } catch (error) {
    throw error instanceof ParseError
      ? new ParseError(`${path.slice(1)}: in substituting in ${object}: ${error.message}`)
      : error;
  }
}

function substituted(value: unknown, as: 'field' | 'item', path: string, substitution: Substitution): unknown {
  if (typeof value === 'string') return HAS_VARIABLE.test(value) ? fill(value, as, path, substitution) : value;
  if (Array.isArray(value))
    return value.map((item, index) => substituted(item, 'item', `${path}[${index}]`, substitution));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [
      HAS_VARIABLE.test(key) ? fill(key, 'key', `${path}.${key}`, substitution) : key,
      substituted(field, 'field', `${path}.${key}`, substitution),
    ]),
  );
}

function hasOptedOut({ metadata }: JsonObject): boolean {
  const maps = isRecord(metadata) ? [metadata.labels, metadata.annotations] : [];
  return maps.some((map) => isRecord(map) && OPT_OUT_KEYS.some((key) => map[key] === 'disabled'));
}

function nameOf({ kind, metadata }: JsonObject): string {
  const name = isRecord(metadata) ? metadata.name : undefined;
  return [kind, name].filter((part) => typeof part === 'string').join(' ') || 'the object';
}

export type ManifestReader = (input: Uint8Array | string, origin: string) => SourcedManifest[];

/** Reads manifests with `${NAME}` filled in, as Flux's `postBuild` does. With no variables, as there, nothing is touched. */
export function substitutingReader(given: Readonly<Record<string, string>>, budget: ParseBudget): ManifestReader {
  const values = new Map(Object.entries(given).map(([name, value]) => [name, value.replaceAll('\n', '')]));
  const invalid = values.keys().find((name) => !VARIABLE_NAME.test(name));
  if (invalid !== undefined)
    throw new SourceError(`substitute: ${JSON.stringify(invalid)} is no variable name; use letters, digits and _`);
  const variables = { values, charactersLeft: LIMITS.manifestBytes };
  const edit = (fields: JsonObject): JsonObject =>
    hasOptedOut(fields)
      ? fields
      : (substituted(fields, 'field', '', { variables, budget, object: nameOf(fields) }) as JsonObject);
  const editOf = (text: string): Edit | undefined => (values.size > 0 && text.includes('$') ? edit : undefined);
  return (input, origin) => readManifests(input, origin, budget, editOf);
}
