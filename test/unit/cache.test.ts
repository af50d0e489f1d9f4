import { performance as realPerformance } from 'node:perf_hooks';
import { expect, onTestFinished, test, vi } from 'vitest';
import { newCache } from '../../lib/base/cache.ts';

test('a cache runs a timer only while it has entries, and drops those that are not used', () => {
  vi.useFakeTimers();
  // lru-cache keeps the `performance` object that it found at import, and reads a time of 0 as no time.
  const now = vi.spyOn(realPerformance, 'now').mockImplementation(() => Date.now());
  onTestFinished(() => {
    now.mockRestore();
    vi.useRealTimers();
  });
  const cache = newCache(10, () => 1);
  expect(vi.getTimerCount()).toBe(0);

  cache.set('used', {}).set('unused', {});
  vi.advanceTimersByTime(120_000);
  cache.get('used');
  vi.advanceTimersByTime(120_000);
  expect(cache.size).toBe(1);
  expect(cache.has('used')).toBe(true);

  vi.advanceTimersByTime(120_000);
  expect([cache.size, vi.getTimerCount()]).toEqual([0, 0]);
});
