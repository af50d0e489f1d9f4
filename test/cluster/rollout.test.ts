import { beforeAll, describe, expect, it } from 'vitest';
import { detailLines, overviewLines } from '../../cli/output/status-view.ts';
import { plain } from '../../cli/output/terminal.ts';
import { readInline } from '../../lib/manifests/read.ts';
import { approve } from '../../lib/operations/approve.ts';
import { type PromoteRequest, promote } from '../../lib/operations/promote.ts';
import { push } from '../../lib/operations/push/push.ts';
import { planRollback, rollback } from '../../lib/operations/rollback.ts';
import { readStatus } from '../../lib/operations/status/read.ts';
import { summarizeBundles } from '../../lib/operations/status/summary.ts';
import { evaluateWait } from '../../lib/operations/status/wait-condition.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, configMap, crd, deployment, object, secret, targetCluster } from '../support/objects.ts';
import { seededChoice } from '../support/rollout-model.ts';
import { useFleet } from '../support/use-fleet.ts';

/** In the order in which they take a revision. */
const NAMES = ['c', 'b', 'a'];
const fleet = useFleet({ targets: NAMES });
const targets = { clusterNames: NAMES };
const canary = { name: 'canary', clusterSelector: { matchLabels: { ring: 'canary' } } };
const prod = { name: 'prod', clusterSelector: {} };
const version = (ns: string, value: string) => configMap(ns, 'app', { value });
const bad = (ns: string, value: string) => [version(ns, value), deployment(ns, 'bad', { replicas: -1 })];
const valuesOf = (ns: string) =>
  Promise.all(NAMES.map(async (name) => (await fleet.targets[name]!.get(version(ns, '')))?.data.value));
const waitsFor = (ns: string, what: string) => fleet.when(ns, ({ status }) => status.rollout.waitsFor === what);
const steer = (ns: string, spec: Any) => fleet.hub.patch(bundle(ns), { spec });

const keyOf = (ns: string) => ({ namespace: 'kubeferry', bundle: ns });
const completes = (ns: string, revision: number) =>
  fleet.when(
    ns,
    ({ status }) =>
      status.rollout.completedRevision === revision &&
      !status.rollout.waitsFor &&
      status.clusters.applied === status.clusters.selected,
  );
const promoted = (ns: string, request: PromoteRequest = {}) => promote(fleet.hub.client, keyOf(ns), request);
const ingress = (ns: string) =>
  object(
    'networking.k8s.io/v1',
    'Ingress',
    'web',
    { spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } } },
    ns,
  );

async function rolledBack(ns: string, to?: number) {
  const plan = await planRollback(fleet.hub.client, keyOf(ns), { to });
  await rollback(fleet.hub.client, keyOf(ns), plan);
  return plan;
}

function pushed(ns: string, objects: Any[], force?: boolean) {
  const manifests = readInline(objects, 'a test').map(({ manifest }) => manifest);
  return push(fleet.hub.client, keyOf(ns), { clusterNames: NAMES, force }, async () => ({ manifests }));
}

/** What `status` prints of the fleet and of the Bundle. */
async function shown(ns: string): Promise<string> {
  const {
    bundles,
    deliveries,
    fleet: clusters,
  } = await readStatus(fleet.hub.client, { namespace: 'kubeferry', name: ns });
  const rows = summarizeBundles(bundles, deliveries, clusters);
  return [...overviewLines(rows, clusters, 'kubeferry', 200), ...detailLines(rows[0]!)].map(plain).join('\n');
}

async function settledValues(ns: string): Promise<unknown[]> {
  await fleet.settled(100);
  return valuesOf(ns);
}

async function restartLosingMessages(): Promise<void> {
  await fleet.pause();
  await fleet.replaceQueues();
  await fleet.resume();
}

/** As a restore from YAML leaves the hub: no Deliveries and no status. */
async function loseStatus(ns: string): Promise<void> {
  await fleet.pause();
  for (const name of NAMES) await fleet.delivery(ns, name).then((found) => found && fleet.hub.delete(found));
  await fleet.hub.patch(bundle(ns), { status: null }, 'restore', 'status');
  await fleet.replaceQueues();
  await fleet.resume();
}

async function first(spec: Any = {}): Promise<string> {
  const ns = await fleet.scratch();
  await fleet.deliver(ns, [version(ns, '1')], { targets, ...spec, rollout: undefined });
  return ns;
}

async function setReachable(name: string, isReachable: boolean): Promise<void> {
  const { kubeconfig, url } = fleet.targets[name]!.proxy;
  const labels = name === 'a' ? { ring: 'canary' } : undefined;
  await fleet.join(name, isReachable ? kubeconfig : kubeconfig.replace(url, 'https://127.0.0.1:1'), labels);
  await until(
    `${name} to be judged`,
    async () =>
      conditionOf(await fleet.hub.get(targetCluster(name)), 'Reachable')?.status === (isReachable ? 'True' : 'False'),
  );
}

beforeAll(() => setReachable('a', true));

describe('a rollout', () => {
  it('takes a first delivery everywhere at once, and a good revision one cluster at a time as each becomes available', async () => {
    const ns = await fleet.scratch();
    const web = (image: string) => deployment(ns, 'web', {}, { image });
    const images = () =>
      Promise.all(
        NAMES.map(async (name) => (await fleet.targets[name]!.get(web(''))).spec.template.spec.containers[0].image),
      );
    await fleet.deliver(ns, [web('1')], { targets });
    for (const target of Object.values(fleet.targets)) await target.makeAvailable(web(''));
    await fleet.reaches(ns, 'Ready', 'Ready');
    await fleet.put(ns, [web('2')], { targets });
    for (const [index, name] of NAMES.entries()) {
      await fleet.when(ns, ({ status }) => status.revision === 2 && status.clusters.applied === index + 1);
      await fleet.settled(100);
      expect(await images()).toEqual(NAMES.map((_, other) => (other <= index ? '2' : '1')));
      await fleet.targets[name]!.makeAvailable(web(''));
    }
    expect((await fleet.reaches(ns, 'Ready', 'Ready')).status.rollout).toEqual({ completedRevision: 2 });
  });

  it('stops a bad revision at one cluster, lets a second go no further, and lets the fix through', async () => {
    const ns = await first();
    for (const value of ['2', '3']) {
      await fleet.put(ns, bad(ns, value), { targets });
      expect((await waitsFor(ns, 'Halted')).status.rollout.message).toBe(
        `halted: revision ${value} is not available on c`,
      );
      await fleet.settled(100);
      expect(await valuesOf(ns)).toEqual([value, '1', '1']);
    }
    await fleet.deliver(ns, [version(ns, '4')], { targets });
    expect(await valuesOf(ns)).toEqual(['4', '4', '4']);
  });

  it('stays halted when a cluster lapses or joins afterwards', async () => {
    const ns = await fleet.scratch();
    const web = deployment(ns, 'web');
    const two = { targets: { clusterNames: ['c', 'b'] } };
    await fleet.deliver(ns, [version(ns, '1'), web], two);
    for (const name of ['c', 'b']) await fleet.targets[name]!.makeAvailable(web);
    await fleet.reaches(ns, 'Ready', 'Ready');
    await fleet.put(ns, [...bad(ns, '2'), web], two);
    await waitsFor(ns, 'Halted');
    await fleet.targets.b!.makeAvailable(web, 0);
    await fleet.put(ns, [...bad(ns, '2'), web], { targets });
    await until('the newcomer', async () => conditionOf(await fleet.delivery(ns, 'a')));
    await fleet.settled();
    expect(await valuesOf(ns)).toEqual(['2', '1', '1']);
    await fleet.deliver(ns, [version(ns, '3'), web], { targets });
  });

  it('gives a newcomer the revision that all others have, even if none of them is available yet', async () => {
    const ns = await fleet.scratch();
    const manifests = (value: string) => [version(ns, value), deployment(ns, 'web')];
    for (const value of ['1', '2'])
      await fleet.deliver(ns, manifests(value), { targets: { clusterNames: ['c', 'b'] } });
    await fleet.deliver(ns, manifests('2'), { targets });
  });

  it('stays halted through a relabelling, the loss of its Deliveries and the loss of its status', async () => {
    const ns = await first();
    await fleet.put(ns, [...bad(ns, '2'), configMap(ns, 'new')], { targets });
    await waitsFor(ns, 'Halted');
    await fleet.hub.patch(targetCluster('b'), { metadata: { labels: { touched: ns } } });
    await fleet.settled(100);
    await loseStatus(ns);
    await fleet.when(
      ns,
      (found) => found.status.rollout.waitsFor === 'Halted' && conditionOf(found).status === 'False',
    );
    await fleet.settled(100);
    expect(await valuesOf(ns)).toEqual(['2', '1', '1']);
    expect(await fleet.target.get(configMap(ns, 'new'))).toBeDefined();
  });

  it('rolls back to the exact earlier objects, templated values included, with no soak or approval', async () => {
    const ns = await fleet.scratch();
    await fleet.hub.apply(configMap('kubeferry', ns, { colour: 'red' }));
    const spec = { targets, inputs: [{ name: 'in', configMapRef: { name: ns } }] };
    const templated = version(ns, "{{ferry inputs['in'].colour }}-{{ferry cluster.name }}");
    await fleet.deliver(ns, [templated], spec);
    await fleet.hub.patch(configMap('kubeferry', ns), { data: { colour: 'blue' } });
    await fleet.when(ns, ({ status }) => status.lastAppliedRevision === 2);
    await fleet.deliver(ns, [templated, configMap(ns, 'added')], spec);
    await steer(ns, {
      revision: 1,
      rollout: {
        stages: [
          { ...canary, soak: '1h' },
          { ...prod, approval: true },
        ],
      },
    });
    expect((await fleet.reaches(ns, 'Ready', 'Ready')).status).toMatchObject({ revision: 1, latestRevision: 3 });
    expect([await valuesOf(ns), await fleet.target.get(configMap(ns, 'added'))]).toEqual([
      ['red-c', 'red-b', 'red-a'],
      undefined,
    ]);
  });

  it('does not let an approval for one revision release the next, and gives a newcomer the last completed one', async () => {
    const spec = { targets: { clusterNames: ['c', 'a'] }, rollout: { stages: [canary, { ...prod, approval: true }] } };
    const ns = await first(spec);
    await fleet.put(ns, [version(ns, '2')], spec);
    await waitsFor(ns, 'Approval');
    await steer(ns, { approvals: [{ stage: 'prod', revision: 2 }] });
    await fleet.reaches(ns, 'Applied');
    await fleet.put(ns, [version(ns, '3')], spec);
    expect(conditionOf(await waitsFor(ns, 'Approval'))).toMatchObject({ status: 'Unknown', reason: 'Pending' });
    await fleet.put(ns, [version(ns, '3')], { ...spec, targets });
    await expect.poll(() => valuesOf(ns)).toEqual(['2', '2', '3']);
  });

  it('keeps the soak timer across a restart', async () => {
    const spec = { targets, rollout: { stages: [{ ...canary, soak: '3s' }] } };
    const ns = await first(spec);
    await fleet.put(ns, [version(ns, '2')], spec);
    const { soakUntil } = (await waitsFor(ns, 'Soak')).status.rollout;
    await fleet.restart();
    await fleet.hub.patch(bundle(ns), { metadata: { annotations: { 'kubeferry.dev/sync': 'again' } } });
    const seen = new Set<string>();
    await fleet.when(
      ns,
      (found) => seen.add(found.status.rollout.soakUntil ?? soakUntil) && conditionOf(found).status === 'True',
    );
    expect([...seen]).toEqual([soakUntil]);
    const released = (await fleet.target.get(version(ns, ''))).metadata.managedFields[0].time;
    expect(Date.parse(released)).toBeGreaterThan(Date.parse(soakUntil) - 1000);
  });

  it('is not blocked by a dead cluster, which is not forgotten when it returns', async () => {
    const ns = await first();
    await setReachable('c', false);
    await fleet.put(ns, [version(ns, '2')], { targets });
    await fleet.when(
      ns,
      (found) => found.status.rollout.completedRevision === 2 && conditionOf(found).reason === 'ClusterUnreachable',
    );
    expect(await valuesOf(ns)).toEqual(['1', '2', '2']);
    await setReachable('c', true);
    await fleet.reaches(ns, 'Applied');
    expect(await valuesOf(ns)).toEqual(['2', '2', '2']);
  });

  it('leaves a suspended cluster or Bundle alone, drift and all, until it is resumed', async () => {
    const ns = await first();
    await steer(ns, { suspendedClusters: ['c'] });
    await fleet.put(ns, [version(ns, '2')], { targets });
    await fleet.when(ns, (found) => found.status.clusters.applied === 2 && conditionOf(found).reason === 'Suspended');
    await steer(ns, { suspend: true, suspendedClusters: null });
    await fleet.settled(100);
    await fleet.targets.b!.patch(version(ns, ''), { data: { value: 'by hand' } });
    await fleet.settled();
    expect(await valuesOf(ns)).toEqual(['1', 'by hand', '2']);
    await steer(ns, { suspend: null });
    await fleet.reaches(ns, 'Applied');
    expect(await valuesOf(ns)).toEqual(['2', '2', '2']);
  });

  it('rolls out, when Report mode ends, what was only reported', async () => {
    const ns = await first();
    await fleet.put(ns, bad(ns, '2'), { targets, mode: 'Report' });
    await fleet.when(ns, ({ status }) => status.clusters.failed === 3);
    await fleet.put(ns, bad(ns, '2'), { targets });
    await waitsFor(ns, 'Halted');
    await fleet.settled(100);
    expect(await valuesOf(ns)).toEqual(['2', '1', '1']);
  });

  it('picks count clusters across spreadBy, and keeps them', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [version(ns, '1')], { targets: { ...targets, count: 2, spreadBy: 'ring' } });
    const chosen = await valuesOf(ns);
    expect([chosen.filter(Boolean).length, chosen[2]]).toEqual([2, '1']);
    await fleet.deliver(ns, [version(ns, '2')], { targets: { ...targets, count: 2 } });
    expect(await valuesOf(ns)).toEqual(chosen.map((value) => value && '2'));
  });
});

describe('a gate', () => {
  const soaking = { targets, rollout: { stages: [{ ...canary, soak: '1h' }] } };

  it('holds through suspend and resume, of the Bundle or of the cluster that failed', async () => {
    const ns = await first();
    await fleet.put(ns, bad(ns, '2'), soaking);
    await waitsFor(ns, 'Halted');
    for (const suspension of [{ suspend: true }, { suspendedClusters: ['a'] }]) {
      await steer(ns, suspension);
      await waitsFor(ns, 'Suspended');
      await fleet.settled(100);
      expect(await shown(ns)).toContain(`Next: kubeferry resume ${ns}`);
      await steer(ns, { suspend: null, suspendedClusters: null });
      await waitsFor(ns, 'Halted');
    }
    await steer(ns, { suspend: true });
    await fleet.put(ns, [version(ns, '3')], soaking);
    expect(evaluateWait(await waitsFor(ns, 'Suspended'), { until: 'stage', stage: 'canary' }).is).toBe('awaited');
    await steer(ns, { suspend: null });
    await waitsFor(ns, 'Soak');
    expect(await settledValues(ns)).toEqual(['1', '1', '3']);
    expect(await shown(ns)).toContain(`kubeferry promote ${ns} --stage canary`);
    await promoted(ns);
    await completes(ns, 3);
  });

  it('holds though an object is never healthy, and a newcomer then starts with the newest revision', async () => {
    const ns = await fleet.scratch();
    const two = { clusterNames: ['c', 'a'] };
    await fleet.deliver(ns, [version(ns, '1'), ingress(ns)], { targets: two });
    await fleet.put(ns, [version(ns, '2'), ingress(ns)], { targets: two });
    await completes(ns, 2);
    await fleet.put(ns, [...bad(ns, '3'), ingress(ns)], { ...soaking, targets: two });
    await waitsFor(ns, 'Halted');
    await fleet.put(ns, [...bad(ns, '3'), ingress(ns)], soaking);
    await until('the newcomer', async () => conditionOf(await fleet.delivery(ns, 'b')));
    expect(await settledValues(ns)).toEqual(['2', '2', '3']);
  });

  it('holds at a stage with no cluster, unless the stage is optional', async () => {
    const ns = await first();
    const misspelt = { name: 'canary', clusterSelector: { matchLabels: { ring: 'canery' } }, soak: '1h' };
    const goal = { until: 'stage', stage: 'canary' } as const;
    await steer(ns, { rollout: { stages: [misspelt] } });
    expect((await pushed(ns, [version(ns, '1')])).warnings.join()).toContain('stage canary matches no cluster');
    await fleet.put(ns, [version(ns, '2')], { targets, rollout: { stages: [misspelt] } });
    const held = await fleet.reaches(ns, 'EmptyStage', 'Stalled');
    expect(evaluateWait(held, goal)).toEqual({ is: 'failed', message: expect.stringContaining('matches no cluster') });
    expect(await settledValues(ns)).toEqual(['1', '1', '1']);
    await steer(ns, { rollout: { stages: [{ ...misspelt, optional: true }] } });
    expect(evaluateWait(await completes(ns, 2), goal)).toEqual({
      is: 'met',
      message: expect.stringContaining('was not tried there'),
    });
  });

  it('holds a first delivery, also one that follows Report mode, and a promotion passes only the approval', async () => {
    const ns = await fleet.scratch();
    const spec = { targets, rollout: { stages: [{ ...canary, approval: true, soak: '1h' }] } };
    await fleet.put(ns, [version(ns, '1')], { ...spec, targets: { clusterNames: ['c', 'a'] }, mode: 'Report' });
    await fleet.when(ns, ({ status }) => status.differences?.length === 2);
    await fleet.put(ns, [version(ns, '1')], spec);
    expect((await waitsFor(ns, 'Approval')).status.clusters).toMatchObject({ updated: 0, applied: 0 });
    expect(await settledValues(ns)).toEqual([undefined, undefined, undefined]);
    await promoted(ns);
    await waitsFor(ns, 'Soak');
    expect(await settledValues(ns)).toEqual([undefined, undefined, '1']);
    await promoted(ns, { all: true });
    await completes(ns, 1);
  });

  it('lets a promotion excuse a workload on every cluster, for that revision alone', async () => {
    const ns = await first();
    const spec = { targets, rollout: { stages: [canary] } };
    const reported = (revision: number) =>
      fleet.when(ns, ({ status }) => status.revision === revision && status.unhealthy);
    await fleet.put(ns, [version(ns, '2'), deployment(ns, 'web')], spec);
    await reported(2);
    expect((await promoted(ns)).promotion).toMatchObject({
      passes: ['canary'],
      excused: [{ kind: 'Deployment', namespace: ns, name: 'web' }],
    });
    expect(conditionOf(await completes(ns, 2), 'Ready').status).toBe('False');
    await fleet.put(ns, [version(ns, '3'), deployment(ns, 'web')], spec);
    await reported(3);
    expect(await settledValues(ns)).toEqual(['2', '2', '3']);
  });

  it('stays passed when the hub is restored without status', async () => {
    const ns = await first();
    const spec = {
      targets,
      rollout: {
        stages: [
          { ...canary, soak: '1s' },
          { ...prod, approval: true },
        ],
      },
    };
    await fleet.put(ns, [version(ns, '2')], spec);
    await waitsFor(ns, 'Approval');
    await fleet.settled(100);
    await steer(ns, {
      rollout: {
        stages: [
          { ...canary, soak: '1h' },
          { ...prod, approval: true },
        ],
      },
    });
    await loseStatus(ns);
    expect((await waitsFor(ns, 'Approval')).status.rollout).toMatchObject({ completedRevision: 1, passed: ['canary'] });
    expect(await settledValues(ns)).toEqual(['1', '1', '2']);
  });
});

describe('a first delivery over existing objects', () => {
  const takingOver = { targets, policy: { takeOver: 'Always' } };
  async function prepared(): Promise<string> {
    const ns = await fleet.scratch();
    for (const target of Object.values(fleet.targets)) await target.apply(version(ns, 'theirs'));
    return ns;
  }

  it('keeps to the budget where it changes them', async () => {
    const ns = await prepared();
    await fleet.put(ns, bad(ns, '1'), takingOver);
    await waitsFor(ns, 'Halted');
    expect((await settledValues(ns)).sort()).toEqual(['1', 'theirs', 'theirs']);
    await fleet.deliver(ns, [version(ns, '2')], takingOver);
    expect(await valuesOf(ns)).toEqual(['2', '2', '2']);
  });

  it('goes everywhere at once where it adopts them as they are', async () => {
    const ns = await prepared();
    const { status } = await fleet.deliver(ns, [version(ns, 'theirs'), deployment(ns, 'web')], takingOver);
    expect(status.clusters).toMatchObject({ applied: 3, available: 0 });
  });
});

describe('a rollback', () => {
  it('passes over revisions that never completed, and naming one of them skips no gate', async () => {
    const ns = await first();
    const spec = { targets, rollout: { stages: [canary, { ...prod, approval: true }] } };
    for (const value of ['2', '3']) {
      await fleet.put(ns, [version(ns, value)], spec);
      await waitsFor(ns, 'Approval');
    }
    expect((await planRollback(fleet.hub.client, keyOf(ns), {})).to.number).toBe(1);
    expect((await rolledBack(ns, 2)).skipsGates).toBe(false);
    await waitsFor(ns, 'Approval');
    expect(await settledValues(ns)).toEqual(['1', '1', '2']);
    await rolledBack(ns);
    await completes(ns, 1);
    expect(await valuesOf(ns)).toEqual(['1', '1', '1']);
    expect(await shown(ns)).toContain('1 (pinned)');
  });

  it('keeps its target however many revisions follow', async () => {
    const ns = await first();
    await fleet.deliver(ns, [version(ns, '2')], { targets });
    await rolledBack(ns);
    await completes(ns, 1);
    const spec = { targets, rollout: { stages: [{ ...prod, approval: true }] } };
    for (let revision = 3; revision <= 14; revision++) {
      await fleet.put(ns, [version(ns, `${revision}`)], spec);
      await fleet.when(ns, ({ status }) => status.revision === revision);
    }
    await approve(fleet.hub.client, keyOf(ns), { stage: 'prod' });
    await completes(ns, 14);
    await fleet.settled(100);
    expect((await rolledBack(ns)).to.number).toBe(1);
    await completes(ns, 1);
  });

  it('refuses the same content until it is forced, also after new content has ended the pin', async () => {
    const ns = await fleet.scratch();
    const deliver = async (value: string, revision: number, force?: boolean) => {
      await pushed(ns, [version(ns, value)], force);
      expect((await completes(ns, revision)).spec.revision).toBeUndefined();
    };
    await deliver('1', 1);
    await deliver('2', 2);
    await rolledBack(ns);
    await expect(pushed(ns, [version(ns, '2')])).rejects.toThrow('stays pinned to revision 1');
    await deliver('3', 3);
    await expect(pushed(ns, [version(ns, '2')])).rejects.toThrow('--force');
    await deliver('2', 4, true);
    await rolledBack(ns);
    await deliver('2', 5, true);
    expect(await valuesOf(ns)).toEqual(['2', '2', '2']);
  });

  it("ends at a source's new content, and at neither a rotated input nor content that was rolled back", async () => {
    const ns = await fleet.scratch();
    const password = secret(ns, 'db', { password: '{{ferry inputs.db.password }}' });
    const edit = (value: string) =>
      fleet.hub.apply(
        configMap('kubeferry', ns, {
          'all.json': [version(ns, value), password].map((one) => JSON.stringify(one)).join('\n'),
        }),
      );
    const rotate = (value: string) => fleet.hub.apply(secret('kubeferry', ns, { password: value }));
    await Promise.all([edit('1'), rotate('first-password')]);
    await fleet.hub.apply(
      bundle(ns, {
        targets,
        sources: [{ configMapRef: { name: ns } }],
        inputs: [{ name: 'db', secretRef: { name: ns } }],
      }),
    );
    await completes(ns, 1);
    await edit('2');
    await completes(ns, 2);
    await rotate('second-password');
    await fleet.when(ns, ({ status }) => status.rotation && !status.rotation.waitsFor);

    // A pin with no record, as kubectl and 0.1.0 make it.
    await steer(ns, { revision: 1 });
    await completes(ns, 1);
    await rotate('third-password');
    await loseStatus(ns);
    expect((await completes(ns, 1)).spec.revision).toBe(1);
    await edit('4');
    expect((await completes(ns, 3)).spec.revision).toBeUndefined();
    await edit('2');
    expect(conditionOf(await fleet.reaches(ns, 'SourceError')).message).toContain(`kubeferry push ${ns} --force`);
    expect(await settledValues(ns)).toEqual(['4', '4', '4']);
    await push(fleet.hub.client, keyOf(ns), { force: true }, async () => ({}));
    await completes(ns, 4);
  });

  it('leaves a CRD whose older manifest would drop a stored version, and finishes on every cluster', async () => {
    const ns = await fleet.scratch();
    const older = crd(`${ns}.example.com`, 'Widget', { version: 'v1beta1' });
    const [beta] = older.spec.versions;
    const newer = {
      ...older,
      spec: {
        ...older.spec,
        versions: [
          { ...beta, storage: false },
          { ...beta, name: 'v1' },
        ],
      },
    };
    const widget = (apiVersion: string) =>
      object(`${ns}.example.com/${apiVersion}`, 'Widget', 'w', { spec: { apiVersion } }, ns);
    const onEach = (manifest: Any, read: (live: Any) => unknown) =>
      Promise.all(NAMES.map(async (name) => read(await fleet.targets[name]!.get(manifest))));
    await pushed(ns, [version(ns, '1'), older, widget('v1beta1')]);
    await completes(ns, 1);
    await pushed(ns, [version(ns, '2'), newer, widget('v1')]);
    await completes(ns, 2);

    expect((await rolledBack(ns)).effects.leftCrds).toEqual([{ name: older.metadata.name, versions: ['v1'] }]);
    await completes(ns, 1);
    const { status } = await fleet.reaches(ns, 'Ready', 'Ready');
    expect(status.warnings).toEqual([expect.stringContaining('would drop the stored version v1')]);
    expect(await onEach(widget('v1beta1'), ({ spec }) => spec.apiVersion)).toEqual(['v1beta1', 'v1beta1', 'v1beta1']);
    expect(await onEach(older, ({ spec }) => spec.versions.length)).toEqual([2, 2, 2]);
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);

    await pushed(ns, [version(ns, '3'), older, widget('v1beta1')]);
    await completes(ns, 3);
    await pushed(ns, [
      version(ns, '4'),
      { ...newer, metadata: { ...newer.metadata, labels: { again: 'yes' } } },
      widget('v1'),
    ]);
    expect((await completes(ns, 4)).status.warnings).toBeUndefined();
    expect(await onEach(older, ({ metadata }) => metadata.labels.again)).toEqual(['yes', 'yes', 'yes']);
  });
});

// `a` is the canary, and `c` and `b` need approval. Only what the targets hold is judged.
it.each([2, 3])('keeps its promises through seeded history %i, with restarts', async (seed) => {
  const choose = seededChoice(seed);
  const ns = await first();
  const rollout = { maxUnavailable: 1, stages: [canary, { ...prod, approval: true }] };
  const [isBad, approved, promotedOnce, undone] = [
    new Set<number>(),
    new Set([1]),
    new Set<number>(),
    new Set<number>(),
  ];
  let [latest, target, completed, clusterNames] = [1, 1, [1], NAMES];
  let held = [1, 1, 1];
  const put = () =>
    fleet.put(ns, isBad.has(latest) ? bad(ns, `${latest}`) : [version(ns, `${latest}`)], {
      targets: { clusterNames },
      rollout,
    });
  const release = (isGood: boolean) => {
    target = ++latest;
    if (!isGood) isBad.add(latest);
    return put();
  };
  const approveTarget = () => approved.add(target) && approve(fleet.hub.client, keyOf(ns), { stage: 'prod' });
  const events: Record<string, () => unknown> = {
    'push good': () => release(true),
    'push bad': () => release(false),
    approve: approveTarget,
    'approve again': approveTarget,
    promote: () => promotedOnce.add(target) && promoted(ns),
    'roll back': async () => {
      const to = completed.findLast((number) => number < target && !undone.has(number));
      if (!to) return;
      expect((await rolledBack(ns)).to.number).toBe(to);
      for (let number = to + 1; number <= latest; number++) undone.add(number);
      target = to;
    },
    'suspend or resume': () =>
      steer(ns, { suspend: choose(3) === 0 || null, suspendedClusters: choose(2) === 0 ? [NAMES[choose(3)]] : null }),
    'leave or join': () => {
      clusterNames = clusterNames.length === 3 ? ['c', 'a'] : NAMES;
      return put();
    },
  };
  const log: string[] = [];
  const provenOnCanary = new Set([1]);
  const judge = async () => {
    const now = (await settledValues(ns)).map(Number);
    const story = `${log.join(', ')}: ${held} to ${now}`;
    if (!isBad.has(now[2]!)) provenOnCanary.add(now[2]!);
    for (const [index, number] of now.entries()) {
      if (number === held[index]) continue;
      expect(number > held[index]! || undone.has(held[index]!), story).toBe(true);
      expect(undone.has(number), story).toBe(false);
      if (index < 2)
        expect(promotedOnce.has(number) || (approved.has(number) && provenOnCanary.has(number)), story).toBe(true);
    }
    for (const number of isBad.difference(promotedOnce))
      expect(now.filter((one) => one === number).length, story).toBeLessThan(2);
    completed = [...new Set([...completed, (await fleet.bundle(ns)).status.rollout.completedRevision])];
    expect(isBad.intersection(new Set(completed)).size, story).toBe(0);
    held = now;
  };
  await put();
  for (let n = 0; n < 14; n++) {
    const [name, act] = Object.entries(events)[choose(8)]!;
    log.push(name);
    await act();
    if (choose(4) === 0) await restartLosingMessages();
    await fleet.when(ns, ({ status }) => status.revision === target);
    await judge();
  }
  clusterNames = NAMES;
  await steer(ns, { suspend: null, suspendedClusters: null });
  await release(true);
  await waitsFor(ns, 'Approval');
  await approveTarget();
  await completes(ns, latest);
  expect(await valuesOf(ns)).toEqual(NAMES.map(() => `${latest}`));
});

it('lists no more for each step of a large rollout than for its start and its end', async () => {
  const ns = await fleet.scratch();
  const names = Array.from({ length: 12 }, (_, n) => `many-${n}`);
  for (const name of names)
    await fleet.join(name, fleet.target.proxy.kubeconfig, { fleet: ns }, { stateNamespace: name });
  const spec = { targets: { clusterSelector: { matchLabels: { fleet: ns } } }, rollout: { maxUnavailable: 1 } };
  const manifests = (value: string) => [configMap(ns, '{{ferry cluster.name }}', { value })];
  await fleet.deliver(ns, manifests('1'), spec);
  await fleet.settled(2500);
  const from = fleet.hub.proxy.requests.length;
  await fleet.put(ns, manifests('2'), spec);
  await completes(ns, 2);
  const lists = fleet.hub.proxy.requests
    .slice(from)
    .filter(({ path, isWatch }) => path.endsWith('/deliveries') && !isWatch);
  expect(lists.length).toBeGreaterThan(0);
  expect(lists.length).toBeLessThan(names.length / 2);
});
