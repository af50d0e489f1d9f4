import { indexPack, type PromiseFsClient, readCommit, readObject } from 'isomorphic-git';
import { UNSAFE } from '../base/control-characters.ts';
import { FetchError } from '../http/errors.ts';
import type { TreeBudget } from '../trees/limits.ts';
import { brokenAnswer } from './errors.ts';
import type { Meter } from './limits.ts';
import { chargeUnpacked } from './pack-size.ts';

export interface Commit {
  readonly sha: string;
  /** `Name <email>`, as the commit claims it. */
  readonly author: string;
  /** When it was committed, in RFC 3339. */
  readonly time: string;
  readonly subject: string;
}

export interface TreeEntry {
  readonly name: string;
  readonly kind: 'folder' | 'file' | 'link' | 'submodule';
  readonly oid: string;
}

const PACKS = 'objects/pack';
/** By the bits of a mode above its permissions. */
const KINDS: Record<number, TreeEntry['kind']> = { 4: 'folder', 8: 'file', 10: 'link', 14: 'submodule' };
const LAST_SECOND = Date.UTC(9999, 0) / 1000;

const oneLine = (text: string): string => text.slice(0, 200).replace(UNSAFE, ' ').trim().toWellFormed();

/** The little of a file system that isomorphic-git needs to index and read packs. Nothing reaches the disk. */
function memoryFs(): PromiseFsClient {
  const files = new Map<string, Uint8Array>();
  const absent = (): Promise<never> => Promise.reject(NO_FILE);
  const unused = { unlink: absent, mkdir: absent, rmdir: absent, readlink: absent, symlink: absent };
  const readdir = async (folder: string): Promise<string[]> =>
    [...files.keys()].filter((path) => path.startsWith(`${folder}/`)).map((path) => path.slice(folder.length + 1));
  const readFile = async (path: string): Promise<Uint8Array> => files.get(path) ?? absent();
  const writeFile = async (path: string, bytes: Uint8Array): Promise<unknown> => files.set(path, bytes);
  return { promises: { ...unused, stat: absent, lstat: absent, readdir, readFile, writeFile } };
}

/** Made once, since each read of an object looks for several files that are not there. */
const NO_FILE = Object.assign(new Error('no such file'), { code: 'ENOENT' });

/** The objects of the packs fetched for one commit, in memory. */
export class ObjectStore {
  readonly #git = { fs: memoryFs(), dir: '/git', gitdir: '/git', cache: {} };
  readonly #oids = new Set<string>();
  #packs = 0;

  has(oid: string): boolean {
    return this.#oids.has(oid);
  }

  async addPack(pack: Buffer, meter: Meter, files?: TreeBudget): Promise<void> {
    chargeUnpacked(pack, meter, files);
    const filepath = `${PACKS}/pack-${this.#packs++}.pack`;
    await this.#git.fs.promises.writeFile(`${this.#git.dir}/${filepath}`, pack);
    for (const oid of (await indexPack({ ...this.#git, filepath })).oids) this.#oids.add(oid);
  }

  async read(oid: string, expected: 'blob' | 'tree' | 'commit'): Promise<Buffer> {
    const { type, object } = await readObject({ ...this.#git, oid, format: 'content' });
    if (type !== expected) throw new FetchError('Invalid', `${oid} is a ${type}, and not a ${expected}`);
    const bytes = object as Uint8Array;
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  async readCommit(sha: string): Promise<{ commit: Commit; root: string }> {
    await this.read(sha, 'commit');
    const { author, committer, message, tree } = (await readCommit({ ...this.#git, oid: sha })).commit;
    const time = new Date(Math.min(committer.timestamp || 0, LAST_SECOND) * 1000).toISOString().replace('.000', '');
    const subject = oneLine(message.trimStart().split('\n', 1)[0] ?? '');
    return { commit: { sha, author: oneLine(`${author.name} <${author.email}>`), time, subject }, root: tree };
  }

  /** isomorphic-git's `readTree` refuses a whole folder for one name that Windows could not hold. */
  async *readFolder(oid: string): AsyncGenerator<TreeEntry> {
    const bytes = await this.read(oid, 'tree');
    for (let at = 0; at < bytes.length;) {
      const [space, end] = [bytes.indexOf(' ', at), bytes.indexOf(0, at)];
      const kind = space > at && end > space && KINDS[Number.parseInt(bytes.toString('latin1', at, space), 8) >> 12];
      if (!kind) throw brokenAnswer('holds a damaged folder');
      at = end + 21;
      yield { name: bytes.toString('utf8', space + 1, end), kind, oid: bytes.toString('hex', end + 1, at) };
    }
  }
}
