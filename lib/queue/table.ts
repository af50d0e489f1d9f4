import type { Message } from './message.ts';

/** The FIFO queues, each with the kind of key that its messages carry. The function of the same name consumes it. */
const WORK_QUEUES = {
  place: { key: 'Bundle' },
  apply: { key: 'Delivery' },
  prepare: { key: 'Delivery', isUnbatched: true },
  // Its key has the form of a Bundle's, with an `upstreamId` for the name.
  pull: { key: 'Bundle', isUnbatched: true },
  // Likewise, with a Notifier's name.
  notify: { key: 'Bundle', isUnbatched: true },
} as const satisfies Record<string, { readonly key: 'Bundle' | 'Delivery'; readonly isUnbatched?: true }>;

export type WorkQueue = keyof typeof WORK_QUEUES;
/** `retry` is a standard queue, in which a message for a work queue waits out its delay. */
export type QueueName = WorkQueue | 'retry';

export const WORK_QUEUE_NAMES = Object.keys(WORK_QUEUES) as readonly WorkQueue[];
export const QUEUE_NAMES: readonly QueueName[] = [...WORK_QUEUE_NAMES, 'retry'];

/**
 * How often a message is received before it goes to a dead-letter queue. A failed message comes again after
 * 1, 2, 4 ... 60 s, so its tenth try is four minutes after its first.
 */
export const MAX_RECEIVE_COUNT = 10;

/** A batch ends with its slowest message, so a function that calls users' servers or runs their charts takes one at a time. */
export function batchSizeOf(queue: QueueName): number {
  return queue !== 'retry' && 'isUnbatched' in WORK_QUEUES[queue] ? 1 : 10;
}

/** One value for each queue, such as its URL. */
export function perQueue<T>(make: (queue: QueueName) => T): Record<QueueName, T> {
  return Object.fromEntries(QUEUE_NAMES.map((queue) => [queue, make(queue)])) as Record<QueueName, T>;
}

/** Whether the message has the kind of key that the queue's function expects. */
export function belongsIn(queue: QueueName, { cluster }: Message): boolean {
  return queue === 'retry' || WORK_QUEUES[queue].key === (cluster === undefined ? 'Bundle' : 'Delivery');
}

/** Where a message goes once its delay has passed. If it names no queue, the kind of its key decides. */
export function queueAfterDelay(message: Message): WorkQueue {
  return WORK_QUEUE_NAMES.find((queue) => queue === message.queue) ?? (belongsIn('apply', message) ? 'apply' : 'place');
}
