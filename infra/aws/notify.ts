import type { Role } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { NOTIFY_GROUP } from '../../lib/api/notifier.ts';
import type { Site } from './functions.ts';
import type { KubeferryProps } from './props.ts';
import { admitToHub } from './pull.ts';
import { allow, allowWidely, CONSUME, functionRole } from './roles.ts';

export function createNotifyRole(scope: Construct, props: KubeferryProps, { queues, logGroup }: Site): Role {
  const role = functionRole(scope, 'NotifyRole', 'kubeferry: sends notifications, and reaches no target', logGroup);
  allow(role, CONSUME, [queues.notify.queueArn]);
  allow(role, ['sqs:SendMessage'], [queues.notify.queueArn, queues.retry.queueArn]);
  admitToHub(role, props, NOTIFY_GROUP);
  if (props.eventBusArns?.length)
    allowWidely(role, ['events:PutEvents'], props.eventBusArns, 'The pattern is from eventBusArns.');
  return role;
}
