import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import type { ParsedTarEntryWithData, TarHeader } from 'modern-tar';
import { SourceError } from '../manifests/manifest.ts';
import { CHART_LIMITS, MIB, TreeBudget, tooManyBytes } from './limits.ts';
import { resolveLinks } from './links.ts';
import { quoted, treePath } from './paths.ts';
import { subtree, type Tree } from './tree.ts';

/** What a tar spends on one file besides its content: a header, a PAX header with its records, and padding. */
const TAR_BYTES_PER_FILE = 2048;
const END_OF_TAR = Buffer.alloc(1024);

async function decompress(archive: Buffer, budget: TreeBudget): Promise<Buffer> {
  if (archive[0] !== 0x1f || archive[1] !== 0x8b) return archive;
  const maxOutputLength = budget.bytesLeft + budget.limits.files * TAR_BYTES_PER_FILE + 16 * END_OF_TAR.length;
  const chunkSize = Math.min(MIB, Math.max(16 * 1024, archive.length * 4));
  return promisify(gunzip)(archive, { maxOutputLength, chunkSize });
}

/** Runs before an entry's content is copied. It throws and never skips, since a missing file could become a prune. */
function admit({ name, type = 'file', size }: TarHeader, budget: TreeBudget): true {
  const path = treePath(name);
  if (type === 'directory') {
    if (path !== '') budget.addFolder();
    return true;
  }
  if (path.trim() === '') throw new SourceError('a file in the archive has no name');
  if (!['file', 'symlink', 'link'].includes(type)) throw new SourceError(`${quoted(name)} is a ${type}, not a file`);
  budget.addFile(size);
  return true;
}

async function readEntries(archive: Buffer, budget: TreeBudget): Promise<ParsedTarEntryWithData[]> {
  const { unpackTar } = await import('modern-tar');
  try {
    const tar = await decompress(archive, budget);
    // A tar that was cut between two entries would otherwise pass for a whole one with fewer files.
    if (!tar.subarray(-END_OF_TAR.length).equals(END_OF_TAR)) throw new Error('it does not end as a tar does');
    return await unpackTar(tar, { strict: true, filter: (header) => admit(header, budget) });
  } catch (error) {
    if (error instanceof SourceError) throw error;
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw tooManyBytes(budget.limits);
    throw new SourceError(`the archive is not a whole tar or tar.gz: ${(error as Error).message}`);
  }
}

/** Reads a tar or a tar.gz. Of two entries with one name the later counts, as for `tar`. Throws SourceError. */
export async function unpackTree(archive: Buffer, budget = new TreeBudget()): Promise<Tree> {
  const files = new Map<string, Buffer>();
  const links = new Map<string, string>();
  for (const { header, data = new Uint8Array() } of await readEntries(archive, budget)) {
    const { type, linkname = '' } = header;
    if (type === 'directory') continue;
    const path = treePath(header.name);
    if (type === 'symlink') {
      files.delete(path);
      links.set(path, linkname);
      continue;
    }
    const bytes =
      type === 'link' ? files.get(treePath(linkname)) : Buffer.from(data.buffer, data.byteOffset, data.length);
    if (!bytes) throw new SourceError(`the hard link ${quoted(path)} leads to no file in the archive`);
    links.delete(path);
    files.set(path, bytes);
  }
  return resolveLinks(files, links, { limits: budget.limits });
}

/** Reads a packaged chart, and takes off the one folder that holds it. */
export async function unpackChart(archive: Buffer, budget = new TreeBudget(CHART_LIMITS)): Promise<Tree> {
  const tree = await unpackTree(archive, budget);
  const chart = subtree(tree, tree.keys().next().value?.split('/')[0] ?? '');
  if (chart.size === tree.size && chart.has('Chart.yaml')) return chart;
  throw new SourceError('the archive is not a packaged chart: that is one folder, with a Chart.yaml');
}

/** A tar.gz that is the same for the same files. Another zlib may give other bytes, so name it by `treeDigest`. */
export async function packTree(tree: Tree): Promise<Buffer> {
  const { packTar } = await import('modern-tar');
  const entries = [...tree]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, body]) => ({ header: { name, size: body.length, mtime: new Date(0) }, body }));
  return promisify(gzip)(await packTar(entries));
}
