import type { BundleSpec, TargetCluster } from '../api/types.ts';
import { stageOf } from './gates.ts';

/** With `count`, the stage's selector may well match clusters that are not among those selected. */
export function emptyStageMessage(stage: string, held: string, count: number | undefined): string {
  if (count !== undefined)
    return `stage ${stage} matches none of the clusters that count: ${count} selects, and so holds ${held}: raise count, mend the stage's clusterSelector, or mark it optional: true`;
  return `stage ${stage} matches no cluster, and so holds ${held}: mend its clusterSelector, or mark it optional: true`;
}

/** One warning for each stage but `except` that is not optional and has none of the selected `clusters`. */
export function emptyStageWarnings(spec: BundleSpec, clusters: readonly TargetCluster[], except?: string): string[] {
  const { rollout } = spec;
  if (clusters.length === 0 || !rollout?.stages) return [];
  const inUse = new Set(clusters.map(({ metadata }) => stageOf(rollout, metadata.labels)));
  return rollout.stages
    .filter((stage) => !stage.optional && !inUse.has(stage) && stage.name !== except)
    .map(({ name }) => emptyStageMessage(name, 'every new revision', spec.targets?.count));
}
