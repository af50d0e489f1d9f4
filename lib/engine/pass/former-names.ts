import type { DeliveryKey } from '../../api/names.ts';
import { clusterAt } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import { isClone, recordedIdentity } from '../../clusters/identity.ts';
import { InventoryStore } from '../../inventory/store.ts';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { isPathSegment } from '../../kube/paths.ts';
import { stateNamespaceOf } from '../../placement/select.ts';
import type { Target } from './target.ts';

/**
 * Whether a mark or an inventory under another cluster name is from this cluster's past: that name has left, or it
 * stands for the cluster that this one was restored or cloned from. If not, that name delivers to this API server too.
 */
export async function isFormerName(hub: KubeClient, target: Target, key: DeliveryKey): Promise<boolean> {
  const other = isPathSegment(key.cluster) ? await hub.get<TargetCluster>(clusterAt(key.cluster)) : undefined;
  if (!other || isClone(other) || isClone(target.cluster)) return true;
  const [ours, theirs] = [recordedIdentity(target.cluster), recordedIdentity(other)];
  if (ours && theirs) return ours.uid !== theirs.uid;
  // With no uids to compare: a Delivery stores its inventory on an API server before it marks an object there.
  try {
    return (await new InventoryStore(target.adminClient, stateNamespaceOf(other)).read(key)) === undefined;
  } catch (error) {
    if (hasCode(error, 403)) return false;
    throw error;
  }
}
