import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { CorruptDataError } from '../blobs/blobs.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { Tree } from '../trees/tree.ts';
import { isWithin, normalPath, scopeOf } from './scope.ts';

/** The most that is kept of one origin for one Bundle, which is also Helm's limit for a chart. */
export const MAX_PULLED_BYTES = 100 * 2 ** 20;

/** What an origin's ref stood for. */
export interface Version {
  /** The branch, the tag or the chart's version. */
  readonly ref?: string;
  /** The commit or the digest. */
  readonly id: string;
}

/** What a Bundle can reach of an origin, decrypted, with its remote bases and its charts' dependencies. */
export interface PulledFiles {
  /** Keys are relative to the root of the repository, the artifact or the chart. */
  readonly tree: Tree;
  /** The values that were decrypted, by file. */
  readonly secrets: Readonly<Record<string, readonly string[]>>;
  /** What the origin has and `tree` lacks, such as a submodule, by path. Reading past one would prune its objects. */
  readonly gaps: Readonly<Record<string, Gap>>;
}

export interface Gap {
  readonly message: string;
  /** It may stand for a whole folder. */
  readonly folder?: boolean;
}

interface Header extends Omit<PulledFiles, 'tree'> {
  readonly files: readonly (readonly [path: string, bytes: number])[];
}

/** One line of JSON, and then the files one after another. The same files give the same bytes. */
export function serialize({ tree, secrets, gaps }: PulledFiles): Buffer {
  const entries = [...tree].sort(([a], [b]) => (a < b ? -1 : 1));
  const header: Header = { files: entries.map(([path, bytes]) => [path, bytes.length]), secrets, gaps };
  return Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n`), ...entries.map(([, bytes]) => bytes)]);
}

export function pack(serialized: Buffer): Promise<Buffer> {
  return promisify(gzip)(serialized, { level: 3 });
}

/** Throws CorruptDataError. */
export async function unpack(packed: Buffer): Promise<PulledFiles> {
  try {
    const bytes = await promisify(gunzip)(packed, { maxOutputLength: MAX_PULLED_BYTES });
    let offset = bytes.indexOf('\n') + 1;
    const { files, secrets, gaps }: Header = JSON.parse(bytes.toString('utf8', 0, offset));
    const tree = new Map<string, Buffer>();
    for (const [path, size] of files) {
      // Whoever may write Secrets in the namespace may have written this one.
      if (path.split('/').some((segment) => ['', '.', '..'].includes(segment))) throw new RangeError(path);
      tree.set(path, bytes.subarray(offset, offset + size));
      offset += size;
    }
    if (offset !== bytes.length) throw new RangeError('the sizes do not add up');
    return { tree, secrets: { ...secrets }, gaps: { ...gaps } };
  } catch {
    throw new CorruptDataError('the pulled files do not decode');
  }
}

/**
 * Throws SourceError unless all that `path` holds was pulled. `path` is a value of the origin's `template`. `reach` gives
 * the files that a reader of `path` uses, out of a tree in which each missing file is present and empty.
 */
export function requireWhole(
  { tree, gaps }: PulledFiles,
  template: string,
  path: string,
  reach: (tree: Tree) => Tree,
): void {
  const normal = normalPath(path);
  if (!scopeOf(template).includes(normal)) {
    throw new SourceError(`the path ${JSON.stringify(path)} leaves the folder in which its template starts`);
  }
  const entries = Object.entries(gaps);
  if (entries.length === 0) return;
  const placeholder = (at: string, { folder }: Gap): string => (folder ? `${at}/kustomization.yaml` : at);
  const above = entries.find(([at]) => isWithin(normal, at));
  if (above) throw new SourceError(above[1].message);
  const reached = reach(
    new Map([...tree, ...entries.map(([at, gap]) => [placeholder(at, gap), Buffer.alloc(0)] as const)]),
  );
  const used = entries.find(([at, gap]) => reached.has(placeholder(at, gap)));
  if (used) throw new SourceError(used[1].message);
}
