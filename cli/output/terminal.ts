import { styleText } from 'node:util';
import { escaped, UNSAFE } from '../../lib/base/control-characters.ts';
import { sliceToWidth, textWidth } from './text-width.ts';

export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'dim' | 'bold';
/** A piece of text. Its colour is kept apart, so that every escape code in the text itself can be escaped. */
export type Span = string | { readonly text: string; readonly colour: Colour };
export type Line = Span | readonly Span[];

type Stream = NodeJS.WriteStream;

/** Makes untrusted text one line with no control characters, so that it cannot move the cursor or forge a line. */
export function escapeControls(text: string): string {
  return text
    .replace(/\r?\n/g, ' ')
    .replace(UNSAFE, (character) => (character === '\t' ? character : escaped(character)));
}

export function paint(colour: Colour | undefined, text: string): Span {
  return colour ? { text, colour } : text;
}

function spansOf(line: Line): readonly Span[] {
  return [line].flat();
}

function textOf(span: Span): string {
  return escapeControls(typeof span === 'string' ? span : span.text);
}

function colourOf(span: Span): Colour | undefined {
  return typeof span === 'string' ? undefined : span.colour;
}

export function plain(line: Line): string {
  return spansOf(line).map(textOf).join('');
}

export function isInteractive(stream: Stream = process.stdout): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}

function hasColour(stream: Stream): boolean {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  return !NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : isInteractive(stream));
}

/** The terminal's columns. Infinite for a pipe, so that its text is not wrapped and can be searched. */
export function terminalWidth(stream: Stream = process.stdout): number {
  return (stream.isTTY && stream.columns) || Number.POSITIVE_INFINITY;
}

export function render(lines: readonly Line[], stream: Stream = process.stdout): string {
  const isColoured = hasColour(stream);
  const show = (span: Span): string => {
    const colour = isColoured && colourOf(span);
    return colour ? styleText(colour, textOf(span), { validateStream: false }) : textOf(span);
  };
  return lines.map((line) => `${spansOf(line).map(show).join('')}\n`).join('');
}

export function print(lines: readonly Line[], stream: Stream = process.stdout): void {
  stream.write(render(lines, stream));
}

/** Breaks a line between words. Every line is indented by `indent`, and those after the first by `hang` more. */
export function wrap(line: Line, indent = 0, hang = 0, width = terminalWidth()): Line[] {
  const lines: Span[][] = [[' '.repeat(indent)]];
  let used = indent;
  let isBare = true;
  for (const span of spansOf(line)) {
    for (const word of textOf(span).split(/(?<=\S)(?= )/)) {
      const breaks: boolean = !isBare && used + textWidth(word.trimEnd()) > width;
      if (breaks) lines.push([' '.repeat(indent + hang)]);
      const text = breaks ? word.trimStart() : word;
      lines.at(-1)?.push(paint(colourOf(span), text));
      used = (breaks ? indent + hang : used) + textWidth(text);
      isBare = false;
    }
  }
  return lines;
}

/** Cuts a line to a width. */
export function truncate(line: Line, width: number): Line {
  if (textWidth(plain(line)) <= width) return line;
  let room = width - 1;
  const kept = spansOf(line).map((span) => {
    const text = sliceToWidth(textOf(span), room);
    room -= textWidth(textOf(span));
    return paint(colourOf(span), text);
  });
  return [...kept, '…'];
}

export function columnWidths(rows: readonly (readonly Span[])[]): number[] {
  return (rows[0] ?? []).map((_, column) =>
    rows.reduce((most, row) => Math.max(most, textWidth(plain(row[column] ?? ''))), 0),
  );
}

/** Columns two spaces apart, under a heading. */
export function table(heading: readonly string[], rows: readonly (readonly Span[])[]): Line[] {
  const all = [heading.map((title) => paint('dim', title)), ...rows];
  const widths = columnWidths(all);
  return all.map((row) => {
    const last = row.findLastIndex((cell) => plain(cell) !== '');
    const gapAfter = (cell: Span, column: number): string =>
      ' '.repeat((widths[column] ?? 0) - textWidth(plain(cell)) + 2);
    return row.slice(0, last + 1).flatMap((cell, column) => (column < last ? [cell, gapAfter(cell, column)] : [cell]));
  });
}

export function say(...spans: Span[]): void {
  print(wrap(spans));
}

export function warning(text: string, stream: Stream = process.stdout): Line[] {
  return wrap([paint('yellow', 'warning:'), ` ${text}`], 0, 2, terminalWidth(stream));
}

export function warn(text: string): void {
  print(warning(text, process.stderr), process.stderr);
}

/** Prints an error to stderr. Lines after the first are indented, so that a server's text cannot pass for ours. */
export function printError(message: string): void {
  const [first, ...rest] = message.trimEnd().split('\n');
  const width = terminalWidth(process.stderr);
  const heading = wrap([paint('red', 'error:'), ` ${first}`], 0, 2, width);
  print([...heading, ...rest.flatMap((line) => wrap(line, 2, 2, width))], process.stderr);
}
