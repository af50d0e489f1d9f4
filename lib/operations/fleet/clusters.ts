import { currentCondition } from '../../api/conditions.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, DeliveryStatus, Suspension, TargetCluster } from '../../api/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type LabelSelector, matchesSelector } from '../../kube/selector.ts';
import { isCandidate, isLeaving } from '../../placement/select.ts';
import { describeSuspension, recordInForce } from '../../placement/suspensions.ts';
import { isObserved } from '../../status/delivery.ts';
import { unreachableCause } from '../../status/observed.ts';
import { bundleState, type DisplayState, worstFirst } from '../status/display-state.ts';
import { type FleetScope, type FleetState, type Placed, readFleetState } from './read.ts';

export interface BundleOnCluster
  extends DisplayState,
    Pick<DeliveryStatus, 'failures' | 'pending' | 'unhealthy' | 'leftovers'> {
  readonly namespace: string;
  readonly name: string;
  /** The last revision that was wholly applied on the cluster. */
  readonly revision?: number;
  /** The revision that the cluster has been told to apply. */
  readonly wantedRevision?: number;
}

export interface ClusterOverview extends DisplayState {
  readonly name: string;
  readonly labels?: Readonly<Record<string, string>>;
  /** Undefined until the functions have probed it, and for a tenant. */
  readonly reachable?: boolean;
  readonly suspension?: Partial<Suspension>;
  readonly tenants?: readonly string[];
  /** Worst first. */
  readonly bundles: readonly BundleOnCluster[];
}

export interface ClusterList {
  readonly items: readonly ClusterOverview[];
  readonly warnings: readonly string[];
}

function fromDelivery({ bundle, delivery, state, message }: Placed): BundleOnCluster {
  const { failures, pending, unhealthy, leftovers } = (isObserved(delivery) && delivery.status) || {};
  const { namespace, bundle: name } = keyOfBundle(bundle);
  const revision = delivery.status?.appliedRevision ?? delivery.status?.readyRevision;
  const behind = state === 'Behind' && bundle.status?.rollout?.message;
  return {
    ...{ namespace, name, state, revision, wantedRevision: delivery.spec.revision },
    message: behind ? `revision ${bundle.status?.revision} has not reached it: ${behind}` : message,
    ...{ failures, pending, unhealthy, leftovers },
  };
}

/** For a Bundle that selects the cluster and has no Delivery there, as while its first revision waits at a gate. */
function fromBundle(bundle: Bundle): BundleOnCluster {
  const { namespace, bundle: name } = keyOfBundle(bundle);
  const { message } = bundleState(bundle);
  return { namespace, name, state: 'Pending', message: `nothing has been delivered here yet: ${message}` };
}

function overallState(cluster: TargetCluster | undefined, [worst]: readonly BundleOnCluster[]): DisplayState {
  const cause = cluster && unreachableCause(cluster);
  if (cause !== undefined) return { state: 'Unreachable', message: cause };
  if (cluster?.spec.suspend)
    return { state: 'Suspended', message: `it is ${describeSuspension(recordInForce(cluster.spec))}` };
  if (isLeaving(cluster)) return { state: 'Deleting', message: 'it is leaving the fleet' };
  if (worst && worst.state !== 'Ready') return { state: worst.state, message: `${worst.name}: ${worst.message}` };
  if (cluster && !worst && currentCondition(cluster, 'Reachable')?.status !== 'True')
    return { state: 'Unseen', message: 'kubeferry has not reached it yet' };
  return { state: 'Ready', message: worst ? 'every Bundle is ready' : 'no Bundle goes to it' };
}

/** One row for each cluster, worst first. A tenant gets the clusters that its Bundles are on. */
export function summarizeClusters({ fleet, bundles, placed }: FleetState, only?: string): ClusterOverview[] {
  const byCluster = Map.groupBy(placed, ({ cluster }) => cluster);
  const clusters = new Map(fleet?.map((cluster) => [cluster.metadata.name, cluster]));
  const names = [...(fleet ? clusters : byCluster).keys()].filter((name) => name === (only ?? name));
  const rows = names.map((name): ClusterOverview => {
    const [cluster, present] = [clusters.get(name), byCluster.get(name) ?? []];
    const delivered = new Set(present.map(({ bundle }) => bundle));
    const isAwaited = (bundle: Bundle): boolean =>
      cluster !== undefined &&
      !delivered.has(bundle) &&
      !bundle.metadata.deletionTimestamp &&
      bundle.spec.targets?.count === undefined &&
      isCandidate(keyOfBundle(bundle).namespace, bundle.spec.targets, cluster);
    const all = [...present.map(fromDelivery), ...bundles.filter(isAwaited).map(fromBundle)].sort(
      (a, b) => worstFirst(a, b) || (a.name < b.name ? -1 : 1),
    );
    const reachable = currentCondition(cluster, 'Reachable');
    return {
      name,
      ...overallState(cluster, all),
      labels: cluster?.metadata.labels,
      reachable: reachable && reachable.status === 'True',
      suspension: cluster?.spec.suspend ? (recordInForce(cluster.spec) ?? {}) : undefined,
      tenants: cluster?.spec.tenants?.map(({ namespace }) => namespace),
      bundles: all,
    };
  });
  return rows.sort((a, b) => worstFirst(a, b) || (a.name < b.name ? -1 : 1));
}

/** With `scope.cluster`, that cluster alone, or an error if it is not known. */
export async function listClusters(hub: KubeClient, scope: FleetScope, selector?: LabelSelector): Promise<ClusterList> {
  const state = await readFleetState(hub, scope);
  if (selector && !state.fleet) throw new Error('-l needs the right to list TargetClusters');
  const all = summarizeClusters(state, scope.cluster);
  if (scope.cluster && all.length === 0)
    throw new Error(`no cluster named ${scope.cluster} is known; kubeferry clusters lists them`);
  if (scope.bundle && all[0]?.bundles.length === 0) throw new Error(`${scope.bundle} does not go to ${scope.cluster}`);
  return { items: all.filter(({ labels }) => matchesSelector(selector ?? {}, labels)), warnings: state.warnings };
}
