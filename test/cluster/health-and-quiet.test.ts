import { describe, expect, it } from 'vitest';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  annotated,
  clusterRole,
  completedJobStatus,
  crd,
  deployment,
  job,
  object,
  secret,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ controllers: true });

/** Neither the change nor a restart afterwards causes a write or a message. */
async function expectQuiet(change: () => Promise<unknown>): Promise<void> {
  await fleet.settled();
  expect(await fleet.activity(change)).toEqual([]);
  expect(await fleet.activity(() => fleet.restart())).toEqual([]);
}

describe('health', () => {
  it('waits for a status, shows a workload that turns unhealthy, and also one that did so unwatched', async () => {
    const ns = await fleet.scratch();
    const web = deployment(ns, 'web');
    expect(conditionOf(await fleet.deliver(ns, [web]), 'Ready')).toMatchObject({
      status: 'False',
      reason: 'Progressing',
    });
    await fleet.target.makeAvailable(web);
    await fleet.reaches(ns, 'Ready', 'Ready');
    await expectQuiet(() => fleet.target.setStatus(web, { collisionCount: 1 }));
    await fleet.target.makeAvailable(web, 0);
    expect((await fleet.reaches(ns, 'Progressing', 'Available')).status.unhealthy).toMatchObject([
      { kind: 'Deployment', name: 'web' },
    ]);
    await fleet.pause();
    await fleet.target.setStatus(web, {
      conditions: [{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }],
    });
    await fleet.resume();
    expect(conditionOf(await fleet.reaches(ns, 'Degraded', 'Stalled')).status).toBe('True');
  });

  it('follows healthChecks, also when only they change', async () => {
    const ns = await fleet.scratch();
    const database = object('db.example.com/v1', 'Database', 'main', {}, ns);
    const manifests = [crd('db.example.com', 'Database'), database];
    await fleet.deliver(ns, manifests);
    await fleet.reaches(ns, 'Ready', 'Ready');
    const healthChecks = [
      {
        group: 'db.example.com',
        kind: 'Database',
        healthy: "self.status.phase == 'Up'",
        failed: "self.status.phase == 'Lost'",
      },
    ];
    expect(conditionOf(await fleet.deliver(ns, manifests, { healthChecks }), 'Available').status).toBe('False');
    await fleet.target.patch(database, { status: { phase: 'Up' } });
    await fleet.reaches(ns, 'Ready', 'Ready');
    await fleet.target.patch(database, { status: { phase: 'Lost' } });
    await fleet.reaches(ns, 'Degraded', 'Available');
  });
});

describe('rule 9', () => {
  const autoscaler = (ns: string) =>
    object(
      'autoscaling/v2',
      'HorizontalPodAutoscaler',
      'web',
      { spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } } },
      ns,
    );
  const scale = (ns: string, replicas: number) =>
    fleet.target.patch(deployment(ns, 'web'), { spec: { replicas } }, 'kube-controller-manager', 'scale');
  const specOf = async (ns: string) => (await fleet.target.get(deployment(ns, 'web'))).spec;

  it.each(['in the Bundle', 'made by someone else'])(
    'leaves replicas to an autoscaler %s, until it goes',
    async (whose) => {
      const ns = await fleet.scratch();
      const own = whose === 'in the Bundle' ? [autoscaler(ns)] : [];
      if (own.length === 0) await fleet.target.apply(autoscaler(ns));
      await fleet.deliver(ns, [deployment(ns, 'web'), ...own]);
      await expectQuiet(() => scale(ns, 5));
      await fleet.deliver(ns, [deployment(ns, 'web', {}, { image: 'app:2' }), ...own]);
      expect(await specOf(ns)).toMatchObject({ replicas: 5, template: { spec: { containers: [{ image: 'app:2' }] } } });
      await expectQuiet(() => scale(ns, 6));
      if (own.length === 0) await fleet.target.delete(autoscaler(ns));
      await fleet.deliver(ns, [deployment(ns, 'web', {}, { image: 'app:3' })]);
      // The Bundle's autoscaler is pruned only once the revision is healthy.
      await fleet.target.makeAvailable(deployment(ns, 'web'));
      await expect.poll(async () => (await specOf(ns)).replicas).toBe(1);
    },
  );

  it('does not scale to one when a manifest gives its replicas up to a new autoscaler', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [deployment(ns, 'web', { replicas: 4 })]);
    for (const image of ['app:1', 'app:2']) {
      await fleet.deliver(ns, [deployment(ns, 'web', { replicas: undefined }, { image }), autoscaler(ns)]);
      expect((await specOf(ns)).replicas).toBe(4);
    }
  });

  it('sets ignored fields at creation, and then leaves them to others', async () => {
    const ns = await fleet.scratch();
    const web = (args: string[]) =>
      annotated(deployment(ns, 'web', { replicas: 2 }, { args }), {
        'ignore-fields': '/spec/replicas,/spec/template/spec/containers/0/image',
      });
    await fleet.deliver(ns, [web(['1'])]);
    expect((await specOf(ns)).replicas).toBe(2);
    const image = {
      spec: { replicas: 7, template: { spec: { containers: [{ name: 'main', image: 'app:theirs' }] } } },
    };
    await expectQuiet(() => fleet.target.apply(object('apps/v1', 'Deployment', 'web', image, ns), 'image-updater'));
    await fleet.deliver(ns, [web(['2'])]);
    expect(await specOf(ns)).toMatchObject({
      replicas: 7,
      template: { spec: { containers: [{ image: 'app:theirs', args: ['2'] }] } },
    });
  });

  it('leaves a rotated password that is ignored under stringData', async () => {
    const ns = await fleet.scratch();
    const login = (user: string) =>
      annotated(secret(ns, 's', { user, password: 'initial' }), { 'ignore-fields': '/stringData/password' });
    await fleet.deliver(ns, [login('a')]);
    await fleet.target.patch(login(''), { stringData: { password: 'rotated' } });
    await fleet.deliver(ns, [login('b')]);
    expect((await fleet.target.get(login(''))).data).toEqual({ user: btoa('b'), password: btoa('rotated') });
  });

  it('leaves the rules of an aggregated role to its controller', async () => {
    const ns = await fleet.scratch();
    const role = (labels: Any) =>
      clusterRole(ns, {
        metadata: { labels },
        rules: [],
        aggregationRule: { clusterRoleSelectors: [{ matchLabels: { into: ns } }] },
      });
    await fleet.deliver(ns, [role({ n: '1' })]);
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    await expectQuiet(async () => {
      await fleet.target.apply(clusterRole(`${ns}-part`, { metadata: { labels: { into: ns } }, rules }));
      await until('aggregation', async () => (await fleet.target.get(role({}))).rules?.length);
    });
    await fleet.deliver(ns, [role({ n: '2' })]);
    expect((await fleet.target.get(role({}))).rules).toEqual(rules);
  });

  it.each([
    ['no', undefined],
    ['a placeholder', 'Cg=='],
    ['its own', btoa('shipped')],
  ])('leaves an injected CA bundle where the manifest has %s one', async (_, shipped) => {
    const ns = await fleet.scratch();
    const hook = (caBundle: string | undefined, timeoutSeconds = 5) =>
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', ns, {
        webhooks: [
          {
            name: 'idle.example.com',
            admissionReviewVersions: ['v1'],
            sideEffects: 'None',
            timeoutSeconds,
            clientConfig: { url: 'https://127.0.0.1:1/', caBundle },
          },
        ],
      });
    await fleet.deliver(ns, [hook(shipped)]);
    await expectQuiet(() => fleet.target.apply(hook(btoa('injected')), 'cert-manager-cainjector'));
    await fleet.deliver(ns, [hook(shipped, 6)]);
    expect((await fleet.target.get(hook(''))).webhooks[0]).toMatchObject({
      timeoutSeconds: 6,
      clientConfig: { caBundle: btoa('injected') },
    });
  });

  it('takes a Job that has cleaned itself up for finished, and runs it again only when its manifest changes', async () => {
    const ns = await fleet.scratch();
    const once = (image: string) => job(ns, 'once', image, { ttlSecondsAfterFinished: 3600 });
    await fleet.deliver(ns, [once('app:1')]);
    await fleet.target.setStatus(once(''), completedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
    await expectQuiet(() => fleet.target.delete(once('')));
    expect(conditionOf(await fleet.deliver(ns, [once('app:1'), clusterRole(ns)]), 'Ready').status).toBe('True');
    expect(await fleet.target.get(once(''))).toBeUndefined();
    await fleet.deliver(ns, [once('app:2'), clusterRole(ns)]);
    expect(await fleet.target.get(once(''))).toBeDefined();
  });
});
