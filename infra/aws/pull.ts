import { CfnOutput, Duration, Stack } from 'aws-cdk-lib';
import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import type { Role } from 'aws-cdk-lib/aws-iam';
import { type FunctionOptions, FunctionUrlAuthType, type Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { PULL_GROUP, WEBHOOK_GROUP } from '../../lib/api/names.ts';
import type { Site } from './functions.ts';
import { statementsToRead } from './hub-secret.ts';
import { isSecret, type KubeferryProps } from './props.ts';
import { allow, allowNetwork, allowWidely, CONSUME, functionRole } from './roles.ts';

/** GitHub waits ten seconds for an answer. */
const WEBHOOK_TIMEOUT = Duration.seconds(10);

const SOURCE_ACTIONS = {
  ecrRepositoryArns: ['ecr:BatchGetImage', 'ecr:GetDownloadUrlForLayer', 'ecr:ListImages'],
  codeCommitRepositoryArns: ['codecommit:GitPull'],
  kmsKeyArns: ['kms:Decrypt'],
} as const;

/** Lets a role into the hub as `group`, and into no target. A hub's kubeconfig is one identity for all functions. */
export function admitToHub(role: Role, props: KubeferryProps, group: string): void {
  const { hub } = props;
  allowNetwork(role, props);
  if (isSecret(hub)) {
    for (const statement of statementsToRead(hub)) role.addToPrincipalPolicy(statement);
    return;
  }
  const { clusterName } = hub;
  allow(
    role,
    ['eks:DescribeCluster'],
    [Stack.of(role).formatArn({ service: 'eks', resource: 'cluster', resourceName: clusterName })],
  );
  new CfnAccessEntry(role, 'HubAccess', { clusterName, principalArn: role.roleArn, kubernetesGroups: [group] });
}

export function createPullRole(scope: Construct, props: KubeferryProps, { queues, logGroup }: Site): Role {
  const role = functionRole(scope, 'PullRole', 'kubeferry: fetches sources, and reaches no target', logGroup);
  allow(role, [...CONSUME, 'sqs:SendMessage'], [queues.pull.queueArn]);
  admitToHub(role, props, PULL_GROUP);
  for (const [name, actions] of Object.entries(SOURCE_ACTIONS)) {
    const arns = props[name as keyof typeof SOURCE_ACTIONS];
    if (arns?.length) allowWidely(role, actions, arns, `The pattern is from ${name}.`);
  }
  if (props.ecrRepositoryArns?.length) {
    allowWidely(role, ['ecr:GetAuthorizationToken'], ['*'], 'It takes no resource, and its token adds no right.');
  }
  return role;
}

/** The one function that listens. It checks each request's signature itself, since git servers cannot sign for IAM. */
export function createWebhook(
  scope: Construct,
  props: KubeferryProps,
  { queues, logGroup }: Site,
  create: (options: FunctionOptions) => LambdaFunction,
): LambdaFunction {
  const role = functionRole(scope, 'WebhookRole', 'kubeferry: tells pull to look at a source', logGroup);
  allow(role, ['sqs:SendMessage'], [queues.pull.queueArn]);
  admitToHub(role, props, WEBHOOK_GROUP);
  const webhook = create({ role, timeout: WEBHOOK_TIMEOUT, memorySize: 512 });
  const { url } = webhook.addFunctionUrl({ authType: FunctionUrlAuthType.NONE });
  new CfnOutput(scope, 'WebhookUrl', { description: 'kubeferry: the webhook', value: url });
  return webhook;
}
