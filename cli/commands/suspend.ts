import { commandFor } from '../../lib/api/commands.ts';
import { listSome } from '../../lib/base/words.ts';
import { suspend } from '../../lib/operations/suspend.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

export interface SuspendOptions extends BundleOptions {
  readonly cluster?: string[];
}

export async function run(options: SuspendOptions): Promise<void> {
  const { name, cluster: clusters } = options;
  const key = keyFor(options);
  await suspend(openHub(options), key, clusters);
  say(`${name}: suspended on ${clusters ? listSome(clusters) : `every cluster until ${commandFor('resume', key)}`}`);
}
