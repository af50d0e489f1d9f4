import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { install } from '../../lib/operations/install/install.ts';
import { installedObjects } from '../../lib/operations/install/objects.ts';
import { type Any, until } from '../support/cluster.ts';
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

const fleet = useFleet({ controllers: 'everywhere' });
const deleted = () =>
  fleet.target.proxy.requests
    .filter(({ method, isWrite, path }) => method === 'DELETE' && isWrite && !path.includes('kubeferry-state'))
    .map(({ path }) => path);
const gone = (one: Any) => until('it to go', async () => !(await fleet.hub.get(one).catch(() => undefined)));
const pruning = { clusterNames: ['a'], onDeselect: 'Prune' };

/** As `kubectl get -o yaml` and a later `kubectl create` carry an object over. */
function saved({
  status,
  metadata: { uid, resourceVersion, managedFields, creationTimestamp, generation, ...metadata },
  ...rest
}: Any): Any {
  return { ...rest, metadata };
}

describe('nothing on a target is deleted by', () => {
  let ns: string;
  beforeEach(async () => {
    ns = await fleet.scratch();
    fleet.target.proxy.requests.length = 0;
  });
  afterEach(async () => {
    await fleet.settled();
    expect(deleted()).toEqual([]);
    expect(await fleet.target.get(configMap(ns, 'precious'))).toBeDefined();
  });

  it.each([
    [
      'an empty source',
      (source: Any) => fleet.hub.patch(source, { data: { 'a.yaml': '# nothing\n' } }),
      /no manifests|empty/,
    ],
    ['a missing source', (source: Any) => fleet.hub.delete(source), /does not exist/],
    ['a YAML error', (source: Any) => fleet.hub.patch(source, { data: { 'a.yaml': 'a: b\n  c: [' } }), /a\.yaml.*:\d/],
  ])('%s, beside one that is fine', async (_, spoil, message) => {
    const source = configMap('kubeferry', ns, { 'a.yaml': JSON.stringify(configMap(ns, 'precious')) });
    await fleet.hub.apply(source);
    await fleet.deliver(ns, [], { sources: [{ configMapRef: { name: ns } }, { manifests: [configMap(ns, 'other')] }] });
    await spoil(source);
    expect(conditionOf(await fleet.reaches(ns, 'SourceError'))).toMatchObject({
      status: 'False',
      message: expect.stringMatching(message),
    });
    await fleet.target.patch(configMap(ns, 'precious'), { data: { key: 'drift' } });
    await expect.poll(async () => (await fleet.target.get(configMap(ns, 'precious'))).data.key).toBe('value');
    await fleet.hub.apply(source);
    expect((await fleet.reaches(ns, 'Applied')).status.revision).toBe(1);
  });

  it('a Bundle with no sources', async () => {
    await fleet.deliver(ns, [configMap(ns, 'precious')]);
    await fleet.put(ns, [], { sources: [] });
    await fleet.reaches(ns, 'SourceError');
  });

  it.each([
    ['a failed manifest', (name: string) => deployment(name, 'bad', { replicas: -1 })],
    ['a template that fails in a name', (name: string) => configMap(name, '{{ferry cluster.labels.missing }}')],
  ])('%s', async (_, bad) => {
    await fleet.deliver(ns, [configMap(ns, 'precious')]);
    await fleet.fails(ns, [bad(ns)], ANY_DROP);
  });

  it('a selector typo', async () => {
    await fleet.deliver(ns, [configMap(ns, 'precious')]);
    await fleet.put(ns, [configMap(ns, 'precious')], {
      targets: { clusterSelector: { matchLabels: { evn: 'prod' } } },
    });
    await fleet.reaches(ns, 'NoClusters');
    await fleet.deliver(ns, [configMap(ns, 'precious')]);
  });

  it('a typo in a namespaceSelector that replaces a fixed namespace', async () => {
    const manifests = [configMap(undefined, 'precious')];
    await fleet.deliver(ns, manifests, { targets: { clusterNames: ['a'], namespace: ns } });
    const found = await fleet.deliver(ns, manifests, {
      targets: { clusterNames: ['a'], namespaceSelector: { matchLabels: { taem: 'a' } } },
    });
    expect(found.status.warnings).toEqual(['namespaceSelector matches no namespace']);
  });

  it('deleting a Delivery', async () => {
    await fleet.deliver(ns, [configMap(ns, 'precious')], { targets: pruning });
    const before = await fleet.delivery(ns);
    await fleet.hub.delete(before);
    await until('a new Delivery', async () => {
      const now = await fleet.delivery(ns);
      return now && now.metadata.uid !== before.metadata.uid && conditionOf(now)?.status === 'True';
    });
  });

  it('a Delivery that someone has ordered to prune', async () => {
    await fleet.deliver(ns, [configMap(ns, 'precious')]);
    await fleet.hub.patch(await fleet.delivery(ns), { spec: { remove: 'Prune' } });
    await until('place to undo it', async () => conditionOf(await fleet.delivery(ns))?.status === 'True');
  });

  it('deleting a TargetCluster, or joining it again without its labels', async () => {
    const targets = { clusterSelector: { matchLabels: { env: ns } }, onDeselect: 'Prune' };
    await fleet.join(ns, fleet.target.proxy.kubeconfig, { env: ns }, { stateNamespace: ns });
    await fleet.deliver(ns, [configMap(ns, 'precious')], { targets });
    await fleet.hub.delete(targetCluster(ns));
    await fleet.reaches(ns, 'NoClusters');
    await fleet.join(ns, fleet.target.proxy.kubeconfig, { env: ns }, { stateNamespace: ns });
    await fleet.reaches(ns, 'Applied');
    await fleet.pause();
    await fleet.hub.delete(targetCluster(ns));
    await fleet.join(ns, fleet.target.proxy.kubeconfig, {}, { stateNamespace: ns });
    await fleet.resume();
    await fleet.reaches(ns, 'NoClusters');
    await fleet.hub.delete(targetCluster(ns));
  });

  it('an API version that is no longer served', async () => {
    const definition = crd(`${ns}.example.com`, 'Thing');
    const [version] = definition.spec.versions;
    const thing = object(`${ns}.example.com/v1`, 'Thing', 't', {}, ns);
    await fleet.target.apply(definition);
    await fleet.deliver(ns, [configMap(ns, 'precious'), thing]);
    const uid = await fleet.target.uid(thing);
    await fleet.settled();
    await fleet.target.patch(definition, {
      spec: {
        versions: [
          { ...version, served: false },
          { ...version, name: 'v2', storage: false },
        ],
      },
    });
    await until('the version to go', () => fleet.target.list(thing).then(() => false, Boolean));
    const failures = await fleet.fails(ns, [configMap(ns, 'precious'), { ...thing, spec: { size: 2 } }]);
    expect(failures).toMatchObject([{ reason: 'KindNotServed' }]);
    const moved = { ...thing, apiVersion: `${ns}.example.com/v2` };
    await fleet.deliver(ns, [configMap(ns, 'precious'), moved]);
    expect(await fleet.target.uid(moved)).toBe(uid);
  });

  it("deleting the Bundle's namespace", async () => {
    await fleet.hub.apply(namespace(ns));
    const tenant = { namespace: ns, impersonate: 'system:kube-controller-manager' };
    await fleet.target.apply(
      object(
        'rbac.authorization.k8s.io/v1',
        'RoleBinding',
        'all',
        {
          roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
          subjects: [{ kind: 'User', name: tenant.impersonate }],
        },
        ns,
      ),
    );
    await fleet.hub.patch(targetCluster('a'), { spec: { tenants: [tenant] } });
    await fleet.deliver(ns, [configMap(ns, 'precious')], { targets: pruning }, ns);
    await fleet.hub.delete(namespace(ns));
    await gone(bundle(ns, {}, ns));
  });

  it.each([['bundles'], ['deliveries', 'targetclusters', 'bundles']])(
    'deleting our CRDs, from %s on',
    async (...plurals) => {
      await fleet.deliver(ns, [configMap(ns, 'precious')], { targets: pruning });
      for (const plural of plurals) {
        const definition = installedObjects().find(({ metadata }) => metadata.name === `${plural}.kubeferry.dev`);
        await fleet.hub.delete(definition);
        await gone(definition);
      }
      await fleet.pause();
      await install(fleet.hub.client);
      await fleet.join('a', fleet.target.proxy.kubeconfig);
      await fleet.replaceQueues();
      await fleet.resume();
    },
  );
});

describe('a hub restored from YAML', () => {
  async function backUp(name: string): Promise<Any[]> {
    const secrets = await fleet.hub.list(secret('kubeferry', '', {}), `kubeferry.dev/bundle=${name}`);
    return [...secrets, await fleet.delivery(name), await fleet.bundle(name)].map(saved);
  }

  async function restore(name: string, objects: Any[]): Promise<void> {
    await fleet.pause();
    await fleet.hub.patch(bundle(name), { metadata: { finalizers: null } });
    for (const one of await backUp(name)) await fleet.hub.delete(one);
    for (const one of objects) await fleet.hub.client.create(await fleet.hub.at(one), one);
    await fleet.resume();
  }

  it.each([
    ['whole', () => true],
    ['with its Bundles alone', ({ kind }: Any) => kind === 'Bundle'],
  ])('%s carries on with no write to an object, and prunes later', async (_, isKept) => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a', { n: '1' }), configMap(ns, 'b')]);
    await fleet.deliver(ns, [configMap(ns, 'a', { n: '2' }), configMap(ns, 'b')]);
    await fleet.settled();
    fleet.target.proxy.requests.length = 0;
    await restore(ns, (await backUp(ns)).filter(isKept));
    await fleet.reaches(ns, 'Applied');
    expect(fleet.target.proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes('configmaps'))).toEqual(
      [],
    );
    await fleet.deliver(ns, [configMap(ns, 'a', { n: '2' })]);
    expect(await fleet.target.get(configMap(ns, 'b'))).toBeUndefined();
  });

  it('stops at a target that is ahead of it, until it is forced', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [configMap(ns, 'a', { n: '1' })]);
    const backup = await backUp(ns);
    await fleet.deliver(ns, [configMap(ns, 'a', { n: '2' }), configMap(ns, 'newer')]);
    await restore(ns, backup);
    const found = await fleet.reaches(ns, 'TargetAhead', 'Stalled');
    expect(conditionOf(found)).toMatchObject({ status: 'Unknown', message: expect.stringContaining('--force') });
    expect((await fleet.target.get(configMap(ns, 'a'))).data.n).toBe('2');
    await fleet.hub.patch(bundle(ns), {
      metadata: { annotations: { 'kubeferry.dev/force': new Date().toISOString() } },
    });
    await fleet.reaches(ns, 'Applied');
    expect([
      (await fleet.target.get(configMap(ns, 'a'))).data.n,
      await fleet.target.get(configMap(ns, 'newer')),
    ]).toEqual(['1', undefined]);
  });
});
