import { describe, expect, it } from 'vitest';
import { nextRotation } from '../../lib/placement/rotation.ts';
import type { Any } from '../support/cluster.ts';

/** One step in which `canary`, which has failed with rotation `1` of revision 1, is granted `revision`. */
function step(canary: Any, revision: number, rotatedAt: Record<number, string>) {
  const members: Any[] = [
    { name: 'canary', revision: 1, state: 'failed', rotation: { at: '1', awaits: 'Proven' }, ...canary },
    { name: 'prod', revision: 1, state: 'proven' },
  ];
  const { rotations, wait } = nextRotation({
    members,
    grants: new Map(Object.entries({ canary: { revision }, prod: { revision: 1 } })),
    rotatedAt: new Map(Object.entries(rotatedAt).map(([number, at]) => [Number(number), at])),
  });
  return { ...Object.fromEntries(rotations), waitsFor: wait?.waitsFor } as Any;
}

describe('a cluster that is ill with a new value', () => {
  it.each(['failed', 'progressing', 'unreachable'])('holds it back when %s and given another revision', (state) => {
    const { canary, prod } = step({ state }, 2, { 1: '1', 2: '2' });
    expect([canary, prod]).toEqual([{ at: '2', awaits: 'Proven', isCarriedOver: true }, undefined]);
  });

  it('does not hold back a mended value that comes with another revision', () => {
    expect(step({}, 2, { 1: '3', 2: '3' }).prod.at).toBe('3');
  });

  it('need not get healthy on that revision for the next value to go on', () => {
    const rotation = { at: '2', awaits: 'Proven', isCarriedOver: true };
    const { canary } = step({ revision: 2, state: 'progressing', isApplied: true, rotation }, 2, { 1: '3', 2: '3' });
    expect(canary).toEqual({ at: '3', awaits: 'Applied' });
  });

  it.each([
    [false, 'Halted'],
    [true, 'Clusters'],
  ])('with a failure that is stale (%s) makes the rotation wait for %s', (isStale, waitsFor) => {
    expect(step({ isStale }, 1, { 1: '1' }).waitsFor).toBe(waitsFor);
  });
});
