import { posix } from 'node:path';
import { pathInside } from '../base/paths.ts';
import { decodeText } from '../base/text.ts';
import { chartInputs } from '../helm/chart-files.ts';
import type { RemoteBase } from '../kustomize/remote.ts';
import { isGrafted } from '../kustomize/remote.ts';
import { kustomizationIn, walkKustomizations } from '../kustomize/walk.ts';
import { KUSTOMIZATION_NAMES, MANIFEST_FILE } from '../manifests/file-names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { subtree, type Tree } from '../trees/tree.ts';

const CHART_ARCHIVE = /\.(tgz|tar\.gz)$/i;
/** Settings of other tools, which a repository keeps beside its manifests. */
const TOOL_FOLDER = /(^|\/)\.(git|github|gitlab|gitea|circleci|vscode|devcontainer)\//;
const HIDDEN_TOOL_FILE =
  /(^|\/)\.(travis|gitlab-ci|drone|goreleaser|sops|flux|pre-commit-config|yamllint|renovaterc)\.(ya?ml|json)$/;
/** A manifest can have one of these names too. */
const VISIBLE_TOOL_FILE = /(^|\/)(appveyor|cloudbuild|codeship-(services|steps))\.(ya?ml|json)$|(^|\/)renovate\.json$/;

function isToolSettings(file: string, bytes: Buffer): boolean {
  if (TOOL_FOLDER.test(file) || HIDDEN_TOOL_FILE.test(file)) return true;
  // An empty file may be a manifest that was emptied by mistake, or one that could not be decrypted.
  return VISIBLE_TOOL_FILE.test(file) && bytes.length > 0 && !/^apiVersion:|"apiVersion"/m.test(decodeText(bytes));
}

/** `path` is a key of the tree, or the prefix of some. */
export type Contents =
  | { readonly type: 'chart'; readonly path: string }
  | {
      /** `manifests` is a file or a plain folder. As in Flux, a subfolder with a kustomization is built. */
      readonly type: 'kustomization' | 'manifests';
      readonly path: string;
      /** The manifest files that are read as they are, in order. */
      readonly files: readonly string[];
      /** The folders that kustomize builds. */
      readonly kustomizations: readonly string[];
    };

function ancestorsOf(file: string): string[] {
  return [...file.matchAll(/\//g)].map(({ index }) => file.slice(0, index));
}

function plainFolder(tree: Tree, path: string): Contents {
  const inside = subtree(tree, path);
  if (inside.size === 0)
    throw new SourceError(path ? `the path ${JSON.stringify(path)} does not exist` : 'it has no files');
  const files: string[] = [];
  const kustomizations = new Set<string>();
  // Sorted by segment, which is the order in which `push -f` reads a folder.
  const sortKey = (file: string): string => file.replaceAll('/', '\0');
  for (const file of [...inside.keys()].sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1))) {
    if (isToolSettings(file, inside.get(file) as Buffer) || isGrafted(file)) continue;
    const built = ancestorsOf(file).find((folder) => kustomizationIn(inside, folder));
    if (built !== undefined) kustomizations.add(posix.join(path, built));
    else if (posix.basename(file) === 'Chart.yaml')
      throw new SourceError(`${posix.join(path, posix.dirname(file))} is a chart; make it a source of its own`);
    else if (MANIFEST_FILE.test(file)) files.push(posix.join(path, file));
  }
  return { type: 'manifests', path, files, kustomizations: [...kustomizations] };
}

/** What a path holds. Throws SourceError if it does not exist. */
export function contentsOf(tree: Tree, requested: string): Contents {
  const path = pathInside('', requested.replace(/^\/+/, ''));
  if (path === undefined) throw new SourceError(`the path ${JSON.stringify(requested)} leads outside the source`);
  if (tree.has(path)) {
    if (CHART_ARCHIVE.test(path)) return { type: 'chart', path };
    const namesItsFolder = [...KUSTOMIZATION_NAMES, 'Chart.yaml'].includes(posix.basename(path));
    if (namesItsFolder) return contentsOf(tree, posix.dirname(path));
    return { type: 'manifests', path, files: [path], kustomizations: [] };
  }
  if (tree.has(posix.join(path, 'Chart.yaml'))) return { type: 'chart', path };
  if (kustomizationIn(tree, path)) return { type: 'kustomization', path, files: [], kustomizations: [path] };
  return plainFolder(tree, path);
}

/**
 * The files that can change what a path renders to, under their own keys. Rendering them gives what rendering the whole
 * tree gives, so a commit that leaves their `treeDigest` as it was needs no revision. Throws SourceError.
 */
export function reachedFiles(tree: Tree, path: string, valuesFiles: readonly string[] = []): Tree {
  const contents = contentsOf(tree, path);
  if (contents.type === 'chart') return chartInputs(tree, contents.path, valuesFiles);
  const { reached } = walkKustomizations(tree, contents.kustomizations);
  for (const file of contents.files) reached.set(file, tree.get(file) as Buffer);
  // A folder exists only through a file, and one without manifests must not turn into a missing path.
  if (reached.size === 0) reached.set(posix.join(contents.path, '.keep'), Buffer.alloc(0));
  return reached;
}

/** The files that some path of the tree could render from. It leaves out, say, a README beside a kustomization. */
export function renderableFiles(tree: Tree): Tree {
  const foldersWith = (names: readonly string[]): string[] =>
    [...tree.keys()]
      .filter((file) => names.includes(posix.basename(file)))
      .map((file) => ancestorsOf(file).at(-1) ?? '');
  const charts = new Set(foldersWith(['Chart.yaml']));
  const { reached } = walkKustomizations(tree, foldersWith(KUSTOMIZATION_NAMES));
  const isRenderable = (file: string): boolean =>
    reached.has(file) ||
    isGrafted(file) ||
    MANIFEST_FILE.test(file) ||
    CHART_ARCHIVE.test(file) ||
    ['', ...ancestorsOf(file)].some((folder) => charts.has(folder));
  return new Map(tree.entries().filter(([file]) => isRenderable(file)));
}

/** What the kustomizations at a path name by URL, and `graft` has not added yet. Throws SourceError. */
export function remoteBases(tree: Tree, path: string): RemoteBase[] {
  const contents = contentsOf(tree, path);
  return contents.type === 'chart' ? [] : [...walkKustomizations(tree, contents.kustomizations).missing.values()];
}
