// The pipeline of `kubeferry run` in a process of its own, with counters that the benchmark reads over IPC.
import { subscribe } from 'node:diagnostics_channel';
import { readdirSync, readFileSync } from 'node:fs';
import { createHandler as createWatch } from '../../functions/watch/handler.ts';
import { startPipeline } from '../../infra/local/pipeline.ts';
import { lambdaContext } from '../../infra/local/poller-event.ts';
import { localSqsClient, startQueues } from '../../infra/local/queues.ts';
import { Clusters } from '../../lib/clusters/clusters.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { Queues } from '../../lib/queue/queues.ts';
import type { Any } from '../support/cluster.ts';
import { delayed } from './delay.ts';

const [kubeconfigPath, queueDelayMs] = process.argv.slice(2) as [string, string];
const hub = storedCredentials(readFileSync(kubeconfigPath, 'utf8'), 'the hub');
const hubOrigin = (await hub(false)).server;
const counts = { requests: 0, targetRequests: 0, watches: 0, writes: 0, hubBytes: 0, messages: 0 };

subscribe('undici:request:create', ({ request }: Any) => {
  if (request.path.includes('/leases')) return;
  const isWatch = request.path.includes('watch=true');
  const isHub = String(request.origin) === hubOrigin;
  counts[isWatch ? 'watches' : 'requests']++;
  if (!isWatch && !isHub) counts.targetRequests++;
  if (request.method !== 'GET' && !request.path.includes('dryRun')) counts.writes++;
  if (isHub) counts.hubBytes += request.body?.length ?? 0;
});
subscribe('undici:request:bodyChunkReceived', ({ request, chunk }: Any) => {
  if (String(request.origin) === hubOrigin) counts.hubBytes += chunk.length;
});

const queues = await startQueues();
const client =
  Number(queueDelayMs) > 0 ? localSqsClient(await delayed(queues.endpoint, Number(queueDelayMs))) : queues.client;
const countMessages = (next: Any) => (args: Any) => {
  counts.messages += args.input.Entries?.filter((entry: Any) => entry.MessageBody).length ?? 0;
  return next(args);
};
client.middlewareStack.add(countMessages, { step: 'initialize' });

const eks = () => () => Promise.reject(new Error('there is no EKS here'));
const telemetry = (event: Any) => event.type === 'error' && console.error(event.message);
const pipeline = startPipeline({ hub, eks, queues: { client, urls: queues.urls }, telemetry });

/** A second watcher with connections of its own, as when one run follows another. It stops at the next call. */
let successor: AbortController | undefined;
function toggleSuccessor(): void {
  successor?.abort();
  successor = successor ? undefined : new AbortController();
  if (!successor) return;
  const clusters = new Clusters(new KubeClient(hub), eks);
  const deps = { clusters, queues: new Queues(client, queues.urls), telemetry, now: Date.now };
  const watch = createWatch(deps, { signal: successor.signal, outlivesSuccessor: true });
  void watch({}, lambdaContext('watch', 900)).finally(() => clusters.close());
}

await pipeline.ready;
process.on('message', (order) =>
  order === 'successor'
    ? toggleSuccessor()
    : process.send!({
        ...counts,
        peakMiB: process.resourceUsage().maxRSS / 1024,
        descriptors: readdirSync('/dev/fd').length,
      }),
);
process.on('disconnect', () => process.exit());
process.send!('ready');
