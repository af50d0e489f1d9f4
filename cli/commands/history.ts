import { formatDuration } from '../../lib/base/words.ts';
import { listRevisions } from '../../lib/operations/history.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { paint, print, type Span, say, table, terminalWidth, truncate, warn } from '../output/terminal.ts';

export async function run(options: BundleOptions & { readonly output?: Format }): Promise<void> {
  const { items, warnings } = await listRevisions(openHub(options), keyFor(options));
  warnings.forEach(warn);
  if (options.output) return printData({ items }, options.output);
  if (items.length === 0) return say(`${options.name} has no revisions yet`);
  const rows = items.map((item): Span[] => [
    String(item.revision),
    formatDuration(Date.now() - Date.parse(item.createdAt)),
    String(item.objects),
    item.clusters.length > 0 ? String(item.clusters.length) : '-',
    item.current
      ? paint('bold', item.pinned ? 'pinned' : 'current')
      : paint('dim', item.completedAt ? 'superseded' : 'unfinished'),
    item.note ?? '',
  ]);
  print(
    table(['REV', 'AGE', 'OBJECTS', 'CLUSTERS', 'STATE', 'NOTE'], rows).map((line) => truncate(line, terminalWidth())),
  );
}
