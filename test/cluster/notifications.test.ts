import { afterEach, expect, test } from 'vitest';
import { checkNotifiers } from '../../cli/doctor/notifiers.ts';
import { NOTIFIERS, notifierAt } from '../../lib/api/notifier.ts';
import { install } from '../../lib/operations/install/install.ts';
import { testNotifier } from '../../lib/operations/notify.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, namespace, secret } from '../support/objects.ts';
import { startReceiver } from '../support/receiver.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ targets: ['a', 'b'] });
const BOTH = { targets: { clusterNames: ['a', 'b'] } };
const API = 'kubeferry.dev/v1alpha1';

const config = (ns: string, value: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'c', namespace: ns },
  data: { value },
});
const invalid = (ns: string) => ({ ...config(ns, ''), data: { 'not a key': '' } });
const read = (name: string, ns = 'kubeferry'): Promise<Any> =>
  fleet.hub.client.get(notifierAt({ namespace: ns, name }));

async function when(name: string, test: (notifier: Any) => unknown, ns?: string): Promise<Any> {
  let last: Any;
  return until(
    () => `${test}: ${JSON.stringify(last?.status)}`,
    async () => {
      last = await read(name, ns);
      return conditionOf(last, 'Ready') && test(last) && last;
    },
  );
}
const reaches = (name: string, reason: string, ns?: string) =>
  when(name, (one) => conditionOf(one, 'Ready').reason === reason, ns);
const drained = (name: string) => when(name, ({ status }) => status.lastSentAt && !status.outbox);

async function notify(name: string, url: string, spec: Any = {}, ns = 'kubeferry'): Promise<void> {
  await fleet.hub.apply(secret(ns, name, { url, token: 'hush-token' }));
  const metadata = { name, namespace: ns };
  await fleet.hub.apply({
    apiVersion: API,
    kind: 'Notifier',
    metadata,
    spec: { webhook: { secretRef: { name } }, ...spec },
  });
  await when(name, () => true, ns);
}

afterEach(async () => {
  for (const { metadata } of await fleet.hub.client.list(NOTIFIERS))
    await fleet.hub.client.delete(notifierAt(metadata), {});
});

test('a failure on every cluster is one message, older news is none, and a restart writes and sends nothing', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  await fleet.deliver(name, [config(name, '1')], BOTH);
  await notify(name, receiver.url);
  await fleet.put(name, [invalid(name)], { ...BOTH, rollout: { maxUnavailable: 2 } });
  await fleet.when(name, ({ status }) => status.clusters.failed === 2);
  await receiver.events(1);
  await fleet.deliver(name, [config(name, '3')], BOTH);
  expect(await receiver.events(3)).toEqual(['Failed', 'Recovered', 'Completed']);
  expect(receiver.taken()[0]).toMatchObject({
    bundle: name,
    revision: 2,
    reason: 'ManifestsFailed',
    message: expect.stringContaining('not a key'),
    command: `kubeferry rollback ${name}`,
  });
  await drained(name);
  await fleet.settled();
  expect(await fleet.activity(() => fleet.restart())).toEqual([]);
  expect(receiver.requests).toHaveLength(3);
  expect(fleet.messages.join()).not.toMatch(/not a key|Failed/);
});

test('a receiver that was down gets a passing state in order, though the Bundle and the queues are gone', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  receiver.answer = () => ({ status: 503, body: 'hush-path' });
  await notify(name, `${receiver.url}/hush-path`);
  await fleet.fails(name, [invalid(name)]);
  await fleet.deliver(name, [config(name, '2')]);
  const failing = await when(
    name,
    (one) => one.status.outbox?.length === 3 && conditionOf(one, 'Ready').status === 'False',
  );
  expect(await checkNotifiers(fleet.hub.client)).toMatchObject([
    { state: 'fault', message: 'the receiver answered HTTP 503; 3 messages waiting' },
  ]);
  expect(JSON.stringify([failing, fleet.events])).not.toContain('hush');
  await fleet.remove(name);
  await fleet.pause();
  await fleet.replaceQueues();
  // The retry that was just lost is not overdue for half a minute.
  const lost = await read(name);
  const retry = { token: 'lost', attempt: 1, dueAt: new Date(0).toISOString() };
  await fleet.hub.client.writeStatus(notifierAt(lost.metadata), lost, { ...lost.status, retry });
  receiver.answer = () => ({ status: 200 });
  await fleet.resume();
  expect(await receiver.events(3)).toEqual(['Failed', 'Recovered', 'Completed']);
  expect(conditionOf(await drained(name), 'Ready').status).toBe('True');
});

test('a receiver that hangs or asks for a pause holds up no other, and is not called before its time', async () => {
  const name = await fleet.scratch();
  const [slow, busy, quick] = [await startReceiver(), await startReceiver(), await startReceiver()];
  const released = Promise.withResolvers<{ status: number }>();
  slow.answer = () => released.promise;
  busy.answer = () => (busy.requests.length === 1 ? { status: 429, headers: { 'retry-after': '3' } } : { status: 200 });
  for (const [id, { url }] of Object.entries({ slow, busy, quick })) await notify(id, url);
  await fleet.deliver(name, [config(name, '1')]);
  await fleet.deliver(name, [config(name, '2')]);
  await quick.events(2);
  released.resolve({ status: 200 });
  await Promise.all([slow.events(2), busy.events(2)]);
  expect(busy.taken().map(({ revision }) => revision)).toEqual([1, 2]);
  expect(busy.requests[1]!.at - busy.requests[0]!.at).toBeGreaterThanOrEqual(3000);
});

test('a message whose receipt cannot be recorded is sent again with the same id', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  await notify(name, receiver.url);
  receiver.answer = () => {
    const isFirst = receiver.requests.length === 1;
    fleet.hub.proxy.intercept(({ isWrite, path }) =>
      isFirst && isWrite && path.includes('/notifiers/') ? { status: 500 } : undefined,
    );
    return { status: 200 };
  };
  await fleet.deliver(name, [config(name, '1')]);
  await drained(name);
  expect(receiver.requests.length).toBeGreaterThan(1);
  expect(new Set(receiver.requests.map(({ body }) => body)).size).toBe(1);
});

test('a repair is reported, and costs no write to the hub while no Notifier wants it', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  await fleet.deliver(name, [config(name, '1')]);
  await fleet.settled();
  const drift = async () => {
    await fleet.target.patch(config(name, ''), { data: { value: 'drifted' } });
    await until('the repair', async () => (await fleet.target.get(config(name, ''))).data.value === '1');
  };
  expect((await fleet.activity(drift)).join()).not.toContain('/apis/kubeferry.dev');
  await notify(name, receiver.url, { events: ['DriftRepaired'] });
  const askedAt = new Date().toISOString();
  await drift();
  await receiver.events(1);
  expect(receiver.taken()[0]).toMatchObject({
    event: 'DriftRepaired',
    message: `ConfigMap ${name}/c had drifted on a`,
  });
  expect((await fleet.delivery(name)).status.repaired.at > askedAt).toBe(true);
});

test('an approval names its command, and only selected Bundles are reported', async () => {
  const [name, other, receiver] = [await fleet.scratch(), await fleet.scratch(), await startReceiver()];
  await notify(name, receiver.url, { events: ['Approval'], bundleSelector: { matchLabels: { team: 'shop' } } });
  const rollout = { stages: [{ name: 'prod', clusterSelector: {}, approval: true }] };
  await fleet.put(other, [config(other, '1')], { rollout });
  await fleet.when(other, ({ status }) => status.rollout?.waitsFor === 'Approval');
  const labelled = bundle(name, { sources: [{ manifests: [config(name, '1')] }], ...BOTH, rollout });
  await fleet.hub.apply({ ...labelled, metadata: { ...labelled.metadata, labels: { team: 'shop' } } });
  await receiver.events(1);
  expect(receiver.taken()).toMatchObject([
    { bundle: name, command: `kubeferry approve ${name} --stage prod --revision 1` },
  ]);
});

test("a tenant reaches only its Tenant's URLs and buses, and hears only of its own Bundles", async () => {
  const [team, receiver] = [await fleet.scratch(), await startReceiver()];
  const sample = (name = team) => testNotifier(fleet.hub.client, { namespace: team, name }, 60_000);
  await fleet.hub.apply(namespace(team));
  await notify(team, `${receiver.url}/team/hook`, {}, team);
  await notify('bus', '', { webhook: undefined, eventBridge: {} }, team);
  expect([await sample(), await sample('bus')]).toEqual([
    { error: expect.stringContaining('allowedUrls') },
    { error: expect.stringContaining('allowedEventBuses') },
  ]);
  await fleet.deliver(team, [config(team, '1')]);
  await fleet.hub.apply(bundle('own', { sources: [{ configMapRef: { name: 'missing' } }], ...BOTH }, team));
  await when(team, ({ status }) => status.outbox, team);
  expect(receiver.requests).toEqual([]);

  await fleet.hub.apply({
    apiVersion: API,
    kind: 'Tenant',
    metadata: { name: team },
    spec: { allowedUrls: [`${receiver.url}/team`] },
  });
  await receiver.events(1);
  expect(receiver.taken()).toMatchObject([{ namespace: team, bundle: 'own', reason: 'SourceError' }]);
  expect(await sample()).toEqual({});
  receiver.answer = () => ({ status: 307, headers: { location: '/other' } });
  expect(await sample()).toEqual({ error: expect.stringContaining('redirect') });
  expect(receiver.requests.filter(({ path }) => path !== '/team/hook')).toEqual([]);
  expect((await read(team, team)).metadata.annotations).toBeUndefined();
});

test('a Secret that is mended is used at once', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  await notify(name, 'hush');
  expect(JSON.stringify(await reaches(name, 'ReceiverInvalid'))).not.toContain('hush');
  await fleet.hub.apply(secret('kubeferry', name, { url: `\ufeff${receiver.url}\r\n` }));
  await reaches(name, 'Ready');
  expect(await testNotifier(fleet.hub.client, { namespace: 'kubeferry', name }, 60_000)).toEqual({});
  expect(await receiver.events(1)).toEqual(['Test']);
});

test('a hub without the kind delivers, and its Notifiers work once it is installed', async () => {
  const [name, receiver] = [await fleet.scratch(), await startReceiver()];
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    plural: 'customresourcedefinitions',
    name: 'notifiers.kubeferry.dev',
  };
  await fleet.pause();
  await fleet.hub.client.delete(crd, {});
  await until('the CRD to go', async () => !(await fleet.hub.client.get(crd)));
  await fleet.resume();
  await fleet.deliver(name, [config(name, '1')]);
  await install(fleet.hub.client);
  await notify(name, receiver.url);
  await fleet.deliver(name, [config(name, '2')]);
  await receiver.events(1);
  expect(receiver.taken()).toMatchObject([{ revision: 2 }]);
});
