import { clusterAt } from '../../lib/api/resources.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { dropCredentials } from '../../lib/operations/clusters/credentials.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

export async function run(options: HubOptions & { readonly name: string }): Promise<void> {
  const { name } = options;
  const hub = openHub(options);
  const cluster = await hub.get<TargetCluster>(clusterAt(name));
  if (!cluster) throw new Error(`no cluster named ${name} has joined`);
  await hub.delete(clusterAt(name), { uid: cluster.metadata.uid });
  say(`${name}: left; everything that was delivered to it stays there`);
  const dropped = await dropCredentials(hub, cluster);
  if (dropped) say(`${name}: ${dropped}`);
}
