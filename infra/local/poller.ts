import { basename } from 'node:path/posix';
import { setTimeout as sleep } from 'node:timers/promises';
import { DeleteMessageBatchCommand, type Message, ReceiveMessageCommand, type SQSClient } from '@aws-sdk/client-sqs';
import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { lambdaContext, sqsEvent } from './poller-event.ts';

export interface PollerOptions {
  client: SQSClient;
  queueUrl: string;
  handler: (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>;
  /** Batches that may be in the handler at once. */
  concurrency: number;
  timeoutSeconds: number;
  /** Messages in a batch; by default ten. */
  batchSize?: number;
  onError?: (error: unknown) => void;
}

export interface Poller {
  /** Stops receiving at once, and gives running batches a moment to finish. Unfinished ones stay in the queue. */
  stop(): Promise<void>;
}

const STOP_GRACE_MS = 2000;
const PAUSE_AFTER_ERROR_MS = 1000;

/**
 * Stands in for Lambda's event source mapping. One long poll feeds all the concurrent batches: the local server wakes
 * every waiting poll for each message, so a poll for each batch would multiply the cost of a hop.
 */
export function startPoller(options: PollerOptions): Poller {
  const { client, queueUrl, concurrency, onError = console.error } = options;
  if (!(concurrency >= 1)) throw new RangeError(`concurrency must be at least 1, not ${concurrency}`);
  const stopping = new AbortController();
  const { signal } = stopping;
  const running = new Set<Promise<void>>();
  let onBatchDone = () => {};

  function report(error: unknown): void {
    if (!signal.aborted) onError(error);
  }

  async function receive(): Promise<Message[]> {
    const command = new ReceiveMessageCommand({
      QueueUrl: queueUrl,
      MaxNumberOfMessages: options.batchSize ?? 10,
      WaitTimeSeconds: 20,
      MessageSystemAttributeNames: ['All'],
    });
    try {
      return (await client.send(command, { abortSignal: signal })).Messages ?? [];
    } catch (error) {
      report(error);
      await sleep(PAUSE_AFTER_ERROR_MS, undefined, { signal }).catch(report);
      return [];
    }
  }

  async function poll(): Promise<void> {
    while (!signal.aborted) {
      const messages = await receive();
      if (messages.length === 0) continue;
      const batch = invoke(options, messages)
        .catch(report)
        .finally(() => {
          running.delete(batch);
          onBatchDone();
        });
      running.add(batch);
      if (running.size >= concurrency) await new Promise<void>((resolve) => (onBatchDone = resolve));
    }
  }

  const polling = poll();
  return {
    async stop() {
      stopping.abort();
      const drained = polling.then(() => Promise.all(running));
      const grace = new AbortController();
      await Promise.race([drained, sleep(STOP_GRACE_MS, undefined, { signal: grace.signal })]).finally(() =>
        grace.abort(),
      );
    },
  };
}

/** As in Lambda, a handler that throws, runs out of time or names a message that it was not given fails its whole batch. */
async function invoke(options: PollerOptions, messages: readonly Message[]): Promise<void> {
  const { client, queueUrl, handler, timeoutSeconds } = options;
  const name = basename(queueUrl);
  const timeout = Promise.withResolvers<never>();
  const expire = () => timeout.reject(new Error(`the handler of ${name} timed out after ${timeoutSeconds} s`));
  // Unreferenced, so that an abandoned batch does not keep a stopped process alive.
  const timer = setTimeout(expire, timeoutSeconds * 1000).unref();
  const handling = async () =>
    handler(sqsEvent(name, messages), lambdaContext(basename(name, '.fifo'), timeoutSeconds));
  const { batchItemFailures } = await Promise.race([handling(), timeout.promise]).finally(() => clearTimeout(timer));

  const failed = new Set<string | undefined>(batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
  const done = messages.filter(({ MessageId }) => !failed.has(MessageId));
  if (done.length + failed.size !== messages.length) {
    throw new Error(`the handler of ${name} reported a failure for a message outside its batch`);
  }
  if (done.length === 0) return;
  const Entries = done.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
  const { Failed } = await client.send(new DeleteMessageBatchCommand({ QueueUrl: queueUrl, Entries }));
  if (Failed?.length) throw new Error(`${name} could not delete ${Failed.length} messages: ${Failed[0]?.Code}`);
}
