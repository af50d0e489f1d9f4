import { approve } from '../../lib/operations/approve.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export interface ApproveOptions extends BundleOptions, WaitOptions {
  readonly stage: string;
  readonly revision?: number;
}

export async function run(options: ApproveOptions): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  const { name, stage, revision } = options;
  return withWait(hub, key, options, async () => {
    const result = await approve(hub, key, { stage, revision, awaitedStage: awaitedStageOf(options) });
    say(`${name}: stage ${stage} is ${result.written ? '' : 'already '}approved for revision ${result.revision}`);
    return result;
  });
}
