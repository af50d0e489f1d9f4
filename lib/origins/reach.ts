import { posix } from 'node:path';
import { isGrafted, type RemoteBase } from '../kustomize/remote.ts';
import { walkKustomizations } from '../kustomize/walk.ts';
import { KUSTOMIZATION_NAMES } from '../manifests/file-names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { type Contents, contentsOf } from '../renderer/contents.ts';
import type { Tree } from '../trees/tree.ts';
import type { Unreadable } from '../trees/unreadable.ts';
import type { Scope } from './scope.ts';

const MOST_ROUNDS = 8;

export interface Download {
  readonly tree: Tree;
  readonly unreadable?: Unreadable;
  /** It has only what some scopes can reach, since the whole is large. */
  readonly isLarge?: boolean;
}

/** What the paths of a scope lead to in a tree. */
export interface Reach {
  /** Each path renders from these as it does from the whole tree, or fails with the same message. */
  readonly files: Tree;
  /** Paths that a kustomization looked for, and that the tree lacks. */
  readonly missed: ReadonlySet<string>;
  /** Those that have not been grafted yet. */
  readonly remoteBases: readonly RemoteBase[];
  /** The folders of charts, but not of their subcharts. */
  readonly charts: readonly string[];
}

const isKustomization = (file: string): boolean => KUSTOMIZATION_NAMES.includes(posix.basename(file));
const isChart = (file: string): boolean => posix.basename(file) === 'Chart.yaml';
const folderOf = (file: string): string => posix.dirname(file).replace(/^\.$/, '');

/** Undefined if that is known only for each cluster, or if the path cannot be read, which rendering will report. */
function knownContents(tree: Tree, { path }: Scope): Contents | undefined {
  try {
    return path === undefined ? undefined : contentsOf(tree, path);
  } catch (error) {
    if (error instanceof SourceError) return undefined;
    throw error;
  }
}

function chartsAmong(files: readonly string[]): string[] {
  const folders = new Set(files.filter(isChart).map(folderOf));
  const isSubchart = (folder: string): boolean =>
    folder.matchAll(/(?:^|\/)charts(?=\/)/g).some(({ index }) => folders.has(folder.slice(0, index)));
  return [...folders].filter((folder) => !isSubchart(folder));
}

export function reachOf(tree: Tree, scope: Scope): Reach {
  const contents = knownContents(tree, scope);
  const inScope = [...tree.keys().filter((file) => scope.includes(file) && !isGrafted(file))];
  const listed = contents?.type === 'chart' ? undefined : contents;
  const missed = new Set<string>();
  const get = (path: string): Buffer | undefined => {
    if (!tree.has(path)) missed.add(path);
    return tree.get(path);
  };
  const roots = listed?.kustomizations ?? (contents ? [] : inScope.filter(isKustomization).map(folderOf));
  const { reached, missing } = walkKustomizations({ get, keys: () => tree.keys() }, roots);
  const isExact = listed !== undefined && listed.files.length + roots.length > 0;
  for (const file of isExact ? listed.files : inScope) reached.set(file, tree.get(file) as Buffer);
  const charts = scope.path === undefined || contents?.type === 'chart' ? chartsAmong(inScope) : [];
  return {
    files: reached,
    missed,
    remoteBases: [...missing.values()],
    charts: charts.filter((folder) => folder === (scope.path ?? folder)),
  };
}

/** Downloads what the scopes can reach and little more, which from a large repository is far less than all. */
export async function downloadReach(
  download: (wants?: (path: string) => boolean) => Promise<Download>,
  scopes: readonly Scope[],
): Promise<Download> {
  const named = new Set<string>();
  const wants = (path: string): boolean =>
    named.has(path) || isKustomization(path) || scopes.some((scope) => scope.includes(path));
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const got = await download(wants);
    const reaches = scopes.map((scope) => reachOf(got.tree, scope));
    const hasLocalDependency = (folder: string): boolean =>
      ['Chart.yaml', 'requirements.yaml'].some((file) => got.tree.get(posix.join(folder, file))?.includes('file://'));
    if (reaches.some(({ charts }) => charts.some(hasLocalDependency))) break;
    const more = reaches.flatMap(({ missed }) => [...missed]).filter((path) => !wants(path));
    if (more.length === 0) return got;
    for (const path of more) named.add(path);
  }
  return download();
}
