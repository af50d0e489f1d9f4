import { DeleteMessageCommand, ReceiveMessageCommand } from '@aws-sdk/client-sqs';
import { afterEach, beforeEach } from 'vitest';
import { type LocalQueues, startQueues } from '../../infra/local/queues.ts';
import { Queues } from '../../lib/queue/queues.ts';
import type { QueueName } from '../../lib/queue/table.ts';
import type { Any } from './cluster.ts';

class TestQueues {
  local!: LocalQueues;
  queues!: Queues;

  async receive(queue: QueueName, WaitTimeSeconds = 0) {
    const input = { QueueUrl: this.local.urls[queue], WaitTimeSeconds, MaxNumberOfMessages: 10 };
    const command = new ReceiveMessageCommand({ ...input, MessageSystemAttributeNames: ['All'] });
    return (await this.local.client.send(command)).Messages ?? [];
  }

  /** Takes every message that is visible, and gives the bodies. */
  async drain(queue: QueueName): Promise<Any[]> {
    const messages = await this.receive(queue);
    for (const { ReceiptHandle } of messages) {
      await this.local.client.send(new DeleteMessageCommand({ QueueUrl: this.local.urls[queue], ReceiptHandle }));
    }
    return messages.length > 0 ? [...messages.map(({ Body }) => JSON.parse(Body!)), ...(await this.drain(queue))] : [];
  }
}

/** Empty queues for each test, in which a received message stays hidden for longer than any test runs. */
export function useQueues(): TestQueues {
  const sqs = new TestQueues();
  beforeEach(async () => {
    sqs.local = await startQueues({ visibilitySeconds: 600 });
    sqs.queues = new Queues(sqs.local.client, sqs.local.urls);
  });
  afterEach(() => sqs.local.stop());
  return sqs;
}
