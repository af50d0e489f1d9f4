import { LRUCache } from 'lru-cache';

const UNUSED_MS = 3 * 60_000;

/** For what only saves time. It is bounded by size, and lets go of what has not been used for three minutes. */
export function newCache<V extends object>(
  maxSize: number,
  sizeOf: (value: V, key: string) => number,
): LRUCache<string, V> {
  const cache = new LRUCache({ maxSize, sizeCalculation: sizeOf, ttl: UNUSED_MS, updateAgeOnGet: true });
  // The library's own purge would set a timer anew at each of ten thousand reads.
  setInterval(() => cache.purgeStale(), UNUSED_MS / 6).unref();
  return cache;
}
