import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { parseJson } from '../base/json.ts';
import type { KubeClient, ListOptions } from './client.ts';
import { ApiError, hasCode, messageOf, UnreachableError } from './errors.ts';
import type { HasMetadata } from './objects.ts';
import type { Collection } from './paths.ts';

/** Servers send a bookmark every minute, so a longer silence means a dead stream. */
const SILENCE_MS = 75_000;
const MAX_BACKOFF_MS = 10_000;
/** A watch that ends sooner than this counts as a failure, and is reopened only after a backoff. */
const MIN_WATCH_MS = 1000;

export interface InformerOptions<T, V>
  extends Pick<ListOptions, 'labelSelector' | 'fieldSelector' | 'metadataOnly' | 'cached'> {
  readonly signal: AbortSignal;
  readonly silenceMs?: number;
  /** Reduces an object to the value that the informer caches. */
  readonly summarize: (object: T) => V;
  /** Called for each change after the first list, also for those that a later list reveals. */
  readonly onChange?: (now: V | undefined, before: V | undefined, key: string) => void;
  /** Called after each list. */
  readonly onSync?: (isFirst: boolean) => void;
  /** Called when the server cannot be listed or watched. */
  readonly onError?: (error: unknown) => void;
  /** Gets what a callback above throws, which is by default a warning of the process. The watch goes on. */
  readonly onListenerError?: (error: unknown) => void;
}

interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: T & { readonly code?: number };
}

export function namespacedName({ namespace, name }: { readonly namespace?: string; readonly name: string }): string {
  return `${namespace ?? ''}/${name}`;
}

/** Keeps a summary of each object of a collection current, by list and watch, until its signal aborts. */
export class Informer<T extends HasMetadata, V> {
  /** Resolves after the first list, or when the informer stops. */
  readonly synced: Promise<void>;
  readonly #client: KubeClient;
  readonly #collection: Collection;
  readonly #options: InformerOptions<T, V>;
  #items = new Map<string, { readonly version?: string; readonly summary: V }>();
  #hasListed = false;

  constructor(client: KubeClient, collection: Collection, options: InformerOptions<T, V>) {
    this.#client = client;
    this.#collection = collection;
    this.#options = options;
    this.synced = new Promise((resolve) => void this.#run(resolve).finally(resolve));
  }

  get hasListed(): boolean {
    return this.#hasListed;
  }

  get size(): number {
    return this.#items.size;
  }

  get(key: string): V | undefined {
    return this.#items.get(key)?.summary;
  }

  values(): V[] {
    return Array.from(this.#items.values(), ({ summary }) => summary);
  }

  async #run(onListed: () => void): Promise<void> {
    const { signal, onError } = this.#options;
    let failures = 0;
    while (!signal.aborted) {
      let listedAt = Number.POSITIVE_INFINITY;
      try {
        const version = await this.#list();
        listedAt = Date.now();
        onListed();
        await this.#watch(version);
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        failures = Date.now() - listedAt > MIN_WATCH_MS ? 0 : failures + 1;
        // Watches break routinely. If the server is really down, the list that follows fails and is reported.
        const isExpected = listedAt < Number.POSITIVE_INFINITY && !hasCode(error, 403, 405);
        if (!isExpected) this.#notify(() => onError?.(error));
        const backoffMs = Math.min(MAX_BACKOFF_MS, 50 * (2 ** failures - 1)) * (0.5 + Math.random() / 2);
        await sleep(backoffMs, undefined, { signal }).catch(() => undefined);
      }
    }
  }

  async #list(): Promise<string> {
    const { summarize, onChange, onSync, labelSelector, fieldSelector, metadataOnly, signal } = this.#options;
    const before = this.#items;
    const items: typeof before = new Map();
    let listVersion = '';
    // Only the first list may come from the server's cache, which could be older than events already seen.
    const cached = this.#options.cached && !this.#hasListed;
    const options = {
      labelSelector,
      fieldSelector,
      metadataOnly,
      signal,
      cached,
      pageSize: metadataOnly ? undefined : 500,
    };
    for await (const page of this.#client.pages<T>(this.#collection, options)) {
      listVersion = page.resourceVersion;
      for (const item of page.items) {
        items.set(namespacedName(item.metadata), { version: item.metadata.resourceVersion, summary: summarize(item) });
      }
    }
    const isFirst = !this.#hasListed;
    this.#items = items;
    this.#hasListed = true;
    for (const key of isFirst ? [] : new Set([...before.keys(), ...items.keys()])) {
      const [previous, now] = [before.get(key), items.get(key)];
      // After a restore of etcd, the same resourceVersion can be given to different content.
      if (!isDeepStrictEqual(previous, now)) this.#notify(() => onChange?.(now?.summary, previous?.summary, key));
    }
    this.#notify(() => onSync?.(isFirst));
    return listVersion;
  }

  /**
   * Watches until the server ends the stream. A watch is never resumed: the next server may have been restored to an
   * earlier state, and would accept the later resourceVersion without saying what has been undone.
   */
  async #watch(startVersion: string): Promise<void> {
    const { labelSelector, fieldSelector, metadataOnly, signal, silenceMs = SILENCE_MS } = this.#options;
    const query = { labelSelector, fieldSelector, resourceVersion: startVersion, allowWatchBookmarks: 'true' };
    const startedAt = Date.now();
    let failure: ApiError | undefined;
    await this.#client.watch(this.#collection, query, { metadataOnly, signal, deadlineMs: silenceMs }, (line) => {
      const { type, object } = parseJson<WatchEvent<T>>(line);
      if (type === 'ERROR') failure = new ApiError(object.code ?? 500, JSON.stringify(object));
      else if (type !== 'BOOKMARK') this.#record(type === 'DELETED', object);
    });
    if (failure) throw failure;
    if (Date.now() - startedAt < MIN_WATCH_MS) throw new UnreachableError('Connection', 'the watch ended at once');
  }

  #record(isDeleted: boolean, object: T): void {
    const key = namespacedName(object.metadata);
    const before = this.get(key);
    if (isDeleted) this.#items.delete(key);
    else this.#items.set(key, { version: object.metadata.resourceVersion, summary: this.#options.summarize(object) });
    this.#notify(() => this.#options.onChange?.(this.get(key), before, key));
  }

  #notify(call: () => void): void {
    try {
      call();
    } catch (error) {
      if (this.#options.onListenerError) this.#options.onListenerError(error);
      else process.emitWarning(messageOf(error));
    }
  }
}
