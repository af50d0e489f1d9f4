import { type App, CfnParameter, Stack, Validations } from 'aws-cdk-lib';
import { type ISubnet, SecurityGroup, Subnet, Vpc } from 'aws-cdk-lib/aws-ec2';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { DEFAULT_STACK } from '../../lib/aws/settings.ts';
import { Kubeferry } from './kubeferry.ts';
import type { KubeferryProps } from './props.ts';
import { KubeferryTarget } from './target.ts';

function text(scope: App | Stack, key: string): string | undefined {
  return scope.node.tryGetContext(key)?.toString();
}

/** Separated by commas on the command line; a JSON list in cdk.json. */
function list(stack: Stack, key: string): string[] | undefined {
  return text(stack, key)
    ?.split(',')
    .map((item) => item.trim());
}

function number(stack: Stack, key: string): number | undefined {
  const given = text(stack, key);
  if (given !== undefined && !/^\d+$/.test(given)) throw new Error(`${key} must be a whole number, not ${given}`);
  return given === undefined ? undefined : Number(given);
}

function flag(stack: Stack, key: string): boolean | undefined {
  const given = text(stack, key);
  if (given !== undefined && !/^(true|false)$/.test(given))
    throw new Error(`${key} must be true or false, not ${given}`);
  return given === undefined ? undefined : given === 'true';
}

function hubOf(stack: Stack): KubeferryProps['hub'] {
  const hub = text(stack, 'hub');
  if (hub?.startsWith('arn:') && hub.includes(':secretsmanager:'))
    return Secret.fromSecretCompleteArn(stack, 'Hub', hub);
  // A parameter with no default lets the app synthesize, and stops a deployment that names no hub.
  const description = "The hub's EKS cluster. Pass -c hub=NAME in place of this parameter.";
  return { clusterName: hub ?? new CfnParameter(stack, 'HubName', { description, minLength: 1 }).valueAsString };
}

function subnetOf(stack: Stack, id: string): ISubnet {
  const subnet = Subnet.fromSubnetId(stack, id, id);
  const reason = 'Nothing here reads its route table.';
  Validations.of(subnet).acknowledge({ id: 'Annotation::@aws-cdk/aws-ec2:noSubnetRouteTableId', reason });
  return subnet;
}

/** Builds the VPC settings from ids alone, so that synthesis needs no account to look them up in. */
function networkOf(stack: Stack): Pick<KubeferryProps, 'vpc' | 'subnets' | 'securityGroups'> {
  const [vpcId, subnetIds] = [text(stack, 'vpc'), list(stack, 'subnets')];
  if (vpcId && !subnetIds) throw new Error('vpc needs subnets: pass -c subnets=ID,ID');
  return {
    vpc: vpcId ? Vpc.fromVpcAttributes(stack, 'Vpc', { vpcId, availabilityZones: stack.availabilityZones }) : undefined,
    subnets: subnetIds && { subnets: subnetIds.map((id) => subnetOf(stack, id)) },
    securityGroups: list(stack, 'securityGroups')?.map((id) => SecurityGroup.fromSecurityGroupId(stack, id, id)),
  };
}

/** The stack that the context describes: with `target`, a target's role; otherwise the pipeline. */
export function stackFromContext(app: App): Stack {
  const clusterName = text(app, 'target');
  if (clusterName !== undefined) {
    const stack = new Stack(app, text(app, 'stack') ?? `KubeferryTarget-${clusterName.replaceAll('_', '-')}`);
    const trustedRoleArn = text(app, 'trustedRoleArn');
    if (!trustedRoleArn) throw new Error("target needs -c trustedRoleArn=ARN, the Kubeferry stack's RoleArn output");
    new KubeferryTarget(stack, 'Target', { cluster: { clusterName }, trustedRoleArn });
    return stack;
  }
  const stack = new Stack(app, text(app, 'stack') ?? DEFAULT_STACK, {
    description: 'kubeferry: keeps Kubernetes objects applied across a fleet of clusters',
  });
  const topic = text(stack, 'alarmTopic');
  new Kubeferry(stack, 'Ferry', {
    hub: hubOf(stack),
    ...networkOf(stack),
    targetRoleArns: list(stack, 'targetRoleArns'),
    ecrRepositoryArns: list(stack, 'ecrRepositoryArns'),
    codeCommitRepositoryArns: list(stack, 'codeCommitRepositoryArns'),
    eventBusArns: list(stack, 'eventBusArns'),
    kmsKeyArns: list(stack, 'kmsKeyArns'),
    webhook: text(stack, 'webhook') === 'true',
    shards: number(stack, 'shards'),
    maxConcurrency: number(stack, 'maxConcurrency'),
    render: flag(stack, 'render'),
    alarmTopic: topic ? Topic.fromTopicArn(stack, 'AlarmTopic', topic) : undefined,
  });
  return stack;
}
