import pLimit from 'p-limit';
import pMap from 'p-map';
import { BROKEN, type Items } from './cluster-model.ts';
import type { Rig } from './rig.ts';
import type { Fault } from './tamper.ts';
import type { Trial } from './trial.ts';

type Act = (trial: Trial) => Promise<unknown>;

/** A change whose requests are cut, and what the user may do next, before the pass is tried again. */
interface Scenario {
  readonly start: Act;
  readonly change: Act;
  readonly revert?: Act;
  readonly further?: Act;
}

const a =
  (items: Items): Act =>
  (trial) =>
    trial.push('a', items);
const b =
  (items: Items): Act =>
  (trial) =>
    trial.push('b', items);
const both =
  (first: Act, second: Act): Act =>
  (trial) =>
    first(trial).then(() => second(trial));
const edit = (from: Items, to: Items, further: Items): Scenario => ({
  start: a(from),
  change: a(to),
  revert: a(from),
  further: a(further),
});
const X = { 'map-x': 'v1' };

export const SCENARIOS: Readonly<Record<string, Scenario>> = {
  'first delivery': { start: async () => {}, change: a(X), revert: (trial) => trial.remove('a'), further: a({}) },
  create: edit({}, X, { 'map-x': 'v2' }),
  'create to be withdrawn': edit({}, { 'fragile-x': 'v1' }, { 'fragile-x': BROKEN }),
  update: edit(X, { 'map-x': 'v2' }, { 'map-x': 'v3' }),
  recreate: edit({ 'binding-x': 'v1' }, { 'binding-x': 'v2' }, {}),
  prune: edit(X, {}, { 'map-x': 'v2' }),
  'hand-over': {
    start: both(a(X), b({})),
    change: both(b(X), a({})),
    revert: both(a(X), b({})),
    further: b({}),
  },
  withdrawal: edit({ 'fragile-x': 'v1' }, { 'fragile-x': BROKEN }, { 'fragile-x': 'v2' }),
  deselection: {
    start: a(X),
    change: (trial) => trial.push('a', X, { isElsewhere: true }),
    revert: a(X),
    further: (trial) => trial.remove('a'),
  },
  removal: { start: a({ ...X, 'kept-x': 'v1' }), change: (trial) => trial.remove('a') },
};

export interface Cell {
  readonly title: string;
  readonly scenario: Scenario;
  readonly fault: Fault;
  readonly sequel?: 'revert' | 'further';
  /** The request names no trial, so no other trial may be active. */
  readonly isAlone: boolean;
}

type Way = Pick<Fault, 'blow' | 'isFatal'> & Pick<Cell, 'sequel'>;

/** A read leaves no trace, so to die after it is to die before the next request. */
const WAYS_TO_CUT_A_READ: readonly Way[] = [{ blow: 'before', isFatal: true }];
/** A pass goes on after a target's refusal, and must not take an object that it cannot read for one that is gone. */
const WAYS_TO_CUT_A_TARGET_READ: readonly Way[] = [...WAYS_TO_CUT_A_READ, { blow: 'error' }];
const WAYS_TO_CUT_A_WRITE: readonly Way[] = [
  { blow: 'before', isFatal: true },
  { blow: 'after', isFatal: true },
  { blow: 'after', isFatal: true, sequel: 'revert' },
  { blow: 'after', isFatal: true, sequel: 'further' },
  { blow: 'late' },
  { blow: 'late', sequel: 'revert' },
  { blow: 'late', isFatal: true, sequel: 'revert' },
  { blow: 'late', isFatal: true, sequel: 'further' },
];

function waysToCut(shape: string): readonly Way[] {
  if (!/^(GET|TRY)/.test(shape)) return WAYS_TO_CUT_A_WRITE;
  return shape.includes(' target ') ? WAYS_TO_CUT_A_TARGET_READ : WAYS_TO_CUT_A_READ;
}

async function prepare(trial: Trial, { start }: Scenario): Promise<void> {
  await start(trial);
  await trial.finish();
  trial.traffic.requests.length = 0;
}

/** Plays each trial's middle part by itself, once all have been prepared. */
function takingTurns(rig: Rig, count: number): (trial: Trial, play: () => Promise<void>) => Promise<void> {
  const prepared = Promise.withResolvers<void>();
  const inTurn = pLimit(1);
  let waiting = count;
  // A trial that fails in its preparation never arrives.
  setTimeout(prepared.resolve, 120_000).unref();
  return async (trial, play) => {
    if (--waiting === 0) prepared.resolve();
    await prepared.promise;
    await inTurn(async () => {
      rig.soloist = trial;
      await play().finally(() => (rig.soloist = undefined));
    });
  };
}

/** Runs each scenario once without faults to learn its requests, so that a new request is cut without anyone listing it. */
export async function survey(rig: Rig): Promise<Cell[]> {
  const alone = takingTurns(rig, Object.keys(SCENARIOS).length);
  const cells = await pMap(Object.entries(SCENARIOS), async ([name, scenario]) => {
    let requests: Trial['traffic']['requests'] = [];
    const { report } = await rig.run(`${name} without faults`, async (trial) => {
      await prepare(trial, scenario);
      await alone(trial, async () => {
        await scenario.change(trial);
        await trial.settle();
        requests = [...trial.traffic.requests];
      });
    });
    if (report) throw new Error(report);
    return requests.flatMap(({ shape, isNamed }, index) => {
      const skip = requests.slice(0, index).filter((earlier) => earlier.shape === shape).length;
      return waysToCut(shape).flatMap(({ sequel, ...way }): Cell | [] => {
        const title = `${name}, ${way.blow}${way.isFatal ? ' and fatal' : ''}, ${sequel ?? 'retry'}: ${shape} #${skip + 1}`;
        return sequel && !scenario[sequel]
          ? []
          : { title, scenario, sequel, fault: { ...way, shape, skip }, isAlone: !isNamed };
      });
    });
  });
  return cells.flat();
}

async function strike(trial: Trial, { scenario, fault, sequel }: Cell): Promise<void> {
  trial.traffic.ambush.arm(fault);
  await scenario.change(trial);
  await trial.sprung();
  if (sequel) await scenario[sequel]!(trial);
  await trial.settle();
}

/** A trial whose `ambush.struck` is 0 never sent its request: how many passes a change takes varies with timing. */
export async function runCells(rig: Rig, cells: readonly Cell[], concurrency: number): Promise<Trial[]> {
  const play = (cell: Cell, middle: (trial: Trial) => Promise<void>) =>
    rig.run(cell.title, (trial) => prepare(trial, cell.scenario).then(() => middle(trial)));
  const { true: lonely = [], false: sociable = [] } = Object.groupBy(cells, ({ isAlone }) => `${isAlone}`);
  const trials = await pMap(sociable, (cell) => play(cell, (trial) => strike(trial, cell)), { concurrency });
  for (let start = 0; start < lonely.length; start += concurrency) {
    const some = lonely.slice(start, start + concurrency);
    const alone = takingTurns(rig, some.length);
    trials.push(...(await pMap(some, (cell) => play(cell, (trial) => alone(trial, () => strike(trial, cell))))));
  }
  return trials;
}
