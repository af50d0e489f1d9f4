import { CreateQueueCommand, GetQueueAttributesCommand, type SQSClient } from '@aws-sdk/client-sqs';
import { MAX_RECEIVE_COUNT, QUEUE_NAMES, type QueueName } from '../../lib/queue/table.ts';
import { localSqsClient, startQueueServer } from './queues-server.ts';

export { localSqsClient, type QueueServer, startQueueServer } from './queues-server.ts';

export interface LocalQueues {
  endpoint: string;
  client: SQSClient;
  urls: Record<QueueName | 'deadFifo' | 'deadRetry', string>;
  stop(): Promise<void>;
}

export interface QueueOptions {
  /** How long a message stays hidden after its handler crashed. The default outlasts the longest pass. */
  visibilitySeconds?: number;
}

/** The pipeline's queues, in memory on loopback. */
export async function startQueues({ visibilitySeconds = 90 }: QueueOptions = {}): Promise<LocalQueues> {
  const server = await startQueueServer();
  const client = localSqsClient(server.endpoint);

  async function create(QueueName: string, deadLetterUrl?: string): Promise<string> {
    const Attributes = {
      VisibilityTimeout: String(visibilitySeconds),
      ...(QueueName.endsWith('.fifo') && { FifoQueue: 'true' }),
      ...(deadLetterUrl && { RedrivePolicy: await redriveTo(client, deadLetterUrl) }),
    };
    const { QueueUrl } = await client.send(new CreateQueueCommand({ QueueName, Attributes }));
    return QueueUrl as string;
  }

  const deadFifo = await create('dead.fifo');
  const deadRetry = await create('dead-retry');
  const urls = { deadFifo, deadRetry } as LocalQueues['urls'];
  for (const name of QUEUE_NAMES) {
    urls[name] = await (name === 'retry' ? create(name, deadRetry) : create(`${name}.fifo`, deadFifo));
  }
  return {
    endpoint: server.endpoint,
    client,
    urls,
    async stop() {
      client.destroy();
      await server.stop();
    },
  };
}

async function redriveTo(client: SQSClient, QueueUrl: string): Promise<string> {
  const { Attributes } = await client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['QueueArn'] }));
  return JSON.stringify({ deadLetterTargetArn: Attributes?.QueueArn, maxReceiveCount: MAX_RECEIVE_COUNT });
}
