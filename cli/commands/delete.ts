import { currentCondition } from '../../lib/api/conditions.ts';
import { CONTROL_ANNOTATIONS, LABEL } from '../../lib/api/names.ts';
import { BUNDLES, bundleAt, DELIVERIES } from '../../lib/api/resources.ts';
import type { Bundle, Delivery } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import { byName } from '../../lib/kube/paths.ts';
import {
  type BundleOptions,
  editBundle,
  keyFor,
  NoSuchBundle,
  readBundle,
  retryingConflicts,
} from '../../lib/operations/bundles.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { hasFinalizer } from '../../lib/status/observed.ts';
import { openHub } from '../input/hub.ts';
import { findingLines } from '../output/findings.ts';
import { print, say } from '../output/terminal.ts';
import { Follower } from '../wait/informer-set.ts';
import { awaitResult, type PollResult } from '../wait/poll.ts';

/** The watch on Deliveries may lag the one on the Bundle, and it alone tells what was left. */
const CATCH_UP_MS = 2000;

export interface DeleteOptions extends BundleOptions {
  readonly orphan?: boolean;
  readonly wait: boolean;
  readonly timeout: number;
}

function whyWaiting(bundle: Bundle): string {
  const { name, deletionTimestamp, finalizers = [] } = bundle.metadata;
  if (deletionTimestamp && !hasFinalizer(bundle)) return `${name} to lose the finalizer ${finalizers.join(', ')}`;
  const applied = deletionTimestamp && currentCondition(bundle, 'Applied');
  return applied ? `${name} to go: ${applied.message}` : 'kubeferry to see the deletion';
}

function report(name: string, orphans: boolean, last: readonly Delivery[]): void {
  const isPruned = (delivery: Delivery): boolean =>
    delivery.spec.remove === 'Prune' && isObserved(delivery) && delivery.status?.removed === true;
  const pruned = orphans ? [] : last.filter(isPruned);
  const untouched = last.filter((delivery) => !pruned.includes(delivery)).map(({ spec }) => spec.cluster);
  print(
    findingLines(
      'Left in place',
      'yellow',
      pruned.flatMap(({ status }) => status?.leftovers ?? []),
      50,
    ),
  );
  const fates = [
    pruned.length > 0 ? `, and removed from ${pluralize(pruned.length, 'cluster')}` : '',
    untouched.length > 0 ? `; its objects stay on ${listSome(untouched.sort())}` : '',
  ];
  say(`${name}: deleted${fates.join('')}`);
}

export async function run(options: DeleteOptions): Promise<void> {
  const { name, namespace } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  const { uid } = (await readBundle(hub, key)).metadata;
  const follower = new Follower(hub);
  const last = new Map<string, Delivery>();
  const bundles = follower.follow<Bundle>({ ...BUNDLES, namespace }, { fieldSelector: byName(name) });
  const deliveries = follower.follow<Delivery>(
    { ...DELIVERIES, namespace },
    {
      labelSelector: `${LABEL.bundle}=${name}`,
      onChange(now, before) {
        const latest = now ?? before;
        if (latest) last.set(latest.spec.cluster, latest);
      },
    },
  );
  await awaitResult(hub, follower, options.timeout, () =>
    bundles.hasListed && deliveries.hasListed ? { result: true } : { awaited: 'the hub' },
  );

  if (options.orphan)
    await editBundle(hub, key, () => ({ metadata: { annotations: { [CONTROL_ANNOTATIONS.orphan]: 'true' } } }));
  const orphans = await retryingConflicts(async () => {
    const { metadata } = await readBundle(hub, key);
    if (metadata.uid !== uid) throw new Error(`${name} has been replaced by another Bundle of that name`);
    if (!metadata.deletionTimestamp) await hub.delete(bundleAt(key), metadata);
    return metadata.annotations?.[CONTROL_ANNOTATIONS.orphan] === 'true';
  }).catch((error: unknown) => {
    // Once orphaned, a Bundle whose deletion was stuck may go before it is read again.
    if (options.orphan && error instanceof NoSuchBundle) return true;
    throw error;
  });
  if (!options.wait) return say(`${name}: its deletion has been ordered`);

  let goneAt: number | undefined;
  await awaitResult(hub, follower, options.timeout, (): PollResult<true> => {
    const bundle = bundles.values().find(({ metadata }) => metadata.uid === uid);
    if (bundle) return { awaited: whyWaiting(bundle) };
    goneAt ??= Date.now();
    return deliveries.size === 0 || Date.now() - goneAt > CATCH_UP_MS ? { result: true } : { awaited: `${name} to go` };
  });
  report(name, orphans, [...new Set([...last.values(), ...deliveries.values()])]);
}
