import { FEW_DELIVERIES } from '../../lib/api/names.ts';
import { clusterAt, keyOfBundle, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import { isLabelKey, isLabelValue } from '../../lib/kube/syntax.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { readDeliveries, roomForDeliveries } from './deliveries.ts';
import { ifTornDown } from './teardown.ts';

/** The part of the hub that bears on where one Bundle goes. */
export interface Survey {
  /** At least the clusters that it targets, and those that it has a Delivery on. */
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

async function including(hub: KubeClient, known: TargetCluster[], names: Iterable<string>): Promise<TargetCluster[]> {
  const unknown = new Set(names).difference(new Set(known.map(({ metadata }) => metadata.name)));
  return [...known, ...(await readNamed(hub, unknown))];
}

/** The server only narrows the list, and only by labels that it would accept in a selector. */
async function readTargeted(hub: KubeClient, { spec }: Bundle): Promise<TargetCluster[]> {
  const { clusterSelector, clusterNames = [] } = spec.targets ?? {};
  const terms = Object.entries(clusterSelector?.matchLabels ?? {})
    .filter(([key, value]) => isLabelKey(key) && isLabelValue(value))
    .map(([key, value]) => `${key}=${value}`);
  const matching = clusterSelector ? await listClusters(hub, terms.slice(0, 8).join() || undefined) : [];
  return including(hub, matching, clusterNames);
}

function mayGrow({ metadata, spec, status }: Bundle, candidates: readonly string[]): boolean {
  const wanted = Math.min(candidates.length, spec.targets?.count ?? candidates.length);
  return !metadata.deletionTimestamp && wanted > (status?.clusters?.updated ?? 0) && !status?.rollout?.waitsFor;
}

/** A Bundle for a few clusters, by name or by `matchLabels`, does not read the rest of the fleet. */
export async function survey(hub: KubeClient, bundle: Bundle, mayLag: boolean): Promise<Survey> {
  const key = keyOfBundle(bundle);
  const { targets } = bundle.spec;
  const orNone = async (clusters: Promise<TargetCluster[]>): Promise<TargetCluster[]> =>
    (await clusters.catch(ifTornDown(hub, key))) ?? [];
  const reading = orNone(readTargeted(hub, bundle));
  const candidates = reading.then((clusters) =>
    clusters.filter((cluster) => isCandidate(key.namespace, targets, cluster)).map(({ metadata }) => metadata.name),
  );
  const readOwn = async (): Promise<Survey['deliveries']> => {
    if (bundle.metadata.deletionTimestamp) return readDeliveries(hub, key);
    const expected = targets?.clusterSelector ? await candidates : (targets?.clusterNames ?? []);
    return readDeliveries(hub, key, { expected, mayLag });
  };
  const [targeted, deliveries, room] = await Promise.all([
    reading,
    readOwn(),
    candidates.then((names) => (mayGrow(bundle, names) ? roomForDeliveries(hub).catch(ignoring(404)) : undefined)),
  ]);
  return { fleet: await orNone(including(hub, targeted, deliveries.keys())), deliveries, room };
}
