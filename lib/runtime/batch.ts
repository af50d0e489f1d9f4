import middy from '@middy/core';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { messageOf } from '../kube/errors.ts';
import { decodeMessage, type Message, messageKey } from '../queue/message.ts';
import { belongsIn, type QueueName } from '../queue/table.ts';
import type { Services } from './services.ts';

const LONGEST_REDELIVERY_SECONDS = 60;
const RESERVE_MS = 25_000;

export type BatchHandler = (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>;

/** Every message of one batch that has one key. */
export interface Work {
  readonly messages: readonly [Message, ...Message[]];
  readonly messageIds: readonly string[];
  /** How often the oldest of the messages has been received, this time included. */
  readonly receives: number;
  /** When the function is stopped, in epoch milliseconds. */
  readonly deadline: number;
}

/** When a pass must start no more writes, so that those under way can end and its progress can be saved. */
export function stopTimeOf({ deadline }: Work, now: number): number {
  return deadline - Math.min(RESERVE_MS, (deadline - now) / 2);
}

interface DecodedRecord {
  readonly record: SQSRecord;
  readonly message: Message;
}

type RunPass = (work: Work) => Promise<void>;
type BatchServices = Pick<Services, 'queues' | 'telemetry' | 'now'>;

function receiveCount({ attributes }: SQSRecord): number {
  return Number(attributes.ApproximateReceiveCount) || 1;
}

/** Gives the records that must come again: the first that failed and, to keep the group's order, all after it. */
async function runGroup(
  queue: QueueName,
  records: readonly SQSRecord[],
  run: (decoded: readonly DecodedRecord[]) => Promise<boolean>,
  { telemetry }: BatchServices,
): Promise<readonly SQSRecord[]> {
  const readable: DecodedRecord[] = [];
  for (const record of records) {
    const message = decodeMessage(record.body);
    if (!message || !belongsIn(queue, message)) {
      telemetry({ type: 'error', message: `message ${record.messageId} is not one for the ${queue} queue` });
      break;
    }
    readable.push({ record, message });
  }
  for (const decoded of Map.groupBy(readable, ({ message }) => messageKey(message)).values()) {
    if (!(await run(decoded))) return records.slice(readable.findIndex((one) => decoded.includes(one)));
  }
  return records.slice(readable.length);
}

/**
 * Makes failed records visible again after 1, 2, 4 ... 60 s. The queue's own visibility timeout is six times the
 * function's timeout, and would block the record's message group for minutes.
 */
function redeliverSoon(queue: QueueName, { queues }: BatchServices): middy.MiddlewareObj<SQSEvent, SQSBatchResponse> {
  return {
    async after({ event, response }) {
      const failed = new Set(response?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
      const records = event.Records.filter(({ messageId }) => failed.has(messageId));
      await Promise.allSettled(
        records.map((record) => {
          const seconds = 2 ** (receiveCount(record) - 1);
          return queues.redeliverIn(queue, record.receiptHandle, Math.min(LONGEST_REDELIVERY_SECONDS, seconds));
        }),
      );
    },
  };
}

/** A Lambda handler for SQS batches. Message groups run concurrently, and all records of one key become one pass. */
export function batchHandler(queue: QueueName, services: BatchServices, pass: RunPass): BatchHandler {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(redeliverSoon(queue, services))
    .handler(async ({ Records }, context) => {
      const deadline = services.now() + context.getRemainingTimeInMillis();
      const run = async (decoded: readonly DecodedRecord[]): Promise<boolean> => {
        const messages = decoded.map(({ message }) => message) as [Message, ...Message[]];
        try {
          const receives = Math.max(...decoded.map(({ record }) => receiveCount(record)));
          await pass({ messages, messageIds: decoded.map(({ record }) => record.messageId), receives, deadline });
          return true;
        } catch (error) {
          const { namespace, bundle, cluster } = messages[0];
          services.telemetry({ type: 'error', namespace, bundle, cluster, message: `${queue}: ${messageOf(error)}` });
          return false;
        }
      };
      const groups = Map.groupBy(Records, ({ attributes, messageId }) => attributes.MessageGroupId ?? messageId);
      const failed = await Promise.all(groups.values().map((records) => runGroup(queue, records, run, services)));
      return { batchItemFailures: failed.flat().map(({ messageId }) => ({ itemIdentifier: messageId })) };
    });
}
