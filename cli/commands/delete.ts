import { commandFor } from '../../lib/api/commands.ts';
import { CONTROL_ANNOTATIONS, LABEL } from '../../lib/api/names.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { pluralize } from '../../lib/base/words.ts';
import { nameSelector } from '../../lib/kube/paths.ts';
import { readBundle } from '../../lib/operations/bundles.ts';
import { deleteBundle, describePendingDeletion } from '../../lib/operations/delete.ts';
import type { RemovalSummary } from '../../lib/operations/removal/log.ts';
import { type DeletionPlan, planDeletion } from '../../lib/operations/removal/plan.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { type ConfirmOptions, confirm, isReviewed } from '../input/confirm.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { byCluster, exceptLeftovers, leftoverLines, planLines, resultClauses } from '../output/removal-view.ts';
import { type Line, print, say, wrap } from '../output/terminal.ts';
import { InformerSet } from '../wait/informer-set.ts';
import { awaitResult, type PollResult } from '../wait/poll.ts';
import { followRemovals } from '../wait/removal.ts';
import { WaitTimeout } from '../wait/timeout.ts';

/** How long to wait for the watch on Deliveries after the Bundle has gone. Only they list the leftovers. */
const CATCH_UP_MS = 2000;

export interface DeleteOptions extends BundleOptions, ConfirmOptions {
  readonly orphan?: boolean;
  readonly wait: boolean;
  readonly timeout: number;
}

function deletionLines({ metadata, spec, status }: Bundle, { removals, revisions }: DeletionPlan): Line[] {
  const { waitsFor, message = waitsFor } = status?.rollout ?? {};
  const history = revisions === undefined ? 'Its history' : `Its history of ${pluralize(revisions, 'revision')}`;
  const passesGates = spec.rollout && removals.some(({ prunes }) => prunes);
  const notes = [
    ...(waitsFor ? [`The rollout of revision ${status?.revision} is under way, and ends: ${message}.`] : []),
    ...(passesGates ? ['A deletion goes to every cluster at once, with no stage, soak or approval.'] : []),
    `${history} is deleted too, so there is no rollback.`,
  ];
  return [
    ...wrap(`Deleting ${metadata.name}, which is on ${pluralize(removals.length, 'cluster')}:`),
    ...planLines(removals, byCluster),
    ...notes.flatMap((note) => wrap(note)),
  ];
}

function printSummary(name: string, summary: RemovalSummary): void {
  print(leftoverLines(summary));
  const pruned = summary.results.get('pruned');
  const removed = pruned ? `, and removed from ${pluralize(pruned.length, 'cluster')}${exceptLeftovers(summary)}` : '';
  const rest = resultClauses(summary, byCluster, {
    orphaned: (clusters) => `its objects stay on ${clusters}`,
    partlyPruned: (clusters) => `its pruning had begun, and the rest of its objects stay on ${clusters}`,
    untouched: (clusters) => `it had written nothing to ${clusters}`,
    unconfirmed: (clusters) => `no prune was seen to finish, so its objects may stay on ${clusters}`,
  });
  say(`${name}: deleted${removed}${rest}`);
}

export async function run(options: DeleteOptions): Promise<void> {
  const { name, namespace, orphan, timeout } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  const asRead = await readBundle(hub, key);
  const plan = await planDeletion(hub, asRead, { orphan, eks: isReviewed(options) ? lazyEks : undefined });
  if (!(await confirm(options, deletionLines(asRead, plan), `Delete ${name}?`))) return;

  const { uid } = asRead.metadata;
  const informers = new InformerSet(hub);
  let last = asRead;
  const bundles = informers.watch<Bundle>(
    { ...BUNDLES, namespace },
    {
      fieldSelector: nameSelector(name),
      onChange(now) {
        if (now && now.metadata.uid === uid) last = now;
      },
    },
  );
  const labelSelector = `${LABEL.bundle}=${name}`;
  const { deliveries, log } = await followRemovals(hub, informers, { namespace, labelSelector }, timeout);
  const wasOrphaned = await deleteBundle(hub, key, { uid, orphan });
  if (!options.wait) return say(`${name}: its deletion has been ordered`);

  let goneAt: number | undefined;
  await awaitResult(hub, informers, timeout, (): PollResult<true> => {
    if (!bundles.hasListed) return { awaited: 'the hub' };
    const bundle = bundles.values().find(({ metadata }) => metadata.uid === uid);
    if (bundle) return { awaited: describePendingDeletion(bundle) };
    goneAt ??= Date.now();
    return deliveries.size === 0 || Date.now() - goneAt > CATCH_UP_MS ? { result: true } : { awaited: `${name} to go` };
  }).catch((error: unknown) => {
    if (!(error instanceof WaitTimeout) || orphan || error.message.includes('--orphan')) throw error;
    throw new WaitTimeout(
      `${error.message}\nto leave the rest of its objects where they are, run ${commandFor('delete', key, '--orphan')}`,
    );
  });
  const isOrphaned = wasOrphaned || last.metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true';
  printSummary(
    name,
    log.summarize(() => isOrphaned),
  );
}
