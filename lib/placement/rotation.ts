// Which clusters take the rotated secret inputs of the revision that they have. No gate applies, only a budget.
import type { DeliveryRotation, RotationStatus } from '../api/types.ts';
import { listSome } from '../base/words.ts';
import { isAvailable, maxUnavailableCount } from './budget.ts';
import { groupByStage } from './gates.ts';
import { type Grant, isAway, type RolloutCluster, type RolloutInput } from './rollout-state.ts';

const CLUSTERS_IN_STATUS = 5;

export interface RotationInput extends Pick<RolloutInput, 'members' | 'rollout' | 'promotions'> {
  /** The revision that each cluster has after this step of the rollout. */
  readonly grants: ReadonlyMap<string, Grant>;
  /** The time of each revision's last rotation. */
  readonly rotatedAt: ReadonlyMap<number, string | undefined>;
}

export interface RotationStep {
  /** By cluster. A cluster that has its revision's own values has none. */
  readonly rotations: ReadonlyMap<string, DeliveryRotation | undefined>;
  readonly wait?: Pick<RotationStatus, 'waitsFor' | 'message' | 'clusters'>;
}

/** Whether the cluster counts against the budget: it was given a rotation, and is not yet as well as it was before. */
function isRotating({ name, rotation, hasSettled }: RolloutCluster, { promotions = [] }: RotationInput): boolean {
  if (!rotation?.awaits || hasSettled) return false;
  return !promotions.some(({ rotation: waived }) => waived?.clusters.includes(name) && waived.at >= rotation.at);
}

/** A rotation is blamed only for what worked before it, so a cluster that a release has broken holds no rotation. */
function awaitedOf(member: RolloutCluster): DeliveryRotation['awaits'] {
  if (isAvailable(member) && member.state !== 'held') return 'Proven';
  return member.isApplied ? 'Applied' : 'Pass';
}

function waitFor(
  waitsFor: RotationStatus['waitsFor'],
  members: readonly RolloutCluster[],
  say: (names: string) => string,
): RotationStep['wait'] {
  const names = members.map(({ name }) => name);
  const message = `the rotation of secret inputs ${say(listSome(names, CLUSTERS_IN_STATUS))}`;
  return { waitsFor, message, clusters: names.slice(0, CLUSTERS_IN_STATUS) };
}

function describeWait(rotating: readonly RolloutCluster[], behind: readonly RolloutCluster[]): RotationStep['wait'] {
  const isStuck = rotating.length > 0 && rotating.every((member) => member.state === 'failed' || isAway(member));
  const awaited = rotating.length > 0 ? rotating : behind;
  if (awaited.length === 0) return undefined;
  if (awaited.every(({ state }) => state === 'suspended'))
    return waitFor('Suspended', awaited, (names) => `waits for ${names} to be resumed`);
  if (isStuck && behind.some((member) => !isAway(member)))
    return waitFor('Halted', rotating, (names) => `is halted: ${names} took it and is not available`);
  return waitFor(
    'Clusters',
    awaited,
    (names) => `waits for ${names}${awaited.every(isAway) ? ' to be reachable' : ''}`,
  );
}

/**
 * One step of a rotation. A cluster that gets another revision, or has nothing yet, gets the last values with it. The
 * others take them `maxUnavailable` at a time, in the order of the stages, with those that are not proven first. One that
 * the previous rotation still holds takes the next at once, so that a fix is never blocked.
 */
export function nextRotation(input: RotationInput): RotationStep {
  const { members, rollout, grants, rotatedAt } = input;
  const rotations = new Map<string, DeliveryRotation | undefined>();
  const rotating: RolloutCluster[] = [];
  const behind: [member: RolloutCluster, at: string][] = [];
  for (const member of groupByStage(input).flatMap((group) => group.members)) {
    const { name, rotation } = member;
    const revision = grants.get(name)?.revision;
    if (revision === undefined) continue;
    const at = rotatedAt.get(revision);
    const isNewer = at !== undefined && at > (rotation?.at ?? '');
    if (revision !== member.revision || (member.isUntouched && isNewer)) {
      rotations.set(name, at === undefined ? undefined : { at });
      continue;
    }
    const isCounted = isRotating(member, input);
    const takesFix = isNewer && isCounted && !isAway(member);
    rotations.set(name, takesFix ? { ...rotation, at } : rotation);
    if (isCounted) rotating.push(takesFix ? { ...member, state: 'silent' } : member);
    else if (isNewer) behind.push([member, at]);
  }

  const room = maxUnavailableCount(members.length, rollout?.maxUnavailable) - rotating.length;
  const takers = behind
    .filter(([member]) => !isAway(member) && member.state !== 'silent')
    .sort(([a], [b]) => Number(isAvailable(a)) - Number(isAvailable(b)))
    .slice(0, Math.max(0, room));
  for (const [member, at] of takers) {
    rotations.set(member.name, { at, awaits: awaitedOf(member) });
    rotating.push({ ...member, state: 'silent' });
  }
  const left = new Set(behind).difference(new Set(takers));
  return {
    rotations,
    wait: describeWait(
      rotating,
      Array.from(left, ([member]) => member),
    ),
  };
}
