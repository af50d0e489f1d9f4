import { expect, it } from 'vitest';
import { runHistories, themeOf } from './histories.ts';
import { THREE_TARGETS } from './rig.ts';
import { assertSound, useRig } from './use-rig.ts';

const rig = useRig({ targets: THREE_TARGETS });

// Two turns through the themes. `npm run soak` plays a thousand.
const SEEDS = Array.from({ length: 18 }, (_, index) => index + 1);

it('keeps the invariants through random histories of every theme', { timeout: 300_000 }, async () => {
  const trials = await runHistories(rig, SEEDS, 9);
  assertSound(...trials);
  expect(new Set(SEEDS.map(themeOf)).size).toBe(7);
  for (const kind of ['deletes', 'claims', 'marks'])
    expect(trials.some(({ judge }) => judge.count(kind) > 0)).toBe(true);
});
