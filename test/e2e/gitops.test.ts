import { execFileSync } from 'node:child_process';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { beforeAll, describe, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { ANY_DROP, configMap, secret, targetCluster } from '../support/objects.ts';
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
