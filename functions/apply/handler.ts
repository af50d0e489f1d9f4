import { hubOf } from '../../lib/engine/pass/target.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Dependencies } from '../../lib/runtime/services.ts';
import { runPass } from './pass.ts';
import { Courier } from './reconciler.ts';

/** Brings each Delivery's cluster to its revision. */
export function createHandler(deps: Dependencies): BatchHandler {
  const courier = new Courier(deps, hubOf(deps.clusters));
  return batchHandler('apply', deps, (work) => runPass(deps, courier, work));
}
