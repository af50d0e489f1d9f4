import type { ResolvedRef } from '../git/refs.ts';
import { type Repository, withRepository } from '../git/repository.ts';
import { printableUrl } from '../http/allowed.ts';
import { FetchError, statusError } from '../http/errors.ts';
import type { RemoteBase } from '../kustomize/remote.ts';
import { accessTo, type ServerAccess } from './access.ts';
import type { Download } from './reach.ts';
import type { RemoteVersion } from './record.ts';

const MAX_FILE_BYTES = 32 * 2 ** 20;

export type FetchedRemote = { readonly bytes: Buffer } | (Download & { readonly version: RemoteVersion });

/** A ref in a kustomization does not say of which kind it is. As in git, a tag wins over a branch. */
async function resolveAny(repository: Repository, ref: string | undefined): Promise<ResolvedRef> {
  if (ref === undefined || ref === 'HEAD') return repository.resolve();
  if (/^[\da-f]{40}$/i.test(ref)) return repository.resolve({ commit: ref });
  const orElse = (next: () => Promise<ResolvedRef>) => (error: unknown) => {
    if (error instanceof FetchError && error.failure === 'NotFound') return next();
    throw error;
  };
  return repository.resolve({ tag: ref }).catch(orElse(() => repository.resolve({ branch: ref })));
}

function explained(error: unknown): never {
  throw error instanceof FetchError ? new FetchError(error.failure, `the remote base ${error.message}`) : error;
}

/** The remote bases of the Bundles on one upstream. Each is asked for once. Its methods throw FetchError. */
export class RemoteBases {
  readonly #own: ServerAccess;
  readonly #commits = new Map<string, Promise<ResolvedRef>>();
  readonly #fetched = new Map<string, Promise<FetchedRemote>>();

  constructor(own: ServerAccess) {
    this.#own = own;
  }

  async hasMoved(remote: RemoteVersion): Promise<boolean> {
    return (await this.#resolve(remote).catch(explained)).commit !== remote.id;
  }

  fetch(base: RemoteBase): Promise<FetchedRemote> {
    const id = JSON.stringify([base.type, base.url, base.type === 'git' && base.ref]);
    return this.#fetched.getOrInsertComputed(id, () =>
      (base.type === 'git' ? this.#fetchRepository(base) : this.#fetchFile(base.url)).catch(explained),
    );
  }

  #resolve({ url, ref }: Omit<RemoteVersion, 'id'>): Promise<ResolvedRef> {
    return this.#commits.getOrInsertComputed(JSON.stringify([url, ref]), () =>
      withRepository(accessTo(url, this.#own), (repository) => resolveAny(repository, ref)),
    );
  }

  async #fetchRepository({ url, ref }: Omit<RemoteVersion, 'id'>): Promise<FetchedRemote> {
    const at = await this.#resolve({ url, ref });
    const download = await withRepository(accessTo(url, this.#own), (repository) => repository.fetch(at));
    // The version is stored in an annotation, and an HTTPS URL may have a token where the user's name goes.
    return { ...download, version: { url: url.startsWith('ssh:') ? url : printableUrl(url), ref, id: at.commit } };
  }

  async #fetchFile(url: string): Promise<FetchedRemote> {
    const { status, body } = await this.#own.http.request({ url, maxBytes: MAX_FILE_BYTES, gzip: true });
    if (status !== 200) throw statusError(status, printableUrl(url));
    return { bytes: body };
  }
}
