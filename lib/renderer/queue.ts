import pLimit, { type LimitFunction } from 'p-limit';
import { treeDigest } from '../trees/tree.ts';
import type { Builder } from './build.ts';

/** Runs at most `atOnce` builds of the same files. Each content has its own queue, so a chart that loops holds up no other. */
export function queuedByContent(builder: Builder, atOnce: number): Builder {
  const queues = new Map<string, { readonly limit: LimitFunction; users: number }>();
  return async (build, options) => {
    const key = treeDigest(build.tree);
    const queue = queues.getOrInsertComputed(key, () => ({ limit: pLimit(atOnce), users: 0 }));
    queue.users++;
    try {
      return await queue.limit(() => {
        options.signal?.throwIfAborted();
        return builder(build, options);
      });
    } finally {
      if (--queue.users === 0) queues.delete(key);
    }
  };
}
