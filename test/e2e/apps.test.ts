import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toJson } from '../../lib/base/json.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { nameOf, refOf } from '../../lib/kube/objects.ts';
import { withoutNoise } from '../../lib/operations/diff/patch.ts';
import { CASES, hasCases } from '../support/cases.ts';
import { type Any, until } from '../support/cluster.ts';
import { type Proxied, startProxied, stopProxied } from '../support/fleet.ts';
import { completedJobStatus, crd, job, object, targetCluster } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const APPS = join(CASES, 'apps');
const BOOKKEEPING = /kubeferry-state|\/events|\/namespaces$/;
const DONE: Record<string, string> = {
  create: 'created',
  update: 'updated',
  adopt: 'adopted',
  recreate: 'recreated',
  prune: 'pruned',
};

describe.skipIf(!hasCases)('real applications', () => {
  const fleet = useFleet({ targets: [] });
  const user = useUser(() => fleet.hub.plane.kubeconfig);

  /** Releases bring webhooks and APIServices, so no two releases of one application share a cluster. */
  async function freshCluster(name: string): Promise<Proxied> {
    const target = await startProxied();
    fleet.targets[name] = target;
    onTestFinished(async () => {
      await fleet.hub.delete(targetCluster(name));
      delete fleet.targets[name];
      await stopProxied(target);
    });
    await fleet.join(name, target.proxy.kubeconfig);
    return target;
  }

  const argumentsFor = (release: string, cluster: string) =>
    `${release.split('/')[0]} -f ${join(APPS, release)} --cluster ${cluster}`;

  /** What the controllers and kubelets would bring about. A prune waits for it. */
  async function startWorkloads(target: Proxied, name: string): Promise<void> {
    const all = async (kind: string) =>
      target.client.list({ ...(await target.at(object('apps/v1', kind, ''))), namespace: undefined });
    for (const one of await all('Deployment')) await target.makeAvailable(one);
    for (const one of await all('DaemonSet'))
      await target.setStatus(one, { observedGeneration: one.metadata.generation });
    for (const one of await target.list(
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', ''),
    )) {
      const caBundle = Buffer.from(target.plane.ca).toString('base64');
      const webhooks = one.webhooks.map((hook: Any) => ({ ...hook, clientConfig: { ...hook.clientConfig, caBundle } }));
      await target.patch(one, { webhooks }, 'controller');
    }
    await fleet.reaches(name, 'Ready', 'Ready');
  }

  async function deliver(release: string, cluster: string, becomesHealthy = false): Promise<void> {
    await user.runs(`push ${argumentsFor(release, cluster)} --wait applied --timeout 90s`);
    const target = fleet.targets[cluster]!;
    const isEstablished = ({ status }: Any) =>
      status.conditions?.some((one: Any) => one.type === 'Established' && one.status === 'True');
    await until('the CRDs to be established', async () =>
      (await target.list(crd('any.example.com', 'Any'))).every(isEstablished),
    );
    if (becomesHealthy) await startWorkloads(target, release.split('/')[0]!);
    await fleet.settled(600);
    expect(await fleet.activity()).toEqual([]);
  }

  /** Pushes an upgrade, checks that it does what diff said, and gives what that was. */
  async function upgrade(release: string, cluster: string, becomesHealthy = false): Promise<Any> {
    const [diff] = (await user.json(`diff ${argumentsFor(release, cluster)}`)).items;
    const { proxy, client } = fleet.targets[cluster]!;
    const delivered = proxy.requests.filter(({ isWrite, path }) => isWrite && !BOOKKEEPING.test(path));
    const paths = [...new Set(delivered.map(({ path }) => path))];
    const readAll = () => Promise.all(paths.map((path) => client.request<Any>('GET', path).catch(ignoreCodes(404))));
    const before = await readAll();
    const [events, requests] = [fleet.events.length, proxy.requests.length];
    await deliver(release, cluster, becomesHealthy);
    const writes = proxy.requests.slice(requests).filter(({ isWrite, status = 500 }) => isWrite && status < 300);
    const happened = fleet.events.slice(events);
    const deleted = happened.flatMap((event) => (event.type === 'object' ? `${event.action} ${event.object}` : []));
    const created = writes.filter(({ status, path }) => status === 201 && !BOOKKEEPING.test(path));
    const predicted = (...actions: string[]): Any[] =>
      diff.changes.filter(({ action }: Any) => actions.includes(action));
    expect(diff).toMatchObject({ failures: [], pending: [] });
    expect(deleted.sort()).toEqual(
      predicted('adopt', 'recreate', 'prune')
        .map((change) => `${DONE[change.action]} ${nameOf(change)}`)
        .sort(),
    );
    expect(created.map(({ path }) => decodeURIComponent(path.split('/').at(-1)!)).sort()).toEqual(
      predicted('create', 'recreate')
        .map(({ name }) => name)
        .sort(),
    );
    const updated = (await readAll()).filter(
      (now, index) =>
        now &&
        now.metadata.uid === before[index]?.metadata.uid &&
        toJson(withoutNoise(now)) !== toJson(withoutNoise(before[index])),
    );
    expect(updated.map((one) => nameOf(refOf(one))).sort()).toEqual(predicted('update').map(nameOf).sort());
    expect(await user.runs(`diff ${argumentsFor(release, cluster)}`)).toBe(`${cluster}: no changes\n`);
    return { ...diff, named: (action: string) => predicted(action).map(nameOf) };
  }

  test('ingress-nginx and metallb go from v1 to v2 as diff predicts', { timeout: 300_000 }, async () => {
    const target = await freshCluster('upgraded');
    await deliver('metallb/v1', 'upgraded');
    const metallb = await upgrade('metallb/v2', 'upgraded', true);
    expect(metallb.named('prune')).toEqual([
      'Secret metallb-system/webhook-server-cert',
      'Service metallb-system/webhook-service',
    ]);
    expect(metallb.leftovers).toMatchObject([{ kind: 'CustomResourceDefinition', reason: 'HoldsData' }]);
    expect(
      await target.get(object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', metallb.leftovers[0].name)),
    ).toBeDefined();

    await deliver('ingress-nginx/v1', 'upgraded');
    const jobs = await target.list(job('ingress-nginx', 'any', 'any'));
    for (const one of jobs) await target.setStatus(one, completedJobStatus());
    const nginx = await upgrade('ingress-nginx/v2', 'upgraded');
    expect(nginx.named('recreate')).toEqual(jobs.map(({ metadata }) => `Job ingress-nginx/${metadata.name}`));
    for (const one of jobs) await target.setStatus(one, completedJobStatus());
    for (const one of jobs) await target.delete(one);
    await fleet.settled(600);
    expect(await target.list(jobs[0])).toEqual([]);
  });

  test('kube-prometheus goes from v1 to v2 as diff predicts, and metrics-server does not fight it', {
    timeout: 300_000,
  }, async () => {
    const target = await freshCluster('monitored');
    await deliver('kube-prometheus/v1', 'monitored');
    await upgrade('kube-prometheus/v2', 'monitored');
    const api = object('apiregistration.k8s.io/v1', 'APIService', 'v1beta1.metrics.k8s.io');
    const { spec } = await target.get(api);
    expect(await user.exits(1, `push ${argumentsFor('metrics-server', 'monitored')} --wait applied`)).toContain(
      'OwnedByOther',
    );
    await fleet.settled();
    expect((await fleet.activity()).filter((line) => line.includes('apiservices'))).toEqual([]);
    expect((await target.get(api)).spec).toEqual(spec);
    await fleet.reaches('kube-prometheus', 'Applied');
  });

  test.each([[['podinfo', 'metrics-server', 'metallb/v2', 'ingress-nginx/v2']], [['kube-prometheus/v2']]])(
    'a fresh cluster takes %j, and all is quiet afterwards',
    { timeout: 300_000 },
    async (releases) => {
      const cluster = `fresh-${releases.length}`;
      await freshCluster(cluster);
      for (const release of releases) await deliver(release, cluster);
    },
  );
});
