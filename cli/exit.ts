import { ADMIN_NAMESPACE } from '../lib/api/names.ts';
import { hasCode, isUnserved, messageOf, Unreachable } from '../lib/kube/errors.ts';
import { NAMESPACE_HINT, UsageError } from '../lib/operations/errors.ts';
import { complain } from './output/terminal.ts';

const BROKEN_PIPE_CODE = 141;

function explain(error: unknown): string {
  if (isUnserved(error))
    return 'kubeferry is not installed on this hub: run kubeferry install, or choose another with --context';
  if (hasCode(error, 404) && error.details.kind === 'namespaces') {
    const { name } = error.details;
    return `the hub has no namespace ${name}: ${name === ADMIN_NAMESPACE ? 'run kubeferry install' : NAMESPACE_HINT}`;
  }
  return error instanceof Unreachable ? `cannot reach the hub: ${error.message}` : messageOf(error);
}

/** 0 done, 1 failed, 2 wrong usage. `diff` keeps 1 for differences, as kubectl's does. */
export async function exitCodeOf(command: string, run: () => Promise<unknown>): Promise<number> {
  // A reader such as `head` may stop early.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
    process.exit(BROKEN_PIPE_CODE);
  });
  try {
    const code = await run();
    return typeof code === 'number' ? code : 0;
  } catch (error) {
    complain(explain(error));
    return error instanceof UsageError || command === 'diff' ? 2 : 1;
  }
}

/** Ends without waiting for watches and pooled connections, but not before a slow reader has all the output. */
export async function exit(code: number): Promise<never> {
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  process.exit(code);
}
