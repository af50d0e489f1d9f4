import type { DeliveryKey } from '../api/names.ts';
import type { TargetCluster } from '../api/types.ts';
import type { Clusters } from '../clusters/clusters.ts';
import { openTarget } from '../engine/pass/open-target.ts';
import { connectTarget, dryRunTarget, type Target } from '../engine/pass/target.ts';
import { UnreachableError } from '../kube/errors.ts';
import { TransientRenderError } from './render-trees.ts';

/** A Target that cannot write, once it is known to be the cluster that its name stands for. */
export async function connectVerified(
  clusters: Clusters,
  key: DeliveryKey,
  cluster: TargetCluster,
  hadInventory: boolean,
): Promise<Target> {
  const connected = await connectTarget(clusters, key, cluster);
  if (!connected) throw new TransientRenderError(`the cluster does not list the tenant ${key.namespace}`);
  if (connected instanceof UnreachableError) throw connected;
  const { target, verdict } = await openTarget(clusters, connected, { hadInventory, dryRun: true });
  if (verdict.status === 'False') throw new TransientRenderError(verdict.message);
  return dryRunTarget(target);
}
