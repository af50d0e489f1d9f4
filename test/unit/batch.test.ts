import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { lambdaContext, sqsEvent } from '../../infra/local/poller-event.ts';
import { encodeMessage, groupIdOf } from '../../lib/queue/message.ts';
import { batchHandler, stopTimeOf } from '../../lib/runtime/batch.ts';
import { useQueues } from '../support/use-queues.ts';

const sqs = useQueues();
const about = (bundle, reason = 'spec') => ({ namespace: 'kubeferry', bundle, cluster: 'a', reason });

/** SQS puts several records of one group in a batch, which the embedded server never does. */
function eventOf(records) {
  const messages = records.map(({ message, body = encodeMessage(message), group = groupIdOf(message) }, index) => ({
    MessageId: `${index}`,
    ReceiptHandle: `handle-${index}`,
    Body: body,
    Attributes: { MessageGroupId: group, ApproximateReceiveCount: '1' },
  }));
  return sqsEvent('apply.fifo', messages);
}

async function handle(event, pass, errors = []) {
  const reporter = { queues: sqs.queues, now: Date.now, telemetry: ({ message }) => errors.push(message) };
  const { batchItemFailures } = await batchHandler('apply', reporter, pass)(event, lambdaContext('apply', 60));
  return batchItemFailures.map(({ itemIdentifier }) => itemIdentifier).sort();
}

describe('a batch', () => {
  it('gives each key one pass with all its messages in order, and hands back exactly the records of keys that failed', () => {
    const key = fc.constantFrom('x', 'y', 'z');
    const messages = fc.array(fc.tuple(key, fc.constantFrom('spec', 'drift', 'sweep')), { maxLength: 10 });
    const property = fc.asyncProperty(messages, fc.uniqueArray(key), async (sent, failing) => {
      const passes = [];
      const event = eventOf(sent.map(([bundle, reason]) => ({ message: about(bundle, reason) })));
      const failed = await handle(event, async ({ messages }) => {
        passes.push([messages[0].bundle, messages.map(({ bundle, reason }) => [bundle, reason])]);
        if (failing.includes(messages[0].bundle)) throw new Error('crash');
      });
      expect(passes).toEqual([...Map.groupBy(sent, ([bundle]) => bundle)]);
      expect(failed).toEqual(sent.flatMap(([bundle], index) => (failing.includes(bundle) ? `${index}` : [])));
    });
    return fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it('runs groups side by side', async () => {
    const second = Promise.withResolvers();
    const event = eventOf([{ message: about('x') }, { message: about('y') }]);
    const pass = async ({ messages }) => (messages[0].bundle === 'x' ? second.promise : second.resolve());
    expect(await handle(event, pass)).toEqual([]);
  });

  it('lets no record overtake a failed one of its group', async () => {
    const ran = [];
    const event = eventOf(['x', 'y', 'z'].map((bundle) => ({ message: about(bundle), group: 'one' })));
    const failed = await handle(event, async ({ messages: [{ bundle }] }) => {
      ran.push(bundle);
      if (bundle === 'y') throw new Error('crash');
    });
    expect({ ran, failed }).toEqual({ ran: ['x', 'y'], failed: ['1', '2'] });
  });

  it.each([
    ['is not JSON', 'hunter2'],
    ['is of another version', JSON.stringify({ ...about('hunter2'), v: 2 })],
    ['has a path for a name', encodeMessage(about('../hunter2'))],
    ['is for the other queue', encodeMessage({ ...about('hunter2'), cluster: undefined })],
  ])('hands back a record that %s, with the rest of its group, and does not log its body', async (_, body) => {
    const [ran, errors] = [[], []];
    const message = about('x');
    const event = eventOf([{ message }, { message, body }, { message }, { message: about('y') }]);
    expect(await handle(event, async ({ messageIds }) => void ran.push(messageIds), errors)).toEqual(['1', '2']);
    expect(ran).toEqual([['0'], ['3']]);
    expect(errors).toEqual(['message 1 is not one for the apply queue']);
  });

  it('brings a crashed pass back long before the visibility timeout', async () => {
    await sqs.queues.send('apply', about('x'), 'event');
    const [received] = await sqs.receive('apply', 5);
    expect(await handle(sqsEvent('apply.fifo', [received]), () => Promise.reject(new Error('crash')))).toHaveLength(1);
    const [again] = await sqs.receive('apply', 20);
    expect(again).toMatchObject({ MessageId: received.MessageId, Attributes: { ApproximateReceiveCount: '2' } });
  });

  it.each([
    [60_000, 35_000],
    [10_000, 5000],
  ])('with %i ms left, starts no write after %i ms', (deadline, stopAt) => {
    expect(stopTimeOf({ deadline }, 0)).toBe(stopAt);
  });
});
