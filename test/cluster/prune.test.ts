import { describe, expect, it } from 'vitest';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  ANY_DROP,
  annotated,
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

const fleet = useFleet({ controllers: true });
const names = async (ns: string) =>
  (await fleet.target.list(configMap(ns, '')))
    .map(({ metadata }) => metadata.name)
    .filter((name) => name !== 'kube-root-ca.crt');
const reasons = (found: Any) =>
  Object.fromEntries((found.status.leftovers ?? []).map(({ name, reason }: Any) => [name, reason]));
const ownerOf = async (one: Any) => (await fleet.target.get(one)).metadata.annotations['kubeferry.dev/owner'];
const inventoriesOf = (name: string) =>
  fleet.target.list(secret('kubeferry-state', '', {}), `kubeferry.dev/bundle=${name}`);
const claim = (ns: string) =>
  object(
    'v1',
    'PersistentVolumeClaim',
    'data',
    { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } },
    ns,
  );

describe('pruning', () => {
  it('deletes what is dropped, in reverse order and with both preconditions, and the rest with the Bundle', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'stays'), configMap(ns, 'goes'), deployment(ns, 'web')]);
    fleet.target.proxy.requests.length = 0;
    await fleet.deliver(ns, [configMap(ns, 'stays')]);
    const deletes = fleet.target.proxy.requests.filter(({ method }) => method === 'DELETE');
    expect(deletes.map(({ path }) => path.split('/').at(-1))).toEqual(['web', 'goes']);
    for (const { body } of deletes)
      expect(Object.keys(JSON.parse(body).preconditions)).toEqual(['resourceVersion', 'uid']);
    await fleet.remove(ns);
    expect([await names(ns), await inventoriesOf(ns), await fleet.delivery(ns)]).toEqual([[], [], undefined]);
  });

  it('leaves data, what is marked to be kept and what has lost our mark, and lists the leftovers', async () => {
    const ns = await fleet.scratch();
    const kept = annotated(configMap(ns, 'kept'), { 'helm.sh/resource-policy': 'keep' });
    const data = [namespace(`${ns}-data`), crd(`${ns}.example.com`, 'Thing'), claim(ns)];
    await fleet.deliver(ns, [
      ...data,
      kept,
      configMap(ns, 'pinned'),
      configMap(ns, 'unmarked'),
      configMap(ns, 'stays'),
    ]);
    await fleet.fails(ns, [configMap(ns, 'stays'), deployment(ns, 'bad', { replicas: -1 })]);
    await fleet.target.patch(configMap(ns, 'pinned'), { metadata: { annotations: { 'kubeferry.dev/prune': 'None' } } });
    await fleet.target.patch(configMap(ns, 'unmarked'), { metadata: { annotations: null } });
    const found = await fleet.deliver(ns, [configMap(ns, 'stays')]);
    expect(reasons(found)).toEqual({
      [`${ns}-data`]: 'HoldsData',
      [`things.${ns}.example.com`]: 'HoldsData',
      data: 'HoldsData',
      kept: 'PrunePolicy',
      pinned: 'PrunePolicy',
    });
    await fleet.target.delete(kept);
    await fleet.when(ns, (now) => !reasons(now).kept);
    await fleet.remove(ns);
    expect(await names(ns)).toEqual(['pinned', 'unmarked']);
    for (const one of data) expect((await fleet.target.get(one)).metadata.deletionTimestamp).toBeUndefined();
  });

  it("prunes a Namespace that allows data loss, but never while it holds another Bundle's objects", async () => {
    const ns = await fleet.scratch();
    const [alone, shared] = [`${ns}-alone`, `${ns}-shared`].map((name) =>
      annotated(namespace(name), { 'allow-data-loss': 'true' }),
    );
    await fleet.deliver(ns, [alone, shared, configMap(`${ns}-alone`, 'c'), configMap(ns, 'stays')]);
    await fleet.deliver(`${ns}-guest`, [configMap(`${ns}-shared`, 'guest')]);
    const found = await fleet.deliver(ns, [configMap(ns, 'stays')], ANY_DROP);
    expect(reasons(found)[`${ns}-shared`]).toBe('HoldsObjects');
    expect((await fleet.target.get(shared)).metadata.deletionTimestamp).toBeUndefined();
    expect((await fleet.target.get(alone))?.status.phase ?? 'Terminating').toBe('Terminating');
  });

  it('prunes a Namespace once the prune of its contents has gone through, whatever another Bundle waits to put there', async () => {
    const ns = await fleet.scratch();
    const home = annotated(namespace(`${ns}-home`), { 'allow-data-loss': 'true' });
    await fleet.deliver(ns, [home, configMap(`${ns}-home`, 'c'), configMap(ns, 'stays')]);
    await fleet.put(`${ns}-guest`, [configMap(`${ns}-home`, 'guest')], { dependsOn: [{ bundle: 'never' }] });
    await fleet.reaches(`${ns}-guest`, 'Pending');
    const refusal = { status: 403, body: { kind: 'Status', message: 'not now' } };
    fleet.target.proxy.intercept(({ method, path }) =>
      method === 'DELETE' && path.endsWith('/c') ? refusal : undefined,
    );
    await fleet.fails(ns, [configMap(ns, 'stays')]);
    expect((await fleet.target.get(home)).status.phase).toBe('Active');
    fleet.target.proxy.intercept();
    await until('the Namespace to go', async () => (await fleet.target.get(home))?.status.phase !== 'Active');
  });

  it('creates nothing that it cannot record, and says that the inventory is refused', async () => {
    const ns = await fleet.scratch();
    const refusal = { status: 403, body: { kind: 'Status', message: 'exceeded quota' } };
    fleet.target.proxy.intercept(({ isWrite, path }) =>
      isWrite && path.includes('/kubeferry-state/') ? refusal : undefined,
    );
    await fleet.put(ns, [configMap(ns, 'c')]);
    expect(conditionOf(await fleet.reaches(ns, 'StateNotWritable', 'Stalled'), 'Stalled').message).toContain(
      'exceeded quota',
    );
    expect(await fleet.target.get(configMap(ns, 'c'))).toBeUndefined();
    fleet.target.proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });

  it('keeps a Namespace that holds an object which is still wanted', async () => {
    const ns = `${await fleet.scratch()}-own`;
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    await fleet.deliver(ns, [annotated(namespace(ns), { 'allow-data-loss': 'true' }), deployment(ns, 'web')]);
    await fleet.target.apply(
      object('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', { spec: { maxReplicas: 9, scaleTargetRef } }, ns),
    );
    await fleet.target.patch(deployment(ns, 'web'), { spec: { replicas: 5 } });
    expect(reasons(await fleet.deliver(ns, [deployment(ns, 'web')]))).toEqual({ [ns]: 'HoldsObjects' });
  });

  it('honours a prune policy of None that comes with the change itself', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a'), configMap(ns, 'b')]);
    await fleet.deliver(ns, [configMap(ns, 'a')], { policy: { prune: 'None' } });
    expect(await names(ns)).toEqual(['a', 'b']);
  });

  it('leaves an object whose manifest is now marked to be skipped, and says so', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a'), configMap(ns, 'b')]);
    const skipped = annotated(configMap(ns, 'b'), { 'kustomize.toolkit.fluxcd.io/reconcile': 'disabled' });
    const found = await fleet.deliver(ns, [
      configMap(ns, 'a'),
      skipped,
      annotated(configMap(ns, 'test'), { 'helm.sh/hook': 'test' }),
    ]);
    expect(found.status.warnings).toEqual([
      expect.stringContaining(`${ns}/b is never applied`),
      expect.stringContaining(`${ns}/test is never applied`),
    ]);
    expect(await names(ns)).toEqual(['a', 'b']);
  });

  it('keeps an absent object absent, but not one of another Bundle', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(configMap(ns, 'banned'));
    await fleet.deliver(ns, [annotated(configMap(ns, 'banned'), { absent: 'true' })]);
    expect(await names(ns)).toEqual([]);
    await fleet.target.apply(configMap(ns, 'banned'));
    await expect.poll(() => names(ns)).toEqual([]);
    await fleet.deliver(`${ns}-other`, [configMap(ns, 'theirs')]);
    expect(await fleet.fails(ns, [annotated(configMap(ns, 'theirs'), { absent: 'true' })])).toMatchObject([
      { reason: 'OwnedByOther' },
    ]);
  });

  it('rebuilds a lost inventory from the marks, passes over children that inherited them, and prunes nothing', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'stays'), deployment(ns, 'goes')]);
    const { labels, annotations } = (await fleet.target.get(configMap(ns, 'stays'))).metadata;
    await fleet.target.apply(
      object('v1', 'ConfigMap', 'child', { metadata: { labels, annotations } }, ns),
      'some-operator',
    );
    await fleet.target.delete({ ...(await inventoriesOf(ns))[0] });
    await expect.poll(() => inventoriesOf(ns)).toHaveLength(1);
    await fleet.fails(ns, [configMap(ns, 'stays'), configMap(ns, 'bad', { 'no spaces': '' })]);
    await fleet.target.delete((await inventoriesOf(ns))[0]);
    await expect.poll(() => inventoriesOf(ns)).toHaveLength(1);
    expect(reasons(await fleet.deliver(ns, [configMap(ns, 'stays')]))).toEqual({ goes: 'InventoryRebuilt' });
    expect(await fleet.target.get(deployment(ns, 'goes'))).toBeDefined();
    expect(await names(ns)).toEqual(['child', 'stays']);
  });

  it.each([
    ['Orphan', ['c']],
    ['Prune', []],
  ])('with onDeselect %s, a cluster that stops matching keeps %j', async (onDeselect, left) => {
    const ns = await fleet.scratch();
    await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { env: ns } } });
    await fleet.deliver(ns, [configMap(ns, 'c')], {
      targets: { clusterSelector: { matchLabels: { env: ns } }, onDeselect },
      ...ANY_DROP,
    });
    await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { env: null } } });
    await until('the Delivery to go', async () => !(await fleet.delivery(ns)));
    expect(await names(ns)).toEqual(left);
  });

  it('never prunes what was orphaned, even under a new Bundle of the same name', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a'), configMap(ns, 'b')]);
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await fleet.remove(ns);
    expect(reasons(await fleet.deliver(ns, [configMap(ns, 'a')]))).toEqual({ b: 'Orphaned' });
    await fleet.remove(ns);
    expect(await names(ns)).toEqual(['b']);
  });

  it('holds the deletion of a Bundle whose cluster is unreachable, says why, and lets it be orphaned', async () => {
    const ns = await fleet.scratch();
    await fleet.join(ns, fleet.target.proxy.kubeconfig, {}, { stateNamespace: ns });
    await fleet.deliver(ns, [configMap(ns, 'c')], { targets: { clusterNames: [ns] } });
    await fleet.join(
      ns,
      fleet.target.proxy.kubeconfig.replace(fleet.target.proxy.url, 'https://127.0.0.1:1'),
      {},
      { stateNamespace: ns },
    );
    await fleet.hub.delete(bundle(ns));
    expect(conditionOf(await fleet.reaches(ns, 'ClusterUnreachable')).message).toMatch(
      /deletion waits for 1 cluster.*refused.*--orphan/,
    );
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await until('the Bundle to go', async () => !(await fleet.bundle(ns)));
    expect(await names(ns)).toEqual(['c']);
    await fleet.hub.delete(targetCluster(ns));
  });
});

describe('two Bundles and one object', () => {
  it('gives it one owner in each of 50 races', async () => {
    const ns = await fleet.scratch();
    const wanted = (by: string) => Array.from({ length: 50 }, (_, n) => configMap(ns, `c${n}`, { [by]: 'mine' }));
    const bundles = [`${ns}-x`, `${ns}-y`];
    // Both have seen all fifty absent before either may create one.
    const arrived = new Set<string>();
    const gate = Promise.withResolvers<undefined>();
    fleet.target.proxy.intercept(({ method, body }) => {
      if (method !== 'PATCH') return undefined;
      if (arrived.add(bundles.find((name) => body.includes(name))!).size === 2) gate.resolve(undefined);
      return gate.promise;
    });
    await Promise.all(bundles.map((name) => fleet.put(name, wanted(name))));
    const found = await Promise.all(
      bundles.map((name) =>
        fleet.when(name, (one) => ['Applied', 'ManifestsFailed'].includes(conditionOf(one).reason)),
      ),
    );
    const losses = found.flatMap(({ metadata, status }) =>
      (status.failures ?? []).map(({ name, reason }: Any) => `${name} ${metadata.name} ${reason}`),
    );
    const live = await fleet.target.list(configMap(ns, ''), 'kubeferry.dev/cluster');
    const expected = live.map(({ metadata, data }) => {
      const owner = bundles.find((name) => metadata.annotations['kubeferry.dev/owner'].includes(name))!;
      expect(data).toEqual({ [owner]: 'mine' });
      return `${metadata.name} ${bundles.find((name) => name !== owner)} OwnedByOther`;
    });
    expect(losses.sort()).toEqual(expected.sort());
    expect(losses).toHaveLength(50);
  });

  it.each(['is waiting for it', 'has not had a pass yet', 'has only had its source edited'])(
    'hands it over with its uid to a Bundle that %s',
    async (how) => {
      const ns = await fleet.scratch();
      const [moving, heir] = [configMap(ns, 'moving'), `${ns}-heir`];
      const source = (...objects: Any[]) =>
        configMap('kubeferry', heir, { 'all.json': objects.map((one) => JSON.stringify(one)).join('\n') });
      await fleet.deliver(ns, [moving, configMap(ns, 'stays')]);
      const uid = await fleet.target.uid(moving);
      await fleet.hub.apply(source(configMap(ns, 'own')));
      await fleet.deliver(heir, [], { sources: [{ configMapRef: { name: heir } }], ...ANY_DROP });
      // Place does not get to the heir until the old owner has let go.
      const isHeld = how !== 'is waiting for it';
      const gate = Promise.withResolvers<undefined>();
      if (isHeld)
        fleet.hub.proxy.intercept(({ path }) => (path.endsWith(`/bundles/${heir}`) ? gate.promise : undefined));
      if (how === 'has not had a pass yet') await fleet.put(heir, [moving], ANY_DROP);
      else await fleet.hub.apply(source(moving));
      if (!isHeld)
        expect((await fleet.reaches(heir, 'ManifestsFailed')).status.failures).toMatchObject([
          { reason: 'OwnedByOther', message: expect.stringContaining(`belongs to kubeferry/${ns}:`) },
        ]);
      await fleet.deliver(ns, [configMap(ns, 'stays')]);
      gate.resolve(undefined);
      await fleet.when(heir, ({ status }) => status.lastAppliedRevision === 2);
      expect([await fleet.target.uid(moving), await ownerOf(moving)]).toEqual([uid, `v1 kubeferry/${heir}/a created`]);
      await fleet.remove(heir);
      expect(await names(ns)).toEqual(['stays']);
    },
  );

  it('keeps an object for the Bundle that wants it back just as another takes it', async () => {
    const ns = await fleet.scratch();
    const [ours, theirs] = ['ours', 'theirs'].map((by) => configMap(ns, 'c', { by }));
    await fleet.deliver(ns, [ours]);
    await fleet.fails(ns, [configMap(ns, 'bad', { 'no spaces': '' })], ANY_DROP);
    const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
    fleet.target.proxy.intercept(async ({ isWrite, path, body }) => {
      if (!isWrite || !path.endsWith('/c') || !body.includes('theirs')) return;
      arrived.resolve();
      await released.promise;
    });
    await fleet.put(`${ns}-heir`, [theirs]);
    await arrived.promise;
    await fleet.deliver(ns, [ours]);
    released.resolve();
    expect((await fleet.reaches(`${ns}-heir`, 'ManifestsFailed')).status.failures).toMatchObject([
      { reason: 'OwnedByOther' },
    ]);
    expect((await fleet.target.get(ours)).data).toEqual(ours.data);
  });

  it('names the cause when the two are one Bundle on an API server that has two names', async () => {
    const ns = await fleet.scratch();
    await fleet.join(ns, fleet.target.proxy.kubeconfig, {}, { stateNamespace: ns });
    expect(await fleet.fails(ns, [configMap(ns, 'c')], { targets: { clusterNames: ['a', ns] } })).toMatchObject([
      { reason: 'OwnedByOther', message: expect.stringContaining('joined under two names') },
    ]);
  });

  it('prunes an object that is handed over just as its heir loses interest', async () => {
    const ns = await fleet.scratch();
    const [moving, stays, own] = ['moving', 'stays', 'own'].map((name) => configMap(ns, name));
    await fleet.deliver(ns, [moving, stays]);
    await fleet.put(`${ns}-heir`, [annotated(moving, { 'depends-on': '[{"bundle":"never"}]' }), own]);
    await fleet.reaches(`${ns}-heir`, 'Pending');
    const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
    fleet.target.proxy.intercept(async ({ method, path }) => {
      if (method !== 'PATCH' || !path.endsWith('/moving')) return;
      arrived.resolve();
      await released.promise;
    });
    await fleet.put(ns, [stays]);
    await arrived.promise;
    await fleet.deliver(`${ns}-heir`, [own]);
    released.resolve();
    await expect.poll(() => fleet.target.get(moving)).toBeUndefined();
  });

  it.each(['wants', 'has given up on'])(
    'ends a removal, and keeps a Namespace with an object that another Bundle %s',
    async (stance) => {
      const ns = `${await fleet.scratch()}-home`;
      const [home, inside] = [annotated(namespace(ns), { 'allow-data-loss': 'true' }), configMap(ns, 'inside')];
      await fleet.deliver(ns, stance === 'wants' ? [home, inside] : [home]);
      if (stance !== 'wants') await fleet.deliver(`${ns}-guest`, [inside]);
      await fleet.fails(
        `${ns}-guest`,
        [stance === 'wants' ? inside : configMap(ns, 'bad', { 'no spaces': '' })],
        ANY_DROP,
      );
      await fleet.remove(ns);
      expect((await fleet.target.get(home)).status.phase).toBe('Active');
      expect(await fleet.target.get(inside)).toBeDefined();
    },
  );

  it('lets two Bundles swap their objects', async () => {
    const ns = await fleet.scratch();
    const [x, y] = [configMap(ns, 'x'), configMap(ns, 'y')];
    await Promise.all([fleet.deliver(`${ns}-1`, [x]), fleet.deliver(`${ns}-2`, [y])]);
    const uids = [await fleet.target.uid(x), await fleet.target.uid(y)];
    await fleet.pause();
    await Promise.all([fleet.put(`${ns}-1`, [y]), fleet.put(`${ns}-2`, [x])]);
    await fleet.resume();
    await Promise.all([fleet.reaches(`${ns}-1`, 'Applied'), fleet.reaches(`${ns}-2`, 'Applied')]);
    expect([await fleet.target.uid(x), await fleet.target.uid(y)]).toEqual(uids);
  });
});
