import { digest, digestOf } from '../base/json.ts';

/**
 * The files of a repository, an artifact or a chart. A key is a relative POSIX path with no `.` or `..` in it.
 * A tree holds regular files only, so nothing in it can lead outside it.
 */
export type Tree = ReadonlyMap<string, Buffer>;

/** The same for two trees with the same files, in whatever order. */
export function treeDigest(tree: Tree): string {
  return digestOf(Object.fromEntries(tree.entries().map(([path, bytes]) => [path, digest(bytes)])));
}

/** The files under a folder, with paths relative to it. `''` is the root. */
export function subtree(tree: Tree, folder: string): Tree {
  if (folder === '') return tree;
  const prefix = `${folder}/`;
  const inside = tree.entries().filter(([path]) => path.startsWith(prefix));
  return new Map(inside.map(([path, bytes]) => [path.slice(prefix.length), bytes]));
}
