import { commandFor } from '../api/commands.ts';
import { type BundleKey, LIMITS } from '../api/names.ts';
import { clusterAt } from '../api/resources.ts';
import type { Suspension } from '../api/types.ts';
import { listSome } from '../base/words.ts';
import type { KubeClient } from '../kube/client.ts';
import { patchFor, recordInForce, type Suspendable, type SuspensionPatch } from '../placement/suspensions.ts';
import type { BundleEdit } from './bundles.ts';
import { editBundle, readBundle, readDeliveries, readFleet, retryOnConflict } from './bundles.ts';
import { readCluster } from './clusters/leave.ts';
import { UsageError } from './errors.ts';
import { sign } from './user.ts';

export interface SuspendRequest {
  readonly clusters?: readonly string[];
  readonly reason?: string;
  /** How long until it ends by itself. */
  readonly forMs?: number;
}

async function newRecord(hub: KubeClient, action: Suspension['action'], request: SuspendRequest): Promise<Suspension> {
  const { clusters, reason, forMs } = request;
  if (reason && reason.length > LIMITS.reasonLength)
    throw new UsageError(`a reason is at most ${LIMITS.reasonLength} characters`);
  const { by, at } = await sign(hub);
  const until = forMs === undefined ? undefined : new Date(Date.parse(at) + forMs).toISOString();
  return { action, at, by, clusters: clusters && [...new Set(clusters)].sort(), reason: reason || undefined, until };
}

/** Undefined if the record would change nothing. A new suspension replaces the reason and the end of the one in force. */
export function suspensionPatch(spec: Suspendable, record: Suspension): SuspensionPatch | undefined {
  const scopes = record.clusters ?? [undefined];
  const isSet = (cluster?: string): boolean =>
    Boolean(cluster === undefined ? spec.suspend : spec.suspendedClusters?.includes(cluster));
  if (record.action === 'Resume') return scopes.some(isSet) ? patchFor(spec, record) : undefined;
  const isSame =
    !record.reason && !record.until && scopes.every((one) => isSet(one) && !recordInForce(spec, one)?.until);
  return isSame ? undefined : patchFor(spec, record);
}

function editSuspension(hub: KubeClient, key: BundleKey, record: Suspension): Promise<BundleEdit> {
  return editBundle(hub, key, (bundle) => {
    const spec = suspensionPatch(bundle.spec, record);
    return spec && { spec };
  });
}

/** Refuses unknown names, because a mistyped one would leave the intended cluster unsuspended. */
async function requireKnownClusters(hub: KubeClient, key: BundleKey, clusters: readonly string[]): Promise<void> {
  const [, fleet = [], deliveries] = await Promise.all([
    readBundle(hub, key),
    readFleet(hub),
    readDeliveries(hub, key),
  ]);
  const known = new Set([...fleet.map(({ metadata }) => metadata.name), ...deliveries.map(({ spec }) => spec.cluster)]);
  const unknown = clusters.filter((cluster) => !known.has(cluster));
  if (unknown.length > 0) throw new Error(`no cluster named ${listSome(unknown)} is known`);
}

/** Stops a Bundle's writes to `clusters`, or without them to every cluster. */
export async function suspend(hub: KubeClient, key: BundleKey, request: SuspendRequest = {}): Promise<Suspension> {
  if (request.clusters) await requireKnownClusters(hub, key, request.clusters);
  const record = await newRecord(hub, 'Suspend', request);
  await editSuspension(hub, key, record);
  return record;
}

export interface ResumeResult extends BundleEdit {
  /** The suspensions that are still in force. */
  readonly warnings: readonly string[];
}

/** Undoes the `suspend` that was given the same `clusters`. */
export async function resume(hub: KubeClient, key: BundleKey, clusters?: readonly string[]): Promise<ResumeResult> {
  const [edit, fleet = [], deliveries] = await Promise.all([
    newRecord(hub, 'Resume', { clusters }).then((record) => editSuspension(hub, key, record)),
    readFleet(hub),
    readDeliveries(hub, key),
  ]);
  const { suspend, suspendedClusters = [] } = edit.before.spec;
  const rest = suspendedClusters.filter((cluster) => !clusters?.includes(cluster));
  const whole = fleet
    .flatMap(({ metadata, spec }) => (spec.suspend ? metadata.name : []))
    .filter((name) => deliveries.some(({ spec }) => spec.cluster === name));
  const warnings = [
    clusters && suspend ? `the whole Bundle stays suspended until ${commandFor('resume', key)}` : [],
    rest[0] ? `it stays suspended on ${listSome(rest)} until ${commandFor('resume', key, `--cluster ${rest[0]}`)}` : [],
    whole[0]
      ? `every Bundle stays suspended on ${listSome(whole)} until kubeferry resume --all --cluster ${whole[0]}`
      : [],
  ].flat();
  return { ...edit, warnings };
}

export interface ClusterSuspension {
  readonly record: Suspension;
  /** The clusters whose state it changed. */
  readonly changed: readonly string[];
}

/** Suspends or resumes whole clusters. The TargetCluster holds the suspension, so it covers Bundles that arrive later. */
export async function setClusterSuspension(
  hub: KubeClient,
  action: Suspension['action'],
  { clusters = [], ...request }: SuspendRequest,
): Promise<ClusterSuspension> {
  // A mistyped name is refused before any cluster is changed.
  const [record] = await Promise.all([
    newRecord(hub, action, request),
    ...clusters.map((name) => readCluster(hub, name)),
  ]);
  const changed: string[] = [];
  for (const name of new Set(clusters)) {
    await retryOnConflict(async () => {
      const cluster = await readCluster(hub, name);
      const spec = suspensionPatch(cluster.spec, record);
      if (!spec) return;
      await hub.mergePatch(clusterAt(name), { spec }, cluster.metadata, { metadataOnly: true });
      changed.push(name);
    });
  }
  return { record, changed };
}
