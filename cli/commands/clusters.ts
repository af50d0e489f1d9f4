import type { LabelSelector } from '../../lib/kube/selector.ts';
import { listClusters } from '../../lib/operations/fleet/clusters.ts';
import { fleetScope } from '../input/fleet-scope.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { clusterListLines } from '../output/fleet-view.ts';
import { print, warn } from '../output/terminal.ts';

export async function run(
  options: HubOptions & { readonly selector?: LabelSelector; readonly output?: Format },
): Promise<void> {
  const { items, warnings } = await listClusters(openHub(options), fleetScope(options), options.selector);
  warnings.forEach(warn);
  if (options.output) return printData({ items }, options.output);
  const none = options.selector ? 'No cluster matches the selector.' : 'No clusters; add one with kubeferry join.';
  print(items.length > 0 ? clusterListLines(items) : [none]);
}
