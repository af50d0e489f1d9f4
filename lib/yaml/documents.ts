import { LIMITS } from '../api/names.ts';
import { ParseError, TOO_MANY_OBJECTS } from './budget.ts';

export interface DocumentText {
  /** From the first line that is neither blank nor a comment. */
  readonly text: string;
  /** Counted from 0. */
  readonly line: number;
}

const CONTENT = /^\uFEFF?[ \t]*[^ \t\r\n\uFEFF#]/m;
const SEPARATOR = /---[ \t\r]*(?:#[^\n]*)?(?:\n|$)/y;
const JSON_START = /\s*\{\s*"/y;
const [QUOTE, BACKSLASH, OPEN, CLOSE] = [...Buffer.from('"\\{}')];

/** The line breaks from `start` up to `end`. */
export function countLines(text: string, start: number, end: number): number {
  const part = text.slice(start, end);
  let count = 0;
  for (let offset = part.indexOf('\n'); offset >= 0; offset = part.indexOf('\n', offset + 1)) count++;
  return count;
}

function endOfMatch(sticky: RegExp, text: string, offset: number): number | undefined {
  sticky.lastIndex = offset;
  return sticky.test(text) ? sticky.lastIndex : undefined;
}

export function looksLikeJson(text: string, offset = 0): boolean {
  return endOfMatch(JSON_START, text, offset) !== undefined;
}

function closingQuote(text: string, opening: number): number {
  for (let offset = text.indexOf('"', opening + 1); offset >= 0; offset = text.indexOf('"', offset + 1)) {
    let before = offset - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((offset - before) % 2 === 1) return offset;
  }
  return text.length;
}

function endOfJsonObject(text: string, start: number): number {
  let depth = 0;
  for (let offset = start; offset < text.length; offset++) {
    const code = text.charCodeAt(offset);
    if (code === QUOTE) offset = closingQuote(text, offset);
    else if (code === OPEN) depth++;
    else if (code === CLOSE && --depth === 0) return offset + 1;
  }
  return text.length;
}

/** Adds the text between two separators: one YAML document, or JSON objects one after another. */
function addSection(documents: DocumentText[], section: string, firstLine: number): void {
  let start = section.search(CONTENT);
  if (start < 0) return;
  let line = firstLine + countLines(section, 0, start);
  while (start < section.length) {
    if (documents.length === LIMITS.objects) throw new ParseError(TOO_MANY_OBJECTS, line);
    const end = looksLikeJson(section, start) ? endOfJsonObject(section, start) : section.length;
    const next = looksLikeJson(section, end) ? section.indexOf('{', end) : section.length;
    documents.push({ text: section.slice(start, next), line });
    if (next < section.length) line += countLines(section, start, next);
    start = next;
  }
}

/** Splits as kubectl does, before any parsing: at every line that starts with `---`. Empty documents are left out. */
export function splitDocuments(text: string): DocumentText[] {
  const documents: DocumentText[] = [];
  let line = 0;
  for (let start = 0; start < text.length;) {
    if (text.startsWith('---', start)) {
      const end = endOfMatch(SEPARATOR, text, start);
      if (end === undefined) throw new ParseError('invalid YAML: only a comment may follow --- on its line', line);
      start = end;
      line++;
    } else {
      const end = text.indexOf('\n---', start) + 1 || text.length;
      addSection(documents, text.slice(start, end), line);
      line += countLines(text, start, end);
      start = end;
    }
  }
  return documents;
}
