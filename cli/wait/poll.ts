import { formatDuration } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import { readWatcherWarning } from '../../lib/operations/status/watcher-health.ts';
import { LiveText } from '../output/live-text.ts';
import { isInteractive, type Line, paint, print, warn, warning, wrap } from '../output/terminal.ts';
import type { InformerSet } from './informer-set.ts';
import { WaitTimeout } from './timeout.ts';

/** No progress is shown for this long, since most waits end sooner. */
const QUIET_MS = 300;
const HEARTBEAT_AFTER_MS = 2000;
const TICK_MS = 200;

export type PollResult<T> =
  | { readonly result: T }
  /** `awaited` ends the sentence "waiting for". */
  | { readonly awaited: string; readonly bar?: Line; readonly isAtApproval?: boolean };

function progressLines(awaited: string, bar: Line | undefined, elapsedMs: number): Line[] {
  if (!isInteractive()) return [`waiting for ${awaited}`];
  return [...(bar ? [bar] : []), ...wrap([paint('dim', formatDuration(elapsedMs)), ` waiting for ${awaited}`], 0, 2)];
}

async function timeoutError(
  hub: KubeClient,
  informers: InformerSet,
  timeoutMs: number,
  awaited: string,
  isAtApproval: boolean | undefined,
): Promise<Error> {
  const cause = informers.error ? undefined : await readWatcherWarning(hub);
  return new WaitTimeout(
    [`timed out after ${formatDuration(timeoutMs)} waiting for ${awaited}`, cause ?? []].flat().join('\n'),
    isAtApproval && !informers.error,
  );
}

/** Calls `check` after each change on the hub until it returns a result, showing progress meanwhile. */
export async function awaitResult<T>(
  hub: KubeClient,
  informers: InformerSet,
  timeoutMs: number,
  check: () => PollResult<T> | Promise<PollResult<T>>,
): Promise<T> {
  const startedAt = Date.now();
  const live = new LiveText();
  const heartbeatCheck = setTimeout(async () => {
    const cause = await readWatcherWarning(hub);
    if (cause) live.keep(warning(cause, process.stderr), process.stderr);
  }, HEARTBEAT_AFTER_MS);
  // Raise SIGINT again in place of exiting with a code, so that a calling shell script stops too.
  const interrupt = (): void => {
    if (isInteractive(process.stderr)) print([''], process.stderr);
    warn('stopped waiting; what was written to the hub still takes effect');
    process.off('SIGINT', interrupt).kill(process.pid, 'SIGINT');
  };
  process.on('SIGINT', interrupt);
  try {
    for (;;) {
      const seen = await check();
      if ('result' in seen) return seen.result;
      const elapsed = Date.now() - startedAt;
      const awaited = informers.error ? `the hub: ${messageOf(informers.error)}` : seen.awaited;
      if (elapsed >= timeoutMs) throw await timeoutError(hub, informers, timeoutMs, awaited, seen.isAtApproval);
      if (elapsed >= QUIET_MS) live.show(progressLines(awaited, seen.bar, elapsed));
      await informers.nextChange(Math.min(TICK_MS, timeoutMs - elapsed));
    }
  } finally {
    process.off('SIGINT', interrupt);
    clearTimeout(heartbeatCheck);
    live.clear();
  }
}
