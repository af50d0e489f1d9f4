import { sync } from '../../lib/operations/sync.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export async function run(options: BundleOptions & WaitOptions & { readonly force?: boolean }): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  const { name, force } = options;
  return withWait(hub, key, options, async () => {
    const result = await sync(hub, key, { force, awaitedStage: awaitedStageOf(options) });
    say(`${name}: asked for a fresh pass on every cluster${force ? ', also on those that are ahead of the hub' : ''}`);
    return result;
  });
}
