import { setTimeout as sleep } from 'node:timers/promises';
import type { Message } from '../../lib/queue/message.ts';
import type { WorkQueue } from '../../lib/queue/table.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { Coalescer, DebounceWindow } from './coalescer.ts';

export interface Shard {
  readonly shard: number;
  readonly shards: number;
}

/** The options that every informer of a run has. */
export type InformerContext = Pick<WatchContext, 'signal' | 'silenceMs' | 'onListenerError'>;

/** What the parts of one run of the watcher share. */
export interface WatchContext extends Shard {
  readonly services: Services;
  readonly signal: AbortSignal;
  readonly silenceMs?: number;
  readonly coalescer: Coalescer;
  /**
   * Enqueues a message. `event` names what was seen, for SQS to deduplicate by. Messages of one key and reason within
   * `window` are merged into one, and a message with no window ends the wait.
   */
  send(queue: WorkQueue, message: Message, event: string, window?: DebounceWindow): void;
  /** Logs an error, but the same text at most once in five minutes. */
  logError(about: string, error: unknown): void;
  readonly onListenerError: (error: unknown) => void;
}

/** Sleeps. Returns false if the signal cut the sleep short. */
export function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
