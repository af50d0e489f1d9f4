import pMap from 'p-map';
import type { DeliveryKey } from '../../api/names.ts';
import { deliveryAt } from '../../api/resources.ts';
import type { Delivery, Finding, TargetCluster } from '../../api/types.ts';
import { Clusters, type EksAccess } from '../../clusters/clusters.ts';
import { checkReadable, openTarget } from '../../engine/pass/open-target.ts';
import { connectTarget, type Target } from '../../engine/pass/target.ts';
import { healthOf } from '../../health/health.ts';
import { summarizePod } from '../../health/pod-causes.ts';
import { asCount, asList, asMap } from '../../health/status.ts';
import { podSelectorOf } from '../../health/workloads.ts';
import { type Entry, type Inventory, isUnwanted } from '../../inventory/inventory.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes, isKubeError, UnreachableError } from '../../kube/errors.ts';
import { groupKind, type KubeObject, keyOf, nameOf, shownRef } from '../../kube/objects.ts';
import { type Observed, observe, wholeObject } from '../../kube/observe.ts';
import { matchesSelector } from '../../kube/selector.ts';
import { locationOf } from '../../render/kinds.ts';
import { isObserved } from '../../status/delivery.ts';
import { readBundle } from '../bundles.ts';
import { readCluster } from '../clusters/leave.ts';

export interface TreePod {
  readonly name: string;
  readonly phase: string;
  readonly ready: boolean;
  readonly restarts: number;
  readonly message?: string;
}

export interface TreeObject extends Pick<Finding, 'kind' | 'namespace' | 'name'> {
  /** Its health, or `Missing`, `Unreadable` or `Leftover`, or the reason why it is not applied. */
  readonly state: string;
  readonly message?: string;
  readonly pods?: readonly TreePod[];
}

export interface ObjectTree {
  readonly cluster: string;
  readonly revision?: number;
  readonly items: readonly TreeObject[];
  readonly warnings: readonly string[];
}

function treePod(pod: KubeObject): TreePod {
  const status = asMap(pod.status);
  const containers = asList(status.containerStatuses).map(asMap);
  return {
    name: pod.metadata.name,
    phase: pod.metadata.deletionTimestamp ? 'Terminating' : String(status.phase ?? 'Pending'),
    ready: asList(status.conditions)
      .map(asMap)
      .some(({ type, status }) => type === 'Ready' && status === 'True'),
    restarts: containers.reduce((sum, { restartCount }) => sum + asCount(restartCount), 0),
    message: summarizePod(pod).cause,
  };
}

function stateOf(entry: Entry, live: Observed | undefined, { healthChecks }: Inventory): string {
  if (live?.state === 'unreadable') return 'Unreadable';
  if (live?.state !== 'present') return entry.expires ? 'Expired' : 'Missing';
  if (isUnwanted(entry)) return 'Leftover';
  return live.object ? healthOf(live.object, healthChecks, entry.hasStatus).state : 'Healthy';
}

/** Reads each object, and each workload's pods, as the Bundle's own identity. Of a Secret it reads only the metadata. */
async function readObjects({ tenantClient }: Target, inventory: Inventory): Promise<TreeObject[]> {
  const entries = new Map(inventory.entries.filter(({ state }) => state !== 'absent').map((one) => [keyOf(one), one]));
  const requests = Array.from(entries, ([key, entry]) => ({ key, at: locationOf(entry, entry) }));
  const found = await observe(tenantClient, requests, (key) => !key.startsWith('Secret/'));
  const podLists = new Map<string | undefined, Promise<KubeObject[] | undefined>>();
  const podsOf = async (entry: Entry, object: KubeObject | undefined): Promise<TreePod[] | undefined> => {
    const selector = object && podSelectorOf(groupKind(object), asMap(object.spec));
    // A pod is named after its workload, so it would show a name that came from a secret input.
    if (!selector || entry.secretParts) return undefined;
    const pods = await podLists.getOrInsertComputed(entry.namespace, (namespace) =>
      tenantClient.list({ apiVersion: 'v1', plural: 'pods', namespace }).catch(ignoreCodes(403)),
    );
    return pods?.filter(({ metadata }) => matchesSelector(selector, metadata.labels)).map(treePod);
  };
  const describe = async ([key, entry]: [string, Entry]): Promise<TreeObject> => ({
    ...shownRef(entry),
    state: stateOf(entry, found.get(key), inventory),
    pods: await podsOf(entry, wholeObject(found.get(key))),
  });
  return pMap(entries, describe, { concurrency: 16 });
}

/** The inventory's revision and objects, or why the cluster could not be read. */
async function readTarget(
  clusters: Clusters,
  key: DeliveryKey,
  cluster: TargetCluster | undefined,
): Promise<{ revision?: number; items: TreeObject[] } | string> {
  if (!cluster) return 'you may not read TargetClusters';
  try {
    const connected = await connectTarget(clusters, key, cluster);
    if (!connected) return 'it does not list this tenant';
    if (connected instanceof UnreachableError) return connected.message;
    const { target, verdict, stored } = await openTarget(clusters, connected, { hadInventory: true, dryRun: true });
    const refusal = verdict.status === 'False' ? verdict : checkReadable(target, stored);
    if (refusal) return refusal.message;
    const inventory = stored?.inventory;
    return { revision: inventory?.provenance.revision, items: inventory ? await readObjects(target, inventory) : [] };
  } catch (error) {
    if (isKubeError(error)) return error.message;
    throw error;
  }
}

/** Messages come from the Delivery's status alone, where they are masked already. */
function withFindings(items: readonly TreeObject[], delivery: Delivery): TreeObject[] {
  const {
    failures = [],
    pending = [],
    unhealthy = [],
    leftovers = [],
  } = (isObserved(delivery) && delivery.status) || {};
  const all = [...items];
  const places = new Map(all.map((item, index) => [nameOf(item), index]));
  for (const finding of [...unhealthy, ...leftovers, ...pending, ...failures]) {
    const { kind, namespace, name, reason, message } = finding;
    const index = places.getOrInsert(nameOf(finding), all.length);
    const item = all[index];
    const isAboutHealth = item && unhealthy.includes(finding);
    if (isAboutHealth && item.state === 'Healthy') continue;
    all[index] = { ...item, kind, namespace, name, state: isAboutHealth ? item.state : reason, message };
  }
  return all.sort(
    (a, b) => Number(a.state === 'Healthy') - Number(b.state === 'Healthy') || (nameOf(a) < nameOf(b) ? -1 : 1),
  );
}

/** One Bundle's objects on one cluster as they are now, those with a problem first. */
export async function readTree(hub: KubeClient, eks: EksAccess, key: DeliveryKey): Promise<ObjectTree> {
  const [, delivery, cluster] = await Promise.all([
    readBundle(hub, key),
    hub.get<Delivery>(deliveryAt(key)),
    readCluster(hub, key.cluster).catch(ignoreCodes(403)),
  ]);
  if (!delivery) throw new Error(`${key.bundle} has not been delivered to ${key.cluster}`);
  const read = await readTarget(new Clusters(hub, eks), key, cluster);
  if (typeof read !== 'string')
    return { cluster: key.cluster, revision: read.revision, items: withFindings(read.items, delivery), warnings: [] };
  return {
    cluster: key.cluster,
    revision: delivery.status?.appliedRevision,
    items: withFindings([], delivery),
    warnings: [
      `only the objects that status reports a problem with are listed, as ${key.cluster} cannot be read from here: ${read}`,
    ],
  };
}
