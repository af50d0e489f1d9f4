import { valueAt } from '../../base/pointers.ts';
import { groupKind, type KubeObject, nameOf } from '../../kube/objects.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';

/** Where each kind counts its pods, and those of them that have the current template. */
const POD_COUNTS: Readonly<Record<string, readonly [all: string, updated: string]>> = {
  'StatefulSet.apps': ['/status/replicas', '/status/updatedReplicas'],
  'DaemonSet.apps': ['/status/currentNumberScheduled', '/status/updatedNumberScheduled'],
};

function leavesOldPods(workload: KubeObject): boolean {
  const strategy = valueAt(workload, '/spec/updateStrategy');
  return valueAt(strategy, '/type') === 'OnDelete' || Number(valueAt(strategy, '/rollingUpdate/partition')) > 0;
}

/** Names a workload that still runs pods of an older template. Under `OnDelete` or a partition, it is healthy all the same. */
export async function findOldPods(pass: Pass, manifests: readonly Rendered[]): Promise<string | undefined> {
  for (const { ref, object, mapping } of manifests) {
    const counts = POD_COUNTS[groupKind(ref)];
    if (!counts || !mapping || !leavesOldPods(object)) continue;
    const live = await pass.tenantClient.get(locationOf(ref, mapping));
    const [all = 0, updated = 0] = counts.map((pointer) => Number(valueAt(live, pointer) ?? 0));
    if (updated < all) return nameOf(ref);
  }
  return undefined;
}
