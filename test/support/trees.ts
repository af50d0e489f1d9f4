import type { Tree } from '../../lib/trees/tree.ts';

export function treeOf(files: Record<string, string | Buffer>): Tree {
  return new Map(Object.entries(files).map(([path, content]) => [path, Buffer.from(content)]));
}

export function textsOf(tree: Tree): Record<string, string> {
  return Object.fromEntries(tree.entries().map(([path, bytes]) => [path, bytes.toString()]));
}
