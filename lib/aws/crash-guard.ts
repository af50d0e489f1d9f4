import { ChangeMessageVisibilityBatchCommand, type SQSClient } from '@aws-sdk/client-sqs';
import type { BatchHandler } from '../runtime/batch.ts';

/** Most batches are done by then, and cost no extra call. */
const QUICK_MS = 1000;
const AFTER_DEADLINE_SECONDS = 10;

/**
 * Shortens the visibility timeout of a slow or redelivered batch to the invocation's deadline. A function that runs out
 * of time or memory reports nothing, and its messages would block their groups for the queue's whole visibility
 * timeout, which is long because it has to allow for throttling.
 */
export function guardedAgainstCrashes(client: SQSClient, QueueUrl: string, handler: BatchHandler): BatchHandler {
  return async (event, context) => {
    const shorten = (): Promise<unknown> => {
      const VisibilityTimeout = Math.ceil(context.getRemainingTimeInMillis() / 1000) + AFTER_DEADLINE_SECONDS;
      const Entries = event.Records.map(({ receiptHandle }, index) => ({
        Id: String(index),
        ReceiptHandle: receiptHandle,
        VisibilityTimeout,
      }));
      // Should this fail, the queue's own timeout still holds.
      return client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries })).catch(() => undefined);
    };
    if (event.Records.some(({ attributes }) => Number(attributes.ApproximateReceiveCount) > 1)) {
      await shorten();
      return handler(event, context);
    }
    let shortening: Promise<unknown> | undefined;
    const timer = setTimeout(() => {
      shortening = shorten();
    }, QUICK_MS);
    try {
      return await handler(event, context);
    } finally {
      clearTimeout(timer);
      await shortening;
    }
  };
}
