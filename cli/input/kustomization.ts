import { readFileSync, realpathSync, statSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { isRecord } from '../../lib/base/json.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { parseYaml } from '../../lib/manifests/read.ts';

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const PATH_LISTS = ['resources', 'bases', 'components'];

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
}

/** Undefined for a file that kustomize can read and we cannot. */
function documentsOf(file: string): unknown[] | undefined {
  try {
    return parseYaml(readFileSync(file), file);
  } catch (error) {
    if (error instanceof SourceError) return undefined;
    throw error;
  }
}

/** A file with a `kind` field is not parsed, since kustomize has just built from it. */
function isBlank(file: string): boolean {
  return !/^kind:/m.test(readFileSync(file, 'utf8')) && documentsOf(file)?.length === 0;
}

function blankBelow(folder: string, visited: Set<string>): string[] {
  const file = KUSTOMIZATION_NAMES.map((name) => join(folder, name)).find(isFile);
  if (!file || visited.has(realpathSync(file))) return [];
  visited.add(realpathSync(file));
  const [kustomization] = documentsOf(file) ?? [];
  if (!isRecord(kustomization)) return [file];
  const paths = PATH_LISTS.flatMap((list) => kustomization[list]).filter((path) => typeof path === 'string');
  return paths
    .map((path) => resolve(folder, path))
    .flatMap((path) => (isFile(path) ? [path].filter(isBlank) : blankBelow(path, visited)));
}

/** The blank local files among the resources of a kustomization and its bases. kustomize skips them without a word. */
export function blankResources(folder: string): string[] {
  return blankBelow(folder, new Set()).map((file) => relative(folder, file));
}
