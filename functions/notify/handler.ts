import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { runPass } from './pass.ts';

/** Sends each Notifier the changes of state that it has not been sent yet. */
export function createHandler(services: Services): BatchHandler {
  return batchHandler('notify', services, (work) => runPass(services, work));
}
