import type { Tree } from '../trees/tree.ts';
import type { Unreadable, UnreadablePath } from '../trees/unreadable.ts';
import type { Meter } from './limits.ts';
import type { ObjectStore, TreeEntry } from './objects.ts';

export interface Files {
  /** A symlink is a copy of the file or folder that it leads to. */
  readonly tree: Tree;
  /** Submodules, LFS pointers and symlinks that lead nowhere. None of them is in `tree`. */
  readonly unreadable: Unreadable;
  /** Where each symlink to a folder leads, for a reader that resolves `..` from the real folder, as kustomize does. */
  readonly links: ReadonlyMap<string, string>;
}

/** Whether a file's content is needed. A file behind a symlink is asked about by the path through the link. */
export type Wants = (path: string) => boolean;

interface Node extends TreeEntry {
  readonly path: string;
  readonly parent?: Node;
  readonly children: Map<string, Node>;
  /** The text of a link. */
  target?: string;
  /** Why the folder cannot be read. */
  fault?: string;
}

interface Layout {
  readonly files: Map<string, string>;
  readonly unreadable: Map<string, UnreadablePath>;
  readonly links: Map<string, string>;
}

/** As on Linux. */
const MAX_LINK_HOPS = 40;
const MAX_LINK_BYTES = 4096;
const LFS_POINTER = /^version https:\/\/(git-lfs|hawser)\.github\.com\/spec\/v1\r?\n/;
const SUBMODULE = 'a submodule, which is not fetched; add its repository as a source of its own';

const join = (folder: string, name: string): string => (folder === '' ? name : `${folder}/${name}`);

function countPath(path: string, meter: Meter): void {
  meter.add('paths', 1);
  meter.check('pathLength', path.length);
}

/** Fills in a folder's children at every depth, and adds each to `all`. */
async function readFolders(store: ObjectStore, folder: Node, all: Node[], meter: Meter): Promise<void> {
  for await (const entry of store.readFolder(folder.oid)) {
    const node: Node = { ...entry, path: join(folder.path, entry.name), parent: folder, children: new Map() };
    countPath(node.path, meter);
    if (/^\.{0,2}$|\//.test(node.name) || folder.children.has(node.name)) {
      folder.fault = `a folder with the invalid or repeated name ${JSON.stringify(node.name)} in it`;
      continue;
    }
    folder.children.set(node.name, node);
    all.push(node);
    if (node.kind === 'folder') await readFolders(store, node, all, meter);
  }
}

/** One segment of a link's target. A string says why it leads nowhere. */
function step(from: Node, segment: string): Node | string {
  if (from.kind === 'submodule') return `a symlink into ${from.path}, ${SUBMODULE}`;
  const isHere = segment === '' || segment === '.';
  if (from.kind === 'folder' && segment === '..') return from.parent ?? 'a symlink that leaves the repository';
  return (from.kind === 'folder' && isHere ? from : from.children.get(segment)) ?? 'a symlink to nothing';
}

/** The node itself, or for a link the node that it ends at. */
function follow(node: Node | string, meter: Meter, hops = { left: MAX_LINK_HOPS }): Node | string {
  if (typeof node === 'string' || node.kind !== 'link') return node;
  if (!node.target || !node.parent) return 'a symlink to nothing';
  if (node.target.startsWith('/')) return 'a symlink that leaves the repository';
  if (hops.left-- === 0) return 'a symlink in a loop';
  const segments = node.target.split('/');
  meter.add('linkSegments', segments.length);
  let at: Node | string = node.parent;
  for (const segment of segments) {
    at = follow(step(at, segment), meter, hops);
    if (typeof at === 'string') break;
  }
  return at;
}

/** What a reader finds at a node, or why nothing. `inside` has the folders that the reader has come through. */
function contentOf(node: Node, inside: readonly Node[], meter: Meter): Node | string {
  const real = follow(node, meter);
  if (typeof real === 'string') return real;
  if (real.kind === 'submodule') return SUBMODULE;
  return inside.includes(real) ? 'a symlink to a folder that holds it' : (real.fault ?? real);
}

function layOut(root: Node, meter: Meter): Layout {
  const layout: Layout = { files: new Map(), unreadable: new Map(), links: new Map() };
  const visit = (node: Node, path: string, inside: readonly Node[]): void => {
    if (path !== node.path) countPath(path, meter);
    const real = contentOf(node, inside, meter);
    if (typeof real === 'string') {
      layout.unreadable.set(path, { message: `${path || '.'} is ${real}`, folder: true });
    } else if (real.kind === 'file') {
      layout.files.set(path, real.oid);
    } else {
      if (real !== node) layout.links.set(path, real.path);
      const within = [...inside, real];
      for (const [name, child] of real.children) visit(child, join(path, name), within);
    }
  };
  visit(root, '', []);
  return layout;
}

export interface CheckoutSource {
  readonly store: ObjectStore;
  /** The id of the commit's top folder. */
  readonly root: string;
  /** Makes sure that the store has these blobs. */
  readonly load: (oids: readonly string[]) => Promise<void>;
}

/** The wanted files of a commit. Links are followed among git's objects, and never on a disk. */
export async function checkOut({ store, root, load }: CheckoutSource, wants: Wants, meter: Meter): Promise<Files> {
  const top: Node = { name: '', kind: 'folder', oid: root, path: '', children: new Map() };
  const nodes: Node[] = [];
  await readFolders(store, top, nodes, meter);

  const blobs = new Map<string, Buffer>();
  const read = async (oid: string): Promise<Buffer> => {
    const bytes = blobs.get(oid) ?? (await store.read(oid, 'blob'));
    blobs.set(oid, bytes);
    meter.add('unpackedBytes', bytes.length);
    return bytes;
  };
  // One request gets the links and the files that are plainly wanted. Only a wanted link can need a second.
  const first = nodes.filter(({ kind, path }) => kind === 'link' || (kind === 'file' && wants(path)));
  await load(first.map(({ oid }) => oid));
  for (const link of first.filter(({ kind }) => kind === 'link')) {
    const text = await read(link.oid);
    if (text.length <= MAX_LINK_BYTES) link.target = text.toString();
  }

  const { files, unreadable, links } = layOut(top, meter);
  const wanted = [...files].filter(([path]) => wants(path));
  await load(wanted.map(([, oid]) => oid));
  const tree = new Map<string, Buffer>();
  for (const [path, oid] of wanted) {
    const bytes = await read(oid);
    if (bytes.length >= 1024 || !LFS_POINTER.test(bytes.toString('latin1', 0, 64))) tree.set(path, bytes);
    else unreadable.set(path, { message: `${path} is kept in Git LFS, which is not fetched; commit the file itself` });
  }
  return { tree, unreadable, links };
}
