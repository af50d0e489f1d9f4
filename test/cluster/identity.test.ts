import { afterEach, describe, expect, it } from 'vitest';
import { compress } from '../../lib/blobs/blobs.ts';
import { joinCluster } from '../../lib/operations/clusters/join.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf, type Proxied } from '../support/fleet.ts';
import {
  annotated,
  binding,
  bundle,
  completedJobStatus,
  configMap,
  crd,
  job,
  namespace,
  secret,
  targetCluster,
} from '../support/objects.ts';
import { refusal } from '../support/proxy.ts';
import { useFleet } from '../support/use-fleet.ts';

const IDENTITY = 'kubeferry.dev/identity';
const fleet = useFleet({ targets: ['a', 'b'] });
const a = () => fleet.targets.a!;
const b = () => fleet.targets.b!;

/** Joins a name as kubectl would. Each test has its own state namespace, and so its own clusters. */
const join = (ns: string, name: string, kubeconfig = a().proxy.kubeconfig) =>
  fleet.join(`${ns}-${name}`, kubeconfig, { test: ns }, { stateNamespace: ns });
const leave = (ns: string, name: string) => fleet.hub.delete(targetCluster(`${ns}-${name}`));
const everywhere = (ns: string) => ({ targets: { clusterSelector: { matchLabels: { test: ns } } } });
const markOf = async (on: Proxied, one: Any) => (await on.get(one))?.metadata.annotations?.['kubeferry.dev/owner'];
const inventories = (on: Proxied, ns: string, more = '') =>
  on.list(secret(ns, '', {}), `kubeferry.dev/holds=inventory${more}`);
const reachable = (name: string, reason: string) =>
  until(`${name} to be ${reason}`, async () => {
    const condition = conditionOf(await fleet.hub.get(targetCluster(name)), 'Reachable');
    return condition?.reason === reason && condition;
  });
const appliedOn = (ns: string, count: number, name = ns) =>
  fleet.when(name, (found) => conditionOf(found).reason === 'Applied' && found.status.clusters.applied === count);

/** What a backup tool creates from an object. */
function backupOf({ metadata: { name, namespace, labels, annotations }, status, ...content }: Any): Any {
  return { ...content, metadata: { name, namespace, labels, annotations } };
}

afterEach(async () => {
  for (const cluster of await fleet.hub.list(targetCluster(''), 'test')) await fleet.hub.delete(cluster);
});

describe('a cluster under a new name', () => {
  it('keeps its objects, their marks and their pruning, also of what was dropped in between', async () => {
    const ns = await fleet.scratch();
    const [stays, theirs, kept] = ['stays', 'theirs', 'kept'].map((name) => configMap(ns, name));
    const createOnly = annotated(configMap(ns, 'once'), { update: 'CreateOnly', prune: 'IfCreated' });
    const [admin, migrate] = [
      binding(undefined, ns, 'cluster-admin'),
      job(ns, 'j', 'x', { ttlSecondsAfterFinished: 1 }),
    ];
    const lasting = [stays, theirs, createOnly, migrate];
    await a().apply(theirs);
    await join(ns, 'old');
    await fleet.deliver(ns, [...lasting, admin, annotated(kept, { prune: 'None' })], everywhere(ns));
    await a().setStatus(migrate, completedJobStatus());
    await fleet.deliver(ns, [...lasting, admin], everywhere(ns));
    await fleet.reaches(ns, 'Ready', 'Ready');
    await a().delete(migrate);
    const uid = await a().uid(stays);

    await leave(ns, 'old');
    await fleet.put(ns, lasting, everywhere(ns));
    await fleet.reaches(ns, 'NoClusters');
    await join(ns, 'new');
    const { status } = await fleet.reaches(ns, 'Ready', 'Ready');
    expect(status.leftovers).toMatchObject([{ name: 'kept', reason: 'PrunePolicy' }]);
    expect([await a().get(admin), await a().get(migrate), await a().uid(stays)]).toEqual([undefined, undefined, uid]);
    expect(await Promise.all([stays, createOnly, theirs].map((one) => markOf(a(), one)))).toEqual(
      ['created', 'created', 'adopted'].map((origin) => `v1 kubeferry/${ns}/${ns}-new ${origin}`),
    );
    expect(await inventories(a(), ns)).toHaveLength(1);
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);

    await fleet.remove(ns);
    const left = await a().list(configMap(ns, ''));
    expect([left.map(({ metadata }) => metadata.name), await inventories(a(), ns)]).toEqual([['kept', 'theirs'], []]);
  });

  it('waits for a dropped object whose mark cannot be changed, and then prunes it', async () => {
    const ns = await fleet.scratch();
    const [first, second] = [configMap(ns, 'first'), configMap(ns, 'second')];
    const rest = ['x', 'y', 'z'].map((name) => configMap(ns, name));
    await join(ns, 'old');
    await fleet.deliver(ns, [first, ...rest], everywhere(ns));
    await leave(ns, 'old');
    await fleet.put(ns, [second, ...rest], everywhere(ns));
    await fleet.reaches(ns, 'NoClusters');
    a().proxy.intercept(({ isWrite, path }) =>
      isWrite && path.endsWith('/first') ? refusal(500, 'InternalError', 'failed calling webhook') : undefined,
    );
    await join(ns, 'new');
    await fleet.when(ns, ({ status }) => JSON.stringify(status).includes('failed calling webhook'));
    a().proxy.intercept();
    await until('the prune', async () => !(await a().get(first)));
  });
});

describe('a second name', () => {
  it("gets nothing, even as a copy of the first one's YAML, and takes over once the first has left", async () => {
    const ns = await fleet.scratch();
    const named = configMap(ns, '{{ferry cluster.name }}');
    await join(ns, 'z');
    await fleet.deliver(ns, [named, binding(ns, 'stays', 'view')], everywhere(ns));
    const copy = backupOf(await fleet.hub.get(targetCluster(`${ns}-z`)));
    await fleet.hub.apply({ ...copy, metadata: { ...copy.metadata, name: `${ns}-a` } });
    expect((await reachable(`${ns}-a`, 'DuplicateCluster')).message).toContain(`already joined as ${ns}-z`);
    expect(conditionOf(await fleet.reaches(ns, 'ClusterUnreachable')).message).toContain('already joined');
    const names = async () => (await a().list(named)).map(({ metadata }) => metadata.name);
    expect(await names()).toEqual([`${ns}-z`]);
    await leave(ns, 'z');
    await expect.poll(names).toEqual([`${ns}-a`]);
  });

  it('loses to the name that has delivered when neither has an identity yet, and holds up no deletion', async () => {
    const ns = await fleet.scratch();
    await join(ns, 'z');
    await fleet.deliver(ns, [configMap(ns, 'c')], everywhere(ns));
    await fleet.pause();
    await fleet.hub.patch(targetCluster(`${ns}-z`), { metadata: { annotations: null } });
    await join(ns, 'a');
    await fleet.resume();
    await reachable(`${ns}-a`, 'DuplicateCluster');
    await fleet.reaches(ns, 'ClusterUnreachable');
    await fleet.remove(ns);
    expect(await a().get(configMap(ns, 'c'))).toBeUndefined();
  });
});

describe('a name that comes to point at another cluster', () => {
  it('gets nothing, also on a hub restored without status, until it is replaced', async () => {
    const ns = await fleet.scratch();
    const [name, password] = [`${ns}-x`, secret(ns, 'password', { value: 'for a only' })];
    await join(ns, 'x');
    await fleet.deliver(ns, [password], everywhere(ns));
    await fleet.pause();
    const backup = backupOf(await fleet.hub.get(targetCluster(name)));
    await fleet.hub.delete(backup);
    await fleet.hub.apply(backup, 'restore');
    await join(ns, 'x', b().proxy.kubeconfig);
    await fleet.resume();
    await reachable(name, 'ClusterReplaced');
    expect(conditionOf(await fleet.reaches(ns, 'ClusterUnreachable')).message).toContain(`join ${name} --replace`);
    await fleet.settled();
    expect(await b().list(password)).toEqual([]);
    await joinCluster(fleet.hub.client, { name, replace: true });
    await fleet.reaches(ns, 'Applied');
    expect(await b().get(password)).toBeDefined();
  });

  it('gets nothing when the other cluster answers at the same address, while the functions are warm', async () => {
    const ns = await fleet.scratch();
    await join(ns, 'x');
    await fleet.deliver(ns, [configMap(ns, 'c')], everywhere(ns));
    await fleet.settled();
    for (const one of await inventories(a(), ns)) await b().apply(backupOf(one));
    a().proxy.requests.length = 0;
    a().proxy.intercept(async ({ method, path, query, isWatch }) => {
      if (method !== 'GET' || isWatch) return undefined;
      return { status: 200, body: await b().client.request('GET', `${path}?${new URLSearchParams(query)}`) };
    });
    await fleet.put(ns, [configMap(ns, 'c', { key: 'new' })], everywhere(ns));
    expect(conditionOf(await fleet.reaches(ns, 'ClusterUnreachable')).message).toContain('--replace');
    expect(a().proxy.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
    a().proxy.intercept();
    await fleet.reaches(ns, 'Applied');
  });
});

describe('objects that are restored into another cluster', () => {
  it.each([true, false])('are adopted and pruned later, with the state namespace: %s', async (withState) => {
    const ns = await fleet.scratch();
    const objects = [configMap(ns, 'c'), configMap(ns, 'd')];
    const spec = { ...everywhere(ns), policy: { takeOver: 'Never' } };
    await join(ns, 'first');
    await fleet.deliver(ns, objects, spec);
    const saved = [...(await a().list(objects[0])), ...(withState ? await inventories(a(), ns) : [])];
    for (const one of saved) await b().apply(backupOf(one), 'velero');
    const uid = await b().uid(objects[0]);
    await join(ns, 'second', b().proxy.kubeconfig);
    await appliedOn(ns, 2);
    expect([await b().uid(objects[0]), await markOf(b(), objects[0]), await markOf(a(), objects[0])]).toEqual([
      uid,
      `v1 kubeferry/${ns}/${ns}-second created`,
      `v1 kubeferry/${ns}/${ns}-first created`,
    ]);
    await fleet.remove(ns);
    expect([await b().list(objects[0]), await inventories(b(), ns)]).toEqual([[], []]);
  });
});

describe('the uid of kube-system', () => {
  const isUidRead = ({ path }: Any) => path === '/api/v1/namespaces/kube-system';

  it('is not needed: without the right to read it, status warns', async () => {
    const ns = await fleet.scratch();
    a().proxy.intercept((request) => (isUidRead(request) ? refusal(403, 'Forbidden', 'forbidden') : undefined));
    await join(ns, 'x');
    const { status } = await fleet.deliver(ns, [configMap(ns, 'c')], everywhere(ns));
    expect(status.warnings).toEqual([expect.stringContaining('get the Namespace kube-system')]);
    expect((await reachable(`${ns}-x`, 'IdentityUnknown')).status).toBe('True');
    expect((await fleet.hub.get(targetCluster(`${ns}-x`))).metadata.annotations?.[IDENTITY]).toBeUndefined();
  });

  it('is not read again for a change', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'c')]);
    await fleet.settled();
    a().proxy.requests.length = 0;
    await fleet.deliver(ns, [configMap(ns, 'c', { key: 'new' })]);
    expect(a().proxy.requests.filter(isUidRead)).toEqual([]);
  });
});

describe('an inventory that cannot be read', () => {
  const packed = (value: unknown) => ({ data: { inventory: compress(JSON.stringify(value)).toString('base64') } });
  const key = { namespace: 'kubeferry', bundle: 'any', cluster: 'any' };

  it.each([
    ['garbage', { stringData: { inventory: 'garbage' } }, 'InventoryUnreadable'],
    ['null', packed(null), 'InventoryUnreadable'],
    ['an entry that is null', packed({ key, provenance: {}, entries: [null] }), 'InventoryUnreadable'],
    ['a later format', { stringData: { format: '2' } }, 'TargetAhead'],
  ])(
    "as %s stops its own Delivery, and only those of a neighbour's deletes that it bears on",
    async (_, damage, reason) => {
      const ns = await fleet.scratch();
      const home = annotated(namespace(`${ns}-home`), { 'allow-data-loss': 'true' });
      const [plain, added, inside] = [
        configMap(ns, 'plain'),
        configMap(ns, 'added'),
        configMap(`${ns}-home`, 'inside'),
      ];
      const guest = `${ns}-guest`;
      await join(ns, 'x');
      await fleet.deliver(ns, [home, plain, configMap(ns, 'stays')], everywhere(ns));
      await fleet.deliver(guest, [inside], everywhere(ns));
      const [inventory] = await inventories(a(), ns, `,kubeferry.dev/bundle=${guest}`);
      const damaged = await a().patch(inventory, damage);
      await fleet.put(guest, [{ ...inside, data: { key: 'new' } }], everywhere(ns));
      const { message } = conditionOf(await fleet.reaches(guest, reason, 'Stalled'), 'Stalled');
      expect(message).toContain(
        reason === 'TargetAhead' ? 'upgrade' : `delete secret -n ${ns} ${inventory.metadata.name}`,
      );

      await fleet.put(ns, [added, configMap(ns, 'stays')], everywhere(ns));
      await fleet.when(ns, ({ status }) => status.leftovers?.some((one: Any) => one.reason === 'InventoryUnreadable'));
      expect([await a().get(plain), (await a().get(added)).data]).toEqual([undefined, added.data]);
      expect([(await a().get(home)).status.phase, (await a().get(inside)).data]).toEqual(['Active', inside.data]);
      expect((await a().get(inventory)).metadata.resourceVersion).toBe(damaged.metadata.resourceVersion);

      await a().delete(inventory);
      await fleet.reaches(guest, 'Applied');
    },
  );
});

describe('a neighbour', () => {
  it.each([{ kind: { toString: 1 } }, { plural: { toString: 1 } }])(
    'with the CRD names %j stops no prune',
    async (names) => {
      const ns = await fleet.scratch();
      const broken = crd(`${ns}.example.com`, 'Thing');
      Object.assign(broken.spec.names, names);
      await fleet.deliver(ns, [configMap(ns, 'stays'), configMap(ns, 'goes')]);
      await fleet.fails(`${ns}-broken`, [broken]);
      await fleet.hub.patch(bundle(`${ns}-broken`), { spec: { suspend: true } });
      await fleet.reaches(`${ns}-broken`, 'Suspended');
      await fleet.deliver(ns, [configMap(ns, 'stays')]);
      expect(await a().get(configMap(ns, 'goes'))).toBeUndefined();
    },
  );

  it.each(['kubeferry/../a', 'kubeferry/other/..'])('that is named %s in a mark breaks no pass', async (owner) => {
    const ns = await fleet.scratch();
    await a().apply(annotated(configMap(ns, 'c'), { owner: `v1 ${owner} created` }));
    await fleet.deliver(ns, [configMap(ns, 'c')]);
    expect(await markOf(a(), configMap(ns, 'c'))).toBe(`v1 kubeferry/${ns}/a adopted`);
  });

  it("that is a tenant loses an object to the admin's take-over, and cannot take it back", async () => {
    const ns = await fleet.scratch();
    const [tenants, admins] = [configMap(ns, 'c', { by: 'tenant', extra: '' }), configMap(ns, 'c', { by: 'admin' })];
    const forced = { ...everywhere(ns), policy: { takeOver: 'Always' } };
    await fleet.hub.apply(namespace(ns));
    await a().apply(binding(ns, 'team', 'cluster-admin', [{ kind: 'User', name: 'team' }]));
    const spec = { stateNamespace: ns, tenants: [{ namespace: ns, impersonate: 'team' }] };
    await fleet.join(`${ns}-x`, a().proxy.kubeconfig, { test: ns }, spec);
    await fleet.deliver('app', [tenants], forced, ns);
    expect(await fleet.fails(ns, [admins], everywhere(ns))).toMatchObject([
      { reason: 'OwnedByOther', message: expect.stringContaining('--take-over') },
    ]);
    await fleet.deliver(ns, [admins], forced);
    const { status } = await fleet.reaches('app', 'ManifestsFailed', 'Applied', ns);
    expect(status.failures).toMatchObject([{ reason: 'OwnedByOther' }]);
    await fleet.remove('app', ns);
    expect((await a().get(admins)).data).toEqual(admins.data);
  });
});
