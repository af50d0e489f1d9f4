import { clusterAt, keyOfBundle, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { isLabelKey, isLabelValue } from '../../lib/kube/syntax.ts';
import { FEW_DELIVERIES } from '../../lib/placement/cached-reads.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { readDeliveries, roomForDeliveries } from './deliveries.ts';
import { ifTornDown } from './teardown.ts';

/** The part of the hub that decides where one Bundle goes. */
export interface ClustersAndDeliveries {
  /** At least the clusters that the Bundle targets, and those that it has a Delivery on. */
  readonly fleet: readonly TargetCluster[];
  readonly deliveries: ReadonlyMap<string, Delivery>;
  /** How many more Deliveries the hub may have, if the Bundle may need more. */
  readonly room?: number;
}

function listClusters(hub: KubeClient, labelSelector?: string): Promise<TargetCluster[]> {
  return hub.list(TARGET_CLUSTERS, { labelSelector });
}

async function readNamed(hub: KubeClient, names: ReadonlySet<string>): Promise<TargetCluster[]> {
  if (names.size > FEW_DELIVERIES) return (await listClusters(hub)).filter(({ metadata }) => names.has(metadata.name));
  const found = await Promise.all(names.values().map((name) => hub.get<TargetCluster>(clusterAt(name))));
  return found.flatMap((cluster) => cluster ?? []);
}

/** Adds the named clusters that `known` lacks. */
async function including(hub: KubeClient, known: TargetCluster[], names: Iterable<string>): Promise<TargetCluster[]> {
  const unknown = new Set(names).difference(new Set(known.map(({ metadata }) => metadata.name)));
  return [...known, ...(await readNamed(hub, unknown))];
}

/** A superset of the clusters that match the targets. Only `matchLabels` that are valid in a selector narrow the list. */
async function readTargeted(hub: KubeClient, { spec }: Bundle): Promise<TargetCluster[]> {
  const { clusterSelector, clusterNames = [] } = spec.targets ?? {};
  const terms = Object.entries(clusterSelector?.matchLabels ?? {})
    .filter(([key, value]) => isLabelKey(key) && isLabelValue(value))
    .map(([key, value]) => `${key}=${value}`);
  const matching = clusterSelector ? await listClusters(hub, terms.slice(0, 8).join() || undefined) : [];
  return including(hub, matching, clusterNames);
}

/** Whether this pass may create Deliveries, as far as status tells. The hub's limit is then read alongside the rest. */
function mayGrow({ metadata, spec, status }: Bundle, candidates: readonly string[]): boolean {
  const wanted = Math.min(candidates.length, spec.targets?.count ?? candidates.length);
  return !metadata.deletionTimestamp && wanted > (status?.clusters?.updated ?? 0) && !status?.rollout?.waitsFor;
}

/** Reads a Bundle's clusters and Deliveries. One that targets by name or by `matchLabels` does not list the whole fleet. */
export async function readHubState(hub: KubeClient, bundle: Bundle, mayLag: boolean): Promise<ClustersAndDeliveries> {
  const key = keyOfBundle(bundle);
  const { targets } = bundle.spec;
  const orNone = async (clusters: Promise<TargetCluster[]>): Promise<TargetCluster[]> =>
    (await clusters.catch(ifTornDown(hub, key))) ?? [];
  const reading = orNone(readTargeted(hub, bundle));
  const candidates = reading.then((clusters) =>
    clusters.filter((cluster) => isCandidate(key.namespace, targets, cluster)).map(({ metadata }) => metadata.name),
  );
  const readOwn = async (): Promise<ClustersAndDeliveries['deliveries']> => {
    if (bundle.metadata.deletionTimestamp) return readDeliveries(hub, key);
    const expected = targets?.clusterSelector ? await candidates : (targets?.clusterNames ?? []);
    return readDeliveries(hub, key, { expected, mayLag });
  };
  const [targeted, deliveries, room] = await Promise.all([
    reading,
    readOwn(),
    candidates.then((names) => (mayGrow(bundle, names) ? roomForDeliveries(hub).catch(ignoreCodes(404)) : undefined)),
  ]);
  return { fleet: await orNone(including(hub, targeted, deliveries.keys())), deliveries, room };
}
