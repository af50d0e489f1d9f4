import { type Event, parseEvents, YAMLException } from 'js-yaml';
import { MAX_DEPTH, type ParseBudget, ParseError, TOO_DEEP } from './budget.ts';
import { countLines } from './documents.ts';

const PADDING = ' '.repeat(32);
/** Throwing costs about as much as parsing this many characters. */
const RETRY_COST = 1000;

function lineStart(text: string, offset: number): number {
  return offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
}

/**
 * Rewrites, without changing its meaning, what kubectl accepts and YAML 1.2 does not: brackets and quotes that
 * continue on a line indented too little, tabs between flow items, `\'`, and a comment with no space before it.
 */
function repair(text: string, reason: string, offset: number): string | undefined {
  const splice = (start: number, end: number, insert: string): string =>
    text.slice(0, start) + insert + text.slice(end);
  if (reason === 'deficient indentation') {
    const start = lineStart(text, offset);
    if (text.slice(start, offset).trim() === '')
      return offset < text.length ? splice(start, offset, PADDING + text.slice(start, offset)) : undefined;
    const tab = text.lastIndexOf('\t', offset);
    return tab >= start && /^ *(?:[[{] *)?$/.test(text.slice(tab + 1, offset)) ? splice(tab, tab + 1, ' ') : undefined;
  }
  if (reason === 'unknown escape sequence') return text[offset] === "'" ? splice(offset - 1, offset, '') : undefined;
  return text[offset] === '#' && /["'\]}|>]/.test(text.charAt(offset - 1)) ? splice(offset, offset, ' ') : undefined;
}

/**
 * A better message for a syntax error at `offset`, if its likely cause is an unquoted `{{` that YAML read as a mapping.
 */
export function templateHint(text: string, offset: number): string | undefined {
  const end = text.indexOf('\n', offset);
  const upToError = end < 0 ? text : text.slice(0, end);
  const near = upToError.slice(lineStart(text, Math.max(0, lineStart(text, offset) - 1)));
  if (/(?:^|[:,[-] *)\{\{ferry\b/m.test(near)) return 'a value that starts with {{ferry must be in quotes';
  const isHelm = /(?:^|[:,[-] *)\{\{/m.test(near) || /^ *\{\{- /m.test(upToError);
  return isHelm ? 'this looks like an unrendered Helm template; render it first with `helm template`' : undefined;
}

function toParseError(text: string, reason: string, offset: number): ParseError {
  const line = countLines(text, 0, Math.min(offset, text.length - 1));
  if (reason.startsWith('nesting exceeded')) return new ParseError(TOO_DEEP, line);
  // Only reasons about tags repeat the input, and an unquoted password that starts with ! reads as a tag.
  const plain = /\btag\b/.test(reason) ? 'a malformed tag; quote a value that starts with !' : reason;
  const cause = plain === 'deficient indentation' ? 'a quote or bracket before this line is not closed' : plain;
  return new ParseError(templateHint(text, offset) ?? `invalid YAML: ${cause}`, line);
}

function tryParse(text: string): Event[] | { reason: string; offset: number } {
  try {
    return parseEvents(text, { maxDepth: MAX_DEPTH });
  } catch (error) {
    if (error instanceof YAMLException) return { reason: error.reason, offset: error.mark?.position ?? 0 };
    throw error;
  }
}

/** The events of one document, and the text that their offsets refer to, which has the same lines as `original`. */
export function parseSyntax(original: string, budget: ParseBudget): { events: Event[]; text: string } {
  let text = original;
  let firstError: ParseError | undefined;
  for (;;) {
    const result = tryParse(text);
    if (Array.isArray(result)) return { events: result, text };
    const { reason, offset } = result;
    firstError ??= toParseError(text, reason, offset);
    const repaired = repair(text, reason, offset);
    if (repaired === undefined) {
      // Repairs that follow an unclosed quote or bracket end far from it, so the first complaint is the useful one.
      const isUnclosed = offset >= text.length || reason.startsWith('missed comma');
      throw isUnclosed ? firstError : toParseError(text, reason, offset);
    }
    budget.reparsed -= text.length + RETRY_COST;
    if (budget.reparsed < 0) {
      const cause = 'too many lines inside quotes or brackets are not indented past their key, or one is not closed';
      throw new ParseError(`invalid YAML: ${cause}`, firstError.line);
    }
    text = repaired;
  }
}
