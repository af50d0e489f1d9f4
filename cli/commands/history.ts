import { formatTime } from '../../lib/base/words.ts';
import { type HistoryEvent, listRevisions, type RevisionListItem } from '../../lib/operations/history.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import {
  type Line,
  paint,
  print,
  type Span,
  say,
  table,
  terminalWidth,
  truncate,
  warn,
  wrap,
} from '../output/terminal.ts';

const TIME_WIDTH = 18;

function stateCell({ current, pinned, rolledBack, completedAt, clusters }: RevisionListItem): Span {
  if (current) return paint('bold', pinned ? 'pinned' : 'current');
  if (rolledBack) return paint('yellow', 'rolled back');
  if (clusters.length > 0) return paint('cyan', 'in use');
  return paint('dim', completedAt ? 'superseded' : 'unfinished');
}

function eventLines({ at, by, message }: HistoryEvent): Line[] {
  const time = paint('dim', (at ? formatTime(at) : 'no time given').padEnd(TIME_WIDTH));
  return wrap(by ? [time, paint('bold', by), ` ${message}`] : [time, message], 0, TIME_WIDTH);
}

export async function run(options: BundleOptions & { readonly output?: Format }): Promise<void> {
  const { items, events, warnings } = await listRevisions(openHub(options), keyFor(options));
  warnings.forEach(warn);
  if (options.output) return printData({ items, events }, options.output);
  if (items.length === 0) return say(`${options.name} has no revisions yet`);
  const rows = items.map((item): Span[] => [
    String(item.revision),
    formatTime(item.createdAt),
    String(item.objects ?? '-'),
    item.clusters.length > 0 ? String(item.clusters.length) : '-',
    stateCell(item),
    item.note ?? '',
  ]);
  const revisions = table(['REV', 'CREATED (UTC)', 'OBJECTS', 'CLUSTERS', 'STATE', 'NOTE'], rows);
  print([...revisions.map((line) => truncate(line, terminalWidth())), '', ...events.flatMap(eventLines)]);
}
