/** One part of a string that may hold templates. An `unclosed` expression takes the rest of the string. */
export type TemplateSegment = { readonly text: string } | { readonly expression: string } | { readonly unclosed: true };

export const TEMPLATE_OPEN = '{{ferry';

/** The index just past the CEL string literal that starts at `start`. */
function endOfString(text: string, start: number): number {
  const quoteCharacter = text.charAt(start);
  const quote = text.startsWith(quoteCharacter.repeat(3), start) ? quoteCharacter.repeat(3) : quoteCharacter;
  let offset = start + quote.length;
  while (offset < text.length && !text.startsWith(quote, offset)) offset += text[offset] === '\\' ? 2 : 1;
  return offset + quote.length;
}

/** The index of the first `}}` that is outside the expression's strings and maps. */
function endOfExpression(text: string, start: number): number | undefined {
  let depth = 0;
  let offset = start;
  while (offset < text.length) {
    const character = text[offset];
    if (depth === 0 && text.startsWith('}}', offset)) return offset;
    if (character === '{') depth++;
    if (character === '}' && depth > 0) depth--;
    offset = character === '"' || character === "'" ? endOfString(text, offset) : offset + 1;
  }
  return undefined;
}

/** Splits a string into literal text and `{{ferry ... }}` expressions. */
export function splitTemplate(text: string): TemplateSegment[] {
  const segments: TemplateSegment[] = [];
  const opener = /\{\{ferry\s/g;
  let consumed = 0;
  for (let match = opener.exec(text); match; match = opener.exec(text)) {
    if (match.index > consumed) segments.push({ text: text.slice(consumed, match.index) });
    const end = endOfExpression(text, opener.lastIndex);
    if (end === undefined) return [...segments, { unclosed: true }];
    segments.push({ expression: text.slice(opener.lastIndex, end).trim() });
    consumed = end + 2;
    opener.lastIndex = consumed;
  }
  if (consumed < text.length) segments.push({ text: text.slice(consumed) });
  return segments;
}
