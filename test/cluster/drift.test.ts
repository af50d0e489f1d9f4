import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { FILES } from '../../infra/local/control-plane-flags.ts';
import { InventoryStore } from '../../lib/inventory/store.ts';
import { type Any, until } from '../support/cluster.ts';
import {
  annotated,
  bundle,
  completedJobStatus,
  configMap,
  deployment,
  job,
  object,
  secret,
} from '../support/objects.ts';
import { kubectl } from '../support/planes.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet();

const run = (ns: string, line: string, ...rest: string[]) =>
  kubectl(fleet.target.plane, ['-n', ns, ...line.split(' '), ...rest]);
const podSpec = async (ns: string) => (await fleet.target.get(deployment(ns, 'web'))).spec.template.spec;
const addToPod = (ns: string, spec: Any, manager?: string) =>
  fleet.target.patch(deployment(ns, 'web'), { spec: { template: { spec } } }, manager);
const additions = async (ns: string) => (await fleet.bundle(ns)).status.additions?.map(({ message }: Any) => message);

function withPod(ns: string, spec: Any, container?: Any): Any {
  const web = deployment(ns, 'web', { replicas: undefined }, container);
  Object.assign(web.spec.template.spec, spec);
  return web;
}

/** Has the target ask `mutate` for a JSON patch of each object that is written in the namespace. */
async function useWebhook(ns: string, mutate: (object: Any, old: Any) => Any[]): Promise<void> {
  const { plane } = fleet.target;
  const [cert, key] = [FILES.certificate, FILES.key].map((file) => readFileSync(join(plane.directory, file)));
  let calls = 0;
  const server = createServer({ cert, key }, async (incoming, response) => {
    const { request, ...review }: Any = await json(incoming);
    const patch = btoa(JSON.stringify(request.name === 'ping' ? [] : mutate(request.object, request.oldObject)));
    calls++;
    response.end(
      JSON.stringify({ ...review, response: { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch } }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'mutate.example.com',
    clientConfig: { url: `https://127.0.0.1:${(server.address() as Any).port}`, caBundle: btoa(plane.ca) },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['configmaps'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns } },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
  };
  const config = object('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', ns, { webhooks: [webhook] });
  await fleet.target.apply(config);
  onTestFinished(() => fleet.target.delete(config).finally(() => server.close()));
  await until('the webhook', async () => (await fleet.target.apply(configMap(ns, 'ping'))) && calls > 0);
}

describe('a field that the manifest leaves blank', () => {
  it('is still there after it has been emptied', async () => {
    const ns = await fleet.scratch();
    for (const securityContext of [{ runAsUser: 7 }, {}])
      await fleet.deliver(ns, [withPod(ns, {}, { securityContext })]);
    expect((await podSpec(ns)).containers[0].securityContext).toEqual({});
  });

  it('is repaired, whoever fills it in', async () => {
    const ns = await fleet.scratch();
    const policy = object(
      'networking.k8s.io/v1',
      'NetworkPolicy',
      'deny',
      { spec: { podSelector: {}, ingress: [] } },
      ns,
    );
    await fleet.deliver(ns, [policy, withPod(ns, { hostPID: false })]);
    const { spec } = await fleet.target.get(policy);
    for (const edit of [{ podSelector: { matchLabels: { no: 'pod' } } }, { ingress: [{}] }]) {
      await fleet.target.patch(policy, { spec: edit }, 'curl');
      await expect.poll(async () => (await fleet.target.get(policy)).spec).toEqual(spec);
    }
    await addToPod(ns, { hostPID: true }, 'curl');
    await expect.poll(async () => (await podSpec(ns)).hostPID).toBeUndefined();
  });
});

describe('a field that is added with kubectl', () => {
  it('is removed with an Event, unless it is one that stays, and then status lists it', async () => {
    const ns = await fleet.scratch();
    const web = annotated(withPod(ns, {}), { 'ignore-fields': '/spec/template/spec/containers/0/resources/limits' });
    await fleet.deliver(ns, [web, configMap(ns, 'c')]);
    await addToPod(ns, { priorityClassName: 'high' }, 'some-controller');
    await run(ns, 'scale deployment web --replicas=4');
    await run(ns, 'rollout restart deployment web');
    await run(ns, 'set resources deployment web --limits=cpu=1');
    await fleet.target.patch(configMap(ns, 'c'), { data: { extra: '1' } });
    const { spec } = await fleet.target.get(web);
    await run(ns, 'set env deployment web DEBUG=1');
    await expect.poll(async () => (await fleet.target.get(web)).spec).toEqual(spec);
    await expect
      .poll(async () => (await fleet.target.list(object('v1', 'Event', '', {}, ns))).map(({ message }) => message))
      .toEqual([expect.stringContaining('without spec.template.spec.containers[name=main].env')]);
    await expect
      .poll(() => additions(ns).then((all) => all?.sort()))
      .toEqual(['it keeps data.extra, added with kubectl', 'it keeps spec.replicas, added with kubectl']);
    await fleet.settled();
    // kubectl refuses a second restart within the same second.
    const restart = () => until('a restart', () => run(ns, 'rollout restart deployment web').catch(() => false));
    expect(await fleet.activity(restart)).toEqual([]);
  });

  it('is named if it cannot be removed, and leads to no recreate', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'c')], { policy: { recreate: 'IfImmutable' } });
    const { metadata } = await fleet.target.patch(configMap(ns, 'c'), { immutable: true });
    const { status } = await fleet.reaches(ns, 'ManifestsFailed');
    expect(status.failures).toMatchObject([{ reason: 'FieldKept', message: expect.stringContaining('at immutable') }]);
    expect(await fleet.target.uid(configMap(ns, 'c'))).toBe(metadata.uid);
  });

  it('stays on an object that a manifest only patches, even with a take-over', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(withPod(ns, { dnsPolicy: 'Default' }), 'installer');
    await addToPod(ns, { hostPID: true });
    const patch = object(
      'apps/v1',
      'Deployment',
      'web',
      { spec: { template: { spec: { dnsPolicy: 'ClusterFirst' } } } },
      ns,
    );
    await fleet.deliver(ns, [patch], { policy: { takeOver: 'Always' } });
    await addToPod(ns, { hostIPC: true });
    await fleet.settled();
    expect(await podSpec(ns)).toMatchObject({ dnsPolicy: 'ClusterFirst', hostPID: true, hostIPC: true });
  });

  it('stays until a sync if older rules stored the inventory, whose health is judged again', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [withPod(ns, {})]);
    await fleet.pause();
    const edited = await addToPod(ns, { hostPID: true });
    const store = new InventoryStore(fleet.target.client, 'kubeferry-state');
    const key = { namespace: 'kubeferry', bundle: ns, cluster: 'a' };
    const stored: Any = await store.read(key);
    const entries = [{ ...stored.inventory.entries[0], version: edited.metadata.resourceVersion, health: undefined }];
    await store.write({ ...stored.inventory, entries, rules: undefined }, stored);
    await fleet.resume();
    await expect
      .poll(() => additions(ns))
      .toEqual([expect.stringContaining('sync removes spec.template.spec.hostPID')]);
    expect((await store.read(key))?.inventory?.entries[0]?.health?.state).toBe('Progressing');
    expect(await fleet.target.get(edited)).toEqual(edited);
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/sync': 'now' } } });
    await expect.poll(async () => [(await podSpec(ns)).hostPID, await additions(ns)]).toEqual([undefined, undefined]);
  });
});

describe('a take-over', () => {
  it('names in Report mode the fields that it then removes, whatever the tool is called', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(configMap(ns, 'c', { a: '1', b: '2' }), 'work-agent');
    const [manifests, policy] = [[configMap(ns, 'c', { a: '1' })], { takeOver: 'Always' }];
    await fleet.put(ns, manifests, { policy, mode: 'Report' });
    const { status } = await fleet.when(ns, (found) => found.status.differences);
    expect(status.differences).toMatchObject([
      { reason: 'Adopt', message: expect.stringContaining('without data.b,') },
    ]);
    await fleet.deliver(ns, manifests, { policy });
    expect((await fleet.target.get(configMap(ns, 'c'))).data).toEqual({ a: '1' });
  });
});

describe('a value that the server would keep', () => {
  it('goes with the one change of the pod template, for a service account', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [withPod(ns, { serviceAccountName: 'robot' })]);
    await fleet.deliver(ns, [withPod(ns, {}, { image: 'app:2' })]);
    const { metadata, spec } = await fleet.target.get(withPod(ns, {}));
    expect([metadata.generation, JSON.stringify(spec).includes('robot')]).toEqual([2, false]);
  });

  it('needs a recreate, for a headless Service', async () => {
    const ns = await fleet.scratch();
    const service = (clusterIP?: string) =>
      object('v1', 'Service', 's', { spec: { clusterIP, ports: [{ port: 80 }] } }, ns);
    await fleet.deliver(ns, [service('None')]);
    expect(await fleet.fails(ns, [service()])).toMatchObject([
      { reason: 'Immutable', message: expect.stringContaining('spec.clusterIP') },
    ]);
    await fleet.deliver(ns, [service()], { policy: { recreate: 'IfImmutable' } });
    expect((await fleet.target.get(service())).spec.clusterIP).toMatch(/^\d/);
  });

  it('costs no request to look for, in a create or a plain change', async () => {
    const ns = await fleet.scratch();
    for (const image of ['app:1', 'app:2']) {
      fleet.target.proxy.requests.length = 0;
      await fleet.deliver(ns, [withPod(ns, { serviceAccountName: 'robot' }, { image })]);
      const sent = fleet.target.proxy.requests.filter(
        ({ method, path }) => method !== 'GET' && path.includes(`/${ns}/`),
      );
      expect(sent).toHaveLength(1);
    }
  });
});

describe('a mutating webhook', () => {
  it("that strips kubeferry's marks hides no drift", async () => {
    const ns = await fleet.scratch();
    await useWebhook(ns, ({ metadata }) =>
      ['labels', 'annotations'].flatMap((map) => (metadata[map] ? { op: 'remove', path: `/metadata/${map}` } : [])),
    );
    await fleet.deliver(ns, [configMap(ns, 'c')]);
    for (const key of ['edited', 'again']) {
      await fleet.settled();
      await fleet.target.patch(configMap(ns, 'c'), { data: { key } });
      await expect.poll(async () => (await fleet.target.get(configMap(ns, 'c'))).data).toEqual({ key: 'value' });
    }
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);
  });

  it.each([
    ['changed', { key: 'new', other: '2' }],
    ['dropped', { other: '2' }],
  ])('that keeps a value which the manifest has %s has the field named, until it lets go', async (_, data) => {
    const ns = await fleet.scratch();
    let keeps = true;
    await useWebhook(ns, (__, old) => (old && keeps ? [{ op: 'add', path: '/data/key', value: old.data.key }] : []));
    await fleet.deliver(ns, [configMap(ns, 'c', { key: 'old', other: '1' })]);
    const expected = [{ reason: 'FieldKept', message: expect.stringContaining('at data.key:') }];
    expect(await fleet.fails(ns, [configMap(ns, 'c', data)])).toMatchObject(expected);
    expect(await fleet.fails(ns, [configMap(ns, 'c', data), configMap(ns, 'next')])).toMatchObject(expected);
    keeps = false;
    await fleet.deliver(ns, [configMap(ns, 'c', data), configMap(ns, 'next', { key: '2' })]);
    expect((await fleet.target.get(configMap(ns, 'c'))).data).toEqual(data);
  });

  it('that rewrites a create too is left to do so', async () => {
    const ns = await fleet.scratch();
    let count = 0;
    await useWebhook(ns, ({ metadata }) => [
      { op: 'add', path: '/data/stamp', value: `call ${count++}` },
      ...(metadata.name === 'c' ? [{ op: 'add', path: '/data/key', value: 'mirrored' }] : []),
    ]);
    for (const key of ['a', 'b']) await fleet.deliver(ns, [configMap(ns, 'c', { key, stamp: key })]);
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);
  });
});

describe('what is left alone', () => {
  it('a field that was added while a hook ran, but not one that was added afterwards', async () => {
    const ns = await fleet.scratch();
    const hook = annotated(job(ns, 'patch', 'app:1'), { 'helm.sh/hook': 'post-upgrade' });
    await fleet.deliver(ns, [withPod(ns, {})]);
    await fleet.target.makeAvailable(deployment(ns, 'web'));
    await fleet.deliver(ns, [withPod(ns, {}), hook]);
    await addToPod(ns, { hostname: 'by-hook' });
    await fleet.target.makeAvailable(deployment(ns, 'web'));
    await fleet.target.setStatus(hook, completedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
    await addToPod(ns, { subdomain: 'by-hand' });
    await expect.poll(async () => (await podSpec(ns)).subdomain).toBeUndefined();
    await fleet.deliver(ns, [withPod(ns, {}, { image: 'app:2' }), hook]);
    expect((await podSpec(ns)).hostname).toBe('by-hook');
  });

  it('the pull policy of an image that is ignored', async () => {
    const ns = await fleet.scratch();
    const web = (round: string) =>
      annotated(withPod(ns, {}, { image: 'app:latest' }), {
        'ignore-fields': '/spec/template/spec/containers/0/image',
        'example.com/round': round,
      });
    await fleet.deliver(ns, [web('1')]);
    await run(ns, 'set image deploy/web main=app:stable');
    const before = await podSpec(ns);
    await fleet.deliver(ns, [web('2')]);
    expect(await podSpec(ns)).toEqual(before);
  });

  it('in a take-over, the replicas under an autoscaler and the keys that an application put in its Secret', async () => {
    const ns = await fleet.scratch();
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    await fleet.target.apply(deployment(ns, 'web', { replicas: 10 }), 'helm');
    await fleet.target.apply(
      object(
        'autoscaling/v2',
        'HorizontalPodAutoscaler',
        'web',
        { spec: { minReplicas: 10, maxReplicas: 20, scaleTargetRef } },
        ns,
      ),
    );
    const login = secret(ns, 'login', { password: 'set' });
    await fleet.target.apply(secret(ns, 'login', {}), 'helm');
    await fleet.target.patch(login, { data: { password: btoa('set'), generated: btoa('key') } }, 'application');
    await fleet.deliver(ns, [withPod(ns, {}), login], { policy: { takeOver: 'Always' } });
    expect((await fleet.target.get(deployment(ns, 'web'))).spec.replicas).toBe(10);
    expect(Object.keys((await fleet.target.get(login)).data)).toEqual(['generated', 'password']);
  });
});
