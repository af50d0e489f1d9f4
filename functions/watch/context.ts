import { setTimeout as sleep } from 'node:timers/promises';
import type { Message } from '../../lib/queue/message.ts';
import type { WorkQueue } from '../../lib/queue/table.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { Coalescer, Window } from './coalescer.ts';

export interface Shard {
  readonly shard: number;
  readonly shards: number;
}

/** What the parts of one run of the watcher share. */
export interface Watching extends Shard {
  readonly deps: Services;
  readonly signal: AbortSignal;
  readonly silenceMs?: number;
  readonly coalescer: Coalescer;
  /** `event` names what was seen. Messages of one key and reason within the window become one, and one with no window ends the wait. */
  send(queue: WorkQueue, message: Message, event: string, window?: Window): void;
  /** Reports each cause once. */
  complain(about: string, error: unknown): void;
}

/** False if the signal cut it short. */
export function pause(ms: number, signal: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
