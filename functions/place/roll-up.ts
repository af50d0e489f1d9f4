import { type ConditionState, currentCondition } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { Bundle, BundleStatus, Delivery, Finding, RolloutStatus, TargetCluster } from '../../lib/api/types.ts';
import { pluralize } from '../../lib/base/words.ts';
import { matches } from '../../lib/kube/selector.ts';
import {
  type Cause,
  type Conditions,
  capForStatus,
  capUnhealthy,
  deriveConditions,
  unknown,
} from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { isSuspended } from './assign.ts';

/** Of the reasons for Unknown, the first that any cluster has is the Bundle's. */
const UNKNOWN_REASONS = ['Progressing', 'Pending', 'ClusterUnreachable', 'Suspended'];
const LISTS = ['failures', 'pending', 'unhealthy', 'leftovers', 'differences'] as const;

export interface Fleet {
  readonly bundle: Bundle;
  /** Those selected, whether or not they have a Delivery yet. */
  readonly clusters: readonly TargetCluster[];
  /** With those that are being removed. */
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly revision?: number;
  readonly rollout?: RolloutStatus;
  readonly sourceError?: string;
  /** Why some cluster that the Bundle wants cannot be given a Delivery. */
  readonly obstacles: readonly string[];
}

export interface RollUp {
  readonly verdicts: Conditions;
  readonly details: Pick<BundleStatus, (typeof LISTS)[number] | 'clusters' | 'warnings'>;
}

interface ClusterStatus {
  readonly name: string;
  readonly applied: ConditionState;
  /** Set only if its status is about the Bundle's revision, and is not stale. */
  readonly current?: Delivery;
}

/** Rule 5: waiting, stale and unreachable are Unknown, and a stale failure is not a failure. */
function standingOf({ bundle, deliveries, revision, rollout }: Fleet, cluster: TargetCluster): ClusterStatus {
  const { name } = cluster.metadata;
  const delivery = deliveries.get(name);
  const cause = unreachableCause(cluster);
  if (isSuspended(bundle, name)) return { name, applied: unknown('Suspended', 'it is suspended') };
  if (cause !== undefined) return { name, applied: unknown('ClusterUnreachable', cause) };
  const applied = currentCondition(delivery, 'Applied');
  if (applied && (delivery?.spec.revision === revision || applied.reason === 'ClusterUnreachable'))
    return { name, applied, current: delivery };
  if (delivery?.spec.revision === revision || rollout?.waitsFor === undefined)
    return { name, applied: unknown('Progressing', `it does not have revision ${revision} yet`) };
  return { name, applied: unknown(rollout.waitsFor === 'Clusters' ? 'Progressing' : 'Pending', rollout.message ?? '') };
}

function summed(some: readonly { readonly name: string; readonly verdict: Cause }[], total: number): Cause | undefined {
  const [first] = some;
  const share = some.length > 1 ? ` (${some.length} of ${total} clusters)` : '';
  return first && { reason: first.verdict.reason, message: `${first.name}: ${first.verdict.message}${share}` };
}

function appliedOf(fleet: Fleet, standings: readonly ClusterStatus[]): ConditionState {
  // A cluster that has been given the revision says more than one that waits for its turn.
  const isBehind = ({ name }: ClusterStatus): number =>
    Number(fleet.deliveries.get(name)?.spec.revision !== fleet.revision);
  const ordered = standings.toSorted((a, b) => isBehind(a) - isBehind(b));
  const where = (test: (applied: ConditionState) => boolean): Cause | undefined =>
    summed(
      ordered.filter(({ applied }) => test(applied)).map(({ name, applied }) => ({ name, verdict: applied })),
      standings.length,
    );
  if (fleet.sourceError) return { status: 'False', reason: 'SourceError', message: fleet.sourceError };
  const failed = where(({ status }) => status === 'False');
  if (failed) return { status: 'False', ...failed };
  const [obstacle] = fleet.obstacles;
  const { namespace } = fleet.bundle.metadata;
  const tenancy = namespace === ADMIN_NAMESPACE ? '' : ` and lists the tenant ${namespace}`;
  if (standings.length === 0) return unknown('NoClusters', obstacle ?? `no cluster matches the targets${tenancy}`);
  const waiting =
    UNKNOWN_REASONS.map((wanted) => where(({ reason }) => reason === wanted)).find(Boolean) ??
    where(({ status }) => status !== 'True');
  if (waiting) return { status: 'Unknown', ...waiting };
  if (obstacle) return unknown('Pending', obstacle);
  return {
    status: 'True',
    reason: 'Applied',
    message: `revision ${fleet.revision} is applied on ${pluralize(standings.length, 'cluster')}`,
  };
}

function departing({ deliveries }: Fleet): Delivery[] {
  return [...deliveries.values()].filter(({ spec }) => spec.remove);
}

function whyStaying(delivery: Delivery): string {
  return `${delivery.spec.cluster}: ${currentCondition(delivery, 'Applied')?.message ?? 'its removal has been ordered'}`;
}

function warningsOf(fleet: Fleet, current: readonly Delivery[]): string[] {
  const { bundle, clusters, obstacles } = fleet;
  const { overrides = [], targets } = bundle.spec;
  const isIdle = ({ clusterSelector = {} }: (typeof overrides)[number]): boolean =>
    clusters.length > 0 && !clusters.some(({ metadata }) => matches(clusterSelector, metadata.labels));
  const isShort = targets?.count !== undefined && clusters.length < targets.count && !bundle.metadata.deletionTimestamp;
  return [
    ...obstacles,
    ...(isShort ? [`count is ${targets.count}, but the targets match ${pluralize(clusters.length, 'cluster')}`] : []),
    ...overrides.flatMap((override, index) =>
      isIdle(override) ? `overrides[${index}] matches no selected cluster` : [],
    ),
    ...new Set(current.flatMap(({ status }) => status?.warnings ?? [])),
    ...departing(fleet).map((delivery) => `still to be removed from ${whyStaying(delivery)}`),
  ];
}

function verdictsOf(fleet: Fleet, standings: readonly ClusterStatus[]): Conditions {
  const { bundle, rollout } = fleet;
  if (bundle.metadata.deletionTimestamp) {
    const staying = departing(fleet);
    const stuck = staying.find(isObserved);
    const { status = 'Unknown', reason = 'Progressing' } = currentCondition(stuck, 'Applied') ?? {};
    const remedy = `; to leave the objects where they are, run kubeferry delete ${bundle.metadata.name} --orphan`;
    const message = `its deletion waits for ${pluralize(staying.length, 'cluster')}${stuck ? `: ${whyStaying(stuck)}${remedy}` : ''}`;
    return deriveConditions({ status, reason, message });
  }
  const having = (type: 'Available' | 'Stalled', status: ConditionState['status']): Cause | undefined => {
    const some = standings.flatMap(({ name, current }) => {
      const verdict = currentCondition(current, type);
      return verdict?.status === status ? { name, verdict } : [];
    });
    return summed(some, standings.length);
  };
  const halt = rollout?.waitsFor === 'Halted' ? { reason: 'RolloutHalted', message: rollout.message ?? '' } : undefined;
  return deriveConditions(appliedOf(fleet, standings), having('Available', 'False'), having('Stalled', 'True') ?? halt);
}

/** Sums up a Bundle's Deliveries, counted against the clusters that it selects. */
export function rollUp(fleet: Fleet): RollUp {
  const standings = fleet.clusters.map((cluster) => standingOf(fleet, cluster));
  const current = standings.flatMap((standing) => standing.current ?? []);
  const reporting = [...current, ...departing(fleet).filter(isObserved)];
  const count = (test: (standing: ClusterStatus) => boolean): number => standings.filter(test).length;
  const lists = LISTS.map((list): [string, Finding[] | undefined] => [
    list,
    (list === 'unhealthy' ? capUnhealthy : capForStatus)(reporting.flatMap(({ status }) => status?.[list] ?? [])),
  ]);
  return {
    verdicts: verdictsOf(fleet, standings),
    details: {
      ...Object.fromEntries(lists),
      warnings: capForStatus(warningsOf(fleet, current)),
      clusters: {
        selected: standings.length,
        updated: count(
          ({ name }) => fleet.revision !== undefined && fleet.deliveries.get(name)?.spec.revision === fleet.revision,
        ),
        applied: count(({ applied }) => applied.status === 'True'),
        available: count((standing) => currentCondition(standing.current, 'Available')?.status === 'True'),
        failed: count(({ applied }) => applied.status === 'False'),
        unreachable: count(({ applied }) => applied.reason === 'ClusterUnreachable'),
      },
    },
  };
}
