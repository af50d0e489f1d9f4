import type { Finding } from '../../lib/api/types.ts';
import { digestOf } from '../../lib/base/json.ts';
import { listSome } from '../../lib/base/words.ts';
import { nameOf } from '../../lib/kube/objects.ts';
import type { BundleDiff } from '../../lib/operations/diff/diff.ts';
import { hasFailures } from '../../lib/operations/diff/diff.ts';
import type { ClusterDiff, ObjectChange } from '../../lib/operations/diff/differ.ts';
import type { Format } from './data.ts';
import { printData } from './data.ts';
import { findingLines } from './findings.ts';
import { type Colour, type Line, paint, print, say, warn, wrap } from './terminal.ts';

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

/** Each change once, with the clusters that have it. */
function changeLines(diffs: readonly ClusterDiff[]): Line[] {
  const digests = new Map<ObjectChange['diff'], string>();
  const idOf = ({ diff, ...heading }: ObjectChange): string => {
    const known = digests.get(diff) ?? digestOf(diff);
    digests.set(diff, known);
    return JSON.stringify([ACTIONS.indexOf(heading.action), nameOf(heading), heading.note, known]);
  };
  const all = diffs.flatMap(({ cluster, changes }) => changes.map((change) => ({ cluster, change })));
  const groups = [...Map.groupBy(all, ({ change }) => idOf(change))].sort(([a], [b]) => (a < b ? -1 : 1));
  return groups.flatMap(([, group]) => {
    const [{ change }] = group as [(typeof all)[number]];
    const { action, note, diff = [] } = change;
    const name = nameOf(change);
    const files = [`--- ${action === 'create' ? '/dev/null' : `${name} (live)`}`, `+++ ${name} (pushed)`];
    return [
      ...wrap([paint(ACTION_COLOURS[action], action), paint('bold', ` ${name}`), ` on ${clustersOf(group)}`], 0, 2),
      ...(note ? wrap(note, 2) : []),
      ...(diff.length > 0
        ? [
            ...files.map((line) => paint('dim', line)),
            ...diff.map((line) => paint(LINE_COLOURS[line[0] ?? ''], line)),
            '',
          ]
        : []),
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

function diffLines(diffs: readonly ClusterDiff[]): Line[] {
  const all = (list: 'failures' | 'pending' | 'leftovers' | 'additions'): Finding[] =>
    diffs.flatMap((one) => one[list] ?? []);
  const summaries = [...Map.groupBy(diffs, summaryOf)].flatMap(([summary, group]) => {
    const colour = group.some((one) => hasFailures(one) || one.departs) ? 'red' : undefined;
    return wrap([paint('bold', `${clustersOf(group)}:`), paint(colour, ` ${summary}`)], 0, 2);
  });
  const blocks = [
    changeLines(diffs),
    findingLines('Would be left in place', 'yellow', all('leftovers'), 100),
    findingLines('Added by hand, and would stay', 'cyan', all('additions'), 100),
    findingLines('Would wait', 'yellow', all('pending'), 100),
    findingLines('Would fail', 'red', all('failures'), 100),
  ];
  return [
    ...blocks.flatMap((block) => (block.length > 0 && block.at(-1) !== '' ? [...block, ''] : block)),
    ...summaries,
  ];
}

export async function printDiff(
  { clusters, changedFields, warnings }: BundleDiff,
  format: Format | undefined,
): Promise<void> {
  if (format) await printData({ items: clusters }, format);
  else print(diffLines(clusters));
  if (!format && changedFields.length > 0) say(`The Bundle's spec changes in ${changedFields.join(', ')}.`);
  warnings.forEach(warn);
}
