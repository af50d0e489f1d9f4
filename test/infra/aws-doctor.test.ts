import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { stackQueues } from '../../cli/input/stack.ts';
import { kubeconfigFor } from '../../infra/local/kubeconfig.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { install } from '../../lib/operations/install/install.ts';
import { type Any, Cluster } from '../support/cluster.ts';
import { binding, clusterRole, object, secret, targetCluster } from '../support/objects.ts';
import { usePlane } from '../support/planes.ts';
import { Cloud, OPERATOR } from './aws/cloud.ts';
import { deployed, REGION, synthesize } from './aws/synthesis.ts';

// The tests take one hub from bare to healthy, and then break it.

const plane = usePlane();
const cloud = new Cloud();
let hub: Cluster;

function kubeferry(...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const env = { ...process.env, KUBECONFIG: plane.kubeconfigPath };
    execFile(process.execPath, ['dist/kubeferry.js', ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** By subject: `state: message => remedy`. */
async function doctor(...args: string[]): Promise<Record<string, string>> {
  const { code, stdout } = await kubeferry('doctor', '-o', 'json', ...args);
  const { healthy, checks } = JSON.parse(stdout);
  const faults = checks.filter(({ state }: Any) => state === 'fault');
  expect([code, healthy]).toEqual(faults.length > 0 ? [1, false] : [0, true]);
  expect(faults.filter(({ remedy }: Any) => !remedy)).toEqual([]);
  return Object.fromEntries(checks.map((one: Any) => [one.subject, `${one.state}: ${one.message} => ${one.remedy}`]));
}

async function join(name: string, access: Any, spec: Any = {}): Promise<void> {
  await hub.apply(secret('kubeferry', name, { value: kubeconfigFor({ ...plane, ...access }) }));
  await hub.apply(targetCluster(name, { kubeconfigSecretRef: { name }, stateNamespace: name, ...spec }));
}

function beat(shard: number, shards: number, ageSeconds = 0): Promise<unknown> {
  const renewTime = new Date(Date.now() - ageSeconds * 1000).toISOString().replace('Z', '000Z');
  const content = { metadata: { annotations: { 'kubeferry.dev/shards': String(shards) } }, spec: { renewTime } };
  return hub.apply(object('coordination.k8s.io/v1', 'Lease', `kubeferry-watch-${shard}`, content, 'kubeferry'));
}

async function tokenOf(name: string): Promise<string> {
  const account = object('v1', 'ServiceAccount', name, {}, 'default');
  await hub.apply(account);
  const path = pathOf({ ...(await hub.at(account)), subresource: 'token' });
  return (await hub.client.request<Any>('POST', path, { body: { spec: {} } })).status.token;
}

beforeAll(async () => {
  hub = new Cluster(plane);
  await cloud.start();
  await cloud.deploy('Mine', deployed(synthesize({ hub: 'hub' })));
  cloud.stacks.set('Other', {
    directory: '',
    template: { Resources: {}, Outputs: { A: { Description: 'a', Value: 'b' } } },
  });
  for (const [name, value] of Object.entries(cloud.environmentOf(OPERATOR))) vi.stubEnv(name, value);
});

afterAll(async () => {
  hub.client.close();
  await cloud.stop();
});

test('a bare hub lacks the CRDs, the rights and a watcher', async () => {
  expect(await doctor()).toMatchObject({
    hub: expect.stringMatching(/^ok: Kubernetes v1/),
    CRDs: expect.stringMatching(/^fault: .* is not installed => run kubeferry install/),
    rights: expect.stringMatching(/^fault: .* may not get bundles/),
    watcher: expect.stringMatching(/^fault: .*never sent a heartbeat => start kubeferry run/),
  });
});

test('a healthy fleet has no finding, and without --stack nothing is asked of AWS', async () => {
  await install(hub.client);
  await Promise.all([beat(0, 1), join('good', {})]);
  const found = await doctor();
  expect(Object.keys(found)).toEqual(['hub', 'CRDs', 'rights', 'gates', 'watcher', 'clusters', 'cluster good']);
  expect(Object.values(found).filter((verdict) => !verdict.startsWith('ok'))).toEqual([]);
  expect(cloud.calls).toEqual([]);
});

test("with --stack it counts the queues' messages, and dead letters are a fault", async () => {
  const { client, urls } = await stackQueues({ stack: 'Mine' });
  for (const QueueUrl of [urls.deadRetry, urls.retry])
    await client.send(new SendMessageCommand({ QueueUrl, MessageBody: 'x' }));
  expect(await doctor('--stack', 'Mine', '--region', REGION)).toMatchObject({
    'apply queue': expect.stringMatching(/^ok: 0 waiting/),
    'retry queue': expect.stringMatching(/^warning: 1 waiting, 0 in hand/),
    'dead letters of place and apply': expect.stringMatching(/^ok/),
    'dead letters of retry': expect.stringMatching(/^fault: 1 failed every try => .*kubeferry redrive/),
  });
});

test.each([
  ['Absent', /cannot read the stack Absent: .*does not exist/],
  ['Other', /has no Kubeferry among its outputs/],
])('redrive names what is wrong with the stack %s', async (stack, message) => {
  expect(await kubeferry('redrive', '--stack', stack)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(message),
  });
});

test('what a user may not look at is skipped, not passed', async () => {
  const file = `${plane.directory}/nobody`;
  writeFileSync(file, kubeconfigFor({ ...plane, token: await tokenOf('nobody') }));
  const { hub: _, ...rest } = await doctor('--kubeconfig', file);
  expect(Object.values(rest).map((verdict) => verdict.split(':')[0])).toEqual(Array(6).fill('skipped'));
});

test('each broken part is named with its remedy', async () => {
  const secrets = { apiGroups: [''], resources: ['secrets'], verbs: ['*'] };
  await hub.apply(clusterRole('secrets', { rules: [secrets] }));
  await hub.apply(
    binding(undefined, 'limited', 'secrets', [{ kind: 'ServiceAccount', namespace: 'default', name: 'limited' }]),
  );
  const token = await tokenOf('limited');
  await join('limited', { token });
  await join('shared', { token }, { tenants: [{ namespace: 'a', impersonate: 'system:serviceaccount:a:deployer' }] });
  await join('expired', { token: 'expired' });
  await hub.apply(targetCluster('self', { hub: true, stateNamespace: 'self' }));
  await hub.apply(targetCluster('own', { eks: { name: 'own', region: REGION } }));
  const far = await hub.apply(targetCluster('far', { eks: { name: 'far', region: REGION } }));
  const condition = { type: 'Reachable', status: 'False', reason: 'Unauthorized', message: '401\u001b[2J' };
  await hub.setStatus(far, {
    conditions: [{ ...condition, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:00Z' }],
  });
  await hub.delete(binding('kubeferry', 'kubeferry:heartbeat', ''));
  const crd = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'bundles.kubeferry.dev');
  await hub.patch(crd, { spec: { names: { shortNames: ['old'] } } });
  await Promise.all([beat(0, 2), beat(1, 2, 600)]);

  expect(await doctor()).toMatchObject({
    CRDs: expect.stringMatching(/^fault: bundles.kubeferry.dev differs/),
    rights: expect.stringMatching(/^fault: .* may not get leases in kubeferry/),
    watcher: expect.stringMatching(/^fault: the watcher is silent on shard 1 of 2/),
    'cluster good': expect.stringMatching(/^ok/),
    'cluster limited': expect.stringMatching(/^warning: kubeferry is not its administrator/),
    'cluster shared': expect.stringMatching(/^fault: kubeferry may not impersonate serviceaccounts deployer in a /),
    'cluster expired': expect.stringMatching(/^fault: Unauthorized: .* => join it again/),
    'cluster self': expect.stringMatching(/^warning: .* => run kubeferry join self --hub/),
    'cluster own': expect.stringMatching(/^skipped/),
    'cluster far': expect.stringMatching(/^fault: Unauthorized: .* => give the role an access entry/),
  });
  const { stdout } = await kubeferry('doctor');
  expect(stdout).toContain('fault    cluster far: Unauthorized: 401\\u001b[2J\n         remedy: give the role');
});
