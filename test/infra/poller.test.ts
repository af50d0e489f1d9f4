import { setTimeout as sleep } from 'node:timers/promises';
import {
  ChangeMessageVisibilityCommand,
  GetQueueAttributesCommand,
  SendMessageBatchCommand,
  SendMessageCommand,
} from '@aws-sdk/client-sqs';
import type { SQSRecord } from 'aws-lambda';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { type Poller, type PollerOptions, startPoller } from '../../infra/local/poller.ts';
import { type LocalQueues, startQueues } from '../../infra/local/queues.ts';

const OK = { batchItemFailures: [] };
const failing = (records: SQSRecord[]) => ({
  batchItemFailures: records.map(({ messageId }) => ({ itemIdentifier: messageId })),
});

let queues: LocalQueues;
let pollers: Poller[];
let seen: SQSRecord[];
let errors: unknown[];

beforeEach(async () => {
  queues = await startQueues();
  [pollers, seen, errors] = [[], [], []];
});
afterEach(async () => {
  await Promise.all(pollers.map((poller) => poller.stop()));
  await queues.stop();
});

function poll(handler: PollerOptions['handler'] = async () => OK, options: Partial<PollerOptions> = {}) {
  const poller = startPoller({
    client: queues.client,
    queueUrl: queues.urls.apply,
    concurrency: 4,
    timeoutSeconds: 60,
    onError: (error) => errors.push(error),
    handler: (event, context) => {
      seen.push(...event.Records);
      return handler(event, context);
    },
    ...options,
  });
  pollers.push(poller);
  return poller;
}

const entry = (body: string, group = body) => ({
  MessageBody: body,
  MessageGroupId: group,
  MessageDeduplicationId: body,
});
const send = (body: string, group?: string) =>
  queues.client.send(new SendMessageCommand({ QueueUrl: queues.urls.apply, ...entry(body, group) }));
const bodies = () => seen.map(({ body }) => body);
const showIn = (QueueUrl: string, { receiptHandle }: SQSRecord, VisibilityTimeout: number) =>
  queues.client.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle: receiptHandle, VisibilityTimeout }));

async function depth(QueueUrl = queues.urls.apply) {
  const { Attributes } = await queues.client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
  return Number(Attributes?.ApproximateNumberOfMessages) + Number(Attributes?.ApproximateNumberOfMessagesNotVisible);
}

test('hands over records and a context as Lambda does', async () => {
  let remaining = 0;
  poll(async (_event, context) => {
    remaining = context.getRemainingTimeInMillis();
    return OK;
  });
  const { MessageId } = await send('one', 'group');
  await expect.poll(() => depth()).toBe(0);
  expect(seen).toMatchObject([
    {
      messageId: MessageId,
      body: 'one',
      eventSourceARN: 'arn:aws:sqs:us-east-1:000000000000:apply.fifo',
      attributes: { MessageGroupId: 'group', ApproximateReceiveCount: '1', SentTimestamp: expect.any(String) },
    },
  ]);
  expect(remaining).toBeGreaterThan(0);
  expect(remaining).toBeLessThanOrEqual(60_000);
});

test('keeps a failed message, and delivers it again when its visibility ends', async () => {
  await Promise.all([send('good'), send('bad')]);
  poll(async ({ Records }) => failing(Records.filter(({ body }) => body === 'bad')));
  await expect.poll(() => depth()).toBe(1);
  await showIn(queues.urls.apply, seen.find(({ body }) => body === 'bad')!, 1);
  await expect.poll(() => bodies().sort()).toEqual(['bad', 'bad', 'good']);
});

test.each<[string, PollerOptions['handler'], RegExp]>([
  ['throws', () => Promise.reject(new Error('broken')), /broken/],
  ['runs out of time', () => new Promise(() => {}), /timed out/],
  ['names a foreign message', async () => ({ batchItemFailures: [{ itemIdentifier: 'other' }] }), /outside its batch/],
])('deletes nothing when the handler %s, and polls on', async (_name, handler, message) => {
  poll(handler, { timeoutSeconds: 0.05, concurrency: 1 });
  await send('one');
  await expect.poll(() => String(errors[0])).toMatch(message);
  await send('two');
  await expect.poll(() => errors.length).toBe(2);
  expect(await depth()).toBe(2);
});

test('holds a message behind its group while other groups go on', async () => {
  const gate = Promise.withResolvers<typeof OK>();
  poll(async ({ Records }) => (Records[0]?.body === 'first' ? gate.promise : OK));
  await send('first', 'a');
  await expect.poll(bodies).toEqual(['first']);
  await send('second', 'a');
  await send('other', 'b');
  await expect.poll(bodies).toEqual(['first', 'other']);
  gate.resolve(OK);
  await expect.poll(bodies).toEqual(['first', 'other', 'second']);
});

test('runs as many batches at once as it may, and no more', async () => {
  for (let batch = 0; batch < 5; batch++) {
    const Entries = Array.from({ length: 10 }, (_, index) => ({ Id: `${index}`, ...entry(`${batch}-${index}`) }));
    await queues.client.send(new SendMessageBatchCommand({ QueueUrl: queues.urls.apply, Entries }));
  }
  const gate = Promise.withResolvers<typeof OK>();
  poll(() => gate.promise, { concurrency: 3 });
  await expect.poll(() => seen.length).toBe(30);
  await sleep(100);
  expect(seen).toHaveLength(30);
  gate.resolve(OK);
  await expect.poll(() => depth()).toBe(0);
  expect(new Set(bodies()).size).toBe(50);
});

test('delivers a delayed message', async () => {
  poll(undefined, { queueUrl: queues.urls.retry });
  await queues.client.send(
    new SendMessageCommand({ QueueUrl: queues.urls.retry, MessageBody: 'later', DelaySeconds: 1 }),
  );
  await expect.poll(bodies).toEqual(['later']);
});

test.each([
  ['place', 'deadFifo'],
  ['apply', 'deadFifo'],
  ['retry', 'deadRetry'],
] as const)('a message of %s goes to %s after ten failures', async (queue, dead) => {
  const queueUrl = queues.urls[queue];
  poll(
    async ({ Records }) => {
      await showIn(queueUrl, Records[0]!, 0);
      return failing(Records);
    },
    { queueUrl },
  );
  const message = queue === 'retry' ? { MessageBody: 'poison' } : entry('poison');
  await queues.client.send(new SendMessageCommand({ QueueUrl: queueUrl, ...message }));
  await expect.poll(() => depth(queues.urls[dead])).toBe(1);
  expect(seen).toHaveLength(10);
});

test('the long poll of a stopped poller hides nothing from its successor', async () => {
  const first = poll();
  await sleep(100);
  await first.stop();
  await sleep(100);
  await send('one');
  poll();
  await expect.poll(bodies).toEqual(['one']);
  expect(errors).toEqual([]);
});

test('stops although a handler hangs, and leaves its message queued', async () => {
  const poller = poll(() => new Promise(() => {}), { concurrency: 1, timeoutSeconds: 900 });
  await send('one');
  await expect.poll(bodies).toEqual(['one']);
  await poller.stop();
  expect(await depth()).toBe(1);
});

test('the server is on loopback and refuses web pages', async () => {
  expect(new URL(queues.endpoint).hostname).toBe('127.0.0.1');
  const status = async (headers = {}) => (await fetch(`${queues.endpoint}/health`, { headers })).status;
  expect([await status(), await status({ origin: 'https://example.com' })]).toEqual([200, 403]);
});
