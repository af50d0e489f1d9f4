import { describe, expect, it } from 'vitest';
import { createHandler } from '../../functions/retry/handler.ts';
import { lambdaContext, sqsEvent } from '../../infra/local/poller-event.ts';
import { groupIdOf } from '../../lib/queue/message.ts';
import { tamperWith } from '../support/queue-faults.ts';
import { useQueues } from '../support/use-queues.ts';

const sqs = useQueues();
const about = (bundle, more = {}) => ({ namespace: 'kubeferry', bundle, cluster: 'a', reason: 'spec', ...more });
const bundlesIn = async (queue) => (await sqs.drain(queue)).map(({ bundle }) => bundle).sort();

function recordBatches() {
  const batches = [];
  const record = (next) => (args) => {
    if (args.input.Entries) batches.push(args.input.Entries);
    return next(args);
  };
  sqs.local.client.middlewareStack.add(record, { step: 'initialize' });
  return batches;
}

describe('sending', () => {
  it('sends to the queue that is named, in batches of at most ten', async () => {
    const batches = recordBatches();
    const names = Array.from({ length: 23 }, (_, n) => `b${n}`);
    const messages = [
      ...names.map((name) => ['apply', about(name)]),
      ['place', about('whole', { cluster: undefined })],
    ];
    await Promise.all(messages.map(([queue, message]) => sqs.queues.send(queue, message, 'event')));
    expect(batches.map(({ length }) => length)).toEqual([10, 10, 3, 1]);
    expect([await bundlesIn('apply'), await bundlesIn('place')]).toEqual([names.sort(), ['whole']]);
  });

  it('deduplicates one event seen twice, but neither two events nor one event for two keys', async () => {
    for (const [bundle, event] of ['x1', 'x1', 'x2', 'y1']) await sqs.queues.send('apply', about(bundle), event);
    expect(await bundlesIn('apply')).toEqual(['x', 'x', 'y']);
  });

  it('stays within what SQS accepts, which the embedded server does not check', async () => {
    const batches = recordBatches();
    const long = 'n'.repeat(63);
    await sqs.queues.send('apply', about(long, { namespace: long, cluster: long }), `a b ü ${'e'.repeat(500)}`);
    await sqs.queues.sendLater(about('x'), 100_000);
    const id = expect.stringMatching(/^[!-~]{1,128}$/);
    expect(batches.flat()).toMatchObject([{ MessageGroupId: id, MessageDeduplicationId: id }, { DelaySeconds: 900 }]);
  });

  it('gives each key a group of its own, whatever the reason', () => {
    const keys = [about('a-b', { cluster: 'c' }), about('a', { cluster: 'b-c' }), about('a', { cluster: undefined })];
    expect(new Set(keys.map(groupIdOf)).size).toBe(3);
    expect(groupIdOf(about('x', { reason: 'retry', token: 't' }))).toBe(groupIdOf(about('x')));
  });

  it('sends a failed entry again by itself, and fails only the senders whose entries never get through', async () => {
    const fates = { fine: [], flaky: ['fail', 'fail'], down: ['fail', 'fail', 'fail'], invalid: ['refuse'] };
    tamperWith(sqs.local.client, (body) => fates[JSON.parse(body).bundle].shift());
    const results = await Promise.allSettled(
      Object.keys(fates).map((name) => sqs.queues.send('apply', about(name), 'event')),
    );
    expect(results.map(({ reason }) => reason?.message)).toEqual([
      undefined,
      undefined,
      'the apply queue refused a message: InternalError',
      'the apply queue refused a message: InvalidParameterValue',
    ]);
    expect(await bundlesIn('apply')).toEqual(['fine', 'flaky']);
  });

  it('fails every sender of a call that fails', async () => {
    sqs.local.urls.apply += '-gone';
    const results = await Promise.allSettled(['x', 'y'].map((name) => sqs.queues.send('apply', about(name), 'event')));
    expect(results.map(({ status }) => status)).toEqual(['rejected', 'rejected']);
  });
});

describe('the retry function', () => {
  const forward = (messages) =>
    createHandler({ queues: sqs.queues, now: Date.now, telemetry() {} })(
      sqsEvent('retry', messages),
      lambdaContext('retry', 60),
    );

  it.each([
    ['apply', 'a'],
    ['place', undefined],
  ])(
    'forwards a message to %s once with its token, though the standard queue may deliver it twice',
    async (queue, cluster) => {
      const message = about('x', { cluster, reason: 'retry', token: 'first' });
      await sqs.queues.sendLater(message, 0);
      const received = await sqs.receive('retry', 5);
      for (const _ of [1, 2]) expect(await forward(received)).toEqual({ batchItemFailures: [] });
      expect(await sqs.drain(queue)).toEqual([{ v: 1, ...message }]);
    },
  );

  it('hands back only the message that it could not forward', async () => {
    let isDown = false;
    tamperWith(sqs.local.client, (body) => (isDown && JSON.parse(body).bundle === 'y' ? 'fail' : undefined));
    await Promise.all(['x', 'y'].map((name) => sqs.queues.sendLater(about(name), 0)));
    const received = await sqs.receive('retry', 5);
    isDown = true;
    const itemIdentifier = received.find(({ Body }) => JSON.parse(Body).bundle === 'y').MessageId;
    expect(await forward(received)).toEqual({ batchItemFailures: [{ itemIdentifier }] });
    expect(await bundlesIn('apply')).toEqual(['x']);
  });
});
