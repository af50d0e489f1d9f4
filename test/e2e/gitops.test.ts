import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { beforeAll, describe, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { type Any, objectsIn, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { ANY_DROP, bundle, configMap, secret, targetCluster } from '../support/objects.ts';
import { usePulls } from '../support/pulls.ts';
import { chartOf, usePublishing } from '../support/registry.ts';
import { configMapText } from '../support/rendering.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet({ targets: ['staging', 'prod'] });
const user = useUser(() => fleet.hub.proxy.kubeconfig);
const pulls = usePulls(fleet);
const publishing = usePublishing();
const { from, put, look, applied, failsWith } = pulls;

const liveValue = async (ns: string, name: string, key = 'v') =>
  (await fleet.target.get(configMap(ns, name)))?.data[key];

/** Waits for the failure, and checks that the cluster keeps its revision, and that the ConfigMap `name` is still repaired. */
async function failsHarmlessly(ns: string, name: string, cause: RegExp): Promise<void> {
  const before = await fleet.target.get(configMap(ns, name));
  const { revision } = (await fleet.delivery(ns)).spec;
  await look();
  await failsWith(ns, cause);
  const [key] = Object.keys(before.data);
  await fleet.target.patch(configMap(ns, name), { data: { [key!]: 'edited' } });
  await until('the repair', async () => (await liveValue(ns, name, key)) === before.data[key!]);
  expect(await fleet.target.uid(configMap(ns, name))).toBe(before.metadata.uid);
  expect((await fleet.delivery(ns)).spec.revision).toBe(revision);
}

beforeAll(async () => {
  for (const env of ['staging', 'prod']) await fleet.hub.patch(targetCluster(env), { metadata: { labels: { env } } });
});

describe('git', () => {
  test('a commit reaches two clusters through their own overlays, stage by stage, as kustomize builds them', async () => {
    const ns = await fleet.scratch();
    const repository = pulls.git.repository('fleet');
    const overlay = (env: string) =>
      JSON.stringify({
        namespace: ns,
        nameSuffix: `-${env}`,
        resources: ['../../base'],
        labels: [{ pairs: { env } }],
        configMapGenerator: [{ name: 'generated', literals: [`env=${env}`] }],
      });
    const first = repository.commit({
      'base/kustomization.yaml': 'resources: [settings.yaml]',
      'base/settings.yaml': configMapText('settings', 'one'),
      'apps/staging/kustomization.yaml': overlay('staging'),
      'apps/prod/kustomization.yaml': overlay('prod'),
    });
    const kustomize = await toolPath('kustomize');
    const built = (env: string) =>
      objectsIn(execFileSync(kustomize, ['build', join(repository.directory, 'apps', env)]));
    const hasExactly = async (env: string, wanted: Any[]) => {
      const live = await fleet.targets[env]!.list(configMap(ns, ''), 'kubeferry.dev/cluster');
      const essence = ({ metadata, data }: Any) => ({ name: metadata.name, env: metadata.labels.env, data });
      expect(new Set(live.map(essence))).toEqual(new Set(wanted.map(essence)));
    };
    const stages = ['staging', 'prod'].map((env) => ({
      name: env,
      clusterSelector: { matchLabels: { env } },
      approval: env === 'prod',
    }));
    const source = { ...from(repository, { path: 'apps/{{ferry cluster.labels.env }}' }), interval: '8760h' };
    user.write('fleet.yaml', [
      bundle(ns, { sources: [source], targets: { clusterSelector: {} }, rollout: { stages } }),
    ]);
    const awaitsApproval = (revision: number) =>
      fleet.when(ns, ({ status }) => status.revision === revision && status.rollout?.waitsFor === 'Approval');

    await user.runs(`push ${ns} --bundle fleet.yaml --wait stage=staging`);
    await hasExactly('staging', built('staging'));
    await hasExactly('prod', []);
    await awaitsApproval(1);
    await user.runs(`approve ${ns} --stage prod --wait applied`);
    const prodAtFirst = built('prod');
    await hasExactly('prod', prodAtFirst);
    expect(await user.runs(`status ${ns}`)).toMatch(new RegExp(`at\\s+main\\s+${first.slice(0, 12)}`));

    repository.commit({ 'base/settings.yaml': configMapText('settings', 'two') });
    await look();
    await awaitsApproval(2);
    await hasExactly('staging', built('staging'));
    await hasExactly('prod', prodAtFirst);
    await user.runs(`approve ${ns} --stage prod --wait applied`);
    await hasExactly('prod', built('prod'));

    const unrelated = repository.commit({
      'README.md': 'text',
      'base/unused.yaml': configMapText('unused'),
      'apps/prod/NOTES': 'x',
    });
    await user.runs(`sync ${ns} --wait applied`);
    expect((await fleet.bundle(ns)).status).toMatchObject({
      latestRevision: 2,
      origins: [{ ref: 'main', id: unrelated }],
    });
  });

  test('status claims nothing for a spec that has not been pulled, and nothing is handed out under it', async () => {
    const ns = await fleet.scratch();
    const repository = pulls.git.repository('held');
    const first = repository.commit({ 'a.yaml': configMapText('a', 'main') });
    await put(ns, from(repository, { branch: 'main' }));
    await applied(ns, first);
    repository.git('checkout', '--quiet', '-b', 'next');
    const second = repository.commit({ 'a.yaml': configMapText('a', 'next') });
    const { promise: held, resolve: release } = Promise.withResolvers<void>();
    pulls.git.intercept = () => held;
    await put(ns, from(repository, { branch: 'next' }), { targets: { clusterSelector: {}, namespace: ns } });
    const waiting = await fleet.reaches(ns, 'Pulling');
    const delivery = await fleet.delivery(ns, 'prod');
    release();
    expect([conditionOf(waiting).status, conditionOf(waiting, 'Ready').status]).toEqual(['Unknown', 'Unknown']);
    expect(delivery).toBeUndefined();
    await look();
    await applied(ns, second);
    expect(await liveValue(ns, 'a')).toBe('next');
  });

  test('each fault of a repository is named, prunes nothing and leaves drift repaired', async () => {
    const ns = await fleet.scratch();
    const repository = pulls.git.repository('faulty');
    const sound = { 'app/kustomization.yaml': 'resources: [a.yaml]', 'app/a.yaml': configMapText('a') };
    const first = repository.commit(sound);
    await put(ns, from(repository, { branch: 'main', path: 'app' }), ANY_DROP);
    await applied(ns, first);

    pulls.git.intercept = (request) => request.socket.destroy();
    await failsHarmlessly(ns, 'a', /faulty.git.*the connection broke/);
    pulls.git.intercept = undefined;
    pulls.git.authorization = 'Bearer other';
    await failsHarmlessly(ns, 'a', /credentials/);
    pulls.git.authorization = undefined;
    repository.git('branch', '--move', 'renamed');
    await failsHarmlessly(ns, 'a', /there is no branch main/);
    repository.git('branch', '--move', 'main');
    repository.commit({ app: null, 'README.md': 'text' });
    await failsHarmlessly(ns, 'a', /"app" does not exist/);
    repository.commit({ ...sound, 'app/kustomization.yaml': 'resources: [a.yaml, missing.yaml]' });
    await failsHarmlessly(ns, 'a', /missing.yaml/);
    repository.commit({
      'app/kustomization.yaml': null,
      'app/a.yaml': { link: '../../outside.yaml' },
      'app/b.yaml': configMapText('b'),
    });
    await failsHarmlessly(ns, 'a', /link "app\/a.yaml" leads outside/);

    // A force push is followed. A commit that it has taken away cannot be fetched.
    const lost = repository.git('rev-parse', 'HEAD');
    repository.git('reset', '--quiet', '--hard', first);
    repository.git('reflog', 'expire', '--expire=now', '--all');
    repository.git('gc', '--quiet', '--prune=now');
    await look();
    await applied(ns, first);
    await put(ns, from(repository, { commit: lost, path: 'app' }), ANY_DROP);
    await failsHarmlessly(ns, 'a', new RegExp(`there is no commit ${lost}`));
  });

  test('a SOPS file is decrypted, and one with a wrong MAC is not taken for a deleted one', async () => {
    const ns = await fleet.scratch();
    const identity = await generateIdentity();
    const clear = user.write('clear.yaml', `${configMapText('sealed', 'marked-value')}`);
    const flags = ['--encrypt', '--age', await identityToRecipient(identity), '--encrypted-regex', '^data$', clear];
    const sealed = execFileSync(await toolPath('sops'), flags, {
      encoding: 'utf8',
      env: { SOPS_DISABLE_VERSION_CHECK: '1' },
    });
    const repository = pulls.git.repository('sealed');
    const id = repository.commit({ 'sealed.yaml': sealed, 'other.yaml': configMapText('other') });
    await fleet.hub.apply(secret('kubeferry', 'age', { 'key.agekey': identity }));
    await put(ns, { ...from(repository), decrypt: { secretRef: { name: 'age' } } }, ANY_DROP);
    await applied(ns, id);
    expect(await liveValue(ns, 'sealed')).toBe('marked-value');
    repository.commit({ 'sealed.yaml': sealed.replace('name: sealed', 'name: renamed') });
    await failsHarmlessly(ns, 'sealed', /sealed.yaml cannot be decrypted.*MAC/);
    expect(JSON.stringify([await fleet.bundle(ns), fleet.events])).not.toContain('marked-value');
  });

  test('a remote base is fetched, and followed when its branch moves', async () => {
    const ns = await fleet.scratch();
    const [own, base] = [pulls.git.repository('own'), pulls.git.repository('base')];
    base.commit({ 'base/kustomization.yaml': 'resources: [a.yaml]', 'base/a.yaml': configMapText('a', 'one') });
    const id = own.commit({ 'kustomization.yaml': `resources: ["${base.url}//base?ref=main"]` });
    await put(ns, from(own));
    await applied(ns, id);
    base.commit({ 'base/a.yaml': configMapText('a', 'two') });
    await look();
    await until('the new base', async () => (await liveValue(ns, 'a')) === 'two');
  });
});

describe('registries and Helm repositories', () => {
  test('an artifact is delivered only while its signature is good', async () => {
    const ns = await fleet.scratch();
    const [host, key] = await Promise.all([publishing.startRegistry(), publishing.cosignKey()]);
    const push = (value: string) =>
      publishing.pushArtifact(`${host}/app:stable`, { 'a.yaml': configMapText('a', value) });
    const first = await push('one');
    await key.sign(`${host}/app@${first}`);
    await fleet.hub.apply(secret('kubeferry', 'cosign', { 'key.pub': key.publicKey }));
    const verify = { secretRef: { name: 'cosign' } };
    await put(ns, { oci: { url: `oci://${host}/app`, tag: 'stable', insecure: true, verify } });
    expect((await applied(ns, first)).status.origins[0].ref).toBe('stable');
    const second = await push('two');
    await failsHarmlessly(ns, 'a', /sign/);
    await key.sign(`${host}/app@${second}`);
    await look();
    await applied(ns, second);
    expect(await liveValue(ns, 'a')).toBe('two');
  });

  test('a chart follows its range, a chart in git gets its dependency, and a missing version is named', async () => {
    const [ns, parent] = [await fleet.scratch(), await fleet.scratch()];
    const charts = await publishing.startHelmRepository();
    await charts.publish(chartOf('web', '1.0.0'), chartOf('web', '1.1.0'), chartOf('web', '2.0.0'));
    const source = (version: string) => ({ chart: { repository: charts.url, name: 'web', version, insecure: true } });
    await put(ns, source('1.x'), ANY_DROP);
    expect((await fleet.reaches(ns, 'Applied')).status.origins).toMatchObject([{ ref: '1.1.0' }]);
    expect(await liveValue(ns, 'web', 'version')).toBe('1.1.0');
    await put(ns, source('3.x'), ANY_DROP);
    await failsHarmlessly(ns, 'web', /3\.x/);

    const repository = pulls.git.repository('chart');
    const dependencies = [{ name: 'web', version: '1.0.0', repository: charts.url }];
    const id = repository.commit(chartOf('parent', '0.1.0', { dependencies }));
    await put(parent, from(repository));
    await applied(parent, id);
    expect(await liveValue(parent, 'web', 'version')).toBe('1.0.0');
  });
});
