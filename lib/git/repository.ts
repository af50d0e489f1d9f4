import pLimit from 'p-limit';
import { UNSAFE } from '../base/control-characters.ts';
import { printableUrl } from '../http/allowed.ts';
import { FetchError } from '../http/errors.ts';
import { SourceError } from '../manifests/manifest.ts';
import { redact } from '../redact/redact.ts';
import { TooLargeError, TreeBudget } from '../trees/limits.ts';
import type { GitAccess } from './access.ts';
import { parseAddress } from './address.ts';
import { checkOut, type Files, type Wants } from './checkout.ts';
import { brokenAnswer, ObjectRefused } from './errors.ts';
import { httpTransport } from './https.ts';
import { GIT_LIMITS, type GitLimits, Meter } from './limits.ts';
import { type Commit, ObjectStore } from './objects.ts';
import type { Transport } from './packets.ts';
import { type GitRef, type ResolvedRef, resolveRef } from './refs.ts';
import { type PackRequest, UploadPack } from './upload-pack.ts';

export interface Checkout extends Files {
  readonly commit: Commit;
}

/** What has been fetched of one commit. */
interface Download {
  readonly at: ResolvedRef;
  readonly store: ObjectStore;
  readonly meter: Meter;
}

const MAX_MESSAGE = 600;

function asFetchError(error: unknown): FetchError {
  if (error instanceof FetchError) return error;
  if (error instanceof TooLargeError) return new FetchError('TooLarge', error.message);
  if (error instanceof SourceError) return new FetchError('Invalid', error.message);
  return brokenAnswer(`could not be used: ${(error as Error).message}`);
}

/** Everything that a repository throws is a `FetchError` that names the repository and holds no credential. */
export class Repository {
  readonly #url: string;
  readonly #transport: Transport;
  readonly #server: UploadPack;
  readonly #limits: GitLimits;
  /** An SSH session carries one request at a time. */
  readonly #inTurn = pLimit(1);
  #last: Download | undefined;

  constructor(url: string, transport: Transport, limits: GitLimits) {
    this.#url = printableUrl(url);
    this.#transport = transport;
    this.#limits = limits;
    this.#server = new UploadPack(transport, limits);
  }

  /** Asks only for the refs that can match. A commit needs no request. */
  resolve(ref: GitRef = {}): Promise<ResolvedRef> {
    return this.#explained(() => resolveRef((prefix) => this.#server.listRefs(prefix), ref));
  }

  /**
   * The files of exactly that commit, wherever its ref has gone since. With `wants`, the other files are not read,
   * and not sent by a server that has filters. A further call for the same commit fetches only what it lacks.
   */
  fetch(at: ResolvedRef, wants?: Wants): Promise<Checkout> {
    return this.#explained(async () => {
      if (this.#last?.at.commit !== at.commit) {
        this.#last = { at, store: new ObjectStore(), meter: new Meter(this.#limits) };
      }
      const download = this.#last;
      const { store } = download;
      if (!store.has(at.commit)) await this.#fetchCommit(download, wants ? 'none' : 'allRead');
      const { commit, root } = await store.readCommit(at.commit);
      const load = (oids: readonly string[]): Promise<void> => this.#fetchBlobs(download, oids);
      return { commit, ...(await checkOut({ store, root, load }, wants ?? (() => true), this.#limits)) };
    });
  }

  /**
   * False if the server refuses one of the wanted objects. If every file in the pack will be read, a pack that is past
   * `TREE_LIMITS` is refused before it is indexed, which is the slow step.
   */
  async #addPack({ store, meter }: Download, request: PackRequest, isAllRead: boolean): Promise<boolean> {
    try {
      await store.addPack(
        await this.#server.fetchPack(request, meter),
        meter,
        isAllRead ? new TreeBudget() : undefined,
      );
      return true;
    } catch (error) {
      if (error instanceof ObjectRefused) return false;
      throw error;
    }
  }

  /** Before protocol v2, most servers send only the objects that they list, and what those lead to. */
  async #requestFor({ commit, name }: ResolvedRef): Promise<PackRequest> {
    const { version, offered } = await this.#server.capabilities();
    const direct = { wants: [commit], shallow: true };
    if (version === 2 || offered.includes('allow-reachable-sha1-in-want')) return direct;
    const refs = await this.#server.listRefs('');
    if (refs.length === 0) throw new FetchError('NotFound', 'the repository is empty');
    const tip = refs.find(({ oid, peeled }) => (peeled ?? oid) === commit);
    if (tip) return { wants: [tip.oid], shallow: true };
    const histories = refs.filter(({ ref }) => (name ? ref === name : /^refs\/(heads|tags)\//.test(ref)));
    return histories.length > 0 ? { wants: [...new Set(histories.map(({ oid }) => oid))] } : direct;
  }

  /** With `none`, a server that has no filters sends the files all the same. */
  async #fetchCommit(download: Download, files: 'none' | 'someRead' | 'allRead'): Promise<void> {
    const { commit, name } = download.at;
    const server = await this.#server.capabilities();
    const withoutBlobs = files === 'none' && server.filter;
    const request = await this.#requestFor(download.at);
    const hasHistory = !(request.shallow && server.shallow);
    await this.#addPack(download, { ...request, withoutBlobs }, files === 'allRead' && !hasHistory);
    if (download.store.has(commit)) return;
    if (!name) throw new FetchError('NotFound', `there is no commit ${commit}`);
    throw new FetchError('Unreachable', `${name} moved away from ${commit} before that commit could be fetched`);
  }

  async #fetchBlobs(download: Download, oids: readonly string[]): Promise<void> {
    const wants = [...new Set(oids)].filter((oid) => !download.store.has(oid));
    // A server may have filters and still refuse blobs by id.
    if (wants.length > 0 && !(await this.#addPack(download, { wants }, true)))
      await this.#fetchCommit(download, 'someRead');
    if (!wants.every((oid) => download.store.has(oid))) throw brokenAnswer('lacks some files of the commit');
  }

  async #explained<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.#inTurn(work);
    } catch (error) {
      const { failure, message } = asFetchError(error);
      const text = redact(message, this.#transport.secrets()).replace(UNSAFE, ' ').slice(0, MAX_MESSAGE);
      throw new FetchError(failure, text.includes(this.#url) ? text : `${this.#url}: ${text}`);
    }
  }
}

/** Runs `use` on a remote repository, and then closes any connection. Nothing is written to a disk. */
export async function withRepository<T>(access: GitAccess, use: (repository: Repository) => Promise<T>): Promise<T> {
  const address = parseAddress(access.url);
  const transport: Transport =
    address.protocol === 'ssh'
      ? new (await import('./ssh.ts')).SshTransport(access, address)
      : httpTransport(access, address);
  try {
    return await use(new Repository(address.url, transport, { ...GIT_LIMITS, ...access.limits }));
  } finally {
    transport.close?.();
  }
}
