import { describe, expect, it } from 'vitest';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, configMap, crd, deployment, object } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const SWEEP_MS = 500;
const fleet = useFleet({ sweepMs: SWEEP_MS });

const warns = (ns: string, text: string) => fleet.when(ns, ({ status }) => status.warnings?.join().includes(text));
const warnsNoMore = (ns: string) => fleet.when(ns, ({ status }) => !status.warnings);

/** Neither the change nor the sweeps after it cause a write or a message. */
async function expectQuiet(change?: () => Promise<unknown>): Promise<void> {
  await fleet.settled();
  expect(await fleet.activity(change, 2 * SWEEP_MS)).toEqual([]);
}

describe('ignore-fields', () => {
  it('follows a list item by its name, and still repairs its neighbours', async () => {
    const ns = await fleet.scratch();
    const env = (values: Any) => Object.entries(values).map(([name, value]) => ({ name, value }));
    const web = (values: Any, index: number) =>
      annotated(deployment(ns, 'web', {}, { env: env(values) }), {
        'ignore-fields': `/spec/template/spec/containers/0/env/${index}/value`,
      });
    const setEnv = (values: Any) => {
      const spec = { template: { spec: { containers: [{ name: 'main', env: env(values) }] } } };
      return fleet.target.apply(object('apps/v1', 'Deployment', 'web', { spec }, ns), 'tuner');
    };
    const liveEnv = async () => (await fleet.target.get(web({}, 0))).spec.template.spec.containers[0].env;
    await fleet.deliver(ns, [web({ TUNED: 'a', HOST: 'db' }, 0)]);
    await expectQuiet(() => setEnv({ TUNED: 'b' }));
    await fleet.deliver(ns, [web({ NEW: 'n', TUNED: 'a', HOST: 'db' }, 1)]);
    expect(await liveEnv()).toEqual(env({ NEW: 'n', TUNED: 'b', HOST: 'db' }));
    await setEnv({ NEW: 'other', TUNED: 'c' });
    await expect.poll(liveEnv).toEqual(env({ NEW: 'n', TUNED: 'c', HOST: 'db' }));
  });

  it.each([
    ['* ignores', { 'ignore-fields': '/webhooks/*/clientConfig/caBundle' }],
    ['an injector sets', { 'cert-manager.io/inject-ca-from': 'ns/certificate' }],
  ])("keeps each webhook's own CA bundle, which %s, when a webhook is put in front", async (_, annotations) => {
    const ns = await fleet.scratch();
    const clientConfig = (text: string) => ({ url: 'https://127.0.0.1:1/', caBundle: btoa(text) });
    const hooks = (webhooks: Any[]) =>
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', ns, { webhooks });
    const rendered = (names: string[], ca: string) =>
      annotated(
        hooks(
          names.map((name) => ({
            name: `${name}.example.com`,
            admissionReviewVersions: ['v1'],
            sideEffects: 'None',
            clientConfig: clientConfig(ca),
          })),
        ),
        annotations,
      );
    await fleet.deliver(ns, [rendered(['a', 'b'], 'first')]);
    const injected = ['a', 'b'].map((name) => ({
      name: `${name}.example.com`,
      clientConfig: { caBundle: btoa(name) },
    }));
    await expectQuiet(() => fleet.target.apply(hooks(injected), 'cainjector'));
    expect((await fleet.deliver(ns, [rendered(['c', 'a', 'b'], 'second')])).status.warnings).toBeUndefined();
    const { webhooks } = await fleet.target.get(hooks([]));
    expect(webhooks.map((hook: Any) => atob(hook.clientConfig.caBundle))).toEqual(['second', 'a', 'b']);
  });

  it('warns of a pointer for as long as it matches nothing in the manifest or the object', async () => {
    const ns = await fleet.scratch();
    const settings = annotated(configMap(ns, 'c'), { 'ignore-fields': '/data/key,/data/later' });
    expect((await fleet.deliver(ns, [settings])).status.warnings).toEqual([
      `ConfigMap ${ns}/c has the pointer /data/later in ignore-fields, which matches nothing`,
    ]);
    await expectQuiet();
    await fleet.target.patch(settings, { data: { later: 'set' } });
    await warnsNoMore(ns);
  });
});

describe('a paused object', () => {
  const pause = (one: Any, value: string | null = 'true', key = 'kubeferry.dev/paused') =>
    fleet.target.patch(one, { metadata: { annotations: { [key]: value } } });
  const valued = (ns: string, key: string) => configMap(ns, 'c', { key });

  it.each([
    ['kubeferry.dev/paused', 'true'],
    ['kustomize.toolkit.fluxcd.io/reconcile', 'disabled'],
    ['resources.gardener.cloud/ignore', 'true'],
  ])('gets no write while it has %s, and is repaired once that goes', async (key, value) => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [valued(ns, 'ours')]);
    await pause(valued(ns, ''), value, key);
    expect(conditionOf(await warns(ns, key)).status).toBe('True');
    const { metadata } = await fleet.target.patch(valued(ns, ''), { data: { key: 'theirs' } });
    const paused = await fleet.reaches(ns, 'Pending');
    expect(conditionOf(paused)).toMatchObject({ status: 'Unknown', message: expect.stringContaining(key) });
    expect(paused.status.pending).toMatchObject([{ name: 'c', reason: 'Paused' }]);
    await expectQuiet();
    expect((await fleet.target.get(valued(ns, ''))).metadata.resourceVersion).toBe(metadata.resourceVersion);
    await pause(valued(ns, ''), null, key);
    expect((await fleet.reaches(ns, 'Applied')).status.warnings).toBeUndefined();
    expect((await fleet.target.get(valued(ns, ''))).data.key).toBe('ours');
  });

  it('is applied if the change that was made by hand is pushed', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [valued(ns, 'old')]);
    await pause(valued(ns, ''));
    const { metadata } = await fleet.target.patch(valued(ns, ''), { data: { key: 'fixed' } });
    await fleet.deliver(ns, [valued(ns, 'fixed')]);
    await expectQuiet();
    expect((await fleet.target.get(valued(ns, ''))).metadata.resourceVersion).toBe(metadata.resourceVersion);
    await fleet.target.patch(valued(ns, ''), { data: { key: 'other' } });
    await fleet.reaches(ns, 'Pending');
  });

  it('keeps a field that is added by hand, and is not Applied, until the pause ends', async () => {
    const ns = await fleet.scratch();
    const web = deployment(ns, 'web');
    const priorityClass = async () => (await fleet.target.get(web)).spec.template.spec.priorityClassName;
    await fleet.deliver(ns, [web]);
    await pause(web);
    await fleet.target.patch(web, { spec: { template: { spec: { priorityClassName: 'urgent' } } } });
    await fleet.reaches(ns, 'Pending');
    expect(await priorityClass()).toBe('urgent');
    await pause(web, null);
    await fleet.reaches(ns, 'Applied');
    expect(await priorityClass()).toBeUndefined();
  });

  it('holds up no later wave, no prune and no gate, even if it is unhealthy', async () => {
    const ns = await fleet.scratch();
    const web = (image: string) => deployment(ns, 'web', {}, { image });
    await fleet.deliver(ns, [web('app:1'), configMap(ns, 'dropped')]);
    await pause(web(''));
    await fleet.put(ns, [web('app:2'), annotated(configMap(ns, 'later'), { wave: '1' })]);
    await fleet.reaches(ns, 'Pending');
    expect((await fleet.delivery(ns)).status).toMatchObject({ proven: true, pending: [{ reason: 'Paused' }] });
    expect((await fleet.target.list(configMap(ns, ''))).map(({ metadata }) => metadata.name)).toEqual(['later']);
    expect((await fleet.target.get(web(''))).spec.template.spec.containers[0].image).toBe('app:1');
  });

  it('is pruned only once the pause ends, and outlives its Bundle', async () => {
    const ns = await fleet.scratch();
    const [dropped, last] = [configMap(ns, 'dropped'), configMap(ns, 'last')];
    await fleet.deliver(ns, [dropped, last]);
    await pause(dropped);
    const { metadata } = await pause(last);
    await fleet.put(ns, [last]);
    expect((await fleet.reaches(ns, 'Ready', 'Ready')).status.leftovers).toMatchObject([{ reason: 'Paused' }]);
    await expectQuiet();
    await pause(dropped, null);
    await expect.poll(() => fleet.target.get(dropped)).toBeUndefined();
    await fleet.remove(ns);
    expect((await fleet.target.get(last)).metadata.resourceVersion).toBe(metadata.resourceVersion);
  });

  it('is not paused by its own manifest, or by an earlier one', async () => {
    const ns = await fleet.scratch();
    for (const key of ['1', '2']) await fleet.deliver(ns, [annotated(valued(ns, key), { paused: 'true' })]);
    await warns(ns, 'pauses nothing');
    await fleet.deliver(ns, [valued(ns, '3')]);
    expect((await fleet.target.get(valued(ns, ''))).data.key).toBe('3');
  });
});

describe('replicas', () => {
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  const autoscaler = (ns: string) =>
    object('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', { spec: { maxReplicas: 9, scaleTargetRef } }, ns);
  const web = (ns: string, replicas?: number, image = 'app:1') => deployment(ns, 'web', { replicas }, { image });
  const scale = (ns: string, replicas: number, manager = 'kube-controller-manager') =>
    fleet.target.patch(web(ns), { spec: { replicas } }, manager, 'scale');
  const replicasIn = async (ns: string) => (await fleet.target.get(web(ns))).spec.replicas;

  it('are ours again in the pass that deletes an autoscaler which is marked absent', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [web(ns, 1), autoscaler(ns)]);
    await scale(ns, 4);
    for (const replicas of [7, 3]) {
      await fleet.deliver(ns, [web(ns, replicas), annotated(autoscaler(ns), { absent: 'true' })]);
      expect(await replicasIn(ns)).toBe(replicas);
    }
    await expectQuiet();
  });

  it("are ours again when someone else's autoscaler is deleted", async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(autoscaler(ns));
    await fleet.deliver(ns, [web(ns, 1)]);
    await expectQuiet(() => scale(ns, 2));
    await fleet.target.delete(autoscaler(ns));
    await expect.poll(() => replicasIn(ns)).toBe(1);
  });

  it.each([2, undefined])('stay at 0 under an autoscaler, with a warning, if the manifest has %s', async (replicas) => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [web(ns, replicas), autoscaler(ns)]);
    await scale(ns, 0, 'kubectl');
    await warns(ns, 'switched its autoscaler off');
    await expectQuiet();
    const pushed = await fleet.deliver(ns, [web(ns, replicas, 'app:2'), autoscaler(ns)]);
    expect([await replicasIn(ns), pushed.status.warnings.length]).toEqual([0, 1]);
    await scale(ns, 3, 'kubectl');
    await warnsNoMore(ns);
  });

  it('are left to a ScaledObject that has no HorizontalPodAutoscaler, until it goes', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(crd('keda.sh', 'ScaledObject', { version: 'v1alpha1' }));
    const scaled = object('keda.sh/v1alpha1', 'ScaledObject', 'web', { spec: { scaleTargetRef: { name: 'web' } } }, ns);
    await fleet.target.apply(scaled);
    await fleet.deliver(ns, [web(ns, 2)]);
    await expectQuiet(() => scale(ns, 0, 'keda'));
    expect((await fleet.deliver(ns, [web(ns, 2, 'app:2')])).status.warnings).toBeUndefined();
    await expectQuiet();
    expect(await replicasIn(ns)).toBe(0);
    await fleet.target.delete(scaled);
    await expect.poll(() => replicasIn(ns)).toBe(2);
  });
});
