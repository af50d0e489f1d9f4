import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startControlPlane } from '../../infra/local/control-plane.ts';
import { startQueues } from '../../infra/local/queues.ts';
import { install } from '../../lib/operations/install/install.ts';
import { Cluster, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { binding, bundle, configMap, namespace, secret, targetCluster } from '../support/objects.ts';

const BUNDLES = 10;
const STEP_MS = 500;
const SAMPLES = 40;
/** From the second quarter of the run to the last. The first quarter is warm-up. */
const ALLOWED_GROWTH = 1.1;

const mebibytes = (bytes: number) => (bytes / 2 ** 20).toFixed(1);
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

function bundleAt(name: string, cluster: string, turn: number) {
  const manifests = [
    ...Array.from({ length: 8 }, (_, n) => configMap(undefined, `${name}-${n}`, { turn: n ? 'any' : `${turn}` })),
    configMap(undefined, `${name}-for-${turn}`),
    binding('churn', name, `role-${turn % 3}`),
  ];
  return bundle(name, { sources: [{ manifests }], targets: { clusterNames: [cluster], namespace: 'churn' } });
}

/** Every name is new, so that whatever is kept by name and never dropped shows as growth. */
async function step(server: Cluster, turn: number): Promise<void> {
  const steady = `steady-${Math.floor(turn / 4) % BUNDLES}`;
  const join = (name: string) =>
    server.apply(targetCluster(name, { kubeconfigSecretRef: { name: 'target' }, stateNamespace: name }));
  if (turn % 4 === 0) await server.apply(bundleAt(steady, 'steady', turn));
  if (turn % 4 === 1) await server.delete(configMap('churn', `${steady}-1`));
  if (turn % 4 === 2) {
    await join(`visitor-${turn}`);
    await server.apply(bundleAt(`visitor-${turn}`, `visitor-${turn}`, turn));
  }
  if (turn % 4 === 3) {
    await server.delete(bundle(`visitor-${turn - 21}`));
    await server.delete(targetCluster(`visitor-${turn - 41}`));
  }
}

/** Pushes, prunes, recreates, drift, and Bundles and clusters that come and go. Gives what went wrong. */
export async function churn(minutes: number): Promise<string[]> {
  const [plane, queues] = await Promise.all([startControlPlane(), startQueues()]);
  const server = new Cluster(plane);
  await install(server.client);
  await server.apply(namespace('churn'));
  await server.apply(secret('kubeferry', 'target', { value: plane.kubeconfig }));
  await server.apply(targetCluster('steady', { kubeconfigSecretRef: { name: 'target' } }));
  const CHURN = JSON.stringify({ kubeconfig: plane.kubeconfig, endpoint: queues.endpoint, urls: queues.urls });
  const child = fork(new URL('churn-pipeline.ts', import.meta.url), { execArgv: ['--expose-gc'], env: { CHURN } });
  const gone = new AbortController();
  child.once('exit', (code) => gone.abort(new Error(`the pipeline exited with ${code}`)));
  try {
    await once(child, 'message', gone);
    const startedAt = Date.now();
    const held: number[] = [];
    for (let turn = 0; held.length < SAMPLES; turn++) {
      await Promise.all([step(server, turn), sleep(STEP_MS)]);
      const elapsed = (Date.now() - startedAt) / 60_000;
      if (elapsed < ((held.length + 1) * minutes) / SAMPLES) continue;
      child.send('measure');
      const [{ heapUsed, external, rss, passes, handles }] = await once(child, 'message', gone);
      held.push(heapUsed + external);
      const memory = `heap ${mebibytes(heapUsed)}, external ${mebibytes(external)}, resident ${mebibytes(rss)} MiB`;
      console.log(`${elapsed.toFixed(1)} min: ${turn + 1} changes, ${passes} passes, ${handles} handles, ${memory}`);
    }
    const isApplied = async () =>
      (await server.list(bundle('any'))).every((one) => conditionOf(one)?.status === 'True');
    await until('every Bundle to be applied', isApplied);
    const [early, late] = [median(held.slice(SAMPLES / 4, SAMPLES / 2)), median(held.slice(-SAMPLES / 4))];
    const summary = `${mebibytes(early)} MiB in the second quarter, ${mebibytes(late)} MiB in the last`;
    console.log(`churn: heap and external memory after collection: ${summary}`);
    return late > early * ALLOWED_GROWTH ? [`memory grows: ${summary}`] : [];
  } finally {
    child.kill();
    server.client.close();
    await Promise.all([queues.stop(), plane.stop()]);
  }
}
