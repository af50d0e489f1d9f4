import { join } from 'node:path';
import type { ISecurityGroup } from 'aws-cdk-lib/aws-ec2';
import type { IRole } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  Code,
  type FunctionOptions,
  Function as LambdaFunction,
  RecursiveLoop,
  Runtime,
} from 'aws-cdk-lib/aws-lambda';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { VARIABLE } from '../../lib/aws/settings.ts';
import { batchSizeOf, QUEUE_NAMES, type QueueName } from '../../lib/queue/table.ts';
import { secretIdOf } from './hub-secret.ts';
import { createNotifyRole } from './notify.ts';
import { isSecret, type KubeferryProps } from './props.ts';
import { createPullRole, createWebhook } from './pull.ts';
import type { StackQueues } from './queues.ts';
import { createRender } from './render.ts';
import { PASS_TIMEOUT, RETRY_TIMEOUT, WATCH_INTERVAL, WATCH_TIMEOUT } from './timing.ts';

/** This relative path holds both from infra/aws and from dist/aws. */
const ASSETS = join(import.meta.dirname, '../../dist/functions');
const DEFAULT_CONCURRENCY = 20;
/** The most that a new account may ask for. A batch may hold several Bundles at the limits, each near 620 MB to read. */
const PASS_MEMORY = 3008;
const NOTIFY_MEMORY = 1024;
const SHARD_MEMORY = 1024;

export interface Site {
  readonly service: string;
  readonly queues: StackQueues;
  readonly logGroup: ILogGroup;
  readonly role: IRole;
  readonly retryRole: IRole;
  readonly securityGroups?: ISecurityGroup[];
}

export interface Functions {
  /** By shard. */
  readonly watchers: readonly LambdaFunction[];
  /** Absent if its layer is not installed, or is not wanted. */
  readonly render?: LambdaFunction;
  readonly all: readonly LambdaFunction[];
}

export function createFunctions(scope: Construct, props: KubeferryProps, site: Site): Functions {
  const { hub, vpc, subnets, shards = 1, maxConcurrency = DEFAULT_CONCURRENCY, memorySize = {} } = props;
  const { service, queues, logGroup, role, retryRole, securityGroups } = site;
  const environment = {
    [VARIABLE.service]: service,
    ...Object.fromEntries(QUEUE_NAMES.map((name) => [VARIABLE[name], queues[name].queueUrl])),
  };
  const hubVariable: Record<string, string> = isSecret(hub)
    ? { [VARIABLE.hubSecret]: secretIdOf(scope, hub) }
    : { [VARIABLE.hubCluster]: hub.clusterName };

  // No reserved concurrency: a new account has none to give, and the deployment would fail.
  const create = (id: string, name: string, options: FunctionOptions): LambdaFunction =>
    new LambdaFunction(scope, id, {
      description: `kubeferry: ${name}`,
      runtime: Runtime.NODEJS_26_X,
      architecture: Architecture.ARM_64,
      code: Code.fromAsset(join(ASSETS, name)),
      handler: 'index.handler',
      logGroup,
      ...options,
    });

  const render = createRender(scope, props, site, create);
  const reachingClusters = {
    role,
    vpc,
    vpcSubnets: subnets,
    securityGroups,
    environment: { ...environment, ...hubVariable, ...(render && { [VARIABLE.render]: render.functionName }) },
  };

  const consumer = (id: string, name: QueueName, atOnce: number, options: FunctionOptions): LambdaFunction => {
    // A retry chain goes from function to queue to function for as long as a fault lasts. Lambda would cut it at 16.
    const created = create(id, name, { ...options, recursiveLoop: RecursiveLoop.ALLOW });
    created.addEventSourceMapping('Queue', {
      eventSourceArn: queues[name].queueArn,
      batchSize: batchSizeOf(name),
      reportBatchItemFailures: true,
      maxConcurrency: Math.max(2, Math.ceil(atOnce)),
    });
    return created;
  };
  const pass = (size = PASS_MEMORY): FunctionOptions => ({
    ...reachingClusters,
    timeout: PASS_TIMEOUT,
    memorySize: size,
  });
  const consumers = [
    consumer('Place', 'place', maxConcurrency / 2, pass(memorySize.place)),
    consumer('Apply', 'apply', maxConcurrency, pass(memorySize.apply)),
    consumer('Prepare', 'prepare', maxConcurrency, pass(memorySize.prepare)),
    consumer('Pull', 'pull', maxConcurrency, { ...pass(memorySize.pull), role: createPullRole(scope, props, site) }),
    consumer('Notify', 'notify', maxConcurrency, {
      ...pass(memorySize.notify ?? NOTIFY_MEMORY),
      role: createNotifyRole(scope, props, site),
    }),
    consumer('Retry', 'retry', maxConcurrency / 10, {
      role: retryRole,
      environment,
      timeout: RETRY_TIMEOUT,
      memorySize: 256,
    }),
  ];

  const webhooks = props.webhook
    ? [
        createWebhook(scope, props, site, (options) =>
          create('Webhook', 'webhook', { ...reachingClusters, ...options }),
        ),
      ]
    : [];

  const watcher = (id: string, size: number): LambdaFunction =>
    create(id, 'watch', {
      ...reachingClusters,
      timeout: WATCH_TIMEOUT,
      memorySize: memorySize.watch ?? size,
      retryAttempts: 2,
      maxEventAge: WATCH_INTERVAL,
    });
  // Shard 0 also holds every Bundle and Delivery of the fleet. The others are paid for all day, and need not match it.
  const first = watcher('Watch', shards > 1 ? 2 * SHARD_MEMORY : SHARD_MEMORY);
  const rest = shards > 1 ? watcher('WatchRest', SHARD_MEMORY) : first;
  const watchers = Array.from({ length: shards }, (_, shard) => (shard === 0 ? first : rest));
  return { watchers, render, all: [...new Set(watchers), ...consumers, ...webhooks, ...(render ? [render] : [])] };
}
