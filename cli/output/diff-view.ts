import type { Finding } from '../../lib/api/types.ts';
import { digestOf } from '../../lib/base/json.ts';
import { listSome } from '../../lib/base/words.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import type { BundleDiff } from '../../lib/operations/diff/diff.ts';
import { hasFailures } from '../../lib/operations/diff/diff.ts';
import type { ClusterDiff, ObjectChange } from '../../lib/operations/diff/differ.ts';
import { AS_WRITTEN, type RevisionDiff } from '../../lib/operations/revisions/compare.ts';
import type { Format } from './data.ts';
import { printData } from './data.ts';
import { findingLines } from './findings.ts';
import { type Colour, type Line, paint, print, warn, wrap } from './terminal.ts';

const NAMED_CLUSTERS = 8;
const LINE_COLOURS: Readonly<Record<string, Colour>> = { '+': 'green', '-': 'red', '@': 'cyan' };

/** In display order. Actions that delete come last, nearest to the prompt. */
const ACTION_COLOURS: Readonly<Record<ObjectChange['action'], Colour>> = {
  create: 'green',
  adopt: 'yellow',
  update: 'yellow',
  run: 'green',
  'hand over': 'yellow',
  recreate: 'red',
  withdraw: 'red',
  prune: 'red',
};
const ACTIONS = Object.keys(ACTION_COLOURS);

function clustersOf(group: readonly { readonly cluster: string }[]): string {
  return listSome(
    group.map(({ cluster }) => cluster),
    NAMED_CLUSTERS,
  );
}

interface DiffView {
  /** Name the objects, without their lines. */
  readonly summary?: boolean;
  /** What the two sides are called. */
  readonly sides?: readonly [before: string, after: string];
}

function hunkLines(change: ObjectChange, { summary, sides: [before, after] = ['live', 'pushed'] }: DiffView): Line[] {
  const { action, diff = [] } = change;
  if (summary || diff.length === 0) return [];
  const name = nameOf(change);
  const files = [`--- ${action === 'create' ? '/dev/null' : `${name} (${before})`}`, `+++ ${name} (${after})`];
  return [
    ...files.map((line) => paint('dim', line)),
    ...diff.map((line) => paint(LINE_COLOURS[line[0] ?? ''], line)),
    '',
  ];
}

/** Each change once, with the clusters that have it. Lines that do not change may differ between those clusters. */
function changeLines(diffs: readonly ClusterDiff[], view: DiffView): Line[] {
  const digests = new Map<ObjectChange['diff'], string>();
  const idOf = ({ diff, ...heading }: ObjectChange): string => {
    const changed = digests.getOrInsertComputed(diff, () => digestOf(diff?.filter((line) => /^[-+]/.test(line)) ?? []));
    return JSON.stringify([ACTIONS.indexOf(heading.action), nameOf(heading), heading.note, view.summary || changed]);
  };
  const all = diffs.flatMap(({ cluster, changes }) => changes.map((change) => ({ cluster, change })));
  const groups = [...Map.groupBy(all, ({ change }) => idOf(change))].sort(([a], [b]) => (a < b ? -1 : 1));
  return groups.flatMap(([, group]) => {
    const [{ cluster, change }] = group as [(typeof all)[number]];
    const { action, note, diff } = change;
    const varies =
      !view.summary && group.some((one) => one.change.diff !== diff && String(one.change.diff) !== String(diff));
    const where = cluster === AS_WRITTEN && group.length === 1 ? `, ${AS_WRITTEN}` : ` on ${clustersOf(group)}`;
    return [
      ...wrap([paint(ACTION_COLOURS[action], action), paint('bold', ` ${nameOf(change)}`), where], 0, 2),
      ...(note ? wrap(note, 2) : []),
      ...(varies ? wrap(paint('dim', `the unchanged lines are those of ${cluster}`), 2) : []),
      ...hunkLines(change, view),
    ];
  });
}

function summaryOf({ error, departs, changes, failures = [], pending = [], leftovers = [] }: ClusterDiff): string {
  if (error) return `no diff: ${error}`;
  if (departs === 'Orphan') return 'departs; its objects stay, unmanaged';
  const byAction = Map.groupBy(changes, ({ action }): string => action);
  const counts: [number, string][] = [
    ...ACTIONS.map((action): [number, string] => [byAction.get(action)?.length ?? 0, `to ${action}`]),
    [leftovers.length, 'left in place'],
    [pending.length, 'waiting'],
    [failures.length, 'would fail'],
  ];
  const words = counts.filter(([count]) => count > 0).map((pair) => pair.join(' '));
  return `${departs ? 'departs; ' : ''}${words.join(', ') || 'no changes'}`;
}

function diffLines(diffs: readonly ClusterDiff[], view: DiffView): Line[] {
  const all = (list: 'failures' | 'pending' | 'leftovers' | 'additions'): Finding[] =>
    diffs.flatMap((one) => one[list] ?? []);
  const summaries = [...Map.groupBy(diffs, summaryOf)].flatMap(([summary, group]) => {
    const colour = group.some((one) => hasFailures(one) || one.departs) ? 'red' : undefined;
    return wrap([paint('bold', `${clustersOf(group)}:`), paint(colour, ` ${summary}`)], 0, 2);
  });
  const blocks = [
    findingLines('Would fail', 'red', all('failures'), 100),
    changeLines(diffs, view),
    findingLines('Would be left in place', 'yellow', all('leftovers'), 100),
    findingLines('Added by hand, and would stay', 'cyan', all('additions'), 100),
    findingLines('Would wait', 'yellow', all('pending'), 100),
  ];
  return [
    ...blocks.flatMap((block) => (block.length > 0 && block.at(-1) !== '' ? [...block, ''] : block)),
    ...summaries,
  ];
}

/** A push changes `revision` only by ending a pin. */
function specChanges(fields: readonly string[]): string[] {
  const others = fields.filter((field) => field !== 'revision' && field !== 'rollbacks');
  return [
    fields.includes('revision') ? 'The push would end the pin that a rollback set, and deliver this content.' : [],
    others.length > 0 ? `The Bundle's spec changes in ${others.join(', ')}.` : [],
  ].flat();
}

function summarized(diffs: readonly ClusterDiff[], { summary }: DiffView): readonly ClusterDiff[] {
  return summary ? diffs.map((one) => ({ ...one, changes: one.changes.map(({ diff, ...change }) => change) })) : diffs;
}

export async function printDiff(
  { clusters, changedFields, warnings }: BundleDiff,
  format: Format | undefined,
  view: DiffView = {},
): Promise<void> {
  if (format) await printData({ items: summarized(clusters, view) }, format);
  else print([...diffLines(clusters, view), ...specChanges(changedFields).flatMap((text) => wrap(text))]);
  warnings.forEach(warn);
}

export async function printRevisionDiff(
  diff: RevisionDiff,
  format: Format | undefined,
  summary?: boolean,
): Promise<void> {
  const { from, to, settings, clusters, warnings } = diff;
  const sides = [from ? `revision ${from}` : 'nothing', `revision ${to}`] as const;
  const view = { summary, sides };
  const hasLines = settings?.diff?.length;
  const settingsLines = settings
    ? [paint('yellow', `The settings change${hasLines ? '' : ' in a secret value'}.`), ...hunkLines(settings, view)]
    : [];
  if (format) await printData({ from, to, settings, items: summarized(clusters, view) }, format);
  else print([paint('bold', `From ${sides[0]} to ${sides[1]}:`), ...settingsLines, ...diffLines(clusters, view)]);
  warnings.forEach(warn);
}
