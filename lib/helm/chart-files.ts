import { posix } from 'node:path';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { pathInside } from '../base/paths.ts';
import { SourceError } from '../manifests/manifest.ts';
import { helmIgnore } from '../trees/helm-ignore.ts';
import { subtree, type Tree } from '../trees/tree.ts';

/** Helm's own limit, here for a chart and its subcharts together. */
const MAX_BYTES = 100 * 2 ** 20;
const MAX_FILES = 20_000;
const MAX_NESTING = 20;
const TOO_LARGE = `the chart has more than ${MAX_BYTES / 2 ** 20} MiB or ${MAX_FILES.toLocaleString('en-US')} files, the limit for a chart`;
/** The folder of a chart or of a subchart at any depth. Helm skips those whose names start with `_` or `.`. */
export const CHART_FOLDER = '^(?:charts/[^/_.][^/]*/)*';
const SUBCHART_ARCHIVE = new RegExp(`${CHART_FOLDER}charts/[^/_.][^/]*\\.tgz$`);

function ignoreRules(folder: Tree): (file: string) => boolean {
  return helmIgnore(folder.get('.helmignore')?.toString() ?? '');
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

async function unpack(archive: Buffer, name: string, maxBytes: number): Promise<Tree> {
  const { unpackTar } = await import('modern-tar');
  const entries = await promisify(gunzip)(archive, { maxOutputLength: Math.max(1, maxBytes) })
    .then((tar) => unpackTar(tar))
    .catch((error: NodeJS.ErrnoException) => {
      throw new SourceError(
        error.code === 'ERR_BUFFER_TOO_LARGE' ? TOO_LARGE : `${name} is not a chart archive: ${error.message}`,
      );
    });
  const files = new Map<string, Buffer>();
  for (const { header, data } of entries.filter((entry) => entry.header.type !== 'directory')) {
    const file = pathInside('', header.name.split(/[/\\]/).slice(1).join('/'));
    if (!file) throw new SourceError(`${name}: ${JSON.stringify(header.name)} is outside the chart's folder`);
    files.set(file, Buffer.from(data ?? []));
  }
  return files;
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
  const own = archive ? await unpack(archive, path, MAX_BYTES) : subtree(tree, path);
  const isIgnored = archive ? () => false : ignoreRules(own);
  const loaded = new Map<string, Buffer>();
  let bytesLeft = MAX_BYTES;
  const add = async (file: string, bytes: Buffer, nesting: number): Promise<void> => {
    // Helm would take a backslash for a separator, and so load the file under a name that was not checked.
    if (/[\\\p{Cc}]/u.test(file))
      throw new SourceError(`the name of ${JSON.stringify(file)} has a backslash or a control character`);
    bytesLeft -= bytes.length;
    if (bytesLeft < 0 || loaded.size >= MAX_FILES) throw new SourceError(TOO_LARGE);
    if (!SUBCHART_ARCHIVE.test(file)) return void loaded.set(file, bytes);
    if (nesting === MAX_NESTING) throw new SourceError(`subcharts are nested more than ${MAX_NESTING} deep`);
    for (const [inner, data] of await unpack(bytes, file, bytesLeft))
      await add(`${file}.d/${inner}`, data, nesting + 1);
  };
  for (const file of [...own.keys()].sort()) if (!isIgnored(file)) await add(file, own.get(file) as Buffer, 0);
  return { loaded, own };
}
