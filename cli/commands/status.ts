import { setTimeout as sleep } from 'node:timers/promises';
import type { Lease } from '../../lib/api/heartbeat.ts';
import { HEARTBEATS } from '../../lib/api/heartbeat.ts';
import { TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { Informer } from '../../lib/kube/informer.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { listClusters } from '../../lib/operations/fleet/clusters.ts';
import type { StatusObjects, StatusScope } from '../../lib/operations/status/read.ts';
import { readStatus, staleStatusWarning, statusQueries } from '../../lib/operations/status/read.ts';
import { publicStatus, summarizeBundles } from '../../lib/operations/status/summary.ts';
import { fleetScope } from '../input/fleet-scope.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { clusterDetailLines } from '../output/fleet-view.ts';
import { LiveText } from '../output/live-text.ts';
import { detailLines, overviewLines } from '../output/status-view.ts';
import { isInteractive, type Line, print, warn, warning } from '../output/terminal.ts';
import { InformerSet } from '../wait/informer-set.ts';
import { waitForInterrupt } from '../wait/interrupt.ts';

const FRAME_MS = 100;
const HEARTBEAT_CHECK_MS = 5000;

export interface StatusOptions extends HubOptions {
  readonly name?: string;
  readonly allNamespaces?: boolean;
  readonly cluster?: string;
  readonly check?: boolean;
  readonly watch?: boolean;
  readonly output?: Format;
}

function scopeOf({ name, namespace, allNamespaces }: StatusOptions): StatusScope {
  return { name, namespace: allNamespaces ? undefined : namespace };
}

function statusLines(
  { name, namespace, allNamespaces }: StatusOptions,
  { bundles, deliveries, fleet }: StatusObjects,
): Line[] {
  const rows = summarizeBundles(bundles, deliveries, fleet);
  if (name) return rows[0] ? detailLines(rows[0]) : [`${name}: deleted`];
  return overviewLines(rows, fleet, allNamespaces ? undefined : namespace, process.stdout.columns || 80);
}

async function watch(hub: KubeClient, options: StatusOptions, first: StatusObjects): Promise<never> {
  const informers = new InformerSet(hub);
  const queries = statusQueries(scopeOf(options));
  const bundles = informers.watch<Bundle>(...queries.bundles);
  const deliveries = informers.watch<Delivery>(...queries.deliveries);
  const fleet = first.fleet && informers.watch<TargetCluster>(TARGET_CLUSTERS);
  const leases = first.leases && informers.watch<Lease>(HEARTBEATS);
  const latest = <T extends HasMetadata>(informer: Informer<T, T> | undefined): T[] | undefined =>
    informer?.hasListed ? informer.values() : undefined;
  const live = new LiveText();
  for (;;) {
    const objects: StatusObjects = {
      bundles: latest(bundles) ?? first.bundles,
      deliveries: latest(deliveries) ?? first.deliveries,
      fleet: latest(fleet) ?? first.fleet,
      leases: latest(leases) ?? first.leases,
    };
    const staleness = informers.error
      ? `this status may be out of date: ${messageOf(informers.error)}`
      : staleStatusWarning(objects, Date.now());
    live.show([
      ...(staleness ? warning(staleness) : []),
      ...statusLines(options, objects),
      ...(isInteractive() ? [] : ['']),
    ]);
    await informers.nextChange(HEARTBEAT_CHECK_MS);
    await sleep(FRAME_MS);
  }
}

async function clusterStatus(hub: KubeClient, options: StatusOptions): Promise<boolean> {
  const { name, output } = options;
  const { items, warnings } = await listClusters(hub, { ...fleetScope(options), bundle: name });
  warnings.forEach(warn);
  if (output) await printData(items[0], output);
  else print(items.flatMap(clusterDetailLines));
  return warnings.length === 0 && items.every(({ state }) => state === 'Ready');
}

/** Resolves to whether all that it shows is Ready, and known to be current. */
async function bundleStatus(hub: KubeClient, options: StatusOptions): Promise<boolean> {
  const { name, output } = options;
  const objects = await readStatus(hub, scopeOf(options));
  if (options.watch) return Promise.race([watch(hub, options, objects), waitForInterrupt().then(() => true)]);
  const staleness = staleStatusWarning(objects, Date.now());
  if (staleness) warn(staleness);
  const rows = summarizeBundles(objects.bundles, objects.deliveries, objects.fleet);
  const items = rows.map(publicStatus);
  if (output) await printData(name ? items[0] : { apiVersion: 'v1', kind: 'List', items }, output);
  else print(statusLines(options, objects));
  return !staleness && rows.every(({ state }) => state === 'Ready');
}

export async function run(options: StatusOptions): Promise<number> {
  const { name, cluster, check } = options;
  if (name && options.allNamespaces) throw new UsageError('a Bundle is named within one namespace: use -n, not -A');
  if (cluster && options.watch) throw new UsageError('--watch does not go with --cluster');
  const isReady = await (cluster ? clusterStatus : bundleStatus)(openHub(options), options);
  return check && !isReady ? 1 : 0;
}
