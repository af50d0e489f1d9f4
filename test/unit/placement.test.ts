import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { durationMs } from '../../lib/base/duration.ts';
import { matchesSelector } from '../../lib/kube/selector.ts';
import { maxUnavailableCount, nextStep, type RolloutCluster, type RolloutInput } from '../../lib/placement/rollout.ts';
import { selectClusters } from '../../lib/placement/select.ts';
import { targetCluster } from '../support/objects.ts';

const seeded = { seed: 6, numRuns: 500 };
const [OLD, NEW] = [1, 2];
const ring = (name: string) => ({ name, clusterSelector: { matchLabels: { ring: name } } });

const members = fc
  .array(
    fc.record({
      ring: fc.constantFrom('canary', 'prod', 'none'),
      revision: fc.constantFrom(OLD, OLD, NEW, undefined),
      state: fc.constantFrom<RolloutCluster['state']>(
        'available',
        'available',
        'available',
        'progressing',
        'failed',
        'silent',
        'unreachable',
        'suspended',
      ),
    }),
    { minLength: 1, maxLength: 30 },
  )
  .map((all) =>
    all.map(
      ({ ring: label, revision, state }, n): RolloutCluster => ({
        name: `c${n}`,
        labels: { ring: label },
        revision,
        state: revision ? state : 'silent',
      }),
    ),
  );

const inputs = fc
  .record({ members, maxUnavailable: fc.constantFrom(undefined, 1, 3, '10%', '50%'), isStaged: fc.boolean() })
  .map(
    ({ members: all, maxUnavailable, isStaged }): RolloutInput => ({
      members: all,
      revision: NEW,
      rollout: { maxUnavailable, stages: isStaged ? [{ ...ring('canary'), soak: '1m' }, ring('prod')] : [] },
      isRollback: false,
      before: { completedRevision: OLD },
      now: 0,
    }),
  );

const takersOf = (input: RolloutInput) => {
  const { revisions } = nextStep(input);
  return input.members.filter(({ name, revision }) => revision !== NEW && revisions.get(name) === NEW);
};

describe('the choice of next clusters', () => {
  it('never disturbs an available cluster beyond the budget', () =>
    fc.assert(
      fc.property(inputs, (input) => {
        const disturbed = takersOf(input).filter(({ state }) => state === 'available');
        const down = input.members.filter(
          ({ state, revision }) =>
            ['progressing', 'failed', 'silent'].includes(state) || (state === 'unreachable' && revision === NEW),
        );
        if (disturbed.length > 0)
          expect(disturbed.length + down.length).toBeLessThanOrEqual(
            maxUnavailableCount(input.members.length, input.rollout?.maxUnavailable),
          );
      }),
      seeded,
    ));

  it('never blocks a fix, and never takes a revision back or gives one to a suspended cluster', () =>
    fc.assert(
      fc.property(inputs, (input) => {
        const { revisions } = nextStep(input);
        for (const { name, state, revision } of input.members) {
          if (state === 'failed' || state === 'progressing' || revision === NEW) expect(revisions.get(name)).toBe(NEW);
          if (state === 'suspended') expect(revisions.get(name)).toBe(revision);
        }
      }),
      seeded,
    ));

  it('is stable: no more go before those chosen have answered, even as a cluster comes or goes', () =>
    fc.assert(
      fc.property(inputs, fc.nat(), (free, leaver) => {
        const input = { ...free, rollout: { maxUnavailable: 3 } };
        const takers = takersOf(input);
        const next = input.members.map(
          (member): RolloutCluster =>
            takers.includes(member) ? { ...member, revision: NEW, state: 'silent' } : member,
        );
        const idle = next.filter(({ state }) => state === 'available');
        for (const all of [
          next,
          [...next, { name: 'new', state: 'silent' as const }],
          next.filter((member) => member !== idle[leaver % idle.length]),
        ]) {
          expect(takersOf({ ...input, members: all }).filter(({ state }) => state === 'available')).toEqual([]);
        }
      }),
      seeded,
    ));

  it('completes a good revision stage by stage, whatever the clusters that do not count', () =>
    fc.assert(
      fc.property(inputs, (start) => {
        const isExcused = ({ state }: RolloutCluster) => state === 'unreachable' || state === 'suspended';
        let all = start.members.map(
          (member): RolloutCluster => ({
            ...member,
            revision: OLD,
            state: isExcused(member) ? member.state : 'available',
          }),
        );
        fc.pre(!all.every(isExcused));
        const order: string[] = [];
        let status = start.before;
        for (let round = 0; status.completedRevision !== NEW; round++) {
          expect(round).toBeLessThan(40);
          const input = { ...start, members: all, before: status, now: round * 60_000 };
          const takers = takersOf(input).filter((member) => !isExcused(member));
          order.push(...takers.map(({ labels }) => labels!.ring!));
          all = all.map((member) => (takers.includes(member) ? { ...member, revision: NEW } : member));
          status = nextStep(input).status;
        }
        const rank = (label: string) => ['canary', 'prod', 'none'].indexOf(label);
        expect(order).toHaveLength(all.filter((member) => !isExcused(member)).length);
        if (start.rollout?.stages?.length) expect(order).toEqual(order.toSorted((a, b) => rank(a) - rank(b)));
      }),
      seeded,
    ));

  it('lets nobody past an approval that names another revision', () =>
    fc.assert(
      fc.property(inputs, (input) => {
        fc.pre(input.members.some(({ labels }) => labels?.ring === 'prod'));
        const rollout = { stages: [ring('canary'), { ...ring('prod'), approval: true }] };
        const takers = takersOf({ ...input, rollout, approvals: [{ stage: 'prod', revision: OLD }] });
        expect(takers.filter(({ labels }) => labels?.ring !== 'canary')).toEqual([]);
      }),
      seeded,
    ));

  it('starts the soak again when a cluster of the stage turns unavailable', () => {
    const at = (state: RolloutCluster['state'], now: number, before: RolloutInput['before']) =>
      nextStep({
        members: [
          { name: 'a', labels: { ring: 'canary' }, revision: NEW, state },
          { name: 'b', revision: OLD, state: 'available' },
        ],
        ...{
          revision: NEW,
          rollout: { stages: [{ ...ring('canary'), soak: '1m30s' }] },
          isRollback: false,
          before,
          now,
        },
      }).status;
    const soaking = at('available', 0, { completedRevision: OLD });
    expect(Date.parse(soaking.soakUntil!)).toBe(90_000);
    expect(Date.parse(at('available', 80_000, at('progressing', 70_000, soaking)).soakUntil!)).toBe(170_000);
  });

  it.each([
    ['10m', 600_000],
    ['1h30m', 5_400_000],
    ['1.5s', 1500],
    ['250ms', 250],
  ])('reads %s', (text, ms) => {
    expect(durationMs(text)).toBe(ms);
  });
});

describe('count and spreadBy', () => {
  const fleets = fc
    .array(fc.constantFrom('eu', 'us', 'ap'), { minLength: 1, maxLength: 25 })
    .map((regions) => regions.map((region, n) => targetCluster(`c${n}`, {}, { region })));
  const pick = (fleet: ReturnType<typeof targetCluster>[], count: number, held: string[] = []) =>
    selectClusters(
      { namespace: 'kubeferry', name: 'b', targets: { clusterSelector: {}, count, spreadBy: 'region' } },
      fleet,
      new Set(held),
    ).clusters.map(({ metadata }) => metadata.name);

  it('spreads evenly, in whatever order the clusters are listed', () =>
    fc.assert(
      fc.property(fleets, fc.integer({ min: 1, max: 10 }), (fleet, count) => {
        const chosen = pick(fleet, count);
        expect(pick(fleet.toReversed(), count)).toEqual(chosen);
        expect(chosen).toHaveLength(Math.min(count, fleet.length));
        const groups = [...Map.groupBy(fleet, ({ metadata }) => metadata.labels.region).values()];
        const sizes = groups.map(
          (group) => [group.filter(({ metadata }) => chosen.includes(metadata.name)).length, group.length] as const,
        );
        const most = Math.max(...sizes.map(([taken]) => taken));
        for (const [taken, all] of sizes) expect(taken).toBeGreaterThanOrEqual(Math.min(all, most - 1));
      }),
      seeded,
    ));

  it('keeps every chosen cluster that is still there as others come and go', () =>
    fc.assert(
      fc.property(fleets, fleets, fc.integer({ min: 1, max: 10 }), (before, after, count) => {
        const held = pick(before, count);
        const staying = held.filter((name) => after.some(({ metadata }) => metadata.name === name));
        expect(pick(after, count, held)).toEqual(expect.arrayContaining(staying));
      }),
      seeded,
    ));
});

describe('a label selector', () => {
  it.each([
    ['In', ['a'], [true, false, false]],
    ['NotIn', ['a'], [false, true, true]],
    ['Exists', undefined, [true, true, false]],
    ['DoesNotExist', undefined, [false, false, true]],
  ] as const)('with %s tells a match, another value and no label apart', (operator, values, expected) => {
    const selector = { matchExpressions: [{ key: 'constructor', operator, values: values && [...values] }] };
    expect(
      [{ constructor: 'a' }, { constructor: 'b' }, {}].map((labels) =>
        matchesSelector(selector, labels as Record<string, string>),
      ),
    ).toEqual(expected);
  });
});
