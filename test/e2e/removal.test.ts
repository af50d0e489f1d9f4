import { describe, expect, test } from 'vitest';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, namespace, targetCluster } from '../support/objects.ts';
import { CTRL_C, CTRL_D, onTerminal } from '../support/terminal.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet();
const user = useUser(() => fleet.hub.plane.kubeconfig);
const typing = (line: string, keys: string) => onTerminal(['kubeferry', ...line.split(' ')], keys, user.env);
const needs = (name: string, spec: Any = {}) => ({ dependsOn: [{ bundle: name }], ...spec });
const isGone = (name: string) => until(`${name} to go`, async () => !(await fleet.bundle(name)));

/** Two Bundles of a ConfigMap each, of which the second depends on the first. */
async function dbAndWeb(dbSpec: Any = {}, more: (ns: string) => Any[] = () => []) {
  const ns = await fleet.scratch();
  const [db, web] = [`${ns}-db`, `${ns}-web`];
  await fleet.deliver(db, [configMap(ns, 'db'), ...more(ns)], dbSpec);
  await fleet.deliver(web, [configMap(ns, 'web')], needs(db));
  const present = async () => (await fleet.target.list(configMap(ns, ''))).map(({ metadata }) => metadata.name);
  const deleted = () =>
    fleet.target.proxy.requests
      .filter(({ method, path, isWrite }) => isWrite && method === 'DELETE' && path.includes(`/${ns}/configmaps`))
      .map(({ path }) => path.split('/').at(-1));
  return { ns, db, web, present, deleted };
}

test('dry runs, and questions that are not answered with yes, say what would happen and change nothing', async () => {
  const { ns, db, web, present } = await dbAndWeb({}, (name) => [namespace(`${name}-data`)]);
  await fleet.settled();
  const activity = await fleet.activity(async () => {
    const plan = await user.runs(`delete ${db} --dry-run`);
    expect(plan).toContain(`a: deletes 1 object, and leaves 1; nothing goes while ${web} depends on it`);
    expect(plan).toMatch(/Would stay:\n {2}Namespace \S+-data on a\n {4}HoldsData.*history of 1 revision/s);
    expect(await user.runs(`delete ${db} --orphan --dry-run`)).toContain('a: deletes nothing, and leaves 2 objects');
    expect(await user.runs('leave a --prune --dry-run')).toContain(`${web}: deletes 1 object, and leaves 0`);
    expect(await user.runs('uninstall --dry-run')).toMatch(/2 Bundles.* 2 revisions.*1 cluster \(a\).*3 delivered/s);
    expect((await typing(`delete ${db} --orphan`, 'n\n')).code).toBe(1);
    expect((await typing('leave a --prune', CTRL_D)).code).toBe(1);
    expect((await typing('uninstall', CTRL_C)).code).toBe(130);
  });
  expect(activity.filter((line) => line.startsWith('{') && line.includes(ns))).toEqual([]);
  expect([await present(), (await fleet.bundle(db)).metadata.annotations]).toEqual([['db', 'web'], undefined]);
  expect((await typing(`delete ${web}`, 'y\n')).text).toContain(`${web}: deleted, and removed from 1 cluster\n`);
  expect((await typing(`delete ${db} --yes`, 'n\n')).text).toContain('from 1 cluster, but for 1 object left in place');
  expect([await present(), await fleet.target.uid(namespace(`${ns}-data`))]).toEqual([[], expect.any(String)]);
});

describe('a Bundle that another depends on', () => {
  test('stays and is repaired once deleted, names the dependent, and goes after it', async () => {
    const { ns, db, web, present, deleted } = await dbAndWeb();
    await fleet.hub.delete(bundle(db));
    const stalled = conditionOf(await fleet.reaches(db, 'HasDependents', 'Stalled'), 'Stalled');
    expect(stalled.message).toMatch(new RegExp(`a: it stays while ${web} depends on it.*delete ${db} --orphan`));
    await fleet.target.delete(configMap(ns, 'db'));
    await until('the repair', async () => (await present()).includes('db'));
    await fleet.settled();
    const activity = (await fleet.activity()).filter((line) => line.includes(ns));
    expect([activity, conditionOf(await fleet.bundle(web), 'Ready').status]).toEqual([[], 'True']);
    await fleet.remove(web);
    await isGone(db);
    expect(deleted()).toEqual(['web', 'db']);
  });

  test('goes with the dependent in a cycle', async () => {
    const { ns, db, web, present } = await dbAndWeb();
    await fleet.put(db, [configMap(ns, 'db')], needs(web));
    await fleet.when(db, ({ status }) => status.clusters.updated === 1 && status.revision === 2);
    await Promise.all([fleet.remove(db), fleet.remove(web)]);
    expect(await present()).toEqual([]);
  });

  test('is orphaned at once', async () => {
    const { db, present } = await dbAndWeb();
    await user.runs(`delete ${db} --no-wait`);
    await fleet.reaches(db, 'HasDependents', 'Stalled');
    expect(await user.runs(`delete ${db} --orphan`)).toContain(`${db}: deleted; its objects stay on a`);
    expect(await present()).toEqual(['db', 'web']);
  });

  test('stays when deselected under Prune, until the dependency is dropped while nothing watches', async () => {
    const { ns, db, web, present } = await dbAndWeb();
    await fleet.put(db, [configMap(ns, 'db')], {
      targets: { clusterNames: ['none'], onDeselect: 'Prune' },
      policy: { maxPrune: '100%' },
    });
    await fleet.reaches(db, 'HasDependents', 'Stalled');
    expect(await present()).toEqual(['db', 'web']);
    await fleet.pause();
    await fleet.put(web, [configMap(ns, 'web')]);
    await fleet.resume();
    await until('the prune', async () => !(await fleet.delivery(db)));
    expect(await present()).toEqual(['web']);
  });
});

test('leave --prune removes dependents first, keeps data, and can be interrupted and run again', async () => {
  const { ns, db, web, present, deleted } = await dbAndWeb({}, (name) => [namespace(`${name}-data`)]);
  await fleet.put(ns, [configMap(ns, 'reported')], { mode: 'Report' });
  await fleet.target.patch(configMap(ns, 'web'), { metadata: { finalizers: ['example.com/hold'] } });
  const first = user.start('leave a --prune');
  await first.prints(new RegExp(`${web}: its removal waits for .*example.com/hold`));
  first.signal('SIGINT');
  await first.done;
  expect([await present(), await fleet.hub.uid(targetCluster('a'))]).toEqual([['db', 'web'], expect.any(String)]);
  const second = user.start('leave a --prune');
  await second.prints('waiting for');
  await fleet.target.patch(configMap(ns, 'web'), { metadata: { finalizers: null } });
  expect((await second.done).stdout).toContain('a: left; removed 2 Bundles, but for 1 object left in place');
  expect([deleted(), await fleet.hub.uid(targetCluster('a'))]).toEqual([['web', 'db'], undefined]);
  expect(await fleet.target.get(namespace(`${ns}-data`))).not.toHaveProperty('metadata.deletionTimestamp');
  await fleet.reaches(db, 'NoClusters');
});
