import { listSome } from '../../lib/base/words.ts';
import {
  type BundleOptions,
  commandFor,
  editBundle,
  keyFor,
  readBundle,
  readDeliveries,
  readFleet,
} from '../../lib/operations/bundles.ts';
import { openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

export interface SuspendOptions extends BundleOptions {
  readonly cluster?: string[];
}

export async function run(options: SuspendOptions): Promise<void> {
  const { name, cluster: clusters } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  if (!clusters) {
    await editBundle(hub, key, ({ spec }) => (spec.suspend ? undefined : { spec: { suspend: true } }));
    return say(`${name}: suspended on every cluster until ${commandFor('resume', key)}`);
  }
  // A mistyped name would leave the cluster that was meant unprotected.
  const [, fleet = [], deliveries] = await Promise.all([
    readBundle(hub, key),
    readFleet(hub),
    readDeliveries(hub, key),
  ]);
  const known = new Set([...fleet.map(({ metadata }) => metadata.name), ...deliveries.map(({ spec }) => spec.cluster)]);
  const unknown = clusters.filter((cluster) => !known.has(cluster));
  if (unknown.length > 0) throw new Error(`no cluster named ${listSome(unknown)} is known`);
  await editBundle(hub, key, ({ spec: { suspendedClusters: before = [] } }) =>
    clusters.every((cluster) => before.includes(cluster))
      ? undefined
      : { spec: { suspendedClusters: [...new Set([...before, ...clusters])].sort() } },
  );
  say(`${name}: suspended on ${listSome(clusters)}`);
}
