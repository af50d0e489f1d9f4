import { expect, it } from 'vitest';
import { nextStep } from '../../lib/placement/rollout.ts';
import type { RolloutInput } from '../../lib/placement/rollout-state.ts';
import { nextRotation, type RotationInput } from '../../lib/placement/rotation.ts';
import { RolloutModel, type RotationStep, type Step } from '../support/rollout-model.ts';

const HISTORIES = Number(process.env.ROLLOUT_HISTORIES ?? 100_000);
const EVENTS = 24;

/** The first broken promise in the histories of these seeds, with the events that led to it. */
function firstViolation(from: number, to: number, step?: Step, rotationStep?: RotationStep): string | undefined {
  for (let seed = from; seed < to; seed++) {
    const model = new RolloutModel(seed, step, rotationStep);
    try {
      model.play(EVENTS);
    } catch (error) {
      return `${(error as Error).message}\nseed ${seed}: ${model.log.join(', ')}\n${JSON.stringify([model.world, model.status])}`;
    }
  }
  return undefined;
}

it.each([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])('keeps every promise through seeded histories, part %i', (part) => {
  expect(firstViolation((part * HISTORIES) / 10, ((part + 1) * HISTORIES) / 10)).toBeUndefined();
});

const withStages = (input: RolloutInput, change: object) => ({
  rollout: { ...input.rollout, stages: input.rollout?.stages?.map((stage) => ({ ...stage, ...change })) },
});
const withMembers = ({ members }: Pick<RolloutInput, 'members'>, change: object) => ({
  members: members.map((one) => ({ ...one, ...change })),
});

it.each<[string, (input: RolloutInput) => Partial<RolloutInput>, RegExp]>([
  ['skips approvals', (input) => withStages(input, { approval: false }), /ahead of a gate|before it passed/],
  ['skips soaks', (input) => withStages(input, { soak: undefined }), /ahead of a gate|before it passed/],
  ['skips empty stages', (input) => withStages(input, { optional: true }), /ahead of a gate|before it passed/],
  ['has no budget', ({ rollout }) => ({ rollout: { ...rollout, maxUnavailable: 99 } }), /beyond the budget/],
  ['trusts suspended clusters', (input) => withMembers(input, { wasProven: true }), /ahead of a gate|completed/],
  [
    'forgets rollbacks',
    ({ history }) => ({ history: history.map((one) => ({ ...one, rolledBackTo: undefined })) }),
    /was rolled back/,
  ],
  ['ignores approvals', () => ({ approvals: [] }), /did not complete/],
])('would catch a rollout that %s', (_, distort, violation) => {
  const broken = firstViolation(0, 5000, (input) => nextStep({ ...input, ...distort(input) }));
  expect(broken?.split('\n')[0]).toMatch(violation);
});

it.each<[string, (input: RotationInput) => Partial<RotationInput>, RegExp]>([
  [
    'has no budget',
    ({ rollout }) => ({ rollout: { ...rollout, maxUnavailable: 99 } }),
    /rotation went beyond the budget/,
  ],
  ['waits for no cluster', (input) => withMembers(input, { hasSettled: true }), /rotation went beyond the budget/],
  ['waits for ever', (input) => withMembers(input, { hasSettled: false }), /did not reach every cluster/],
  [
    'serves only the latest revision',
    ({ rotatedAt }) => ({ rotatedAt: new Map([...rotatedAt].slice(-1)) }),
    /revoked value|no cause for the rotation/,
  ],
])('would catch a rotation that %s', (_, distort, violation) => {
  const broken = firstViolation(0, 5000, nextStep, (input) => nextRotation({ ...input, ...distort(input) }));
  expect(broken?.split('\n')[0]).toMatch(violation);
});
