import { expect, it } from 'vitest';
import type { Any } from '../support/cluster.ts';
import { binding, clusterRole, deployment, namespace, object, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ sweepMs: 1500 });

async function startPod(ns: string, app: string): Promise<Any> {
  await fleet.target.apply(object('v1', 'ServiceAccount', 'own', {}, ns));
  const spec = { serviceAccountName: 'own', containers: [{ name: 'main', image: 'app:1' }] };
  return fleet.target.apply(object('v1', 'Pod', `${app}-1`, { metadata: { labels: { app } }, spec }, ns));
}

function makeWait(pod: Any, reason: string, message?: string): Promise<unknown> {
  const container = { name: 'main', image: 'app:1', imageID: '', ready: false, restartCount: 0 };
  return fleet.target.setStatus(pod, {
    containerStatuses: [{ ...container, state: { waiting: { reason, message } } }],
  });
}

async function shows(name: string, text: RegExp, ns?: string): Promise<void> {
  await fleet.when(name, ({ status }) => status.unhealthy?.some(({ message }: Any) => text.test(message)), ns);
}

/** The lists of a namespace's pods, without the watches, in a range of the proxy's requests. */
function podLists(ns: string, from: number, to?: number): Any[] {
  return fleet.target.proxy.requests
    .slice(from, to)
    .filter(({ path, query }) => path.endsWith(`/${ns}/pods`) && !query.watch);
}

it("follows the cause in a workload's pods, and is quiet while it stays the same", async () => {
  const ns = await fleet.scratch();
  const workloads = Array.from({ length: 12 }, (_, index) => deployment(ns, `web${index}`));
  await fleet.deliver(ns, workloads);
  await Promise.all(workloads.map((workload) => fleet.target.makeAvailable(workload, 0)));
  await shows(ns, /available$/);
  const pod = await startPod(ns, 'web0');
  await makeWait(pod, 'ErrImagePull');
  await shows(ns, /^0 of 1 replicas are available; container main .*ImagePullBackOff/);
  await fleet.settled();
  const mark = fleet.target.proxy.requests.length;
  expect(await fleet.activity(() => makeWait(pod, 'ImagePullBackOff'), 2000)).toEqual([]);

  await fleet.deliver(ns, [...workloads, clusterRole(ns)]);
  await shows(ns, /ImagePullBackOff/);
  await fleet.settled();
  // The pass that delivers the change ends with the last write, that of its inventory.
  const { requests } = fleet.target.proxy;
  const delivered = requests.findLastIndex(({ isWrite }) => isWrite);
  expect(delivered).toBeGreaterThan(mark);
  expect(podLists(ns, mark, delivered)).toEqual([]);
  const changed = requests.length;

  await makeWait(pod, 'CreateContainerConfigError', 'configmap "settings" not found');
  await shows(ns, /configmap "settings" not found/);
  expect(podLists(ns, changed).length).toBeGreaterThan(0);
  expect(podLists(ns, changed).length).toBeLessThan(4);
  await fleet.settled();
  expect(await fleet.activity(() => fleet.restart(), 3000)).toEqual([]);

  await makeWait(pod, 'ContainerCreating');
  await fleet.when(ns, ({ status }) => !JSON.stringify(status).includes('settings'));
});

it('masks a secret value in a cause', async () => {
  const ns = await fleet.scratch();
  await fleet.hub.apply(secret('kubeferry', ns, { token: 'marked-s3cret' }));
  const web = deployment(ns, 'web', {}, { envFrom: [{ configMapRef: { name: '{{ferry inputs.vault.token }}' } }] });
  await fleet.deliver(ns, [web], { inputs: [{ name: 'vault', secretRef: { name: ns } }] });
  await fleet.target.makeAvailable(web, 0);
  await makeWait(await startPod(ns, 'web'), 'CreateContainerConfigError', 'configmap "marked-s3cret" not found');
  await shows(ns, /configmap .* not found/);
  expect(JSON.stringify([(await fleet.bundle(ns)).status, await fleet.delivery(ns), fleet.messages])).not.toContain(
    's3cret',
  );
});

it('shows a tenant a cause only once it may read the pods', async () => {
  const ns = await fleet.scratch();
  const allow = async (resources: string[]) => {
    await fleet.target.apply(clusterRole(ns, { rules: [{ apiGroups: ['', 'apps'], resources, verbs: ['*'] }] }));
  };
  await allow(['deployments']);
  await fleet.target.apply(binding(ns, ns, ns, [{ kind: 'User', name: ns }]));
  await fleet.hub.apply(namespace(ns));
  await fleet.join('a', fleet.target.proxy.kubeconfig, {}, { tenants: [{ namespace: ns, impersonate: ns }] });
  const web = deployment(ns, 'web');
  await fleet.deliver(ns, [web], {}, ns);
  await makeWait(await startPod(ns, 'web'), 'ImagePullBackOff');
  await fleet.target.makeAvailable(web, 0);
  await shows(ns, /available$/, ns);
  await fleet.settled();
  expect(await fleet.activity(undefined, 3500)).toEqual([]);
  await shows(ns, /available$/, ns);
  await allow(['deployments', 'pods']);
  await shows(ns, /ImagePullBackOff/, ns);
});
