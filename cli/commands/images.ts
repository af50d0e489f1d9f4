import { listImages } from '../../lib/operations/fleet/images.ts';
import { fleetScope } from '../input/fleet-scope.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { imageLines } from '../output/fleet-view.ts';
import { print, warn } from '../output/terminal.ts';

export interface ImagesOptions extends HubOptions {
  readonly pattern?: string;
  readonly cluster?: string;
  readonly output?: Format;
}

export async function run(options: ImagesOptions): Promise<void> {
  const { pattern, output } = options;
  const { items, warnings } = await listImages(openHub(options), fleetScope(options), pattern);
  warnings.forEach(warn);
  if (output) return printData({ items }, output);
  print(
    items.length > 0
      ? imageLines(items)
      : [`No delivered workload has an image${pattern ? ` that matches ${pattern}` : ''}.`],
  );
}
