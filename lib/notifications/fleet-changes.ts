// Turns what happens to single clusters into few events.

import { lastCondition } from '../api/conditions.ts';
import type { BundleEvent, Journal, OpenState, Repair } from '../api/notifier.ts';
import type { Bundle, Delivery, TargetCluster } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import { listSome } from '../base/words.ts';
import { isSuspended } from '../placement/suspensions.ts';
import { unreachableCause } from '../status/observed.ts';

/** For this long after an outage or a repair, the same on another cluster is part of it. */
const SAME_INCIDENT_MS = 5 * 60_000;

export type Change = Pick<BundleEvent, 'type' | 'reason' | 'message' | 'clusters' | 'follows' | 'sharedAs'>;

export interface FleetView {
  readonly selected: ReadonlySet<string>;
  readonly unreachable: ReadonlyMap<string, { readonly since: string; readonly cause: string }>;
  /** The clusters that are unreachable or suspended. */
  readonly away: ReadonlySet<string>;
  readonly repairs: ReadonlyMap<string, Repair>;
}

export function fleetViewOf(
  bundle: Bundle,
  clusters: readonly TargetCluster[],
  deliveries: ReadonlyMap<string, Delivery>,
): FleetView {
  const selected = new Set(clusters.map(({ metadata }) => metadata.name));
  const unreachable = new Map(
    clusters.flatMap((cluster) => {
      const [cause, since = ''] = [unreachableCause(cluster), lastCondition(cluster, 'Reachable')?.lastTransitionTime];
      return cause === undefined ? [] : [[cluster.metadata.name, { since, cause }]];
    }),
  );
  return {
    selected,
    unreachable,
    away: new Set([
      ...unreachable.keys(),
      ...clusters.filter((one) => isSuspended(bundle, one)).map(({ metadata }) => metadata.name),
    ]),
    repairs: new Map(
      deliveries.entries().flatMap(([name, { status }]) => (status?.repaired ? [[name, status.repaired]] : [])),
    ),
  };
}

const isRecent = (at: string | undefined, now: number): boolean => now - Date.parse(at ?? '') < SAME_INCIDENT_MS;
const shortDigest = (value: unknown): string => digestOf(value).slice(0, 12);

/** An outage ends when all of its clusters answer. Bundles that see the same outage give it the same `sharedAs`. */
export function outageChanges(
  before: readonly OpenState[],
  fleet: FleetView,
  now: number,
): { open: OpenState[]; changes: Change[] } {
  const { unreachable, selected } = fleet;
  const isDown = ({ clusters = [] }: OpenState): boolean => clusters.some((name) => unreachable.has(name));
  const open = before.filter(isDown);
  const changes = before.flatMap((outage): Change | [] => {
    const clusters = isDown(outage) ? [] : (outage.clusters ?? []).filter((name) => selected.has(name)).sort();
    if (clusters.length === 0) return [];
    const message = `${listSome(clusters)} can be reached again`;
    return { type: 'Recovered', reason: 'Reachable', message, clusters, sharedAs: shortDigest([outage.key, clusters]) };
  });
  const known = new Set(open.flatMap(({ clusters = [] }) => clusters));
  const clusters = [...unreachable.keys().filter((name) => !known.has(name))].sort();
  const first = unreachable.get(clusters[0] ?? '');
  if (!first) return { open, changes };
  const last = open.at(-1);
  if (last && isRecent(last.at, now))
    return { open: open.with(-1, { ...last, clusters: [...(last.clusters ?? []), ...clusters] }), changes };
  const key = shortDigest([clusters[0], first.since]);
  const message = `${listSome(clusters)} cannot be reached: ${first.cause}`;
  return {
    open: [...open, { type: 'Unreachable', key, at: new Date(now).toISOString(), clusters }],
    changes: [...changes, { type: 'Unreachable', reason: 'ClusterUnreachable', message, clusters, sharedAs: key }],
  };
}

/** A repair of the objects that were just repaired on other clusters makes no event of its own. */
export function repairChanges(
  journal: Journal | undefined,
  repairs: FleetView['repairs'],
  now: number,
): { repairs: Journal['repairs']; changes: Change[] } {
  const recorded = new Map(Object.entries(journal?.repairs ?? {}));
  const fresh = [...repairs].filter(([cluster, { at }]) => at > (recorded.get(cluster) ?? ''));
  if (fresh.length === 0) return { repairs: journal?.repairs, changes: [] };
  const prefixOf = (objects: string): string => `${objects} had drifted on `;
  const untold = fresh.filter(([cluster, { objects }]) => {
    const last = journal?.events?.findLast(({ message }) => message.startsWith(prefixOf(objects)));
    return !last || !isRecent(last.at, now) || last.clusters?.includes(cluster);
  });
  const [first] = untold;
  const clusters = untold.map(([cluster]) => cluster).sort();
  const message = `${prefixOf(first?.[1].objects ?? '')}${listSome(clusters)}`;
  return {
    repairs: { ...journal?.repairs, ...Object.fromEntries(fresh.map(([cluster, { at }]) => [cluster, at])) },
    changes: first ? [{ type: 'DriftRepaired', reason: 'DriftRepaired', message, clusters }] : [],
  };
}
