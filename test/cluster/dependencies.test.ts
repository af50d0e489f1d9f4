import { beforeAll, describe, expect, it } from 'vitest';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, bundle, configMap, crd, deployment, namespace, object } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ controllers: true });
const refTo = ({ apiVersion, kind, metadata }: Any) => ({ apiVersion, kind, ...metadata });
const dependent = (manifest: Any, ...dependencies: Any[]) =>
  annotated(manifest, { 'depends-on': JSON.stringify(dependencies) });
const gate = (ns: string, open: string) => configMap(ns, 'gate', { open });
const onGate = (ns: string) => ({ object: refTo(gate(ns, '')), ready: "self.data.open == 'yes'" });
const BAD = '{{ferry cluster.labels.missing }}';
const retries = (name: string) => fleet.messages.filter((body) => body.includes(`"${name}"`) && body.includes('retry'));

describe('rule 2', () => {
  const rows = ['met', 'unmet'].flatMap((dependency) =>
    ['good', 'bad'].flatMap((template) =>
      ['absent', 'ours', 'theirs'].flatMap((live) =>
        ['Keep', 'Withdraw'].map((onBlocked) => ({ dependency, template, live, onBlocked })),
      ),
    ),
  );
  const nameOf = (row: Any) => Object.values(row).join('-').toLowerCase();
  let ns: string;
  let status: Any;

  beforeAll(async () => {
    ns = await fleet.scratch();
    await fleet.target.apply(gate(ns, 'no'));
    const having = (live: string) =>
      rows.filter((row) => row.live === live).map((row) => configMap(ns, nameOf(row), { old: 'old' }));
    for (const theirs of having('theirs')) await fleet.target.apply(theirs);
    await fleet.deliver(ns, having('ours'));
    const manifests = rows.map((row) => {
      const manifest = annotated(configMap(ns, nameOf(row), { value: row.template === 'good' ? 'new' : BAD }), {
        'on-blocked': row.onBlocked,
      });
      return dependent(manifest, row.dependency === 'met' ? { object: refTo(gate(ns, '')) } : onGate(ns));
    });
    await fleet.fails(ns, manifests);
    await until('the withdrawals', async () =>
      (await fleet.target.list(configMap(ns, ''))).every(({ metadata }) => !metadata.deletionTimestamp),
    );
    status = (await fleet.bundle(ns)).status;
  });

  it.each(rows)('dependency $dependency, template $template, object $live, $onBlocked', async (row) => {
    const name = nameOf(row);
    const reason = [...status.failures, ...status.pending].find((finding: Any) => finding.name === name)?.reason;
    const data = (await fleet.target.get(configMap(ns, name)))?.data;
    if (row.dependency === 'met' && row.template === 'good')
      return expect([reason, data.value]).toEqual([undefined, 'new']);
    expect(reason).toBe(row.dependency === 'unmet' ? 'DependencyUnmet' : 'TemplateError');
    const stays = row.live === 'theirs' || (row.live === 'ours' && row.onBlocked === 'Keep');
    return expect(data).toEqual(stays ? { old: 'old' } : undefined);
  });
});

describe('a ConfigurationPolicy', () => {
  const GROUP = 'policy.open-cluster-management.io';
  const policy = (ns: string) =>
    object(`${GROUP}/v1`, 'ConfigurationPolicy', 'p', { spec: { pruneObjectBehavior: 'DeleteAll' } }, ns);
  const writes = () =>
    fleet.target.proxy.requests
      .filter(({ isWrite, path }) => isWrite && path.includes(GROUP))
      .map(({ method, body }) => [method, JSON.parse(body)]);
  beforeAll(() => fleet.target.apply(crd(GROUP, 'ConfigurationPolicy', { plural: 'configurationpolicies' })));

  it('is told not to prune before it is withdrawn without its dependents, and comes back with its dependency', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(gate(ns, 'yes'));
    await fleet.deliver(ns, [policy(ns)], { dependsOn: [onGate(ns)] });
    fleet.target.proxy.requests.length = 0;
    await fleet.target.apply(gate(ns, 'no'));
    await until('the withdrawal', async () => !(await fleet.target.get(policy(ns))));
    expect(writes()).toMatchObject([
      ['PATCH', { spec: { pruneObjectBehavior: 'None' } }],
      ['DELETE', { propagationPolicy: 'Orphan' }],
    ]);
    await fleet.target.apply(gate(ns, 'yes'));
    await expect
      .poll(async () => (await fleet.target.get(policy(ns)))?.spec)
      .toEqual({ pruneObjectBehavior: 'DeleteAll' });
  });

  it('stays when that write fails, and its hub template error counts as a failed template', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [policy(ns)]);
    fleet.target.proxy.requests.length = 0;
    fleet.target.proxy.intercept(({ body }) =>
      body.includes('"None"') ? { status: 403, body: { kind: 'Status', message: 'not now' } } : undefined,
    );
    const failures = await fleet.fails(ns, [
      annotated(policy(ns), { [`${GROUP}/hub-templates-error`]: 'no such key' }),
    ]);
    expect(failures).toMatchObject([
      { reason: 'TemplateError', message: expect.stringMatching(/no such key.*not now/) },
    ]);
    expect(writes().map(([method]) => method)).not.toContain('DELETE');
  });
});

describe('dependencies', () => {
  it('wake a chain of Bundles by event, link by link', async () => {
    const ns = await fleet.scratch();
    await fleet.put(`${ns}-3`, [configMap(ns, 'three')], { dependsOn: [{ bundle: `${ns}-2` }] });
    await fleet.put(`${ns}-2`, [configMap(ns, 'two')], { dependsOn: [{ bundle: `${ns}-1` }] });
    await fleet.deliver(`${ns}-1`, [deployment(ns, 'one')]);
    expect(conditionOf(await fleet.reaches(`${ns}-2`, 'Pending')).message).toContain(`Bundle ${ns}-1`);
    expect(await fleet.target.get(configMap(ns, 'two'))).toBeUndefined();
    await fleet.target.makeAvailable(deployment(ns, 'one'));
    await fleet.reaches(`${ns}-3`, 'Applied');
    expect([...retries(`${ns}-2`), ...retries(`${ns}-3`)]).toEqual([]);
  });

  it('withdraw nothing while the Bundle depended on is merely updated, or loses its Delivery', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(`${ns}-base`, [configMap(ns, 'base')]);
    const spec = { dependsOn: [{ bundle: `${ns}-base` }], policy: { onBlocked: 'Withdraw' } };
    await fleet.deliver(ns, [configMap(ns, 'c')], spec);
    const uid = await fleet.target.uid(configMap(ns, 'c'));
    await Promise.all([
      fleet.put(`${ns}-base`, [configMap(ns, 'base', { n: '2' })]),
      fleet.deliver(ns, [configMap(ns, 'c', { n: '2' })], spec),
    ]);
    await fleet.hub.delete(await fleet.delivery(`${ns}-base`));
    await fleet.settled();
    await fleet.reaches(ns, 'Applied');
    expect(await fleet.target.uid(configMap(ns, 'c'))).toBe(uid);
    // A Bundle that another depends on is not pruned, but it can be orphaned.
    await fleet.hub.patch(bundle(`${ns}-base`), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await fleet.remove(`${ns}-base`);
    await until('the withdrawal', async () => !(await fleet.target.get(configMap(ns, 'c'))));
  });

  it('withdraw nothing, down a whole chain, for a Bundle in Report mode or a health check that is broken', async () => {
    const ns = await fleet.scratch();
    const needing = (dependency: Any) => ({ dependsOn: [dependency], policy: { onBlocked: 'Withdraw' } });
    await fleet.target.apply(gate(ns, 'yes'));
    await fleet.deliver(`${ns}-0`, [configMap(ns, 'c0')]);
    await fleet.deliver(`${ns}-1`, [configMap(ns, 'c1')], needing({ bundle: `${ns}-0` }));
    await fleet.deliver(`${ns}-2`, [configMap(ns, 'c2')], needing({ bundle: `${ns}-1` }));
    await fleet.deliver(`${ns}-3`, [configMap(ns, 'c3')], needing({ object: refTo(gate(ns, '')) }));
    const uids = async () =>
      (await fleet.target.list(configMap(ns, ''))).map(({ metadata }) => [metadata.uid, metadata.deletionTimestamp]);
    const before = await uids();
    const waits = async (name: string, spec: Any) => {
      await fleet.put(`${ns}-${name}`, [configMap(ns, `c${name}`, { n: '2' })], spec);
      expect((await fleet.reaches(`${ns}-${name}`, 'Pending')).status.pending).toMatchObject([
        { reason: 'DependencyUnknown' },
      ]);
    };
    await fleet.put(`${ns}-0`, [configMap(ns, 'c0', { n: '2' })], { mode: 'Report' });
    await fleet.reaches(`${ns}-0`, 'Pending');
    await waits('1', needing({ bundle: `${ns}-0` }));
    await waits('2', needing({ bundle: `${ns}-1` }));
    const healthChecks = [{ kind: 'ConfigMap', healthy: "self.dta.open == 'yes'" }];
    await waits('3', { ...needing({ object: refTo(gate(ns, '')) }), healthChecks });
    await fleet.settled();
    expect(await uids()).toEqual(before);
  });

  it('withdraw once a dependency that could not be judged has gone', async () => {
    const ns = await fleet.scratch();
    await fleet.target.apply(gate(ns, 'yes'));
    await fleet.deliver(ns, [configMap(ns, 'c')], { dependsOn: [onGate(ns)], policy: { onBlocked: 'Withdraw' } });
    await fleet.target.apply(configMap(ns, 'gate'));
    expect((await fleet.reaches(ns, 'Pending')).status.pending).toMatchObject([{ reason: 'DependencyUnknown' }]);
    await fleet.target.delete(gate(ns, ''));
    await expect.poll(() => fleet.target.get(configMap(ns, 'c'))).toBeUndefined();
  });

  it('on an object of a kind that comes later are met once it is there', async () => {
    const ns = await fleet.scratch();
    const thing = object(`${ns}.example.com/v1`, 'Thing', 't', {}, ns);
    await fleet.put(ns, [configMap(ns, 'c')], { dependsOn: [{ object: refTo(thing) }] });
    await fleet.reaches(ns, 'Pending');
    await fleet.target.apply(crd(`${ns}.example.com`, 'Thing'));
    await fleet.target.apply(thing);
    await fleet.reaches(ns, 'Applied');
  });

  it('within a Bundle are followed in one pass', async () => {
    const ns = await fleet.scratch();
    const link = (n: number) =>
      n === 0
        ? configMap(ns, 'c0')
        : dependent(configMap(ns, `c${n}`), { object: { apiVersion: 'v1', kind: 'ConfigMap', name: `c${n - 1}` } });
    await fleet.deliver(ns, [3, 1, 2, 0].map(link));
    const order = fleet.target.proxy.requests.filter(
      ({ isWrite, path }) => isWrite && path.includes(`/${ns}/configmaps/`),
    );
    expect(order.map(({ path }) => path.slice(-2))).toEqual(['c0', 'c1', 'c2', 'c3']);
    expect(fleet.events.filter((event) => event.type === 'pass' && event.bundle === ns)).toHaveLength(1);
  });

  it('in a cycle are reported by their members', async () => {
    const ns = await fleet.scratch();
    const names = ['x', 'y', 'z'].map((letter) => `${ns}-${letter}`);
    for (const [index, name] of names.entries())
      await fleet.put(name, [configMap(ns, name)], { dependsOn: [{ bundle: names[(index + 1) % 3] }] });
    for (const name of names) {
      const { message } = conditionOf(await fleet.reaches(name, 'DependencyCycle', 'Stalled'), 'Stalled');
      for (const member of names) expect(message).toContain(member);
    }
    await fleet.put(names[2]!, [configMap(ns, names[2]!)]);
    await fleet.reaches(names[0]!, 'Applied');

    const [a, b] = [configMap(ns, 'a'), configMap(ns, 'b')];
    await fleet.put(ns, [
      dependent(a, { object: refTo(b) }),
      dependent(b, { object: refTo(a) }),
      configMap(ns, 'free'),
    ]);
    expect(conditionOf(await fleet.reaches(ns, 'DependencyCycle', 'Stalled'), 'Stalled').message).toMatch(
      new RegExp(`${ns}/a → ConfigMap ${ns}/b`),
    );
    expect(await fleet.target.get(configMap(ns, 'free'))).toBeDefined();
  });
});

describe('waves', () => {
  it('start when the earlier ones are healthy, and are kept in repair afterwards', async () => {
    const ns = `${await fleet.scratch()}-own`;
    const first = annotated(deployment(ns, 'first'), { wave: '-1' });
    await fleet.put(ns, [
      namespace(ns),
      configMap(ns, 'second'),
      first,
      annotated(configMap(ns, 'third'), { 'argocd.argoproj.io/sync-wave': '5' }),
    ]);
    expect((await fleet.reaches(ns, 'Pending')).status.pending).toMatchObject([
      { name: 'second', reason: 'EarlierWave' },
      { name: 'third' },
    ]);
    await fleet.target.makeAvailable(first);
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(retries(ns)).toEqual([]);
    await fleet.target.makeAvailable(first, 0);
    await fleet.reaches(ns, 'Progressing', 'Available');
    await fleet.target.delete(configMap(ns, 'third'));
    await until('the repair', () => fleet.target.get(configMap(ns, 'third')));
  });
});
