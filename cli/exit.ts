import { ADMIN_NAMESPACE } from '../lib/api/names.ts';
import { hasCode, isNotServed, messageOf, UnreachableError } from '../lib/kube/errors.ts';
import { UsageError } from '../lib/operations/errors.ts';
import { NAMESPACE_HINT } from '../lib/operations/hints.ts';
import { printError } from './output/terminal.ts';
import { WaitTimeout } from './wait/timeout.ts';

const BROKEN_PIPE_CODE = 141;

/** The field that one of our kinds lacks on the hub. The answer to a patch also quotes the whole object, inline Secrets included. */
function unknownField(error: unknown): string | undefined {
  if (!hasCode(error, 400, 422, 500) || !/kubeferry\.dev\/v1|handled as a (Bundle|TargetCluster)/.test(error.message))
    return undefined;
  const found = /unknown field "(spec\.[^"]+)"|\.(spec\.\S+): field not declared in schema/.exec(error.message);
  return found?.[1] ?? found?.[2];
}

export function describeError(error: unknown): string {
  const field = unknownField(error);
  if (field) return `the hub's CRDs have no field ${field}, as they are older than this program: run kubeferry install`;
  if (isNotServed(error))
    return 'kubeferry is not installed on this hub: run kubeferry install, or choose another with --context';
  if (hasCode(error, 404) && error.details.kind === 'namespaces') {
    const { name } = error.details;
    return `the hub has no namespace ${name}: ${name === ADMIN_NAMESPACE ? 'run kubeferry install' : NAMESPACE_HINT}`;
  }
  if (
    hasCode(error, 403) &&
    / cannot \w+ resource /.test(error.message) &&
    error.message.includes(`in the namespace "${ADMIN_NAMESPACE}"`)
  )
    return `${error.message}\nif your Bundles are in another namespace, name it with -n: the context's namespace is not used`;
  return error instanceof UnreachableError ? `cannot reach the hub: ${error.message}` : messageOf(error);
}

/**
 * Runs a command, prints its error, and returns the exit code: 0 for success, 1 for failure and 2 for wrong usage.
 * `diff` fails with 2, since 1 means differences, as in kubectl.
 */
export async function runCommand(command: string, run: () => Promise<unknown>): Promise<number> {
  // A reader such as `head` may stop early.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
    process.exit(BROKEN_PIPE_CODE);
  });
  try {
    const code = await run();
    return typeof code === 'number' ? code : 0;
  } catch (error) {
    printError(describeError(error));
    if (error instanceof WaitTimeout) return error.exitCode;
    return error instanceof UsageError || command === 'diff' ? 2 : 1;
  }
}

/** Exits without waiting for watches and pooled connections, once stdout and stderr have been flushed. */
export async function exit(code: number): Promise<never> {
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  process.exit(code);
}
