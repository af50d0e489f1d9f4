import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Coalescer, type DebounceWindow } from '../../functions/watch/coalescer.ts';

beforeEach(() => vi.useFakeTimers({ now: 0 }));
afterEach(() => vi.useRealTimers());

/** Makes a call at each time, and gives the calls that ran, each with the time that it did. */
async function runsOf(calls: [at: number, window: DebounceWindow][]): Promise<number[][]> {
  const coalescer = new Coalescer((error) => expect.unreachable(String(error)));
  const runs: number[][] = [];
  for (const [at, window] of calls)
    setTimeout(() => coalescer.run('key', window, async () => void runs.push([at, Date.now()])), at);
  await vi.runAllTimersAsync();
  return runs;
}

const BURST = { quietMs: 100, longestMs: 400 };
const each = (window: DebounceWindow, ...times: number[]) => times.map((at): [number, DebounceWindow] => [at, window]);

test.each([
  ['a fixed window runs the first at once and the last at its end', each(100, 0, 10, 90), { 0: 0, 90: 100 }],
  ['a burst runs once it has gone quiet', each(BURST, 0, 90, 180), { 0: 0, 180: 280 }],
  ['an endless burst runs now and then', each(BURST, 0, 90, 180, 270, 360, 450), { 0: 0, 360: 400, 450: 550 }],
  ['a call with no window ends the wait', [...each(BURST, 0, 50), ...each(0, 70)], { 0: 0, 70: 70 }],
])('%s', async (_, calls, expected) => {
  expect(Object.fromEntries(await runsOf(calls))).toEqual(expected);
});
