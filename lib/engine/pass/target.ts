import type { DeliveryKey } from '../../api/names.ts';
import type { TargetCluster } from '../../api/types.ts';
import type { Clusters } from '../../clusters/clusters.ts';
import { InventoryStore } from '../../inventory/store.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { UnreachableError } from '../../kube/errors.ts';
import { stateNamespaceOf } from '../../placement/select.ts';
import { tenantAccess } from '../../placement/tenants.ts';
import { RevisionStore } from '../../revisions/store.ts';
import { SourceReader } from '../../sources/source-reader.ts';

/** What a pass reads from the hub. */
export interface Hub {
  readonly client: KubeClient;
  readonly revisions: RevisionStore;
  readonly sources: SourceReader;
}

/** One Delivery's connection to its cluster. */
export interface Target {
  readonly key: DeliveryKey;
  readonly cluster: TargetCluster;
  readonly discovery: Discovery;
  /** Acts as the TargetCluster's own identity, which keeps the inventories. */
  readonly adminClient: KubeClient;
  /** Impersonates the tenant, if there is one. Every object of the Bundle is read and written through this client. */
  readonly tenantClient: KubeClient;
}

/** The only way to get a Hub, so no fault of the hub can pass for the target's, even where the two are one cluster. */
export function connectHub(clusters: Clusters): Hub {
  const client = clusters.hub.client.asHub();
  const hub = { client, discovery: new Discovery(client) };
  return { client, revisions: new RevisionStore(client), sources: new SourceReader(hub) };
}

/**
 * Rule 11: the only way to get a Target, so a tenant's pass cannot act as anyone but the tenant.
 * Undefined if the cluster does not admit the Bundle's namespace.
 */
export async function connectTarget(
  clusters: Clusters,
  key: DeliveryKey,
  cluster: TargetCluster,
): Promise<Target | UnreachableError | undefined> {
  const access = tenantAccess(key.namespace, cluster);
  if (!access) return undefined;
  const connection = await clusters.connect(cluster);
  if (connection instanceof UnreachableError) return connection;
  const { client, discovery } = connection;
  const tenantClient = access.impersonate ? client.as(access.impersonate) : client;
  return { key, cluster, discovery, adminClient: client, tenantClient };
}

/** The same target, with clients that cannot write. */
export function dryRunTarget(target: Target): Target {
  return { ...target, adminClient: target.adminClient.dryRun(), tenantClient: target.tenantClient.dryRun() };
}

export function inventoryStore({ adminClient, cluster }: Target): InventoryStore {
  return new InventoryStore(adminClient, stateNamespaceOf(cluster));
}
