import { nameOf } from '../../lib/kube/objects.ts';
import { describePromotion } from '../../lib/operations/history.ts';
import { type PromoteRequest, promote } from '../../lib/operations/promote.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { print, say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export type PromoteOptions = BundleOptions &
  WaitOptions &
  Pick<PromoteRequest, 'stage' | 'all' | 'rotation' | 'revision'>;

export async function run(options: PromoteOptions): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  const { name, stage, all, rotation, revision } = options;
  return withWait(hub, key, options, async () => {
    const result = await promote(hub, key, { stage, all, rotation, revision, awaitedStage: awaitedStageOf(options) });
    const { promotion } = result;
    say(
      `${name}: ${promotion ? describePromotion(promotion) : 'no such gate holds it, so there is nothing to promote'}`,
    );
    if (promotion?.excused)
      print(['Excused, though not healthy:', ...promotion.excused.map((one) => `  ${nameOf(one)}`)]);
    return result;
  });
}
