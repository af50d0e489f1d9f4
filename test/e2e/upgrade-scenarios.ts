// What the last release is made to leave behind. Add a row for each state that a change of format or default could harm.
import { expect } from 'vitest';
import type { Any } from '../support/cluster.ts';
import type { Fleet } from '../support/fleet.ts';
import { annotated, completedJobStatus, configMap, crd, deployment, job, object, secret } from '../support/objects.ts';

export interface Stage {
  /** The Bundle's name, and a namespace on both clusters. */
  readonly name: string;
  /** `fleet.target` is the cluster `canary`; the other is `prod`. */
  readonly fleet: Fleet;
  /** Runs the release's command in `before`, and this checkout's in `after`. */
  kubeferry(line: string): Promise<string>;
  /** Pushes with that command, by default to `canary`, and waits until `goal` is met. */
  push(manifests: Any[], spec?: Any, goal?: string): Promise<string>;
}

export interface Scenario {
  /** Runs on the release. */
  before(stage: Stage): Promise<unknown>;
  /** Runs on this checkout, once the upgrade alone has been shown to change nothing. */
  after(stage: Stage): Promise<unknown>;
}

const settings = (name: string, version: string) => configMap(name, 'settings', { version });
const versionOn = async (cluster: Any, name: string) => (await cluster.get(settings(name, '')))?.data.version;
const web = (name: string) => deployment(name, 'web', {}, { env: [{ name: 'MODE', value: 'live' }] });
const migration = (name: string) => job(name, 'migrate', 'app:1', { ttlSecondsAfterFinished: 0 });
const hook = (name: string) => annotated(job(name, 'seed', 'app:1'), { 'helm.sh/hook': 'post-install' });
const upgradeHook = (name: string) => annotated(hook(name), { 'helm.sh/hook': 'post-install,post-upgrade' });
const withHooks = (name: string, version: string, testName: string) => [
  settings(name, version),
  upgradeHook(name),
  annotated(configMap(name, testName), { 'helm.sh/hook': 'test' }),
];
const claim = (name: string) => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  return object('v1', 'PersistentVolumeClaim', 'data', { spec }, name);
};
const kept = (name: string) => annotated(configMap(name, 'kept'), { prune: 'None' });
const release = (name: string) =>
  object('upgrade.example.com/v1', 'Release', 'app', { spec: { cpu: null, size: 1 } }, name);
const login = (name: string) => secret(name, 'login', { password: '{{ferry inputs.db.password }}' });
const stages = [
  { name: 'canary', clusterSelector: { matchLabels: { ring: 'canary' } } },
  { name: 'rest', clusterSelector: {}, approval: true },
];
const staged = { targets: { clusterSelector: {} }, rollout: { stages } };

const withLogin = (name: string) => ({ inputs: [{ name: 'db', secretRef: { name } }] });
const rotate = ({ name, fleet }: Stage, password: string) => fleet.hub.apply(secret('kubeferry', name, { password }));
const passwordOn = async (cluster: Any, name: string) => atob((await cluster.get(login(name))).data.password);

async function expectPresent({ fleet }: Stage, ...objects: Any[]): Promise<void> {
  await fleet.settled();
  for (const one of objects) expect(await fleet.target.get(one), one.metadata.name).toBeDefined();
}

export const SCENARIOS: Record<string, Scenario> = {
  workload: {
    async before({ name, fleet, push }) {
      await push([web(name), settings(name, '1')]);
      await fleet.target.makeAvailable(web(name));
      await fleet.reaches(name, 'Ready', 'Ready');
      await push([web(name), settings(name, '2'), configMap(name, 'extra')], {}, 'ready');
    },
    async after({ name, fleet, push, kubeferry }) {
      await fleet.target.patch(settings(name, ''), { data: { version: 'edited' } });
      await expect.poll(() => versionOn(fleet.target, name)).toBe('2');
      await kubeferry(`rollback ${name} --wait ready`);
      expect([await versionOn(fleet.target, name), await fleet.target.get(configMap(name, 'extra'))]).toEqual([
        '1',
        undefined,
      ]);
      await push([web(name)], {}, 'ready');
      expect(await versionOn(fleet.target, name)).toBeUndefined();
      expect((await fleet.target.get(web(name))).metadata.generation).toBe(1);
    },
  },
  'hand-edited': {
    async before({ name, fleet, push }) {
      await push([web(name)]);
      await fleet.target.patch(web(name), { spec: { template: { spec: { hostPID: true } } } });
    },
    async after({ name, fleet, kubeferry }) {
      expect(await kubeferry(`status ${name}`)).toContain('spec.template.spec.hostPID');
      await kubeferry(`sync ${name} --wait applied`);
      expect((await fleet.target.get(web(name))).spec.template.spec.hostPID).toBeUndefined();
    },
  },
  'finished-job': {
    async before({ name, fleet, push }) {
      await push([migration(name), settings(name, '1')]);
      await fleet.target.setStatus(migration(name), completedJobStatus());
      await fleet.reaches(name, 'Ready', 'Ready');
      await fleet.target.delete(migration(name));
    },
    async after({ name, fleet, push }) {
      await push([migration(name), settings(name, '2')], {}, 'ready');
      expect(await fleet.target.get(migration(name))).toBeUndefined();
    },
  },
  hook: {
    async before({ name, fleet, push }) {
      await push([settings(name, '1'), hook(name)]);
      await fleet.target.setStatus(hook(name), completedJobStatus());
      await fleet.reaches(name, 'Ready', 'Ready');
    },
    async after({ name, fleet, push }) {
      const uid = await fleet.target.uid(hook(name));
      await fleet.target.delete(settings(name, ''));
      await expect.poll(() => versionOn(fleet.target, name)).toBe('1');
      expect(await fleet.target.uid(hook(name))).toBe(uid);
      await push([settings(name, '2'), hook(name)], {}, 'ready');
      expect(await fleet.target.uid(hook(name))).toBe(uid);
    },
  },
  'upgrade-hook': {
    async before({ name, fleet, push }) {
      await push(withHooks(name, '1', 'first'));
      await fleet.target.setStatus(upgradeHook(name), completedJobStatus());
      await fleet.reaches(name, 'Ready', 'Ready');
    },
    async after({ name, fleet, push }) {
      const uid = await fleet.target.uid(upgradeHook(name));
      await push(withHooks(name, '1', 'second'), {}, 'ready');
      expect((await fleet.bundle(name)).status.latestRevision).toBe(1);
      await push(withHooks(name, '2', 'third'));
      expect([uid, undefined]).not.toContain(await fleet.target.uid(upgradeHook(name)));
    },
  },
  'running-hook': {
    async before({ name, push }) {
      await push([settings(name, '1'), hook(name)]);
    },
    async after({ name, fleet }) {
      await fleet.reaches(name, 'Progressing', 'Ready');
      await fleet.target.setStatus(hook(name), completedJobStatus());
      await fleet.reaches(name, 'Ready', 'Ready');
    },
  },
  // The release wrote an export's ownerReferences, and its revisions still hold them.
  exported: {
    async before({ name, push }) {
      const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'parent', uid: crypto.randomUUID() }];
      await push([object('v1', 'ConfigMap', 'settings', { metadata: { ownerReferences } }, name)], {}, 'ready');
      await push([settings(name, '2')], {}, 'ready');
    },
    async after({ name, fleet, kubeferry }) {
      await kubeferry(`rollback ${name} --wait ready`);
      const { data, metadata } = await fleet.target.get(settings(name, ''));
      expect([data, metadata.ownerReferences]).toEqual([undefined, undefined]);
    },
  },
  leftovers: {
    async before({ name, push }) {
      await push([settings(name, '1'), kept(name), claim(name)]);
      await push([settings(name, '1')]);
    },
    async after(stage) {
      const { name, fleet, push } = stage;
      await push([settings(name, '2')], {}, 'ready');
      await expectPresent(stage, kept(name), claim(name));
      expect((await fleet.bundle(name)).status.leftovers).toHaveLength(2);
    },
  },
  orphans: {
    async before({ name, push, kubeferry }) {
      await push([settings(name, '1'), configMap(name, 'orphan')]);
      await kubeferry(`delete ${name} --orphan`);
      await push([settings(name, '1')]);
    },
    async after(stage) {
      await stage.push([settings(stage.name, '2')], {}, 'ready');
      await expectPresent(stage, configMap(stage.name, 'orphan'));
    },
  },
  adopted: {
    async before({ name, fleet, push }) {
      await fleet.target.apply(configMap(name, 'theirs', { key: 'value', other: 'theirs' }));
      await push([settings(name, '1'), configMap(name, 'theirs')]);
    },
    async after(stage) {
      await stage.push([settings(stage.name, '1')], {}, 'ready');
      await expectPresent(stage, configMap(stage.name, 'theirs'));
    },
  },
  // The release left the service account that a manifest no longer named.
  'old-default': {
    async before({ name, push }) {
      const withAccount = web(name);
      withAccount.spec.template.spec.serviceAccountName = 'robot';
      for (const manifest of [withAccount, web(name)]) await push([manifest]);
    },
    async after({ name, fleet, kubeferry }) {
      const account = async () => (await fleet.target.get(web(name))).spec.template.spec.serviceAccountName;
      const warnings = async () => (await fleet.delivery(name, 'canary')).status.warnings;
      expect(await account()).toBe('robot');
      expect(await warnings()).toEqual([expect.stringContaining('keeps spec.template.spec.serviceAccountName')]);
      await kubeferry(`sync ${name}`);
      await expect.poll(account).toBeUndefined();
      await expect.poll(warnings).toBeUndefined();
    },
  },
  pinned: {
    async before({ name, push, kubeferry }) {
      for (const version of ['1', '2']) await push([settings(name, version)], {}, 'ready');
      await kubeferry(`rollback ${name} --wait ready`);
    },
    async after({ name, fleet, push }) {
      await fleet.target.delete(settings(name, ''));
      await expect.poll(() => versionOn(fleet.target, name)).toBe('1');
      await push([settings(name, '3')]);
      expect(await versionOn(fleet.target, name)).toBe('3');
    },
  },
  'half-rolled-out': {
    async before({ name, fleet, push }) {
      await push([settings(name, '1')], { targets: staged.targets }, 'ready');
      await push([settings(name, '2')], staged, 'stage=canary');
      expect(await versionOn(fleet.targets.prod, name)).toBe('1');
    },
    async after({ name, fleet, kubeferry }) {
      await kubeferry(`approve ${name} --stage rest --wait ready`);
      expect(await versionOn(fleet.targets.prod, name)).toBe('2');
    },
  },
  'secret-input': {
    async before({ name, fleet, push }) {
      await fleet.hub.apply(secret('kubeferry', name, { password: 'first-password' }));
      await push([login(name)], { inputs: [{ name: 'db', secretRef: { name } }] });
    },
    async after({ name, fleet }) {
      await fleet.hub.apply(secret('kubeferry', name, { password: 'second-password' }));
      await expect.poll(async () => atob((await fleet.target.get(login(name))).data.password)).toBe('second-password');
    },
  },
  'pinned-secret': {
    async before(stage) {
      const { name, push, kubeferry } = stage;
      for (const version of ['1', '2']) {
        await rotate(stage, `password-${version}`);
        await push([login(name), settings(name, version)], withLogin(name), 'ready');
      }
      await kubeferry(`rollback ${name} --to 1 --wait ready`);
    },
    async after(stage) {
      const { name, fleet } = stage;
      expect(await passwordOn(fleet.target, name)).toBe('password-1');
      await rotate(stage, 'password-3');
      await expect.poll(() => passwordOn(fleet.target, name)).toBe('password-3');
      expect([await versionOn(fleet.target, name), (await fleet.bundle(name)).spec.revision]).toEqual(['1', 1]);
    },
  },
  'waiting-secret': {
    async before(stage) {
      const { name, push } = stage;
      await rotate(stage, 'password-1');
      await push([login(name), settings(name, '1')], { ...withLogin(name), targets: staged.targets }, 'ready');
      await push([login(name), settings(name, '2')], { ...withLogin(name), ...staged }, 'stage=canary');
      await rotate(stage, 'password-2');
      await stage.fleet.when(name, ({ status }) => status.revision === 3 && status.rollout.waitsFor === 'Approval');
    },
    async after(stage) {
      const { name, fleet } = stage;
      expect(await passwordOn(fleet.targets.prod, name)).toBe('password-1');
      await rotate(stage, 'password-3');
      await expect.poll(() => passwordOn(fleet.targets.prod, name)).toBe('password-3');
      expect([await versionOn(fleet.targets.prod, name), (await fleet.bundle(name)).status.revision]).toEqual(['1', 3]);
    },
  },
  // The release dropped a custom resource's nulls as it read a source.
  nulls: {
    async before({ name, fleet }) {
      await fleet.target.apply(crd('upgrade.example.com', 'Release'));
      await fleet.deliver(name, [release(name)]);
    },
    async after({ name, fleet }) {
      await fleet.deliver(name, [release(name), settings(name, '1')]);
      expect((await fleet.target.get(release(name))).spec).toEqual(release(name).spec);
    },
  },
};
