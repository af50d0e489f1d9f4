import type { Clusters } from '../clusters/clusters.ts';
import type { Queues } from '../queue/queues.ts';
import type { Renderer } from '../renderer/renderer.ts';
import type { Telemetry } from '../telemetry/events.ts';

/** What a handler is given: by its Lambda entry point, by `kubeferry run`, or by a test. */
export interface Services {
  readonly clusters: Clusters;
  readonly queues: Queues;
  readonly renderer: Renderer;
  readonly telemetry: Telemetry;
  readonly now: () => number;
}
