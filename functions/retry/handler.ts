import { queueAfterDelay } from '../../lib/queue/table.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';

/** Moves a message whose delay has passed to its FIFO queue. */
export function createHandler(services: Omit<Services, 'clusters'>): BatchHandler {
  return batchHandler('retry', services, async ({ messages, messageIds }) => {
    await Promise.all(
      messages.map((message, index) =>
        services.queues.send(queueAfterDelay(message), message, messageIds[index] ?? ''),
      ),
    );
  });
}
