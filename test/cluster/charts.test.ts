import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { joinCluster } from '../../lib/operations/clusters/join.ts';
import { sync } from '../../lib/operations/sync.ts';
import { RenderingStore } from '../../lib/revisions/renderings.ts';
import { chartsOn, configTemplate, PASSWORD_TEMPLATE, WatchedRenderer } from '../support/charts.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, crd, deployment, namespace, object, secret, targetCluster } from '../support/objects.ts';
import { refusal } from '../support/proxy.ts';
import { usePulls } from '../support/pulls.ts';
import { useFleet } from '../support/use-fleet.ts';

const renderer = new WatchedRenderer();
const fleet = useFleet({ targets: ['a', 'b'], renderer });
const pulls = usePulls(fleet);
const charts = chartsOn(fleet);

const ENV = '{{ferry cluster.labels.env }}';
const SETTINGS = { settings: configTemplate('settings', { value: '.Values.value' }) };
const DRAWN = { token: configTemplate('token', { token: 'randAlphaNum 20 | b64enc' }, 'Secret') };
const MANY = {
  many: `{{- range until (int .Values.count) }}\n---\n${configTemplate('c{{ . }}', { n: '.' })}{{- end }}`,
};

const label = (cluster: string, env: string) =>
  fleet.hub.patch(targetCluster(cluster), { metadata: { labels: { env } } });
const onBoth = <T>(read: (cluster: Any) => Promise<T>) => Promise.all(Object.values(fleet.targets).map(read));
const valuesOf = (ns: string) => onBoth(async (one) => (await one.get(configMap(ns, 'settings')))?.data.value);
const dataOf = (ns: string, name: string) =>
  onBoth(async (one) =>
    Buffer.from(Object.values<string>((await one.get(secret(ns, name, {}))).data)[0]!, 'base64').toString(),
  );
const countsOf = (ns: string) =>
  onBoth(async (one) => (await one.list(configMap(ns, ''), 'kubeferry.dev/cluster')).length);
const isReadyAt = (ns: string, revision: number) =>
  fleet.when(ns, (found) => found.status.revision === revision && conditionOf(found, 'Ready').status === 'True');

beforeEach(async () => {
  renderer.before = undefined;
  await Promise.all([label('a', 'dev'), label('b', 'prod')]);
});

describe('a rendering', () => {
  test('keeps its random values through a sync and a rotation, which is a revision where a draw holds the secret', async () => {
    const ns = await fleet.scratch();
    const rotate = (password: string) => fleet.hub.apply(secret('kubeferry', ns, { password }));
    const given = (pipeline: string) => configTemplate('given', { password: `${pipeline} | b64enc` }, 'Secret');
    const deliver = (chart: Any) =>
      charts.deliver(
        ns,
        chart,
        { values: { password: '{{ferry inputs.db.password }}' } },
        { inputs: [{ name: 'db', secretRef: { name: ns } }] },
      );
    const drawn = async () => [await dataOf(ns, 'token'), await dataOf(ns, 'db')];
    const requests = () =>
      Promise.all(['a', 'b'].map(async (one) => (await fleet.delivery(ns, one)).spec.rendering.request));
    await rotate('first-password');
    await deliver({ ...DRAWN, db: PASSWORD_TEMPLATE, given: given('.Values.password') });
    const [first, asked] = [await drawn(), await requests()];
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, {});
    await until('the new renderings', async () => (await requests()).every((one) => !asked.includes(one)));
    await fleet.settled();
    expect(await drawn()).toEqual(first);

    await rotate('second-password');
    await expect.poll(() => dataOf(ns, 'given')).toEqual(['second-password', 'second-password']);
    await isReadyAt(ns, 1);
    expect(await drawn()).toEqual(first);

    await deliver({ ...DRAWN, db: PASSWORD_TEMPLATE, given: given('print .Values.password (randAlphaNum 8)') });
    await rotate('third-password');
    await isReadyAt(ns, 3);
    expect(await dataOf(ns, 'given')).toEqual(Array(2).fill(expect.stringContaining('third-password')));
  });

  test('is made once for its values, which are filled in before Helm runs', async () => {
    const ns = await fleet.scratch();
    const chart = { settings: configTemplate('settings', { value: 'tpl .Values.value . | upper' }) };
    await charts.deliver(ns, chart, { values: { value: 'same' } });
    expect([await valuesOf(ns), renderer.count(ns)]).toEqual([['SAME', 'SAME'], 1]);

    await charts.deliver(ns, chart, { values: { value: ENV } });
    expect([await valuesOf(ns), renderer.count(ns)]).toEqual([['DEV', 'PROD'], 3]);

    const overrides = [{ clusterNames: ['b'], target: { name: 'settings' }, patch: { data: { value: 'patched' } } }];
    await charts.deliver(ns, chart, { values: { value: ENV } }, { overrides });
    expect([await valuesOf(ns), renderer.count(ns)]).toEqual([['DEV', 'patched'], 3]);
  });

  test('with random values is each cluster’s own, outlasts a push, a restart, drift and sync, and is rolled back exactly', async () => {
    const ns = await fleet.scratch();
    const chart = { ...SETTINGS, ...DRAWN };
    await charts.deliver(ns, chart, { values: { value: 'one' } });
    const first = await dataOf(ns, 'token');
    expect(first[0]).not.toBe(first[1]);
    await fleet.settled();
    expect(await fleet.activity(() => charts.push(ns, chart, { values: { value: 'one' } }), 200)).toEqual([]);
    const { clusters } = await charts.diff(ns, chart, { values: { value: 'one' } });
    expect(clusters.map(({ changes, error }: Any) => error ?? changes)).toEqual([[], []]);

    await fleet.restart();
    await fleet.target.delete(secret(ns, 'token', {}));
    await until('the repair', () => fleet.target.get(secret(ns, 'token', {})));
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, {});
    await fleet.settled();
    expect([await dataOf(ns, 'token'), renderer.count(ns)]).toEqual([first, 2]);

    await charts.deliver(ns, chart, { values: { value: 'two' } });
    expect(await dataOf(ns, 'token')).not.toContain(first[0]);
    await fleet.hub.patch(bundle(ns), { spec: { revision: 1 } });
    await isReadyAt(ns, 1);
    expect([await dataOf(ns, 'token'), await valuesOf(ns), renderer.count(ns)]).toEqual([first, ['one', 'one'], 4]);
  });

  test('is made for a cluster that is selected or relabelled later, and goes out within maxUnavailable', async () => {
    const ns = await fleet.scratch();
    const web = deployment(undefined, 'web', {}, { image: 'web:{{ .Values.value }}' });
    const put = (clusterNames: string[]) =>
      charts.push(
        ns,
        { ...SETTINGS, web },
        { values: { value: ENV } },
        { targets: { clusterNames, namespace: ns }, rollout: { maxUnavailable: 1 } },
      );
    const makeAvailable = (name: string) => fleet.targets[name]!.makeAvailable(deployment(ns, 'web'));
    for (const names of [['a'], ['a', 'b']]) {
      await put(names);
      await fleet.reaches(ns, 'Applied');
      await makeAvailable(names.at(-1)!);
      await isReadyAt(ns, 1);
    }
    await Promise.all([label('a', 'next'), label('b', 'next')]);
    await expect.poll(() => valuesOf(ns)).toContain('next');
    await fleet.settled();
    const values = await valuesOf(ns);
    expect(values.filter((value) => value === 'next')).toHaveLength(1);
    expect(conditionOf(await fleet.bundle(ns))).toMatchObject({
      status: 'Unknown',
      message: expect.stringContaining('waits'),
    });
    await makeAvailable(values[0] === 'next' ? 'a' : 'b');
    await expect.poll(() => valuesOf(ns)).toEqual(['next', 'next']);
    expect((await fleet.bundle(ns)).status.latestRevision).toBe(1);
  });

  test('sees its cluster’s capabilities, and new ones only after sync', async () => {
    const ns = await fleet.scratch();
    const has = (name: string) => `(.Capabilities.APIVersions.Has "${name}")`;
    const chart = {
      settings: configTemplate('settings', { value: `list ${has('policy/v1beta1')} ${has('caps.example.com/v1')}` }),
    };
    await charts.deliver(ns, chart);
    expect([await valuesOf(ns), renderer.count(ns)]).toEqual([['[false false]', '[false false]'], 1]);
    await fleet.target.apply(crd('caps.example.com', 'Gadget'));
    const discovered = { accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList' };
    await until('discovery', async () =>
      JSON.stringify(await fleet.target.client.request('GET', '/apis', discovered)).includes('Gadget'),
    );
    await fleet.settled();
    expect(renderer.count(ns)).toBe(1);
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, {});
    await expect.poll(() => valuesOf(ns)).toEqual(['[false true]', '[false false]']);
  });

  test('that fails or is slow changes nothing, is named in status, and stops neither repairs nor other Bundles', async () => {
    const [ns, other] = [await fleet.scratch(), await fleet.scratch()];
    await charts.deliver(ns, SETTINGS, { values: { value: 'good' } });
    await charts.push(ns, { ...SETTINGS, broken: '\n{{ fail "no luck" }}' }, { values: { value: 'bad' } });
    expect(await charts.failure(ns, /no luck/)).toMatch(/revision 2 does not render.*templates\/broken.yaml:2/);
    await charts.push(ns, SETTINGS, { values: { value: '{{ferry cluster.labels.missing }}' } });
    await charts.failure(ns, /revision 3 does not render: values.value: .*missing/);
    await charts.push(ns, { nothing: '' });
    await charts.failure(ns, /gives no objects/);

    const release = Promise.withResolvers<void>();
    renderer.before = ({ helm }) => (helm?.namespace === ns ? release.promise : undefined);
    const started = renderer.count(ns);
    await charts.push(ns, SETTINGS, { values: { value: 'slow' } });
    await until('the render to start', () => renderer.count(ns) > started);
    await fleet.when(ns, (found) => conditionOf(found).message.includes('is being rendered'));
    await fleet.target.delete(configMap(ns, 'settings'));
    await charts.deliver(other, SETTINGS, { values: { value: 'other' } });
    await expect.poll(() => valuesOf(ns)).toEqual(['good', 'good']);
    release.resolve();
    await isReadyAt(ns, 5);
    expect(await valuesOf(ns)).toEqual(['slow', 'slow']);
  });

  test('of a cluster never reaches the one that replaces it', async () => {
    const ns = await fleet.scratch();
    const [a, b] = [fleet.targets.a!, fleet.targets.b!];
    const join = ({ proxy }: Any) => fleet.join(ns, proxy.kubeconfig, {}, { stateNamespace: ns });
    const chart = { ...DRAWN, settings: configTemplate('settings', { value: '.Release.IsUpgrade' }) };
    await join(a);
    onTestFinished(async () => {
      await fleet.remove(ns);
      await fleet.hub.delete(targetCluster(ns));
    });
    for (const value of [1, 2])
      await charts.deliver(ns, chart, { values: { value } }, { targets: { clusterNames: [ns], namespace: ns } });
    const { token } = (await a.get(secret(ns, 'token', {}))).data;
    await join(b);
    const release = Promise.withResolvers<void>();
    renderer.before = ({ helm }) => (helm?.namespace === ns ? release.promise : undefined);
    await joinCluster(fleet.hub.client, { name: ns, replace: true });
    await until('apply to wait', async () =>
      conditionOf(await fleet.delivery(ns, ns))?.message.includes('was replaced'),
    );
    const early = await b.get(secret(ns, 'token', {}));
    release.resolve();
    expect(early).toBeUndefined();
    await expect.poll(() => valuesOf(ns)).toEqual(['true', 'false']);
    await isReadyAt(ns, 2);
    expect((await b.get(secret(ns, 'token', {}))).data.token).not.toBe(token);
  });

  test('is deleted with its revision, and with its Bundle', async () => {
    const ns = await fleet.scratch();
    const targets = { clusterNames: ['a'], namespace: ns };
    for (let value = 1; value <= 12; value++) await charts.deliver(ns, SETTINGS, { values: { value } }, { targets });
    // Ten revisions are kept, and their renderings share one base.
    await expect
      .poll(async () => [(await charts.stored(ns)).length, (await charts.stored(ns, 'render-result')).length])
      .toEqual([11, 10]);
    await fleet.remove(ns);
    expect(await charts.stored(ns, 'source,revision,revision-part,rendering,render-result')).toEqual([]);
  });
});

describe('a large drop', () => {
  test('on any cluster holds the whole revision until it is approved', async () => {
    const ns = await fleet.scratch();
    const chart = { ...SETTINGS, ...MANY };
    await charts.deliver(ns, chart, { values: { value: 'one', count: 8 } });
    await charts.push(ns, chart, { values: { value: 'two', count: '{{ferry cluster.name == "b" ? 2 : 8 }}' } });
    const { status } = await fleet.reaches(ns, 'PruneNeedsApproval', 'Stalled');
    await fleet.settled();
    expect([await valuesOf(ns), await countsOf(ns)]).toEqual([
      ['one', 'one'],
      [9, 9],
    ]);
    expect(status.leftovers).toHaveLength(6);
    await fleet.hub.patch(bundle(ns), { spec: { pruneApprovals: [status.pruneRequest] } });
    await isReadyAt(ns, 2);
    expect([await valuesOf(ns), await countsOf(ns)]).toEqual([
      ['two', 'two'],
      [9, 3],
    ]);

    await charts.deliver(ns, chart, { values: { value: 'three', count: 1 } }, {}, { allowPrune: true });
    expect(await countsOf(ns)).toEqual([2, 2]);
  });

  test('is not covered by the --allow-prune of an earlier push that did not render', async () => {
    const ns = await fleet.scratch();
    await charts.deliver(ns, MANY, { values: { count: 8 } });
    await charts.push(
      ns,
      { ...MANY, broken: '{{ fail "no luck" }}' },
      { values: { count: 5 } },
      {},
      { allowPrune: true },
    );
    await charts.failure(ns, /no luck/);
    await charts.push(ns, MANY, { values: { count: 1 } });
    await fleet.when(
      ns,
      (found) =>
        found.status.revision === 3 && (found.status.pruneRequest || conditionOf(found, 'Ready').status === 'True'),
    );
    expect(await countsOf(ns)).toEqual([8, 8]);
  });

  test('shows no secret in the names that it asks about or that are approved', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(secret('kubeferry', ns, { user: 'hunter-two' }));
    const chart = { ...SETTINGS, many: MANY.many.replace('c{{ . }}', '{{ $.Values.value }}-{{ . }}') };
    const put = (count: number, request = {}) =>
      charts.push(
        ns,
        chart,
        { values: { value: '{{ferry inputs.db.user }}', count } },
        { inputs: [{ name: 'db', secretRef: { name: ns } }] },
        request,
      );
    await put(8);
    await isReadyAt(ns, 1);
    await put(4);
    const { status } = await fleet.reaches(ns, 'PruneNeedsApproval', 'Stalled');
    expect(status.leftovers).toHaveLength(4);
    expect(JSON.stringify(status)).not.toContain('hunter-two');
    await fleet.hub.patch(bundle(ns), { spec: { pruneApprovals: [status.pruneRequest] } });
    await isReadyAt(ns, 2);
    expect(JSON.stringify((await put(0, { allowPrune: true })).spec)).not.toContain('hunter-two');
    await isReadyAt(ns, 3);
    expect(await countsOf(ns)).toEqual([1, 1]);
  });

  test('that a label causes holds that cluster’s prunes', async () => {
    const ns = await fleet.scratch();
    await charts.deliver(ns, MANY, { values: { count: '{{ferry cluster.labels.env == "small" ? 1 : 8 }}' } });
    await label('b', 'small');
    expect(conditionOf(await fleet.reaches(ns, 'PruneNeedsApproval', 'Stalled'), 'Stalled').message).toMatch(/^b: /);
    expect(await countsOf(ns)).toEqual([8, 8]);
  });

  test('is not seen where a chart takes over from the same manifests', async () => {
    const ns = await fleet.scratch();
    const manifests = [0, 1, 2, 3].map((n) => configMap(ns, `c${n}`, { n: String(n) }));
    await fleet.deliver(ns, manifests, { targets: { clusterSelector: {} } });
    const uid = await fleet.target.uid(manifests[0]);
    await charts.deliver(ns, MANY, { values: { count: 4 } });
    expect(await fleet.target.uid(manifests[0])).toBe(uid);
  });
});

describe('lookup', () => {
  test('is asked again if the revision before had yet to write its password', async () => {
    const ns = await fleet.scratch();
    const targets = { clusterNames: ['a'], namespace: ns };
    const push = (value: string) =>
      charts.push(ns, { ...SETTINGS, db: PASSWORD_TEMPLATE }, { values: { value } }, { targets });
    const writes = ({ method, path }: Any) => method !== 'GET' && path.includes(`/namespaces/${ns}/secrets`);
    const [held, release] = [Promise.withResolvers<void>(), Promise.withResolvers<undefined>()];
    fleet.target.proxy.intercept((request) => {
      if (!writes(request)) return undefined;
      held.resolve();
      return release.promise;
    });
    await push('one');
    await held.promise;
    const { spec } = await fleet.delivery(ns, 'a');
    const first = await new RenderingStore(fleet.hub.client).load(
      { namespace: 'kubeferry', bundle: ns },
      spec.rendering.ids[0],
    );
    await push('two');
    await until('both renderings', async () => (await charts.stored(ns, 'render-result')).length === 2);
    release.resolve(undefined);
    fleet.target.proxy.intercept();
    await isReadyAt(ns, 2);
    const drawn = first.manifests.find(({ object }) => object.kind === 'Secret')?.object.data;
    expect((await fleet.target.get(secret(ns, 'db', {}))).data).toEqual(drawn);
  });

  test('keeps a password through an upgrade, and is asked again at a rollback', async () => {
    const ns = await fleet.scratch();
    const chart = { ...SETTINGS, db: PASSWORD_TEMPLATE };
    await charts.deliver(ns, chart, { values: { value: 'one' } });
    const passwords = await dataOf(ns, 'db');
    expect(passwords[0]).not.toBe(passwords[1]);
    await charts.deliver(ns, chart, { values: { value: 'two' } });
    expect(await dataOf(ns, 'db')).toEqual(passwords);

    const reading = {
      settings: configTemplate('settings', { value: `(lookup "v1" "ConfigMap" .Release.Namespace "fact").data.key` }),
    };
    const state = (key: string) => onBoth((one) => one.apply(configMap(ns, 'fact', { key })));
    await state('{{ferry inputs.db.password }}');
    await charts.deliver(ns, { ...chart, ...reading });
    expect(await valuesOf(ns)).toEqual(Array(2).fill('{{ferry inputs.db.password }}'));
    await charts.deliver(ns, chart, { values: { value: 'four' } });
    await state('now');
    await fleet.hub.patch(bundle(ns), { spec: { revision: 3 } });
    await expect.poll(() => valuesOf(ns)).toEqual(['now', 'now']);
    expect(await dataOf(ns, 'db')).toEqual(passwords);
  });

  test('keeps a password that the chart draws at an install through a sync, a label and a rollback', async () => {
    const ns = await fleet.scratch();
    const password = 'ternary (randAlphaNum 20 | b64enc) (dig "data" "password" "" $old) .Release.IsInstall';
    const db = `{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}\n${configTemplate('db', { password }, 'Secret')}`;
    await charts.deliver(ns, { ...SETTINGS, db }, { values: { value: ENV } });
    const passwords = await dataOf(ns, 'db');
    await label('a', 'next');
    await expect.poll(() => valuesOf(ns)).toEqual(['next', 'prod']);
    await isReadyAt(ns, 1);
    expect(await dataOf(ns, 'db')).toEqual(passwords);

    await charts.deliver(ns, { ...SETTINGS, db }, { values: { value: 'two' } });
    await fleet.hub.patch(bundle(ns), { spec: { revision: 1 } });
    await isReadyAt(ns, 1);
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, {});
    await fleet.settled();
    expect([await dataOf(ns, 'db'), await valuesOf(ns)]).toEqual([passwords, ['next', 'prod']]);
  });

  test('is asked again before Report mode ends', async () => {
    const ns = await fleet.scratch();
    const value = '(lookup "v1" "ConfigMap" .Release.Namespace "fact").data.key';
    const chart = { settings: configTemplate('settings', { value }) };
    const state = (key: string) => onBoth((one) => one.apply(configMap(ns, 'fact', { key })));
    await state('old');
    await charts.push(ns, chart, {}, { mode: 'Report' });
    await fleet.when(ns, ({ status }) => status.differences?.length === 2);
    await state('new');
    const release = Promise.withResolvers<void>();
    renderer.before = ({ helm }) => (helm?.namespace === ns ? release.promise : undefined);
    await charts.push(ns, chart);
    await fleet.when(ns, (found) => conditionOf(found).message.includes('is being rendered'));
    const { spec } = await fleet.delivery(ns, 'a');
    release.resolve();
    expect(spec.report).toBeDefined();
    await isReadyAt(ns, 1);
    expect(await valuesOf(ns)).toEqual(['new', 'new']);
  });

  test('on a cluster that was emptied and is selected again, is that of an install', async () => {
    const ns = await fleet.scratch();
    const value = 'list .Release.IsInstall (empty (lookup "v1" "ConfigMap" .Release.Namespace "settings"))';
    const chart = { settings: configTemplate('settings', { value }) };
    const deliver = (...clusterNames: string[]) =>
      charts.deliver(
        ns,
        chart,
        {},
        { targets: { clusterNames, namespace: ns, onDeselect: 'Prune' } },
        { allowDeselect: true },
      );
    await charts.deliver(ns, SETTINGS, { values: { value: 'one' } });
    await deliver('a', 'b');
    await deliver('a');
    await until('the removal', async () => !(await fleet.delivery(ns, 'b')));
    // Without a sync, what was looked up within the last minute would be used again.
    await sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, {});
    await deliver('a', 'b');
    expect(await valuesOf(ns)).toEqual(['[false false]', '[true true]']);
  });

  test('reads Secrets only where the Bundle says, and a read that fails fails the render', async () => {
    const [ns, other] = [await fleet.scratch(), await fleet.scratch()];
    await onBoth((one) => one.apply(secret(other, 'theirs', { key: 'their-password' })));
    const value = `(lookup "v1" "Secret" "${other}" "theirs").data.key | b64dec | upper`;
    const chart = { settings: configTemplate('settings', { value }) };
    await charts.push(ns, chart);
    await charts.failure(ns, /lookupSecretsIn/);

    fleet.target.proxy.intercept(({ path }) =>
      path.endsWith('/secrets/theirs') ? refusal(403, 'Forbidden', 'not you') : undefined,
    );
    await charts.push(ns, chart, { lookupSecretsIn: [other] });
    await charts.failure(ns, /^a: .*lookup of Secret.*not you/);
    expect((await valuesOf(ns))[0]).toBeUndefined();
    fleet.target.proxy.intercept();
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(await valuesOf(ns)).toEqual(['THEIR-PASSWORD', 'THEIR-PASSWORD']);

    const diff = JSON.stringify(await charts.diff(ns, SETTINGS, { values: { value: 'plain' } }));
    expect(diff).toMatch(/- {2}value: .{0,2}\*\*\* \(before\)/);
    expect(diff).not.toMatch(/their-password/i);
  });
});

describe('secret values', () => {
  test('from valuesFrom do not make a rolled-back chart new content, as other values do', async () => {
    const ns = await fleet.scratch();
    const store = (text: string) => fleet.hub.apply(secret('kubeferry', ns, { 'values.yaml': text }));
    const helm = { valuesFrom: [{ secretRef: { name: ns } }], values: { value: 'one' } };
    const bad = { settings: configTemplate('settings', { value: 'print "bad-" .Values.value' }) };
    await store('password: first-password');
    await charts.deliver(ns, SETTINGS, helm);
    await charts.deliver(ns, bad, helm);
    await fleet.hub.patch(bundle(ns), { spec: { revision: 1 } });
    await fleet.when(ns, ({ spec }) => spec.rollbacks);
    const { reads } = (await isReadyAt(ns, 1)).status;
    await store('password: second-password');
    await fleet.when(ns, ({ status }) => JSON.stringify(status.reads) !== JSON.stringify(reads));
    await fleet.settled();
    expect([(await fleet.bundle(ns)).spec.revision, await valuesOf(ns)]).toEqual([1, ['one', 'one']]);

    await charts.deliver(ns, bad, { ...helm, values: { value: 'two' } });
    expect(await valuesOf(ns)).toEqual(['bad-two', 'bad-two']);
  });

  test('from valuesFrom are layered in order, and show in no diff or status', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(configMap('kubeferry', ns, { 'values.yaml': 'b: map\nc: map\nd: map' }));
    await fleet.hub.apply(secret('kubeferry', ns, { other: '\uFEFFc: hunter-two\r\nd: secret\r\n' }));
    const chart = {
      'values.yaml': 'a: own\ngone: own',
      'values-prod.yaml': 'a: file\nb: file',
      'values-dev.yaml': '',
      settings: configTemplate('settings', {
        value: 'list .Values.a .Values.b (upper .Values.c) .Values.d (hasKey .Values "gone")',
      }),
    };
    const helm = {
      valuesFiles: [`values-${ENV}.yaml`],
      valuesFrom: [
        { configMapRef: { name: ns } },
        { secretRef: { name: ns, key: 'other' } },
        { secretRef: { name: 'absent' }, optional: true },
      ],
      values: { d: 'inline', gone: null },
    };
    expect(JSON.stringify(await charts.diff(ns, chart, helm))).toMatch(/^(?!.*hunter-two).*value: /i);
    await charts.deliver(ns, chart, helm);
    expect(await valuesOf(ns)).toEqual(['[own map HUNTER-TWO inline false]', '[file map HUNTER-TWO inline false]']);
    await charts.push(ns, { ...chart, broken: '{{ fail (print "bad " .Values.c) }}' }, helm);
    expect(await charts.failure(ns, /bad /)).not.toContain('hunter-two');
  });

  test('are rotated with no revision, unless they change more than a rotation may', async () => {
    const ns = await fleet.scratch();
    const rotate = (password: string, replicas = '1') =>
      fleet.hub.apply(secret('kubeferry', ns, { password, replicas }));
    await rotate('first-password');
    const chart = {
      db: configTemplate('db', { password: 'required "it needs a password" .Values.password | b64enc' }, 'Secret'),
      account: object('v1', 'ServiceAccount', 'app', { metadata: { labels: { replicas: 'n{{ .Values.replicas }}' } } }),
    };
    const values = { password: '{{ferry inputs.db.password }}', replicas: '{{ferry inputs.db.replicas }}' };
    await charts.deliver(ns, chart, { values }, { inputs: [{ name: 'db', secretRef: { name: ns } }] });
    await rotate('second-password');
    await expect.poll(() => dataOf(ns, 'db')).toEqual(['second-password', 'second-password']);
    await isReadyAt(ns, 1);
    await rotate('');
    await charts.failure(ns, /it needs a password/);
    expect(await dataOf(ns, 'db')).toEqual(['second-password', 'second-password']);
    await rotate('third-password', '2');
    await isReadyAt(ns, 2);
    expect(await dataOf(ns, 'db')).toEqual(['third-password', 'third-password']);

    await charts.push(
      ns,
      { ...chart, broken: '{{ fail "no luck" }}' },
      { values },
      { inputs: [{ name: 'db', secretRef: { name: ns } }] },
    );
    await charts.failure(ns, /no luck/);
    await rotate('fourth-password', '2');
    await expect.poll(() => dataOf(ns, 'db')).toEqual(['fourth-password', 'fourth-password']);
  });
});

test('stages, approvals and Report mode hold for a chart', async () => {
  const ns = await fleet.scratch();
  const stages = [
    { name: 'dev', clusterSelector: { matchLabels: { env: 'dev' } } },
    { name: 'prod', clusterSelector: { matchLabels: { env: 'prod' } }, approval: true },
  ];
  await charts.push(ns, SETTINGS, { values: { value: ENV } }, { rollout: { stages }, mode: 'Report' });
  await fleet.when(ns, ({ status }) => status.differences?.length === 2);
  expect(await valuesOf(ns)).toEqual([undefined, undefined]);
  await charts.push(ns, SETTINGS, { values: { value: ENV } }, { rollout: { stages } });
  await fleet.when(ns, ({ status }) => status.rollout?.waitsFor === 'Approval');
  expect(await valuesOf(ns)).toEqual(['dev', undefined]);
  await fleet.hub.patch(bundle(ns), { spec: { approvals: [{ stage: 'prod', revision: 1 }] } });
  await isReadyAt(ns, 1);
  expect(await valuesOf(ns)).toEqual(['dev', 'prod']);
});

test('createNamespace makes a namespace that Bundles can share, and that outlives them', async () => {
  const targets = { clusterNames: ['a'], namespace: 'shared', createNamespace: true };
  await charts.deliver('first', SETTINGS, {}, { targets });
  await fleet.deliver('second', [configMap(undefined, 'other')], { targets });
  await fleet.remove('first');
  expect((await fleet.target.get(namespace('shared'))).metadata.deletionTimestamp).toBeUndefined();
  expect(await countsOf('shared')).toEqual([1, 0]);
  await fleet.reaches('second', 'Ready', 'Ready');
});

test('a repository gives each cluster its own overlay, and a commit that reaches none makes no revision', async () => {
  const ns = await fleet.scratch();
  const repository = pulls.git.repository(ns);
  const overlay = (env: string) => JSON.stringify({ resources: ['../../base'], commonAnnotations: { env } });
  const first = repository.commit({
    'base/kustomization.yaml': 'resources: [settings.yaml]',
    'base/settings.yaml': JSON.stringify(configMap(undefined, 'settings', { value: `on-$\{NAME}-${ENV}` })),
    'envs/dev/kustomization.yaml': overlay('dev'),
    'envs/prod/kustomization.yaml': overlay('prod'),
  });
  const source = {
    ...pulls.from(repository, { path: `envs/${ENV}` }),
    substitute: { NAME: '{{ferry cluster.name }}' },
  };
  await pulls.put(ns, source, { targets: { clusterSelector: {}, namespace: ns } });
  await pulls.applied(ns, first);
  expect(await valuesOf(ns)).toEqual(['on-a-dev', 'on-b-prod']);
  expect(await onBoth(async (one) => (await one.get(configMap(ns, 'settings'))).metadata.annotations.env)).toEqual([
    'dev',
    'prod',
  ]);
  const [revision] = await charts.stored(ns, 'revision');
  expect(JSON.parse(revision.metadata.annotations['kubeferry.dev/revision']).provenance).toMatchObject([{ id: first }]);

  const second = repository.commit({ 'README.md': 'words' });
  await pulls.look();
  expect((await pulls.applied(ns, second)).status.latestRevision).toBe(1);
  await label('b', 'unknown');
  await charts.failure(ns, /^b: .*"envs\/unknown" does not exist/);
  expect(await valuesOf(ns)).toEqual(['on-a-dev', 'on-b-prod']);
});

test('status quotes no value that a chart may have made from a secret, or has drawn for a Secret', async () => {
  const labelled = (value: string) =>
    `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, labels: {made: "{{ ${value} }}!"}}\n`;
  const failure = async (ns: string) => (await fleet.reaches(ns, 'ManifestsFailed')).status.failures[0].message;

  const given = await fleet.scratch();
  await fleet.hub.apply(secret('kubeferry', given, { 'values.yaml': 'password: hunter-two' }));
  const valuesFrom = [{ secretRef: { name: given } }];
  await charts.push(given, { settings: labelled('.Values.password | upper') }, { valuesFrom });
  expect(await failure(given)).toContain(`Invalid value: "[redacted]"`);

  const drawn = await fleet.scratch();
  const token = configTemplate('token', { token: '$drawn | b64enc' }, 'Secret');
  await charts.push(drawn, { both: `{{ $drawn := randAlphaNum 20 }}\n${token}---\n${labelled('$drawn')}` });
  expect(await failure(drawn)).toContain(`Invalid value: "[redacted]!"`);
});
