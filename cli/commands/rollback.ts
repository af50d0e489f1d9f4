import { rollback } from '../../lib/operations/rollback.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export interface RollbackOptions extends BundleOptions, WaitOptions {
  readonly to?: number;
}

export async function run(options: RollbackOptions): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  return withWait(hub, key, options, async () => {
    const result = await rollback(hub, key, { to: options.to, awaitedStage: awaitedStageOf(options) });
    const action = result.written ? 'rolling back to' : 'already at';
    say(`${options.name}: ${action} revision ${result.revision}, pinned until the next push`);
    return result;
  });
}
