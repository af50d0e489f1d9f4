import { openChart } from '../helm/chart.ts';
import type { HelmSettings } from '../helm/settings.ts';
import { traitsOf } from '../helm/template.ts';
import type { ChartTraits } from '../helm/traits.ts';
import type { Tree } from '../trees/tree.ts';
import { contentsOf } from './contents.ts';

/**
 * What the chart at `path` may depend on besides its values. It runs no Helm. The values count too, since `tpl` can run
 * them. Throws SourceError.
 */
export async function chartTraits(
  tree: Tree,
  path: string,
  settings: Pick<HelmSettings, 'values' | 'valuesFiles'> = {},
): Promise<ChartTraits> {
  return traitsOf(await openChart(tree, contentsOf(tree, path).path, settings.valuesFiles), settings);
}
