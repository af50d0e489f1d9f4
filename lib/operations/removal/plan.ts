import pMap from 'p-map';
import { type BundleKey, bundleId, CONTROL_ANNOTATIONS, LABEL } from '../../api/names.ts';
import { hasTrait } from '../../api/reasons.ts';
import { BUNDLES, DELIVERIES, hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../api/resources.ts';
import type { Bundle, Delivery, Finding, TargetCluster } from '../../api/types.ts';
import { Clusters, type EksAccess } from '../../clusters/clusters.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { nameOf } from '../../kube/objects.ts';
import { CLUSTERS_PER_SELECTOR, dependentsOf, onClusters } from '../../placement/dependents.ts';
import { removalFor } from '../../placement/removal.ts';
import { readHistory } from '../../revisions/history.ts';
import { newSnapshot } from '../../revisions/snapshot.ts';
import { unreachableCause } from '../../status/observed.ts';
import { dependOnIt } from '../../status/removal.ts';
import { ACTIONS } from '../../telemetry/actions.ts';
import { readFleet } from '../bundles.ts';
import { Differ } from '../diff/differ.ts';

const AT_ONCE = { concurrency: 16 };

/** What a command would do with one Bundle's objects on one cluster. */
export interface PlannedRemoval {
  readonly delivery: Delivery;
  readonly prunes: boolean;
  /** How many objects the hub knows the Bundle to have there. */
  readonly objects: number;
  /** From a dry run of the prune. Undefined if the cluster was not read. */
  readonly predicted?: { readonly deleted: number; readonly handedOver: number; readonly kept: readonly Finding[] };
  /** What the prune would wait for, who would be affected, and why the cluster could not be read. */
  readonly notes: readonly string[];
}

/** With `eks`, the prune is tried on each cluster as a dry run. Without it, only the hub is read. */
interface PlanRequest {
  readonly eks?: EksAccess;
}

interface Subject {
  readonly delivery: Delivery;
  /** As it would be once deleted. Undefined if the Delivery's objects stay whatever its Bundle says. */
  readonly bundle: Bundle | undefined;
  readonly cluster: TargetCluster | undefined;
  readonly dependents?: readonly string[];
}

function asDeleted(bundle: Bundle, orphan?: boolean): Bundle {
  const annotations = { ...bundle.metadata.annotations, ...(orphan && { [CONTROL_ANNOTATIONS.orphan]: 'true' }) };
  return { ...bundle, metadata: { ...bundle.metadata, annotations, deletionTimestamp: new Date().toISOString() } };
}

async function listDeliveries(hub: KubeClient, namespace?: string, labelSelector?: string): Promise<Delivery[]> {
  const listed = await hub.list<Delivery>({ ...DELIVERIES, namespace }, { labelSelector }).catch(ignoreCodes(403, 404));
  return listed?.filter(hasCanonicalName) ?? [];
}

/** A Bundle's Deliveries, and at least those of its namespace that share a cluster with them. */
async function listWithNeighbours(hub: KubeClient, { namespace, bundle }: BundleKey): Promise<Delivery[]> {
  const own = await listDeliveries(hub, namespace, `${LABEL.bundle}=${bundle}`);
  if (own.length === 0) return own;
  const names = own.map(({ spec }) => spec.cluster);
  return listDeliveries(hub, namespace, names.length > CLUSTERS_PER_SELECTOR ? undefined : onClusters(names));
}

/** How many objects a Delivery has put on its cluster, by its status. */
export function deliveredObjects({ spec, status }: Delivery): number {
  return spec.report && spec.report.enforced === undefined ? 0 : (status?.objects ?? 0);
}

async function predict(
  clusters: Clusters,
  bundle: Bundle,
  delivery: Delivery,
  cluster: TargetCluster,
): Promise<PlannedRemoval['predicted'] | string> {
  const { revisions } = await readHistory(clusters.hub.client, keyOfBundle(bundle));
  const input = { present: bundle, bundle, snapshot: newSnapshot({}, []), revisions, deliveries: [delivery] };
  const { error, changes, leftovers = [] } = await new Differ(clusters, input).diffCluster(cluster, true);
  if (error !== undefined) return error;
  const count = (verb: string): number => changes.filter(({ action }) => action === verb).length;
  // A diff lists only the objects that would newly be left, and status has the earlier ones.
  const kept = [...(delivery.status?.leftovers ?? []), ...leftovers].filter(({ reason }) => hasTrait(reason, 'stays'));
  return {
    deleted: count(ACTIONS.pruned.verb),
    handedOver: count(ACTIONS.handedOver.verb),
    kept: [...new Map(kept.map((finding) => [nameOf(finding), finding])).values()],
  };
}

async function planRemoval(subject: Subject, clusters: Clusters | undefined): Promise<PlannedRemoval> {
  const { delivery, bundle, cluster, dependents = [] } = subject;
  const objects = deliveredObjects(delivery);
  const needed = dependents.length > 0 ? [dependOnIt(dependents)] : [];
  if (!bundle || removalFor(bundle, delivery.spec) === 'Orphan')
    return { delivery, prunes: false, objects, notes: needed.map((who) => `${who}, and will wait for it`) };
  const isDown = cluster && unreachableCause(cluster) !== undefined;
  const predicted =
    clusters && cluster && !isDown
      ? await predict(clusters, bundle, delivery, cluster).catch(ignoreCodes(403))
      : undefined;
  const notes = [
    ...needed.map((who) => `nothing goes while ${who}`),
    ...(delivery.spec.suspend ? ['nothing goes while it is suspended'] : []),
    ...(isDown ? ['nothing goes while the cluster is unreachable'] : []),
    ...(typeof predicted === 'string' ? [`the cluster could not be read from here: ${predicted}`] : []),
  ];
  return { delivery, prunes: true, objects, notes, predicted: typeof predicted === 'string' ? undefined : predicted };
}

function planRemovals(hub: KubeClient, subjects: readonly Subject[], { eks }: PlanRequest): Promise<PlannedRemoval[]> {
  const clusters = eks && new Clusters(hub, eks);
  return pMap(subjects, (subject) => planRemoval(subject, clusters), AT_ONCE);
}

export interface DeletionPlan {
  readonly removals: readonly PlannedRemoval[];
  /** How many revisions would be lost. Undefined without the right to list them. */
  readonly revisions?: number;
}

/** Says what deleting a Bundle would do. It needs no right that the deletion does not: what may not be read is left out. */
export async function planDeletion(
  hub: KubeClient,
  bundle: Bundle,
  request: PlanRequest & { readonly orphan?: boolean },
): Promise<DeletionPlan> {
  const key = keyOfBundle(bundle);
  const [all, fleet, history] = await Promise.all([
    listWithNeighbours(hub, key),
    readFleet(hub),
    readHistory(hub, key).catch(ignoreCodes(403)),
  ]);
  const clusters = new Map(fleet?.map((cluster) => [cluster.metadata.name, cluster]));
  const specsOn = Map.groupBy(
    all.map(({ spec }) => spec),
    ({ cluster }) => cluster,
  );
  const deleted = asDeleted(bundle, request.orphan);
  const subjects = all
    .filter(({ spec }) => spec.bundle === key.bundle)
    .map((delivery): Subject => {
      const name = delivery.spec.cluster;
      const { staying = [], leaving = [] } = dependentsOf(key.bundle, specsOn.get(name) ?? []) ?? {};
      const hasLeft = fleet && !clusters.has(name);
      const dependents = [...staying, ...leaving];
      return { delivery, bundle: hasLeft ? undefined : deleted, cluster: clusters.get(name), dependents };
    });
  return { removals: await planRemovals(hub, subjects, history ? request : {}), revisions: history?.revisions.length };
}

/** Says what taking a cluster out of the fleet would do. */
export async function planLeave(
  hub: KubeClient,
  cluster: TargetCluster,
  request: PlanRequest & { readonly prune?: boolean },
): Promise<PlannedRemoval[]> {
  const [deliveries, bundles] = await Promise.all([
    listDeliveries(hub, undefined, `${LABEL.cluster}=${cluster.metadata.name}`),
    request.prune ? hub.list<Bundle>(BUNDLES) : [],
  ]);
  const byId = new Map(bundles.map((bundle) => [bundleId(keyOfBundle(bundle)), asDeleted(bundle)]));
  const subjects = deliveries.map((delivery) => ({
    delivery,
    cluster,
    bundle: byId.get(bundleId(keyOfDelivery(delivery))),
  }));
  return planRemovals(hub, subjects, request);
}
