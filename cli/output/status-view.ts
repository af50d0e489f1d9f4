import { bundleId } from '../../lib/api/names.ts';
import { hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import {
  bundleStanding,
  type ClusterStanding,
  clusterStandings,
  type DisplayState,
  STATES,
  type State,
  worstFirst,
} from '../../lib/operations/status/display-state.ts';
import { nextCommand, stageNamesOf } from '../../lib/operations/status/wait-condition.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { findingLines } from './findings.ts';
import { columnWidths, type Line, paint, plain, type Span, table, wrap } from './terminal.ts';

const MOST_GROUPS = 12;
const MOST_PROBLEMS = 20;

export interface Row extends DisplayState {
  readonly bundle: Bundle;
  readonly clusters: readonly ClusterStanding[];
}

/** Worst first. */
export function rowsOf(
  bundles: readonly Bundle[],
  deliveries: readonly Delivery[],
  fleet: readonly TargetCluster[] = [],
): Row[] {
  const byName = new Map(fleet.map((cluster) => [cluster.metadata.name, cluster]));
  const byBundle = Map.groupBy(deliveries.filter(hasCanonicalName), (delivery) => bundleId(keyOfDelivery(delivery)));
  const idOf = (bundle: Bundle): string => bundleId(keyOfBundle(bundle));
  const rows = bundles.map((bundle): Row => {
    const clusters = clusterStandings(bundle, byBundle.get(idOf(bundle)) ?? [], byName);
    const own = bundleStanding(bundle);
    const [worst] = clusters;
    // A Bundle's status is summed up from its Deliveries, and so lags them.
    const lags = own.state === 'Ready' && worst && worst.state !== 'Ready' && worst.state !== 'Deleting';
    return {
      bundle,
      clusters,
      ...(lags ? { state: worst.state, message: `${worst.cluster}: ${worst.message}` } : own),
    };
  });
  return rows.sort((a, b) => worstFirst(a, b) || (idOf(a.bundle) < idOf(b.bundle) ? -1 : 1));
}

function badge(state: State): Span {
  return paint(STATES[state], state);
}

function readyShare({ bundle, clusters }: Row): string {
  const ready = clusters.filter(({ state }) => state === 'Ready').length;
  return `${ready}/${Math.max(clusters.length, bundle.status?.clusters?.selected ?? 0)}`;
}

function cellOf(standing: ClusterStanding | undefined): Span {
  if (!standing) return paint('dim', '-');
  return standing.state === 'Behind' ? paint('cyan', `rev ${standing.revision}`) : badge(standing.state);
}

/** As many clusters as fit get a column, worst first. When not all do, healthy ones get none. */
function matrixOf(rows: readonly Row[], nameOf: (row: Row) => string, width: number): Line[] {
  const heading = ['BUNDLE', 'REV', 'STATE', 'READY'];
  const fixed = rows.map((row): Span[] => [
    nameOf(row),
    isObserved(row.bundle) ? String(row.bundle.status?.revision ?? '-') : '?',
    badge(row.state),
    readyShare(row),
  ]);
  const all = rows
    .flatMap(({ clusters }) => clusters)
    .sort((a, b) => worstFirst(a, b) || (a.cluster < b.cluster ? -1 : 1));
  const columns = [...Map.groupBy(all, ({ cluster }) => cluster)].map(([name, standings]) => ({
    name,
    isHealthy: standings[0]?.state === 'Ready',
    width: 2 + standings.reduce((most, one) => Math.max(most, plain(cellOf(one)).length), name.length),
  }));
  let room = width - columnWidths([heading, ...fixed]).reduce((sum, each) => sum + each + 2, -2);
  const allFit = columns.reduce((sum, column) => sum + column.width, 0) <= room;
  const shown = columns.filter((column) => {
    room -= column.width;
    return allFit || (!column.isHealthy && room >= 0);
  });
  const names = shown.map(({ name }) => name);
  if (allFit) names.sort();
  const cells = rows.map(({ clusters }, index) => [
    ...(fixed[index] ?? []),
    ...names.map((name) => cellOf(clusters.find(({ cluster }) => cluster === name))),
  ]);
  const healthy = columns.filter(({ isHealthy }) => isHealthy).length;
  const others = columns.length - shown.length - healthy;
  const rest = [
    others > 0 ? `${pluralize(others, 'more cluster')} not ready` : [],
    healthy > 0 ? `${pluralize(healthy, 'cluster')} where all is ready` : [],
  ].flat();
  return [...table([...heading, ...names], cells), ...(allFit ? [] : [paint('dim', `Not shown: ${rest.join(', ')}.`)])];
}

function capped<T>(items: readonly T[], most: number, linesOf: (item: T) => Line[]): Line[] {
  return [
    ...items.slice(0, most).flatMap(linesOf),
    ...(items.length > most ? [`  and ${items.length - most} more`] : []),
  ];
}

function fleetLines(fleet: readonly TargetCluster[] | undefined): Line[] {
  if (!fleet) return [];
  if (fleet.length === 0) return ['No cluster has joined; add one with kubeferry join.'];
  const dead = fleet.filter((cluster) => unreachableCause(cluster) !== undefined);
  const summary = `${pluralize(fleet.length, 'cluster')} joined${dead.length > 0 ? `, ${dead.length} unreachable:` : '.'}`;
  return [
    summary,
    ...capped(dead, 5, (cluster) =>
      wrap([paint('red', `${cluster.metadata.name}:`), ` ${unreachableCause(cluster)}`], 2, 2),
    ),
  ];
}

/** The fleet: Bundles by clusters, and then why those that are not ready are not. */
export function overview(
  rows: readonly Row[],
  fleet: readonly TargetCluster[] | undefined,
  namespace: string | undefined,
  width: number,
): Line[] {
  if (rows.length === 0) {
    return [
      `No Bundles${namespace ? ` in the namespace ${namespace}` : ''}; make one with kubeferry push.`,
      ...fleetLines(fleet),
    ];
  }
  const nameOf = ({ bundle }: Row): string => (namespace ? bundle.metadata.name : bundleId(keyOfBundle(bundle)));
  const problems = capped(
    rows.filter(({ state }) => state !== 'Ready'),
    MOST_PROBLEMS,
    (row) => wrap([paint(STATES[row.state], `${nameOf(row)}:`), ` ${row.message}`], 0, 2),
  );
  return [...matrixOf(rows, nameOf, width), ...paragraphs([problems, fleetLines(fleet)])];
}

function paragraphs(blocks: readonly (readonly Line[])[]): Line[] {
  return blocks.flatMap((block) => (block.length > 0 ? ['', ...block] : []));
}

function rolloutLines(bundle: Bundle): Line[] {
  const { waitsFor, stage, passed = [], message, completedRevision } = bundle.status?.rollout ?? {};
  if (!waitsFor) return [];
  const stages = stageNamesOf(bundle.spec).map((name): Span[] => {
    if (name === stage) return [paint('bold', `[${name}]`), ' > '];
    return [passed.includes(name) ? paint('green', `${name} (passed)`) : paint('dim', name), ' > '];
  });
  const rest = stage === undefined ? paint('bold', '[the rest]') : paint('dim', 'the rest');
  const from = completedRevision ? ` from revision ${completedRevision}` : '';
  return [
    `Rollout${from}:`,
    ...(stages.length > 0 ? wrap([...stages.flat(), rest], 2) : []),
    ...wrap(message ?? '', 2),
  ];
}

/** Clusters in one state share a line. A cause is told here only if no list of objects tells it. */
function clusterLines({ clusters }: Row): Line[] {
  if (clusters.length === 0) return [];
  const cause = ({ state, message }: ClusterStanding): string =>
    ['Unreachable', 'Stalled', 'Deleting'].includes(state) ? message : '';
  const groups = [...Map.groupBy(clusters, ({ state, revision }) => `${state} ${revision}`).values()];
  const stateWidth = Math.max(...groups.map(([first]) => first?.state.length ?? 0)) + 2;
  const lines = capped(groups, MOST_GROUPS, (group) => {
    const [{ state, revision }] = group as [ClusterStanding];
    const names = listSome(
      group.map(({ cluster }) => cluster),
      state === 'Ready' || state === 'Behind' ? 4 : 12,
    );
    const lead = `${' '.repeat(stateWidth - state.length)}rev ${revision}  `;
    const causes = capped(group.filter(cause), 3, (one) =>
      wrap(`${group.length > 1 ? `${one.cluster}: ` : ''}${one.message}`, 4, 2),
    );
    return [...wrap([badge(state), lead, names], 2, state.length + lead.length), ...causes];
  });
  return ['Clusters:', ...lines];
}

/** One Bundle: where its rollout is, what it waits for, and each failure with its remedy. */
export function detail(row: Row): Line[] {
  const { bundle, state } = row;
  const { name } = bundle.metadata;
  const status = isObserved(bundle) ? bundle.status : undefined;
  const notes = [
    status?.revision && `revision ${status.revision}${bundle.spec.revision ? ' (pinned by a rollback)' : ''}`,
    `${readyShare(row)} clusters ready`,
    bundle.spec.mode === 'Report' && 'Report mode',
  ];
  const findings = [
    findingLines('Failed', 'red', status?.failures, 100),
    findingLines('Waiting', 'yellow', status?.pending),
    findingLines('Unhealthy', 'yellow', status?.unhealthy),
    findingLines('Differences', 'cyan', status?.differences, 100),
    findingLines('Left in place', 'yellow', status?.leftovers),
  ];
  const listed = [status?.failures, status?.pending, status?.unhealthy].some(
    (list) => list?.[0] && row.message.includes(list[0].message),
  );
  const isTold =
    state === 'Ready' || listed || (status?.rollout?.message && row.message.includes(status.rollout.message));
  const warnings =
    status?.warnings?.filter((text) => isTold || text !== row.message).flatMap((text) => wrap(text, 2, 2)) ?? [];
  const command = status && nextCommand(bundle);
  return [
    ...wrap([paint('bold', `${name}: `), badge(state), `, ${notes.filter(Boolean).join(', ')}`], 0, 2),
    ...(isTold ? [] : wrap(row.message, 2)),
    ...paragraphs([
      status ? rolloutLines(bundle) : [],
      clusterLines(row),
      ...findings,
      warnings.length > 0 ? [paint('yellow', 'Warnings:'), ...warnings] : [],
      command ? [[`Next: ${state === 'Halted' ? 'push a fix, or ' : ''}`, paint('bold', command)]] : [],
    ]),
  ];
}
