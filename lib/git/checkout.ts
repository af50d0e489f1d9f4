import { TreeBudget } from '../trees/limits.ts';
import { resolveLinks } from '../trees/links.ts';
import { childOf, quoted, segmentsOf } from '../trees/paths.ts';
import type { Tree } from '../trees/tree.ts';
import type { Unreadable, UnreadablePath } from '../trees/unreadable.ts';
import { brokenAnswer } from './errors.ts';
import { type GitLimits, Meter } from './limits.ts';
import type { ObjectStore, TreeEntry } from './objects.ts';

export interface Files {
  /** A symlink is a copy of the file or folder that it leads to. */
  readonly tree: Tree;
  /** Submodules, LFS pointers and symlinks that lead nowhere. None of them is in `tree`. */
  readonly unreadable: Unreadable;
}

/** Whether a file's content is needed. A file behind a symlink is asked about by the path through the link. */
export type Wants = (path: string) => boolean;

export interface CheckoutSource {
  readonly store: ObjectStore;
  /** The id of the commit's top folder. */
  readonly root: string;
  /** Makes sure that the store has these blobs. */
  readonly load: (oids: readonly string[]) => Promise<void>;
}

const LFS_POINTER = /^version https:\/\/(git-lfs|hawser)\.github\.com\/spec\/v1\r?\n/;
const MAX_LFS_POINTER_BYTES = 1024;
const SUBMODULE = Buffer.from('submodule');

/** Every entry below a folder, by path. */
async function listEntries(store: ObjectStore, root: string, meter: Meter): Promise<Map<string, TreeEntry>> {
  const entries = new Map<string, TreeEntry>();
  const visit = async (folder: string, oid: string): Promise<void> => {
    for await (const entry of store.readFolder(oid)) {
      const path = childOf(folder, entry.name);
      meter.add('paths', 1);
      // Git itself refuses to write or check out such a name.
      if (entry.name === '..' || segmentsOf(path).at(-1) !== entry.name || entries.has(path)) {
        throw brokenAnswer(`holds the invalid or repeated path ${quoted(path)}`);
      }
      entries.set(path, entry);
      if (entry.kind === 'folder') await visit(path, entry.oid);
    }
  };
  await visit('', root);
  return entries;
}

/** The blob at each path that a reader can reach. A blob's id stands in for its content while links are followed. */
function blobsByPath(
  entries: ReadonlyMap<string, TreeEntry>,
  links: ReadonlyMap<string, string>,
  limits: GitLimits,
): { blobs: Map<string, string>; unreadable: Map<string, UnreadablePath> } {
  const ids = new Map<string, Buffer>();
  for (const [path, { kind, oid }] of entries) {
    if (kind === 'file' || kind === 'submodule') ids.set(path, kind === 'file' ? Buffer.from(oid) : SUBMODULE);
  }
  const blobs = new Map<string, string>();
  const unreadable = new Map<string, UnreadablePath>();
  const reached = resolveLinks(ids, links, {
    limits: { files: limits.paths, bytes: Number.POSITIVE_INFINITY },
    onBrokenLink: (path, { message }) => unreadable.set(path, { message, folder: true }),
  });
  for (const [path, id] of reached) {
    const message = `${path} is a submodule, which is not fetched; add its repository as a source of its own`;
    if (id === SUBMODULE) unreadable.set(path, { message, folder: true });
    else blobs.set(path, id.toString());
  }
  return { blobs, unreadable };
}

/** The wanted files of a commit. Links are followed among git's objects, and never on a disk. */
export async function checkOut({ store, root, load }: CheckoutSource, wants: Wants, limits: GitLimits): Promise<Files> {
  const meter = new Meter(limits);
  const entries = await listEntries(store, root, meter);
  const contents = new Map<string, Buffer>();
  const budget = new TreeBudget();
  const read = async (oid: string): Promise<Buffer> => {
    const bytes = contents.get(oid) ?? (await store.read(oid, 'blob'));
    contents.set(oid, bytes);
    budget.addFile(bytes.length);
    return bytes;
  };

  // One request gets the links and the files that are plainly wanted. Only a wanted link can need a second.
  const first = [...entries].filter(([path, { kind }]) => kind === 'link' || (kind === 'file' && wants(path)));
  await load(first.map(([, { oid }]) => oid));
  const links = new Map<string, string>();
  for (const [path, { kind, oid }] of first) if (kind === 'link') links.set(path, (await read(oid)).toString());

  const { blobs, unreadable } = blobsByPath(entries, links, limits);
  const wanted = [...blobs].filter(([path]) => wants(path));
  await load(wanted.map(([, oid]) => oid));
  const tree = new Map<string, Buffer>();
  for (const [path, oid] of wanted) {
    const bytes = await read(oid);
    if (bytes.length >= MAX_LFS_POINTER_BYTES || !LFS_POINTER.test(bytes.toString('latin1'))) tree.set(path, bytes);
    else unreadable.set(path, { message: `${path} is kept in Git LFS, which is not fetched; commit the file itself` });
  }
  return { tree, unreadable };
}
