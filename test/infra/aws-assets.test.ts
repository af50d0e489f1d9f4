import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { run as redrive } from '../../cli/commands/redrive.ts';
import { type DeployedQueues, queueState, stackQueues } from '../../cli/input/stack.ts';
import { kubeconfigFor } from '../../infra/local/kubeconfig.ts';
import { type Poller, startPoller } from '../../infra/local/poller.ts';
import { sqsEvent } from '../../infra/local/poller-event.ts';
import { bucketOf, FUNCTIONS_GROUP } from '../../lib/api/names.ts';
import { install } from '../../lib/operations/install/install.ts';
import { encodeMessage } from '../../lib/queue/message.ts';
import { METRIC_NAMESPACE } from '../../lib/telemetry/metrics.ts';
import { type Any, Cluster, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { basicAuth, startGitServer } from '../support/git-server.ts';
import { binding, bundle, configMap, namespace, secret, targetCluster } from '../support/objects.ts';
import { usePlanes } from '../support/planes.ts';
import { signedRequest } from '../support/pulls.ts';
import { startReceiver } from '../support/receiver.ts';
import { Cloud, OPERATOR } from './aws/cloud.ts';
import { type EksEndpoint, startEksEndpoint } from './aws/eks-endpoint.ts';
import { type Sandbox, startSandbox } from './aws/sandbox.ts';
import { ACCOUNT, deployed, outputOf, REGION, resourcesOf, type Synthesized, synthesize } from './aws/synthesis.ts';

// One deployment serves every test, and the last ones judge all that the earlier ones made it do.

const OTHER_ACCOUNT = '222222222222';
const MARKED = 'marked-secret-value';
const planes = usePlanes({ hub: {}, prod: {} });
const cloud = new Cloud();
const output: string[] = [];
const sandboxes: Sandbox[] = [];
const idleWatchers = new Map<string, Sandbox>();
const pollers: Poller[] = [];
const runs: Promise<unknown>[] = [];
let stack: Synthesized;
let queues: DeployedQueues;
let hub: Cluster;
let prod: Cluster;
let endpoints: Record<'hub' | 'prod', EksEndpoint>;

const lines = (): Any[] => output.map((line) => JSON.parse(line));
const functionOf = (name: string, from = stack) =>
  resourcesOf(from, 'Lambda::Function').find(
    ({ id, Description }) => id === name || Description === `kubeferry: ${name}`,
  );

function sandboxOf(definition: Any, from = stack): Sandbox {
  sandboxes.push(startSandbox(cloud, from, definition, output));
  return sandboxes.at(-1)!;
}

/** What a shard's schedule does. As in Lambda, a run takes a process that an earlier one has left idle. */
function startRun(shard: number, timeoutSeconds?: number): Promise<unknown> {
  const { Arn, Input, RoleArn } = resourcesOf(stack, 'Scheduler::Schedule')[shard].Target;
  expect(cloud.allows(RoleArn, 'lambda:InvokeFunction', Arn)).toBe(true);
  const sandbox = idleWatchers.get(Arn) ?? sandboxOf(functionOf(Arn.replace('arn:', '')));
  idleWatchers.delete(Arn);
  const run = sandbox.invoke(JSON.parse(Input), timeoutSeconds).then(() => idleWatchers.set(Arn, sandbox));
  run.catch(() => {});
  return run;
}

function put(name: string, manifests: Any[], cluster = 'prod'): Promise<Any> {
  return hub.apply(bundle(name, { sources: [{ manifests }], targets: { clusterNames: [cluster] } }));
}

function reaches(name: string, reason: string): Promise<unknown> {
  const what = () =>
    `${name} to be ${reason}\n${output
      .filter((line) => !line.includes('"_aws"'))
      .slice(-8)
      .join('\n')}`;
  return until(what, async () => conditionOf(await hub.get(bundle(name)))?.reason === reason);
}

beforeAll(async () => {
  await cloud.start();
  stack = deployed(
    synthesize({
      hub: 'hub',
      shards: 2,
      webhook: 'true',
      targetRoleArns: `arn:aws:iam::${OTHER_ACCOUNT}:role/kubeferry/*`,
    }),
  );
  const target = deployed(synthesize({ target: 'prod', trustedRoleArn: outputOf(stack, /RoleArn/) }), OTHER_ACCOUNT);
  await cloud.deploy('Kubeferry', stack);
  await cloud.deploy('Target', target);
  endpoints = {
    hub: await startEksEndpoint(cloud, 'hub', planes.hub),
    prod: await startEksEndpoint(cloud, 'prod', planes.prod),
  };
  [hub, prod] = [new Cluster(planes.hub), new Cluster(planes.prod)];
  await install(hub.client);
  await hub.apply(
    targetCluster('prod', { eks: { name: 'prod', region: REGION, roleArn: outputOf(target, /RoleArn/) } }),
  );

  for (const [name, value] of Object.entries(cloud.environmentOf(OPERATOR))) vi.stubEnv(name, value);
  queues = await stackQueues({});
  for (const { FunctionName, EventSourceArn } of resourcesOf(stack, 'Lambda::EventSourceMapping')) {
    const definition = functionOf(FunctionName);
    // Lambda polls with the function's role.
    for (const action of ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes']) {
      expect(cloud.allows(definition.Role, action, EventSourceArn)).toBe(true);
    }
    const queueUrl = Object.values(queues.urls).find((url) => url.endsWith(`/${EventSourceArn.split(':').at(-1)}`))!;
    const { invoke } = sandboxOf(definition);
    const handler = (event: unknown) => invoke(event);
    pollers.push(
      startPoller({ client: queues.client, queueUrl, handler, concurrency: 1, timeoutSeconds: definition.Timeout }),
    );
  }
  runs.push(startRun(0), startRun(1));
  await until(
    () => `both heartbeats\n${output.join('\n')}`,
    () => lines().filter(({ type }) => type === 'heartbeat').length === 2,
  );
});

afterAll(async () => {
  await Promise.all(pollers.map((poller) => poller.stop()));
  for (const running of [...sandboxes, ...Object.values(endpoints ?? {})]) running.stop();
  for (const cluster of [hub, prod]) cluster?.client.close();
  await cloud.stop();
});

test('each asset is at most 2 MB, or with the git, SSH, OCI and SOPS clients 3 MB', () => {
  for (const { id, Metadata, Description } of resourcesOf(stack, 'Lambda::Function')) {
    const limit = Description === 'kubeferry: pull' ? 3_000_000 : 2_000_000;
    expect(statSync(join(stack.directory, Metadata['aws:asset:path'], 'index.mjs')).size, id).toBeLessThan(limit);
  }
});

test('a Bundle is delivered to another account, repaired, recreated and pruned', async () => {
  const [kept, dropped] = [configMap('default', 'kept'), secret('default', 'dropped', { key: MARKED })];
  await put('app', [kept, dropped, binding('default', 'readers', 'view')]);
  await reaches('app', 'Applied');
  expect(atob((await prod.get(dropped)).data.key)).toBe(MARKED);

  await prod.patch(kept, { data: { key: 'edited' } });
  await expect.poll(async () => (await prod.get(kept)).data.key).toBe('value');

  await put('app', [kept, binding('default', 'readers', 'edit')]);
  await reaches('app', 'Applied');
  expect((await prod.get(binding('default', 'readers', ''))).roleRef.name).toBe('edit');
  expect(await prod.get(dropped)).toBeUndefined();
});

test('a repository is pulled, and again at a signed webhook, by functions that have roles of their own', async () => {
  const git = await startGitServer();
  onTestFinished(() => git.stop());
  const repository = git.repository('fleet');
  const isAt = (id: string) =>
    until(
      () => `${id} to be pulled\n${output.slice(-8).join('\n')}`,
      async () => (await hub.get(bundle('pulled'))).status?.origins?.[0].id === id,
    );
  const first = repository.commit({ 'a.json': JSON.stringify(configMap('default', 'a')) });
  git.authorization = basicAuth('ci', MARKED);
  await hub.apply(secret('kubeferry', 'git', { username: 'ci', password: MARKED }));
  await hub.apply(secret('kubeferry', 'kubeferry-webhook', { token: MARKED }));
  const source = { git: { url: repository.url, insecure: true, secretRef: { name: 'git' } }, interval: '8760h' };
  await hub.apply(bundle('pulled', { sources: [source] }));
  await isAt(first);
  const second = repository.commit({ 'b.json': JSON.stringify(configMap('default', 'b')) });
  expect(await sandboxOf(functionOf('webhook')).invoke(signedRequest({}, MARKED))).toMatchObject({ statusCode: 202 });
  await isAt(second);
  await hub.delete(bundle('pulled'));
});

test('a failure is tried again through the retry queue', async () => {
  endpoints.prod.failing = /^PATCH .*flaky/;
  await put('flaky', [configMap('default', 'flaky')]);
  const retryRole = functionOf('retry').Role;
  await until('a retry', () =>
    cloud.calls.some(({ principal, action }) => principal === retryRole && action === 'sqs:SendMessage'),
  );
  expect(await prod.get(configMap('default', 'flaky'))).toBeUndefined();
  endpoints.prod.failing = undefined;
  await reaches('flaky', 'Applied');
});

test('notify, under its own role, tries a receiver again until it takes the message', async () => {
  const receiver = await startReceiver();
  receiver.answer = () => ({ status: receiver.requests.length === 1 ? 503 : 200 });
  const metadata = { name: 'ops', namespace: 'kubeferry' };
  const spec = { events: ['Completed'], webhook: { secretRef: { name: 'ops' } } };
  await hub.apply(secret('kubeferry', 'ops', { url: `${receiver.url}/${MARKED}` }));
  const notifier = await hub.apply({ apiVersion: 'kubeferry.dev/v1alpha1', kind: 'Notifier', metadata, spec });
  await until('the Notifier to be seen', async () => conditionOf(await hub.get(notifier), 'Ready'));
  await put('told', [configMap('default', 'told')]);
  await until('the message', () => receiver.taken().some((data) => data.bundle === 'told'));
  await hub.delete(notifier);
});

test('a refused manifest fails, and a Bundle that waits for another is pending', async () => {
  await put('refused', [secret('default', 'refused', { 'not a key': MARKED })]);
  await reaches('refused', 'ManifestsFailed');
  const spec = { sources: [{ manifests: [namespace('later')] }], targets: { clusterNames: ['prod'] } };
  await hub.apply(bundle('waiting', { ...spec, dependsOn: [{ bundle: 'refused' }] }));
  await reaches('waiting', 'Pending');
  for (const name of ['waiting', 'refused']) await hub.delete(bundle(name));
});

test('a message that keeps failing becomes a dead letter, and redrive returns it', async () => {
  const dead = async () => (await queueState(queues.client, queues.urls.deadFifo)).waiting;
  const printed = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => printed.mockRestore());
  endpoints.hub.failing = /^GET .*bundles\/poison/;
  const first = cloud.calls.length;
  await put('poison', [configMap('default', 'poison')]);
  await expect.poll(dead).toBe(1);
  const asked = cloud.calls.slice(first).filter(({ action }) => action === 'sqs:ChangeMessageVisibility');
  expect(asked.flatMap(({ input }) => input.VisibilityTimeout ?? [])).toEqual([1, 2, 4, 8, 16, 32, 60, 60, 60, 60]);

  endpoints.hub.failing = undefined;
  expect(await redrive({ dryRun: true })).toBe(0);
  expect(await dead()).toBe(1);
  expect(await prod.get(configMap('default', 'poison'))).toBeUndefined();
  expect(await redrive({})).toBe(0);
  expect(await dead()).toBe(0);
  await reaches('poison', 'Applied');
  expect(printed.mock.calls.map(([line]) => String(line).trim())).toEqual([
    'place and apply: 1 to return',
    'retry: no dead letters',
    'place and apply: 1 of 1 returned',
    'retry: no dead letters',
  ]);
});

test('a message that is not ours ends among the dead letters of its queue', async () => {
  await queues.client.send(new SendMessageCommand({ QueueUrl: queues.urls.retry, MessageBody: 'not JSON' }));
  const { Messages } = await queues.client.send(
    new ReceiveMessageCommand({ QueueUrl: queues.urls.deadRetry, WaitTimeSeconds: 20 }),
  );
  expect(Messages?.map(({ Body }) => Body)).toEqual(['not JSON']);
});

test('a watch is handed over with nothing missed, its successor stops before its deadline, and a warm process runs again', async () => {
  const all = Array.from({ length: 60 }, (_, index) => configMap('default', `handed-${index}`));
  await put('handed', all);
  await reaches('handed', 'Applied');
  const shard = bucketOf('prod') % 2;
  let stopped = false;
  const stopping = runs[shard]!.then(() => (stopped = true));
  const successor = startRun(shard, 16);
  for (const one of all.slice(1)) {
    await prod.delete(one);
    if (!stopped) await sleep(50);
  }
  await stopping;
  await prod.delete(all[0]);
  const count = async () =>
    (await prod.list(configMap('default', ''))).filter(({ metadata }) => /^handed/.test(metadata.name)).length;
  await expect.poll(count).toBe(all.length);
  await successor;

  const cold = sandboxes.length;
  await prod.delete(all[0]);
  runs[shard] = startRun(shard);
  await expect.poll(count).toBe(all.length);
  expect(sandboxes).toHaveLength(cold);
});

test('a cluster that cannot be reached says why', async () => {
  cloud.clusters.set('closed', cloud.clusters.get('prod'));
  await hub.apply(targetCluster('closed', { eks: { name: 'closed', region: REGION } }));
  await hub.apply(targetCluster('absent', { eks: { name: 'absent', region: REGION } }));
  await put('stranded', [configMap('default', 'stranded')], 'absent');
  await reaches('stranded', 'ClusterUnreachable');
  const reachable = async (name: string) => conditionOf(await hub.get(targetCluster(name)), 'Reachable');
  await expect.poll(() => reachable('closed')).toMatchObject({ status: 'False', reason: 'Unauthorized' });
  await expect
    .poll(() => reachable('absent'))
    .toMatchObject({ status: 'False', message: expect.stringContaining('No cluster found') });
  await until('a pass to say so', () =>
    lines().some(({ type, reason }) => type === 'pass' && reason === 'ClusterUnreachable'),
  );
});

test('a hub kubeconfig in Secrets Manager is read again once it has been rotated', async () => {
  const arn = `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:hub-AbCdEf`;
  const withSecret = deployed(synthesize({ hub: arn }));
  cloud.stacks.set('WithSecret', withSecret);
  const rotate = (token: string) => {
    endpoints.hub.tokens = new Map([[token, [FUNCTIONS_GROUP]]]);
    cloud.secrets.set(arn, kubeconfigFor({ url: endpoints.hub.url, ca: planes.hub.ca, token }));
  };
  const place = sandboxOf(functionOf('place', withSecret), withSecret);
  const Body = encodeMessage({ namespace: 'kubeferry', bundle: 'none', reason: 'sweep' });
  const event = sqsEvent('place.fifo', [{ MessageId: '1', ReceiptHandle: '1', Body, Attributes: {} }]);
  for (const token of [`${MARKED}-1`, `${MARKED}-1`, `${MARKED}-2`]) {
    rotate(token);
    expect(await place.invoke(event)).toEqual({ batchItemFailures: [] });
  }
  expect(cloud.calls.filter(({ resource }) => resource === arn)).toHaveLength(2);
});

test("every AWS call was allowed by the templates' policies, and every hub request by the installed role", () => {
  const calls = cloud.calls.filter(({ principal }) => principal !== OPERATOR);
  expect(calls.filter(({ allowed }) => !allowed)).toEqual([]);
  expect([...new Set(calls.map(({ action }) => action))].sort()).toEqual([
    'eks:DescribeCluster',
    'secretsmanager:GetSecretValue',
    'sqs:ChangeMessageVisibility',
    'sqs:SendMessage',
    'sts:AssumeRole',
  ]);
  expect(endpoints.hub.answers.filter((answer) => answer.startsWith('403'))).toEqual([]);
  expect(
    cloud.allows(functionOf('retry').Role, 'eks:DescribeCluster', `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/hub`),
  ).toBe(false);
});

test('every metric that an alarm or widget names was emitted, with the same dimensions', () => {
  const spell = (name: string, pairs: string[][]) => `${name} ${pairs.map((pair) => pair.join('=')).sort()}`;
  const emitted = lines().flatMap((line) =>
    (line._aws?.CloudWatchMetrics ?? [])
      .filter(({ Namespace }: Any) => Namespace === METRIC_NAMESPACE)
      .flatMap(({ Dimensions, Metrics }: Any) =>
        Dimensions.flatMap((set: string[]) =>
          Metrics.map(({ Name }: Any) =>
            spell(
              Name,
              set.map((key) => [key, line[key]]),
            ),
          ),
        ),
      ),
  );
  const ofAlarms = resourcesOf(stack, 'CloudWatch::Alarm').map(({ Namespace, MetricName, Dimensions }) => [
    Namespace,
    MetricName,
    ...Dimensions.flatMap(({ Name, Value }: Any) => [Name, Value]),
  ]);
  const { widgets } = JSON.parse(resourcesOf(stack, 'CloudWatch::Dashboard')[0].DashboardBody);
  const named = [...ofAlarms, ...widgets.flatMap(({ properties }: Any) => properties.metrics ?? [])]
    .filter(([space]) => !space.startsWith('AWS/'))
    .map(([, name, ...rest]) =>
      spell(
        name,
        rest.flatMap((key: Any, at: number) => (at % 2 === 0 && typeof key === 'string' ? [[key, rest[at + 1]]] : [])),
      ),
    );
  expect(new Set(named)).toEqual(new Set(emitted));
});

test('log lines are JSON, hold the fields that the saved queries read, and hold no secret', () => {
  for (const { QueryString } of resourcesOf(stack, 'Logs::QueryDefinition')) {
    const [, type] = /^filter type = "(\w+)"/.exec(QueryString) ?? [];
    if (!type) continue;
    const logged = new Set(lines().flatMap((line) => (line.type === type ? Object.keys(line) : [])));
    const lists = [...QueryString.matchAll(/(?: by |display )(.*)|latest\((\w+)\)/g)].flatMap(([, list, one]) =>
      (list ?? one).split(', '),
    );
    const read = lists.filter((field) => !field.startsWith('@') && !QueryString.includes(` as ${field}\n`));
    expect(
      read.filter((field) => !logged.has(field)),
      QueryString,
    ).toEqual([]);
  }
  const everything = output.join('\n') + JSON.stringify(cloud.calls);
  for (const text of [MARKED, btoa(MARKED), 'k8s-aws-v1.']) expect(everything).not.toContain(text);
});
