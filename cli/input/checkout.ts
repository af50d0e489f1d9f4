import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { localRenderer } from '../../infra/local/renderer.ts';
import { isRecord } from '../../lib/base/json.ts';
import { Checkout, cleanPath } from '../../lib/import/checkout.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { readFolder } from '../../lib/trees/folder.ts';
import type { Tree } from '../../lib/trees/tree.ts';
import { readBytes, readText } from './files.ts';

/** No manifest, chart or generator reads these, and they can be larger than all the rest. */
const PASSED_OVER = /(^|\/)(node_modules|\.terraform|\.venv)$|\.(png|jpe?g|gif|mp4|pdf|zip|iso)$/i;

function gitRoot(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder;
  return dirname(folder) === folder ? undefined : gitRoot(dirname(folder));
}

/** The URL of the remote `origin`, without a login. */
function originUrl(root: string): string | undefined {
  const config = join(root, '.git', 'config');
  const url = existsSync(config) ? /\[remote "origin"\][^[]*?\burl\s*=\s*(\S+)/.exec(readText(config))?.[1] : undefined;
  return url && /^([a-z]+:\/\/|[^/]+@)/.test(url) ? url.replace(/^(https?:\/\/)[^/]*@/, '$1') : undefined;
}

function readTree(root: string, brokenLinks: string[]): Tree {
  return readFolder(root, {
    isIgnored: (path) => PASSED_OVER.test(path),
    onBrokenLink: (path) => brokenLinks.push(path),
  });
}

/** The paths that Kustomizations and Applications name. */
function namedPaths({ objects }: Checkout): string[] {
  return objects.flatMap(({ object: { spec } }) => {
    const own = isRecord(spec) && isRecord(spec.template) ? spec.template.spec : spec;
    const holders = isRecord(own) ? [own, own.source, own.sources].flat().filter(isRecord) : [];
    return holders.flatMap(({ path }) => (typeof path === 'string' ? cleanPath(path.replace(/[^/]*\{\{.*/, '')) : []));
  });
}

/**
 * Reads the files and folders that `-f` names. If they name paths that only the enclosing git checkout has, that is
 * read too, since paths start at a repository's root.
 */
export async function readCheckout(paths: readonly string[], url: string | undefined): Promise<Checkout> {
  if (paths.includes('-')) {
    if (paths.length > 1) throw new UsageError('-f - goes with no other -f');
    return new Checkout(new Map([['stdin', await buffer(process.stdin)]]), localRenderer(), { scopes: ['stdin'], url });
  }
  return readPaths(paths, url);
}

function readPaths(paths: readonly string[], url: string | undefined): Checkout {
  const places = paths.map((path) => {
    if (!existsSync(path)) throw new Error(`${path}: no such file or directory`);
    return realpathSync(path);
  });
  const [first = ''] = places;
  const isOneFolder = places.length === 1 && statSync(first).isDirectory();
  const brokenLinks: string[] = [];
  const filesOf = (place: string, index: number): [string, Buffer][] => {
    const name = places.length > 1 ? `${index}/${basename(place)}` : basename(place);
    if (!statSync(place).isDirectory()) return [[name, readBytes(place)]];
    return [...readTree(place, brokenLinks)].map(([file, bytes]) => [index === 0 ? file : `${name}/${file}`, bytes]);
  };
  const root = gitRoot(statSync(first).isDirectory() ? first : dirname(first));
  const files = new Map(places.flatMap(filesOf));
  const scopes = statSync(first).isDirectory() ? [''] : [...files.keys()];
  const own = new Checkout(files, localRenderer(), {
    url: url ?? (isOneFolder && root === first ? originUrl(root) : undefined),
    scopes,
    brokenLinks,
  });
  const inRoot = root && root !== first ? places.map((place) => relative(root, place).split(sep).join('/')) : ['..'];
  const isOutside = (path: string): boolean => !own.has(path) && existsSync(join(root ?? '', path));
  const needsRoot =
    namedPaths(own).some(isOutside) || (own.tree.has('kustomization.yaml') && own.reached('').length === 0);
  if (!root || inRoot.some((scope) => scope.startsWith('..')) || !needsRoot) return own;
  const brokenInRoot: string[] = [];
  return new Checkout(readTree(root, brokenInRoot), localRenderer(), {
    url: url ?? originUrl(root),
    scopes: inRoot,
    brokenLinks: brokenInRoot,
  });
}
