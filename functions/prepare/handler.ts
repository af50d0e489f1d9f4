import { once } from '../../lib/base/once.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';

/** Has a revision's charts and folders rendered for one cluster, and stores the renderings on the hub. */
export function createHandler(services: Services): BatchHandler {
  // `kubeferry run` hosts every handler, and loads this one's code only for a fleet that needs it.
  const preparer = once(async () => new (await import('./pass.ts')).Preparer(services));
  return batchHandler('prepare', services, async (work) => (await preparer()).run(work));
}
