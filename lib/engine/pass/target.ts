import type { DeliveryKey } from '../../api/names.ts';
import type { TargetCluster } from '../../api/types.ts';
import type { Clusters, Connection } from '../../clusters/clusters.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Unreachable } from '../../kube/errors.ts';
import { tenantAccess } from '../../placement/tenants.ts';
import { RevisionStore } from '../../revisions/store.ts';
import { SourceReader } from '../../sources/source-reader.ts';

export function connectHub({ hub }: Clusters): Hub {
  return { ...hub, revisions: new RevisionStore(hub.client), sources: new SourceReader(hub) };
}

/** Rule 11: the only way to a Target, so no pass can act for a tenant as anyone else. Undefined if it may not act at all. */
export async function connectTarget(
  clusters: Clusters,
  key: DeliveryKey,
  cluster: TargetCluster,
): Promise<Target | Unreachable | undefined> {
  const access = tenantAccess(key.namespace, cluster);
  if (!access) return undefined;
  const connection = await clusters.connect(cluster);
  if (connection instanceof Unreachable) return connection;
  return {
    key,
    cluster,
    connection,
    tenantClient: access.impersonate ? connection.client.as(access.impersonate) : connection.client,
  };
}

export interface Hub extends Connection {
  readonly revisions: RevisionStore;
  readonly sources: SourceReader;
}

/** One Delivery's way to its cluster. */
export interface Target {
  readonly key: DeliveryKey;
  readonly cluster: TargetCluster;
  /** As the cluster's own identity, which keeps the inventories. */
  readonly connection: Connection;
  /** As the tenant, if there is one. Every object of the Bundle is read and written through it. */
  readonly tenantClient: KubeClient;
}
