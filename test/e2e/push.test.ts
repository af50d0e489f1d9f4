import { randomBytes } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { simulateDeploymentStatus } from '../../cli/demo/deployment-status.ts';
import { type Any, until } from '../support/cluster.ts';
import {
  annotated,
  binding,
  bundle,
  configMap,
  deployment,
  namespace,
  object,
  secret,
  targetCluster,
} from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet({ targets: ['a', 'b'] });
const user = useUser(() => fleet.hub.proxy.kubeconfig);

const valued = (ns: string, value: string) => configMap(ns, 'settings', { value });
const broken = (ns: string) => object('v1', 'Service', 'broken', { spec: { ports: [{ port: 70_000 }] } }, ns);
const uploads = async (name: string) =>
  (await fleet.hub.list(secret('kubeferry', 'any', {}), `kubeferry.dev/bundle=${name},kubeferry.dev/holds=source`)).map(
    ({ metadata }) => metadata.name,
  );
const valuesOf = (ns: string) =>
  Promise.all(Object.values(fleet.targets).map(async (target) => (await target.get(valued(ns, '')))?.data.value));

beforeAll(async () => {
  await fleet.hub.patch(targetCluster('a'), { metadata: { labels: { env: 'staging' } } });
  await fleet.hub.patch(targetCluster('b'), { metadata: { labels: { env: 'prod' } } });
});

describe('push', () => {
  test('uploads only what changed, drops what it replaced, and writes nothing for the same content', async () => {
    const ns = await fleet.scratch();
    const many = (value: string) => [
      valued(ns, value),
      ...Array.from({ length: 400 }, (_, index) => configMap(ns, `c${index}`)),
    ];
    await user.runs(`push ${ns} -f - --cluster a --note first --wait applied`, many('1'));
    const before = await uploads(ns);
    expect(before.length).toBeGreaterThan(1);
    expect(await user.runs(`push ${ns} -f - --wait applied`, many('2'))).toContain(
      'revision 2 is applied on 1 cluster',
    );
    expect(await valuesOf(ns)).toEqual(['2', undefined]);
    const after = await uploads(ns);
    expect([after.length, after.filter((name) => !before.includes(name)).length]).toEqual([before.length, 1]);
    await fleet.settled();
    expect(await fleet.activity(() => user.runs(`push ${ns} -f - --note again --wait applied`, many('2')))).toEqual([]);
    expect((await user.json(`history ${ns}`)).items.map(({ note }: Any) => note)).toEqual(['first', undefined]);

    await fleet.hub.delete(secret('kubeferry', after[0], {}));
    await fleet.reaches(ns, 'SourceError');
    await user.runs(`push ${ns} -f - --wait applied`, many('2'));
  });

  test('delivers objects that together do not fit one Secret', async () => {
    const ns = await fleet.scratch();
    const sized = (name: string, bytes: number) =>
      object('v1', 'Secret', name, { data: { key: randomBytes(bytes).toString('base64') } }, ns);
    const objects = [sized('first', 350_000), sized('second', 900_000)];
    await user.runs(`push ${ns} -f - --cluster a --wait applied`, objects);
    expect((await fleet.target.get(objects[1])).data.key === objects[1].data.key).toBe(true);
  });

  test('refuses bad input before it writes anything', async () => {
    const ns = await fleet.scratch();
    user.write('typo.yaml', 'targets: {clusterName: [a]}');
    user.write('both.yaml', 'targets: {clusterNames: [a], namespace: x, namespaceSelector: {}}');
    user.write('bad.yaml', 'kind: ConfigMap\n  name: [');
    await fleet.settled();
    const activity = await fleet.activity(async () => {
      expect(await user.exits(2, `push ${ns} -f -`, [valued(ns, '1')])).toContain('say where it goes');
      expect(await user.exits(1, `push ${ns} -f bad.yaml --cluster a`)).toMatch(/bad\.yaml:\d/);
      expect(await user.exits(1, `push ${ns} -f - --bundle typo.yaml`, [valued(ns, '1')])).toContain(
        'did you mean clusterNames?',
      );
      expect(await user.exits(1, `push ${ns} -f - --bundle both.yaml`, [valued(ns, '1')])).toContain('not both');
      expect(await user.exits(2, `push ${ns} -f - --cluster a --wait stage=x`, [valued(ns, '1')])).toContain(
        'no stage x',
      );
    });
    expect(activity).toEqual([]);
  });

  test("tells -n from the objects' namespace", async () => {
    const line = 'push web -f - --all-clusters -n';
    const objects = [configMap(undefined, 'a')];
    expect(await user.exits(1, `${line} shop`, objects)).toMatch(/the hub has no namespace shop: .*--target-namespace/);
    expect(await user.runs(`${line} default`, objects)).toMatch(/default is no tenant of a, b; .*--target-namespace/);
  });

  test('takes a folder that holds its own --bundle file', async () => {
    const ns = await fleet.scratch();
    user.write(`${ns}/bundle.yaml`, [bundle(ns, { targets: { clusterNames: ['a'] } })]);
    user.write(`${ns}/settings.yaml`, [valued(ns, '1')]);
    expect(await user.exits(1, `push ${ns} -f ${ns} --cluster a`)).toMatch(/bundle\.yaml:1: .*pass it with --bundle/);
    expect(await user.runs(`push ${ns} -f ${ns} --bundle ./${ns}/bundle.yaml --wait applied`)).toContain('1 object');
    expect(await valuesOf(ns)).toEqual(['1', undefined]);
  });

  test("keeps omitted flags, the user's sources and what an operator did, and drops clusters only when allowed", async () => {
    const ns = await fleet.scratch();
    const objects = [configMap(undefined, 'pushed')];
    const sources = [{ manifests: [configMap(ns, 'inline')] }];
    user.write('spec.yaml', [{ sources, targets: { clusterSelector: {} } }]);
    await user.runs(
      `push ${ns} -f - --bundle spec.yaml --target-namespace ${ns} --recreate --take-over --wait applied`,
      objects,
    );
    expect(await user.exits(1, `push ${ns} -f - -l env=prdo`, objects)).toContain('drop 2 clusters (a, b)');
    await user.runs(`push ${ns} -f - -l env=staging --allow-deselect --no-take-over --wait applied`, objects);
    const { spec } = await fleet.bundle(ns);
    expect(spec).toEqual({
      sources: [{ secretRef: expect.anything() }, ...sources],
      targets: { clusterSelector: { matchLabels: { env: 'staging' } }, namespace: ns },
      policy: { recreate: 'IfImmutable' },
    });
    await user.runs(`suspend ${ns}`);
    user.write('whole.yaml', [bundle(ns, { targets: { clusterNames: ['a'] } })]);
    expect(await user.runs(`push ${ns} --bundle whole.yaml --allow-prune`)).toContain('is suspended');
    expect((await fleet.bundle(ns)).spec).toEqual({
      sources: spec.sources.slice(0, 1),
      targets: { clusterNames: ['a'] },
      suspend: true,
      suspensions: [{ action: 'Suspend', at: expect.any(String), by: expect.any(String) }],
      pruneApprovals: [{ revision: 2, objects: ['ConfigMap//pushed', `ConfigMap/${ns}/inline`] }],
    });
    expect(await user.runs(`push ${ns} -f - -l env=none --allow-deselect`, objects)).toContain('no cluster matches');
  });

  test('the same content overwrites a cluster that is ahead of a restored hub', async () => {
    const ns = await fleet.scratch();
    await user.runs(`push ${ns} -f - --cluster a --wait applied`, [valued(ns, '1')]);
    const secrets = () => fleet.hub.list(secret('kubeferry', 'any', {}), `kubeferry.dev/bundle=${ns}`);
    const backup = [...(await secrets()), await fleet.bundle(ns)];
    await user.runs(`push ${ns} -f - --wait applied`, [valued(ns, '2')]);
    await fleet.pause();
    await fleet.hub.patch(bundle(ns), { metadata: { finalizers: null } });
    for (const lost of [bundle(ns), await fleet.delivery(ns), ...(await secrets())]) await fleet.hub.delete(lost);
    for (const { status, metadata, ...saved } of backup) {
      const { name, namespace, labels, annotations } = metadata;
      await fleet.hub.apply({ ...saved, metadata: { name, namespace, labels, annotations } });
    }
    await fleet.resume();
    await fleet.reaches(ns, 'TargetAhead', 'Stalled');
    await user.runs(`push ${ns} -f - --wait ready`, [valued(ns, '1')]);
    expect(await valuesOf(ns)).toEqual(['1', undefined]);
  });

  test('pushes that race leave a Bundle whose uploads all exist', async () => {
    const ns = await fleet.scratch();
    await Promise.all(
      ['1', '2', '1', '3'].map((value) => user.runs(`push ${ns} -f - --cluster a`, [valued(ns, value)])),
    );
    await fleet.reaches(ns, 'Applied');
    expect(await uploads(ns)).toEqual(
      (await fleet.bundle(ns)).spec.sources.map(({ secretRef }: Any) => secretRef.name),
    );
  });
});

describe('--wait', () => {
  test('is not satisfied by the status from before a push, an input or a sync', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(configMap('kubeferry', ns, { value: '1' }));
    user.write('input.yaml', [
      { inputs: [{ name: 'given', configMapRef: { name: ns } }], targets: { clusterNames: ['a'] } },
    ]);
    const objects = [valued(ns, '{{ferry inputs.given.value }}')];
    await user.runs(`push ${ns} -f - --bundle input.yaml --wait applied`, objects);
    await fleet.pause();
    const unseen = 'waiting for kubeferry to see the change';
    expect(await user.exits(1, `sync ${ns} --wait applied --timeout 300ms`)).toContain(unseen);
    await fleet.hub.apply(configMap('kubeferry', ns, { value: '2' }));
    expect(await user.exits(1, `push ${ns} -f - --wait applied --timeout 300ms`, objects)).toContain(unseen);

    const lease = object('coordination.k8s.io/v1', 'Lease', 'kubeferry-watch-0', {}, 'kubeferry');
    await fleet.hub.patch(lease, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
    expect(await user.exits(1, `push ${ns} -f - --wait applied --timeout 300ms`, [valued(ns, '3')])).toContain(
      'nothing is running',
    );
    expect(await user.runs(`sync ${ns}`)).toContain('may not take effect yet, as nothing is running');
    const status = await user.runs('status');
    expect(status).toContain('may be out of date');
    expect(status).toMatch(new RegExp(`${ns} +\\? +Unseen +0/1 +Unseen`));
  });

  test('says at Ctrl-C that the push goes on, and ends by the signal', async () => {
    const ns = await fleet.scratch();
    const waiting = user.start(`push ${ns} -f - --cluster a --wait ready`, [deployment(ns, 'web')]);
    await waiting.prints('waiting for revision 1 to be ready');
    waiting.signal('SIGINT');
    expect(await waiting.done).toMatchObject({ code: null, stderr: expect.stringContaining('still takes effect') });
  });

  test('ends at once on a failure, and when another push replaces its own', async () => {
    const ns = await fleet.scratch();
    const failed = await user.exits(1, `push ${ns} -f - --cluster a --wait applied --timeout 1h`, [broken(ns)]);
    expect(failed).toMatch(/Service .*broken on a\n.*Invalid: .*70000/);
    expect(await user.runs(`status ${ns}`)).toContain('must be between 1 and 65535');
    const waiting = user.start(`push ${ns} -f - --wait ready --timeout 1h`, [deployment(ns, 'web')]);
    await waiting.prints('waiting for revision 2 to be ready');
    await user.runs(`push ${ns} -f - --allow-prune`, [valued(ns, '1')]);
    expect(await waiting.done).toMatchObject({ code: 1, stderr: expect.stringContaining('has replaced this one') });
  });
});

describe('steering', () => {
  test('a rollout stops at a bad change, waits for approval of the right revision, and rolls back', async () => {
    const ns = await fleet.scratch();
    const stage = (name: string, more = {}) => ({ name, clusterSelector: { matchLabels: { env: name } }, ...more });
    const rollout = { stages: [stage('staging'), stage('prod', { approval: true })] };
    user.write('staged.yaml', [{ targets: { clusterSelector: {} }, rollout }]);
    const push = (code: number, goal: string, objects: Any[]) =>
      user.exits(code, `push ${ns} -f - --bundle staged.yaml --wait ${goal}`, objects);
    await push(0, 'stage=staging', [valued(ns, '1')]);
    expect(await user.runs(`promote ${ns} --wait ready`)).toContain('promoted revision 1 into stage prod');
    expect(await user.exits(1, `rollback ${ns}`)).toContain('no earlier revision');
    expect(await push(1, 'ready', [valued(ns, '2'), broken(ns)])).toContain('halted');
    await push(0, 'stage=staging', [valued(ns, '3')]);
    expect(await user.runs(`status ${ns}`)).toContain(`kubeferry approve ${ns} --stage prod --revision 3`);
    expect(await user.runs(`approve ${ns} --stage prod --revision 2`)).toContain('does not release');
    expect(await user.exits(1, `approve ${ns} --stage prod --revision 4`)).toContain('no revision 4');
    await fleet.settled();
    expect(await valuesOf(ns)).toEqual(['3', '1']);
    await user.runs(`approve ${ns} --stage prod --wait ready`);
    expect(await valuesOf(ns)).toEqual(['3', '3']);

    expect(await user.runs(`rollback ${ns} --to 2 --dry-run`)).toContain('revision 2 never finished its rollout');
    expect(await user.runs(`rollback ${ns} --dry-run`)).toContain(`changes ConfigMap ${ns}/settings`);
    expect((await fleet.bundle(ns)).spec.revision).toBeUndefined();
    await user.runs(`rollback ${ns} --wait ready`);
    expect(await valuesOf(ns)).toEqual(['1', '1']);
    expect(await user.runs(`history ${ns}`)).toMatch(/^1 .* 2 +pinned\n2 .* rolled back\n[^$]*promoted revision 1/m);
    expect(await push(1, 'ready', [valued(ns, '3')])).toContain('add --force');
    expect(await user.runs('status')).toContain('1 (pinned)');
    expect(await user.exits(1, `rollback ${ns} --to 9`)).toContain('which has 1, 2, 3');
    await push(0, 'stage=staging', [valued(ns, '4')]);
    expect((await fleet.bundle(ns)).spec.revision).toBeUndefined();
  });

  test('a suspended cluster is left alone until it is resumed, and status --watch follows', async () => {
    const ns = await fleet.scratch();
    const stopping = new AbortController();
    simulateDeploymentStatus(fleet.target.client, stopping.signal);
    await user
      .runs(`push ${ns} -f - --cluster a --wait ready`, [valued(ns, '1'), deployment(ns, 'web')])
      .finally(() => stopping.abort());
    const watching = user.start(`status ${ns} --watch`);
    await watching.prints(`${ns}: Ready`);
    expect(await user.exits(1, `suspend ${ns} --cluster c`)).toContain('no cluster named c');
    await user.runs(`suspend ${ns} --cluster a`);
    await watching.prints(`${ns}: Suspended`);
    await fleet.settled();
    await fleet.target.patch(valued(ns, ''), { data: { value: 'edited' } });
    expect(await user.runs(`resume ${ns}`)).toContain('stays suspended on a');
    expect(await valuesOf(ns)).toEqual(['edited', undefined]);
    await user.runs(`resume ${ns} --cluster a`);
    await user.runs(`sync ${ns} --force --wait applied`);
    expect(await valuesOf(ns)).toEqual(['1', undefined]);
    watching.signal('SIGINT');
    expect((await watching.done).code).toBe(0);
  });

  test('delete says what it left and why it waits, and --orphan ends a deletion that is stuck', async () => {
    const ns = await fleet.scratch();
    await user.runs(`push ${ns} -f - --all-clusters --wait applied`, [namespace(`${ns}-own`), valued(ns, '1')]);
    expect(await user.runs(`delete ${ns}`)).toMatch(
      /Namespace .*-own on (a, b|b, a)\n.*HoldsData.*\n.*removed from 2 clusters/,
    );
    expect([await valuesOf(ns), await uploads(ns)]).toEqual([[undefined, undefined], []]);
    expect(await user.exits(1, `delete ${ns}`)).toContain('there is no Bundle');

    await user.runs(`push ${ns} -f - --cluster a --wait applied`, [valued(ns, '2')]);
    await user.runs(`suspend ${ns}`);
    const deleting = user.start(`delete ${ns}`);
    await deleting.prints(/it is suspended.*--orphan/);
    expect(await user.exits(1, `push ${ns} -f -`, [valued(ns, '3')])).toContain('is being deleted');
    await user.runs(`delete ${ns} --orphan`);
    expect(await deleting.done).toMatchObject({ code: 0, stdout: expect.stringContaining('its objects stay on a') });
    expect(await valuesOf(ns)).toEqual(['2', undefined]);
  });
});

describe('diff', () => {
  test('shows each change once for the clusters that share it, and writes nothing', async () => {
    const ns = await fleet.scratch();
    const before = [valued(ns, '1'), binding(ns, 'readers', 'view'), configMap(ns, 'old'), namespace(`${ns}-own`)];
    await user.runs(`push ${ns} -f - --all-clusters --wait applied`, before);
    const gate = JSON.stringify([{ object: { apiVersion: 'v1', kind: 'ConfigMap', namespace: ns, name: 'gate' } }]);
    const after = [
      valued(ns, '2'),
      binding(ns, 'readers', 'edit'),
      configMap(ns, 'new', { on: '{{ferry cluster.name }}' }),
    ];
    await fleet.settled();
    const activity = await fleet.activity(async () => {
      expect(await user.runs(`diff ${ns} -f -`, before)).toBe('a, b: no changes\n');
      const text = await user.exits(1, `diff ${ns} -f -`, after);
      expect(text.match(/^(create|update|recreate|prune) .*/gm)).toEqual([
        expect.stringMatching(/^create ConfigMap .*new on [ab]$/),
        expect.stringMatching(/^create ConfigMap .*new on [ab]$/),
        `update ConfigMap ${ns}/settings on a, b`,
        `recreate RoleBinding ${ns}/readers on a, b`,
        `prune ConfigMap ${ns}/old on a, b`,
      ]);
      expect(text).toContain('-  value: "1"\n+  value: "2"');
      expect(text).toContain('a, b: 1 to create, 1 to update, 1 to recreate, 1 to prune, 1 left in place');
      expect(text).not.toMatch(/resourceVersion|managedFields|uid|kubeferry\.dev\/owner/);
      expect(await user.runs(`push ${ns} -f - --dry-run`, after)).toContain('nothing was written');
      expect(await user.json(`push ${ns} -f - --dry-run`, after)).toEqual(await user.json(`diff ${ns} -f -`, after));
      const held = [...before, broken(ns), annotated(configMap(ns, 'gated'), { 'depends-on': gate })];
      expect(await user.exits(2, `diff ${ns} -f -`, held)).toContain('1 waiting, 1 would fail');
      expect(await user.exits(1, `diff ${ns} -f - --cluster a`, before)).toContain('b: departs; its objects stay');
      user.write('prune.yaml', [{ targets: { clusterNames: ['a'], onDeselect: 'Prune' } }]);
      expect(await user.exits(1, `diff ${ns} --bundle prune.yaml`)).toContain('b: departs; 3 to prune');
    });
    expect(activity).toEqual([]);
  });
});

test('a secret value appears in no output, whether it is old, new, rendered or echoed by the server', async () => {
  const ns = await fleet.scratch();
  const marks = ['OLDMARK-2718281', 'NEWMARK-3141592', 'INLINEMARK-1618'] as const;
  const input = (password: string) => fleet.hub.apply(secret('kubeferry', ns, { password }));
  const spec = {
    sources: [{ manifests: [secret(ns, 'inline', { key: marks[2] })] }],
    inputs: [{ name: 'db', secretRef: { name: ns } }],
    targets: { clusterNames: ['a'] },
  };
  user.write('secret.yaml', [spec]);
  const rendered = configMap(ns, 'rendered', {
    plain: '{{ferry inputs.db.password }}',
    loud: '{{ferry toBase64(inputs.db.password.lowerAscii()) }}',
  });
  await input(marks[0]);
  user.transcript = '';
  await user.exits(1, `diff ${ns} -f - --bundle secret.yaml`, [rendered, secret(ns, 'own', { key: marks[0] })]);
  await user.runs(`push ${ns} -f - --bundle secret.yaml --wait applied`, [
    rendered,
    secret(ns, 'own', { key: marks[0] }),
  ]);
  await fleet.pause();
  await input(marks[1]);
  const untemplated = configMap(ns, 'rendered', { plain: 'public', loud: 'public' });
  expect(await user.exits(1, `diff ${ns} -f -`, [untemplated, secret(ns, 'own', { key: marks[1] })])).toContain(
    '*** (after)',
  );
  await user.json(`diff ${ns} -f -`, [rendered]);
  const echoing = [
    object('v1', 'Secret', 'typed', { data: { key: [marks[1]] } }, ns),
    deployment(ns, 'web', { replicas: '{{ferry inputs.db.password }}' }),
  ];
  await user.exits(2, `diff ${ns} -f -`, echoing);
  await fleet.resume();
  await user.exits(1, `push ${ns} -f - --wait applied`, echoing);
  await Promise.all(
    [`status ${ns}`, 'status', `status ${ns} -o yaml`, `history ${ns} -o json`].map((line) => user.runs(line)),
  );
  await user.runs(`delete ${ns}`);
  for (const form of marks.flatMap((mark) => [mark, btoa(mark), btoa(mark.toLowerCase())]))
    expect(user.transcript).not.toContain(form);
});

test('a tenant, who may list neither clusters nor Leases, can push, see status and delete', async () => {
  const ns = await fleet.scratch();
  const subject = (name: string) => [{ apiGroup: 'rbac.authorization.k8s.io', kind: 'User', name }];
  await fleet.hub.apply(namespace(ns));
  await fleet.hub.apply(binding(ns, 'tenant', 'kubeferry:tenant', subject('dev')));
  await fleet.target.apply(binding(undefined, ns, 'cluster-admin', subject('deployer')));
  await user.runs(`join a --tenant ${ns}=deployer`);
  const config = JSON.parse(fleet.hub.plane.kubeconfig);
  config.users[0].user.as = 'dev';
  const as = `-n ${ns} --kubeconfig ${user.write('tenant.yaml', [config])}`;
  await until('the binding to hold', () =>
    fleet.hub.client
      .as('dev')
      .list({ apiVersion: 'v1', plural: 'secrets', namespace: ns })
      .catch(() => undefined),
  );
  await user.runs(`push web -f - --cluster a --wait applied ${as}`, [valued(ns, '1')]);
  expect(await user.runs(`status ${as}`)).toMatch(/^BUNDLE.*\nweb +1 +Ready +1\/1 +Ready\n$/);
  expect(await user.runs('status -A')).toContain(`${ns}/web`);
  expect(await user.exits(1, `push web -f - -l env=prod ${as}`, [valued(ns, '1')])).toContain('may drop 1 cluster (a)');
  expect(await user.exits(2, `diff web -f - ${as}`, [valued(ns, '2')])).toContain('mode: Report');
  expect(await user.runs(['__complete', 'delete', ...as.split(' '), ''])).toBe('web\n');
  await user.runs(`delete web ${as}`);
  expect(await valuesOf(ns)).toEqual([undefined, undefined]);
});
