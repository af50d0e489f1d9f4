import { readFileSync } from 'node:fs';
import { App, CfnResource, Stack, Validations } from 'aws-cdk-lib';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import { ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Kubeferry, KubeferryTarget } from '../../infra/aws/index.ts';
import { stackFromContext } from '../../infra/aws/stack.ts';
import { QUEUE_NAMES } from '../../lib/queue/table.ts';
import type { Any } from '../support/cluster.ts';
import { ACCOUNT, deployed, REGION, resourcesOf, type Synthesized, synthesize } from './aws/synthesis.ts';

const TOPIC = `arn:aws:sns:${REGION}:${ACCOUNT}:pages`;
const ROLE = `arn:aws:iam::${ACCOUNT}:role/ferry`;
const BUS = `arn:aws:events:${REGION}:${ACCOUNT}:event-bus/ops`;
const EVERYTHING = {
  hub: 'hub',
  shards: '3',
  maxConcurrency: '40',
  vpc: 'vpc-0123456789abcdef0',
  subnets: 'subnet-0123456789abcdef0,subnet-0123456789abcdef1',
  targetRoleArns: ['arn:aws:iam::222222222222:role/kubeferry/*', 'arn:aws:iam::333333333333:role/one'],
  alarmTopic: TOPIC,
  webhook: 'true',
  eventBusArns: BUS,
  ecrRepositoryArns: `arn:aws:ecr:${REGION}:${ACCOUNT}:repository/apps/*`,
  codeCommitRepositoryArns: `arn:aws:codecommit:${REGION}:${ACCOUNT}:fleet`,
  kmsKeyArns: `arn:aws:kms:${REGION}:${ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab`,
};

describe("CDK's validator and cdk-nag", () => {
  test('accept the app with no context, which then asks for the hub at deployment', () => {
    const { template } = synthesize({});
    expect(template.Parameters.HubName).toMatchObject({ Type: 'String' });
    expect(template.Parameters.HubName.Default).toBeUndefined();
    expect(JSON.stringify(template)).not.toContain('AWS::Lambda::Url');
  });

  test("accept the construct deep in a user's stack, with a secret and a VPC, and the most shards", () => {
    const mine = synthesize(
      (stack) => {
        const vpc = Vpc.fromVpcAttributes(stack, 'Vpc', {
          vpcId: EVERYTHING.vpc,
          availabilityZones: [`${REGION}a`, `${REGION}b`],
          privateSubnetIds: EVERYTHING.subnets.split(','),
          privateSubnetRouteTableIds: ['rtb-0123456789abcdef0', 'rtb-0123456789abcdef1'],
        });
        const hub = Secret.fromSecretNameV2(stack, 'Hub', 'hub-config');
        new Kubeferry(new Construct(stack, 'Platform'), 'Ferry', { hub, vpc, shards: 60 });
      },
      { account: ACCOUNT, region: REGION },
    );
    expect(resourcesOf(mine, 'EKS::AccessEntry')).toEqual([]);
    expect(
      resourcesOf(mine, 'Lambda::Function').find(({ id }) => id.includes('Place')).Environment.Variables
        .KUBEFERRY_HUB_SECRET,
    ).toBe('hub-config');
  });

  test.each([
    ['cdk-nag', (stack: Stack) => new Queue(stack, 'Plain'), /AwsSolutions-SQS3/],
    [
      'the validator',
      (stack: Stack) =>
        new CfnResource(stack, 'Logs', { type: 'AWS::Logs::LogGroup', properties: { LogGroupName: 'no spaces!' } }),
      /LogGroupName/,
    ],
  ])('are in force: %s refuses a faulty resource', (_, add, finding) => {
    const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
    let thrown = '';
    try {
      synthesize((stack) => void add(stack));
    } catch (error) {
      thrown = `${error} ${printed.mock.calls}`;
    }
    printed.mockRestore();
    expect(thrown).toMatch(finding);
  });
});

describe('with every setting', () => {
  let stack: Synthesized;
  const all = (type: string) => resourcesOf(stack, type);
  beforeAll(() => {
    stack = deployed(synthesize(EVERYTHING));
  });

  test('the role that clusters see keeps its logical id, since a new role would lose every access entry and trust', () => {
    const entry = all('EKS::AccessEntry').find(({ id }) => id.startsWith('FerryHubAccess'));
    expect(entry).toMatchObject({ ClusterName: 'hub', KubernetesGroups: ['kubeferry:functions'] });
    expect(entry.AccessPolicies).toBeUndefined();
    expect(entry.PrincipalArn).toMatchInlineSnapshot(`"arn:aws:iam::111111111111:role/FerryRole542875BB"`);
    const others = all('Lambda::Function').filter(({ Role }) => Role !== entry.PrincipalArn);
    expect(others.map(({ Description }) => Description)).toEqual([
      'kubeferry: render',
      'kubeferry: pull',
      'kubeferry: notify',
      'kubeferry: retry',
      'kubeferry: webhook',
    ]);
  });

  test('pull alone may read sources, and neither it nor the webhook can reach a target', () => {
    const roleOf = (name: string) => all('Lambda::Function').find(({ Description }) => Description.endsWith(name)).Role;
    const servicesOf = (name: string) =>
      all('IAM::Policy')
        .filter(({ Roles }) => roleOf(name).endsWith(Roles[0]))
        .flatMap(({ PolicyDocument }) => PolicyDocument.Statement.flatMap(({ Action }: Any) => Action))
        .map((action) => action.split(':')[0]);
    const common = ['logs', 'sqs', 'ec2', 'eks'];
    expect(new Set(servicesOf('pull'))).toEqual(new Set([...common, 'ecr', 'codecommit', 'kms']));
    expect(new Set(servicesOf('webhook'))).toEqual(new Set(common));
    expect(servicesOf('apply').filter((service) => /ecr|codecommit|kms/.test(service))).toEqual([]);
    for (const name of ['pull', 'webhook', 'notify']) {
      const entries = all('EKS::AccessEntry').filter(({ PrincipalArn }) => PrincipalArn === roleOf(name));
      expect(entries).toMatchObject([{ ClusterName: 'hub', KubernetesGroups: [`kubeferry:${name}`] }]);
    }
    expect(all('Lambda::Url')).toHaveLength(1);
  });

  test('notify alone may put events, and only on the listed bus', () => {
    const granted = all('IAM::Policy').flatMap(({ Roles, PolicyDocument }) =>
      PolicyDocument.Statement.filter(({ Action }: Any) => String(Action).includes('events:')).map(
        ({ Resource }: Any) => [Roles, Resource],
      ),
    );
    expect(granted).toEqual([[[expect.stringContaining('NotifyRole')], BUS]]);
  });

  test('queues are encrypted, and the FIFO ones in high-throughput mode', () => {
    expect(all('SQS::Queue').map(({ SqsManagedSseEnabled }) => SqsManagedSseEnabled)).toEqual(
      Array(QUEUE_NAMES.length + 2).fill(true),
    );
    const mode = expect.objectContaining({
      DeduplicationScope: 'messageGroup',
      FifoThroughputLimit: 'perMessageGroupId',
    });
    expect(all('SQS::Queue').filter(({ FifoQueue }) => FifoQueue)).toEqual(Array(QUEUE_NAMES.length).fill(mode));
  });

  test('each consumer agrees with its queue', () => {
    const mappings = all('Lambda::EventSourceMapping');
    expect(mappings.map(({ ScalingConfig }) => ScalingConfig.MaximumConcurrency)).toEqual([20, 40, 40, 40, 40, 4]);
    for (const { FunctionName, EventSourceArn, FunctionResponseTypes } of mappings) {
      const consumer = all('Lambda::Function').find(({ id }) => id === FunctionName);
      const queue = all('SQS::Queue').find(({ id }) => EventSourceArn.includes(id));
      expect(FunctionResponseTypes).toEqual(['ReportBatchItemFailures']);
      expect(consumer.RecursiveLoop).toBe('Allow');
      expect(queue.VisibilityTimeout).toBeGreaterThanOrEqual(6 * consumer.Timeout);
      expect(queue.RedrivePolicy.deadLetterTargetArn.endsWith('.fifo')).toBe(Boolean(queue.FifoQueue));
    }
  });

  test('functions fit the quotas of a new account, and those that reach clusters are in the VPC', () => {
    for (const one of all('Lambda::Function')) {
      expect(one).toMatchObject({
        Runtime: 'nodejs26.x',
        Architectures: [one.Description.endsWith('render') ? 'x86_64' : 'arm64'],
      });
      expect(one.ReservedConcurrentExecutions).toBeUndefined();
      expect(one.MemorySize).toBeLessThanOrEqual(3008);
      expect(one.VpcConfig?.SubnetIds.join()).toBe(
        /retry|render/.test(one.Description) ? undefined : EVERYTHING.subnets,
      );
    }
    expect(all('Logs::LogGroup')).toMatchObject([{ RetentionInDays: 30 }]);
  });

  test('each shard has a schedule, and a run outlasts one start that is lost', () => {
    const schedules = all('Scheduler::Schedule');
    expect(schedules.map(({ Target }) => JSON.parse(Target.Input))).toEqual(
      [0, 1, 2].map((shard) => ({ shard, shards: 3 })),
    );
    for (const { ScheduleExpression, Target } of schedules) {
      const { Timeout } = all('Lambda::Function').find(({ id }) => Target.Arn === `arn:${id}`);
      expect(2 * 60 * Number(/^rate\((\d+) minutes\)$/.exec(ScheduleExpression)![1])).toBeLessThan(Timeout - 10);
    }
  });

  test('no policy allows a wildcard action, and wildcard resources are those with a reason', () => {
    const statements = all('IAM::Policy').flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
    expect(statements.flatMap(({ Action }) => Action).filter((action) => action.includes('*'))).toEqual([]);
    const wide = statements.filter(({ Resource }) => String(Resource).includes('*'));
    expect([...new Set(wide.map(({ Effect, Action }) => `${Effect} ${[Action].flat()[0]}`))]).toEqual([
      'Allow eks:DescribeCluster',
      'Allow sts:AssumeRole',
      'Allow ec2:CreateNetworkInterface',
      'Deny ec2:CreateNetworkInterface',
      'Allow ecr:BatchGetImage',
      'Allow ecr:GetAuthorizationToken',
    ]);
    expect(all('IAM::Role').flatMap(({ ManagedPolicyArns = [] }) => ManagedPolicyArns)).toEqual([]);
  });

  test('every alarm tells the topic and has a runbook entry, and silence trips the heartbeats', () => {
    const runbook = readFileSync('docs/operating.md', 'utf8');
    for (const { AlarmActions, OKActions, AlarmDescription } of all('CloudWatch::Alarm')) {
      expect([AlarmActions, OKActions]).toEqual([[TOPIC], [TOPIC]]);
      expect(runbook).toContain(`\n### ${/See "(.*)"/.exec(AlarmDescription)![1]}\n`);
    }
    const heartbeats = all('CloudWatch::Alarm').filter(({ MetricName }) => MetricName === 'Heartbeat');
    expect(heartbeats.map(({ TreatMissingData }) => TreatMissingData)).toEqual(Array(3).fill('breaching'));
  });
});

describe("a hub's secret", () => {
  const env = { account: ACCOUNT, region: REGION };
  /** Each distinct statement once, since every role that reaches the hub has them. */
  const statementsFor = (stack: Synthesized, service: string) => {
    const statements = resourcesOf(stack, 'IAM::Policy')
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
      .filter(({ Action }) => String(Action).startsWith(service));
    return [...new Map(statements.map((statement) => [JSON.stringify(statement), statement])).values()];
  };

  test('may be in another stack, under a key of its own', () => {
    const mine = synthesize((stack) => {
      const other = new Stack(stack.node.root, 'Other', { env });
      const hub = new Secret(other, 'Hub', { encryptionKey: new Key(other, 'Key', { enableKeyRotation: true }) });
      Validations.of(hub).acknowledge({ id: 'AwsSolutions-SMG4', reason: 'It is not part of the construct.' });
      new Kubeferry(stack, 'Ferry', { hub });
    }, env);
    expect(statementsFor(mine, 'secretsmanager:')).toMatchObject([{ Action: 'secretsmanager:GetSecretValue' }]);
    expect(statementsFor(mine, 'kms:')).toMatchObject([
      {
        Action: 'kms:Decrypt',
        Condition: { StringEquals: { 'kms:ViaService': `secretsmanager.${REGION}.amazonaws.com` } },
      },
    ]);
  });

  test('in another region is not taken for its namesake in this one', () => {
    const arn = `arn:aws:secretsmanager:us-east-1:${ACCOUNT}:secret:hub`;
    const mine = synthesize((stack) => {
      new Kubeferry(stack, 'Ferry', { hub: Secret.fromSecretPartialArn(stack, 'Hub', arn) });
    }, env);
    expect(
      resourcesOf(mine, 'Lambda::Function').find(({ id }) => id.includes('Place')).Environment.Variables
        .KUBEFERRY_HUB_SECRET,
    ).toBe(arn);
    expect(statementsFor(mine, 'secretsmanager:')).toMatchObject([{ Resource: `${arn}-??????` }]);
  });
});

describe("an alarm topic of the user's app", () => {
  const hub = { clusterName: 'hub' };
  const forAlarms = ({ Statement }: Any) =>
    Statement.filter(({ Principal }: Any) => Principal.Service === 'cloudwatch.amazonaws.com');
  const fromHere = { Effect: 'Allow', Condition: { StringEquals: { 'aws:SourceAccount': ACCOUNT } } };

  test('admits the alarms in its policy and in that of its key', () => {
    const mine = deployed(
      synthesize((stack) => {
        const masterKey = new Key(stack, 'Key', { enableKeyRotation: true });
        new Kubeferry(stack, 'Ferry', { hub, alarmTopic: new Topic(stack, 'Pages', { enforceSSL: true, masterKey }) });
      }),
    );
    expect(forAlarms(resourcesOf(mine, 'SNS::TopicPolicy')[0].PolicyDocument)).toMatchObject([
      { ...fromHere, Action: 'sns:Publish' },
    ]);
    expect(forAlarms(resourcesOf(mine, 'KMS::Key')[0].KeyPolicy)).toMatchObject([
      { ...fromHere, Action: ['kms:Decrypt', 'kms:GenerateDataKey*'] },
    ]);
  });

  test.each([
    ["keeps SNS's default policy if it has no other", false, []],
    ['admits them in a policy that it gets later', true, [1]],
  ])('%s', (_, isGranted, counts) => {
    const mine = synthesize((stack) => {
      const alarmTopic = new Topic(stack, 'Pages');
      Validations.of(alarmTopic).acknowledge({ id: 'AwsSolutions-SNS3', reason: 'It is not part of the construct.' });
      new Kubeferry(stack, 'Ferry', { hub, alarmTopic });
      if (isGranted) alarmTopic.grantPublish(new ServicePrincipal('events.amazonaws.com'));
    });
    const policies = resourcesOf(mine, 'SNS::TopicPolicy');
    expect(policies.map(({ PolicyDocument }) => forAlarms(PolicyDocument).length)).toEqual(counts);
  });
});

describe('KubeferryTarget', () => {
  test('trusts one role, describes one cluster and administers it', () => {
    const stack = deployed(synthesize({ target: 'prod_eu', trustedRoleArn: ROLE }), '222222222222');
    expect(resourcesOf(stack, 'IAM::Role')[0].AssumeRolePolicyDocument.Statement).toMatchObject([
      { Principal: { AWS: ROLE } },
    ]);
    expect(resourcesOf(stack, 'IAM::Policy')[0].PolicyDocument.Statement).toEqual([
      {
        Effect: 'Allow',
        Action: 'eks:DescribeCluster',
        Resource: `arn:aws:eks:${REGION}:222222222222:cluster/prod_eu`,
      },
    ]);
    const [entry] = resourcesOf(stack, 'EKS::AccessEntry');
    expect(entry.AccessPolicies).toMatchObject([{ PolicyArn: expect.stringContaining('ClusterAdmin') }]);
    expect(entry.PrincipalArn).toMatchInlineSnapshot(`"arn:aws:iam::222222222222:role/kubeferry/TargetRole12E3474B"`);
  });

  test('with groups of your own, grants nothing itself', () => {
    const props = { cluster: { clusterName: 'prod' }, trustedRoleArn: ROLE, kubernetesGroups: ['deployers'] };
    const [entry] = resourcesOf(
      synthesize((stack) => void new KubeferryTarget(stack, 'Prod', props)),
      'EKS::AccessEntry',
    );
    expect([entry.KubernetesGroups, entry.AccessPolicies]).toEqual([['deployers'], undefined]);
  });
});

describe('bad settings are refused by name', () => {
  test.each<[Any, RegExp]>([
    [{ shards: '0' }, /shards must be a whole number from 1 to 60/],
    [{ shards: 'many' }, /shards must be a whole number, not many/],
    [{ maxConcurrency: '1' }, /maxConcurrency must be/],
    [{ hub: '' }, /hub needs the name of an EKS cluster/],
    [{ hub: `arn:aws:eks:${REGION}:${ACCOUNT}:cluster/hub` }, /hub needs the name of an EKS cluster/],
    [{ targetRoleArns: '*' }, /targetRoleArns: \* is not the ARN/],
    [{ targetRoleArns: 'arn:aws:iam::222222222222:role/*' }, /covers every role of an account/],
    [{ vpc: 'vpc-1' }, /vpc needs subnets/],
    [{ subnets: 'subnet-1' }, /need a vpc/],
    [{ target: 'prod' }, /target needs -c trustedRoleArn/],
    [{ target: 'prod', trustedRoleArn: `${ROLE}*` }, /no wildcard/],
  ])('%j', (context, message) => {
    expect(() => stackFromContext(new App({ context }))).toThrow(message);
  });

  test('a hub in another region', () => {
    const stack = new Stack(new App(), 'Mine', { env: { account: ACCOUNT, region: REGION } });
    const hub = { clusterName: 'hub', clusterArn: `arn:aws:eks:us-east-1:${ACCOUNT}:cluster/hub` };
    expect(() => new Kubeferry(stack, 'Ferry', { hub })).toThrow(/hub is in region us-east-1/);
  });
});
