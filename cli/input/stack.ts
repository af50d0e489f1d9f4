import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { GetQueueAttributesCommand, type SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_OPTIONS, sqsClient } from '../../lib/aws/clients.ts';
import { DEFAULT_STACK, QUEUE_OUTPUT, type StackQueue } from '../../lib/aws/settings.ts';
import { messageOf } from '../../lib/kube/errors.ts';

export interface StackOptions {
  readonly stack?: string;
  readonly region?: string;
}

export interface DeployedQueues {
  readonly client: SQSClient;
  readonly urls: Record<StackQueue, string>;
}

export interface QueueState {
  readonly arn: string;
  readonly waiting: number;
  readonly inFlight: number;
  readonly delayed: number;
}

/** Each dead-letter queue, and the queues that feed it. */
export const DEAD_LETTERS = [
  ['deadFifo', 'place and apply'],
  ['deadRetry', 'retry'],
] as const;

/** The queues of a deployed stack, from its outputs. */
export async function stackQueues({ stack = DEFAULT_STACK, region }: StackOptions): Promise<DeployedQueues> {
  const { Stacks } = await new CloudFormationClient({ ...CLIENT_OPTIONS, region })
    .send(new DescribeStacksCommand({ StackName: stack }))
    .catch((error: unknown) => {
      throw new Error(
        `cannot read the stack ${stack}: ${messageOf(error)}; check --stack, --region and your AWS credentials`,
      );
    });
  const urls = Object.entries(QUEUE_OUTPUT).map(([queue, description]) => {
    const found = Stacks?.[0]?.Outputs?.filter(({ Description }) => Description === description) ?? [];
    if (found.length > 1) throw new Error(`the stack ${stack} holds more than one Kubeferry; give each its own stack`);
    if (!found[0]?.OutputValue) {
      throw new Error(
        `the stack ${stack} has no Kubeferry among its outputs; if it is in a nested stack, name that one`,
      );
    }
    return [queue, found[0].OutputValue];
  });
  // `run` polls with this client, and a receive waits for 20 s.
  return { client: sqsClient(region, 30_000), urls: Object.fromEntries(urls) };
}

/** SQS's counts are approximate, and may lag by a minute. */
export async function queueState(client: SQSClient, QueueUrl: string): Promise<QueueState> {
  const { Attributes = {} } = await client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
  return {
    arn: Attributes.QueueArn ?? '',
    waiting: Number(Attributes.ApproximateNumberOfMessages),
    inFlight: Number(Attributes.ApproximateNumberOfMessagesNotVisible),
    delayed: Number(Attributes.ApproximateNumberOfMessagesDelayed),
  };
}
