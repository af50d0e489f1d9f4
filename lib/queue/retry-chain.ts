import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Retry } from '../api/types.ts';
import type { Message } from './message.ts';
import type { Queues } from './queues.ts';
import type { WorkQueue } from './table.ts';

const LONGEST_BACKOFF_SECONDS = 300;
const LONGEST_TIMER_SECONDS = 900;
/** How late a retry may be before its message is taken for lost. */
const OVERDUE_MS = 30_000;
/** The pause before each pass that follows a conflict. Most conflicts are a race, which the first such pass gets past. */
const CONFLICT_PAUSES_MS = [5, 50, 200, 500];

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
  const live = isOverdue(chain, now) ? undefined : chain;
  const isWaiting = live && !messages.some(({ token }) => token === live.token);
  const dueAt = Date.parse(live?.dueAt ?? '');
  // A timer has attempt 0. A failure does not wait for one, since it may be hours away.
  if (isWaiting && (at === undefined ? live.attempt > 0 : dueAt <= at + 1000)) return live;
  const attempt = at === undefined ? (chain?.attempt ?? 0) + 1 : 0;
  const seconds = at === undefined ? backoffSeconds(attempt, Math.random()) : Math.max(1, Math.ceil((at - now) / 1000));
  // SQS reaches a distant time in steps. Each has the same token, so that status is not written on the way.
  const isStep = live?.attempt === 0 && at !== undefined && at > now && Math.abs(dueAt - at) <= 1000;
  const retry = isStep ? live : { token: randomUUID(), attempt, dueAt: new Date(now + seconds * 1000).toISOString() };
  const message = { ...messages[0], reason: 'retry', token: retry.token, conflicts: undefined } as const;
  await queues.sendLater(message, Math.min(LONGEST_TIMER_SECONDS, seconds));
  return retry;
}

/** The `status.retry` for a retry that the queue did not take. It is overdue already, so any pass or sweep replaces it. */
export function unsentRetry(before: Retry | undefined, now: number): Retry {
  return { token: randomUUID(), attempt: 0, ...before, dueAt: new Date(now - OVERDUE_MS - 1).toISOString() };
}

/** A message that is not about a conflict tells of a new change, and so starts the count again. */
function conflictsSoFar(messages: readonly Message[]): number {
  return Math.min(
    ...messages.map(({ conflicts = 0 }) => (Number.isInteger(conflicts) && conflicts > 0 ? conflicts : 0)),
  );
}

/** Whether so many passes in a row have met a conflict that one more is to be reported, and retried with backoff. */
export function isLastTry(messages: readonly Message[]): boolean {
  return conflictsSoFar(messages) >= CONFLICT_PAUSES_MS.length;
}

/**
 * Asks for another pass after a conflict, with a pause and a count. On the last try it throws, which leaves a conflict
 * that could not be written into status to the queue's redelivery, the log and the dead-letter alarm.
 */
export async function retryAfterConflict(
  queues: Queues,
  queue: WorkQueue,
  messages: RetryRequest['messages'],
): Promise<void> {
  if (isLastTry(messages)) throw new Error('the hub keeps refusing the write of its status as a conflict');
  const conflicts = conflictsSoFar(messages);
  await sleep(CONFLICT_PAUSES_MS[conflicts]);
  // A retry's token is passed on, so that `ensureRetry` knows that the retry has been used up.
  const token = messages.findLast((message) => message.token)?.token;
  await queues.send(queue, { ...messages[0], reason: 'continue', token, conflicts: conflicts + 1 }, randomUUID());
}

/** Asks for another pass at once, since this one made progress and could not finish. */
export function continueNow(queues: Queues, queue: WorkQueue, key: Omit<Message, 'reason'>): Promise<void> {
  return queues.send(queue, { ...key, reason: 'continue' }, randomUUID());
}
