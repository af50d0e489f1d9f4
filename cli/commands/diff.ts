import { diffBundle, hasDifferences, hasFailures } from '../../lib/operations/diff/diff.ts';
import { keyFor } from '../args/bundle-options.ts';
import type { PushInputOptions } from '../args/push-options.ts';
import { checkPushUsage, specUpdateOf } from '../args/push-options.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { readPushInput } from '../input/push-input.ts';
import type { Format } from '../output/data.ts';
import { printDiff } from '../output/diff-view.ts';
import { warn } from '../output/terminal.ts';

export interface DiffOptions extends PushInputOptions {
  readonly output?: Format;
}

/** Exits with 0 for no differences, 1 for some, and 2 for an error, as `kubectl diff` does. */
export async function run(options: DiffOptions): Promise<number> {
  checkPushUsage(options);
  const diff = await diffBundle(openHub(options), lazyEks, keyFor(options), specUpdateOf(options), () =>
    readPushInput(options),
  );
  await printDiff(diff, options.output);
  if (diff.refusal) warn(diff.refusal);
  if (diff.clusters.some(hasFailures)) return 2;
  return diff.clusters.some(hasDifferences) ? 1 : 0;
}
