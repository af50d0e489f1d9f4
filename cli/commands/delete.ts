import { LABEL } from '../../lib/api/names.ts';
import { BUNDLES, DELIVERIES } from '../../lib/api/resources.ts';
import type { Bundle, Delivery } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import { nameSelector } from '../../lib/kube/paths.ts';
import { readBundle } from '../../lib/operations/bundles.ts';
import type { DeletionSummary } from '../../lib/operations/delete.ts';
import { deleteBundle, describePendingDeletion, summarizeDeletion } from '../../lib/operations/delete.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { findingLines } from '../output/findings.ts';
import { print, say } from '../output/terminal.ts';
import { InformerSet } from '../wait/informer-set.ts';
import { awaitResult, type PollResult } from '../wait/poll.ts';

/** How long to wait for the watch on Deliveries after the Bundle has gone. Only they list the leftovers. */
const CATCH_UP_MS = 2000;

export interface DeleteOptions extends BundleOptions {
  readonly orphan?: boolean;
  readonly wait: boolean;
  readonly timeout: number;
}

function printSummary(name: string, { pruned, orphaned, leftovers }: DeletionSummary): void {
  print(findingLines('Left in place', 'yellow', leftovers, 50));
  const removed = pruned.length > 0 ? `, and removed from ${pluralize(pruned.length, 'cluster')}` : '';
  const kept = orphaned.length > 0 ? `; its objects stay on ${listSome(orphaned)}` : '';
  say(`${name}: deleted${removed}${kept}`);
}

export async function run(options: DeleteOptions): Promise<void> {
  const { name, namespace } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  const { uid } = (await readBundle(hub, key)).metadata;
  const informers = new InformerSet(hub);
  const last = new Map<string, Delivery>();
  const bundles = informers.watch<Bundle>({ ...BUNDLES, namespace }, { fieldSelector: nameSelector(name) });
  const deliveries = informers.watch<Delivery>(
    { ...DELIVERIES, namespace },
    {
      labelSelector: `${LABEL.bundle}=${name}`,
      onChange(now, before) {
        const latest = now ?? before;
        if (latest) last.set(latest.spec.cluster, latest);
      },
    },
  );
  await awaitResult(hub, informers, options.timeout, () =>
    bundles.hasListed && deliveries.hasListed ? { result: true } : { awaited: 'the hub' },
  );

  const isOrphaned = await deleteBundle(hub, key, { uid, orphan: options.orphan });
  if (!options.wait) return say(`${name}: its deletion has been ordered`);

  let goneAt: number | undefined;
  await awaitResult(hub, informers, options.timeout, (): PollResult<true> => {
    const bundle = bundles.values().find(({ metadata }) => metadata.uid === uid);
    if (bundle) return { awaited: describePendingDeletion(bundle) };
    goneAt ??= Date.now();
    return deliveries.size === 0 || Date.now() - goneAt > CATCH_UP_MS ? { result: true } : { awaited: `${name} to go` };
  });
  printSummary(name, summarizeDeletion([...new Set([...last.values(), ...deliveries.values()])], isOrphaned));
}
