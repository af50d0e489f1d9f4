import { describe, expect, it } from 'vitest';
import { LATE_WRITE_MS } from '../../lib/inventory/inventory.ts';
import { sync } from '../../lib/operations/sync.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { cutEachRequest, WRITE_CUTS } from '../support/hook-cuts.ts';
import { failedJobStatus, lifecycle, useJobRunner } from '../support/hook-runs.ts';
import {
  annotated,
  completedJobStatus,
  configMap,
  deployment,
  job,
  namespace,
  object,
  secret,
} from '../support/objects.ts';
import type { ProxiedRequest } from '../support/proxy.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const clock = { aheadMs: 0 };
const fleet = useFleet({ now: () => Date.now() + clock.aheadMs });
const user = useUser(() => fleet.hub.plane.kubeconfig);
useJobRunner(fleet);

const helm = (manifest: Any, events: string, deletes?: string) =>
  annotated(manifest, { 'helm.sh/hook': events, ...(deletes && { 'helm.sh/hook-delete-policy': deletes }) });
const argo = (manifest: Any, phase: string, more = {}) =>
  annotated(manifest, { 'argocd.argoproj.io/hook': phase, ...more });
const task = (ns: string, name: string, image = 'app:1') => job(ns, name, image);
const app = (ns: string, version: string) => configMap(ns, 'app', { version });
const ALWAYS = 'pre-install,pre-upgrade';

const runs = (ns: string) => lifecycle(fleet, ns).flatMap((line) => line.match(/^\+jobs\/(.*)/)?.[1] ?? []);
const rerun = (ns: string) => sync(fleet.hub.client, { namespace: 'kubeferry', bundle: ns }, { rerunHooks: true });
const started = (manifest: Any) => until(manifest.metadata.name, () => fleet.target.get(manifest));

async function ready(ns: string, manifests: Any[], spec?: Any): Promise<Any> {
  await fleet.put(ns, manifests, spec);
  return fleet.reaches(ns, 'Ready', 'Ready');
}

async function loseInventory(ns: string): Promise<void> {
  const inventories = () => fleet.target.list(secret('kubeferry-state', '', {}), `kubeferry.dev/bundle=${ns}`);
  await fleet.target.delete((await inventories())[0]);
  await until('a new inventory', async () => (await inventories()).length > 0);
  await fleet.settled();
}

describe('a hook', () => {
  it('does not run for drift, a sync, a lost inventory, or a revision that changes nothing on the cluster', async () => {
    const ns = await fleet.scratch();
    const manifests = [
      app(ns, '1'),
      helm(task(ns, 'migrate'), ALWAYS, 'hook-succeeded'),
      argo(task(ns, 'check'), 'PostSync'),
    ];
    await ready(ns, manifests);
    await fleet.target.delete(task(ns, 'check'));
    await fleet.target.delete(app(ns, '1'));
    await started(app(ns, '1'));
    await user.runs(`sync ${ns} --wait ready`);
    const overrides = [
      { clusterSelector: { matchLabels: { is: 'other' } }, target: { name: 'app' }, patch: { data: { a: 'b' } } },
    ];
    expect((await ready(ns, manifests, { overrides })).status.revision).toBe(2);
    await loseInventory(ns);
    expect(runs(ns)).toEqual(['migrate', 'check']);
    expect(await fleet.activity()).toEqual([]);
    await ready(ns, manifests.with(0, app(ns, '2')));
    expect(runs(ns)).toEqual(['migrate', 'check', 'migrate', 'check']);
  });

  it('does not run for a rotation, which reaches the Secret that a hook made', async () => {
    const ns = await fleet.scratch();
    const login = (name: string) => secret(ns, name, { password: '{{ferry inputs.db.password }}' });
    await fleet.hub.apply(secret('kubeferry', ns, { password: 'first-password' }));
    const manifests = [login('app'), helm(login('early'), ALWAYS), helm(task(ns, 'migrate'), ALWAYS)];
    await ready(ns, manifests, { inputs: [{ name: 'db', secretRef: { name: ns } }] });
    await fleet.hub.apply(secret('kubeferry', ns, { password: 'second-password' }));
    for (const name of ['app', 'early'])
      await until(name, async () => atob((await fleet.target.get(login(name))).data.password) === 'second-password');
    expect(runs(ns)).toEqual(['migrate']);
  });

  it('is no install hook for objects that come back with their marks', async () => {
    const ns = await fleet.scratch();
    const hooks = [helm(task(ns, 'seed'), 'post-install', 'hook-succeeded'), helm(task(ns, 'migrate'), 'pre-upgrade')];
    await ready(ns, [app(ns, '1'), ...hooks]);
    await fleet.hub.patch(await fleet.bundle(ns), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
    await fleet.remove(ns);
    await ready(ns, [app(ns, '2'), ...hooks]);
    expect(runs(ns)).toEqual(['seed', 'migrate']);
  });

  it('that failed holds the rest back, names its remedy, and runs again by that or by the next revision', async () => {
    const ns = await fleet.scratch();
    const migrate = helm(task(ns, 'migrate', 'hangs'), 'pre-install');
    const manifests = (host: string) => [app(ns, '1'), helm(configMap(ns, 'db', { host }), 'pre-install'), migrate];
    const failRun = async (count: number) => {
      await until(`run ${count}`, () => runs(ns).length === count);
      await fleet.target.setStatus(migrate, failedJobStatus());
      return fleet.reaches(ns, 'Degraded', 'Stalled');
    };
    await fleet.put(ns, manifests('typo'));
    expect(conditionOf(await failRun(1), 'Stalled').message).toContain(`kubeferry sync ${ns} --rerun-hooks`);
    expect(await fleet.target.get(app(ns, '1'))).toBeUndefined();
    await user.runs(`sync ${ns} --rerun-hooks`);
    await failRun(2);
    await fleet.put(ns, manifests('right'));
    await until('run 3', () => runs(ns).length === 3);
    await fleet.target.setStatus(migrate, completedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
  });

  it('that failed after an install runs at the next revision, without the install hooks that succeeded', async () => {
    const ns = await fleet.scratch();
    const done = [app(ns, '1'), helm(task(ns, 'first'), 'pre-install'), helm(task(ns, 'admin'), 'post-install')];
    await fleet.put(ns, [...done, helm(task(ns, 'seed', 'fails'), 'post-install')]);
    await fleet.reaches(ns, 'Degraded', 'Stalled');
    await ready(ns, [...done, helm(task(ns, 'seed'), 'post-install')]);
    expect(runs(ns)).toEqual(['first', 'admin', 'seed', 'seed']);
  });

  it('that is only for an install is not run again by --rerun-hooks where it has succeeded', async () => {
    const ns = await fleet.scratch();
    await ready(ns, [app(ns, '1'), helm(task(ns, 'seed'), 'post-install'), helm(task(ns, 'migrate'), ALWAYS)]);
    await user.runs(`sync ${ns} --rerun-hooks --wait ready`);
    expect(runs(ns)).toEqual(['migrate', 'seed', 'migrate']);
  });

  it('gets its TTL only once its outcome is recorded', async () => {
    const ns = await fleet.scratch();
    const migrate = helm(job(ns, 'migrate', 'hangs', { ttlSecondsAfterFinished: 0 }), ALWAYS);
    await fleet.put(ns, [app(ns, '1'), migrate]);
    expect((await started(migrate)).spec.ttlSecondsAfterFinished).toBeUndefined();
    await fleet.target.setStatus(migrate, failedJobStatus());
    await until('the TTL', async () => (await fleet.target.get(migrate)).spec.ttlSecondsAfterFinished === 0);
    await fleet.target.delete(migrate);
    await user.runs(`sync ${ns}`);
    await fleet.settled();
    await fleet.reaches(ns, 'Degraded', 'Stalled');
    expect(lifecycle(fleet, ns)).toEqual(['+jobs/migrate']);
  });

  it('is an install hook in a namespace that comes to match', async () => {
    const [ns, later] = [await fleet.scratch(), await fleet.scratch()];
    const select = (name: string) => fleet.target.apply(namespace(name, { team: ns }));
    const manifests = (version: string) => [app('', version), helm(task('', 'seed'), 'pre-install')];
    const spec = { targets: { clusterNames: ['a'], namespaceSelector: { matchLabels: { team: ns } } } };
    await select(ns);
    await ready(ns, manifests('1'), spec);
    await select(later);
    await started(app(later, '1'));
    await ready(ns, manifests('2'), spec);
    expect([runs(ns), runs(later)]).toEqual([['seed'], ['seed']]);
  });

  it('whose pod is running is not cut short by the next revision', async () => {
    const ns = await fleet.scratch();
    const migrate = helm(task(ns, 'migrate', 'hangs'), ALWAYS);
    await fleet.put(ns, [app(ns, '1'), migrate]);
    await started(migrate);
    await fleet.target.setStatus(migrate, { active: 1, ready: 1 });
    await fleet.put(ns, [app(ns, '2'), helm(task(ns, 'migrate'), ALWAYS)]);
    await fleet.when(ns, ({ status }) => status.pending?.some(({ message }: Any) => message.includes('has not ended')));
    await fleet.target.setStatus(migrate, { ...completedJobStatus(), active: 0, ready: 0 });
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(runs(ns)).toEqual(['migrate', 'migrate']);
  });

  it('deletes neither data nor an object that is no hook', async () => {
    const ns = await fleet.scratch();
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = helm(
      object('v1', 'PersistentVolumeClaim', 'data', { spec }, ns),
      ALWAYS,
      'before-hook-creation,hook-succeeded',
    );
    const manifests = (version: string) => [
      app(ns, version),
      helm(app(ns, 'hook'), 'pre-upgrade', 'hook-succeeded'),
      claim,
    ];
    await ready(ns, manifests('1'));
    await ready(ns, manifests('2'));
    await fleet.target.apply(configMap(ns, 'theirs'));
    const failures = await fleet.fails(ns, [...manifests('3'), helm(configMap(ns, 'theirs'), ALWAYS)]);
    expect(failures).toMatchObject([{ name: 'theirs', reason: 'Conflict' }]);
    expect(lifecycle(fleet, ns)).toEqual(['+persistentvolumeclaims/data', '+configmaps/app']);
  });

  it('holds the prunes back, is no large drop, stays when dropped, and goes with its Bundle', async () => {
    const ns = await fleet.scratch();
    const made = ['a', 'b', 'c'].map((name) => helm(secret(ns, name, {}), 'pre-install'));
    await ready(ns, [app(ns, '1'), configMap(ns, 'old'), ...made]);
    const check = helm(task(ns, 'check', 'hangs'), 'post-upgrade');
    await fleet.deliver(ns, [app(ns, '1'), check]);
    expect(await fleet.target.get(configMap(ns, 'old'))).toBeDefined();
    await fleet.target.setStatus(check, completedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
    const deleted = () => lifecycle(fleet, ns).filter((line) => line.startsWith('-'));
    expect(deleted()).toEqual(['-configmaps/old']);
    await fleet.remove(ns);
    expect(deleted()).toHaveLength(6);
  });

  it('is run again to give a repaired webhook its caBundle', async () => {
    const ns = await fleet.scratch();
    const webhooks = (caBundle?: string) => [
      {
        name: 'check.example.com',
        sideEffects: 'None',
        admissionReviewVersions: ['v1'],
        clientConfig: { caBundle, service: { namespace: ns, name: 'web' } },
      },
    ];
    const config = (caBundle?: string) =>
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', ns, { webhooks: webhooks(caBundle) });
    const patch = argo(task(ns, 'patch', 'hangs'), 'PostSync');
    const runPatch = async (count: number) => {
      await until(`run ${count}`, () => runs(ns).length === count);
      await fleet.target.apply(config(btoa('ca')), 'certgen');
      await fleet.target.setStatus(patch, completedJobStatus());
      await fleet.reaches(ns, 'Ready', 'Ready');
    };
    await fleet.put(ns, [config(), patch]);
    await runPatch(1);
    await fleet.target.delete(config());
    await fleet.when(ns, (found) => /no caBundle.*--rerun-hooks/.test(conditionOf(found, 'Ready').message));
    await rerun(ns);
    await runPatch(2);
  });

  it('is shown by diff and in Report mode, and not run', async () => {
    const ns = await fleet.scratch();
    const hooks = [helm(task(ns, 'seed'), 'post-install'), helm(task(ns, 'migrate'), 'pre-upgrade')];
    await fleet.put(ns, [app(ns, '1'), ...hooks], { mode: 'Report' });
    const { status } = await fleet.when(ns, (found) => found.status.differences);
    expect(status.differences.map(({ name, reason }: Any) => `${name} ${reason}`)).toEqual([
      'app Create',
      'seed RunHook',
    ]);
    expect(runs(ns)).toEqual([]);
    await fleet.remove(ns);
    const line = (version: string) => `${ns} --cluster a -f ${user.write(`${ns}.json`, [app(ns, version), ...hooks])}`;
    await user.runs(`push ${line('1')} --wait ready`);
    expect(await user.runs(`diff ${line('1')}`)).toBe('a: no changes\n');
    const [{ changes }] = (await user.json(`diff ${line('2')}`)).items;
    expect(changes.map(({ name, action }: Any) => `${action} ${name}`)).toEqual(['update app', 'run migrate']);
    expect(runs(ns)).toEqual(['seed']);
  });

  it('runs once through a cut before and after each write to a Job', async () => {
    const picks = ({ isWrite, path }: ProxiedRequest) => isWrite && path.includes('/jobs/');
    const cuts = WRITE_CUTS.map((cut) => ({ ...cut, picks }));
    const { struck, violations } = await cutEachRequest(fleet, cuts, 2);
    expect(violations).toEqual([]);
    expect(struck).toBeGreaterThanOrEqual(8);
  });

  it('that must succeed only once is left to end under the next revision, and runs again only if it fails', async () => {
    const ns = await fleet.scratch();
    const [seed, once] = [task(ns, 'seed', 'hangs'), task(ns, 'once', 'hangs')];
    const manifests = (version: string, image: string) => [
      app(ns, version),
      helm(task(ns, 'seed', image), 'post-install'),
      annotated(helm(task(ns, 'once', image), 'post-install'), { run: 'Once', 'helm.sh/hook-weight': '-1' }),
    ];
    const runAcrossRevision = async (one: Any, version: string, image: string, end: Any) => {
      await started(one);
      await fleet.target.setStatus(one, { active: 1, ready: 1 });
      await fleet.put(ns, manifests(version, image));
      await until(version, async () => (await fleet.target.get(app(ns, version))).data.version === version);
      await fleet.target.setStatus(one, { ...end, active: 0, ready: 0 });
    };
    await fleet.put(ns, manifests('1', 'hangs'));
    await runAcrossRevision(once, '2', 'hangs', completedJobStatus());
    await runAcrossRevision(seed, '3', 'app:1', failedJobStatus());
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(runs(ns)).toEqual(['once', 'seed', 'seed']);
  });

  it('for an install is not run again when it succeeds under the next revision', async () => {
    const ns = await fleet.scratch();
    const seed = helm(task(ns, 'seed', 'hangs'), 'post-install');
    await fleet.deliver(ns, [app(ns, '1'), seed]);
    await fleet.target.setStatus(seed, { active: 1, ready: 1 });
    await fleet.put(ns, [app(ns, '2'), seed]);
    await until('revision 2', async () => (await fleet.target.get(app(ns, '2'))).data.version === '2');
    await fleet.target.setStatus(seed, { ...completedJobStatus(), active: 0, ready: 0 });
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(runs(ns)).toEqual(['seed']);
  });

  it('with a generated name waits for the pod of its last run', async () => {
    const ns = await fleet.scratch();
    const schema = (image: string) =>
      argo({ ...task(ns, '', image), metadata: { namespace: ns, generateName: 'schema-' } }, 'PreSync');
    await fleet.put(ns, [app(ns, '1'), schema('hangs')]);
    const first = task(ns, await until('a run', () => runs(ns)[0] ?? ''));
    await fleet.target.setStatus(first, { active: 1, ready: 1 });
    await fleet.put(ns, [app(ns, '2'), schema('app:1')]);
    await fleet.when(ns, ({ status }) => status.pending?.some(({ message }: Any) => message.includes('has not ended')));
    expect(runs(ns)).toHaveLength(1);
    await fleet.target.setStatus(first, { ...completedJobStatus(), active: 0, ready: 0 });
    await fleet.reaches(ns, 'Ready', 'Ready');
    expect(runs(ns)).toHaveLength(2);
  });

  it('runs as at an install on a cluster where the first revision made nothing', async () => {
    const ns = await fleet.scratch();
    const migrate = helm(task(ns, 'migrate'), 'post-install,pre-upgrade');
    await fleet.fails(ns, [configMap(ns, 'app', { 'not a key': '1' }), migrate]);
    await ready(ns, [app(ns, '2'), migrate]);
    expect(lifecycle(fleet, ns)).toEqual(['+configmaps/app', '+jobs/migrate']);
  });

  it('does not delete a create-only object that has its name', async () => {
    const ns = await fleet.scratch();
    const settings = configMap(ns, 'settings');
    const manifests = (version: string) => [
      app(ns, version),
      annotated(settings, { update: 'CreateOnly' }),
      helm(settings, ALWAYS),
    ];
    await ready(ns, manifests('1'));
    await ready(ns, manifests('2'));
    expect(lifecycle(fleet, ns)).toEqual(['+configmaps/settings', '+configmaps/app']);
  });

  it('that runs once is remembered when the very next revision drops it', async () => {
    const ns = await fleet.scratch();
    const seed = annotated(task(ns, 'seed'), { run: 'Once' });
    await ready(ns, [app(ns, '1'), seed]);
    await ready(ns, [app(ns, '2')]);
    await ready(ns, [app(ns, '3'), seed]);
    expect(runs(ns)).toEqual(['seed']);
  });
});

it("a Helm hook waits for no workload's health, and gets its namespace first", async () => {
  const ns = `${await fleet.scratch()}-own`;
  await fleet.deliver(ns, [
    namespace(ns),
    deployment(ns, 'db'),
    helm(task(ns, 'init'), 'post-install'),
    helm(task(ns, 'early'), ALWAYS),
  ]);
  expect(lifecycle(fleet, ns)).toEqual(['+jobs/early', '+deployments/db', '+jobs/init']);
});

it("Argo CD's hooks run by phase and wave at each change, under new names if generated", async () => {
  const ns = await fleet.scratch();
  const generated = { ...task(ns, ''), metadata: { namespace: ns, generateName: 'schema-' } };
  const manifests = (image: string) => [
    argo(task(ns, 'smoke'), 'PostSync'),
    annotated(configMap(ns, image), { 'argocd.argoproj.io/sync-wave': '2' }),
    argo(task(ns, 'between'), 'Sync', {
      'argocd.argoproj.io/sync-wave': '1',
      'argocd.argoproj.io/hook-delete-policy': 'HookSucceeded',
    }),
    annotated(deployment(ns, 'web', {}, { image }), { 'argocd.argoproj.io/sync-wave': '3' }),
    argo(generated, 'PreSync'),
    argo(task(ns, 'never'), 'Skip'),
  ];
  const seen: string[][] = [];
  for (const image of ['one', 'two']) {
    const from = fleet.target.proxy.requests.length;
    await fleet.put(ns, manifests(image));
    await fleet.when(ns, ({ status }) => status.pending?.[0].message.includes('web, which is not healthy'));
    await fleet.target.makeAvailable(deployment(ns, 'web'));
    await fleet.reaches(ns, 'Ready', 'Ready');
    seen.push(lifecycle(fleet, ns, from));
  }
  const schema = expect.stringMatching(/^\+jobs\/schema-\w{5}$/);
  expect(seen).toEqual([
    [schema, '+jobs/between', '+configmaps/one', '+deployments/web', '+jobs/smoke', '-jobs/between'],
    [schema, '+jobs/between', '+configmaps/two', '-jobs/smoke', '+jobs/smoke', '-jobs/between', '-configmaps/one'],
  ]);
});

it('kubeferry.dev/run runs a Job once, at each revision, or when it changes', async () => {
  const ns = await fleet.scratch();
  const manifests = (version: string, image: string) => [
    app(ns, version),
    ...['EachRevision', 'OnChange', 'Once'].map((run) => annotated(task(ns, run.toLowerCase(), image), { run })),
  ];
  await ready(ns, [app(ns, '0')]);
  await ready(ns, manifests('1', 'app:1'));
  await ready(ns, manifests('2', 'app:1'));
  await ready(ns, manifests('2', 'app:2'));
  await ready(ns, [app(ns, '3')]);
  expect(await fleet.target.list(task(ns, ''))).toEqual([]);
  await ready(ns, [app(ns, '3'), manifests('3', 'app:2').at(-1)]);
  expect(runs(ns)).toEqual(['eachrevision', 'once', 'onchange', 'eachrevision', 'eachrevision', 'onchange']);
});

// This test moves the handlers' clock away from the CLI's, so it comes last.
it('a hook keeps its Job for as long as a create that got no answer may land', async () => {
  const ns = await fleet.scratch();
  const migrate = helm(task(ns, 'migrate'), ALWAYS, 'hook-succeeded');
  let creates = 0;
  fleet.target.proxy.intercept(({ isWrite, path }) =>
    isWrite && path.endsWith(`${ns}/jobs/migrate`) && creates++ === 0 ? 'late' : undefined,
  );
  await ready(ns, [app(ns, '1'), migrate]);
  await fleet.target.proxy.release();
  expect(lifecycle(fleet, ns)).toEqual(['+jobs/migrate', '+configmaps/app']);
  clock.aheadMs += LATE_WRITE_MS;
  await until('the Job to go', async () => !(await fleet.target.get(migrate)), 90_000);
  await until('the retries to end', async () => !(await fleet.delivery(ns)).status.retry);
});
