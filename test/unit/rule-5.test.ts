import { describe, expect, it } from 'vitest';
import { rollUp } from '../../functions/place/roll-up.ts';
import { deliveryConditions } from '../../lib/status/delivery.ts';
import type { Any } from '../support/cluster.ts';
import { bundle, targetCluster } from '../support/objects.ts';

function subsetsOf<T>(items: T[]): T[][] {
  return items.reduce<T[][]>((all, item) => all.flatMap((subset) => [subset, [...subset, item]]), [[]]);
}

const finding = (reason: string) => ({ cluster: 'a', kind: 'ConfigMap', name: 'c', reason, message: reason });

describe("a Delivery's conditions", () => {
  it.each(subsetsOf(['failed', 'waiting', 'retrying', 'differs', 'progressing', 'degraded']).map((has) => ({ has })))(
    'with $has',
    ({ has }) => {
      const some = (state: string, reason: string) => (has.includes(state) ? [finding(reason)] : []);
      const { Applied, Available, Ready, Stalled } = deliveryConditions({
        objects: 9,
        failures: some('failed', 'Invalid'),
        pending: [...some('retrying', 'Retrying'), ...some('waiting', 'DependencyUnmet')],
        unhealthy: [...some('progressing', 'Progressing'), ...some('degraded', 'Degraded')],
        differences: some('differs', 'Update'),
        leftovers: [finding('HoldsData')],
      });
      const table = [
        ['failed', 'False ManifestsFailed'],
        ['waiting', 'Unknown Pending'],
        ['retrying', 'Unknown Progressing'],
        ['differs', 'Unknown Pending'],
      ];
      const applied = table.find(([state]) => has.includes(state!))?.[1] ?? 'True Applied';
      const isUnhealthy = has.includes('progressing') || has.includes('degraded');
      expect(`${Applied.status} ${Applied.reason}`).toBe(applied);
      expect(Available.status).toBe(isUnhealthy ? 'False' : ({ 'True Applied': 'True' }[applied] ?? 'Unknown'));
      expect(Ready.status).toBe(isUnhealthy ? 'False' : Applied.status);
      expect(Stalled.status).toBe(has.includes('failed') || has.includes('degraded') ? 'True' : 'False');
    },
  );
});

describe("a Bundle's Applied condition", () => {
  const REVISION = 5;
  const said = (status: string, reason: string, { revision = REVISION, observedGeneration = 2 } = {}) => ({
    metadata: { generation: 2 },
    spec: { revision },
    status: {
      observedGeneration,
      revision,
      conditions: [{ type: 'Applied', status, reason, message: '', observedGeneration }],
      failures: status === 'False' ? [finding('Invalid')] : undefined,
    },
  });
  /** Each cluster's Delivery, and what it counts as. */
  const STATES: Record<string, [Any, string]> = {
    applied: [said('True', 'Applied'), 'True'],
    failed: [said('False', 'ManifestsFailed'), 'False'],
    pending: [said('Unknown', 'Pending'), 'Unknown'],
    unreachable: [said('Unknown', 'ClusterUnreachable'), 'Unknown'],
    'not written yet': [undefined, 'Unknown'],
    'not seen yet': [
      { metadata: { generation: 1 }, spec: { revision: REVISION }, status: { observedGeneration: -1 } },
      'Unknown',
    ],
    'applied at an old generation': [said('True', 'Applied', { observedGeneration: 1 }), 'Unknown'],
    'failed at an old generation': [said('False', 'ManifestsFailed', { observedGeneration: 1 }), 'Unknown'],
    'applied at an old revision': [said('True', 'Applied', { revision: 4 }), 'Unknown'],
    'failed at an old revision': [said('False', 'ManifestsFailed', { revision: 4 }), 'Unknown'],
    'applied, then down': [said('True', 'Applied'), 'Unknown'],
    'failed, then down': [said('False', 'ManifestsFailed'), 'Unknown'],
    'applied, then suspended': [said('True', 'Applied'), 'Unknown'],
  };

  function summed(states: string[], more: Any = {}) {
    const down = { conditions: [{ type: 'Reachable', status: 'False', message: 'down' }] };
    const named = states.map((state, index) => ({ state, name: `c${index}` }));
    return rollUp({
      bundle: bundle('b', {
        suspendedClusters: named.filter(({ state }) => state.endsWith('suspended')).map(({ name }) => name),
      }),
      clusters: named.map(({ state, name }) => ({
        ...targetCluster(name),
        status: state.endsWith('down') ? down : undefined,
      })),
      deliveries: new Map(named.flatMap(({ state, name }) => (STATES[state]![0] ? [[name, STATES[state]![0]]] : []))),
      revision: REVISION,
      obstacles: [],
      ...more,
    });
  }

  const names = Object.keys(STATES);
  it.each(names.flatMap((first) => names.map((second) => [first, second])))(
    'with one cluster %s and one %s, and any third',
    (first, second) => {
      for (const states of [[first, second], ...names.map((third) => [first, second, third])]) {
        const counts = states.map((state) => STATES[state]![1]);
        const failed = counts.filter((status) => status === 'False').length;
        const { verdicts, details } = summed(states);
        expect(verdicts.Applied.status).toBe(
          failed > 0 ? 'False' : (counts.find((status) => status !== 'True') ?? 'True'),
        );
        expect(details.clusters).toMatchObject({
          selected: states.length,
          failed,
          applied: counts.filter((status) => status === 'True').length,
        });
        expect(details.failures?.length ?? 0).toBe(failed);
      }
    },
  );

  it.each([
    [[], {}, 'Unknown NoClusters'],
    [['applied'], { sourceError: 'gone' }, 'False SourceError'],
    [['applied'], { obstacles: ['cluster x is not registered'] }, 'Unknown Pending'],
    [['applied', 'not written yet', 'unreachable'], {}, 'Unknown Progressing'],
    [['applied', 'applied, then down'], {}, 'Unknown ClusterUnreachable'],
    [['applied', 'applied, then suspended'], {}, 'Unknown Suspended'],
    [['applied', 'applied at an old revision'], { rollout: { waitsFor: 'Approval' } }, 'Unknown Pending'],
  ])('with %j and %j is %s', (states, more, expected) => {
    const { status, reason } = summed(states, more).verdicts.Applied;
    expect(`${status} ${reason}`).toBe(expected);
  });

  it('names the cluster that a rollout waits for, not one that waits for its turn', () => {
    const { Applied } = summed(['applied at an old revision', 'not seen yet'], {
      rollout: { waitsFor: 'Clusters' },
    }).verdicts;
    expect(Applied.message).toMatch(/^c1: /);
  });

  it('tells a tenant that a cluster must list it', () => {
    expect(summed([], { bundle: bundle('b', {}, 'team-a') }).verdicts.Applied.message).toContain(
      'lists the tenant team-a',
    );
  });

  it('lists at most 100 failures', () => {
    expect(summed(Array(150).fill('failed')).details.failures).toHaveLength(100);
  });
});
