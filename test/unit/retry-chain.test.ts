import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { areSuperseded, backoffSeconds, ensureRetry, isOverdue } from '../../lib/queue/retry-chain.ts';

const event = { namespace: 'kubeferry', bundle: 'b', cluster: 'a', reason: 'drift' };
const retryOf = ({ token }) => ({ ...event, reason: 'retry', token });

/** Plans against a list in place of the queue: which message is sent, and with what delay, is the decision under test. */
function planner() {
  const sent = [];
  const queues = { sendLater: async (message, seconds) => void sent.push({ message, seconds }) };
  return { sent, plan: (request) => ensureRetry(queues, { messages: [event], now: 0, ...request }) };
}

describe('a retry chain', () => {
  it('waits from 1 s to 5 min, never less than the attempt before, with jitter', () => {
    const property = fc.property(
      fc.integer({ min: 1, max: 5000 }),
      fc.double({ min: 0, max: 1, noNaN: true }),
      (attempt, random) => {
        const [seconds, next] = [backoffSeconds(attempt, random), backoffSeconds(attempt + 1, random)];
        return Number.isInteger(seconds) && seconds >= 1 && seconds <= next && next <= 300;
      },
    );
    expect([1, 5, 20].map((attempt) => [0, 1].map((random) => backoffSeconds(attempt, random)))).toEqual([
      [1, 1],
      [12, 16],
      [225, 300],
    ]);
    return fc.assert(property, { seed: 1 });
  });

  it('has exactly one message that counts, and grows only by its own retries, whatever events and duplicates arrive', () => {
    const arrivals = fc.array(fc.constantFrom('event', 'retry', 'both', 'duplicate'), { maxLength: 40 });
    const property = fc.asyncProperty(arrivals, async (kinds) => {
      const { sent, plan } = planner();
      let chain = await plan({});
      for (const kind of kinds) {
        const [own, old = retryOf({ token: 'old' })] = [sent.at(-1).message, sent.at(-2)?.message];
        const messages = { event: [event], retry: [own], both: [event, own], duplicate: [old] }[kind];
        expect(areSuperseded(messages, chain)).toBe(kind === 'duplicate');
        if (kind !== 'duplicate') chain = await plan({ messages, chain });
        expect(sent.filter(({ message }) => !areSuperseded([message], chain))).toHaveLength(1);
      }
      const attempts = 1 + kinds.filter((kind) => kind === 'retry' || kind === 'both').length;
      expect([chain.attempt, sent.length]).toEqual([attempts, attempts]);
    });
    return fc.assert(property, { seed: 1 });
  });

  it('ignores a retry once status holds none, but not an event that shares its batch', () => {
    expect(areSuperseded([retryOf({ token: 'old' })], undefined)).toBe(true);
    expect(areSuperseded([retryOf({ token: 'old' }), event], undefined)).toBe(false);
  });

  it('is replaced once its message is 30 s overdue', async () => {
    const { sent, plan } = planner();
    const chain = await plan({});
    expect([31_000, 31_001].map((now) => isOverdue(chain, now))).toEqual([false, true]);
    expect(await plan({ chain, now: 31_000 })).toEqual(chain);
    const next = await plan({ chain, now: 31_001 });
    expect(sent.map(({ message }) => areSuperseded([message], next))).toEqual([true, false]);
  });

  it('reaches a distant time in steps that SQS allows, and gives way to an earlier one', async () => {
    const { sent, plan } = planner();
    const first = await plan({ at: 1000_000 });
    expect(await plan({ chain: first, at: 1000_000, now: 5000 })).toEqual(first);
    const second = await plan({ messages: [retryOf(first)], chain: first, at: 1000_000, now: 900_000 });
    await plan({ chain: second, at: 910_000, now: 900_000 });
    expect(sent.map(({ seconds }) => seconds)).toEqual([900, 100, 10]);
  });

  it('leaves status as it is on the way to a distant time, and is not taken for lost', async () => {
    const { sent, plan } = planner();
    const at = 3_000_500;
    const chain = await plan({ at });
    for (const now of [900_300, 1_800_900, 2_701_500]) {
      expect([isOverdue(chain, now), areSuperseded([sent.at(-1).message], chain)]).toEqual([false, false]);
      expect(await plan({ messages: [sent.at(-1).message], chain, at, now })).toEqual(chain);
    }
    expect(sent.map(({ seconds }) => seconds)).toEqual([900, 900, 900, 299]);
  });

  it('does not make a failure wait for a timer', async () => {
    const { sent, plan } = planner();
    const retry = await plan({ chain: await plan({ at: 3_000_000 }), now: 5000 });
    expect([retry.attempt, sent.at(-1).seconds]).toEqual([1, 1]);
  });
});
