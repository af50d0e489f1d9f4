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

/** The messages are all retries of chains that have since been replaced. */
export function areSuperseded(messages: readonly Message[], retry: Retry | undefined): boolean {
  return messages.every(({ reason, token }) => reason === 'retry' && token !== retry?.token);
}

/** From 1 s to 5 min, jittered. */
export function backoffSeconds(attempt: number, random: number): number {
  return Math.max(1, Math.round(Math.min(LONGEST_BACKOFF_SECONDS, 2 ** (attempt - 1)) * (0.75 + random / 4)));
}

export interface RetryRequest {
  readonly messages: readonly [Message, ...Message[]];
  /** The chain in status, unless what is wanted has changed since. */
  readonly chain: Retry | undefined;
  readonly now: number;
  /** For a timer. Without it the delay grows with each attempt. */
  readonly at?: number;
}

/**
 * Plans another pass, and gives what status must hold for it. A chain that is still waiting is kept, so that a key has
 * one chain however many events it gets. The message goes first: should the status write fail, it is merely ignored.
 */
export async function planRetry(queues: Queues, { messages, chain, now, at }: RetryRequest): Promise<Retry> {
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

/** For a pass that ran out of time, or found that its object had changed underneath it. */
export function continueNow(queues: Queues, queue: WorkQueue, key: Omit<Message, 'reason'>): Promise<void> {
  return queues.send(queue, { ...key, reason: 'continue' }, randomUUID());
}
