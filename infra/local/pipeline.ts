import type { SQSClient } from '@aws-sdk/client-sqs';
import { createHandler as createApply } from '../../functions/apply/handler.ts';
import { createHandler as createNotify } from '../../functions/notify/handler.ts';
import { createHandler as createPlace } from '../../functions/place/handler.ts';
import { createHandler as createPrepare } from '../../functions/prepare/handler.ts';
import { createHandler as createPull } from '../../functions/pull/handler.ts';
import { createHandler as createRetry } from '../../functions/retry/handler.ts';
import { createHandler as createWatch } from '../../functions/watch/handler.ts';
import type { WatchOptions } from '../../functions/watch/watcher.ts';
import { createHandler as createWebhook, type WebhookHandler } from '../../functions/webhook/handler.ts';
import { LIMITS } from '../../lib/api/names.ts';
import { Clusters, type EksAccess } from '../../lib/clusters/clusters.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { Credentials } from '../../lib/kube/transport.ts';
import { Queues, type QueueUrls } from '../../lib/queue/queues.ts';
import { batchSizeOf, QUEUE_NAMES, type QueueName } from '../../lib/queue/table.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { Telemetry } from '../../lib/telemetry/events.ts';
import { startPoller } from './poller.ts';
import { lambdaContext } from './poller-event.ts';
import { localRenderer } from './renderer.ts';

const PASS_SECONDS = 60;
const WATCH_SECONDS = 24 * 3600;
const BATCHES_AT_ONCE: Readonly<Record<QueueName, number>> = {
  place: 8,
  apply: 32,
  prepare: 32,
  pull: 32,
  notify: 32,
  retry: 4,
};

export interface PipelineOptions extends Pick<WatchOptions, 'sweepMs' | 'silenceMs'> {
  readonly hub: Credentials;
  readonly eks: EksAccess;
  readonly queues: { readonly client: SQSClient; readonly urls: QueueUrls };
  readonly telemetry: Telemetry;
  readonly renderer?: Services['renderer'];
  readonly passSeconds?: number;
  readonly now?: () => number;
}

export interface Pipeline {
  /** Resolves once the hub is being watched. */
  readonly ready: Promise<void>;
  readonly webhook: WebhookHandler;
  stop(): Promise<void>;
}

/** Hosts the handlers in this process, with pollers in place of Lambda's event source mappings. */
export function startPipeline(options: PipelineOptions): Pipeline {
  const { queues, sweepMs, silenceMs, passSeconds = PASS_SECONDS, now = Date.now } = options;
  const ready = Promise.withResolvers<void>();
  const services: Services = {
    clusters: new Clusters(new KubeClient(options.hub), options.eks, LIMITS.clusters),
    queues: new Queues(queues.client, queues.urls),
    renderer: options.renderer ?? localRenderer(),
    now,
    telemetry(event) {
      options.telemetry(event);
      if (event.type === 'ready') ready.resolve();
    },
  };
  const onError = (error: unknown): void => services.telemetry({ type: 'error', message: messageOf(error) });
  const stopping = new AbortController();
  const hub = services.clusters.hub.client;
  const handlers = {
    pull: createPull({ ...services, hub, stopping: stopping.signal }),
    place: createPlace(services),
    prepare: createPrepare(services),
    apply: createApply(services),
    notify: createNotify({ ...services, hub }),
    retry: createRetry(services),
  };
  const pollers = QUEUE_NAMES.map((name) =>
    startPoller({
      client: queues.client,
      queueUrl: queues.urls[name],
      handler: handlers[name],
      concurrency: BATCHES_AT_ONCE[name],
      batchSize: batchSizeOf(name),
      timeoutSeconds: passSeconds,
      onError,
    }),
  );

  const watch = createWatch(services, { signal: stopping.signal, outlivesSuccessor: true, sweepMs, silenceMs });
  const watching = (async () => {
    while (!stopping.signal.aborted) await watch({}, lambdaContext('watch', WATCH_SECONDS)).catch(onError);
  })();
  return {
    ready: ready.promise,
    webhook: createWebhook({ ...services, hub }),
    async stop() {
      stopping.abort();
      await Promise.all([watching, ...pollers.map((poller) => poller.stop())]);
      services.clusters.close();
    },
  };
}
