import { describe, expect, it } from 'vitest';
import { sync } from '../../lib/operations/sync.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  annotated,
  binding,
  bundle,
  completedJobStatus,
  configMap,
  crd,
  deployment,
  job,
  namespace,
  object,
  secret,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ controllers: true });
const reasons = (found: Any) =>
  Object.fromEntries((found.status.leftovers ?? []).map(({ name, reason }: Any) => [name, reason]));
const exists = async (one: Any) => {
  const live = await fleet.target.get(one);
  return live !== undefined && !live.metadata.deletionTimestamp;
};
const gone = (one: Any) => until(`${one.metadata.name} to go`, async () => !(await exists(one)));
const inventoryOf = async (name: string) =>
  (await fleet.target.list(secret('kubeferry-state', '', {}), `kubeferry.dev/bundle=${name}`))[0];
const withMetadata = (one: Any, metadata: Any) => ({ ...one, metadata: { ...one.metadata, ...metadata } });
const claim = (ns: string, name = 'data') =>
  object(
    'v1',
    'PersistentVolumeClaim',
    name,
    { spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } },
    ns,
  );
const service = (ns: string, name: string, spec: Any) =>
  object('v1', 'Service', name, { spec: { ports: [{ port: 80 }], ...spec } }, ns);
const stays = (ns: string) => configMap(ns, 'stays');

async function ownedBy(one: Any, owner: Any): Promise<Any> {
  const { apiVersion, kind, metadata } = await fleet.target.get(owner);
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  if (await fleet.target.get(one)) return fleet.target.patch(one, { metadata: { ownerReferences } }, 'operator');
  return fleet.target.apply(withMetadata(one, { ownerReferences }), 'operator');
}

async function customKind(ns: string, kind: string, scope = 'Namespaced', group = `${ns}.example.com`) {
  const definition = crd(group, kind);
  await fleet.target.apply({ ...definition, spec: { ...definition.spec, scope } });
  return (name: string) => object(`${group}/v1`, kind, name, {}, scope === 'Cluster' ? undefined : ns);
}

describe('pruning last', () => {
  it('keeps what the old pods use until the new ones are available', async () => {
    const ns = await fleet.scratch();
    const app = (name: string) => [
      configMap(ns, name),
      deployment(ns, name, {}, { envFrom: [{ configMapRef: { name } }] }),
      stays(ns),
    ];
    await fleet.deliver(ns, app('old'));
    await fleet.target.makeAvailable(deployment(ns, 'old'));
    await fleet.reaches(ns, 'Ready', 'Ready');
    const { status } = await fleet.deliver(ns, app('new'));
    const waiting = { name: 'old', reason: 'Postponed', message: `it is pruned once Deployment ${ns}/new is healthy` };
    expect(status.leftovers).toMatchObject([waiting, waiting]);
    await fleet.settled();
    expect([await fleet.activity(), (await fleet.delivery(ns)).status.proven]).toEqual([[], false]);
    expect([await exists(configMap(ns, 'old')), await exists(deployment(ns, 'old'))]).toEqual([true, true]);
    await fleet.target.makeAvailable(deployment(ns, 'new'));
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect([await exists(configMap(ns, 'old')), await exists(deployment(ns, 'old'))]).toEqual([false, false]);
    expect((await fleet.delivery(ns)).status.proven).toBe(true);
  });

  it('waits for the old pods of a healthy StatefulSet that does not replace them by itself', async () => {
    const ns = await fleet.scratch();
    const set = (name: string) => ({
      ...deployment(ns, 'db', { updateStrategy: { type: 'OnDelete' } }, { envFrom: [{ configMapRef: { name } }] }),
      kind: 'StatefulSet',
    });
    const report = (updatedReplicas: number) =>
      fleet.target.setStatus(set(''), {
        observedGeneration: 2,
        replicas: 1,
        readyReplicas: 1,
        availableReplicas: 1,
        updatedReplicas,
      });
    for (const name of ['old', 'new']) await fleet.deliver(ns, [set(name), configMap(ns, name)]);
    await report(0);
    expect(conditionOf(await fleet.reaches(ns, 'Pruning', 'Ready'), 'Ready').message).toContain('has no old pods');
    expect(await exists(configMap(ns, 'old'))).toBe(true);
    await report(1);
    await gone(configMap(ns, 'old'));
  });

  it('asks for approval of a large drop once the Bundle that was to take its objects has gone', async () => {
    const ns = await fleet.scratch();
    const moving = ['a', 'b', 'c'].map((name) => configMap(ns, name));
    await fleet.deliver(ns, [...moving, stays(ns)]);
    await fleet.put(`${ns}-heir`, moving, { suspend: true });
    await fleet.reaches(`${ns}-heir`, 'Suspended');
    expect(reasons(await fleet.deliver(ns, [stays(ns)]))).toEqual({ a: 'HandOver', b: 'HandOver', c: 'HandOver' });
    await fleet.put(`${ns}-heir`, moving, { suspend: true, targets: { clusterNames: ['elsewhere'] } });
    await fleet.reaches(ns, 'PruneNeedsApproval', 'Stalled');
    for (const one of moving) expect(await exists(one)).toBe(true);
  });

  it('excuses an object that has never been healthy, but not a new one, nor one that was healthy before', async () => {
    const ns = await fleet.scratch();
    const [first, second] = ['first', 'second'].map((name) => service(ns, name, { type: 'LoadBalancer' }));
    const [a, b, c] = ['a', 'b', 'c'].map((name) => configMap(ns, name));
    const setAddress = (one: Any, ingress: Any) => fleet.target.setStatus(one, { loadBalancer: { ingress } });
    await fleet.deliver(ns, [first, a, b, c]);
    expect(conditionOf(await fleet.deliver(ns, [first, b, c]), 'Ready').status).toBe('False');
    expect(await exists(a)).toBe(false);
    await setAddress(first, [{ ip: '127.0.0.1' }]);
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(reasons(await fleet.deliver(ns, [first, second, c]))).toEqual({ b: 'Postponed' });
    await setAddress(second, [{ ip: '127.0.0.2' }]);
    await fleet.reaches(ns, 'Ready', 'Ready');
    await setAddress(first, null);
    await fleet.reaches(ns, 'Progressing', 'Ready');
    expect(reasons(await fleet.deliver(ns, [first, second]))).toEqual({ c: 'Postponed' });
  });

  it("revokes others' rights at once, keeps those of its own pods, and is not Ready while a prune is due", async () => {
    const ns = await fleet.scratch();
    const stuck = withMetadata((await customKind(ns, 'Thing'))('stuck'), { finalizers: ['example.com/hold'] });
    const admin = binding(undefined, `${ns}-admin`, 'cluster-admin');
    const own = binding(ns, 'own', 'view', [{ kind: 'ServiceAccount', name: 'default' }]);
    const base = [deployment(ns, 'web'), ...Array.from({ length: 10 }, (_, n) => configMap(ns, `c${n}`))];
    await fleet.deliver(ns, [...base, stuck, admin, own]);
    expect(reasons(await fleet.deliver(ns, base))).toEqual({ stuck: 'Postponed', own: 'Postponed' });
    expect(await exists(admin)).toBe(false);
    await fleet.target.makeAvailable(deployment(ns, 'web'));
    const found = await fleet.reaches(ns, 'Pruning', 'Ready');
    expect(conditionOf(found, 'Ready')).toMatchObject({
      status: 'Unknown',
      message: expect.stringContaining('example.com/hold'),
    });
    expect(await exists(own)).toBe(true);
    await fleet.target.patch(stuck, { metadata: { finalizers: null } });
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(await exists(own)).toBe(false);
  });

  const ADMISSION = 'admissionregistration.k8s.io/v1';
  const rules = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['configmaps'] }];
  const inNamespace = (ns: string) => ({ matchLabels: { 'kubernetes.io/metadata.name': ns } });
  it.each<[string, (ns: string) => Any[]]>([
    [
      'a webhook that is down',
      (ns) => [
        object(ADMISSION, 'ValidatingWebhookConfiguration', ns, {
          webhooks: [
            {
              name: 'down.example.com',
              clientConfig: { url: 'https://127.0.0.1:1' },
              rules,
              namespaceSelector: inNamespace(ns),
              sideEffects: 'None',
              admissionReviewVersions: ['v1'],
            },
          ],
        }),
      ],
    ],
    [
      'an admission policy',
      (ns) => [
        object(ADMISSION, 'ValidatingAdmissionPolicy', ns, {
          spec: {
            matchConstraints: { resourceRules: rules, namespaceSelector: inNamespace(ns) },
            validations: [{ expression: 'false' }],
          },
        }),
        object(ADMISSION, 'ValidatingAdmissionPolicyBinding', ns, {
          spec: { policyName: ns, validationActions: ['Deny'] },
        }),
      ],
    ],
  ])('first prunes %s, if it refuses the writes of the revision that drops it', async (_, admission) => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'c', { n: '1' }), ...admission(ns)]);
    await until('updates to be refused', () =>
      fleet.target.patch(configMap(ns, 'c'), { metadata: { labels: { try: `${Date.now()}` } } }).then(
        () => false,
        () => true,
      ),
    );
    await fleet.put(ns, [configMap(ns, 'c', { n: '2' })]);
    await fleet.reaches(ns, 'Ready', 'Ready');
    for (const one of admission(ns)) expect(await exists(one)).toBe(false);
  });

  it('names a dropped object that holds what its successor needs, and prunes it first on request', async () => {
    const ns = await fleet.scratch();
    const [before, after] = ['before', 'after'].map((name) =>
      service(ns, name, { type: 'NodePort', ports: [{ port: 80, nodePort: 30_771 }] }),
    );
    await fleet.deliver(ns, [before, stays(ns)]);
    await fleet.fails(ns, [after, stays(ns)]);
    expect(conditionOf(await fleet.bundle(ns), 'Stalled').message).toMatch(
      new RegExp(`Service ${ns}/before is in its way.*kubeferry sync ${ns} --prune-first`),
    );
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, { pruneFirst: true });
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect([await exists(before), await exists(after)]).toEqual([false, true]);
    // The request was for that revision alone.
    await fleet.fails(ns, [before, stays(ns)]);
    expect(await exists(after)).toBe(true);
  });

  it('prunes an instance in the revision that changes its CRD to another version, and fails nothing', async () => {
    const ns = await fleet.scratch();
    const group = `${ns}.example.com`;
    const [v1, v2] = ['v1', 'v2'].map((version) => crd(group, 'Thing', { version }));
    v2.spec.versions.push({ ...v1.spec.versions[0], served: false, storage: false });
    const thing = (version: string, name: string) => object(`${group}/${version}`, 'Thing', name, {}, ns);
    await fleet.deliver(ns, [v1, thing('v1', 'stays'), thing('v1', 'goes')]);
    fleet.events.length = 0;
    await fleet.put(ns, [v2, thing('v2', 'stays')]);
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(fleet.events.filter((event: Any) => event.status === 'False')).toEqual([]);
    expect(await exists(thing('v2', 'goes'))).toBe(false);
  });

  it('finishes a removal although the mark of a kept object cannot be written', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [claim(ns), stays(ns)]);
    const error = { status: 500, body: { kind: 'Status', message: 'not now' } };
    fleet.target.proxy.intercept(({ method, path }) =>
      method === 'PATCH' && path.endsWith('/data') ? error : undefined,
    );
    await fleet.remove(ns);
    expect([await exists(claim(ns)), await exists(stays(ns))]).toEqual([true, false]);
  });

  it('takes a new Bundle after an orphaning whose first request failed', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'orphan'), stays(ns)]);
    const errors = [{ status: 500, body: { kind: 'Status', message: 'not now' } }];
    fleet.target.proxy.intercept(({ method }) => (method === 'DELETE' ? errors.pop() : undefined));
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await fleet.remove(ns);
    expect([errors, reasons(await fleet.deliver(ns, [stays(ns)]))]).toEqual([[], { orphan: 'Orphaned' }]);
  });

  it('forgets a create that a tenant was refused', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(namespace(ns));
    await fleet.target.apply(
      object(
        'rbac.authorization.k8s.io/v1',
        'Role',
        'all',
        { rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }] },
        ns,
      ),
    );
    await fleet.target.apply({
      ...binding(ns, 'team', '', [{ kind: 'User', name: ns }]),
      roleRef: { kind: 'Role', name: 'all' },
    });
    await fleet.join('a', fleet.target.proxy.kubeconfig, {}, { tenants: [{ namespace: ns, impersonate: ns }] });
    const manifests = ['a', 'b', 'c'].map((name) => configMap(undefined, name));
    expect((await fleet.fails(ns, manifests, {}, ns))[0]).toMatchObject({ reason: 'Forbidden' });
    await fleet.put(
      ns,
      manifests,
      { targets: { clusterNames: ['a'], namespace: ns }, policy: { maxPrune: '100%' } },
      ns,
    );
    expect((await fleet.reaches(ns, 'Ready', 'Ready', ns)).status.leftovers).toBeUndefined();
  });
});

describe('what the garbage collector would take', () => {
  it('keeps an object that owns a claim or a Namespace, also through other owners, and prunes one that owns neither', async () => {
    const ns = await fleet.scratch();
    const [database, team] = [await customKind(ns, 'Database'), await customKind(ns, 'Team', 'Cluster')];
    const dropped = [database('direct'), database('deep'), database('harmless'), team('team')];
    const policy = { maxPrune: '100%' };
    await fleet.deliver(ns, [...dropped, stays(ns)], { policy });
    await ownedBy(claim(ns, 'direct'), database('direct'));
    await ownedBy(deployment(ns, 'between'), database('deep'));
    await ownedBy(claim(ns, 'deep'), deployment(ns, 'between'));
    await ownedBy(configMap(ns, 'generated'), database('harmless'));
    await ownedBy(namespace(`${ns}-team`), team('team'));
    const found = await fleet.deliver(ns, [stays(ns)], { policy });
    expect(reasons(found)).toEqual({ direct: 'HoldsData', deep: 'HoldsData', team: 'HoldsData' });
    expect(conditionOf(found, 'Ready').status).toBe('True');
    expect(await exists(database('harmless'))).toBe(false);
    await fleet.remove(ns);
    for (const one of [database('direct'), database('deep'), team('team')]) expect(await exists(one)).toBe(true);
  });

  it('lets allow-data-loss take a claim, but never an object that a Bundle has or keeps', async () => {
    const ns = await fleet.scratch();
    const team = await customKind(ns, 'Team', 'Cluster');
    const owners = ['claim', 'guest', 'home', 'kept'].map((name) =>
      annotated(team(name), { 'allow-data-loss': 'true' }),
    );
    const kept = annotated(configMap(ns, 'precious'), { prune: 'None' });
    const policy = { maxPrune: '100%' };
    await fleet.deliver(ns, [...owners, kept, stays(ns)], { policy });
    await ownedBy(namespace(`${ns}-home`), team('home'));
    await fleet.deliver(`${ns}-guest`, [secret(ns, 'theirs', {}), configMap(`${ns}-home`, 'inside')]);
    await ownedBy(claim(ns), team('claim'));
    await ownedBy(secret(ns, 'theirs', {}), team('guest'));
    await ownedBy(kept, team('kept'));
    expect(reasons(await fleet.deliver(ns, [stays(ns)], { policy }))).toEqual({
      guest: 'HoldsObjects',
      home: 'HoldsObjects',
      kept: 'HoldsObjects',
      precious: 'PrunePolicy',
    });
    expect(await exists(team('claim'))).toBe(false);
  });

  it('neither recreates nor removes as absent an object that owns a claim, and keeps a database of a known kind', async () => {
    const ns = await fleet.scratch();
    const frozen = (n: string) => ({ ...configMap(ns, 'owner', { n }), immutable: true });
    const database = (await customKind(ns, 'Cluster', 'Namespaced', 'postgresql.cnpg.io'))('db');
    await fleet.deliver(ns, [frozen('1'), database]);
    await ownedBy(claim(ns), frozen('1'));
    const uid = await fleet.target.uid(frozen('1'));
    expect(reasons(await fleet.deliver(ns, [frozen('1')]))).toEqual({ db: 'HoldsData' });
    await fleet.fails(ns, [frozen('2')], { policy: { recreate: 'IfImmutable' } });
    expect(await fleet.fails(ns, [annotated(frozen('1'), { absent: 'true' })])).toMatchObject([
      { reason: 'HoldsData' },
    ]);
    expect(await fleet.target.uid(frozen('1'))).toBe(uid);
  });

  it('keeps a Namespace that holds what a deleted Bundle has kept', async () => {
    const ns = await fleet.scratch();
    const home = annotated(namespace(`${ns}-home`), { 'allow-data-loss': 'true' });
    await fleet.deliver(ns, [home, stays(ns)]);
    await fleet.deliver(`${ns}-guest`, [claim(`${ns}-home`)]);
    await fleet.remove(`${ns}-guest`);
    expect(reasons(await fleet.deliver(ns, [stays(ns)]))).toEqual({ [`${ns}-home`]: 'HoldsObjects' });
  });

  it('waits with a Namespace while a kind in it cannot be listed', async () => {
    const ns = await fleet.scratch();
    await customKind(ns, 'Report');
    const home = annotated(namespace(`${ns}-home`), { 'allow-data-loss': 'true' });
    await fleet.deliver(ns, [home, stays(ns)]);
    await fleet.restart();
    fleet.target.proxy.intercept(({ path }) =>
      path.endsWith('/reports') ? { status: 500, body: { kind: 'Status', message: 'conversion failed' } } : undefined,
    );
    expect(reasons(await fleet.deliver(ns, [stays(ns)]))).toEqual({ [`${ns}-home`]: 'CascadeUnknown' });
    fleet.target.proxy.intercept();
    await gone(home);
  });

  it('waits with a custom resource, and with its operator, while the claims cannot be listed', async () => {
    const ns = await fleet.scratch();
    const thing = (await customKind(ns, 'Thing'))('thing');
    await fleet.deliver(ns, [thing, deployment(ns, 'operator'), stays(ns)]);
    fleet.target.proxy.intercept(({ path }) =>
      path.endsWith('/persistentvolumeclaims')
        ? { status: 403, body: { kind: 'Status', message: 'forbidden' } }
        : undefined,
    );
    expect(reasons(await fleet.deliver(ns, [stays(ns)]))).toEqual({ thing: 'CascadeUnknown', operator: 'Postponed' });
    await fleet.reaches(ns, 'CascadeUnknown', 'Stalled');
    fleet.target.proxy.intercept();
    await gone(thing);
  });
});

describe('a lost inventory', () => {
  async function lose(name: string): Promise<void> {
    await fleet.target.delete(await inventoryOf(name));
    await until('the inventory to be rebuilt', () => inventoryOf(name));
    await fleet.settled();
  }

  it('does not bring the prune of what was orphaned or kept by a policy', async () => {
    const ns = await fleet.scratch();
    const [orphan, kept] = [configMap(ns, 'orphan'), configMap(ns, 'kept')];
    await fleet.deliver(ns, [orphan, kept, stays(ns)]);
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await fleet.remove(ns);
    await fleet.deliver(ns, [kept, stays(ns)]);
    await fleet.deliver(ns, [stays(ns)], { policy: { prune: 'None' } });
    await fleet.deliver(ns, [stays(ns)]);
    await lose(ns);
    expect(reasons(await fleet.bundle(ns))).toEqual({ orphan: 'Orphaned', kept: 'Orphaned' });
    expect([await exists(orphan), await exists(kept)]).toEqual([true, true]);
    // A manifest that names it again ends the choice to keep it.
    await fleet.deliver(ns, [kept, stays(ns)]);
    await fleet.deliver(ns, [stays(ns)]);
    expect([await exists(orphan), await exists(kept)]).toEqual([true, false]);
  });

  it('nor does an inventory that is restored from before the choice to keep', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'kept'), stays(ns)]);
    const { data } = await inventoryOf(ns);
    await fleet.deliver(ns, [stays(ns)], { policy: { prune: 'None' } });
    await fleet.pause();
    await fleet.target.patch(await inventoryOf(ns), { data });
    await fleet.put(ns, [stays(ns)]);
    await fleet.resume();
    expect(reasons(await fleet.reaches(ns, 'Applied'))).toEqual({ kept: 'Orphaned' });
  });

  it('runs no finished Job again, but does run one that has changed', async () => {
    const ns = await fleet.scratch();
    const once = (name: string, image: string) => job(ns, name, image, { ttlSecondsAfterFinished: 3600 });
    await fleet.deliver(ns, [once('same', 'app:1'), once('changed', 'app:1'), stays(ns)]);
    for (const name of ['same', 'changed']) await fleet.target.setStatus(once(name, ''), completedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
    for (const name of ['same', 'changed']) await fleet.target.delete(once(name, ''));
    await lose(ns);
    expect(await fleet.target.list(once('', ''))).toEqual([]);
    await fleet.pause();
    await fleet.target.delete(await inventoryOf(ns));
    await fleet.put(ns, [once('same', 'app:1'), once('changed', 'app:2'), stays(ns)]);
    await fleet.resume();
    await fleet.reaches(ns, 'Applied');
    expect((await fleet.target.list(once('', ''))).map(({ metadata }) => metadata.name)).toEqual(['changed']);
  });

  it("is rebuilt although someone else's kind cannot be listed", async () => {
    const ns = await fleet.scratch();
    await customKind(ns, 'Broken');
    await fleet.deliver(ns, [stays(ns)]);
    fleet.target.proxy.intercept(({ path }) =>
      path.endsWith('/brokens')
        ? { status: 500, body: { kind: 'Status', message: 'conversion webhook failed' } }
        : undefined,
    );
    await lose(ns);
    expect(conditionOf(await fleet.bundle(ns), 'Ready').status).toBe('True');
  });
});
