/** A string value is a run of these. An `unclosed` expression takes the rest of the string. */
export type Piece = { readonly text: string } | { readonly expression: string } | { readonly unclosed: true };

export const OPENER = '{{ferry';

/** The index just past the CEL string literal that starts at `start`. */
function endOfString(text: string, start: number): number {
  const mark = text.charAt(start);
  const quote = text.startsWith(mark.repeat(3), start) ? mark.repeat(3) : mark;
  let at = start + quote.length;
  while (at < text.length && !text.startsWith(quote, at)) at += text[at] === '\\' ? 2 : 1;
  return at + quote.length;
}

/** The index of the first `}}` that is outside the expression's strings and maps. */
function endOfExpression(text: string, start: number): number | undefined {
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const character = text[at];
    if (depth === 0 && text.startsWith('}}', at)) return at;
    if (character === '{') depth++;
    if (character === '}' && depth > 0) depth--;
    at = character === '"' || character === "'" ? endOfString(text, at) : at + 1;
  }
  return undefined;
}

export function piecesOf(text: string): Piece[] {
  const pieces: Piece[] = [];
  const opener = /\{\{ferry\s/g;
  let done = 0;
  for (let found = opener.exec(text); found; found = opener.exec(text)) {
    if (found.index > done) pieces.push({ text: text.slice(done, found.index) });
    const end = endOfExpression(text, opener.lastIndex);
    if (end === undefined) return [...pieces, { unclosed: true }];
    pieces.push({ expression: text.slice(opener.lastIndex, end).trim() });
    done = end + 2;
    opener.lastIndex = done;
  }
  if (done < text.length) pieces.push({ text: text.slice(done) });
  return pieces;
}
