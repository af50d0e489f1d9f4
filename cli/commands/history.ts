import { formatDuration } from '../../lib/base/words.ts';
import { describePromotion, listRevisions, type RevisionListItem } from '../../lib/operations/history.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { paint, print, type Span, say, table, terminalWidth, truncate, warn } from '../output/terminal.ts';

function stateCell({ current, pinned, rolledBack, completedAt }: RevisionListItem): Span {
  if (current) return paint('bold', pinned ? 'pinned' : 'current');
  if (rolledBack) return paint('yellow', 'rolled back');
  return paint('dim', completedAt ? 'superseded' : 'unfinished');
}

function age(time: string): string {
  return formatDuration(Date.now() - Date.parse(time));
}

export async function run(options: BundleOptions & { readonly output?: Format }): Promise<void> {
  const { items, warnings } = await listRevisions(openHub(options), keyFor(options));
  warnings.forEach(warn);
  if (options.output) return printData({ items }, options.output);
  if (items.length === 0) return say(`${options.name} has no revisions yet`);
  const rows = items.map((item): Span[] => [
    String(item.revision),
    age(item.createdAt),
    String(item.objects),
    item.clusters.length > 0 ? String(item.clusters.length) : '-',
    stateCell(item),
    item.note ?? '',
  ]);
  print(
    table(['REV', 'AGE', 'OBJECTS', 'CLUSTERS', 'STATE', 'NOTE'], rows).map((line) => truncate(line, terminalWidth())),
  );
  const promotions = items.flatMap(({ promotions = [] }) => promotions);
  if (promotions.length > 0) print(['', ...promotions.map((one) => `${age(one.at)} ago: ${describePromotion(one)}`)]);
}
