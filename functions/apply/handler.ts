import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { runPass } from './pass.ts';
import { DeliveryReconciler } from './reconciler.ts';

/** Brings each Delivery's cluster to its revision. */
export function createHandler(services: Services): BatchHandler {
  const reconciler = new DeliveryReconciler(services);
  return batchHandler('apply', services, (work) => runPass(services, reconciler, work));
}
