import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect, createServer } from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import { kubeconfigFor } from '../../infra/local/kubeconfig.ts';
import { deliveryName } from '../../lib/api/names.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { Informer } from '../../lib/kube/informer.ts';
import { CONFIG_MAPS } from '../../lib/kube/paths.ts';
import { type Any, until } from '../support/cluster.ts';
import { snapshotEtcd } from '../support/etcd.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, secret, targetCluster } from '../support/objects.ts';
import { type ProxiedRequest, refusal } from '../support/proxy.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ sweepMs: 3000 });
const valued = (ns: string, value: string) => [configMap(ns, 'c', { value })];
const liveValue = async (ns: string) => (await fleet.target.get(configMap(ns, 'c')))?.data.value;
const CONFLICT = refusal(409, 'Conflict', 'it never ends');
const BROKEN = refusal(500, 'InternalError', 'it broke');

describe('a restore of etcd', () => {
  it('stops a hub that is behind its target, until the target is restored too', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, valued(ns, 'old'));
    await fleet.settled();
    const [restoreHub, restoreTarget] = await Promise.all(
      [fleet.hub, fleet.target].map(({ plane }) => snapshotEtcd(plane)),
    );
    await fleet.deliver(ns, valued(ns, 'new'));
    await restoreHub!();
    const stopped = await fleet.reaches(ns, 'TargetAhead', 'Stalled');
    expect([conditionOf(stopped).message, await liveValue(ns)]).toEqual([expect.stringContaining('revision 2'), 'new']);
    await restoreTarget!();
    expect([(await fleet.reaches(ns, 'Applied')).status.revision, await liveValue(ns)]).toEqual([1, 'old']);
  });

  it('of a target, while the functions are down, is followed by the revision that status names', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, valued(ns, 'old'));
    const restore = await snapshotEtcd(fleet.target.plane);
    await fleet.deliver(ns, valued(ns, 'new'));
    await fleet.settled();
    await fleet.pause();
    await restore();
    expect(await liveValue(ns)).toBe('old');
    await fleet.resume();
    await until('the new value', async () => (await liveValue(ns)) === 'new');
  });
});

describe('a fault of the hub', () => {
  const fails = (test: (request: ProxiedRequest) => boolean, answer: Any) =>
    fleet.hub.proxy.intercept((request) => (!request.isWatch && test(request) ? answer : undefined));

  async function isBlamedOnHub(ns: string, reason: string) {
    const delivery = await until(`${reason} in status`, async () => {
      const found = await fleet.delivery(ns);
      return found?.status?.conditions?.some((one: Any) => one.reason === reason) && found;
    });
    const { failures, retry } = delivery.status;
    expect([conditionOf(delivery).message, failures, retry.attempt > 0]).toEqual([
      expect.stringMatching(/the hub/),
      undefined,
      true,
    ]);
    fleet.hub.proxy.intercept();
  }

  it.each([
    ['HubError', BROKEN],
    ['Forbidden', refusal(403, 'Forbidden', 'no')],
  ])("in reading a dependency is the hub's %s", async (reason, answer) => {
    const ns = await fleet.scratch();
    fails(({ path }) => path.endsWith(deliveryName('absent', 'a')), answer);
    await fleet.put(ns, valued(ns, '1'), { dependsOn: [{ bundle: 'absent' }] });
    await isBlamedOnHub(ns, reason);
    await fleet.when(ns, ({ status }) => status.pending?.[0].reason === 'DependencyUnmet');
  });

  it("in the lookups before a prune is the hub's, and no object's", async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [...valued(ns, '1'), configMap(ns, 'dropped')]);
    fails(({ path }) => path.endsWith('/bundles'), BROKEN);
    await fleet.put(ns, valued(ns, '1'));
    await isBlamedOnHub(ns, 'HubError');
    await until('the prune', async () => !(await fleet.target.get(configMap(ns, 'dropped'))));
  });

  it.each([
    ['HubError', CONFLICT],
    ['Forbidden', refusal(403, 'Forbidden', 'exceeded quota')],
  ])("in storing a report is the hub's %s", async (reason, answer) => {
    const ns = await fleet.scratch();
    fails(({ isWrite, body }) => isWrite && body.includes('kubeferry.dev/report'), answer);
    await fleet.put(ns, valued(ns, '1'), { mode: 'Report' });
    await isBlamedOnHub(ns, reason);
  });

  it('that lasts in place is written into status', async () => {
    const ns = await fleet.scratch();
    fails(({ isWrite, path }) => isWrite && path.includes('/deliveries/'), BROKEN);
    await fleet.put(ns, valued(ns, '1'));
    expect(conditionOf(await fleet.reaches(ns, 'HubError')).message).toContain('it broke');
    fleet.hub.proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });
});

describe('a conflict that lasts', () => {
  const continues = (ns: string) =>
    fleet.messages.map((body) => JSON.parse(body)).filter((one) => one.bundle === ns && one.reason === 'continue');

  it("over a revision's Secret is named, counted and retried with backoff", async () => {
    const ns = await fleet.scratch();
    const stray = await fleet.hub.apply(secret('kubeferry', `kubeferry.revision.${ns}.1`, {}));
    await fleet.put(ns, valued(ns, '1'));
    const stalled = await fleet.when(ns, ({ status }) => status.retry?.attempt >= 2);
    expect(conditionOf(stalled, 'Stalled').message).toMatch(/revision\.t\d+\.1" already exists.*labels/);
    expect(new Set(continues(ns).map(({ conflicts }) => conflicts))).toEqual(new Set([1, 2, 3, 4]));
    await fleet.hub.delete(stray);
    await fleet.reaches(ns, 'Applied');
  });

  it('over an inventory is named', async () => {
    const ns = await fleet.scratch();
    fleet.target.proxy.intercept(({ isWrite, path }) => (isWrite && path.includes('/secrets') ? CONFLICT : undefined));
    await fleet.put(ns, valued(ns, '1'));
    await fleet.reaches(ns, 'StateNotWritable', 'Stalled');
    fleet.target.proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });

  it.each(['bundles', 'deliveries'])('over the status of %s is logged and left to the queue', async (plural) => {
    const ns = await fleet.scratch();
    fleet.hub.proxy.intercept(({ path }) => (new RegExp(`${plural}/.*/status$`).test(path) ? CONFLICT : undefined));
    await fleet.put(ns, valued(ns, '1'));
    await until('the error', () => fleet.events.some((one: Any) => one.bundle === ns && /conflict/.test(one.message)));
    fleet.hub.proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });

  it('over a Delivery that has lost its label is mended', async () => {
    const ns = await fleet.scratch();
    const clusterNames = Array.from({ length: 9 }, (_, index) => `many${index}`);
    // They are never reached, since only the Deliveries' specs matter.
    for (const name of clusterNames)
      await fleet.hub.apply(targetCluster(name, { kubeconfigSecretRef: { name: 'none' } }));
    await fleet.put(ns, valued(ns, '1'), { targets: { clusterNames } });
    const delivery = await until('a Delivery', () => fleet.delivery(ns, 'many3'));
    await fleet.hub.patch(delivery, { metadata: { labels: { 'kubeferry.dev/bundle': null } } });
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/sync': 'now' } } });
    await until('the change', async () => (await fleet.delivery(ns, 'many3')).spec.sync === 'now');
    for (const name of clusterNames) await fleet.hub.delete(targetCluster(name));
  });
});

it('a failure is written into status while the retry queue is down, and retried once it is back', async () => {
  const ns = await fleet.scratch();
  const refuse = (next: Any) => (args: Any) =>
    args.input.Entries?.[0].DelaySeconds ? Promise.reject(new Error('it is down')) : next(args);
  await fleet.pause();
  await fleet.replaceQueues();
  let isDown = true;
  fleet.queues.client.middlewareStack.add((next: Any) => (args: Any) => (isDown ? refuse(next) : next)(args), {
    step: 'initialize',
  });
  await fleet.resume();
  fleet.target.proxy.intercept(({ isWrite, path }) => (isWrite && path.endsWith('/c') ? BROKEN : undefined));
  await fleet.put(ns, valued(ns, '1'));
  await fleet.when(ns, ({ status }) => status.pending?.[0].reason === 'Retrying');
  await until('the error', () => fleet.events.some((one: Any) => /the retry queue .*it is down/.test(one.message)));
  isDown = false;
  fleet.target.proxy.intercept();
  await fleet.reaches(ns, 'Applied');
});

it('a report stops listing a dropped object once someone deletes it', async () => {
  const ns = await fleet.scratch();
  await fleet.deliver(ns, [...valued(ns, '1'), configMap(ns, 'dropped')]);
  await fleet.put(ns, valued(ns, '1'), { mode: 'Report' });
  await fleet.when(ns, ({ status }) => status.differences?.[0].reason === 'Prune');
  await fleet.settled(2500);
  await fleet.target.delete(configMap(ns, 'dropped'));
  await fleet.when(ns, ({ status }) => !status.differences);
});

it("an informer reports its listener's exception, and goes on with the same watch", async () => {
  const ns = await fleet.scratch();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const seen: string[] = [];
  const informer = new Informer(
    fleet.target.client,
    { ...CONFIG_MAPS, namespace: ns },
    {
      signal: stop.signal,
      summarize: ({ metadata }) => metadata.name,
      onSync: () => seen.push('listed'),
      onChange(name) {
        throw new Error(name);
      },
      onError: () => seen.push('the server failed'),
      onListenerError: (error: Any) => seen.push(error.message),
    },
  );
  await informer.synced;
  for (const name of ['first', 'second']) await fleet.target.apply(configMap(ns, name));
  await until('both events', () => seen.includes('second'));
  expect(seen).toEqual(['listed', 'first', 'second']);
});

it('a kubeconfig may trust an intermediate authority without its root, and then trusts no other', async () => {
  const { plane } = fleet.target;
  const read = (file: string) => readFileSync(join(plane.directory, file), 'utf8');
  const issue = (name: string, issuer: string | undefined, extension: string) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const signer = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key` : '';
    const line = `req -x509 ${key} -out ${name}.crt -subj /CN=${name} -addext ${extension}${signer}`;
    execFileSync('openssl', line.split(' '), { cwd: plane.directory, stdio: 'pipe' });
  };
  issue('root', undefined, 'keyUsage=keyCertSign');
  for (const name of ['intermediate', 'sibling']) issue(name, 'root', 'keyUsage=keyCertSign');
  issue('leaf', 'intermediate', 'subjectAltName=IP:127.0.0.1');
  const front = createServer({ key: read('leaf.key'), cert: read('leaf.crt') }, (socket) => {
    const upstream = connect({ host: '127.0.0.1', port: Number(new URL(plane.url).port), ca: plane.ca });
    pipeline(socket, upstream, socket, () => {});
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void front.close());
  const trusting = (name: string) => {
    const url = `https://127.0.0.1:${(front.address() as AddressInfo).port}`;
    const client = new KubeClient(storedCredentials(kubeconfigFor({ ...plane, url, ca: read(`${name}.crt`) }), name));
    return client.request('GET', '/api').finally(() => client.close());
  };
  expect(await trusting('intermediate')).toMatchObject({ kind: 'APIVersions' });
  await expect(trusting('sibling')).rejects.toMatchObject({ reason: 'TLS' });
});
