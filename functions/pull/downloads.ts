import { newCache } from '../../lib/base/cache.ts';
import { sizeOf } from '../../lib/origins/assemble.ts';
import type { Download } from '../../lib/origins/reach.ts';

const CACHE_BYTES = 128 * 2 ** 20;

/** Keeps whole downloads for a while, so that Bundles which are created one after another share a fetch too. */
export class Downloads {
  readonly #whole = newCache<Download>(CACHE_BYTES, ({ tree }) => sizeOf(tree));

  /** `id` names the content, and the namespace and credentials that it is fetched for. */
  async get(id: string, fetch: () => Promise<Download>): Promise<Download> {
    const download = this.#whole.get(id) ?? (await fetch());
    if (!download.isLarge) this.#whole.set(id, download);
    return download;
  }
}
