import { posix } from 'node:path';

/** `path` resolved from `folder`, as a key of a Tree. Undefined if it is absolute or leaves `root`. */
export function pathInside(folder: string, path: string, root = ''): string | undefined {
  if (path.startsWith('/') || path.includes('\0')) return undefined;
  const joined = posix.join(folder.slice(root.length).replace(/^\//, ''), path, '.');
  if (joined === '..' || joined.startsWith('../')) return undefined;
  return [root, joined].filter((part) => part !== '' && part !== '.').join('/');
}
