import { clusterAt } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { removeUnusedCredentials } from './credentials.ts';

/**
 * Deletes a TargetCluster and then the credentials that `joinCluster` stored for it, and describes the credentials
 * that were removed. `onUnregistered` is called between the two. Delivered objects stay on the cluster.
 */
export async function leaveCluster(
  hub: KubeClient,
  name: string,
  onUnregistered?: () => void,
): Promise<string | undefined> {
  const cluster = await hub.get<TargetCluster>(clusterAt(name));
  if (!cluster) throw new Error(`no cluster named ${name} has joined`);
  await hub.delete(clusterAt(name), { uid: cluster.metadata.uid });
  onUnregistered?.();
  return removeUnusedCredentials(hub, cluster);
}
