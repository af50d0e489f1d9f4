import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { SourceError } from '../manifests/manifest.ts';
import { helmIgnore } from './helm-ignore.ts';
import { CHART_LIMITS, TreeBudget } from './limits.ts';
import { type LinkOptions, reportBrokenLink } from './links.ts';
import { childOf, quoted, treePath } from './paths.ts';
import type { Tree } from './tree.ts';

export interface FolderOptions extends LinkOptions {
  /** What is ignored is not opened, and does not count towards the limits. */
  readonly isIgnored?: (path: string, isFolder: boolean) => boolean;
}

/** Reads a folder on this machine, without `.git`. A symlink is followed only if it stays inside the folder. */
export function readFolder(folder: string, options: FolderOptions = {}): Tree {
  const root = realpathSync(folder);
  const budget = new TreeBudget(options.limits);
  const tree = new Map<string, Buffer>();
  const visit = (place: string, path: string, open: readonly string[]): undefined => {
    const stats = existsSync(place) ? statSync(place) : undefined;
    if (options.isIgnored?.(path, stats?.isDirectory() ?? false)) return;
    if (!stats) return reportBrokenLink(path, 'missing', options);
    const real = realpathSync(place);
    if (relative(root, real).split(sep)[0] === '..') return reportBrokenLink(path, 'outside', options);
    if (open.includes(real)) return reportBrokenLink(path, 'loop', options);
    if (stats.isDirectory()) return visitFolder(real, path, open);
    if (!stats.isFile()) throw new SourceError(`${quoted(path)} is neither a file nor a folder`);
    budget.addFile(stats.size);
    tree.set(treePath(path), readFileSync(real));
  };
  const visitFolder = (real: string, path: string, open: readonly string[]): undefined => {
    budget.addFolder();
    const names = readdirSync(real).filter((name) => name !== '.git');
    for (const name of names.sort()) visit(join(real, name), childOf(path, name), [...open, real]);
  };
  visitFolder(root, '', []);
  return tree;
}

/** Reads the files that Helm would load from a chart's folder, and those in `kept` even if `.helmignore` lists them. */
export function readChartFolder(folder: string, kept: readonly string[] = []): Tree {
  const rules = join(folder, '.helmignore');
  const isListed = helmIgnore(existsSync(rules) ? readFileSync(rules) : undefined);
  const wanted = ['.helmignore', ...kept.map(treePath)];
  const isIgnored = (path: string, isFolder: boolean): boolean =>
    isListed(path, isFolder) && !wanted.some((file) => file === path || file.startsWith(`${path}/`));
  return readFolder(folder, { limits: CHART_LIMITS, isIgnored });
}

/** Writes regular files into a new or empty folder. It overwrites nothing, so two names that a disk takes for one fail. */
export function writeTree(tree: Tree, folder: string): void {
  const made = new Set<string>();
  for (const [path, bytes] of tree) {
    const file = join(folder, treePath(path));
    if (!made.has(dirname(file))) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    made.add(dirname(file));
    writeFileSync(file, bytes, { flag: 'wx', mode: 0o600 });
  }
}
