/** Control characters, line separators, and the marks that reorder text. */
export const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** A character as a `\uXXXX` escape, which JSON and double-quoted YAML both read back. */
export function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
