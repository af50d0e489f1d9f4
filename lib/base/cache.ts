import { LRUCache } from 'lru-cache';

const UNUSED_MS = 3 * 60_000;

/**
 * An LRU cache for values that can be computed again. It is bounded by size, and drops an entry that has not been used
 * for three minutes. Its purge timer runs only while it has entries, so creating one has no side effect.
 */
export function newCache<V extends object>(
  maxSize: number,
  sizeOf: (value: V, key: string) => number,
): LRUCache<string, V> {
  let isPurgeScheduled = false;
  // lru-cache's `ttlAutopurge` would reset one timer for each entry at every read, and a pass reads ten thousand.
  function schedulePurge(): void {
    if (isPurgeScheduled) return;
    isPurgeScheduled = true;
    setTimeout(() => {
      isPurgeScheduled = false;
      cache.purgeStale();
      if (cache.size > 0) schedulePurge();
    }, UNUSED_MS / 6).unref();
  }
  const cache = new LRUCache<string, V>({
    maxSize,
    sizeCalculation: sizeOf,
    ttl: UNUSED_MS,
    updateAgeOnGet: true,
    onInsert: schedulePurge,
  });
  return cache;
}
