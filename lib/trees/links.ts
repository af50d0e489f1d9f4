import { SourceError } from '../manifests/manifest.ts';
import { TREE_LIMITS, TreeBudget, type TreeLimits } from './limits.ts';
import { childOf, parentOf, quoted, segmentsOf } from './paths.ts';
import type { Tree } from './tree.ts';

/** As in Linux. */
const MAX_CHAINED_LINKS = 40;
const PROBLEMS = {
  outside: 'leads outside the source',
  missing: 'leads to nothing',
  loop: 'leads back to itself',
};

type Problem = keyof typeof PROBLEMS;
type Target = { readonly path: string } | { readonly problem: Problem };

export interface LinkOptions {
  readonly limits?: TreeLimits;
  /**
   * Takes each link that cannot be followed, which is then left out. By default the error is thrown.
   * A caller that passes this must throw the error if `path` is among what it reads: a missing file could become a prune.
   */
  readonly onBrokenLink?: (path: string, error: SourceError) => void;
}

export function reportBrokenLink(path: string, problem: Problem, { onBrokenLink }: LinkOptions): undefined {
  const error = new SourceError(`the link ${quoted(path)} ${PROBLEMS[problem]}`);
  if (!onBrokenLink) throw error;
  onBrokenLink(path, error);
}

/** The names in each folder. Throws if a path is both a folder and something else. */
function listFolders(paths: ReadonlySet<string>, budget: TreeBudget): Map<string, string[]> {
  const folders = new Map<string, string[]>([['', []]]);
  const add = (path: string): void => {
    const parent = parentOf(path);
    if (paths.has(parent)) throw new SourceError(`${quoted(parent)} is both a folder and a file or link`);
    if (!folders.has(parent)) {
      budget.addFolder();
      add(parent);
    }
    folders.getOrInsert(parent, []).push(path.slice(path.lastIndexOf('/') + 1));
  };
  for (const path of paths) add(path);
  return folders;
}

/** Gives the file or folder that a path stands for. As in POSIX, `..` after a link starts from the link's target. */
function follower(files: Tree, links: ReadonlyMap<string, string>, folders: ReadonlyMap<string, unknown>) {
  const known = new Map<string, Target>();
  const step = (folder: string, name: string, chained: number): Target => {
    if (!folders.has(folder)) return { problem: 'missing' };
    if (name !== '..') return follow(childOf(folder, name), chained);
    return folder === '' ? { problem: 'outside' } : { path: parentOf(folder) };
  };
  const follow = (path: string, chained = 0): Target => {
    const text = links.get(path);
    if (text === undefined) return files.has(path) || folders.has(path) ? { path } : { problem: 'missing' };
    if (chained === MAX_CHAINED_LINKS) return { problem: 'loop' };
    return known.getOrInsertComputed(path, () => {
      let target: Target = text.startsWith('/') ? { problem: 'outside' } : { path: parentOf(path) };
      for (const name of segmentsOf(text)) if ('path' in target) target = step(target.path, name, chained + 1);
      return target;
    });
  };
  return follow;
}

/**
 * A Tree in which each symlink is replaced by the file or the folder that it leads to.
 * The keys of `files` and `links` are as `treePath` gives them; a value in `links` is the link's own text.
 */
export function resolveLinks(files: Tree, links: ReadonlyMap<string, string>, options: LinkOptions = {}): Tree {
  const { limits = TREE_LIMITS } = options;
  const folders = listFolders(new Set([...files.keys(), ...links.keys()]), new TreeBudget(limits));
  const follow = follower(files, links, folders);
  const budget = new TreeBudget(limits);
  const tree = new Map<string, Buffer>();
  const copy = (from: string, to: string, open: readonly string[]): undefined => {
    const target = follow(from);
    if ('problem' in target || open.includes(target.path)) {
      budget.addFile(0);
      return reportBrokenLink(to, 'problem' in target ? target.problem : 'loop', options);
    }
    const bytes = files.get(target.path);
    if (bytes) {
      budget.addFile(bytes.length);
      return void tree.set(to, bytes);
    }
    if (segmentsOf(to).length > 0) budget.addFolder();
    const inside = [...open, target.path];
    for (const name of folders.get(target.path) ?? []) copy(childOf(target.path, name), childOf(to, name), inside);
  };
  copy('', '', []);
  return tree;
}
