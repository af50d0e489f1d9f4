import { listSome } from '../../lib/base/words.ts';
import { resume, setClusterSuspension } from '../../lib/operations/suspend.ts';
import { type SuspendOptions, suspendedKey } from '../args/suspend-options.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';

const outcome = (isResumed: unknown): string => (isResumed ? 'resumed' : 'had no suspension to lift');

export async function run(options: SuspendOptions): Promise<void> {
  const { cluster: clusters } = options;
  const key = suspendedKey(options);
  const hub = openHub(options);
  if (!key) {
    const { changed } = await setClusterSuspension(hub, 'Resume', { clusters });
    for (const name of clusters ?? []) say(`${name}: ${outcome(changed.includes(name))}`);
    return;
  }
  const { written, warnings } = await resume(hub, key, clusters);
  say(`${key.bundle}: ${outcome(written)}${clusters ? ` on ${listSome(clusters)}` : ''}`);
  warnings.forEach(warn);
}
