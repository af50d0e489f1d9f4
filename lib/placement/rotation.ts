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
  const hasFailed = ({ state, isStale }: RolloutCluster): boolean => state === 'failed' && !isStale;
  const isStuck = rotating.length > 0 && rotating.every((member) => hasFailed(member) || isAway(member));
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

/** What a cluster gets whatever the budget says, and the later rotation that it then still lacks. */
interface Standing {
  readonly member: RolloutCluster;
  readonly rotation?: DeliveryRotation;
  readonly lacks?: string;
  readonly isCounted?: boolean;
}

/**
 * Whether the cluster is ill with the present values. It then goes on counting with its next revision. Otherwise a
 * rollback or a push, which is how people answer a failure, would send the values that caused it to further clusters.
 */
function isIllWithValues(member: RolloutCluster, input: RotationInput): boolean {
  const { revision, rotation, state } = member;
  const isPresent = revision !== undefined && rotation?.at === input.rotatedAt.get(revision);
  const isIll = !isAvailable(member) && state !== 'silent' && rotation?.awaits !== 'Pass';
  return isPresent && isIll && isRotating(member, input);
}

/** The cluster as it stands once it has been given something new. */
function unreported(member: RolloutCluster): RolloutCluster {
  return isAway(member) ? member : { ...member, state: 'silent' };
}

/**
 * A cluster that gets another revision, or has nothing yet, gets the last values with it. One that the previous rotation
 * still holds takes the next at once, so that a fix is never blocked.
 */
function standingOf(member: RolloutCluster, input: RotationInput): Standing {
  const { rotation } = member;
  const revision = input.grants.get(member.name)?.revision;
  const at = revision === undefined ? undefined : input.rotatedAt.get(revision);
  const lacks = at !== undefined && at > (rotation?.at ?? '') ? at : undefined;
  if (revision !== member.revision && at && isIllWithValues(member, input))
    return {
      member: unreported(member),
      rotation: { at, awaits: rotation?.awaits, isCarriedOver: true },
      isCounted: true,
    };
  if (revision !== member.revision || (member.isUntouched && lacks))
    return { member, rotation: at ? { at } : undefined };
  if (!isRotating(member, input)) return { member, rotation, lacks };
  if (!lacks || isAway(member)) return { member, rotation, isCounted: true };
  // The revision that a rotation was carried over to may never get healthy, and must not hold the next value.
  const awaits = rotation?.isCarriedOver ? awaitedOf(member) : rotation?.awaits;
  return { member: unreported(member), rotation: { at: lacks, awaits }, isCounted: true };
}

/**
 * One step of a rotation. Clusters take it `maxUnavailable` at a time, in the order of the stages, and those that are
 * not proven first. One that has yet to report on its revision waits, since `awaits` depends on that report.
 */
export function nextRotation(input: RotationInput): RotationStep {
  const all = groupByStage(input).flatMap(({ members }) => members.map((member) => standingOf(member, input)));
  const rotations = new Map(all.map(({ member, rotation }) => [member.name, rotation]));
  const rotating = all.filter(({ isCounted }) => isCounted).map(({ member }) => member);
  const budget = maxUnavailableCount(all.length, input.rollout?.maxUnavailable);
  const behind: RolloutCluster[] = [];
  for (const { member, lacks } of all.toSorted(
    (a, b) => Number(isAvailable(a.member)) - Number(isAvailable(b.member)),
  )) {
    if (!lacks) continue;
    if (rotating.length < budget && !isAway(member) && member.state !== 'silent') {
      rotations.set(member.name, { at: lacks, awaits: awaitedOf(member) });
      rotating.push(unreported(member));
    } else behind.push(member);
  }
  return { rotations, wait: describeWait(rotating, behind) };
}
