import type { BundleSpec, TargetCluster } from '../api/types.ts';
import { stageOf } from './gates.ts';

export function emptyStageMessage(stage: string, held: string): string {
  return `stage ${stage} matches no cluster, and so holds ${held}: mend its clusterSelector, or mark it optional: true`;
}

/** One warning for each stage but `except` that is not optional and has none of the selected `clusters`. */
export function emptyStageWarnings(spec: BundleSpec, clusters: readonly TargetCluster[], except?: string): string[] {
  const { rollout } = spec;
  if (clusters.length === 0 || !rollout?.stages) return [];
  const inUse = new Set(clusters.map(({ metadata }) => stageOf(rollout, metadata.labels)));
  return rollout.stages
    .filter((stage) => !stage.optional && !inUse.has(stage) && stage.name !== except)
    .map(({ name }) => emptyStageMessage(name, 'every new revision'));
}
