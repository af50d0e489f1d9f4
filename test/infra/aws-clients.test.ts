import { ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { kubeconfigFor } from '../../infra/local/kubeconfig.ts';
import { lambdaContext, sqsEvent } from '../../infra/local/poller-event.ts';
import { sqsClient } from '../../lib/aws/clients.ts';
import { guardedAgainstCrashes } from '../../lib/aws/crash-guard.ts';
import { eksAccess } from '../../lib/aws/eks.ts';
import { secretCredentials } from '../../lib/aws/hub-secret.ts';
import type { Endpoint } from '../../lib/kube/transport.ts';
import { Cloud, OPERATOR } from './aws/cloud.ts';
import { ACCOUNT, REGION } from './aws/synthesis.ts';
import { isSignedFor, urlOf } from './aws/token.ts';

const MINUTE = 60_000;
const PROD = { name: 'prod', region: REGION };
const ROLE = `arn:aws:iam::${ACCOUNT}:role/target`;
const SECRET = `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:hub-AbCdEf`;
const cloud = new Cloud();
let time = 0;
const now = () => time;
const tokenIn = ({ headers }: Endpoint) => headers.authorization!.replace('Bearer ', '');
const actions = () => cloud.calls.splice(0).map(({ action }) => action);
const describeAs = (endpoint: string) =>
  cloud.clusters.set('prod', { endpoint, certificateAuthority: { data: btoa('ca') } });

function actAs(principal: string, overrides = {}): void {
  for (const [name, value] of Object.entries({ ...cloud.environmentOf(principal), ...overrides }))
    vi.stubEnv(name, value);
}

beforeAll(async () => {
  const Statement = [{ Effect: 'Allow', Action: 'eks:DescribeCluster', Resource: '*' }];
  const policy = { Type: 'AWS::IAM::Policy', Properties: { Roles: ['target'], PolicyDocument: { Statement } } };
  cloud.stacks.set('Target', { directory: '', template: { Resources: { policy } } });
  await cloud.start();
});
afterAll(() => cloud.stop());
beforeEach(() => {
  time = Date.now();
  Object.assign(cloud, { now, calls: [], isHung: false, refusing: undefined });
  describeAs('https://127.0.0.1:1');
  actAs(OPERATOR);
});

describe('an EKS token', () => {
  test('equals the one that `aws eks get-token` 2.36 gives for the same credentials and time', async () => {
    cloud.keys.set('AKIDEXAMPLE', { principal: OPERATOR, secret: '' });
    actAs(OPERATOR, {
      AWS_ACCESS_KEY_ID: 'AKIDEXAMPLE',
      AWS_SECRET_ACCESS_KEY: 'example/secret+key',
      AWS_SESSION_TOKEN: 'session/token+=',
    });
    cloud.clusters.set('prod-eu', cloud.clusters.get('prod'));
    time = Date.parse('2027-01-02T18:13:44Z');
    const token = tokenIn(await eksAccess(now)({ name: 'prod-eu', region: 'eu-west-1' })(false));
    expect(token).toMatch(/^k8s-aws-v1\.[-\w]+$/);
    const { origin, pathname, search } = urlOf(token);
    expect(origin + pathname).toBe('https://sts.eu-west-1.amazonaws.com/');
    expect(search.slice(1).split('&').sort()).toEqual([
      'Action=GetCallerIdentity',
      'Version=2011-06-15',
      'X-Amz-Algorithm=AWS4-HMAC-SHA256',
      'X-Amz-Credential=AKIDEXAMPLE%2F20270102%2Feu-west-1%2Fsts%2Faws4_request',
      'X-Amz-Date=20270102T181344Z',
      'X-Amz-Expires=60',
      'X-Amz-Security-Token=session%2Ftoken%2B%3D',
      'X-Amz-Signature=874ec4085f2e15e7558224833d5417b2b9799d468aec1691b905beade84cd501',
      'X-Amz-SignedHeaders=host%3Bx-k8s-aws-id',
    ]);
    expect(['prod-eu', 'other'].map((name) => isSignedFor(token, name, 'example/secret+key'))).toEqual([true, false]);
  });

  test.each([
    ['us-east-1', 'sts.us-east-1.amazonaws.com'],
    ['cn-north-1', 'sts.cn-north-1.amazonaws.com.cn'],
    ['us-gov-west-1', 'sts.us-gov-west-1.amazonaws.com'],
  ])("names the STS host of the cluster's region, %s", async (region, host) => {
    expect(urlOf(tokenIn(await eksAccess()({ name: 'prod', region })(false))).host).toBe(host);
  });

  test('is reused, and over three hours is never near its expiry or that of its role', async () => {
    const credentials = eksAccess(now)({ ...PROD, roleArn: ROLE });
    const [signedAt, assumedAt] = [new Map<string, number>(), new Map<string, number>()];
    for (const end = time + 180 * MINUTE; time < end; time += MINUTE / 2) {
      const token = tokenIn(await credentials(false));
      const [key] = urlOf(token).searchParams.get('X-Amz-Credential')!.split('/');
      signedAt.set(token, signedAt.get(token) ?? time);
      assumedAt.set(key!, assumedAt.get(key!) ?? time);
      expect(cloud.keys.get(key!)?.principal).toBe(ROLE);
      expect(time - signedAt.get(token)!).toBeLessThan(14 * MINUTE);
      expect(time - assumedAt.get(key!)!).toBeLessThan(59 * MINUTE);
    }
    expect(signedAt.size).toBe(18);
    expect(actions().sort()).toEqual(['eks:DescribeCluster', ...Array(4).fill('sts:AssumeRole')]);
  });

  test.each(['InvalidClientTokenId', 'RegionDisabledException'])(
    "comes from a session of our own region when STS in the cluster's answers %s",
    async (type) => {
      const far = 'af-south-1';
      cloud.refusing = ({ action, region }) => action === 'sts:AssumeRole' && region === far && [403, type];
      const token = tokenIn(await eksAccess(now)({ name: 'prod', region: far, roleArn: ROLE })(false));
      expect(urlOf(token).host).toBe(`sts.${far}.amazonaws.com`);
      expect(cloud.calls.map(({ action, region }) => `${action} ${region}`)).toEqual([
        `sts:AssumeRole ${far}`,
        `sts:AssumeRole ${REGION}`,
        `eks:DescribeCluster ${far}`,
      ]);
    },
  );

  test('on renew comes from a new session, for the cluster as it now is, once for all callers', async () => {
    const credentials = eksAccess(now)({ ...PROD, roleArn: ROLE });
    const before = await credentials(false);
    actions();
    describeAs('https://127.0.0.1:2');
    const [after] = await Promise.all([credentials(true), credentials(true), credentials(false)]);
    expect(after.server).toBe('https://127.0.0.1:2');
    expect(tokenIn(after)).not.toBe(tokenIn(before));
    expect(actions()).toEqual(['sts:AssumeRole', 'eks:DescribeCluster']);
  });
});

describe('a fault of AWS is told as an unreachable cluster, with its cause', () => {
  const stranger = `arn:aws:iam::${ACCOUNT}:role/stranger`;
  test.each([
    [stranger, { roleArn: ROLE }, 'Forbidden', `sts:AssumeRole on ${ROLE}: ${stranger} is not authorized`],
    [stranger, {}, 'Forbidden', `eks:DescribeCluster on prod in ${REGION}: ${stranger} is not authorized`],
    [OPERATOR, { name: 'a/../b?c' }, 'Credentials', 'No cluster found for name: a/../b?c.'],
    [OPERATOR, { name: 'young' }, 'Connection', 'is CREATING and has no endpoint'],
  ])('as %s with %j: %s', async (principal, cluster, reason, message) => {
    cloud.clusters.set('young', { status: 'CREATING' });
    actAs(principal);
    const expected = { name: 'UnreachableError', reason, message: expect.stringContaining(message) };
    await expect(eksAccess()({ ...PROD, ...cluster })(false)).rejects.toMatchObject(expected);
  });

  test.each([
    [429, 'TooManyRequestsException'],
    [503, 'ServiceUnavailableException'],
  ])('a %i is tried three times, and is blamed on AWS', async (status, type) => {
    cloud.refusing = () => [status, type];
    const expected = { reason: 'AWS', message: expect.stringContaining(type) };
    await expect(eksAccess()(PROD)(false)).rejects.toMatchObject(expected);
    expect(actions()).toEqual(Array(3).fill('eks:DescribeCluster'));
  });

  test('when it never answers, and SQS calls end too', async () => {
    cloud.isHung = true;
    await Promise.all([
      expect(eksAccess()(PROD)(false)).rejects.toMatchObject({ name: 'UnreachableError', reason: 'AWS' }),
      expect(sqsClient().send(new SendMessageCommand({ QueueUrl: 'place', MessageBody: 'x' }))).rejects.toMatchObject({
        name: 'TimeoutError',
      }),
    ]);
  });
});

describe('a hub kubeconfig in Secrets Manager', () => {
  const store = (token: string) =>
    cloud.secrets.set(SECRET, kubeconfigFor({ url: 'https://127.0.0.1:1', ca: 'ca', token }));

  test('is read again after five minutes, and the last good one serves until the hub refuses it', async () => {
    const credentials = secretCredentials(SECRET, now);
    const tokenAfter = async (minutes: number, renew = false) => {
      time += minutes * MINUTE;
      return tokenIn(await credentials(renew));
    };
    store('first');
    expect(await tokenAfter(0)).toBe('first');
    store('second');
    expect([await tokenAfter(4), await tokenAfter(2)]).toEqual(['first', 'second']);
    cloud.secrets.set(SECRET, 'broken');
    expect(await tokenAfter(6)).toBe('second');
    await expect(tokenAfter(0, true)).rejects.toThrow('is not a kubeconfig');
  });

  test('may not run a program', async () => {
    store('token');
    cloud.secrets.set(SECRET, cloud.secrets.get(SECRET)!.replace('"token": "token"', '"exec": {"command": "true"}'));
    await expect(secretCredentials(SECRET)(false)).rejects.toThrow('sets user.exec');
  });

  test('is not quoted when it cannot be parsed', async () => {
    cloud.secrets.set(SECRET, 'users: [{user: {token: "marked-value}');
    await expect(secretCredentials(SECRET)(false)).rejects.toSatisfy(
      ({ message }) => message.includes(SECRET) && !message.includes('marked'),
    );
  });
});

describe('a batch that may crash holds its group only until just after its deadline', () => {
  test.each([
    ['a quick first try costs no call', 1, false, 0],
    ['a slow one', 1, true, 1],
    ['a second try, before it starts', 2, false, 1],
  ])('%s', async (title, tries, isSlow, calls) => {
    const client = sqsClient();
    const QueueUrl = await cloud.createQueue(title.replace(/\W/g, ''));
    await client.send(new SendMessageCommand({ QueueUrl, MessageBody: 'x' }));
    const { Messages } = await client.send(new ReceiveMessageCommand({ QueueUrl }));
    const event = sqsEvent('place', [{ ...Messages![0], Attributes: { ApproximateReceiveCount: `${tries}` } }]);
    actions();
    const context = { ...lambdaContext('place', 60), getRemainingTimeInMillis: () => 59_500 };
    await guardedAgainstCrashes(client, QueueUrl, async () => {
      if (isSlow) await expect.poll(() => cloud.calls).not.toEqual([]);
      expect(cloud.calls).toHaveLength(calls);
      return { batchItemFailures: [] };
    })(event, context);
    const entry = { ReceiptHandle: Messages![0]!.ReceiptHandle, VisibilityTimeout: 70 };
    expect(cloud.calls.flatMap(({ input }) => input.Entries)).toMatchObject(Array(calls).fill(entry));
  });
});
