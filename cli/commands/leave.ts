import { leaveCluster } from '../../lib/operations/clusters/leave.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

export async function run(options: HubOptions & { readonly name: string }): Promise<void> {
  const { name } = options;
  const removed = await leaveCluster(openHub(options), name, () =>
    say(`${name}: left; everything that was delivered to it stays there`),
  );
  if (removed) say(`${name}: ${removed}`);
}
