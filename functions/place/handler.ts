import { RevisionStore } from '../../lib/revisions/store.ts';
import { type BatchHandler, batchHandler } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { SourceReader } from '../../lib/sources/source-reader.ts';
import { runPass } from './pass.ts';
import { Planner } from './render-needs.ts';
import { RolloutCache } from './rollout-cache.ts';

/** Turns each Bundle into revisions and Deliveries, and sums up their status. */
export function createHandler(services: Services): BatchHandler {
  const { hub } = services.clusters;
  const revisions = new RevisionStore(hub.client);
  const context = {
    services,
    hub: hub.client,
    sources: new SourceReader(hub),
    revisions,
    planner: new Planner(revisions),
    rollouts: new RolloutCache(hub.client),
  };
  return batchHandler('place', services, (work) => runPass(context, work));
}
