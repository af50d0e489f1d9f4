import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Command, InvalidArgumentError, Option } from 'commander';
import { runHistories, themeOf } from '../faults/histories.ts';
import { runCells, survey } from '../faults/matrix.ts';
import { Rig, THREE_TARGETS } from '../faults/rig.ts';
import type { Trial } from '../faults/trial.ts';
import { churn } from './churn.ts';
import { freshCreate } from './fresh-create.ts';
import { GUARDS } from './guards.ts';
import { hooks } from './hooks.ts';

/** Control planes are replaced after this many trials, as what those leave behind slows them. */
const TRIALS_PER_RIG = 250;
const HISTORIES_PER_MUTANT = 150;

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

const PARTS = {
  matrix,
  histories,
  guards,
  hooks: () => hooks(isPicked),
  churn: () => churn(options.minutes),
  'fresh-create': () => freshCreate(options.seed, options.minutes),
};

const options = new Command('npm run soak --')
  .description('The long fault tests. See docs/reliability.md.')
  .addOption(new Option('--part <name...>', 'what to run').choices(Object.keys(PARTS)).default(Object.keys(PARTS)))
  .option('--seed <number>', 'the seed of the first history', positive, 1)
  .option('--histories <count>', 'how many histories', positive, 1000)
  .option('--repeat <count>', 'how often to play each history or cut, since timing varies', positive, 1)
  .option('--match <text...>', 'only the cuts, themes or guards whose name has one of these texts')
  .option('--minutes <count>', 'the length of the churn and of fresh-create', positive, 20)
  .option('--concurrency <count>', 'trials side by side', positive, 20)
  .parse()
  .opts();

const isPicked = (title: string) => options.match?.some((text: string) => title.includes(text)) ?? true;
const range = (from: number, length: number) => Array.from({ length }, (_, index) => from + index);
const repeated = <T>(items: T[]) => items.flatMap((item) => range(0, options.repeat).map(() => item));

async function withRig<T>(part: string, use: (rig: Rig) => Promise<T>): Promise<T> {
  const rig = new Rig(part === 'histories' ? { targets: THREE_TARGETS } : {});
  try {
    await rig.start();
    return await use(rig);
  } finally {
    await rig.stop();
  }
}

async function inShifts<T>(
  part: string,
  items: T[],
  run: (rig: Rig, some: T[]) => Promise<Trial[]>,
): Promise<string[]> {
  if (items.length === 0) return [`${part}: nothing matches ${options.match}`];
  const totals = { trials: 0, 'met a fault': 0, 'requests struck': 0, 'messages struck': 0, deletes: 0, claims: 0 };
  const failures: string[] = [];
  const onEnd = (trial: Trial): void => {
    totals.trials++;
    totals['met a fault'] += Math.sign(trial.traffic.ambush.struck + trial.traffic.tampered);
    totals['requests struck'] += trial.traffic.ambush.struck;
    totals['messages struck'] += trial.traffic.tampered;
    totals.deletes += trial.judge.count('deletes');
    totals.claims += trial.judge.count('claims');
    if (part === 'matrix' && trial.traffic.ambush.struck === 0) console.log(`never sent: ${trial.title}`);
    if (trial.report) {
      console.log(trial.report);
      const pick = part === 'matrix' ? `--match '${trial.title}'` : `--histories 1 --seed ${trial.title.split(' ')[1]}`;
      failures.push(`${trial.violations[0]}\n  replay: npm run soak -- --part ${part} ${pick} --repeat 10`);
    }
    if (totals.trials % 50 === 0 || totals.trials === items.length)
      console.log(`${part}: ${JSON.stringify(totals)}, ${failures.length} failed`);
  };
  for (let start = 0; start < items.length; start += TRIALS_PER_RIG) {
    await withRig(part, (rig) => run(Object.assign(rig, { onEnd }), items.slice(start, start + TRIALS_PER_RIG)));
  }
  return failures;
}

async function matrix(): Promise<string[]> {
  const cells = (await withRig('matrix', survey)).filter(({ title }) => isPicked(title));
  console.log(`matrix: ${cells.length} cuts`);
  const lonelyLast = cells.toSorted((a, b) => Number(a.isAlone) - Number(b.isAlone));
  return inShifts('matrix', repeated(lonelyLast), (rig, some) => runCells(rig, some, options.concurrency));
}

function histories(): Promise<string[]> {
  const seeds = repeated(range(options.seed, options.histories).filter((seed) => isPicked(themeOf(seed))));
  return inShifts('histories', seeds, (rig, some) => runHistories(rig, some, options.concurrency));
}

async function guards(): Promise<string[]> {
  const names = Object.keys(GUARDS).filter(isPicked);
  const missed = names.length > 0 ? [] : [`guards: nothing matches ${options.match}`];
  for (const name of names) {
    const mutant = fork(
      new URL('mutant.ts', import.meta.url),
      [options.seed, HISTORIES_PER_MUTANT, options.concurrency],
      {
        execArgv: ['--import', new URL('guards.ts', import.meta.url).href],
        env: { ...process.env, WITHOUT_GUARD: name },
      },
    );
    const [code] = await once(mutant, 'exit');
    if (code !== 0) missed.push(`no history noticed the removal of ${name}`);
  }
  return missed;
}

const failures: string[] = [];
for (const part of options.part as (keyof typeof PARTS)[]) {
  const startedAt = Date.now();
  failures.push(...(await PARTS[part]()));
  console.log(`${part} took ${Math.round((Date.now() - startedAt) / 1000)} s`);
}
for (const failure of failures) console.error(`FAILED ${failure}`);
process.exitCode = failures.length > 0 ? 1 : 0;
