import { isInteractive, type Line, paint, print, render, terminalWidth, truncate } from './terminal.ts';

/** Text that is redrawn in place on a terminal. Elsewhere it is printed each time that it changes. */
export class LiveText {
  #shown = '';
  #height = 0;

  show(lines: readonly Line[]): void {
    const frame = isInteractive() ? fitToScreen(lines) : lines;
    const text = render(frame);
    if (text === this.#shown) return;
    process.stdout.write(this.#eraser() + (isInteractive() ? withoutAutoWrap(text) : text));
    this.#shown = text;
    this.#height = isInteractive() ? frame.length : 0;
  }

  clear(): void {
    process.stdout.write(this.#eraser());
    if (this.#height > 0) this.#shown = '';
    this.#height = 0;
  }

  /** Prints lines that stay. */
  keep(lines: readonly Line[], stream?: NodeJS.WriteStream): void {
    this.clear();
    print(lines, stream);
  }

  #eraser(): string {
    return this.#height > 0 ? `\u001b[${this.#height}F\u001b[J` : '';
  }
}

/** Turns off auto-wrap around a text, since tabs take more columns than `truncate` counts. */
function withoutAutoWrap(text: string): string {
  return `\u001b[?7l${text}\u001b[?7h`;
}

/** Cuts lines to the screen, because a line that wraps or scrolls away could not be erased. */
function fitToScreen(lines: readonly Line[]): Line[] {
  const room = Math.max(2, (process.stdout.rows || 24) - 1);
  const shown =
    lines.length > room
      ? [...lines.slice(0, room - 1), paint('dim', `and ${lines.length - room + 1} more lines`)]
      : lines;
  return shown.map((line) => truncate(line, terminalWidth()));
}
