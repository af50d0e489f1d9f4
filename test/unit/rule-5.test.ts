import { describe, expect, it } from 'vitest';
import { rollUp } from '../../functions/place/roll-up.ts';
import { deliveryConditions } from '../../lib/status/delivery.ts';
import type { Any } from '../support/cluster.ts';
import { bundle, targetCluster } from '../support/objects.ts';

const finding = (reason: string) => ({ cluster: 'a', kind: 'ConfigMap', name: 'c', reason, message: reason });

describe("a Delivery's conditions", () => {
  it.each([
    // What was found, then Applied with its reason, Available, Ready and Stalled.
    ['nothing', 'True Applied', 'True', 'True', 'False'],
    ['leftover', 'True Applied', 'True', 'True', 'False'],
    ['progressing', 'True Applied', 'False', 'False', 'False'],
    ['degraded', 'True Applied', 'False', 'False', 'True'],
    ['progressing degraded', 'True Applied', 'False', 'False', 'True'],
    ['differs', 'Unknown Pending', 'Unknown', 'Unknown', 'False'],
    ['differs progressing', 'Unknown Pending', 'False', 'False', 'False'],
    ['retrying', 'Unknown Progressing', 'Unknown', 'Unknown', 'False'],
    ['retrying differs', 'Unknown Progressing', 'Unknown', 'Unknown', 'False'],
    ['retrying degraded', 'Unknown Progressing', 'False', 'False', 'True'],
    ['waiting', 'Unknown Pending', 'Unknown', 'Unknown', 'False'],
    ['waiting retrying', 'Unknown Pending', 'Unknown', 'Unknown', 'False'],
    ['waiting progressing', 'Unknown Pending', 'False', 'False', 'False'],
    ['waiting degraded', 'Unknown Pending', 'False', 'False', 'True'],
    ['cycle', 'Unknown Pending', 'Unknown', 'Unknown', 'True'],
    ['failed', 'False ManifestsFailed', 'Unknown', 'False', 'True'],
    ['failed waiting', 'False ManifestsFailed', 'Unknown', 'False', 'True'],
    ['failed retrying', 'False ManifestsFailed', 'Unknown', 'False', 'True'],
    ['failed differs', 'False ManifestsFailed', 'Unknown', 'False', 'True'],
    ['failed progressing', 'False ManifestsFailed', 'False', 'False', 'True'],
    [
      'failed waiting retrying differs progressing degraded leftover',
      'False ManifestsFailed',
      'False',
      'False',
      'True',
    ],
  ])('with %s: Applied %s, Available %s, Ready %s, Stalled %s', (found, ...expected) => {
    const some = (state: string, reason: string) => (found.split(' ').includes(state) ? [finding(reason)] : []);
    const { Applied, Available, Ready, Stalled } = deliveryConditions({
      objects: 9,
      failures: some('failed', 'Invalid'),
      pending: [
        ...some('retrying', 'Retrying'),
        ...some('waiting', 'DependencyUnmet'),
        ...some('cycle', 'DependencyCycle'),
      ],
      unhealthy: [...some('progressing', 'Progressing'), ...some('degraded', 'Degraded')],
      differences: some('differs', 'Update'),
      leftovers: some('leftover', 'HoldsData'),
    });
    expect([`${Applied.status} ${Applied.reason}`, Available.status, Ready.status, Stalled.status]).toEqual(expected);
  });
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

  it.each(Object.entries(STATES).map(([state, [, status]]) => [state, status]))(
    'with a cluster %s is %s, alone or beside an applied one, and False beside a failed one',
    (state, status) => {
      const fleets = [[state], [state, 'applied'], ['applied', state], [state, 'failed'], ['failed', state]];
      expect(fleets.map((states) => summed(states).conditions.Applied.status)).toEqual([
        status,
        status,
        status,
        'False',
        'False',
      ]);
    },
  );

  it('counts, and lists the failures of, only the clusters whose status is current', () => {
    const { clusters, failures } = summed(Object.keys(STATES)).details;
    expect(clusters).toEqual({ selected: 13, updated: 10, applied: 1, available: 0, failed: 1, unreachable: 3 });
    expect(failures).toHaveLength(1);
  });

  it.each([
    [[], {}, 'Unknown NoClusters'],
    [['applied'], { sourceError: 'gone' }, 'False SourceError'],
    [['applied'], { obstacles: ['cluster x is not registered'] }, 'Unknown Pending'],
    [['applied', 'not written yet', 'unreachable'], {}, 'Unknown Progressing'],
    [['applied', 'applied, then down'], {}, 'Unknown ClusterUnreachable'],
    [['applied', 'applied, then suspended'], {}, 'Unknown Suspended'],
    [['applied', 'applied at an old revision'], { rollout: { waitsFor: 'Approval' } }, 'Unknown Pending'],
  ])('with %j and %j is %s', (states, more, expected) => {
    const { status, reason } = summed(states, more).conditions.Applied;
    expect(`${status} ${reason}`).toBe(expected);
  });

  it('names the cluster that a rollout waits for, not one that waits for its turn', () => {
    const { Applied } = summed(['applied at an old revision', 'not seen yet'], {
      rollout: { waitsFor: 'Clusters' },
    }).conditions;
    expect(Applied.message).toMatch(/^c1: /);
  });

  it('tells a tenant that a cluster must list it', () => {
    expect(summed([], { bundle: bundle('b', {}, 'team-a') }).conditions.Applied.message).toContain(
      'lists the tenant team-a',
    );
  });

  it('lists at most 100 failures', () => {
    expect(summed(Array(150).fill('failed')).details.failures).toHaveLength(100);
  });
});
