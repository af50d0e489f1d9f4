import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import { isRecord, parseJson } from '../base/json.ts';
import { type ParseBudget, ParseError, spendOnValue, spendValues, TOO_DEEP } from './budget.ts';
import { countLines, looksLikeJson } from './documents.ts';
import { keyText, resolvePlain, resolveTagged, type Scalar } from './scalars.ts';
import { parseSyntax, templateHint } from './syntax.ts';

export interface ParsedDocument {
  readonly value: unknown;
  /** The line within the document of each mapping that is an entry of some `items`. */
  readonly lines?: ReadonlyMap<unknown, number>;
}

interface Cursor {
  readonly text: string;
  readonly events: readonly Event[];
  readonly budget: ParseBudget;
  readonly anchors: Map<string, unknown>;
  readonly lines: Map<unknown, number>;
  next: number;
  /** How far lines have been counted. */
  counted: { offset: number; line: number };
}

/** The parser holds about 100 bytes for each node of a document, and has no limit of its own. */
const MAX_NODES = 2_500_000;

/** Plain assignment would take a key named `__proto__` for the prototype. */
export function setField(record: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== '__proto__') record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

function offsetOf(event: Event | undefined): number {
  if (event?.type === EVENT_ID.SCALAR) return event.valueStart;
  if (event?.type === EVENT_ID.ALIAS) return event.anchorStart;
  return event && 'start' in event ? event.start : -1;
}

function parseErrorAt(cursor: Cursor, index: number, cause: string): ParseError {
  const offset = Math.max(0, offsetOf(cursor.events.findLast((event, at) => at <= index && offsetOf(event) >= 0)));
  return new ParseError(
    templateHint(cursor.text, offset) ?? `invalid YAML: ${cause}`,
    countLines(cursor.text, 0, offset),
  );
}

function readScalar(cursor: Cursor, event: ScalarEvent): Scalar {
  const text = getScalarValue(cursor.text, event);
  if (event.tagStart < 0) return event.style === SCALAR_STYLE.PLAIN ? resolvePlain(text) : text;
  const value = resolveTagged(text, cursor.text.slice(event.tagStart, event.tagEnd));
  if (value === undefined) throw parseErrorAt(cursor, cursor.next - 1, 'a value does not fit its tag');
  return value;
}

function isAtEnd(cursor: Cursor): boolean {
  if (cursor.events[cursor.next]?.type !== EVENT_ID.POP) return false;
  cursor.next++;
  return true;
}

function lineOfNext(cursor: Cursor): number {
  const { offset, line } = cursor.counted;
  const next = Math.max(offset, offsetOf(cursor.events[cursor.next]));
  cursor.counted = { offset: next, line: line + countLines(cursor.text, offset, next) };
  return cursor.counted.line;
}

function readSequence(cursor: Cursor, isItems: boolean): unknown[] {
  const list: unknown[] = [];
  while (!isAtEnd(cursor)) {
    const line = isItems ? lineOfNext(cursor) : undefined;
    const item = readNode(cursor);
    if (line !== undefined && isRecord(item)) cursor.lines.set(item, line);
    list.push(item);
  }
  return list;
}

/** Unlike the YAML specification, kubectl lets `<<` override the keys before it. */
function applyMergeKey(cursor: Cursor, record: Record<string, unknown>, value: unknown, index: number): void {
  for (const source of Array.isArray(value) ? value.toReversed() : [value]) {
    if (!isRecord(source)) throw parseErrorAt(cursor, index, '<< needs a mapping or a list of mappings');
    const keys = Object.keys(source);
    // Copying a key into a large mapping takes several times as long as reading a value.
    spendValues(cursor.budget, 1 + 4 * keys.length, 0);
    for (const key of keys) setField(record, key, source[key]);
  }
}

function keyToString(cursor: Cursor, key: unknown, index: number): string {
  if (typeof key === 'string') return key;
  if (typeof key !== 'number' && typeof key !== 'bigint' && typeof key !== 'boolean') {
    throw parseErrorAt(cursor, index, 'a key is null, a list or a mapping');
  }
  const event = cursor.events[index];
  return keyText(key, event?.type === EVENT_ID.SCALAR ? getScalarValue(cursor.text, event) : String(key));
}

function isMergeKey(cursor: Cursor, event: Event | undefined): boolean {
  if (event?.type !== EVENT_ID.SCALAR) return false;
  if (event.tagStart < 0) return event.style === SCALAR_STYLE.PLAIN;
  return cursor.text.slice(event.tagStart, event.tagEnd) === '!!merge';
}

function readMapping(cursor: Cursor): Record<string, unknown> {
  const record: Record<string, unknown> = {};
  while (!isAtEnd(cursor)) {
    const index = cursor.next;
    const key = keyToString(cursor, readNode(cursor), index);
    const value = readNode(cursor, key === 'items');
    if (key === '<<' && isMergeKey(cursor, cursor.events[index])) applyMergeKey(cursor, record, value, index);
    else setField(record, key, value);
  }
  return record;
}

function readNode(cursor: Cursor, isItems = false): unknown {
  const event = cursor.events[cursor.next++];
  let value: unknown;
  switch (event?.type) {
    case EVENT_ID.SCALAR:
      value = readScalar(cursor, event);
      break;
    case EVENT_ID.MAPPING:
      value = readMapping(cursor);
      break;
    case EVENT_ID.SEQUENCE:
      value = readSequence(cursor, isItems);
      break;
    case EVENT_ID.ALIAS:
      value = cursor.anchors.get(cursor.text.slice(event.anchorStart, event.anchorEnd));
      if (value !== undefined) return value;
      throw parseErrorAt(cursor, cursor.next - 1, 'an alias names no anchor that ends before it in this document');
    default:
      cursor.next--;
      return null;
  }
  if (event.anchorStart >= 0) cursor.anchors.set(cursor.text.slice(event.anchorStart, event.anchorEnd), value);
  return value;
}

/** js-yaml's own constructor merges, tags and reports differently from kubectl, so only its parser is used. */
function readYaml(original: string, budget: ParseBudget): ParsedDocument {
  // kubectl ends the last line too, which a block scalar can see.
  const { events, text } = parseSyntax(original.endsWith('\n') ? original : `${original}\n`, budget);
  const counted = { offset: 0, line: 0 };
  const cursor: Cursor = { text, events, budget, anchors: new Map(), lines: new Map(), next: 1, counted };
  const value = readNode(cursor);
  // kubectl silently drops a second document here, so refuse it.
  const extra = events.findIndex((event, index) => index > cursor.next && offsetOf(event) >= 0);
  if (extra >= 0) throw parseErrorAt(cursor, extra, 'a further document must follow a line that holds only ---');
  return { value, lines: cursor.lines };
}

function readJson(text: string): ParsedDocument | undefined {
  try {
    return { value: parseJson(text) };
  } catch (error) {
    if (error instanceof RangeError) throw new ParseError(TOO_DEEP);
    // YAML's flow style starts like JSON, and the YAML parser reports the line of an error without quoting the input.
    return undefined;
  }
}

/**
 * Estimates the number of nodes before parsing, to bound the parser's memory. Each punctuation character starts at most
 * a key and a value, and each line break or escape adds one piece to a string.
 */
function refuseIfTooDense(text: string): void {
  if (text.length < MAX_NODES / 2) return;
  const punctuation = /[,[{\n\r\\]|''|[:?-](?=\s)/g;
  let nodes = 0;
  while (punctuation.test(text)) {
    nodes += '\n\r\\'.includes(text.charAt(punctuation.lastIndex - 1)) ? 1 : 2;
    if (nodes > MAX_NODES) throw new ParseError('one document holds too many values; split it into several with ---');
  }
}

/** One document from `splitDocuments`, as the values that kubectl would read. Aliases are shared references. */
export function parseDocument(text: string, budget: ParseBudget): ParsedDocument {
  refuseIfTooDense(text);
  const parsed = (looksLikeJson(text) ? readJson(text) : undefined) ?? readYaml(text, budget);
  spendOnValue(budget, parsed.value);
  return parsed;
}
