let measure = (text: string): number => text.length;

/**
 * Makes `textWidth` exact for wide and combining characters. string-width builds Unicode tables as it loads, which
 * would slow every start, so call this only for a terminal: text for a pipe is neither wrapped nor cut.
 */
export async function loadUnicodeWidths(): Promise<void> {
  measure = (await import('string-width')).default;
}

/** The terminal columns that a text takes. */
export function textWidth(text: string): number {
  return measure(text);
}

/** The longest start of a text that fits in `width` columns and splits no character. */
export function sliceToWidth(text: string, width: number): string {
  let used = 0;
  for (const { segment, index } of new Intl.Segmenter().segment(text)) {
    used += textWidth(segment);
    if (used > width) return text.slice(0, index);
  }
  return text;
}
