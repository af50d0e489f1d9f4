// Plays the histories of one theme against an engine that lacks one guard. Exits with 0 at the first that shows its symptom.
import pMap from 'p-map';
import { runHistory, themeOf } from '../faults/histories.ts';
import { Rig, THREE_TARGETS } from '../faults/rig.ts';
import { GUARDS } from './guards.ts';

const name = process.env.WITHOUT_GUARD!;
const [first, length, concurrency] = process.argv.slice(2).map(Number) as [number, number, number];
process.on('disconnect', () => process.exit(1));
const rig = new Rig({ targets: THREE_TARGETS });
await rig.start();
const { theme, symptom: expected } = GUARDS[name]!;
const seeds: number[] = [];
for (let seed = first; seeds.length < length; seed++) if (themeOf(seed) === theme) seeds.push(seed);

async function play(seed: number): Promise<void> {
  const { violations } = await runHistory(rig, seed);
  const symptom = violations.find((violation) => expected.test(violation));
  if (!symptom) return;
  console.log(
    `guards: without ${name}, history ${seed}, number ${seeds.indexOf(seed) + 1} of its theme, fails with "${symptom}"`,
  );
  // The control planes do not outlive the process.
  process.exit(0);
}

await pMap(seeds, play, { concurrency });
process.exit(1);
