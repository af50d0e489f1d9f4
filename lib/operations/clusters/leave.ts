import { LEAVING_ANNOTATION } from '../../api/names.ts';
import { clusterAt } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { removeUnusedCredentials } from './credentials.ts';

export async function readCluster(hub: KubeClient, name: string): Promise<TargetCluster> {
  const cluster = await hub.get<TargetCluster>(clusterAt(name));
  if (!cluster) throw new Error(`no cluster named ${name} has joined`);
  return cluster;
}

/** Marks a cluster as leaving. From then on no Bundle selects it, and each prunes its objects there. */
export async function startLeaving(hub: KubeClient, { metadata: { name, uid } }: TargetCluster): Promise<void> {
  await hub.mergePatch(clusterAt(name), { metadata: { annotations: { [LEAVING_ANNOTATION]: 'true' } } }, { uid });
}

/**
 * Deletes a TargetCluster and then the credentials that `joinCluster` stored for it, and describes the credentials
 * that were removed. `onUnregistered` is called between the two. Delivered objects stay on the cluster.
 */
export async function leaveCluster(
  hub: KubeClient,
  cluster: TargetCluster,
  onUnregistered?: () => void,
): Promise<string | undefined> {
  await hub.delete(clusterAt(cluster.metadata.name), { uid: cluster.metadata.uid });
  onUnregistered?.();
  return removeUnusedCredentials(hub, cluster);
}
