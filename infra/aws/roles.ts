import { Stack, Validations } from 'aws-cdk-lib';
import { Effect, PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { QUEUE_NAMES, WORK_QUEUE_NAMES } from '../../lib/queue/table.ts';
import { statementsToRead } from './hub-secret.ts';
import { isSecret, type KubeferryProps } from './props.ts';
import type { StackQueues } from './queues.ts';

export const CONSUME = [
  'sqs:ReceiveMessage',
  'sqs:DeleteMessage',
  'sqs:ChangeMessageVisibility',
  'sqs:GetQueueAttributes',
];
const NETWORK_INTERFACES = [
  'ec2:CreateNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

export function allow(role: Role, actions: readonly string[], resources: readonly string[]): void {
  role.addToPrincipalPolicy(new PolicyStatement({ actions: [...actions], resources: [...resources] }));
}

/** Grants on resources that may hold a wildcard, and tells cdk-nag why, for those resources alone. */
export function allowWidely(
  role: Role,
  actions: readonly string[],
  resources: readonly string[],
  reason: string,
): void {
  allow(role, actions, resources);
  for (const resource of resources.filter((one) => one.includes('*'))) {
    const id = `AwsSolutions-IAM5[Resource::${flatten(Stack.of(role).resolve(resource))}]`;
    Validations.of(role).acknowledge({ id, reason });
  }
}

/** A resolved value as cdk-nag spells it in a finding. */
function flatten(value: unknown): string {
  if (typeof value === 'string') return value;
  const { Ref, 'Fn::Join': join } = value as { Ref?: string; 'Fn::Join'?: [string, unknown[]] };
  return join ? join[1].map(flatten).join(join[0]) : `<${Ref}>`;
}

export function functionRole(scope: Construct, id: string, description: string, logs: ILogGroup): Role {
  const role = new Role(scope, id, { description, assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logs.grantWrite(role);
  return role;
}

function arnsOf(...queues: IQueue[]): string[] {
  return queues.map(({ queueArn }) => queueArn);
}

export function allowNetwork(role: Role, { vpc }: KubeferryProps): void {
  if (!vpc) return;
  allowWidely(
    role,
    NETWORK_INTERFACES,
    ['*'],
    "Lambda needs these on * to join a VPC. The functions' code is denied them.",
  );
  const conditions = { Null: { 'lambda:SourceFunctionArn': 'false' } };
  role.addToPrincipalPolicy(
    new PolicyStatement({ effect: Effect.DENY, actions: NETWORK_INTERFACES, resources: ['*'], conditions }),
  );
}

/** For watch, place, prepare and apply. They share it so that a cluster needs one access entry, and another account one trust. */
export function createRole(scope: Construct, props: KubeferryProps, queues: StackQueues, logs: ILogGroup): Role {
  const role = functionRole(scope, 'Role', 'kubeferry: the identity that clusters see', logs);
  allow(role, CONSUME, arnsOf(queues.place, queues.apply, queues.prepare));
  allow(role, ['sqs:SendMessage'], arnsOf(...QUEUE_NAMES.map((name) => queues[name])));
  allowWidely(
    role,
    ['eks:DescribeCluster'],
    [Stack.of(scope).formatArn({ service: 'eks', region: '*', resource: 'cluster', resourceName: '*' })],
    'Clusters of this account join without a deployment. Describing one gives no access to it: an access entry does.',
  );
  if (props.targetRoleArns?.length) {
    const reason =
      'The pattern is from targetRoleArns, and each role that it matches must also trust this one or its account.';
    allowWidely(role, ['sts:AssumeRole'], props.targetRoleArns, reason);
  }
  if (isSecret(props.hub)) for (const statement of statementsToRead(props.hub)) role.addToPrincipalPolicy(statement);
  allowNetwork(role, props);
  return role;
}

export function createRetryRole(scope: Construct, queues: StackQueues, logs: ILogGroup): Role {
  const role = functionRole(scope, 'RetryRole', 'kubeferry: moves delayed messages, and reaches no cluster', logs);
  allow(role, CONSUME, arnsOf(queues.retry));
  allow(role, ['sqs:SendMessage'], arnsOf(...WORK_QUEUE_NAMES.map((name) => queues[name])));
  return role;
}
