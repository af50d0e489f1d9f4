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

/** The group's clusters that show what their stage has. */
function peersIn({ members }: StageGroup): RolloutCluster[] {
  return members.filter((member) => !isNewcomer(member) && !isAway(member));
}

function isEverywhere(revision: number, group: StageGroup): boolean {
  const peers = peersIn(group);
  return peers.length > 0 && peers.every((peer) => peer.revision === revision && peer.state !== 'silent');
}

/** A revision may have completed before the stage was added. The clusters in no stage come after every stage. */
function hasReached({ number, passed = [] }: RolloutRevision, group: StageGroup, { rollout }: RolloutInput): boolean {
  const stages = group.stage ? [group.stage] : (rollout?.stages ?? []).filter(({ optional }) => !optional);
  return holdersOf(number, group).length > 0 || stages.every(({ name }) => passed.includes(name));
}

/** The newest revision before the target that completed, or that reached this stage and has not failed there. */
function earlierRevision(
  group: StageGroup,
  groups: readonly StageGroup[],
  input: RolloutInput,
): RolloutRevision | undefined {
  const isInStage = (revision: RolloutRevision): boolean => {
    const holders = holdersOf(revision.number, group);
    return holders.length > 0 && !hasFailedOn(holders) && groupsOpenTo(revision, groups, input).includes(group);
  };
  return input.history.findLast(
    (revision) =>
      revision.number < input.target.number && !revision.rolledBackTo && (revision.hasCompleted || isInStage(revision)),
  );
}

/** The revision that 0.1.0 has applied on the whole stage, whatever its gates say now. */
function ungatedRevision(group: StageGroup, { history }: RolloutInput): number | undefined {
  if (!peersIn(group).every(({ isApplied }) => isApplied)) return undefined;
  return history.find(
    ({ number, isUngated, rolledBackTo }) => isUngated && !rolledBackTo && isEverywhere(number, group),
  )?.number;
}

/** Whether the stage has the target: it has failed on none of its clusters, and is proven on one or reported on by all. */
function hasTarget(group: StageGroup, { target }: RolloutInput): boolean {
  const holders = holdersOf(target.number, group);
  return (
    !hasFailedOn(holders) && (isEverywhere(target.number, group) || holders.some(({ state }) => state === 'proven'))
  );
}

/** The revision for a newcomer to the group. Undefined if no revision has passed the gates before its stage. */
export function revisionOfStage(
  group: StageGroup,
  groups: readonly StageGroup[],
  { open, passed }: Position,
  input: RolloutInput,
): number | undefined {
  const { number, hasCompleted } = input.target;
  const isOpen = open.includes(group);
  if (isOpen && (hasCompleted || passed.includes(group.stage?.name ?? '') || hasTarget(group, input))) return number;
  const earlier = earlierRevision(group, groups, input);
  const ungated = ungatedRevision(group, input);
  if (ungated && ungated > (earlier?.number ?? 0)) return ungated;
  if (earlier && hasReached(earlier, group, input)) return earlier.number;
  if (!isOpen) return undefined;
  // Where no approval is at stake, a revision that completed elsewhere is better than one that has failed in this stage.
  return earlier && !group.stage?.approval && hasFailedOn(holdersOf(number, group)) ? earlier.number : number;
}
