// The handlers and nothing else, so that this process's heap is theirs. It answers each message with its memory.

import { startPipeline } from '../../infra/local/pipeline.ts';
import { localSqsClient } from '../../infra/local/queues.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';

const { kubeconfig, endpoint, urls } = JSON.parse(process.env.CHURN!);
let passes = 0;
const pipeline = startPipeline({
  hub: storedCredentials(kubeconfig, 'the hub'),
  eks: () => () => Promise.reject(new Error('there is no EKS here')),
  queues: { client: localSqsClient(endpoint), urls },
  telemetry(event) {
    if (event.type === 'pass') passes++;
    if (event.type === 'error') console.error(event.message);
  },
});
await pipeline.ready;
process.on('disconnect', () => process.exit());
process.on('message', async () => {
  // The second collection takes what the first one's finalizers let go.
  await gc!({ execution: 'async' });
  await gc!({ execution: 'async' });
  const { heapUsed, external, rss } = process.memoryUsage();
  process.send!({ heapUsed, external, rss, passes, handles: process.getActiveResourcesInfo().length });
});
process.send!('ready');
