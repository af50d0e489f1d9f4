import { readFileSync, statSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { type Files, walkKustomizations } from '../../lib/kustomize/walk.ts';

/** The whole disk as a tree, since a user's own kustomization may reach any of it. A file that cannot be read is absent. */
function diskFiles(): Files {
  const files = new Map<string, Buffer | undefined>();
  const read = (path: string): Buffer | undefined => {
    try {
      return statSync(`/${path}`).isFile() ? readFileSync(`/${path}`) : undefined;
    } catch {
      return undefined;
    }
  };
  return { get: (path) => files.getOrInsertComputed(path, read) };
}

/** The blank local files among the resources of a kustomization and its bases. kustomize skips them without a word. */
export function blankResources(folder: string): string[] {
  const { blank } = walkKustomizations(diskFiles(), [resolve(folder).slice(1)]);
  return Array.from(blank, (file) => relative(folder, `/${file}`));
}
