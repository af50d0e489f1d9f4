import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  ANY_DROP,
  bundle,
  configMap,
  crd,
  deployment,
  namespace,
  object,
  secret,
  targetCluster,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet();
const onA = { clusterNames: ['a'] };
const yamlOf = (...objects: unknown[]) => objects.map((one) => JSON.stringify(one)).join('\n---\n');

describe('delivery', () => {
  it('applies a namespace, a CRD and its instance in one go, and is then quiet, also across a restart', async () => {
    const widget = object('one.example.com/v1', 'Widget', 'w', { spec: { size: 3 } }, 'fresh');
    const found = await fleet.deliver('first', [
      widget,
      configMap('fresh', 'c'),
      crd('one.example.com', 'Widget'),
      namespace('fresh'),
    ]);
    expect(found.status).toMatchObject({ revision: 1, clusters: { selected: 1, applied: 1 } });
    expect((await fleet.target.get(widget)).spec).toEqual({ size: 3 });
    expect(fleet.events.filter((event) => event.type === 'pass' && event.status === 'False')).toEqual([]);
    await fleet.reaches('first', 'Ready', 'Ready');
    await fleet.settled();
    expect(await fleet.activity(() => fleet.restart())).toEqual([]);
  });

  it('reads Secrets, compressed keys and ConfigMaps, and follows an edit to each', async () => {
    const ns = await fleet.scratch();
    const packed = (value: string) => gzipSync(yamlOf(configMap(ns, 'packed', { value }))).toString('base64');
    const source = object('v1', 'Secret', ns, { data: { 'all.yaml.gz': packed('1') } }, 'kubeferry');
    const extras = configMap('kubeferry', ns, { 'a.yaml': yamlOf(configMap(ns, 'plain', { value: '1' })) });
    await fleet.hub.apply(source);
    await fleet.hub.apply(extras);
    await fleet.hub.apply(
      bundle(ns, { sources: [{ secretRef: { name: ns } }, { configMapRef: { name: ns } }], targets: onA }),
    );
    await fleet.reaches(ns, 'Applied');
    await fleet.hub.patch(source, { data: { 'all.yaml.gz': packed('2') } });
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
    await fleet.pause();
    await fleet.hub.patch(extras, { data: { 'a.yaml': yamlOf(configMap(ns, 'plain', { value: '3' })) } });
    await fleet.resume();
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 3);
    expect((await fleet.target.get(configMap(ns, 'packed'))).data).toEqual({ value: '2' });
    expect((await fleet.target.get(configMap(ns, 'plain'))).data).toEqual({ value: '3' });
  });

  it('spends no request on an unchanged object, and one guarded write on a changed one', async () => {
    const ns = await fleet.scratch();
    const many = (value: string) =>
      Array.from({ length: 40 }, (_, n) => [
        configMap(ns, `c${n}`, { value: n === 7 ? value : 'same' }),
        deployment(ns, `d${n}`),
      ]).flat();
    await fleet.deliver(ns, many('old'));
    await fleet.settled();
    fleet.target.proxy.requests.length = 0;
    await fleet.deliver(ns, many('new'));
    await fleet.settled();
    const own = fleet.target.proxy.requests.filter(({ path }) => new RegExp(`/namespaces/${ns}/\\w+/`).test(path));
    expect(own.map(({ method, path }) => `${method} ${path}`)).toEqual([
      `PATCH /api/v1/namespaces/${ns}/configmaps/c7`,
    ]);
    expect(JSON.parse(own[0]!.body).metadata).toMatchObject({
      uid: expect.any(String),
      resourceVersion: expect.any(String),
    });
  });

  it.each([
    ['an edited value', (ns: string) => fleet.target.patch(configMap(ns, 'c'), { data: { key: 'edited' } })],
    [
      'a value overwritten under our own manager name',
      (ns: string) => fleet.target.apply(configMap(ns, 'c', { key: 'x' }), 'kubeferry'),
    ],
    ['a deleted object', (ns: string) => fleet.target.delete(configMap(ns, 'c'))],
    [
      'stripped marks',
      (ns: string) =>
        fleet.target.patch(configMap(ns, 'c'), { metadata: { labels: null, annotations: null }, data: { key: 'x' } }),
    ],
    ['a scale', (ns: string) => fleet.target.patch(deployment(ns, 'd'), { spec: { replicas: 9 } })],
    ['an edited Secret', (ns: string) => fleet.target.patch(secret(ns, 's', {}), { stringData: { key: 'x' } })],
    [
      'a reordered env list',
      async (ns: string) => {
        const live = await fleet.target.get(deployment(ns, 'd'));
        live.spec.template.spec.containers[0].env.reverse();
        await fleet.target.patch(live, { spec: live.spec });
      },
    ],
  ])('repairs %s', async (_, drift) => {
    const ns = await fleet.scratch();
    const env = [
      { name: 'A', value: '1' },
      { name: 'B', value: '2' },
    ];
    await fleet.deliver(ns, [configMap(ns, 'c'), deployment(ns, 'd', {}, { env }), secret(ns, 's', { key: 'value' })]);
    await drift(ns);
    await until('the repair', () =>
      fleet.events.some((event) => event.type === 'object' && event.bundle === ns && event.action === 'repaired'),
    );
    expect((await fleet.target.get(configMap(ns, 'c'))).data).toEqual({ key: 'value' });
    expect((await fleet.target.get(secret(ns, 's', {}))).data).toEqual({ key: btoa('value') });
    expect((await fleet.target.get(deployment(ns, 'd'))).spec).toMatchObject({
      replicas: 1,
      template: { spec: { containers: [{ env }] } },
    });
  });

  it('repairs what drifted while nothing watched, and leaves a foreign label alone', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'c'), configMap(ns, 'other')]);
    await fleet.settled();
    expect(
      await fleet.activity(() => fleet.target.patch(configMap(ns, 'other'), { metadata: { labels: { team: 'x' } } })),
    ).toEqual([]);
    await fleet.pause();
    await fleet.target.delete(configMap(ns, 'c'));
    await fleet.resume();
    await until('the repair', () => fleet.target.get(configMap(ns, 'c')));
  });

  it('reports each bad manifest with its identity and the cause, and applies the rest', async () => {
    const ns = await fleet.scratch();
    const failures = await fleet.fails(ns, [
      deployment(ns, 'negative', { replicas: -1 }),
      deployment(ns, 'typo', { replica: 1 }),
      object('later.example.com/v1', 'Gadget', 'g', {}, ns),
      configMap('nowhere', 'lost'),
      configMap(ns, 'good'),
    ]);
    expect(failures).toMatchObject([
      {
        cluster: 'a',
        kind: 'Deployment',
        namespace: ns,
        name: 'negative',
        reason: 'Invalid',
        message: expect.stringContaining('spec.replicas'),
      },
      { name: 'typo', reason: 'Invalid', message: expect.stringContaining('.spec.replica') },
      { name: 'g', reason: 'KindNotServed' },
      { name: 'lost', reason: 'NamespaceMissing' },
    ]);
    expect(await fleet.target.get(configMap(ns, 'good'))).toBeDefined();
    expect(conditionOf(await fleet.bundle(ns), 'Stalled').status).toBe('True');
    await fleet.target.apply(crd('later.example.com', 'Gadget'));
    await fleet.when(ns, ({ status }) => status.failures.length === 3);
    await fleet.deliver(ns, [configMap(ns, 'good')]);
  });

  it('says Unknown for a cluster that does not answer, holds up no other, and follows its new credentials', async () => {
    const ns = await fleet.scratch();
    await fleet.join('dead', fleet.target.proxy.kubeconfig.replace(fleet.target.proxy.url, 'https://127.0.0.1:1'));
    await fleet.put(ns, [configMap(ns, '{{ferry cluster.name }}')], { targets: { clusterNames: ['a', 'dead'] } });
    const found = await fleet.reaches(ns, 'ClusterUnreachable');
    expect(conditionOf(found).status).toBe('Unknown');
    expect(found.status.clusters).toMatchObject({ selected: 2, applied: 1, unreachable: 1, failed: 0 });
    await expect
      .poll(async () => conditionOf(await fleet.hub.get(targetCluster('dead')), 'Reachable'))
      .toMatchObject({ status: 'False', reason: 'Connection' });
    await fleet.join('dead', fleet.target.proxy.kubeconfig, {}, { stateNamespace: 'dead' });
    await fleet.reaches(ns, 'Applied');
    expect(await fleet.target.get(configMap(ns, 'dead'))).toBeDefined();
    await fleet.hub.delete(targetCluster('dead'));
    expect(conditionOf(await fleet.reaches(ns, 'Pending')).message).toBe('cluster dead is not registered');
  });

  it('keeps to its backoff for a failing create, a refused adoption and a held object whose status is busy', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(configMap(ns, 'theirs', { key: 'theirs' }));
    await fleet.deliver(ns, [deployment(ns, 'held'), configMap(ns, 'good')]);
    const bad = ['held', 'new'].map((name) => deployment(ns, name, { replicas: -1 }));
    await fleet.fails(ns, [...bad, configMap(ns, 'good'), configMap(ns, 'theirs')]);
    let collisionCount = 0;
    await until('two retries', async () => {
      await fleet.target.setStatus(deployment(ns, 'held'), { collisionCount: ++collisionCount });
      return (await fleet.delivery(ns)).status.retry.attempt > 2;
    });
    expect(fleet.messages.filter((body) => body.includes(`"${ns}"`) && body.includes('drift'))).toEqual([]);
  });

  it('tells in status of a hub that refuses to store a revision, and of manifests of any odd shape', async () => {
    const ns = await fleet.scratch();
    const full = { status: 403, body: { kind: 'Status', message: 'exceeded quota' } };
    fleet.hub.proxy.intercept(({ method, path }) =>
      method === 'POST' && path.endsWith('/secrets') ? full : undefined,
    );
    const odd = [
      object('autoscaling/v2', 'HorizontalPodAutoscaler', 'h', { spec: { scaleTargetRef: { apiVersion: 1 } } }, ns),
      crd('odd.example.com', 'Odd', { version: 'a/b' }),
    ];
    await fleet.put(ns, [...odd, configMap(ns, 'good')]);
    expect(conditionOf(await fleet.reaches(ns, 'SourceError')).message).toContain('exceeded quota');
    fleet.hub.proxy.intercept();
    expect((await fleet.reaches(ns, 'ManifestsFailed')).status.failures).toHaveLength(2);
  });

  it('follows a selector as clusters are relabelled', async () => {
    const ns = await fleet.scratch();
    await fleet.put(ns, [configMap(undefined, 'c')], {
      targets: { clusterSelector: { matchLabels: { env: ns } }, namespace: ns },
    });
    await fleet.reaches(ns, 'NoClusters');
    await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { env: ns } } });
    await fleet.reaches(ns, 'Applied');
    expect(await fleet.target.get(configMap(ns, 'c'))).toBeDefined();
  });

  it('reads no cluster that it does not concern, and keeps odd labels out of its selector', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { env: ns } } });
    const listsFor = async (targets: unknown, reason: string) => {
      await fleet.settled();
      fleet.hub.proxy.requests.length = 0;
      await fleet.put(ns, [configMap(ns, 'c')], { targets, ...ANY_DROP });
      await fleet.reaches(ns, reason);
      const lists = fleet.hub.proxy.requests.filter(
        ({ path, isWatch }) => path.endsWith('/targetclusters') && !isWatch,
      );
      return [...new Set(lists.map(({ query }) => query.labelSelector))];
    };
    expect(await listsFor(onA, 'Applied')).toEqual([]);
    expect(await listsFor({ clusterSelector: { matchLabels: { env: ns } } }, 'Applied')).toEqual([`env=${ns}`]);
    const odd = { env: ns, 'a//b': 'c', d: 'e,!f', long: 'x'.repeat(64) };
    expect(await listsFor({ clusterSelector: { matchLabels: odd }, ...onA }, 'Applied')).toEqual([`env=${ns}`]);
    expect(await listsFor({ clusterSelector: { matchLabels: odd }, onDeselect: 'Prune' }, 'NoClusters')).toEqual([
      `env=${ns}`,
    ]);
    await until('the prune', async () => !(await fleet.target.get(configMap(ns, 'c'))));
  });

  it('sums up status without reading the sources, and still follows an edit made meanwhile', async () => {
    const ns = await fleet.scratch();
    const source = (value: string) =>
      configMap('kubeferry', ns, { 'a.yaml': yamlOf(deployment(ns, 'web'), configMap(ns, 'c', { value })) });
    await fleet.hub.apply(source('1'));
    await fleet.hub.apply(bundle(ns, { sources: [{ configMapRef: { name: ns } }], targets: onA }));
    await fleet.reaches(ns, 'Applied');
    await fleet.settled();
    fleet.hub.proxy.requests.length = 0;
    let readsBeforeEdit: unknown[] | undefined;
    fleet.hub.proxy.intercept(async ({ path }) => {
      if (readsBeforeEdit || !path.endsWith(`/bundles/${ns}/status`)) return;
      readsBeforeEdit = fleet.hub.proxy.requests.filter((request) => request.path.endsWith(`/configmaps/${ns}`));
      await fleet.hub.apply(source('2'));
    });
    await fleet.target.makeAvailable(deployment(ns, 'web'));
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
    expect(readsBeforeEdit).toEqual([]);
    expect((await fleet.target.get(configMap(ns, 'c'))).data).toEqual({ value: '2' });
  });

  it('takes the deletion of a source that a new spec has replaced for neither an error nor a change', async () => {
    const ns = await fleet.scratch();
    const source = (value: string) =>
      configMap('kubeferry', `${ns}-${value}`, { 'a.yaml': yamlOf(configMap(ns, 'c', { value })) });
    const use = async (value: string) => {
      await fleet.hub.apply(source(value));
      await fleet.hub.apply(bundle(ns, { sources: [{ configMapRef: { name: `${ns}-${value}` } }], targets: onA }));
    };
    await use('1');
    await fleet.reaches(ns, 'Applied');
    await fleet.settled();
    fleet.hub.proxy.requests.length = 0;
    fleet.hub.proxy.intercept(async ({ path }) => {
      if (!path.endsWith(`/configmaps/${ns}-2`)) return;
      fleet.hub.proxy.intercept();
      await fleet.hub.delete(source('1'));
    });
    await use('2');
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
    expect(await fleet.hub.get(source('1'))).toBeUndefined();
    await fleet.settled();
    const statuses = fleet.hub.proxy.requests.filter(({ path }) => path.endsWith(`/bundles/${ns}/status`));
    expect(statuses.length).toBeGreaterThan(0);
    expect(statuses.filter(({ body }) => body.includes('SourceError'))).toEqual([]);
    expect((await fleet.bundle(ns)).status).toMatchObject({ latestRevision: 2, reads: [{ name: `${ns}-2` }] });
    expect((await fleet.target.get(configMap(ns, 'c'))).data).toEqual({ value: '2' });
  });

  it('goes on beside a dead aggregated API, and retries a manifest behind a webhook that is down', async () => {
    const ns = await fleet.scratch();
    const api = object('apiregistration.k8s.io/v1', 'APIService', 'v1.dead.example.com', {
      spec: {
        group: 'dead.example.com',
        version: 'v1',
        groupPriorityMinimum: 100,
        versionPriority: 100,
        service: { namespace: ns, name: 'none' },
      },
    });
    const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] }];
    const hook = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', ns, {
      webhooks: [
        {
          name: 'down.example.com',
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          rules,
          clientConfig: { url: 'https://127.0.0.1:1/' },
        },
      ],
    });
    await fleet.target.apply(api);
    await fleet.target.apply(hook);
    await until('the webhook to bite', () =>
      fleet.target.apply(configMap(ns, `probe${Date.now()}`)).then(
        () => false,
        () => true,
      ),
    );
    await fleet.restart();
    await fleet.put(ns, [configMap(ns, 'c'), secret(ns, 's', { a: 'b' })]);
    const waiting = await fleet.when(ns, ({ status }) => status.pending);
    expect(waiting.status.pending).toMatchObject([
      { name: 'c', reason: 'Retrying', message: expect.stringContaining('down.example.com') },
    ]);
    expect(conditionOf(waiting)).toMatchObject({ status: 'Unknown' });
    expect(await fleet.target.get(secret(ns, 's', {}))).toBeDefined();
    await fleet.target.delete(hook);
    await fleet.reaches(ns, 'Applied');
    await fleet.target.delete(api);
  });

  it.each([undefined, 1])(
    'catches up without a sweep when the hub has answered from a cache that lagged, with count %s',
    async (count) => {
      const ns = await fleet.scratch();
      const clusterNames = Array.from({ length: 9 }, (_, n) => `${ns}-${n}`);
      for (const name of clusterNames)
        await fleet.join(name, fleet.target.proxy.kubeconfig, {}, { stateNamespace: name });
      const workload = deployment(ns, '{{ferry cluster.name }}');
      await fleet.deliver(ns, [workload], { targets: { clusterNames, count } });
      await fleet.settled();
      const path = '/apis/kubeferry.dev/v1alpha1/namespaces/kubeferry/deliveries';
      const stale = [{ status: 200, body: await fleet.hub.client.request('GET', path) }];
      fleet.hub.proxy.intercept((request) =>
        request.path === path && request.query.resourceVersion === '0' ? stale.pop() : undefined,
      );
      const sent = fleet.messages.length;
      await fleet.target.makeAvailable((await fleet.target.list(workload))[0]);
      await fleet.when(ns, ({ status }) => status.clusters.available === 1);
      expect([stale, fleet.messages.slice(sent).filter((body) => body.includes('sweep'))]).toEqual([[], []]);
    },
  );

  it('waits, and does not fail, while a CRD of the Bundle is slow to be established', async () => {
    const ns = await fleet.scratch();
    const group = `${ns}.example.com`;
    fleet.target.proxy.intercept(({ path }) =>
      path.startsWith(`/apis/${group}/`) ? { status: 404, body: '404 page not found' } : undefined,
    );
    await fleet.put(ns, [crd(group, 'Thing'), object(`${group}/v1`, 'Thing', 't', {}, ns)]);
    const { status } = await fleet.when(ns, (found) => found.status.pending ?? found.status.failures);
    expect([status.failures, status.pending[0].message]).toEqual([undefined, 'its CRD is not established yet']);
    fleet.target.proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });

  it('delivers to the hub itself', async () => {
    await fleet.hub.apply(
      object('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', 'hub-target', {
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
        subjects: [{ kind: 'Group', name: 'kubeferry:functions' }],
      }),
    );
    await fleet.hub.apply(targetCluster('self', { hub: true }));
    await fleet.deliver('own', [configMap(undefined, 'on-hub')], { targets: { clusterNames: ['self'] } });
    expect(await fleet.hub.get(configMap('default', 'on-hub'))).toBeDefined();
    await fleet.remove('own');
    expect(await fleet.hub.get(configMap('default', 'on-hub'))).toBeUndefined();
    expect(await fleet.hub.list(secret('kubeferry', '', {}), 'kubeferry.dev/bundle=own')).toEqual([]);
  });
});
