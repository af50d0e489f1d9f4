import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { deliveryName } from '../../lib/api/names.ts';
import { toJson } from '../../lib/base/json.ts';
import { toKubeconfig } from '../../lib/clusters/kubeconfig.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import {
  ANY_DROP,
  annotated,
  binding,
  bundle,
  configMap,
  deployment,
  job,
  namespace,
  object,
  secret,
  targetCluster,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet();

describe('rule 10', () => {
  const [OLD, NEW, NUMBER] = ['marked-0ld-S3cret!', 'marked-n3w-S3cret!', 86753091234];

  async function expectNoLeak(name: string): Promise<void> {
    await fleet.settled();
    const events = await Promise.all(
      [fleet.hub, fleet.target].map(({ client }) => client.list({ apiVersion: 'v1', plural: 'events' })),
    );
    const said = toJson([
      (await fleet.bundle(name)).status,
      await fleet.delivery(name),
      events,
      fleet.events,
      fleet.messages,
    ]);
    for (const marker of ['S3cret', 'S3CRET', 's3cret', btoa(OLD).slice(0, 20), btoa(NEW).slice(0, 20), String(NUMBER)])
      expect(said).not.toContain(marker);
  }

  it('keeps a value out of all that is said of failures, recreates and reports', async () => {
    const ns = await fleet.scratch();
    const value = '{{ferry inputs.vault.token }}';
    const env = [{ name: 'TOKEN', value }];
    const withEnv = job(ns, 'job', 'app:1');
    withEnv.spec.template.spec.containers[0].env = env;
    const frozen = { ...secret(ns, 'frozen', { token: value }), immutable: true };
    const pod = object(
      'v1',
      'Pod',
      'pod',
      { spec: { serviceAccountName: 'own', containers: [{ name: 'main', image: 'app:1', env }] } },
      ns,
    );
    const good = [withEnv, frozen, pod, object('v1', 'ServiceAccount', 'own', {}, ns)];
    const spec = { inputs: [{ name: 'vault', secretRef: { name: ns } }] };
    await fleet.hub.apply(secret('kubeferry', ns, { token: OLD }));
    await fleet.deliver(ns, good, spec);
    await fleet.hub.apply(secret('kubeferry', ns, { token: NEW }));
    const bad = [
      secret(ns, 'typed', { token: NUMBER }),
      object('v1', 'Secret', 'raw', { data: { token: NEW } }, ns),
      object('v1', 'Secret', 'nested', { data: { token: { inner: NEW } } }, ns),
      object('v1', 'ConfigMap', 'label', { metadata: { labels: { token: value } } }, ns),
      object(
        'v1',
        'ConfigMap',
        'shouted',
        { metadata: { labels: { token: '{{ferry inputs.vault.token.upperAscii() }}' } } },
        ns,
      ),
      configMap(ns, value),
      deployment(ns, 'replicas', { replicas: value }),
      deployment(ns, 'converted', { replicas: '{{ferry int(inputs.vault.token) }}' }),
      annotated(configMap(ns, 'policy'), { prune: value }),
    ];
    expect(await fleet.fails(ns, [...good, ...bad], spec)).toHaveLength(bad.length + 3);
    await expectNoLeak(ns);
    await fleet.put(ns, good, { ...spec, mode: 'Report', policy: { recreate: 'IfImmutable' } });
    await fleet.when(ns, ({ status }) => status.differences?.length === 3);
    await expectNoLeak(ns);
    await fleet.deliver(ns, good, { ...spec, policy: { recreate: 'IfImmutable' } });
    await expectNoLeak(ns);
  });

  it('hides a name that was made from a secret, also once the secret has changed and the inventory is lost', async () => {
    const ns = await fleet.scratch();
    const named = (prefix: string) => configMap(ns, `${prefix}-{{ferry inputs.vault.token }}`);
    const onIt = { 'depends-on': JSON.stringify([{ bundle: 'never' }]) };
    const manifests = [
      named('pruned'),
      annotated(named('kept'), { prune: 'None' }),
      annotated(named('hook'), { 'helm.sh/hook': 'test' }),
    ];
    const spec = { inputs: [{ name: 'vault', secretRef: { name: ns } }], ...ANY_DROP };
    await fleet.hub.apply(secret('kubeferry', ns, { token: 'old-s3cret' }));
    await fleet.deliver(ns, manifests, spec);
    await fleet.hub.apply(secret('kubeferry', ns, { token: 'new-s3cret' }));
    const { status } = await fleet.when(ns, (found) => found.status.leftovers?.[0].reason === 'PrunePolicy');
    expect([status.leftovers[0].name, status.warnings[0]]).toEqual([
      '[redacted]',
      expect.stringContaining('[redacted]'),
    ]);
    await expectNoLeak(ns);
    const inventories = () => fleet.target.list(secret('kubeferry-state', '', {}), `kubeferry.dev/bundle=${ns}`);
    await fleet.target.delete((await inventories())[0]);
    await until('a new inventory', async () => (await inventories()).length > 0);
    await expectNoLeak(ns);
    await fleet.put(ns, [annotated(named('first'), onIt), annotated(configMap(ns, 'later'), { wave: '1' })], spec);
    await fleet.reaches(ns, 'Pending');
    await expectNoLeak(ns);
  });

  it('quotes nothing of a source that does not parse', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(
      secret('kubeferry', ns, { 'all.yaml': `kind: Secret\nstringData:\n  token: "${NEW}\n x: [` }),
    );
    await fleet.put(ns, [], { sources: [{ secretRef: { name: ns } }] });
    await fleet.reaches(ns, 'SourceError');
    await expectNoLeak(ns);
  });

  it.each(['exec', 'tokenFile', 'token-file', 'client-key', 'auth-provider'])(
    'refuses a stored kubeconfig that sets %s',
    async (field) => {
      const name = await fleet.scratch();
      const [file, ran] = ['token', 'ran'].map((each) => join(fleet.hub.plane.directory, `${name}-${each}`)) as [
        string,
        string,
      ];
      writeFileSync(file, fleet.target.plane.token);
      const special: Any = {
        exec: { command: 'touch', args: [ran] },
        'auth-provider': { name: 'file', config: { tokenFile: file } },
      };
      const cluster = { server: fleet.target.proxy.url, 'certificate-authority-data': btoa(fleet.target.plane.ca) };
      await fleet.join(name, toKubeconfig({ cluster, user: { [field]: special[field] ?? file } }));
      const reachable = await until('a verdict', async () =>
        conditionOf(await fleet.hub.get(targetCluster(name)), 'Reachable'),
      );
      expect(reachable).toMatchObject({
        status: 'False',
        reason: 'Credentials',
        message: expect.stringContaining(`user.${field}`),
      });
      expect(existsSync(ran)).toBe(false);
      await fleet.hub.delete(targetCluster(name));
    },
  );
});

describe('Reachable', () => {
  const changed = (change: (text: string) => string) => () => change(fleet.target.proxy.kubeconfig);
  it.each([
    ['Unauthorized', changed((text) => text.replace(fleet.target.plane.token, 'wrong'))],
    ['TLS', changed((text) => text.replace(fleet.target.proxy.url, fleet.hub.proxy.url))],
    ['Credentials', () => 'not: [a kubeconfig'],
  ])('gives the cause %s', async (reason, kubeconfig) => {
    const name = await fleet.scratch();
    await fleet.join(name, kubeconfig());
    await expect
      .poll(async () => conditionOf(await fleet.hub.get(targetCluster(name)), 'Reachable'))
      .toMatchObject({ status: 'False', reason });
    await fleet.hub.delete(targetCluster(name));
  });

  it('gives the cause Forbidden, and credentials confined to namespaces still repair drift there', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(object('v1', 'ServiceAccount', 'ferry', {}, ns));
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
    await expect
      .poll(async () => conditionOf(await fleet.hub.get(targetCluster(ns)), 'Reachable')?.reason)
      .toBe('Forbidden');
    await fleet.target.apply(
      binding(ns, 'ferry', 'cluster-admin', [{ kind: 'ServiceAccount', name: 'ferry', namespace: ns }]),
    );
    await fleet.deliver(ns, [configMap(ns, 'c')], { targets: { clusterNames: [ns] } });
    await fleet.settled();
    await fleet.target.delete(configMap(ns, 'c'));
    await until('the repair', () => fleet.target.get(configMap(ns, 'c')));
    await fleet.remove(ns);
    expect(await fleet.target.get(configMap(ns, 'c'))).toBeUndefined();
    await fleet.hub.delete(targetCluster(ns));
  });
});

describe('rule 11', () => {
  const TEAM = 'team-a';
  const user = 'system:serviceaccount:team-a:deployer';
  const onA = { targets: { clusterNames: ['a'] } };

  beforeAll(async () => {
    for (const cluster of [fleet.hub, fleet.target]) await cluster.apply(namespace(TEAM));
    await fleet.target.apply(binding(TEAM, 'deployer', 'cluster-admin', [{ kind: 'User', name: user }]));
    await fleet.join('a', fleet.target.proxy.kubeconfig, {}, { tenants: [{ namespace: TEAM, impersonate: user }] });
    await fleet.join('closed', fleet.target.proxy.kubeconfig, {}, { stateNamespace: 'closed' });
  });

  it('delivers for a tenant as its identity, and no further', async () => {
    fleet.target.proxy.requests.length = 0;
    const failures = await fleet.fails(
      'app',
      [configMap(TEAM, 'own'), configMap('kube-system', 'theirs'), binding(undefined, 'root', 'cluster-admin')],
      onA,
      TEAM,
    );
    expect(failures.map(({ name, reason }) => `${name} ${reason}`)).toEqual(['theirs Forbidden', 'root Forbidden']);
    const writes = fleet.target.proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes('configmaps'));
    expect(writes.map(({ path, headers }) => [path, headers['impersonate-user']])).toEqual([
      [`/api/v1/namespaces/${TEAM}/configmaps/own`, user],
    ]);
  });

  it('does not reach a cluster that does not list the tenant', async () => {
    await fleet.put('app', [configMap(TEAM, 'closed')], { targets: { clusterNames: ['closed'] } }, TEAM);
    expect(conditionOf(await fleet.reaches('app', 'NoClusters', 'Applied', TEAM)).message).toContain(
      `does not list the tenant ${TEAM}`,
    );
  });

  it.each([
    ['a Secret by name', { secretRef: { name: 'a-kubeconfig' } }, /team-a\/a-kubeconfig does not exist/],
    [
      'hubObjects in another namespace',
      { hubObjects: { apiVersion: 'v1', kind: 'Secret', namespace: 'kubeferry' } },
      /only its own namespace/,
    ],
    [
      'cluster-scoped hubObjects',
      { hubObjects: { apiVersion: 'kubeferry.dev/v1alpha1', kind: 'TargetCluster' } },
      /only its own namespace/,
    ],
  ])('does not read %s from outside its namespace', async (_, source, message) => {
    await fleet.put('app', [], { sources: [source], ...onA }, TEAM);
    expect(conditionOf(await fleet.reaches('app', 'SourceError', 'Applied', TEAM)).message).toMatch(message);
  });

  it("gets nothing from a forged Delivery: neither an unlisted cluster nor another namespace's revision", async () => {
    await fleet.deliver('admin', [configMap(TEAM, 'from-admin')], { targets: { clusterNames: ['closed'] } });
    const { spec } = await fleet.delivery('admin', 'closed');
    const own = await fleet.deliver('admin', [configMap(TEAM, 'forged')], onA, TEAM);
    const genuine = await fleet.delivery('admin', 'a', TEAM);
    await fleet.settled();
    // Place would put both right at once, so it is kept from seeing them.
    fleet.hub.proxy.intercept(({ path, isWatch }) =>
      path.endsWith('/deliveries') && !isWatch ? { status: 503 } : undefined,
    );
    fleet.target.proxy.requests.length = 0;
    const forged = {
      ...genuine.spec,
      cluster: 'closed',
      clusterUid: spec.clusterUid,
      clusterDigest: spec.clusterDigest,
      bundleUid: own.metadata.uid,
    };
    await fleet.hub.apply(
      object(genuine.apiVersion, 'Delivery', deliveryName('admin', 'closed'), { spec: forged }, TEAM),
    );
    await fleet.hub.patch(genuine, { spec: { digest: spec.digest } });
    await expect
      .poll(async () => conditionOf(await fleet.delivery('admin', 'closed', TEAM), 'Stalled')?.reason)
      .toBe('Forbidden');
    await expect.poll(async () => conditionOf(await fleet.delivery('admin', 'a', TEAM))?.reason).toBe('SourceError');
    expect(fleet.target.proxy.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  });

  it('learns no namespace through a selector, and has its reports kept out of its reach', async () => {
    await fleet.put(
      'app',
      [configMap(undefined, 'c')],
      { targets: { clusterNames: ['a'], namespaceSelector: {} } },
      TEAM,
    );
    expect(conditionOf(await fleet.reaches('app', 'SourceError', 'Applied', TEAM)).message).toContain(
      'list namespaces',
    );
    await fleet.put('app', [configMap(TEAM, 'reported')], { ...onA, mode: 'Report' }, TEAM);
    await fleet.reaches('app', 'Pending', 'Applied', TEAM);
    const reportsIn = async (ns: string) =>
      (await fleet.hub.list(secret(ns, '', {}), 'kubeferry.dev/holds=report')).length;
    expect([await reportsIn(TEAM), await reportsIn('kubeferry')]).toEqual([0, 1]);
  });

  it('cannot keep alive what an admin takes away', async () => {
    await fleet.deliver('grants', [configMap(TEAM, 'granted'), configMap(TEAM, 'other')]);
    const uid = await fleet.target.uid(configMap(TEAM, 'granted'));
    await fleet.put('app', [configMap(TEAM, 'granted')], { ...onA, dependsOn: [{ bundle: 'never' }] }, TEAM);
    await fleet.reaches('app', 'Pending', 'Applied', TEAM);
    await fleet.deliver('grants', [configMap(TEAM, 'other')]);
    expect(await fleet.target.uid(configMap(TEAM, 'granted'))).not.toBe(uid);
  });
});

describe('the API server refuses a contradictory spec', () => {
  it.each([
    [bundle('x', { sources: [{ secretRef: { name: 'a' }, configMapRef: { name: 'a' } }] }), /exactly one of/],
    [bundle('x', { targets: { namespace: 'a', namespaceSelector: {} } }), /not both/],
    [bundle('x', { targets: { spreadBy: 'region' } }), /needs count/],
    [
      bundle('x', { targets: { clusterSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } } }),
      /need values/,
    ],
    [bundle('x', { overrides: [{ target: {}, omit: true, patch: {} }] }), /exactly one of/],
    [bundle('x', { dependsOn: [{ bundle: 'a', ready: 'true' }] }), /ready needs object/],
    [bundle('x', { rollout: { maxUnavailable: '0%' } }), /maxUnavailable/],
    [bundle('x', { rollout: { maxUnavailable: 0 } }), /maxUnavailable/],
    [bundle('x'.repeat(64)), /63 characters/],
    [targetCluster('x', { hub: true, eks: { name: 'a', region: 'eu-west-1' } }), /exactly one of/],
  ])('%#', async (one, message) => {
    await expect(fleet.hub.apply(one)).rejects.toThrow(message);
  });
});
