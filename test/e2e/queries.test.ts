import { expect, onTestFinished, test } from 'vitest';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, deployment, object, secret, targetCluster } from '../support/objects.ts';
import { startProxy } from '../support/proxy.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet({ targets: ['a', 'b'], controllers: true });
const user = useUser(() => fleet.hub.plane.kubeconfig);
const BOTH = { targets: { clusterNames: ['a', 'b'] } };
const PASSWORD = 'correct-horse-battery';
const dataOn = async (cluster: string, ns: string, name: string) =>
  (await fleet.targets[cluster]!.get(configMap(ns, name)))?.data;

test('an approver sees what waits, masked, and the history says who did what', async () => {
  const ns = await fleet.scratch();
  await user.runs('join a --label env=canary --annotation role=arn:aws:iam::1:role/a,b');
  await user.runs('join b --label env=prod --annotation role=arn:b');
  await fleet.hub.apply(secret('kubeferry', `${ns}-db`, { password: PASSWORD }));
  const stage = (name: string, approval?: true) => ({
    name,
    clusterSelector: { matchLabels: { env: name } },
    approval,
  });
  const inputs = [{ name: 'db', secretRef: { name: `${ns}-db` } }];
  user.write('gated.yaml', [{ ...BOTH, inputs, rollout: { stages: [stage('canary'), stage('prod', true)] } }]);
  const objects = (version: string) => [
    configMap(ns, 'app', {
      role: '{{ferry cluster.annotations.role }}',
      url: 'db://{{ferry inputs.db.password }}',
      version,
    }),
    secret(ns, 'token', { token: `token-of-${version}` }),
  ];
  const push = `push ${ns} -f - --bundle gated.yaml`;
  await user.runs(`${push} --wait stage=canary`, objects('one'));
  await user.runs(`approve ${ns} --stage prod --wait ready`);
  await user.runs(`${push} --note second --wait stage=canary`, objects('two'));
  await fleet.when(ns, ({ status }) => status.rollout.waitsFor === 'Approval');
  await until(
    'the approval to time out',
    async () => (await user.start(`sync ${ns} --wait ready --timeout 1s`).done).code === 3,
  );
  expect(await user.exits(1, `status ${ns} --check`)).toContain(`To review it: kubeferry diff ${ns} --to 2`);

  const diff = await user.exits(1, `diff ${ns} --to 2`);
  expect(diff).toMatch(
    /From revision 1 to revision 2:\nupdate ConfigMap \S+ on a, b\n.*- {2}version: one\n\+ {2}version: two\n/s,
  );
  expect(diff.match(/version: two/g)).toHaveLength(1);
  expect(diff).toMatch(/- {2}token: .\*\*\* \(before\)/);
  expect(await user.exits(1, `diff ${ns} -f - --only b --summary`, objects('three'))).toBe(
    `update ConfigMap ${ns}/app on b\nupdate Secret ${ns}/token on b\n\nb: 2 to update\n`,
  );
  const shown = await user.json(`show ${ns} --cluster b`);
  expect([shown.revision, shown.items[0].data]).toEqual([1, { role: 'arn:b', url: '***', version: 'one' }]);
  expect(await user.runs(`show ${ns}`)).toMatch(/revision 2, as written.*db:\/\/\{\{ferry inputs.db.password/s);
  expect(await user.exits(1, `show ${ns} --revision 9`)).toContain('not in the history, which has 1, 2');
  expect(await user.runs(`history ${ns}`)).toMatch(/^1 +\d{4}-\d\d-\d\d \d\d:\d\d +2 +1 +in use$/m);

  await user.runs(`rollback ${ns} --wait ready`);
  await fleet.hub.patch(bundle(ns), { spec: { policy: { prune: 'None' } } });
  await fleet.when(ns, ({ status }) => status.revision === 3);
  const { events } = await user.json(`history ${ns}`);
  const me = (await user.shell('kubectl auth whoami -o jsonpath={.status.userInfo.username}')).trim();
  expect(events.map(({ by, message }: Any) => [by, message])).toEqual([
    [me, 'pushed revision 1'],
    [me, 'approved revision 1 for stage prod'],
    [me, 'pushed revision 2: second'],
    [me, 'rolled back from revision 2 to 1'],
    [undefined, 'made revision 3'],
  ]);
  expect(user.transcript).not.toMatch(new RegExp(`${PASSWORD}|token-of-`));
});

test('images, clusters and tree say what is there, and not what is wanted', async () => {
  const ns = await fleet.scratch();
  const web = (image: string, spec = {}) => deployment(ns, 'web', spec, { image });
  await fleet.deliver(ns, [web('web:1')]);
  await fleet.target.makeAvailable(web(''));
  await fleet.reaches(ns, 'Ready', 'Ready');
  await fleet.fails(ns, [web('web:2', { replicas: -1 })]);
  expect(await user.runs('images web')).toBe(`web:1\n  ${ns}: a\n`);
  expect(await user.exits(1, 'status --cluster a --check')).toMatch(/^a: Failed, 0\/1 .* 1 > 2 +Failed.*replicas/s);

  await fleet.deliver(ns, [web('web:3'), configMap(ns, 'settings')]);
  const waiting = {
    name: 'main',
    image: 'web:3',
    imageID: '',
    ready: false,
    restartCount: 0,
    state: { waiting: { reason: 'ErrImagePull' } },
  };
  const pod = object('v1', 'Pod', 'web-1', web('web:3').spec.template, ns);
  await until('the pod', () => fleet.target.apply(pod).catch(() => undefined));
  await fleet.target.setStatus(pod, { phase: 'Pending', containerStatuses: [waiting] });
  expect((await user.json('images w*b:')).items.map(({ image, state }: Any) => `${image} ${state}`)).toEqual([
    'web:1 Replacing',
    'web:3 Unhealthy',
  ]);
  expect(await user.runs(`tree ${ns} --cluster a`)).toMatch(
    /revision 3\n {2}Deployment \S+: Progressing.*\n {4}Pod web-1: Pending; .*cannot pull.*\n {2}ConfigMap \S+: Healthy\n$/,
  );
  expect(await user.runs('clusters')).toMatch(/^a +Unhealthy +0\/1.*\nb +Ready +0\/0/m);
  expect(await user.exits(1, 'status --cluster c')).toContain('no cluster named c');
});

test('a suspended cluster gets no Bundle, old or new, until its time is up', async () => {
  const ns = await fleet.scratch();
  await fleet.deliver(ns, [configMap(ns, 'old', { v: '1' })], BOTH);
  expect(await user.exits(1, 'suspend --all --cluster b,c')).toContain('no cluster named c');
  await user.runs(['suspend', '--all', '--cluster', 'b', '--for', '4h', '--reason', 'etcd upgrade']);
  await user.runs('join b --label rejoined=yes');
  const tolerant = '--cluster a,b --wait ready --tolerate suspended';
  for (const [name, made] of [
    [ns, 'old'],
    [`${ns}-late`, 'late'],
  ]) {
    user.write('spec.yaml', [{ sources: [{ manifests: [configMap(ns, made!, { v: '2' })] }] }]);
    expect(await user.runs(`push ${name} --bundle spec.yaml ${tolerant}`)).toContain(
      'ready on 1 cluster, but not on b (suspended)',
    );
  }
  expect([await dataOn('b', ns, 'old'), await dataOn('b', ns, 'late')]).toEqual([{ v: '1' }, undefined]);
  expect(await user.runs('status --cluster b')).toMatch(
    /^b: Suspended.*suspended by \S+ until .* UTC: etcd upgrade.*resume --all --cluster b/s,
  );
  expect(await user.runs(`status ${ns}`)).toMatch(/the cluster is suspended until .*: etcd upgrade/);

  await user.runs('suspend --all --cluster b --for 1s');
  await user.runs(`suspend ${ns} --cluster b --for 2s`);
  await until('both to arrive', async () => (await dataOn('b', ns, 'old')).v === '2' && dataOn('b', ns, 'late'));
  expect((await fleet.hub.get(targetCluster('b'))).spec.suspend).toBeUndefined();
  expect(await user.runs(`history ${ns}`)).toMatch(
    /suspended every Bundle on b until .*etcd upgrade.*resumed it on b, as its time was up/s,
  );
});

test('a suspension that is lifted with kubectl is recorded as resumed, on a Bundle and on a cluster', async () => {
  const ns = await fleet.scratch();
  await fleet.deliver(ns, [configMap(ns, 'c', {})], BOTH);
  await user.runs(`suspend ${ns} --for 4h`);
  await user.runs('suspend --all --cluster b --for 4h');
  for (const subject of [bundle(ns), targetCluster('b')]) {
    await fleet.hub.client.mergePatch(await fleet.hub.at(subject), { spec: { suspend: false } }, {});
    await until('the record', async () => (await fleet.hub.get(subject)).spec.suspensions.at(-1).action === 'Resume');
  }
  expect(await user.runs(`history ${ns}`)).toMatch(/resumed it on every cluster\n.*resumed every Bundle on b\n$/);
});

test('tenant add gives a team all that it needs to deliver to its namespace, and to no other', async () => {
  const add = 'tenant add shop --all-clusters --user ana --allow-url https://git.example/shop/';
  expect(await user.runs(add)).toContain('on a, b they deliver as system:serviceaccount:shop:kubeferry-deployer');
  await user.runs('tenant add shop --all-clusters --allow-url oci://registry.example/shop');
  const tenant = await fleet.hub.get(object('kubeferry.dev/v1alpha1', 'Tenant', 'shop'));
  expect(tenant.spec.allowedUrls).toEqual(['https://git.example/shop/', 'oci://registry.example/shop']);
  expect(await user.exits(2, 'tenant add kube-system --all-clusters')).toContain('cannot be');

  const config = JSON.parse(await user.shell('kubectl config view --raw -o json'));
  config.users[0].user.as = 'ana';
  const ana = { KUBECONFIG: user.write('ana.json', [config]) };
  expect(await user.exits(1, 'status', [], ana)).toContain('name it with -n');
  const push = 'push cart -n shop -f - --all-clusters --target-namespace shop --wait ready';
  await user.runs(push, [configMap(undefined, 'cart')], ana);
  expect(await user.runs('clusters -n shop', [], ana)).toMatch(/a +Ready +1\/1\nb +Ready +1\/1/);
  await user.exits(1, push, [configMap(undefined, 'cart'), configMap('default', 'elsewhere')], ana);
  expect(conditionOf(await fleet.bundle('cart', 'shop')).message).toMatch(/forbidden/i);
  expect(await user.exits(1, 'diff cart -n shop --from 1 --to 2', [], ana)).toContain(
    'create ConfigMap default/elsewhere, as written',
  );
});

test('a Bundle is split, and put together again, with its objects in place', async () => {
  const ns = await fleet.scratch();
  const [stays, moves, part] = [configMap(ns, 'stays'), configMap(ns, 'moves'), `${ns}-part`];
  await user.runs(`push ${ns} -f - --cluster a,b --wait ready`, [stays, moves]);
  await fleet.when(ns, ({ status }) => status.rollout.completedRevision === 1);
  const uid = await fleet.target.uid(moves);
  await user.runs(`push ${part} -f - --cluster a,b`, [moves]);
  await fleet.when(part, ({ status }) => status.failures?.length === 2);
  expect(await user.runs(`status ${part}`)).toMatch(/ConfigMap \S+ on a, b\n +OwnedByOther/);
  expect(await user.exits(1, `diff ${ns} -f - --summary`, [stays])).toContain('hand over ConfigMap');
  await user.runs(`push ${ns} -f - --wait ready`, [stays]);
  await fleet.reaches(part, 'Ready', 'Ready');

  await user.runs(`rollback ${ns}`);
  await fleet.when(ns, ({ status }) => status.revision === 1 && status.failures);
  expect(await user.exits(1, `diff ${ns} -f -`, [configMap(ns, 'new'), stays])).toContain('would end the pin');
  expect(await user.runs(`delete ${part}`)).not.toMatch(/--orphan|it has been removed/);
  await fleet.reaches(ns, 'Ready', 'Ready');
  expect(await fleet.target.uid(moves)).toBe(uid);
});

test('a wait goes on without an unreachable cluster only if that is tolerated', async () => {
  const ns = await fleet.scratch();
  const stopped = await startProxy(fleet.target.plane);
  await stopped.stop();
  await fleet.join('gone', stopped.kubeconfig);
  onTestFinished(() => fleet.hub.delete(targetCluster('gone')));
  const push = `push ${ns} -f - --cluster a,gone --wait applied --tolerate`;
  const objects = [configMap(ns, 'app')];
  expect(await user.runs(`${push} unreachable`, objects)).toContain('on 1 cluster, but not on gone (unreachable)');
  expect(await user.exits(1, `${push} suspended --timeout 1s`, objects)).toContain('timed out');
});

test('an object of an unknown kind is shown with no namespace that it does not name', async () => {
  const ns = await fleet.scratch();
  await fleet.put(ns, [
    object('example.com/v1', 'ClusterIssuer', 'acme', { spec: { name: '{{ ferry cluster.name }}' } }),
  ]);
  await fleet.when(ns, ({ status }) => status.failures ?? status.pending);
  expect(await user.runs(`status ${ns}`)).toMatch(/^ {2}ClusterIssuer acme on a$.*ClusterIssuer acme has a space/ms);
});
