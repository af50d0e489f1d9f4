import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import type { Services } from '../../lib/runtime/services.ts';
import type { Shard } from './context.ts';
import { type WatchOptions, watch } from './watcher.ts';

/** Time to send what has been gathered before Lambda stops the function. */
const RESERVE_MS = 10_000;

export type WatchHandler = (event: Partial<Shard>, context: Context) => Promise<void>;

/** Watches one shard until its successor has started, or until just before the deadline. */
export function createHandler(services: Services, options: WatchOptions = {}): WatchHandler {
  return middy<Partial<Shard>, void>().handler(async ({ shard = 0, shards = 1 }, context) => {
    if (!Number.isInteger(shard) || !Number.isInteger(shards) || shard < 0 || shard >= shards) {
      throw new Error(`there is no shard ${shard} of ${shards}`);
    }
    const remainingMs = context.getRemainingTimeInMillis();
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), remainingMs - Math.min(RESERVE_MS, remainingMs / 2));
    const signal = AbortSignal.any([deadline.signal, ...(options.signal ? [options.signal] : [])]);
    await watch(services, { shard, shards }, { ...options, signal }).finally(() => clearTimeout(timer));
  });
}
