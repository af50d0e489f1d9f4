import { join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { CASES, hasCases } from '../support/cases.ts';
import { type Any, objectsIn, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, bundle, clusterRole, configMap, namespace, secret, targetCluster } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet({ targets: ['a', 'b'], controllers: true });
const user = useUser(() => fleet.hub.proxy.kubeconfig);

const BOTH = { clusterNames: ['a', 'b'] };
const configs = (ns: string | undefined, count: number, from = 0) =>
  Array.from({ length: count - from }, (_, index) => configMap(ns, `c${from + index}`));
const yaml = (objects: Any[]) => objects.map((one) => JSON.stringify(one)).join('\n---\n');
const label = (cluster: string, env: string) =>
  fleet.hub.patch(targetCluster(cluster), { metadata: { labels: { env } } });
const namesOn = async (cluster: string, ns: string) =>
  (await fleet.targets[cluster]!.list(configMap(ns, 'any'), 'kubeferry.dev/cluster')).map(
    ({ metadata }) => metadata.name,
  );
const countsOf = (ns: string) => Promise.all(['a', 'b'].map(async (cluster) => (await namesOn(cluster, ns)).length));
const isHeld = async (name: string) => {
  await fleet.reaches(name, 'PruneNeedsApproval', 'Stalled');
  await fleet.settled();
  return fleet.bundle(name);
};
const suspendB = (name: string, isSuspended: boolean) =>
  fleet.hub.patch(bundle(name), { spec: { suspendedClusters: isSuspended ? ['b'] : null } });

beforeEach(() => Promise.all([label('a', 'prod'), label('b', 'prod')]));

describe('push', () => {
  test('refuses a truncated input before it writes, and prunes it with --allow-prune, once', async () => {
    const ns = await fleet.scratch();
    const push = `push ${ns} -f - --all-clusters --wait ready`;
    expect(await user.runs(push, configs(ns, 12))).toContain('adds 12, changes 0 and drops 0 objects');
    await fleet.settled();
    const activity = await fleet.activity(async () => {
      const refusal = await user.exits(1, push, configs(ns, 2));
      expect(refusal).toMatch(/would delete 10 of 12 objects.*add --allow-prune/s);
      expect(refusal.match(/ConfigMap \S+/g)).toEqual(
        configs(ns, 12, 2).map(({ metadata }) => `ConfigMap ${ns}/${metadata.name}`),
      );
      expect(await user.exits(1, `push ${ns} -f - --dry-run`, configs(ns, 2))).toMatch(/10 to prune.*--allow-prune/s);
      expect(await user.exits(1, `diff ${ns} -f -`, configs(ns, 2))).toMatch(/10 to prune.*--allow-prune/s);
      expect(await user.runs(`push ${ns} -f - --dry-run --allow-prune`, configs(ns, 2))).not.toContain('approve');
    }, 300);
    expect(activity).toEqual([]);

    expect(await user.runs(`${push} --allow-prune`, configs(ns, 2))).toContain('drops 10 objects');
    expect(await countsOf(ns)).toEqual([2, 2]);
    await user.runs(`rollback ${ns} --wait ready`);
    await user.exits(1, push, configs(ns, 3));
    const edited = [configMap(ns, 'c0', { key: 'edited' }), ...configs(ns, 21, 4)];
    expect(await user.runs(push, edited)).toContain('adds 9, changes 1 and drops 3 objects');
    await user.runs(`rollback ${ns} --to 2 --wait ready`);
    expect(await countsOf(ns)).toEqual([2, 2]);
  });

  test('refuses what a file held that is now blank, but not a small drop beside a file that always is', async () => {
    const ns = await fleet.scratch();
    const push = `push ${ns} -f ${ns} --cluster a --wait ready`;
    user.write(`${ns}/many.yaml`, configs(ns, 12));
    user.write(`${ns}/one.yaml`, [configMap(ns, 'one')]);
    user.write(`${ns}/disabled.yaml`, '# Source: chart/templates/disabled.yaml\n');
    await user.runs(push);
    user.write(`${ns}/many.yaml`, configs(ns, 11));
    await user.runs(push);
    user.write(`${ns}/one.yaml`, '');
    expect(await user.exits(1, push)).toMatch(/1 of 12 objects, and one.yaml is now blank:\n.*ConfigMap .*\/one\n/);
    await user.runs(`${push} --allow-prune`);
    expect(await namesOn('a', ns)).toHaveLength(11);
    expect((await fleet.bundle(ns)).spec.pruneApprovals).toEqual([{ revision: 2, objects: [`ConfigMap/${ns}/one`] }]);
  });

  test('refuses a Bundle file that forgets the target namespace, and counts no cluster-scoped object', async () => {
    const ns = await fleet.scratch();
    const objects = [secret(undefined, ns, { key: 'value' }), clusterRole(ns)];
    await user.runs(`push ${ns} -f - --cluster a --target-namespace ${ns} --wait ready`, objects);
    user.write('forgetful.yaml', [{ targets: { clusterNames: ['a'] } }]);
    expect(await user.exits(1, `push ${ns} --bundle forgetful.yaml`)).toMatch(
      new RegExp(`1 of 2 objects, and the target namespace changes from ${ns} to default:\n +Secret ${ns}/${ns}\n +if`),
    );
    await user.runs(`push ${ns} --bundle forgetful.yaml --allow-prune --wait ready`);
    expect(await fleet.target.get(secret(ns, ns, {}))).toBeUndefined();
    expect(await fleet.target.get(secret('default', ns, {}))).toBeDefined();
  });

  test('needs no flag when kustomize moves every hash suffix, but does when a resource is blank', async () => {
    const ns = await fleet.scratch();
    const build = (value: string) => {
      const generated = (name: string) => ({ name, literals: [`key=${value}`] });
      const configMapGenerator = ['app', 'proxy', 'rules'].map(generated);
      const kustomization = {
        namespace: ns,
        resources: ['../base'],
        configMapGenerator,
        secretGenerator: [generated('db')],
      };
      user.write(`${ns}/overlay/kustomization.yaml`, [kustomization]);
      return `push ${ns} -k ${ns}/overlay --cluster a --wait ready`;
    };
    user.write(`${ns}/base/kustomization.yaml`, [{ resources: ['plain.yaml'] }]);
    user.write(`${ns}/base/plain.yaml`, [configMap(undefined, 'plain')]);
    await user.runs(build('1'));
    const before = await namesOn('a', ns);
    expect(await user.runs(build('2'))).toContain('adds 4, changes 0 and drops 4 objects');
    const after = await namesOn('a', ns);
    expect([after.length, after.filter((name) => before.includes(name))]).toEqual([4, ['plain']]);
    user.write(`${ns}/base/plain.yaml`, '');
    expect(await user.exits(1, build('2'))).toContain('../base/plain.yaml is now blank');
  });

  test('needs no flag for objects that stay anyway or move to another Bundle', async () => {
    const ns = await fleet.scratch();
    const kept = configs(ns, 6, 3).map((one) => annotated(one, { 'helm.sh/resource-policy': 'keep' }));
    const staying = [...kept, namespace(`${ns}-own`), configMap(ns, 'rest')];
    await user.runs(`push ${ns} -f - --cluster a --wait ready`, [...configs(ns, 3), ...staying]);
    const uid = await fleet.target.uid(configMap(ns, 'c0'));
    await fleet.fails(`${ns}-next`, configs(ns, 3));
    await user.runs(`push ${ns} -f - --wait ready`, [configMap(ns, 'rest')]);
    await fleet.reaches(`${ns}-next`, 'Applied');
    expect([await fleet.target.uid(configMap(ns, 'c0')), (await namesOn('a', ns)).length]).toEqual([uid, 7]);
  });

  test('keeps consent across later pushes for a cluster that is away, and then removes it', async () => {
    const ns = await fleet.scratch();
    const push = `push ${ns} -f - --all-clusters`;
    const templated = [1, 2, 3].map((index) => configMap(ns, `on-{{ferry cluster.name }}-${index}`));
    await user.runs(`${push} --target-namespace ${ns} --wait ready`, [...configs(undefined, 8), ...templated]);
    await suspendB(ns, true);
    await user.runs(`${push} --allow-prune`, configs(undefined, 2));
    await fleet.when(ns, ({ status }) => status.revision === 2);
    await user.runs(push, [...configs(undefined, 2), configMap(ns, 'later')]);
    await fleet.when(ns, ({ status }) => status.revision === 3 && status.clusters.applied === 1);
    expect(await countsOf(ns)).toEqual([3, 11]);
    await suspendB(ns, false);
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(await countsOf(ns)).toEqual([3, 3]);
    await user.runs(`${push} --wait ready`, configs(undefined, 2));
    expect((await fleet.bundle(ns)).spec.pruneApprovals).toBeUndefined();
  });

  test('fetches only the part of the last revision that has changed', async () => {
    const ns = await fleet.scratch();
    const filler = (index: number) => ({
      key: Buffer.from(crypto.getRandomValues(new Uint8Array(200))).toString('hex') + index,
    });
    const objects = Array.from({ length: 500 }, (_, index) => configMap(ns, `c${index}`, filler(index)));
    await user.runs(`push ${ns} -f - --cluster nowhere`, objects);
    await fleet.when(ns, ({ status }) => status.revision === 1);
    await fleet.settled();
    const { requests } = fleet.hub.proxy;
    const parts = await fleet.hub.list(
      secret('kubeferry', 'any', {}),
      `kubeferry.dev/bundle=${ns},kubeferry.dev/holds=revision-part`,
    );
    const mark = requests.length;
    expect(await user.runs(`push ${ns} -f -`, objects.with(250, configMap(ns, 'c250')))).toContain('changes 1 and');
    await fleet.when(ns, ({ status }) => status.revision === 2);
    const fetched = requests
      .slice(mark)
      .filter(({ method, path }) => method === 'GET' && path.includes('kubeferry.part.'));
    expect([parts.length > 1, fetched.length]).toEqual([true, 1]);
  });
});

describe('another source', () => {
  test('waits whole, while drift is repaired at the last revision, until approve --prune', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, configs(ns, 8), { targets: BOTH });
    expect(await user.exits(1, `approve ${ns} --prune`)).toContain('no drop that waits');
    await fleet.put(ns, [configMap(ns, 'c0', { key: 'edited' }), configMap(ns, 'new')], { targets: BOTH });
    const held = await isHeld(ns);
    expect(conditionOf(held, 'Stalled').message).toMatch(new RegExp(`7 of 8 objects.*kubeferry approve ${ns} --prune`));
    expect([held.status.revision, held.status.latestRevision, conditionOf(held, 'Ready').status]).toEqual([
      1,
      1,
      'Unknown',
    ]);
    await fleet.target.delete(configMap(ns, 'c7'));
    await until('the repair', () => fleet.target.get(configMap(ns, 'c7')));
    await isHeld(ns);
    expect([await countsOf(ns), (await fleet.target.get(configMap(ns, 'c0'))).data.key]).toEqual([[8, 8], 'value']);
    expect(await fleet.activity(undefined, 300)).toEqual([]);

    expect(await user.runs(`approve ${ns} --prune --wait ready`)).toContain(`ConfigMap ${ns}/c7`);
    expect(await countsOf(ns)).toEqual([2, 2]);
    await fleet.deliver(ns, configs(ns, 8).concat(configMap(ns, 'new')), { targets: BOTH });
    await fleet.put(ns, [configMap(ns, 'c0'), configMap(ns, 'new')], { targets: BOTH });
    await isHeld(ns);
    await fleet.remove(ns);
    expect(await countsOf(ns)).toEqual([0, 0]);
  });

  test.each(['configMapRef', 'secretRef'])(
    'holds a %s whose key is now blank, until kubectl approves',
    async (kind) => {
      const ns = await fleet.scratch();
      const write = (many: number, one: string) =>
        fleet.hub.apply(
          (kind === 'secretRef' ? secret : configMap)('kubeferry', ns, {
            many: yaml(configs(ns, many)),
            one,
            unused: '',
          }),
        );
      await write(12, yaml([configMap(ns, 'one')]));
      await fleet.deliver(ns, [], { sources: [{ [kind]: { name: ns } }] });
      await write(11, yaml([configMap(ns, 'one')]));
      await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
      await write(11, '---\n# nothing\n');
      const { status } = await isHeld(ns);
      expect(status.pruneRequest).toEqual({ revision: 2, objects: [`ConfigMap/${ns}/one`] });
      expect(await namesOn('a', ns)).toContain('one');
      await fleet.hub.patch(bundle(ns), { spec: { pruneApprovals: [status.pruneRequest] } });
      await fleet.reaches(ns, 'Ready', 'Ready');
      expect(await namesOn('a', ns)).toHaveLength(11);
    },
  );

  test('holds a blank key whose manifest was applied before and is failing now', async () => {
    const ns = await fleet.scratch();
    const write = (one: string) => fleet.hub.apply(configMap('kubeferry', ns, { many: yaml(configs(ns, 12)), one }));
    await write(yaml([configMap(ns, 'one')]));
    await fleet.deliver(ns, [], { sources: [{ configMapRef: { name: ns } }] });
    await write(yaml([configMap(ns, 'one', { 'no spaces': '' })]));
    await fleet.reaches(ns, 'ManifestsFailed');
    await write('');
    await fleet.when(ns, ({ status }) => status.pruneRequest);
    expect(await namesOn('a', ns)).toContain('one');
  });

  test('drops a manifest that was never created freely, but not one whose update has failed', async () => {
    const ns = await fleet.scratch();
    const invalid = (name: string) => configMap(ns, name, { 'no spaces': '' });
    await fleet.fails(ns, [invalid('typo')]);
    await fleet.deliver(ns, [configMap(ns, 'real')]);
    await fleet.fails(ns, [invalid('real')]);
    await fleet.put(ns, [configMap(ns, 'other')]);
    await isHeld(ns);
    expect(await namesOn('a', ns)).toEqual(['other', 'real']);
  });

  test('follows policy.maxPrune, and an approval covers only the objects that it names', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, configs(ns, 12));
    await fleet.deliver(ns, configs(ns, 6), { policy: { maxPrune: 6 } });
    const pruneApprovals = [{ revision: 2, objects: [`ConfigMap/${ns}/c5`] }];
    await fleet.put(ns, configs(ns, 4), { policy: { maxPrune: 0 }, pruneApprovals });
    expect((await isHeld(ns)).status.leftovers.map(({ name }: Any) => name)).toEqual(['c4']);
    await fleet.deliver(ns, [configMap(ns, 'other')], { policy: { maxPrune: '100%' } });
    expect(await namesOn('a', ns)).toEqual(['other']);
  });
});

describe('a drop on one cluster', () => {
  const omitOn = (env: string) => [
    { clusterSelector: { matchLabels: { env } }, target: { kind: 'ConfigMap' }, omit: true },
  ];

  test.each(['a', 'b'])('holds only %s, where an override omits objects, and the rollout goes on', async (cluster) => {
    const ns = await fleet.scratch();
    const objects = (value: string) => [...configs(ns, 4), secret(ns, 'version', { value })];
    await label(cluster, 'edge');
    await fleet.deliver(ns, objects('1'), { targets: BOTH });
    for (const value of ['2', '3']) {
      await fleet.put(ns, objects(value), { targets: BOTH, overrides: omitOn('edge') });
      for (const target of Object.values(fleet.targets))
        await until(
          `version ${value}`,
          async () => atob((await target.get(secret(ns, 'version', {}))).data.value) === value,
        );
      expect(conditionOf(await isHeld(ns), 'Stalled').message).toMatch(new RegExp(`^${cluster}: .*4 of 5 objects`));
    }
    expect([await countsOf(ns), await fleet.activity(undefined, 300)]).toEqual([[4, 4], []]);
    await user.runs(`approve ${ns} --prune --wait ready`);
    expect(await countsOf(ns)).toEqual(cluster === 'a' ? [0, 4] : [4, 0]);

    await label(cluster, 'prod');
    await until('the objects to be back', async () => (await countsOf(ns)).join() === '4,4');
    await label(cluster, 'edge');
    await isHeld(ns);
    await label(cluster, 'prod');
    await fleet.reaches(ns, 'Ready', 'Ready');
  });

  test('is foretold by diff, and approved by the push that brings the override', async () => {
    const ns = await fleet.scratch();
    await user.runs(`push ${ns} -f - --cluster a --wait ready`, [...configs(ns, 4), secret(ns, 'rest', {})]);
    user.write('omit.yaml', [{ targets: { clusterNames: ['a'] }, overrides: omitOn('prod') }]);
    expect(await user.exits(1, `diff ${ns} --bundle omit.yaml`)).toMatch(/large on a, .*approve/s);
    await user.runs(`push ${ns} --bundle omit.yaml --allow-prune --wait ready`);
    expect(await namesOn('a', ns)).toEqual([]);
  });

  test('stays held though the renamed object now exists, and shows no name that a secret made', async () => {
    const ns = await fleet.scratch();
    const input = (name: string) => fleet.hub.apply(secret('kubeferry', ns, { name }));
    await input('first-hidden');
    await fleet.deliver(ns, [configMap(ns, '{{ferry inputs.s.name }}')], {
      inputs: [{ name: 's', secretRef: { name: ns } }],
    });
    await input('second-hidden');
    await isHeld(ns);
    await user.exits(1, `sync ${ns} --wait ready`);
    expect(await namesOn('a', ns)).toEqual(['first-hidden', 'second-hidden']);
    const shown = JSON.stringify([await fleet.bundle(ns), await fleet.delivery(ns)]);
    const printed = await user.runs(`approve ${ns} --prune --wait ready`);
    expect(shown + printed + JSON.stringify(await fleet.bundle(ns))).not.toContain('hidden');
    expect(await namesOn('a', ns)).toEqual(['second-hidden']);
  });

  test('holds the copies in a namespace that stops matching', async () => {
    const [ns, other] = [await fleet.scratch(), await fleet.scratch()];
    for (const name of [ns, other]) await fleet.target.apply(namespace(name, { team: ns }));
    const targets = { clusterNames: ['a'], namespaceSelector: { matchLabels: { team: ns } }, onDeselect: 'Prune' };
    await fleet.deliver(ns, configs(undefined, 3), { targets });
    await fleet.target.apply(namespace(other, { team: 'none' }));
    await isHeld(ns);
    expect(await namesOn('a', other)).toHaveLength(3);
    await user.runs(`approve ${ns} --prune --wait ready`);
    expect([(await namesOn('a', ns)).length, await namesOn('a', other)]).toEqual([3, []]);
  });

  test('holds a relabelled cluster under onDeselect: Prune, where --allow-deselect is consent once', async () => {
    const ns = await fleet.scratch();
    const isRemoved = () => until('the removal', async () => !(await fleet.delivery(ns, 'b')));
    user.write('prune.yaml', [{ targets: { clusterSelector: { matchLabels: { env: 'prod' } }, onDeselect: 'Prune' } }]);
    await user.runs(`push ${ns} -f - --bundle prune.yaml --wait ready`, configs(ns, 1));
    await user.runs(`push ${ns} -f - --cluster a --allow-deselect`, configs(ns, 1));
    await isRemoved();
    expect(await countsOf(ns)).toEqual([1, 0]);
    await user.runs(`push ${ns} --bundle prune.yaml --wait ready`);
    await label('b', 'prdo');
    expect(conditionOf(await isHeld(ns), 'Stalled').message).toMatch(/^b: .*approve/);
    expect(await countsOf(ns)).toEqual([1, 1]);
    await user.runs(`approve ${ns} --prune`);
    await isRemoved();
    expect(await countsOf(ns)).toEqual([1, 0]);
  });
});

test('deleting a Bundle needs no consent, on a deselected cluster whose prune is held either', async () => {
  const ns = await fleet.scratch();
  await fleet.deliver(ns, configs(ns, 3), {
    targets: { clusterSelector: { matchLabels: { env: 'prod' } }, onDeselect: 'Prune' },
  });
  await label('b', 'prdo');
  await isHeld(ns);
  await fleet.remove(ns);
  expect(await countsOf(ns)).toEqual([0, 0]);
});

describe.skipIf(!hasCases)('a real application', () => {
  test('loses nothing to a cut that is refused, and only its last objects to one that is not', async () => {
    const folder = join(CASES, 'apps/metallb/v2');
    const text = await user.shell(`cat ${folder}/*`);
    const documents = text.split(/^---\n/m);
    const objects = objectsIn(text);
    const push = (code: number, count: number) => {
      user.write('cut.yaml', documents.slice(0, count).join('---\n'));
      return user.exits(code, 'push metallb -f cut.yaml --cluster b --wait applied');
    };
    const missing = async () => {
      const found = await Promise.all(objects.map((one) => fleet.targets.b!.get(one)));
      return objects.filter((_, index) => !found[index]);
    };
    expect(documents).toHaveLength(objects.length);
    await push(0, objects.length);
    for (const count of [1, 8, 14, 19]) expect(await push(1, count)).toContain('--allow-prune');
    await fleet.settled();
    expect(await missing()).toEqual([]);
    await push(0, 20);
    await fleet.reaches('metallb', 'Ready', 'Ready');
    expect(await missing()).toEqual(objects.slice(20));
  });
});
