import type { TargetCluster } from '../api/types.ts';
import { digest } from '../base/json.ts';

const PRODUCTION = /(^|[-_.])(prod|production|prd)([-_.0-9]|$)/i;
const NOT_PRODUCTION = /(^|[-_.])(non|pre)[-_.]?prod/i;

function isProduction({ metadata: { name, labels = {} } }: TargetCluster): boolean {
  return [name, ...Object.values(labels)].some((text) => PRODUCTION.test(text) && !NOT_PRODUCTION.test(text));
}

/**
 * The order in which the clusters of one stage take a revision: by a hash of the name, since neighbouring names tend to
 * share a region or a purpose. Clusters that a name or a label's value calls production go last.
 */
export function inRolloutOrder(clusters: readonly TargetCluster[]): TargetCluster[] {
  return clusters
    .map((cluster) => ({ cluster, rank: `${Number(isProduction(cluster))}${digest(cluster.metadata.name)}` }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ cluster }) => cluster);
}
