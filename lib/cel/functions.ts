import { isUtf8 } from 'node:buffer';
import { hash } from 'node:crypto';
import type { Environment } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { parseJson, toJson } from '../base/json.ts';
import { CelError, spend, spendOnText } from './budget.ts';
import { fromCel, scalarToText, spendOnWalk, toCel } from './values.ts';

const MAX_PATTERN = 512;

/**
 * cel-js's `matches` backtracks, and its `json` reads ints as doubles. A built-in function cannot be registered again,
 * so `compile` rewrites calls to these names.
 */
export const REPLACED_FUNCTIONS: ReadonlyMap<string, string> = new Map([
  ['matches', 'matchesRE2'],
  ['json', 'fromJson'],
]);

let patterns: LRUCache<string, RE2JS> | undefined;

function compilePattern(source: string): RE2JS {
  if (source.length > MAX_PATTERN) throw new CelError(`a pattern is longer than ${MAX_PATTERN} characters`);
  try {
    return RE2JS.compile(source);
  } catch {
    throw new CelError('a pattern is not valid RE2');
  }
}

/** Unicode classes are large, and ignoring case in a range visits each of its up to 125,000 characters. */
function compileSteps(source: string): number {
  const classes = source.match(/\\p/gi)?.length ?? 0;
  const foldedRanges = /\(\?[a-zU]*i/.test(source) ? (source.match(/-(\\x\{|\\?\P{ASCII})/gu)?.length ?? 0) : 0;
  return 100 + 20 * source.length + 1000 * classes + 50_000 * foldedRanges;
}

function patternFor(source: string, text: string): RE2JS {
  patterns ??= new LRUCache({ max: 32, memoMethod: compilePattern });
  spend(compileSteps(source));
  const pattern = patterns.memo(source);
  spend(pattern.programSize() * (4 + text.length / 8));
  return pattern;
}

function matches(text: string, pattern: string): boolean {
  return patternFor(pattern, text).matcher(text).find();
}

function find(text: string, pattern: string): string {
  const matcher = patternFor(pattern, text).matcher(text);
  return matcher.find() ? (matcher.group() ?? '') : '';
}

function replace(text: string, from: string, to: string): string {
  spend((text.length * from.length) / 256);
  const parts = from === '' ? ['', ...text, ''] : text.split(from);
  spend(parts.length);
  spendOnText(parts.length * to.length);
  return parts.join(to);
}

function indent(text: string, width: bigint): string {
  if (width < 0n || width > 1000n) throw new CelError('indent() takes a width from 0 to 1000');
  const margin = ' '.repeat(Number(width));
  return margin + replace(text, '\n', `\n${margin}`);
}

function fromBase64(text: string): string {
  const compact = text.replace(/[\r\n]/g, '').replace(/==?$/, '');
  if (/[^A-Za-z0-9+/]/.test(compact) || compact.length % 4 === 1) throw new CelError('the text is not base64');
  const bytes = Buffer.from(compact, 'base64');
  if (!isUtf8(bytes)) throw new CelError('the decoded bytes are not UTF-8 text');
  return bytes.toString();
}

function fromJson(text: string): unknown {
  spend(text.length / 2);
  try {
    return toCel(parseJson(text));
  } catch {
    throw new CelError('the text is not JSON');
  }
}

function formatOne(verb: string, precision: string | undefined, value: unknown): string {
  if (verb === 's') return scalarToText(fromCel(value));
  const isNumber = typeof value === 'bigint' || typeof value === 'number';
  if (verb === 'f' && isNumber) return Number(value).toFixed(Number(precision ?? 6));
  if (typeof value !== 'bigint') throw new CelError(`%${verb} needs a number; use int() or double()`);
  return value.toString(verb === 'x' ? 16 : 10);
}

function format(formatString: string, values: unknown[]): string {
  let used = 0;
  const clause = /%%|%(\d{1,2})?(?:\.(\d{1,2}))?([sdfx])|%/g;
  const text = formatString.replace(clause, (match, width?: string, precision?: string, verb?: string) => {
    spend(4);
    if (match === '%%') return '%';
    if (!verb) throw new CelError('format() knows %s, %d, %f, %x and %%');
    if (used === values.length) throw new CelError('format() has too few values');
    const part = formatOne(verb, precision, values[used++]);
    if (!width?.startsWith('0')) return part.padStart(Number(width ?? 0));
    const sign = part.startsWith('-') ? '-' : '';
    return sign + part.slice(sign.length).padStart(Number(width) - sign.length, '0');
  });
  if (used < values.length) throw new CelError('format() has too many values');
  return text;
}

function merge(base: Map<unknown, unknown>, overlay: Map<unknown, unknown>): Map<unknown, unknown> {
  spend(base.size + overlay.size);
  return new Map([...base, ...overlay]);
}

function sort(list: (string | bigint | number)[]): unknown[] {
  spendOnWalk(list);
  spend(4 * list.length);
  if (list.some((item) => typeof item === 'object' || typeof item !== typeof list[0])) {
    throw new CelError('sort() needs strings or numbers, all of one type');
  }
  return list.toSorted((a, b) => Number(a > b) - Number(a < b));
}

const FUNCTIONS: Record<string, (...args: never[]) => unknown> = {
  'string.matchesRE2(string): bool': matches,
  'matchesRE2(string, string): bool': matches,
  'string.find(string): string': find,
  'string.replace(string, string): string': replace,
  'string.trimPrefix(string): string': (text: string, start: string) =>
    text.startsWith(start) ? text.slice(start.length) : text,
  'string.trimSuffix(string): string': (text: string, end: string) =>
    text.endsWith(end) ? text.slice(0, text.length - end.length) : text,
  'string.indent(int): string': indent,
  'string.format(list): string': format,
  'toBase64(string): string': (text: string) => Buffer.from(text).toString('base64'),
  'toBase64(bytes): string': (bytes: Uint8Array) => Buffer.from(bytes).toString('base64'),
  'fromBase64(string): string': fromBase64,
  'toJson(dyn): string': (value: unknown) => toJson(fromCel(value)),
  'fromJson(string): dyn': fromJson,
  'bytes.fromJson(): dyn': (bytes: Uint8Array) => fromJson(Buffer.from(bytes).toString()),
  'sha256(string): string': (text: string) => hash('sha256', text, 'hex'),
  'string(google.protobuf.Timestamp): string': fromCel,
  'string(google.protobuf.Duration): string': fromCel,
  'map.merge(map): map': merge,
  'list.sort(): list': sort,
};

export function registerFunctions(environment: Environment): void {
  for (const [signature, handler] of Object.entries(FUNCTIONS)) {
    environment.registerFunction(signature, handler as (...args: unknown[]) => unknown, { async: false });
  }
}
