import { createInterface } from 'node:readline';
import { escapeControls, type Line, print, say } from '../output/terminal.ts';

/** The flags that `withConfirmFlags` declares. */
export interface ConfirmOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

function willAsk({ yes }: ConfirmOptions): boolean {
  return !yes && process.stdin.isTTY && process.stderr.isTTY;
}

/** Whether someone will decide by the plan, so that it is worth the time to read the clusters for it. */
export function isReviewed(options: ConfirmOptions): boolean {
  return options.dryRun || willAsk(options);
}

/** Returns the next line, or undefined at the end of input. The terminal stays in line mode, so Ctrl-C is SIGINT. */
async function readAnswer(): Promise<string | undefined> {
  for await (const line of createInterface({ input: process.stdin, terminal: false })) return line;
  print([''], process.stderr);
  return undefined;
}

/**
 * Prints what a command will do, and returns whether to do it: false for `--dry-run`. On a terminal it asks
 * `question` first, unless `--yes`, and throws on any answer but yes.
 *
 * A dry run's plan is its result and goes to stdout. Otherwise the plan goes to stderr, with the question, so that
 * both are seen when stdout is redirected.
 */
export async function confirm(options: ConfirmOptions, plan: readonly Line[], question: string): Promise<boolean> {
  if (options.dryRun) {
    print(plan);
    say('dry run: nothing was changed');
    return false;
  }
  print(plan, process.stderr);
  if (!willAsk(options)) return true;
  process.stderr.write(`${escapeControls(question)} [y/N] `);
  if (/^y(es)?$/i.test((await readAnswer())?.trim() ?? '')) return true;
  throw new Error('not confirmed, so nothing was changed');
}
