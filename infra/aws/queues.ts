import { CfnOutput, Duration } from 'aws-cdk-lib';
import { DeduplicationScope, FifoThroughputLimit, Queue, QueueEncryption, type QueueProps } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { QUEUE_OUTPUT, type StackQueue } from '../../lib/aws/settings.ts';
import { MAX_RECEIVE_COUNT, perQueue } from '../../lib/queue/table.ts';
import { PASS_TIMEOUT, RETRY_TIMEOUT, visibilityFor } from './timing.ts';

export type StackQueues = Readonly<Record<StackQueue, Queue>>;

const FIFO: QueueProps = {
  fifo: true,
  deduplicationScope: DeduplicationScope.MESSAGE_GROUP,
  fifoThroughputLimit: FifoThroughputLimit.PER_MESSAGE_GROUP_ID,
};

export function createQueues(parent: Construct): StackQueues {
  const scope = new Construct(parent, 'Queues');
  const create = (name: StackQueue, props: QueueProps): Queue => {
    const queue = new Queue(scope, name, { encryption: QueueEncryption.SQS_MANAGED, enforceSSL: true, ...props });
    new CfnOutput(queue, 'Url', { description: QUEUE_OUTPUT[name], value: queue.queueUrl });
    return queue;
  };
  const working = (timeout: Duration, queue: Queue): QueueProps => ({
    visibilityTimeout: visibilityFor(timeout),
    deadLetterQueue: { queue, maxReceiveCount: MAX_RECEIVE_COUNT },
  });
  const retentionPeriod = Duration.days(14);
  const deadFifo = create('deadFifo', { ...FIFO, retentionPeriod });
  const deadRetry = create('deadRetry', { retentionPeriod });
  return {
    deadFifo,
    deadRetry,
    ...perQueue((name) =>
      create(
        name,
        name === 'retry' ? working(RETRY_TIMEOUT, deadRetry) : { ...FIFO, ...working(PASS_TIMEOUT, deadFifo) },
      ),
    ),
  };
}
