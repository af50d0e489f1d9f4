import { LABEL } from '../../lib/api/names.ts';
import { hasCanonicalName, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { nameSelector } from '../../lib/kube/paths.ts';
import { leaveCluster, readCluster, startLeaving } from '../../lib/operations/clusters/leave.ts';
import { type PlannedRemoval, planLeave } from '../../lib/operations/removal/plan.ts';
import { isLeaving } from '../../lib/placement/select.ts';
import { removalProgress } from '../../lib/status/removal.ts';
import { type ConfirmOptions, confirm, isReviewed } from '../input/confirm.ts';
import { lazyEks } from '../input/eks.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { byBundle, exceptLeftovers, leftoverLines, planLines, resultClauses } from '../output/removal-view.ts';
import { type Line, print, say, wrap } from '../output/terminal.ts';
import { InformerSet } from '../wait/informer-set.ts';
import { awaitResult, type PollResult } from '../wait/poll.ts';
import { followRemovals } from '../wait/removal.ts';

export interface LeaveOptions extends HubOptions, ConfirmOptions {
  readonly name: string;
  readonly prune?: boolean;
  readonly timeout: number;
}

function leaveLines({ name, prune }: LeaveOptions, removals: readonly PlannedRemoval[]): Line[] {
  const note = prune
    ? 'A Bundle goes after those that depend on it. The cluster leaves once all have gone.'
    : 'Nothing on it is updated or repaired from then on.';
  return [
    ...wrap(`Taking ${name}, which has ${pluralize(removals.length, 'Bundle')}, out of the fleet:`),
    ...planLines(removals, byBundle),
    ...wrap(note),
  ];
}

/** Has every Bundle pruned from the cluster, waits for that, and says what became of their objects. */
async function pruneAll(
  hub: KubeClient,
  cluster: TargetCluster,
  removals: readonly PlannedRemoval[],
  timeout: number,
): Promise<string> {
  const { name, uid } = cluster.metadata;
  const informers = new InformerSet(hub);
  const labelSelector = `${LABEL.cluster}=${name}`;
  const { deliveries, log } = await followRemovals(hub, informers, { labelSelector }, timeout);
  await startLeaving(hub, cluster);
  const clusters = informers.watch<TargetCluster>(TARGET_CLUSTERS, { fieldSelector: nameSelector(name) });
  await awaitResult(hub, informers, timeout, (): PollResult<true> => {
    if (!clusters.hasListed) return { awaited: 'the hub' };
    if (!clusters.values().some((now) => now.metadata.uid === uid && isLeaving(now)))
      throw new Error(`${name} has left or joined again meanwhile, so its pruning has stopped`);
    const remaining = deliveries.values().filter(hasCanonicalName);
    const first = remaining.find(({ spec }) => !spec.dependents) ?? remaining[0];
    if (!first) return { result: true };
    const progress = `${byBundle(first)}: ${removalProgress(first)}`;
    const remedy = `to leave the rest where it is, run kubeferry leave ${name}`;
    return { awaited: `${pluralize(remaining.length, 'Bundle')} to go from ${name}: ${progress}; ${remedy}` };
  });
  const orphaned = new Set(removals.flatMap(({ prunes, delivery }) => (prunes ? [] : delivery.metadata.uid)));
  const summary = log.summarize(({ metadata }) => orphaned.has(metadata.uid));
  print(leftoverLines(summary));
  const pruned = summary.results.get('pruned');
  const removed = pruned ? `; removed ${pluralize(pruned.length, 'Bundle')}${exceptLeftovers(summary)}` : '';
  const rest = resultClauses(summary, byBundle, {
    orphaned: (bundles) => `the objects of ${bundles} stay there`,
    partlyPruned: (bundles) => `some objects of ${bundles} stay there`,
    unconfirmed: (bundles) => `no prune of ${bundles} was seen to finish, so objects may stay there`,
  });
  return removed + rest || '; no Bundle had objects there to prune';
}

export async function run(options: LeaveOptions): Promise<void> {
  const { name, prune } = options;
  const hub = openHub(options);
  const cluster = await readCluster(hub, name);
  const removals = await planLeave(hub, cluster, { prune, eks: isReviewed(options) ? lazyEks : undefined });
  if (!(await confirm(options, leaveLines(options, removals), `Take ${name} out of the fleet?`))) return;
  const kept = isLeaving(cluster) ? 'what was not pruned yet' : 'everything that was delivered to it';
  const result = prune ? await pruneAll(hub, cluster, removals, options.timeout) : `; ${kept} stays there`;
  const removed = await leaveCluster(hub, cluster, () => say(`${name}: left${result}`));
  if (removed) say(`${name}: ${removed}`);
}
