import { commandFor } from '../../lib/api/commands.ts';
import { formatTime, listSome } from '../../lib/base/words.ts';
import { setClusterSuspension, suspend } from '../../lib/operations/suspend.ts';
import { type SuspendOptions, suspendedKey } from '../args/suspend-options.ts';
import { openHub } from '../input/hub.ts';
import { paint, print, say } from '../output/terminal.ts';

export async function run(
  options: SuspendOptions & { readonly reason?: string; readonly for?: number },
): Promise<void> {
  const { cluster: clusters, reason, for: forMs } = options;
  const key = suspendedKey(options);
  const [hub, request] = [openHub(options), { clusters, reason, forMs }];
  const { until } = key
    ? await suspend(hub, key, request)
    : (await setClusterSuspension(hub, 'Suspend', request)).record;
  const flag = clusters && `--cluster ${clusters.join()}`;
  const resume = key ? commandFor('resume', key, flag) : `kubeferry resume --all ${flag}`;
  const end = until ? ` until ${formatTime(until)} UTC` : '';
  const where = clusters ? listSome(clusters) : 'every cluster';
  say(key ? `${key.bundle}: suspended on ${where}${end}` : `${where}: every Bundle is suspended${end}`);
  print([[until ? 'To end it sooner: ' : 'To end it: ', paint('bold', resume)]]);
}
