import {
  ChangeMessageVisibilityCommand,
  SendMessageBatchCommand,
  type SendMessageBatchRequestEntry,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { digest } from '../base/json.ts';
import { messageOf } from '../kube/errors.ts';
import { encodeMessage, groupIdOf, type Message, messageKey } from './message.ts';
import type { QueueName, WorkQueue } from './table.ts';

const BATCH_SIZE = 10;
const ENTRY_TRIES = 3;
const LONGEST_DELAY_SECONDS = 900;
const CALLS_AT_ONCE = 16;

export type QueueUrls = Readonly<Record<QueueName, string>>;

/** A queue did not take a message. */
export class QueueError extends Error {
  override readonly name = 'QueueError';
}

interface Outgoing extends Pick<PromiseWithResolvers<void>, 'resolve' | 'reject'> {
  readonly entry: Omit<SendMessageBatchRequestEntry, 'Id'>;
  readonly attempt: number;
}

/** Sends to the queues. What is sent in one turn of the event loop shares batch calls. */
export class Queues {
  readonly #client: SQSClient;
  readonly #urls: QueueUrls;
  readonly #waiting = new Map<QueueName, Outgoing[]>();
  readonly #limit = pLimit(CALLS_AT_ONCE);

  constructor(client: SQSClient, urls: QueueUrls) {
    this.#client = client;
    this.#urls = urls;
  }

  /** `event` names what happened, so that two watchers that see it send one message between them. */
  send(queue: WorkQueue, message: Message, event: string): Promise<void> {
    return this.#enqueue(queue, {
      MessageBody: encodeMessage(message),
      MessageGroupId: groupIdOf(message),
      MessageDeduplicationId: digest(`${messageKey(message)} ${message.reason} ${event}`),
    });
  }

  /** FIFO queues cannot delay one message, so it waits in the retry queue. */
  sendLater(message: Message, delaySeconds: number): Promise<void> {
    const DelaySeconds = Math.min(LONGEST_DELAY_SECONDS, delaySeconds);
    return this.#enqueue('retry', { MessageBody: encodeMessage(message), DelaySeconds });
  }

  async redeliverIn(queue: QueueName, receiptHandle: string, seconds: number): Promise<void> {
    const input = { QueueUrl: this.#urls[queue], ReceiptHandle: receiptHandle, VisibilityTimeout: seconds };
    await this.#client.send(new ChangeMessageVisibilityCommand(input));
  }

  #enqueue(queue: QueueName, entry: Outgoing['entry']): Promise<void> {
    return new Promise((resolve, reject) => this.#add(queue, { entry, attempt: 1, resolve, reject }));
  }

  #add(queue: QueueName, outgoing: Outgoing): void {
    const waiting = this.#waiting.get(queue);
    if (waiting) return void waiting.push(outgoing);
    this.#waiting.set(queue, [outgoing]);
    setImmediate(() => {
      const all = this.#waiting.get(queue) ?? [];
      this.#waiting.delete(queue);
      for (let start = 0; start < all.length; start += BATCH_SIZE) {
        void this.#limit(() => this.#sendBatch(queue, all.slice(start, start + BATCH_SIZE)));
      }
    });
  }

  async #sendBatch(queue: QueueName, batch: readonly Outgoing[]): Promise<void> {
    try {
      const Entries = batch.map(({ entry }, index) => ({ ...entry, Id: String(index) }));
      const { Failed = [] } = await this.#client.send(
        new SendMessageBatchCommand({ QueueUrl: this.#urls[queue], Entries }),
      );
      batch.forEach((outgoing, index) => {
        const failure = Failed.find(({ Id }) => Id === String(index));
        if (!failure) outgoing.resolve();
        else if (!failure.SenderFault && outgoing.attempt < ENTRY_TRIES) {
          this.#add(queue, { ...outgoing, attempt: outgoing.attempt + 1 });
        } else outgoing.reject(new QueueError(`the ${queue} queue refused a message: ${failure.Code}`));
      });
    } catch (error) {
      const failure = new QueueError(`the ${queue} queue did not take a message: ${messageOf(error)}`, {
        cause: error,
      });
      for (const { reject } of batch) reject(failure);
    }
  }
}
