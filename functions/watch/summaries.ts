import { currentCondition } from '../../lib/api/conditions.ts';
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
import type { Provenance } from '../../lib/inventory/inventory.ts';
import { provenanceOf } from '../../lib/inventory/provenance.ts';
import type { BundleJournal } from '../../lib/notifications/collect.ts';
import type { DependencySpec } from '../../lib/placement/dependents.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { dependencyStateOf, isObserved, isTracked, statusDigestOf } from '../../lib/status/delivery.ts';
import { bundleHash, clusterHash, deliveryHash, hasFinalizer } from '../../lib/status/observed.ts';
import { type Readiness, readinessOf } from '../../lib/status/readiness.ts';
import { type PullSummary, summarizePulls } from './pull-watch.ts';

/** What the informers keep of the hub's objects, to save memory. */
export interface BundleSummary {
  readonly id: string;
  readonly key: BundleKey;
  readonly version: string;
  readonly hash: string;
  /** It is deleted and our finalizer is gone, so only others' finalizers keep it. */
  readonly isFinalized: boolean;
  readonly lacksFinalizer: boolean;
  /** 0.1.0 pinned it, and so place has yet to record the pin and to watch the sources for new content. */
  readonly hasUnrecordedPin: boolean;
  readonly targets: BundleSpec['targets'];
  /** Its status, and so its `reads`, are about its present spec. */
  readonly isObserved: boolean;
  readonly reads: readonly SourceRead[];
  readonly observed?: string;
  readonly retry?: Retry;
  readonly state: Readiness;
  readonly journal: BundleJournal;
  readonly pulls?: PullSummary;
}

export interface DeliverySummary {
  readonly id: string;
  readonly key: DeliveryKey;
  readonly version: string;
  /** Its uid and generation. */
  readonly spec: string;
  /** A digest of the parts of its status that the roll-up reads. */
  readonly status: string;
  readonly hash: string;
  readonly createdAt?: string;
  readonly isObserved: boolean;
  readonly isTracked: boolean;
  readonly isReport: boolean;
  /** Its last pass stopped with TargetAhead. */
  readonly isTargetAhead: boolean;
  readonly provenance: Provenance;
  readonly hasInventory: boolean;
  readonly outcome?: string;
  readonly repairedAt?: string;
  /** Whether its last pass reached the cluster. Undefined if that pass did not try. */
  readonly wasReachable?: boolean;
  readonly state: BundleDependency['state'];
  readonly dependencies?: readonly BundleDependency[];
  readonly dependencySpec: DependencySpec;
  readonly retry?: Retry;
}

export interface ClusterSummary {
  readonly cluster: TargetCluster;
  readonly hash: string;
}

export function isCandidateFor({ key, targets }: BundleSummary, cluster: TargetCluster | undefined): boolean {
  return cluster !== undefined && isCandidate(key.namespace, targets, cluster);
}

export function summarizeBundle(bundle: Bundle): BundleSummary {
  const { metadata, spec, status } = bundle;
  const key = keyOfBundle(bundle);
  return {
    id: bundleId(key),
    key,
    version: `${metadata.uid} ${metadata.resourceVersion}`,
    hash: bundleHash(bundle),
    isFinalized: !hasFinalizer(bundle) && metadata.deletionTimestamp !== undefined,
    lacksFinalizer: !hasFinalizer(bundle),
    hasUnrecordedPin:
      spec.revision !== undefined &&
      spec.revision === status?.revision &&
      !spec.rollbacks &&
      !metadata.deletionTimestamp,
    targets: spec.targets,
    isObserved: isObserved(bundle),
    reads: status?.reads ?? [],
    observed: status?.observed,
    retry: status?.retry,
    state: readinessOf(bundle),
    journal: { key, events: status?.journal?.events },
    pulls: summarizePulls(key, bundle),
  };
}

export function summarizeDelivery(delivery: Delivery): DeliverySummary | undefined {
  if (!hasCanonicalName(delivery)) return undefined;
  const { metadata, spec, status } = delivery;
  const { bundle, needs, remove, report, dependents } = spec;
  const key = keyOfDelivery(delivery);
  const reason = currentCondition(delivery, 'Applied')?.reason;
  const tracked = isTracked(delivery);
  return {
    id: deliveryId(key),
    key,
    version: `${metadata.uid} ${metadata.resourceVersion}`,
    spec: `${metadata.uid} ${metadata.generation}`,
    status: statusDigestOf(delivery),
    hash: deliveryHash(delivery),
    createdAt: metadata.creationTimestamp,
    isObserved: isObserved(delivery),
    isTracked: tracked,
    isReport: spec.report !== undefined,
    isTargetAhead: currentCondition(delivery, 'Stalled')?.reason === 'TargetAhead',
    provenance: provenanceOf(spec),
    hasInventory: status?.hasInventory ?? false,
    outcome: status?.outcome,
    repairedAt: status?.repaired?.at,
    wasReachable: reason === 'ClusterUnreachable' ? false : tracked || undefined,
    state: dependencyStateOf(delivery),
    dependencies: status?.dependencies,
    dependencySpec: { bundle, needs, remove, report, dependents },
    retry: status?.retry,
  };
}

export function summarizeCluster(full: TargetCluster): ClusterSummary {
  const cluster = { ...full, metadata: { ...full.metadata, managedFields: undefined } };
  return { cluster, hash: clusterHash(cluster) };
}
