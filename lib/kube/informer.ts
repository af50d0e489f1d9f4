import { setTimeout as sleep } from 'node:timers/promises';
import { parseJson } from '../base/json.ts';
import type { KubeClient, ListOptions } from './client.ts';
import { ApiError, hasCode, Unreachable } from './errors.ts';
import type { HasMetadata } from './objects.ts';
import type { Collection } from './paths.ts';

/** Servers send a bookmark every minute, so a longer silence means a dead stream. */
const SILENCE_MS = 75_000;
const LONGEST_PAUSE_MS = 10_000;
/** A watch that ends sooner than this has not been working, and is not reopened without a pause. */
const SHORTEST_WATCH_MS = 1000;

export interface InformerOptions<T, V>
  extends Pick<ListOptions, 'labelSelector' | 'fieldSelector' | 'metadataOnly' | 'cached'> {
  readonly signal: AbortSignal;
  readonly silenceMs?: number;
  /** What is kept of each object. */
  readonly summarize: (object: T) => V;
  /** Called for each change after the first list, also for those that a later list reveals. */
  readonly onChange?: (now: V | undefined, before: V | undefined, key: string) => void;
  /** Called after each list. */
  readonly onSync?: (isFirst: boolean) => void;
  readonly onError?: (error: unknown) => void;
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
  /** Resolves at the first list, or when the mirror stops. */
  readonly synced: Promise<void>;
  readonly #client: KubeClient;
  readonly #of: Collection;
  readonly #options: InformerOptions<T, V>;
  #items = new Map<string, { readonly version?: string; readonly summary: V }>();
  #hasListed = false;

  constructor(client: KubeClient, of: Collection, options: InformerOptions<T, V>) {
    this.#client = client;
    this.#of = of;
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
        let version = await this.#list();
        listedAt = Date.now();
        onListed();
        while (!signal.aborted) version = await this.#watch(version);
      } catch (error) {
        if (signal.aborted) return;
        failures = Date.now() - listedAt > SHORTEST_WATCH_MS ? 0 : failures + 1;
        // A broken watch says little about the server. The list that follows tells.
        const isRoutine = listedAt < Number.POSITIVE_INFINITY && !hasCode(error, 403, 405);
        if (!isRoutine) onError?.(error);
        const pauseMs = Math.min(LONGEST_PAUSE_MS, 50 * (2 ** failures - 1)) * (0.5 + Math.random() / 2);
        await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
      }
    }
  }

  async #list(): Promise<string> {
    const { summarize, onChange, onSync, labelSelector, fieldSelector, metadataOnly, signal } = this.#options;
    const before = this.#items;
    const items: typeof before = new Map();
    let listVersion = '';
    // A later list must not go back behind what has been seen.
    const cached = this.#options.cached && !this.#hasListed;
    const options = {
      labelSelector,
      fieldSelector,
      metadataOnly,
      signal,
      cached,
      pageSize: metadataOnly ? undefined : 500,
    };
    for await (const page of this.#client.pages<T>(this.#of, options)) {
      listVersion = page.resourceVersion;
      for (const item of page.items) {
        items.set(namespacedName(item.metadata), { version: item.metadata.resourceVersion, summary: summarize(item) });
      }
    }
    const isFirst = !this.#hasListed;
    this.#items = items;
    this.#hasListed = true;
    for (const key of isFirst ? [] : new Set([...before.keys(), ...items.keys()])) {
      const [was, now] = [before.get(key), items.get(key)];
      if (was?.version !== now?.version) onChange?.(now?.summary, was?.summary, key);
    }
    onSync?.(isFirst);
    return listVersion;
  }

  /** Gives the version to go on from. */
  async #watch(from: string): Promise<string> {
    const { labelSelector, fieldSelector, metadataOnly, signal, silenceMs = SILENCE_MS } = this.#options;
    const query = { labelSelector, fieldSelector, resourceVersion: from, allowWatchBookmarks: 'true' };
    const startedAt = Date.now();
    let version = from;
    let failure: ApiError | undefined;
    await this.#client.watch(this.#of, query, { metadataOnly, signal, deadlineMs: silenceMs }, (line) => {
      const { type, object } = parseJson<WatchEvent<T>>(line);
      if (type === 'ERROR') failure = new ApiError(object.code ?? 500, JSON.stringify(object));
      else version = object.metadata.resourceVersion ?? version;
      if (type !== 'ERROR' && type !== 'BOOKMARK') this.#record(type === 'DELETED', object);
    });
    if (failure) throw failure;
    if (Date.now() - startedAt < SHORTEST_WATCH_MS) throw new Unreachable('Connection', 'the watch ended at once');
    return version;
  }

  #record(isDeleted: boolean, object: T): void {
    const key = namespacedName(object.metadata);
    const before = this.get(key);
    if (isDeleted) this.#items.delete(key);
    else this.#items.set(key, { version: object.metadata.resourceVersion, summary: this.#options.summarize(object) });
    this.#options.onChange?.(this.get(key), before, key);
  }
}
