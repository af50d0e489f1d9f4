// Which revision a cluster starts with: the one that its stage has by then.
import { groupsOpenTo, type Position } from './gates.ts';
import {
  isAway,
  type RolloutCluster,
  type RolloutInput,
  type RolloutRevision,
  type StageGroup,
} from './rollout-state.ts';

/** A cluster that nothing has been written to is a newcomer for as long as no pass can start on it. */
export function isNewcomer(member: RolloutCluster): boolean {
  return member.revision === undefined || (member.isUntouched === true && isAway(member));
}

function holdersOf(revision: number, { members }: StageGroup): RolloutCluster[] {
  return members.filter((member) => member.revision === revision && !isNewcomer(member));
}

function hasFailedOn(holders: readonly RolloutCluster[]): boolean {
  return holders.some(({ state }) => state === 'failed');
}

/** The newest revision before the target that completed, or that reached this stage and has not failed there. */
function earlierRevision(group: StageGroup, groups: readonly StageGroup[], input: RolloutInput): number | undefined {
  const isInStage = (revision: RolloutRevision): boolean => {
    const holders = holdersOf(revision.number, group);
    return holders.length > 0 && !hasFailedOn(holders) && groupsOpenTo(revision, groups, input).includes(group);
  };
  return input.history.findLast(
    (revision) =>
      revision.number < input.target.number && !revision.rolledBackTo && (revision.hasCompleted || isInStage(revision)),
  )?.number;
}

/** Whether the stage has the target: it has failed on none of its clusters, and is proven on one or reported on by all. */
function hasTarget(group: StageGroup, { target }: RolloutInput): boolean {
  const holders = holdersOf(target.number, group);
  const peers = group.members.filter((member) => !isNewcomer(member) && !isAway(member));
  const isEverywhere =
    peers.length > 0 && peers.every((peer) => peer.revision === target.number && peer.state !== 'silent');
  return !hasFailedOn(holders) && (isEverywhere || holders.some(({ state }) => state === 'proven'));
}

/** The revision for a newcomer to the group. Undefined if no revision has passed the gates before its stage. */
export function revisionOfStage(
  group: StageGroup,
  groups: readonly StageGroup[],
  { open, passed }: Position,
  input: RolloutInput,
): number | undefined {
  const { number, hasCompleted } = input.target;
  if (!open.includes(group)) return earlierRevision(group, groups, input);
  if (hasCompleted || passed.includes(group.stage?.name ?? '') || hasTarget(group, input)) return number;
  return earlierRevision(group, groups, input) ?? number;
}
