import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { durationMs } from '../../lib/base/duration.ts';
import { matchesSelector } from '../../lib/kube/selector.ts';
import { inRolloutOrder } from '../../lib/placement/order.ts';
import { nextStep } from '../../lib/placement/rollout.ts';
import type { ClusterState, RolloutInput } from '../../lib/placement/rollout-state.ts';
import { selectClusters } from '../../lib/placement/select.ts';
import type { Any } from '../support/cluster.ts';
import { targetCluster } from '../support/objects.ts';

const seeded = { seed: 6, numRuns: 500 };

describe('the order of clusters', () => {
  const order = (clusters: Any[]) => inRolloutOrder(clusters).map(({ metadata }) => metadata.name);
  const fleet = Array.from({ length: 40 }, (_, n) => targetCluster(`${n < 20 ? 'eu' : 'us'}-${n}`));

  it('is not that of their names, and stays the same as they come and go', () => {
    const all = order(fleet);
    expect(new Set(all.slice(0, 10).map((name) => name.slice(0, 2))).size).toBe(2);
    expect(order(fleet.slice(5).toReversed())).toEqual(all.filter((name) => Number(name.slice(3)) >= 5));
  });

  it.each([
    ['prod', undefined, true],
    ['eu-prod-2', undefined, true],
    ['eu', { env: 'Production' }, true],
    ['pre-prod', undefined, false],
    ['products', { env: 'non-prod' }, false],
  ])('puts %s with the labels %j last: %s', (name, labels, isLast) => {
    expect(order([targetCluster(name, {}, labels), ...fleet]).at(-1) === name).toBe(isLast);
  });
});

describe('a soak', () => {
  it('starts again when a cluster of the stage stops being proven', () => {
    const at = (state: ClusterState, now: number, before: RolloutInput['before']) =>
      nextStep({
        members: [
          { name: 'a', labels: { ring: 'canary' }, revision: 2, state },
          { name: 'b', revision: 1, state: 'proven' },
        ],
        rollout: { stages: [{ name: 'canary', clusterSelector: { matchLabels: { ring: 'canary' } }, soak: '1m30s' }] },
        ...{ target: { number: 2 }, history: [], before, now },
      }).status;
    const soaking = at('proven', 0, { completedRevision: 1 });
    expect(Date.parse(soaking.soakUntil!)).toBe(90_000);
    expect(Date.parse(at('proven', 80_000, at('progressing', 70_000, soaking)).soakUntil!)).toBe(170_000);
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
