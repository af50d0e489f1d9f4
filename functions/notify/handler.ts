import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import { type NotifyServices, runPass } from './pass.ts';

/** Sends each Notifier the changes of state that it has not been sent yet. */
export function createHandler(services: NotifyServices): BatchHandler {
  return batchHandler('notify', services, (work) => runPass(services, work));
}
