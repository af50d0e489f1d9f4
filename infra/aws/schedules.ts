import { Stack } from 'aws-cdk-lib';
import { PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { CfnSchedule, ScheduleExpression } from 'aws-cdk-lib/aws-scheduler';
import { Construct } from 'constructs';
import { WATCH_INTERVAL } from './timing.ts';

/** One schedule for each shard. A new schedule fires at once, so watching starts with the deployment. */
export function scheduleWatchers(parent: Construct, watchers: readonly IFunction[]): Construct {
  const scope = new Construct(parent, 'Schedules');
  const conditions = { StringEquals: { 'aws:SourceAccount': Stack.of(scope).account } };
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('scheduler.amazonaws.com', { conditions }) });
  const resources = [...new Set(watchers)].map(({ functionArn }) => functionArn);
  role.addToPrincipalPolicy(new PolicyStatement({ actions: ['lambda:InvokeFunction'], resources }));
  watchers.forEach((watcher, shard) => {
    const schedule = new CfnSchedule(scope, `Shard${shard}`, {
      description: `kubeferry: starts watch shard ${shard}`,
      scheduleExpression: ScheduleExpression.rate(WATCH_INTERVAL).expressionString,
      flexibleTimeWindow: { mode: 'OFF' },
      target: {
        arn: watcher.functionArn,
        roleArn: role.roleArn,
        input: JSON.stringify({ shard, shards: watchers.length }),
        retryPolicy: { maximumEventAgeInSeconds: WATCH_INTERVAL.toSeconds(), maximumRetryAttempts: 10 },
      },
    });
    schedule.node.addDependency(role);
  });
  return scope;
}
