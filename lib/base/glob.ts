const TOKEN = /\\(.)|\[(\^?)((?:\\.|[^\]\\]){1,256})\]|(.)/gsu;

/** One part of a pattern: `*`, or a test of one character. */
type Part = '*' | ((character: string) => boolean);

function partsOf(pattern: string, separator: string): Part[] {
  return Array.from(pattern.matchAll(TOKEN), ([, escaped, negated, set, plain]): Part => {
    if (plain === '*') return '*';
    if (plain === '?') return (character) => character !== separator;
    if (set === undefined) return (character) => character === (escaped ?? plain);
    const ranges = [...set.matchAll(/\\?(.)(?:-\\?(.))?/gsu)];
    return (character) =>
      ranges.some(([, low = '', high = low]) => low <= character && character <= high) !== (negated === '^');
  });
}

/**
 * For a pattern as Go's `path.Match` takes it: gives the lengths of the prefixes of a text that match, shortest first.
 * `*` and `?` do not match `separator`. It follows every position at once, where a regular expression could backtrack for hours.
 * `spend` is told of the work done, and may throw.
 */
export function globMatcher(
  pattern: string,
  separator = '',
  spend?: (steps: number) => void,
): (text: string) => number[] {
  const parts = partsOf(pattern, separator);
  // Most texts lack the pattern's last plain characters, and need no more work.
  const ending = pattern.split(/[*?\]\\]/).at(-1) ?? '';
  const withSkips = (positions: Set<number>): Set<number> => {
    for (const at of positions) if (parts[at] === '*') positions.add(at + 1);
    return positions;
  };
  const step = (at: number, character: string): number[] => {
    const part = parts[at];
    if (part === '*') return character === separator ? [] : [at];
    return part?.(character) ? [at + 1] : [];
  };
  return (text) => {
    spend?.(1);
    if (!text.includes(ending)) return [];
    const lengths: number[] = [];
    let positions = withSkips(new Set([0]));
    let length = 0;
    for (const character of text) {
      positions = withSkips(new Set(positions.values().flatMap((at) => step(at, character))));
      spend?.(positions.size + 1);
      length += character.length;
      if (positions.size === 0) break;
      if (positions.has(parts.length)) lengths.push(length);
    }
    return lengths;
  };
}
