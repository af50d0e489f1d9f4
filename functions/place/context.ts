import type { KubeClient } from '../../lib/kube/client.ts';
import type { RevisionStore } from '../../lib/revisions/store.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { SourceReader } from '../../lib/sources/source-reader.ts';
import type { Planner } from './render-needs.ts';
import type { RolloutCache } from './rollout-cache.ts';

export const WRITES_AT_ONCE = 16;

/** What the passes of one warm place function share. */
export interface PlaceContext {
  readonly services: Services;
  readonly hub: KubeClient;
  readonly sources: SourceReader;
  readonly revisions: RevisionStore;
  readonly planner: Planner;
  readonly rollouts: RolloutCache;
}
