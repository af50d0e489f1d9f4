import { commandFor } from '../../lib/api/commands.ts';
import { bundleId } from '../../lib/api/names.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, TargetCluster } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import { type ClusterDisplayState, type StateName, worstFirst } from '../../lib/operations/status/display-state.ts';
import type { BundleOverview } from '../../lib/operations/status/summary.ts';
import { stageNamesOf } from '../../lib/operations/status/wait-condition.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { type NextCommand, nextCommand, rotationCommand } from '../../lib/status/next-command.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { findingLines } from './findings.ts';
import { originLines } from './origin-lines.ts';
import type { Colour } from './terminal.ts';
import { columnWidths, type Line, paint, plain, type Span, table, terminalWidth, wrap } from './terminal.ts';

const STATE_COLOURS: Readonly<Record<StateName, Colour>> = {
  Failed: 'red',
  Halted: 'red',
  Degraded: 'red',
  Stalled: 'red',
  Unreachable: 'red',
  Deleting: 'yellow',
  NoClusters: 'yellow',
  Approval: 'yellow',
  Pending: 'yellow',
  Differs: 'yellow',
  Suspended: 'yellow',
  Unhealthy: 'yellow',
  Unseen: 'yellow',
  Updating: 'cyan',
  Soaking: 'cyan',
  Behind: 'cyan',
  Ready: 'green',
};

const MAX_GROUPS = 12;
const MAX_PROBLEMS = 20;

export function badge(state: StateName): Span {
  return paint(STATE_COLOURS[state], state);
}

function readyShare({ bundle, clusters }: BundleOverview): string {
  const ready = clusters.filter(({ state }) => state === 'Ready').length;
  return `${ready}/${Math.max(clusters.length, bundle.status?.clusters?.selected ?? 0)}`;
}

function revisionCell(bundle: Bundle): Span {
  if (bundle.spec.revision) return paint('yellow', `${bundle.spec.revision} (pinned)`);
  return isObserved(bundle) ? String(bundle.status?.revision ?? '-') : '?';
}

function stateCell(clusterState: ClusterDisplayState | undefined): Span {
  if (!clusterState) return paint('dim', '-');
  return clusterState.state === 'Behind' ? paint('cyan', `rev ${clusterState.revision}`) : badge(clusterState.state);
}

/** The table of Bundles by clusters. If not every cluster fits, only unhealthy ones get a column, worst first. */
function matrixLines(rows: readonly BundleOverview[], nameOf: (row: BundleOverview) => string, width: number): Line[] {
  const heading = ['BUNDLE', 'REV', 'STATE', 'READY'];
  const fixed = rows.map((row): Span[] => [nameOf(row), revisionCell(row.bundle), badge(row.state), readyShare(row)]);
  const all = rows
    .flatMap(({ clusters }) => clusters)
    .sort((a, b) => worstFirst(a, b) || (a.cluster < b.cluster ? -1 : 1));
  const columns = [...Map.groupBy(all, ({ cluster }) => cluster)].map(([name, states]) => ({
    name,
    isHealthy: states[0]?.state === 'Ready',
    width: 2 + states.reduce((most, one) => Math.max(most, plain(stateCell(one)).length), name.length),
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
    ...names.map((name) => stateCell(clusters.find(({ cluster }) => cluster === name))),
  ]);
  const healthy = columns.filter(({ isHealthy }) => isHealthy).length;
  const others = columns.length - shown.length - healthy;
  const rest = [
    others > 0 ? `${pluralize(others, 'more cluster')} not ready` : [],
    healthy > 0 ? `${pluralize(healthy, 'cluster')} where all is ready` : [],
  ].flat();
  return [...table([...heading, ...names], cells), ...(allFit ? [] : [paint('dim', `Not shown: ${rest.join(', ')}.`)])];
}

export function capped<T>(items: readonly T[], most: number, linesOf: (item: T) => Line[]): Line[] {
  return [
    ...items.slice(0, most).flatMap(linesOf),
    ...(items.length > most ? [`  and ${items.length - most} more`] : []),
  ];
}

function fleetLines(fleet: readonly TargetCluster[] | undefined): Line[] {
  if (!fleet) return [];
  if (fleet.length === 0) return ['No cluster has joined; add one with kubeferry join.'];
  const unreachable = fleet.filter((cluster) => unreachableCause(cluster) !== undefined);
  const summary = `${pluralize(fleet.length, 'cluster')} joined${unreachable.length > 0 ? `, ${unreachable.length} unreachable:` : '.'}`;
  return [
    summary,
    ...capped(unreachable, 5, (cluster) =>
      wrap([paint('red', `${cluster.metadata.name}:`), ` ${unreachableCause(cluster)}`], 2, 2),
    ),
  ];
}

/** The fleet: Bundles by clusters, and then why those that are not ready are not. */
export function overviewLines(
  rows: readonly BundleOverview[],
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
  const nameOf = ({ bundle }: BundleOverview): string =>
    namespace ? bundle.metadata.name : bundleId(keyOfBundle(bundle));
  const problems = capped(
    rows.filter(({ state }) => state !== 'Ready'),
    MAX_PROBLEMS,
    (row) => wrap([paint(STATE_COLOURS[row.state], `${nameOf(row)}:`), ` ${row.message}`], 0, 2),
  );
  return [...matrixLines(rows, nameOf, width), ...paragraphs([problems, fleetLines(fleet)])];
}

export function paragraphs(blocks: readonly (readonly Line[])[]): Line[] {
  return blocks.flatMap((block) => (block.length > 0 ? ['', ...block] : []));
}

function rolloutLines(bundle: Bundle): Line[] {
  const { waitsFor, stage, passed = [], skipped = [], message, completedRevision } = bundle.status?.rollout ?? {};
  if (!waitsFor) return [];
  if (completedRevision === bundle.status?.revision) return ['Rollout:', ...wrap(message ?? '', 2)];
  const stages = stageNamesOf(bundle.spec).map((name): Span[] => {
    if (name === stage) return [paint('bold', `[${name}]`), ' > '];
    if (skipped.includes(name)) return [paint('dim', `${name} (no cluster)`), ' > '];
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

/** As many names as fit in `width` columns, and a count of the rest. A pipe has room for all. */
export function namesWithin(names: readonly string[], width: number): string {
  if (names.join(', ').length <= width) return names.join(', ');
  let used = ` and ${names.length} more`.length - 2;
  const fitting = names.findIndex((name) => {
    used += name.length + 2;
    return used > width;
  });
  return listSome(names, Math.max(1, fitting));
}

/** Lists a Bundle's clusters, one line per state and revision, with the causes that no finding shows. */
function clusterLines({ clusters }: BundleOverview): Line[] {
  if (clusters.length === 0) return [];
  const cause = ({ state, message }: ClusterDisplayState): string =>
    ['Unreachable', 'Stalled', 'Deleting', 'Suspended'].includes(state) ? message : '';
  const groups = [...Map.groupBy(clusters, ({ state, revision }) => `${state} ${revision}`).values()];
  const stateWidth = Math.max(...groups.map(([first]) => first?.state.length ?? 0)) + 2;
  const lines = capped(groups, MAX_GROUPS, (group) => {
    const [{ state, revision }] = group as [ClusterDisplayState];
    const lead = `${' '.repeat(stateWidth - state.length)}rev ${revision}  `;
    const rows = state === 'Ready' || state === 'Behind' ? 1 : 3;
    const names = namesWithin(
      group.map(({ cluster }) => cluster),
      rows * (terminalWidth() - 2 - state.length - lead.length),
    );
    const byCause = [...Map.groupBy(group.filter(cause), cause)];
    const causes = capped(byCause, 3, ([message, some]) =>
      wrap(`${group.length > 1 ? `${listSome(some.map(({ cluster }) => cluster))}: ` : ''}${message}`, 4, 2),
    );
    return [...wrap([badge(state), lead, names], 2, state.length + lead.length), ...causes];
  });
  return ['Clusters:', ...lines];
}

function commandLine(label: string, { command, alternative }: NextCommand): Line {
  return [`${label}: ${alternative ? `${alternative}, or ` : ''}`, paint('bold', command)];
}

function reviewLines(bundle: Bundle): Line[] {
  const { rollout, revision } = bundle.status ?? {};
  if (rollout?.waitsFor !== 'Approval') return [];
  return [commandLine('To review it', { command: commandFor('diff', keyOfBundle(bundle), `--to ${revision}`) })];
}

/** What a rotation waits for, and its command unless that is the Bundle's `next`. */
function rotationLines({ bundle, message: shown }: BundleOverview, next: NextCommand | undefined): Line[] {
  const [message, command] = [bundle.status?.rotation?.message, rotationCommand(bundle)];
  return [
    ...(message && message !== shown ? ['Rotation:', ...wrap(message, 2, 2)] : []),
    ...(command && command.command !== next?.command && !bundle.spec.suspend
      ? [commandLine('For the rotation', command)]
      : []),
  ];
}

/** One Bundle: where its rollout is, what it waits for, and each failure with its remedy. */
export function detailLines(row: BundleOverview): Line[] {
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
    findingLines('Added by hand', 'cyan', status?.additions),
    findingLines('Left in place', 'yellow', status?.leftovers),
  ];
  const listed = [status?.failures, status?.pending, status?.unhealthy].some(
    (list) => list?.[0] && row.message.includes(list[0].message),
  );
  const isMessageShown =
    state === 'Ready' || listed || (status?.rollout?.message && row.message.includes(status.rollout.message));
  const warnings =
    status?.warnings?.filter((text) => isMessageShown || text !== row.message).flatMap((text) => wrap(text, 2, 2)) ??
    [];
  const next = status && nextCommand(bundle);
  return [
    ...wrap([paint('bold', `${name}: `), badge(state), `, ${notes.filter(Boolean).join(', ')}`], 0, 2),
    ...(isMessageShown ? [] : wrap(row.message, 2)),
    ...paragraphs([
      originLines(status?.origins),
      status ? rolloutLines(bundle) : [],
      status ? rotationLines(row, next) : [],
      clusterLines(row),
      ...findings,
      warnings.length > 0 ? [paint('yellow', 'Warnings:'), ...warnings] : [],
      next ? [...reviewLines(bundle), commandLine('Next', next)] : [],
    ]),
  ];
}
