// Reads a cluster's identity, and records it on a TargetCluster that has none yet.
import { LRUCache } from 'lru-cache';
import { IDENTITY_ANNOTATION, LABEL, LIMITS } from '../api/names.ts';
import { clusterAt, TARGET_CLUSTERS } from '../api/resources.ts';
import type { TargetCluster } from '../api/types.ts';
import { InFlight } from '../base/in-flight.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoreCodes, isKubeError, UnreachableError } from '../kube/errors.ts';
import type { HasMetadata } from '../kube/objects.ts';
import { NAMESPACES, SECRETS } from '../kube/paths.ts';
import { CONNECT_DEADLINE_MS } from '../kube/transport.ts';
import { stateNamespaceOf } from '../placement/select.ts';
import type { Clusters } from './clusters.ts';
import {
  formatIdentity,
  type Identity,
  type IdentityVerdict,
  identityUnknown,
  judgeIdentity,
  recordedIdentity,
} from './identity.ts';

const CONFLICT_TRIES = 3;
const uidReads = new InFlight<KubeClient, HasMetadata | undefined>();
/** By identity, the last attempt of this process to record it. Attempts take turns, so that only one name succeeds. */
const attempts = new LRUCache<string, Promise<unknown>>({ max: LIMITS.clusters });

export interface Verification {
  readonly verdict: IdentityVerdict;
  /** The TargetCluster, with its identity if that has just been recorded. */
  readonly cluster: TargetCluster;
}

export interface VerifyOptions {
  /** All TargetClusters, from a caller who has them at hand. */
  readonly fleet?: readonly HasMetadata[];
  readonly dryRun?: boolean;
}

/** Undefined without the right to read kube-system, or on an API server that has none. */
export async function readIdentity(client: KubeClient, cluster: TargetCluster): Promise<Identity | undefined> {
  const options = { metadataOnly: true, deadlineMs: CONNECT_DEADLINE_MS };
  const namespace = await uidReads.share(client, () =>
    client.get({ ...NAMESPACES, name: 'kube-system' }, options).catch(ignoreCodes(403, 404)),
  );
  const uid = namespace?.metadata.uid;
  return uid === undefined ? undefined : { uid, stateNamespace: stateNamespaceOf(cluster) };
}

/** The identity that the TargetCluster's credentials lead to now. Undefined if the cluster does not tell. */
export async function probeIdentity(clusters: Clusters, cluster: TargetCluster): Promise<Identity | undefined> {
  const connection = await clusters.connect(cluster);
  if (connection instanceof UnreachableError) return undefined;
  return readIdentity(connection.client, cluster).catch((error: unknown) => {
    if (!isKubeError(error)) throw error;
    return undefined;
  });
}

/** The names under which the cluster has inventories. */
export async function namesWithInventories(client: KubeClient, namespace: string): Promise<Set<string>> {
  const options = { labelSelector: `${LABEL.holds}=inventory`, metadataOnly: true };
  const secrets = await client.list<HasMetadata>({ ...SECRETS, namespace }, options).catch(ignoreCodes(403));
  return new Set(secrets?.flatMap(({ metadata }) => metadata.labels?.[LABEL.cluster] ?? []));
}

function listFleet({ hub }: Clusters): Promise<HasMetadata[]> {
  return hub.client.list<HasMetadata>(TARGET_CLUSTERS, { metadataOnly: true });
}

/**
 * Records the identity unless the name has one, or another name has this one. The cluster is probed after the
 * TargetCluster is read, so credentials from before a `join --replace` cannot be recorded after it.
 */
async function record(
  clusters: Clusters,
  name: string,
  knownFleet?: readonly HasMetadata[],
  attempt = 1,
): Promise<TargetCluster | undefined> {
  const hub = clusters.hub.client;
  const cluster = await hub.get<TargetCluster>(clusterAt(name));
  const identity = cluster && !recordedIdentity(cluster) && (await probeIdentity(clusters, cluster));
  if (!identity) return cluster;
  const key = `${identity.uid} ${identity.stateNamespace}`;
  const previous = attempts.get(key);
  const write = async (): Promise<TargetCluster> => {
    await previous?.catch(() => undefined);
    // `knownFleet` may not show yet what the previous attempt wrote.
    const fleet = (!previous && knownFleet) || (await listFleet(clusters));
    if (judgeIdentity(cluster, identity, fleet).status === 'False') return cluster;
    const annotations = { [IDENTITY_ANNOTATION]: formatIdentity(name, identity, Date.now()) };
    return hub.mergePatch<TargetCluster>(clusterAt(name), { metadata: { annotations } }, cluster.metadata);
  };
  const writing = write();
  attempts.set(key, writing);
  return writing.catch((error: unknown) => {
    if (attempt < CONFLICT_TRIES && hasCode(error, 404, 409)) return record(clusters, name, knownFleet, attempt + 1);
    if (hasCode(error, 403)) return cluster;
    throw error;
  });
}

/** Of names that have no identity yet, one that has delivered to the cluster goes first, and then the older one. */
async function recordEarlierNames(clusters: Clusters, client: KubeClient, cluster: TargetCluster): Promise<void> {
  const { name, creationTimestamp = '' } = cluster.metadata;
  const names = await namesWithInventories(client, stateNamespaceOf(cluster));
  const hasDelivered = names.delete(name);
  for (const otherName of names) {
    const other = await clusters.hub.client.get(clusterAt(otherName), { metadataOnly: true });
    if (other && (!hasDelivered || (other.metadata.creationTimestamp ?? '') < creationTimestamp))
      await record(clusters, otherName);
  }
}

/** Judges `found`, which was read through `client`. Sends no request once the TargetCluster has its identity. */
export async function verifyIdentity(
  clusters: Clusters,
  { client, cluster, found }: { client: KubeClient; cluster: TargetCluster; found: Identity | undefined },
  { fleet, dryRun }: VerifyOptions = {},
): Promise<Verification> {
  if (!found || recordedIdentity(cluster)) return { cluster, verdict: judgeIdentity(cluster, found, fleet ?? []) };
  if (dryRun) return { cluster, verdict: judgeIdentity(cluster, found, fleet ?? (await listFleet(clusters))) };
  const { name, annotations } = cluster.metadata;
  await recordEarlierNames(clusters, client, cluster);
  const latest = await record(clusters, name, fleet);
  const value = recordedIdentity(latest) && latest?.metadata.annotations?.[IDENTITY_ANNOTATION];
  if (value) {
    const metadata = { ...cluster.metadata, annotations: { ...annotations, [IDENTITY_ANNOTATION]: value } };
    return { cluster: { ...cluster, metadata }, verdict: judgeIdentity({ metadata }, found, []) };
  }
  const verdict = judgeIdentity(cluster, found, await listFleet(clusters));
  const unrecorded = identityUnknown(name, 'its identity could not be recorded on the hub; run kubeferry install');
  return { cluster, verdict: verdict.status === 'False' ? verdict : unrecorded };
}
