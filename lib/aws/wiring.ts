import type { Context } from 'aws-lambda';
import { Queues } from '../queue/queues.ts';
import { perQueue, type QueueName } from '../queue/table.ts';
import type { BatchHandler } from '../runtime/batch.ts';
import type { Services } from '../runtime/services.ts';
import { cloudWatch } from '../telemetry/cloudwatch.ts';
import { sqsClient } from './clients.ts';
import { guardedAgainstCrashes } from './crash-guard.ts';
import { required, VARIABLE } from './settings.ts';

type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;
type BaseServices = Omit<Services, 'clusters'>;

/** A function that renders puts `lambdaRenderer()` in its place, so that the others do not bundle that code. */
const NO_RENDERER: Services['renderer'] = {
  render: () => Promise.reject(new Error('this function was built without a renderer')),
};

/** Builds a function's handler from its environment. `clusters` is left to the caller, so that `retry` does not bundle its code. */
export function lambdaHandler<Event, Result>(
  create: (
    services: BaseServices,
    consume: (queue: QueueName, handler: BatchHandler) => BatchHandler,
  ) => Handler<Event, Result>,
): Handler<Event, Result> {
  const client = sqsClient();
  const urls = perQueue((queue) => required(VARIABLE[queue]));
  const { telemetry, begin } = cloudWatch(required(VARIABLE.service));
  const handler = create(
    { queues: new Queues(client, urls), renderer: NO_RENDERER, telemetry, now: Date.now },
    (queue, batch) => guardedAgainstCrashes(client, urls[queue], batch),
  );
  return async (event, context) => {
    begin(context);
    return handler(event, context);
  };
}
