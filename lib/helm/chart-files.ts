import { posix } from 'node:path';
import { pathInside } from '../base/paths.ts';
import { asUtf8 } from '../base/text.ts';
import { SourceError } from '../manifests/manifest.ts';
import { unpackChart } from '../trees/archive.ts';
import { helmIgnore } from '../trees/helm-ignore.ts';
import { CHART_LIMITS, TreeBudget } from '../trees/limits.ts';
import { subtree, type Tree } from '../trees/tree.ts';

const MAX_NESTING = 20;
/** The folder of a chart or of a subchart at any depth. Helm skips those whose names start with `_` or `.`. */
export const CHART_FOLDER = '^(?:charts/[^/_.][^/]*/)*';
const SUBCHART_ARCHIVE = new RegExp(`${CHART_FOLDER}charts/[^/_.][^/]*\\.tgz$`);
/** What Helm reads as text, and only in UTF-8. `.Files` gives a template any other file byte for byte. */
const TEXT_FILE = new RegExp(
  `${CHART_FOLDER}(templates/|crds/|(Chart|values|requirements)\\.(yaml|lock|schema\\.json)$)`,
);

function ignoreRules(folder: Tree): (file: string) => boolean {
  return helmIgnore(folder.get('.helmignore'));
}

/** The files of the tree that the chart at `path` is made from, under their own keys. */
export function chartInputs(tree: Tree, path: string, valuesFiles: readonly string[]): Tree {
  const archive = tree.get(path);
  if (archive) return new Map([[path, archive]]);
  const folder = subtree(tree, path);
  const isIgnored = ignoreRules(folder);
  const kept = new Set(['.helmignore', 'Chart.yaml', ...valuesFiles.map((file) => pathInside('', file))]);
  const files = folder.entries().filter(([file]) => kept.has(file) || !isIgnored(file));
  return new Map(files.map(([file, bytes]) => [posix.join(path, file), bytes]));
}

function unpack(archive: Buffer, name: string, budget: TreeBudget): Promise<Tree> {
  return unpackChart(archive, budget).catch((error) => {
    throw error instanceof SourceError ? new SourceError(`${name}: ${error.message}`) : error;
  });
}

export interface ChartFiles {
  /** What Helm is to load. Each subchart is a folder, so that all of it can be checked. */
  readonly loaded: Tree;
  /** The chart's own files, with those that `.helmignore` lists. */
  readonly own: Tree;
}

/** Opens the chart folder or archive at `path`. Throws SourceError. */
export async function chartFiles(tree: Tree, path: string): Promise<ChartFiles> {
  const archive = tree.get(path);
  // The chart and its subcharts share one limit.
  const budget = new TreeBudget(CHART_LIMITS);
  const own = archive ? await unpack(archive, path, budget) : subtree(tree, path);
  const isIgnored = archive ? () => false : ignoreRules(own);
  const loaded = new Map<string, Buffer>();
  const add = async (file: string, bytes: Buffer, nesting: number): Promise<void> => {
    // Helm would take a backslash for a separator, and so load the file under a name that was not checked.
    if (/[\\\p{Cc}]/u.test(file))
      throw new SourceError(`the name of ${JSON.stringify(file)} has a backslash or a control character`);
    if (nesting === 0 && !archive) budget.addFile(bytes.length);
    if (!SUBCHART_ARCHIVE.test(file)) return void loaded.set(file, TEXT_FILE.test(file) ? asUtf8(bytes) : bytes);
    if (nesting === MAX_NESTING) throw new SourceError(`subcharts are nested more than ${MAX_NESTING} deep`);
    for (const [inner, data] of await unpack(bytes, file, budget)) await add(`${file}.d/${inner}`, data, nesting + 1);
  };
  for (const file of [...own.keys()].sort()) if (!isIgnored(file)) await add(file, own.get(file) as Buffer, 0);
  return { loaded, own };
}
