import { describe, expect, it } from 'vitest';
import { decompress } from '../../lib/blobs/blobs.ts';
import { keyOf } from '../../lib/kube/objects.ts';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  annotated,
  binding,
  clusterRole,
  completedJobStatus,
  configMap,
  deployment,
  job,
  object,
  targetCluster,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ controllers: true });
const recreates = { policy: { recreate: 'IfImmutable' } };
const frozen = (ns: string, value: string) => ({ ...configMap(ns, 'frozen', { value }), immutable: true });
const deletes = () => fleet.target.proxy.requests.filter(({ method, isWrite }) => method === 'DELETE' && isWrite);

const isInventory = (path: string) => path.includes('/secrets/inventory.');
const inventoryIn = (body: string) => JSON.parse(decompress(Buffer.from(JSON.parse(body).data.inventory, 'base64')));

function statefulSet(ns: string, serviceName: string, spec: Any = {}): Any {
  return { ...deployment(ns, 'db', { serviceName, ...spec }), kind: 'StatefulSet' };
}

describe('recreating', () => {
  it('updates a binding whose subjects change, and recreates one whose roleRef does, with an Event', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [binding(ns, 'b', 'view')]);
    const uid = await fleet.target.uid(binding(ns, 'b', ''));
    await fleet.deliver(ns, [binding(ns, 'b', 'view', [{ kind: 'User', name: 'other' }])]);
    expect(await fleet.target.uid(binding(ns, 'b', ''))).toBe(uid);
    await fleet.deliver(ns, [binding(ns, 'b', 'edit')]);
    const live = await fleet.target.get(binding(ns, 'b', ''));
    expect([live.roleRef.name, live.metadata.uid === uid]).toEqual(['edit', false]);
    await expect
      .poll(() => fleet.target.list(object('v1', 'Event', '', {}, ns)))
      .toMatchObject([{ reason: 'Recreated', involvedObject: { uid: live.metadata.uid } }]);
  });

  it('records each of many recreates before its delete, and leaves no intent behind', async () => {
    const ns = await fleet.scratch();
    const bindings = (role: string) => Array.from({ length: 100 }, (_, n) => binding(ns, `b${n}`, role));
    await fleet.deliver(ns, bindings('view'));
    await fleet.settled();
    const saved: Any[] = [];
    const unrecorded: string[] = [];
    fleet.target.proxy.intercept(({ method, path, body, isWrite }) => {
      if (isWrite && isInventory(path)) saved.push(inventoryIn(body));
      if (!isWrite || method !== 'DELETE') return;
      const entry = saved.at(-1)?.entries.find(({ name }: Any) => path.endsWith(`/${name}`));
      if (!entry?.unansweredUntil || !saved.at(-1).deleting.includes(keyOf(entry))) unrecorded.push(path);
    });
    fleet.target.proxy.requests.length = 0;
    await fleet.deliver(ns, bindings('edit'));
    expect([deletes().length, unrecorded]).toEqual([100, []]);
    expect(JSON.stringify(saved.at(-1))).not.toMatch(/deleting|unansweredUntil/);
  });

  it('records no intent for updates beside a single recreate', async () => {
    const ns = await fleet.scratch();
    const bindings = (role: string) => [
      binding(ns, 'role', role),
      ...Array.from({ length: 60 }, (_, n) => binding(ns, `b${n}`, 'view', [{ kind: 'User', name: role }])),
    ];
    await fleet.deliver(ns, bindings('view'));
    fleet.target.proxy.requests.length = 0;
    await fleet.deliver(ns, bindings('edit'));
    const saves = fleet.target.proxy.requests.filter(({ isWrite, path }) => isWrite && isInventory(path));
    expect(saves.flatMap(({ body }) => inventoryIn(body).deleting ?? [])).toEqual([expect.stringMatching(/\/role$/)]);
  });

  it('finishes a roleRef change that was cut off between the delete and the create', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [binding(ns, 'b', 'view')]);
    let isCut = false;
    fleet.target.proxy.intercept(({ method, isWrite, isWatch }) => {
      if (isCut && !isWatch) return 'reset';
      isCut ||= method === 'DELETE' && isWrite;
      return undefined;
    });
    await fleet.put(ns, [binding(ns, 'b', 'edit')]);
    await fleet.reaches(ns, 'ClusterUnreachable');
    await fleet.pause();
    expect(await fleet.target.get(binding(ns, 'b', ''))).toBeUndefined();
    fleet.target.proxy.intercept();
    await fleet.resume();
    await fleet.reaches(ns, 'Applied');
    expect((await fleet.target.get(binding(ns, 'b', ''))).roleRef.name).toBe('edit');
  });

  it('keeps what grants its own access, through a roleRef change and through a prune', async () => {
    const ns = await fleet.scratch();
    const account = object('v1', 'ServiceAccount', 'ferry', {}, ns);
    const everything = (name: string) =>
      clusterRole(name, { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
    const own = (role: string) =>
      binding(undefined, ns, role, [{ kind: 'ServiceAccount', name: 'ferry', namespace: ns }]);
    for (const one of [account, everything(`${ns}-old`), own(`${ns}-old`)]) await fleet.target.apply(one);
    const { status } = await fleet.target.client.request<Any>(
      'POST',
      `/api/v1/namespaces/${ns}/serviceaccounts/ferry/token`,
      { body: {} },
    );
    await fleet.join(
      ns,
      fleet.target.proxy.kubeconfig.replace(fleet.target.plane.token, status.token),
      {},
      { stateNamespace: ns },
    );
    const spec = { targets: { clusterNames: [ns] }, policy: { prune: 'All', maxPrune: '100%' } };
    const base = [account, everything(`${ns}-old`), everything(`${ns}-new`)];
    await fleet.deliver(ns, [...base, own(`${ns}-old`)], spec);
    const uid = await fleet.target.uid(own(''));
    const failures = await fleet.fails(ns, [...base, own(`${ns}-new`)], spec);
    expect(failures).toMatchObject([
      { reason: 'Immutable', message: expect.stringContaining("kubeferry's own access") },
    ]);
    const found = await fleet.deliver(ns, [configMap(ns, 'c')], spec);
    expect(found.status.leftovers.map(({ kind, reason }: Any) => `${kind} ${reason}`).sort()).toEqual([
      'ClusterRole OwnAccess',
      'ClusterRoleBinding OwnAccess',
      'ServiceAccount OwnAccess',
    ]);
    expect(await fleet.target.uid(own(''))).toBe(uid);
    await fleet.hub.delete(targetCluster(ns));
  });

  it('names the field and the remedy when recreating has not been asked for', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [frozen(ns, '1')]);
    const [failure] = await fleet.fails(ns, [frozen(ns, '2')]);
    expect(failure).toMatchObject({
      reason: 'Immutable',
      message: expect.stringMatching(/^data: .*kubeferry.dev\/recreate: IfImmutable$/),
    });
    await fleet.deliver(ns, [annotated(frozen(ns, '2'), { 'kustomize.toolkit.fluxcd.io/force': 'enabled' })]);
    expect((await fleet.target.get(frozen(ns, ''))).data).toEqual({ value: '2' });
  });

  it('leaves a running Job, and recreates it once it has finished', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [job(ns, 'migrate', 'app:1')]);
    expect(await fleet.fails(ns, [job(ns, 'migrate', 'app:2')])).toMatchObject([
      { reason: 'Immutable', message: expect.stringContaining('once it has finished') },
    ]);
    fleet.target.proxy.requests.length = 0;
    await fleet.target.setStatus(job(ns, 'migrate', ''), completedJobStatus());
    await fleet.reaches(ns, 'Applied');
    expect((await fleet.target.get(job(ns, 'migrate', ''))).spec.template.spec.containers[0].image).toBe('app:2');
    expect(deletes().map(({ body }) => JSON.parse(body).propagationPolicy)).toEqual(['Background']);
  });

  it('waits for a finalizer, and names it', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [frozen(ns, '1')], recreates);
    await fleet.target.patch(frozen(ns, ''), { metadata: { finalizers: ['example.com/hold'] } });
    await fleet.put(ns, [frozen(ns, '2')], recreates);
    expect(conditionOf(await fleet.reaches(ns, 'Pending')).message).toContain('example.com/hold');
    expect((await fleet.delivery(ns)).status.retry).toBeDefined();
    await fleet.target.patch(frozen(ns, ''), { metadata: { finalizers: null } });
    await fleet.reaches(ns, 'Applied');
    expect((await fleet.target.get(frozen(ns, ''))).data).toEqual({ value: '2' });
  });

  it("keeps a StatefulSet's pods, and keeps one that deletes its claims unless it allows data loss", async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [statefulSet(ns, 'one')], recreates);
    const owner = {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      name: 'db',
      uid: await fleet.target.uid(statefulSet(ns, '')),
    };
    const child = object('v1', 'ConfigMap', 'child', { metadata: { ownerReferences: [owner] } }, ns);
    await fleet.target.apply(child);
    const deleting = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } };
    await fleet.deliver(ns, [statefulSet(ns, 'two', deleting)], recreates);
    expect((await fleet.target.get(child)).metadata.ownerReferences).toBeUndefined();
    expect(await fleet.fails(ns, [statefulSet(ns, 'three', deleting)], recreates)).toMatchObject([
      { message: expect.stringContaining('it holds data') },
    ]);
    await fleet.deliver(ns, [annotated(statefulSet(ns, 'three', deleting), { 'allow-data-loss': 'true' })], recreates);
  });

  it('keeps the object when the delete would be refused', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [frozen(ns, '1')], recreates);
    fleet.target.proxy.requests.length = 0;
    fleet.target.proxy.intercept(({ method }) =>
      method === 'DELETE' ? { status: 403, body: { kind: 'Status', message: 'no deletes' } } : undefined,
    );
    expect(await fleet.fails(ns, [frozen(ns, '2')], recreates)).toMatchObject([
      { reason: 'Immutable', message: expect.stringContaining('no deletes') },
    ]);
    expect(deletes()).toEqual([]);
  });

  it('puts the old object back when the create is refused after all, and does not delete it again unasked', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [frozen(ns, '1')], recreates);
    const refusal = { status: 403, body: { kind: 'Status', message: 'a new policy' } };
    fleet.target.proxy.intercept(({ method, isWrite, body }) =>
      method === 'PATCH' && isWrite && body.includes('"resourceVersion":"1"') ? refusal : undefined,
    );
    await fleet.fails(ns, [frozen(ns, '2')], recreates);
    const old = await fleet.target.get(frozen(ns, ''));
    expect(old.data.value).toBe('1');
    await fleet.when(ns, ({ status }) => status.failures[0].message.includes('then run kubeferry sync'));
    expect(await fleet.target.uid(old)).toBe(old.metadata.uid);
    fleet.target.proxy.intercept();
    await fleet.hub.patch(await fleet.bundle(ns), { metadata: { annotations: { 'kubeferry.dev/sync': 'now' } } });
    await fleet.reaches(ns, 'Applied');
    expect((await fleet.target.get(old)).data.value).toBe('2');
  });
});
