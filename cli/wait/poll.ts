import { formatDuration } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { isKubeError, messageOf } from '../../lib/kube/errors.ts';
import { readHeartbeats, silenceOf } from '../../lib/operations/status/watcher-health.ts';
import { Live } from '../output/live-text.ts';
import { isInteractive, type Line, paint, print, warn, warning, wrap } from '../output/terminal.ts';
import type { Follower } from './informer-set.ts';

/** Most waits are over before this, and need neither progress nor a look at the heartbeat. */
const QUIET_MS = 300;
const HEARTBEAT_AFTER_MS = 2000;
const TICK_MS = 200;

export type PollResult<T> =
  | { readonly result: T }
  /** `awaited` ends the sentence "waiting for". */
  | { readonly awaited: string; readonly gauge?: Line };

/** Why a change may not be acted on. A hub that cannot tell gives no cause. */
export async function silence(hub: KubeClient): Promise<string | undefined> {
  try {
    return silenceOf(await readHeartbeats(hub), Date.now());
  } catch (error) {
    if (isKubeError(error)) return undefined;
    throw error;
  }
}

function frameOf(awaited: string, gauge: Line | undefined, elapsedMs: number): Line[] {
  if (!isInteractive()) return [`waiting for ${awaited}`];
  return [
    ...(gauge ? [gauge] : []),
    ...wrap([paint('dim', formatDuration(elapsedMs)), ` waiting for ${awaited}`], 0, 2),
  ];
}

async function timeout(hub: KubeClient, follower: Follower, timeoutMs: number, awaited: string): Promise<Error> {
  const cause = follower.fault ? undefined : await silence(hub);
  return new Error(
    [`timed out after ${formatDuration(timeoutMs)} waiting for ${awaited}`, cause ?? []].flat().join('\n'),
  );
}

/** Looks again at each change until there is a result, showing progress. A timeout says what was awaited. */
export async function awaitResult<T>(
  hub: KubeClient,
  follower: Follower,
  timeoutMs: number,
  look: () => PollResult<T> | Promise<PollResult<T>>,
): Promise<T> {
  const startedAt = Date.now();
  const live = new Live();
  const heartbeatCheck = setTimeout(async () => {
    const cause = await silence(hub);
    if (cause) live.keep(warning(cause, process.stderr), process.stderr);
  }, HEARTBEAT_AFTER_MS);
  // Ending by the signal, and not with a code, also stops a shell script that runs this command.
  const interrupt = (): void => {
    if (isInteractive(process.stderr)) print([''], process.stderr);
    warn('stopped waiting; what was written to the hub still takes effect');
    process.off('SIGINT', interrupt).kill(process.pid, 'SIGINT');
  };
  process.on('SIGINT', interrupt);
  try {
    for (;;) {
      const seen = await look();
      if ('result' in seen) return seen.result;
      const elapsed = Date.now() - startedAt;
      const awaited = follower.fault ? `the hub: ${messageOf(follower.fault)}` : seen.awaited;
      if (elapsed >= timeoutMs) throw await timeout(hub, follower, timeoutMs, awaited);
      if (elapsed >= QUIET_MS) live.show(frameOf(awaited, seen.gauge, elapsed));
      await follower.nextChange(Math.min(TICK_MS, timeoutMs - elapsed));
    }
  } finally {
    process.off('SIGINT', interrupt);
    clearTimeout(heartbeatCheck);
    live.clear();
  }
}
