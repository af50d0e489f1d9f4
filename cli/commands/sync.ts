import { type SyncRequest, sync } from '../../lib/operations/sync.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export async function run(
  options: BundleOptions & WaitOptions & Pick<SyncRequest, 'force' | 'pruneFirst' | 'rerunHooks'>,
): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  const { name, force, pruneFirst, rerunHooks } = options;
  return withWait(hub, key, options, async () => {
    const result = await sync(hub, key, { force, pruneFirst, rerunHooks, awaitedStage: awaitedStageOf(options) });
    say(`${name}: asked for a fresh pass on every cluster${force ? ', also on those that are ahead of the hub' : ''}`);
    if (pruneFirst) say('What this revision drops is pruned without waiting for the new objects to be healthy.');
    return result;
  });
}
