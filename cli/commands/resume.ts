import { listSome } from '../../lib/base/words.ts';
import { resume } from '../../lib/operations/suspend.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';
import type { SuspendOptions } from './suspend.ts';

export async function run(options: SuspendOptions): Promise<void> {
  const { name, cluster: clusters } = options;
  const { written, warnings } = await resume(openHub(options), keyFor(options), clusters);
  say(`${name}: ${written ? 'resumed' : 'had no suspension to lift'}${clusters ? ` on ${listSome(clusters)}` : ''}`);
  warnings.forEach(warn);
}
