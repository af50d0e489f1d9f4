import { type Pipeline, type PipelineOptions, startPipeline } from '../../infra/local/pipeline.ts';
import type { WebhookServer } from '../../infra/local/webhook-server.ts';
import { TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import type { Credentials } from '../../lib/kube/transport.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { checkCrds, INSTALL } from '../doctor/hub.ts';
import { lazyEks } from '../input/eks.ts';
import { type HubOptions, hubAccess, hubCredentials } from '../input/hub.ts';
import { printEvent, printTimed } from '../output/event-lines.ts';
import { paint } from '../output/terminal.ts';
import { waitForInterrupt } from '../wait/interrupt.ts';

export interface RunOptions extends HubOptions {
  readonly stack?: string;
  readonly region?: string;
  readonly webhookPort?: number;
}

async function openQueues({
  stack,
  region,
}: RunOptions): Promise<PipelineOptions['queues'] & { stop?(): Promise<void> }> {
  if (stack !== undefined) return (await import('../input/stack.ts')).stackQueues({ stack, region });
  return (await import('../../infra/local/queues.ts')).startQueues();
}

async function openWebhookServer(
  { webhookPort }: RunOptions,
  handler: Pipeline['webhook'],
): Promise<WebhookServer | undefined> {
  if (webhookPort === undefined) return undefined;
  return (await import('../../infra/local/webhook-server.ts')).startWebhookServer(handler, webhookPort);
}

/** The functions would retry without end on a hub that has no CRDs, or those of another version. */
async function requireInstalled(hub: Credentials): Promise<void> {
  const client = new KubeClient(hub);
  await client.request('GET', pathOf(TARGET_CLUSTERS, { limit: '1' }));
  // The functions' own role may not try a CRD.
  const diagnosis = await checkCrds(client).catch(ignoreCodes(403));
  client.close();
  if (diagnosis?.remedy) throw new Error(`${diagnosis.message}: ${INSTALL}`);
}

export async function run(options: RunOptions): Promise<void> {
  if (options.region !== undefined && options.stack === undefined) throw new UsageError('--region goes with --stack');
  const hub = hubCredentials(options);
  await requireInstalled(hub);
  const webhooks = await openWebhookServer(options, (request) => pipeline.webhook(request));
  const queues = await openQueues(options);
  const interrupted = waitForInterrupt();
  const pipeline = startPipeline({ hub, eks: lazyEks, queues, telemetry: printEvent });
  if (webhooks) printTimed(`taking webhooks at ${webhooks.url}`);
  const through = options.stack === undefined ? 'local queues' : `the queues of ${options.stack}`;
  void pipeline.ready.then(() =>
    printTimed(paint('green', 'ready:'), ` watching ${hubAccess(options).cluster.server} with ${through}`),
  );
  await interrupted;
  printTimed('stopping once the passes under way have ended');
  await webhooks?.stop();
  await pipeline.stop();
  await queues.stop?.();
}
