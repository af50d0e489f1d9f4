import { connectHub } from '../../lib/engine/pass/target.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { runPass } from './pass.ts';
import { DeliveryReconciler } from './reconciler.ts';

/** Brings each Delivery's cluster to its revision. */
export function createHandler(deps: Services): BatchHandler {
  const courier = new DeliveryReconciler(deps, connectHub(deps.clusters));
  return batchHandler('apply', deps, (work) => runPass(deps, courier, work));
}
