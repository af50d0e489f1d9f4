import middy from '@middy/core';
import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { messageOf } from '../kube/errors.ts';
import { decodeMessage, idOf, type Message } from '../queue/message.ts';
import { belongsIn, type QueueName } from '../queue/table.ts';
import type { Services } from './services.ts';

const LONGEST_REDELIVERY_SECONDS = 60;
const RESERVE_MS = 25_000;

export type BatchHandler = (event: SQSEvent, context: Context) => Promise<SQSBatchResponse>;

/** Every message of one batch that has one key. */
export interface Work {
  readonly messages: readonly [Message, ...Message[]];
  readonly messageIds: readonly string[];
  /** When the function is stopped, in epoch milliseconds. */
  readonly deadline: number;
}

/** When a pass must start no more writes, so that those under way can end and its progress can be saved. */
export function stopTimeOf({ deadline }: Work, now: number): number {
  return deadline - Math.min(RESERVE_MS, (deadline - now) / 2);
}

interface Decoded {
  readonly record: SQSRecord;
  readonly message: Message;
}

type Pass = (work: Work) => Promise<void>;
type Reporter = Omit<Services, 'clusters'>;

/** Gives the records that must come again: the first that failed and, to keep the group's order, all after it. */
async function runGroup(
  queue: QueueName,
  records: readonly SQSRecord[],
  run: (decoded: readonly Decoded[]) => Promise<boolean>,
  { telemetry }: Reporter,
): Promise<readonly SQSRecord[]> {
  const readable: Decoded[] = [];
  for (const record of records) {
    const message = decodeMessage(record.body);
    if (!message || !belongsIn(queue, message)) {
      telemetry({ type: 'error', message: `message ${record.messageId} is not one for the ${queue} queue` });
      break;
    }
    readable.push({ record, message });
  }
  for (const decoded of Map.groupBy(readable, ({ message }) => idOf(message)).values()) {
    if (!(await run(decoded))) return records.slice(readable.findIndex((one) => decoded.includes(one)));
  }
  return records.slice(readable.length);
}

/** The queue's own visibility timeout is six times the function's, which would hold the group up for minutes. */
function redeliverSoon(queue: QueueName, { queues }: Reporter): middy.MiddlewareObj<SQSEvent, SQSBatchResponse> {
  return {
    async after({ event, response }) {
      const failed = new Set(response?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
      const records = event.Records.filter(({ messageId }) => failed.has(messageId));
      await Promise.allSettled(
        records.map(({ receiptHandle, attributes }) => {
          const seconds = 2 ** ((Number(attributes.ApproximateReceiveCount) || 1) - 1);
          return queues.redeliverIn(queue, receiptHandle, Math.min(LONGEST_REDELIVERY_SECONDS, seconds));
        }),
      );
    },
  };
}

/** Groups of one batch run side by side, and the records of one group collapse into one pass. */
export function batchHandler(queue: QueueName, reporter: Reporter, pass: Pass): BatchHandler {
  return middy<SQSEvent, SQSBatchResponse>()
    .use(redeliverSoon(queue, reporter))
    .handler(async ({ Records }, context) => {
      const deadline = reporter.now() + context.getRemainingTimeInMillis();
      const run = async (decoded: readonly Decoded[]): Promise<boolean> => {
        const messages = decoded.map(({ message }) => message) as [Message, ...Message[]];
        try {
          await pass({ messages, messageIds: decoded.map(({ record }) => record.messageId), deadline });
          return true;
        } catch (error) {
          const { namespace, bundle, cluster } = messages[0];
          reporter.telemetry({ type: 'error', namespace, bundle, cluster, message: `${queue}: ${messageOf(error)}` });
          return false;
        }
      };
      const groups = Map.groupBy(Records, ({ attributes, messageId }) => attributes.MessageGroupId ?? messageId);
      const failed = await Promise.all(groups.values().map((records) => runGroup(queue, records, run, reporter)));
      return { batchItemFailures: failed.flat().map(({ messageId }) => ({ itemIdentifier: messageId })) };
    });
}
