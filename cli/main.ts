import { CommanderError } from 'commander';
import { newProgram } from './args/program.ts';
import { exit, runCommand } from './exit.ts';
import { loadUnicodeWidths } from './output/text-width.ts';

const program = newProgram(async (name, load, options) => {
  if (process.stdout.isTTY || process.stderr.isTTY) await loadUnicodeWidths();
  await exit(await runCommand(name, async () => (await load()).run(options as never)));
});

const [first, ...words] = process.argv.slice(2);
// The completion scripts call this with a half-typed line, which must not be parsed as ours.
if (first === '__complete')
  await exit(await runCommand(first, async () => (await import('./args/complete.ts')).run(program, words)));
await program.parseAsync().catch((error: unknown) => {
  if (!(error instanceof CommanderError)) throw error;
  return exit(error.exitCode === 0 ? 0 : 2);
});
