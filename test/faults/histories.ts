import * as fc from 'fast-check';
import pMap from 'p-map';
import type { Items } from './cluster-model.ts';
import type { Rig } from './rig.ts';
import type { Trial } from './trial.ts';
import { MOVABLE, OPERATED, User, workloadAt } from './user.ts';

type Weighted<T> = [weight: number, value: T][];

const weighted = <const T>(...choices: Weighted<T>) =>
  fc.constantFrom(...choices.flatMap(([weight, value]) => Array.from({ length: weight }, () => value)));

const FIRST: Items = { 'map-1': 'v1', 'map-2': 'v1', 'binding-1': 'v1', 'fragile-1': 'v1' };
const WORKLOAD = workloadAt('app-1', 'v1');
const OPERANDS: Items = Object.fromEntries(OPERATED.map((name) => [name, 'v1']));

const EDITS: Weighted<keyof User> = [
  [5, 'set'],
  [4, 'drop'],
  [2, 'break'],
  [2, 'move'],
  [2, 'drift'],
  [2, 'undo'],
  [1, 'relabel'],
  [1, 'retarget'],
  [1, 'squat'],
  [1, 'remove'],
];
const RELEASES: Weighted<keyof User> = [
  [5, 'stall'],
  [2, 'release'],
  [2, 'makeRoom'],
];
const CUTS: Weighted<keyof User> = [
  [4, 'truncate'],
  [1, 'mislabel'],
];
const LOSSES: Weighted<keyof User> = [
  [2, 'orphan'],
  [2, 'keep'],
  [2, 'loseStateInMidChange'],
  [1, 'loseState'],
];
const MOVES: Weighted<keyof User> = [
  [2, 'rename'],
  [2, 'joinTwice'],
  [2, 'repoint'],
  [2, 'restore'],
];

/** A history has one theme. With few kinds and few acts it is cheap, and the acts that matter to one guard meet often. */
interface Theme {
  /** What the first push has besides `FIRST`. */
  readonly items?: Items;
  /** The first step is one of these, and each of the others is one of these or of `EDITS`. */
  readonly acts?: Weighted<keyof User>;
  readonly steps: readonly [least: number, most: number];
  readonly isGuarded?: true;
}

const THEMES = {
  edits: { steps: [4, 8] },
  workloads: { items: WORKLOAD, acts: RELEASES, steps: [3, 5] },
  truncation: { items: { 'map-3': 'v1' }, acts: CUTS, steps: [2, 4], isGuarded: true },
  owners: { items: OPERANDS, acts: [[12, 'retire']], steps: [3, 5] },
  'lost state': { acts: LOSSES, steps: [2, 3] },
  identity: { acts: MOVES, steps: [2, 4] },
  everything: {
    items: { ...WORKLOAD, 'db-1': 'v1', 'kept-1': 'v1', 'claim-1': 'v1' },
    acts: [...RELEASES, ...CUTS, [3, 'retire'], ...LOSSES, ...MOVES],
    steps: [3, 4],
  },
} as const satisfies Record<string, Theme>;

export type ThemeName = keyof typeof THEMES;

/** Races between edits are the rarest thing to hit, so they get three turns of every nine. */
const TURNS = [...Object.keys(THEMES), 'edits', 'edits'] as ThemeName[];

export const themeOf = (seed: number): ThemeName => TURNS[seed % TURNS.length]!;

const stepWith = (acts: Weighted<keyof User>) =>
  fc.record({
    act: weighted(...acts),
    name: fc.constantFrom(...MOVABLE, ...MOVABLE, 'fragile-1', 'kept-1', 'claim-1'),
    value: fc.constantFrom('v1', 'v2', 'v3'),
    owner: weighted([3, 'a'], [1, 'b']),
    where: fc.nat(5),
    variant: fc.nat(59),
    fault: fc.option(
      fc.record({
        blow: weighted([2, 'before'], [3, 'after'], [5, 'late'], [1, 'error'], [1, 'throttle']),
        shape: weighted(
          [4, /^(PATCH|DELETE) target/],
          [2, /^(PUT|POST|PATCH|DELETE) target/],
          [3, /^(PUT|POST|PATCH|DELETE) hub/],
          [1, /^(GET|TRY)/],
        ),
        skip: weighted([6, 0], [2, 1], [1, 2], [1, 3]),
        isFatal: fc.boolean(),
      }),
      { freq: 3, nil: undefined },
    ),
    messages: weighted([10, undefined], [2, 'drop'], [1, 'duplicate'], [1, 'delay'], [1, 'fail'], [1, 'refuse']),
    next: weighted([2, 'at once'], [4, 'after the fault'], [3, 'when settled'], [2, 'when settled and landed']),
  });

async function historyOf(seed: number) {
  const { items, acts = [], steps, isGuarded }: Theme = THEMES[themeOf(seed)];
  const history = fc.record({
    setup: fc.record({
      clusters: weighted([7, 1], [1, 2], [2, 3]),
      source: weighted([2, 'inline'], [1, 'configMapRef'], [1, 'secretRef']),
      isGuarded: isGuarded ? fc.constant(true) : fc.boolean(),
    }),
    opening: stepWith(acts.length > 0 ? acts : EDITS),
    others: fc.array(stepWith([...acts, ...EDITS]), { minLength: steps[0] - 1, maxLength: steps[1] - 1 }),
  });
  const { setup, opening, others } = (await fc.sample(history, { seed, numRuns: 1, unbiased: true }))[0]!;
  return { setup, first: { ...FIRST, ...items }, steps: [opening, ...others] };
}

type Step = Awaited<ReturnType<typeof historyOf>>['steps'][number];

async function playStep(trial: Trial, user: User, step: Step): Promise<void> {
  const { traffic } = trial;
  let unlucky = 3;
  traffic.messageFault = () => (unlucky-- > 0 ? step.messages : undefined);
  if (step.fault) traffic.ambush.arm(step.fault);
  trial.note(`step: ${step.act}`);
  await user[step.act](step);
  if (step.next === 'after the fault') await trial.sprung();
  if (step.next.startsWith('when settled')) await trial.settle();
  if (step.next === 'when settled and landed') await traffic.release();
  // Otherwise most of what follows a deselection would happen on no cluster.
  const away = step.value === 'v3' ? [] : trial.joined.filter(({ model }) => !model.isSelected);
  for (const site of away) await trial.relabel(site, true);
}

export async function runHistory(rig: Rig, seed: number): Promise<Trial> {
  const { setup, first, steps } = await historyOf(seed);
  const play = async (trial: Trial): Promise<void> => {
    const user = new User(trial);
    await trial.push('a', first);
    await trial.settle();
    for (const step of steps) await playStep(trial, user, step);
  };
  return rig.run(`history ${seed} (${themeOf(seed)})`, play, setup);
}

export function runHistories(rig: Rig, seeds: readonly number[], concurrency: number): Promise<Trial[]> {
  return pMap(seeds, (seed) => runHistory(rig, seed), { concurrency });
}
