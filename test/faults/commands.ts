// The commands that a trial's user runs to answer kubeferry. Everything else that the user does is a plain write.
import { messageOf } from '../../lib/kube/errors.ts';
import { approvePrune } from '../../lib/operations/approve.ts';
import { joinCluster } from '../../lib/operations/clusters/join.ts';
import type { Any, Cluster } from '../support/cluster.ts';
import { targetCluster } from '../support/objects.ts';

/** `approve NAME --prune`. Gives its outcome, as status may have moved on since the user read it. */
export function approveDrop(hub: Cluster, bundle: string): Promise<string> {
  return approvePrune(hub.client, { namespace: 'kubeferry', bundle }, {}).then(() => 'done', messageOf);
}

/** `join NAME --replace`. Gives the TargetCluster. */
export async function replaceCluster(hub: Cluster, name: string): Promise<Any> {
  await joinCluster(hub.client, { name, replace: true });
  return hub.get(targetCluster(name));
}
