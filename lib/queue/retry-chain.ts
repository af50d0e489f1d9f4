import { randomUUID } from 'node:crypto';
import type { Retry } from '../api/types.ts';
import type { Message } from './message.ts';
import type { Queues } from './queues.ts';
import type { WorkQueue } from './table.ts';

const LONGEST_BACKOFF_SECONDS = 300;
const LONGEST_TIMER_SECONDS = 900;
/** How late a retry may be before its message is taken for lost. */
const OVERDUE_MS = 30_000;

export function isOverdue(retry: Retry | undefined, now: number): boolean {
  return retry !== undefined && now > Date.parse(retry.dueAt) + OVERDUE_MS;
}

/** Whether every message is a retry whose token is no longer the one in status. Such messages need no pass. */
export function areSuperseded(messages: readonly Message[], retry: Retry | undefined): boolean {
  return messages.every(({ reason, token }) => reason === 'retry' && token !== retry?.token);
}

/** From 1 s to 5 min, jittered. */
export function backoffSeconds(attempt: number, random: number): number {
  return Math.max(1, Math.round(Math.min(LONGEST_BACKOFF_SECONDS, 2 ** (attempt - 1)) * (0.75 + random / 4)));
}

export interface RetryRequest {
  readonly messages: readonly [Message, ...Message[]];
  /** The retry in status. Undefined if the spec has changed since, which resets the backoff. */
  readonly chain: Retry | undefined;
  readonly now: number;
  /** When the pass is due, such as the end of a soak. Without it the delay grows with each attempt. */
  readonly at?: number;
}

/**
 * Sends a delayed message for another pass, and returns the `status.retry` that makes it count. A retry that is still
 * pending is kept, so that a key has one however many events it gets. If the caller's status write then fails, the
 * message's token matches nothing, and the message is ignored.
 */
export async function ensureRetry(queues: Queues, { messages, chain, now, at }: RetryRequest): Promise<Retry> {
  const isWaiting = chain && !isOverdue(chain, now) && !messages.some(({ token }) => token === chain.token);
  if (isWaiting && (at === undefined || Date.parse(chain.dueAt) <= at + 1000)) return chain;
  const attempt = at === undefined ? (chain?.attempt ?? 0) + 1 : 0;
  const seconds =
    at === undefined
      ? backoffSeconds(attempt, Math.random())
      : Math.min(LONGEST_TIMER_SECONDS, Math.max(1, Math.ceil((at - now) / 1000)));
  const token = randomUUID();
  await queues.sendLater({ ...messages[0], reason: 'retry', token }, seconds);
  return { token, attempt, dueAt: new Date(now + seconds * 1000).toISOString() };
}

/** Asks for another pass at once: this one ran out of time, or its object changed after it was read. */
export function continueNow(queues: Queues, queue: WorkQueue, key: Omit<Message, 'reason'>): Promise<void> {
  return queues.send(queue, { ...key, reason: 'continue' }, randomUUID());
}
