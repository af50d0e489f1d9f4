import { formatTime } from '../../lib/base/words.ts';
import { type ShowRequest, showRevision } from '../../lib/operations/revisions/show.ts';
import { toYaml } from '../../lib/yaml/print.ts';
import { type BundleOptions, keyFor } from '../args/bundle-options.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { paint, print, warn } from '../output/terminal.ts';

const linesOf = (data: unknown): string[] => toYaml(data).trimEnd().split('\n');

/** Prints YAML documents, after comments that give the revision and its settings. */
export async function run(options: BundleOptions & ShowRequest & { readonly output?: Format }): Promise<void> {
  const { warnings, ...shown } = await showRevision(openHub(options), lazyEks, keyFor(options), options);
  warnings.forEach(warn);
  if (options.output) return printData(shown, options.output);
  const { revision, cluster, createdAt, author, note, settings, items } = shown;
  const comments = [
    `${options.name}, revision ${revision}, ${cluster ? `for ${cluster}` : 'as written'}`,
    `${author ? `pushed by ${author}` : 'made'} at ${formatTime(createdAt)} UTC${note ? `: ${note}` : ''}`,
    ...linesOf(settings).filter((line) => line !== '{}'),
  ];
  print([...comments.map((line) => paint('dim', `# ${line}`)), ...items.flatMap((item) => ['---', ...linesOf(item)])]);
}
