import { Aspects, Stack } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { type ITopic, TopicPolicy } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';

/**
 * Lets alarms publish to the topic. CDK's alarm action grants nothing, and an alarm that may not publish deploys
 * without an error and notifies nobody.
 */
export function admitAlarms(scope: Construct, topic: ITopic): void {
  const allowing = (actions: string[], resource: string): PolicyStatement =>
    new PolicyStatement({
      principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
      actions,
      resources: [resource],
      conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(scope).account } },
    });
  topic.masterKey?.addToResourcePolicy(allowing(['kms:Decrypt', 'kms:GenerateDataKey*'], '*'));
  // SNS's default policy admits alarms. Any policy replaces it, as `enforceSSL` does, so we extend one and create none.
  Aspects.of(topic).add({
    visit(node) {
      if (node instanceof TopicPolicy) node.document.addStatements(allowing(['sns:Publish'], topic.topicArn));
    },
  });
}
