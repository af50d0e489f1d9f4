import { formatDuration } from '../../lib/base/words.ts';
import { type BundleOptions, keyFor, readBundle, readDeliveries } from '../../lib/operations/bundles.ts';
import { readHistory } from '../../lib/revisions/history.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { paint, print, type Span, say, table, truncate, warn, widthOf } from '../output/terminal.ts';

export async function run(options: BundleOptions & { readonly output?: Format }): Promise<void> {
  const hub = openHub(options);
  const key = keyFor(options);
  const [bundle, history, deliveries] = await Promise.all([
    readBundle(hub, key),
    readHistory(hub, key),
    readDeliveries(hub, key),
  ]);
  if (!isObserved(bundle)) warn(`kubeferry has not seen the latest change to ${options.name} yet`);
  const current = bundle.spec.revision ?? bundle.status?.revision;
  const items = history.revisions.map(({ number, digest, createdAt, completedAt, objects, note }) => ({
    ...{ revision: number, digest, createdAt, completedAt, objects, note },
    current: number === current,
    pinned: number === bundle.spec.revision,
    clusters: deliveries.filter(({ spec }) => spec.revision === number).map(({ spec }) => spec.cluster),
  }));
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
  print(table(['REV', 'AGE', 'OBJECTS', 'CLUSTERS', 'STATE', 'NOTE'], rows).map((line) => truncate(line, widthOf())));
}
