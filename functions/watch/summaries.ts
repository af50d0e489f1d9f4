import { currentCondition, isConditionTrue } from '../../lib/api/conditions.ts';
import { type BundleKey, bundleId, type DeliveryKey, deliveryId } from '../../lib/api/names.ts';
import { hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../lib/api/resources.ts';
import type {
  Bundle,
  BundleDependency,
  BundleSpec,
  Delivery,
  Retry,
  SourceRead,
  TargetCluster,
} from '../../lib/api/types.ts';
import { dependencyStateOf, isObserved, isTracked, statusDigestOf } from '../../lib/status/delivery.ts';
import { bundleHash, clusterHash, deliveryHash, hasFinalizer } from '../../lib/status/observed.ts';

/** The watcher keeps these in place of the hub's objects. */
export interface BundleSummary {
  readonly id: string;
  readonly key: BundleKey;
  readonly version: string;
  readonly stamp: string;
  /** Place has nothing left to do for it, and waits for others' finalizers. */
  readonly isReleased: boolean;
  readonly lacksFinalizer: boolean;
  readonly targets: BundleSpec['targets'];
  /** Its status, and so its `reads`, are about its present spec. */
  readonly isObserved: boolean;
  readonly reads: readonly SourceRead[];
  readonly observed?: string;
  readonly retry?: Retry;
  readonly state: 'ready' | 'failed' | 'stalled' | 'progressing';
}

export interface DeliverySummary {
  readonly id: string;
  readonly key: DeliveryKey;
  readonly version: string;
  /** Names its generation. */
  readonly spec: string;
  readonly status: string;
  readonly stamp: string;
  readonly createdAt?: string;
  readonly isObserved: boolean;
  readonly isTracked: boolean;
  readonly isReport: boolean;
  readonly hasInventory: boolean;
  readonly outcome?: string;
  /** What its last pass made of the cluster. Undefined if that pass did not try. */
  readonly reached?: boolean;
  readonly state: BundleDependency['state'];
  readonly dependencies?: readonly BundleDependency[];
  readonly retry?: Retry;
}

export interface ClusterSummary {
  readonly cluster: TargetCluster;
  readonly stamp: string;
}

function stateOf(bundle: Bundle): BundleSummary['state'] {
  if (isConditionTrue(bundle, 'Ready')) return 'ready';
  if (currentCondition(bundle, 'Applied')?.status === 'False') return 'failed';
  return isConditionTrue(bundle, 'Stalled') ? 'stalled' : 'progressing';
}

export function summarizeBundle(bundle: Bundle): BundleSummary {
  const { metadata, spec, status } = bundle;
  const key = keyOfBundle(bundle);
  return {
    id: bundleId(key),
    key,
    version: `${metadata.uid} ${metadata.resourceVersion}`,
    stamp: bundleHash(bundle),
    isReleased: !hasFinalizer(bundle) && metadata.deletionTimestamp !== undefined,
    lacksFinalizer: !hasFinalizer(bundle),
    targets: spec.targets,
    isObserved: isObserved(bundle),
    reads: status?.reads ?? [],
    observed: status?.observed,
    retry: status?.retry,
    state: stateOf(bundle),
  };
}

export function summarizeDelivery(delivery: Delivery): DeliverySummary | undefined {
  if (!hasCanonicalName(delivery)) return undefined;
  const { metadata, spec, status } = delivery;
  const key = keyOfDelivery(delivery);
  const reason = currentCondition(delivery, 'Applied')?.reason;
  const tracked = isTracked(delivery);
  return {
    id: deliveryId(key),
    key,
    version: `${metadata.uid} ${metadata.resourceVersion}`,
    spec: `${metadata.uid} ${metadata.generation}`,
    status: statusDigestOf(delivery),
    stamp: deliveryHash(delivery),
    createdAt: metadata.creationTimestamp,
    isObserved: isObserved(delivery),
    isTracked: tracked,
    isReport: spec.report !== undefined,
    hasInventory: status?.hasInventory ?? false,
    outcome: status?.outcome,
    reached: reason === 'ClusterUnreachable' ? false : tracked || undefined,
    state: dependencyStateOf(delivery),
    dependencies: status?.dependencies,
    retry: status?.retry,
  };
}

export function summarizeCluster(whole: TargetCluster): ClusterSummary {
  const cluster = { ...whole, metadata: { ...whole.metadata, managedFields: undefined } };
  return { cluster, stamp: clusterHash(cluster) };
}
