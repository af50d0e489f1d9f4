import { setTimeout as sleep } from 'node:timers/promises';
import { LABEL } from '../../lib/api/names.ts';
import { BUNDLES, DELIVERIES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { Informer } from '../../lib/kube/informer.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { byName } from '../../lib/kube/paths.ts';
import { NoSuchBundle, readFleet } from '../../lib/operations/bundles.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { HEARTBEATS, type Lease, readHeartbeats, silenceOf } from '../../lib/operations/status/watcher-health.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { Live } from '../output/live-text.ts';
import { detail, overview, type Row, rowsOf } from '../output/status-view.ts';
import { isInteractive, type Line, print, warn, warning } from '../output/terminal.ts';
import { Follower } from '../wait/informer-set.ts';
import { interruption } from '../wait/interrupt.ts';

const FRAME_MS = 100;
const LOOK_AT_CLOCK_MS = 5000;

export interface StatusOptions extends HubOptions {
  readonly name?: string;
  readonly allNamespaces?: boolean;
  readonly watch?: boolean;
  readonly output?: Format;
}

/** The last two are undefined for a tenant. */
type Sight = readonly [Bundle[], Delivery[], TargetCluster[] | undefined, Lease[] | undefined];

function scopeOf({ name, namespace: own, allNamespaces }: StatusOptions) {
  const namespace = allNamespaces ? undefined : own;
  return {
    bundles: [{ ...BUNDLES, namespace }, { fieldSelector: name && byName(name) }],
    deliveries: [{ ...DELIVERIES, namespace }, { labelSelector: name && `${LABEL.bundle}=${name}` }],
  } as const;
}

function staleness(leases: Lease[] | undefined): string | undefined {
  const silence = silenceOf(leases, Date.now());
  return silence && `this status may be out of date, as ${silence}`;
}

function linesOf({ name, namespace, allNamespaces }: StatusOptions, [bundles, deliveries, fleet]: Sight): Line[] {
  const rows = rowsOf(bundles, deliveries, fleet);
  if (name) return rows[0] ? detail(rows[0]) : [`${name}: deleted`];
  return overview(rows, fleet, allNamespaces ? undefined : namespace, process.stdout.columns || 80);
}

/** Inline manifests and overrides may hold a Secret's values, and so may the annotation in which kubectl copies them. */
function dataOf({ bundle, state, message, clusters }: Row): object {
  const { sources, overrides, ...spec } = bundle.spec;
  const { managedFields, annotations, ...metadata } = bundle.metadata;
  return { ...bundle, metadata, spec, summary: { state, message, clusters } };
}

async function watch(hub: KubeClient, options: StatusOptions, first: Sight): Promise<never> {
  const follower = new Follower(hub);
  const scope = scopeOf(options);
  const bundles = follower.follow<Bundle>(...scope.bundles);
  const deliveries = follower.follow<Delivery>(...scope.deliveries);
  const fleet = first[2] && follower.follow<TargetCluster>(TARGET_CLUSTERS);
  const leases = first[3] && follower.follow<Lease>(HEARTBEATS);
  const latest = <T extends HasMetadata>(mirror: Informer<T, T> | undefined): T[] | undefined =>
    mirror?.hasListed ? mirror.values() : undefined;
  const live = new Live();
  for (;;) {
    const sight: Sight = [
      latest(bundles) ?? first[0],
      latest(deliveries) ?? first[1],
      latest(fleet) ?? first[2],
      latest(leases) ?? first[3],
    ];
    const doubt = follower.fault ? `this status may be out of date: ${messageOf(follower.fault)}` : staleness(sight[3]);
    live.show([...(doubt ? warning(doubt) : []), ...linesOf(options, sight), ...(isInteractive() ? [] : [''])]);
    await follower.nextChange(LOOK_AT_CLOCK_MS);
    await sleep(FRAME_MS);
  }
}

export async function run(options: StatusOptions): Promise<void> {
  const { name, namespace, output } = options;
  if (name && options.allNamespaces) throw new UsageError('a Bundle is named within one namespace: use -n, not -A');
  const hub = openHub(options);
  const scope = scopeOf(options);
  const sight: Sight = await Promise.all([
    hub.list<Bundle>(...scope.bundles),
    hub.list<Delivery>(...scope.deliveries),
    readFleet(hub),
    readHeartbeats(hub),
  ]);
  const [bundles, deliveries, fleet, leases] = sight;
  if (name && bundles.length === 0) throw new NoSuchBundle({ namespace, bundle: name });
  if (options.watch) return Promise.race([watch(hub, options, sight), interruption()]);
  const doubt = staleness(leases);
  if (doubt) warn(doubt);
  if (!output) return print(linesOf(options, sight));
  const items = rowsOf(bundles, deliveries, fleet).map(dataOf);
  await printData(name ? items[0] : { apiVersion: 'v1', kind: 'List', items }, output);
}
