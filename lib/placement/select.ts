import { ADMIN_NAMESPACE, DEFAULT_STATE_NAMESPACE, IDENTITY_ANNOTATION, LEAVING_ANNOTATION } from '../api/names.ts';
import type { BundleSpec, TargetCluster } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { matchesSelector } from '../kube/selector.ts';
import { stageOf } from './gates.ts';
import { isOpenTo } from './tenants.ts';

export type Targets = NonNullable<BundleSpec['targets']>;

export interface ClusterSelection {
  readonly clusters: readonly TargetCluster[];
  /** Clusters that the Bundle names but cannot use, each with the reason. */
  readonly missing: readonly string[];
}

export function isTargeted(targets: Targets | undefined, { metadata }: TargetCluster): boolean {
  if (targets?.clusterNames?.includes(metadata.name)) return true;
  return targets?.clusterSelector !== undefined && matchesSelector(targets.clusterSelector, metadata.labels);
}

/** Whether `leave --prune` has begun to take every Bundle off the cluster. */
export function isLeaving(cluster: TargetCluster | undefined): boolean {
  return cluster?.metadata.annotations?.[LEAVING_ANNOTATION] === 'true';
}

/** Whether a Bundle of this namespace may go to the cluster, before `count` narrows the choice. */
export function isCandidate(namespace: string, targets: Targets | undefined, cluster: TargetCluster): boolean {
  return isOpenTo(namespace, cluster) && isTargeted(targets, cluster) && !isLeaving(cluster);
}

export function stateNamespaceOf(cluster: TargetCluster): string {
  return cluster.spec.stateNamespace ?? DEFAULT_STATE_NAMESPACE;
}

/** Changes when rendering for the cluster, or the way to reach it, may have. Recording its identity changes neither. */
export function clusterDigestOf({ metadata, spec }: TargetCluster): string {
  const { [IDENTITY_ANNOTATION]: _, ...others } = metadata.annotations ?? {};
  const annotations = Object.keys(others).length > 0 ? others : undefined;
  return digestOf([metadata.labels, annotations, spec]).slice(0, 16);
}

/**
 * Picks `count` clusters: those that have the Bundle, then one for each required stage that has none, and then from the
 * smallest `spreadBy` group, with ties broken by a hash.
 */
function pick(
  candidates: readonly TargetCluster[],
  targets: Targets,
  rollout: BundleSpec['rollout'],
  seed: string,
  current: ReadonlySet<string>,
): TargetCluster[] {
  const groupOf = ({ metadata }: TargetCluster): string => metadata.labels?.[targets.spreadBy ?? ''] ?? '';
  const ranks = new Map(candidates.map((cluster) => [cluster, digest(`${seed}/${cluster.metadata.name}`)]));
  const ranked = candidates.toSorted((a, b) => (ranks.get(a) ?? '').localeCompare(ranks.get(b) ?? '', 'en'));
  const sizes = new Map<string, number>();
  const withPosition = (cluster: TargetCluster): { cluster: TargetCluster; position: number } => {
    const position = sizes.get(groupOf(cluster)) ?? 0;
    sizes.set(groupOf(cluster), position + 1);
    return { cluster, position };
  };
  const spread = (clusters: readonly TargetCluster[]): TargetCluster[] =>
    clusters
      .map(withPosition)
      .sort((a, b) => a.position - b.position)
      .map(({ cluster }) => cluster);
  const isCurrent = ({ metadata }: TargetCluster): boolean => current.has(metadata.name);
  const byStage = Map.groupBy(ranked, ({ metadata }) => stageOf(rollout, metadata.labels));
  const needed = new Set(
    (rollout?.stages ?? []).flatMap((stage) => {
      const members = stage.optional ? [] : (byStage.get(stage) ?? []);
      return members.find(isCurrent) ?? members[0] ?? [];
    }),
  );
  const inOrder = (clusters: readonly TargetCluster[]): TargetCluster[] => [
    ...spread([...needed].filter((cluster) => clusters.includes(cluster))),
    ...spread(clusters.filter((cluster) => !needed.has(cluster))),
  ];
  const others = ranked.filter((cluster) => !isCurrent(cluster));
  return [...inOrder(ranked.filter(isCurrent)), ...inOrder(others)].slice(0, targets.count);
}

/** `current` names the clusters that have the Bundle now. The result is in order of name. */
export function selectClusters(
  bundle: { readonly namespace: string; readonly name: string; readonly targets?: Targets } & Pick<
    BundleSpec,
    'rollout'
  >,
  fleet: readonly TargetCluster[],
  current: ReadonlySet<string>,
): ClusterSelection {
  const { namespace, name, targets = {}, rollout } = bundle;
  const candidates = fleet.filter((cluster) => isCandidate(namespace, targets, cluster));
  const chosen = targets.count ? pick(candidates, targets, rollout, `${namespace}/${name}`, current) : candidates;
  const usable = new Set(candidates.map(({ metadata }) => metadata.name));
  const cause =
    namespace === ADMIN_NAMESPACE ? 'is not registered' : `is not registered, or does not list the tenant ${namespace}`;
  const leaving = new Set(
    fleet.filter((cluster) => isOpenTo(namespace, cluster) && isLeaving(cluster)).map(({ metadata }) => metadata.name),
  );
  const unusable =
    chosen.length === targets.count ? [] : (targets.clusterNames ?? []).filter((named) => !usable.has(named));
  return {
    clusters: chosen.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)),
    missing: unusable.map((named) => `cluster ${named} ${leaving.has(named) ? 'is leaving the fleet' : cause}`),
  };
}
