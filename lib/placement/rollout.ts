import type { RolloutStatus } from '../api/types.ts';
import { budgetOf, chooseInShutStages, chooseTakers, hasBudget, isUnavailable, needsRoom } from './budget.ts';
import { groupByStage, isDoneOn, type Position, positionOf } from './gates.ts';
import { isNewcomer, revisionOfStage } from './newcomers.ts';
import { type Grant, isAway, type RolloutCluster, type RolloutInput, type StageGroup } from './rollout-state.ts';
import { describeWait } from './rollout-status.ts';

export interface RolloutStep {
  /** By cluster. A cluster that no revision may go to yet has none. */
  readonly grants: ReadonlyMap<string, Grant>;
  readonly status: RolloutStatus;
}

/** A revision completes when it has passed every stage. A first delivery with no stages need only be applied. */
function completesNow({ gate }: Position, input: RolloutInput): boolean {
  const { members, rollout, before } = input;
  const isFirst = before.completedRevision === undefined && !rollout?.stages?.length;
  const isApplied = (member: RolloutCluster): boolean => member.isApplied === true && !isAway(member);
  return !gate && isDoneOn(members, input, isFirst ? isApplied : undefined);
}

function isRolledBack(revision: number | undefined, { history }: RolloutInput): boolean {
  return history.some(({ number, rolledBackTo }) => number === revision && rolledBackTo);
}

/**
 * Whether a cluster of a shut stage needs only its turn to apply the earlier revision that it was given. One that is
 * reporting does so only for a rotation, which no gate may hold up.
 */
function mayStart({ state, isReporting, lacksRotation, revision }: RolloutCluster, input: RolloutInput): boolean {
  if (isReporting && !lacksRotation) return false;
  return state === 'queued' && revision !== input.target.number && !isRolledBack(revision, input);
}

/** If the cluster's revision was rolled back: the newest completed one since the rollback's. */
function replacementFor({ revision }: RolloutCluster, { history }: RolloutInput): number | undefined {
  const to = history.find(({ number }) => number === revision)?.rolledBackTo;
  return (
    to &&
    history.findLast(({ number, hasCompleted, rolledBackTo }) => number >= to && hasCompleted && !rolledBackTo)?.number
  );
}

/**
 * An unreachable cluster is given the revision with `awaitsTurn`, so that clusters which return together still apply it
 * within the budget. One that has yet to say whether it must wait keeps `awaitsTurn`.
 */
function grantTo(member: RolloutCluster, revision: number, input: RolloutInput): [RolloutCluster, Grant] {
  const awaitsTurn = member.state === 'silent' ? member.awaitsTurn : member.state === 'unreachable' && hasBudget(input);
  return [member, { revision, awaitsTurn: awaitsTurn || undefined }];
}

/** Moves the clusters that have a revision already. */
function moveMembers(open: readonly RolloutCluster[], input: RolloutInput): Map<RolloutCluster, Grant> {
  const { number } = input.target;
  const takers = chooseTakers(
    open.filter((member) => !isNewcomer(member) || member.mayHaveTarget),
    input,
  );
  const isOpen = new Set(open);
  const dueTo = (member: RolloutCluster): number | undefined =>
    replacementFor(member, input) ?? (mayStart(member, input) ? member.revision : undefined);
  const shut = input.members.filter((member) => !isOpen.has(member) && !isNewcomer(member) && dueTo(member));
  const others = chooseInShutStages(shut, takers.filter(needsRoom).length, input);
  return new Map([
    ...takers.map((member) => grantTo(member, number, input)),
    ...others.map((member) => grantTo(member, dueTo(member) ?? number, input)),
  ]);
}

/** The revision of its stage, unless the newcomer has or had a later one. Undefined if it is to stay as it is. */
function firstRevision(member: RolloutCluster, ofStage: number | undefined, input: RolloutInput): number | undefined {
  const own = member.revision ?? member.formerRevision ?? 0;
  return own > (ofStage ?? 0) && !isRolledBack(own, input) ? member.formerRevision : ofStage;
}

/**
 * Gives each newcomer the revision of its stage, or the target if the stage is open and the budget has `room`. The
 * budget applies to a first delivery only where that changes existing objects, which apply finds out by `awaitsTurn`.
 */
function startNewcomers(
  groups: readonly StageGroup[],
  position: Position,
  room: number,
  input: RolloutInput,
): [RolloutCluster, Grant][] {
  const { target } = input;
  const awaitsTurn = hasBudget(input) || undefined;
  let left = room;
  return groups.flatMap((group) => {
    const newcomers = group.members.filter(isNewcomer);
    const ofStage = newcomers.length > 0 ? revisionOfStage(group, groups, position, input) : undefined;
    return newcomers.flatMap((member): [RolloutCluster, Grant][] => {
      const goesAhead = ofStage !== target.number && position.open.includes(group) && !isAway(member) && left-- > 0;
      if (goesAhead) return [[member, { revision: target.number }]];
      const revision = firstRevision(member, ofStage, input);
      return revision === undefined ? [] : [[member, { revision, awaitsTurn }]];
    });
  });
}

function moveClusters(
  groups: readonly StageGroup[],
  position: Position,
  input: RolloutInput,
): Map<RolloutCluster, Grant> {
  const open = position.open.flatMap(({ members }) => members);
  const moves = moveMembers(open, input);
  const used = open.filter((member) => moves.has(member) || isUnavailable(member, input)).length;
  return new Map([...moves, ...startNewcomers(groups, position, budgetOf(input) - used, input)]);
}

function statusOf(position: Position, moves: ReadonlyMap<RolloutCluster, Grant>, input: RolloutInput): RolloutStatus {
  const { target, before } = input;
  const { open, passed, gate } = position;
  const moved = (member: RolloutCluster): RolloutCluster => {
    const grant = moves.get(member);
    return grant ? { ...member, ...grant, state: isAway(member) ? member.state : 'silent' } : member;
  };
  const members = input.members.map(moved);
  const skipped = open.flatMap(({ stage, members }) =>
    stage && members.length === 0 && stage.name !== gate?.stage ? stage.name : [],
  );
  const common = {
    completedRevision: target.hasCompleted ? target.number : before.completedRevision,
    skipped: skipped.length > 0 ? skipped : undefined,
  };
  const isThere = (member: RolloutCluster): boolean =>
    isAway(member) || (member.revision === target.number && member.state !== 'queued');
  if (target.hasCompleted && members.every(isThere)) return common;
  return {
    ...common,
    ...{ stage: gate?.stage, soakUntil: gate?.soakUntil, passed: passed.length > 0 ? [...passed] : undefined },
    ...describeWait(
      position,
      open.map((group) => group.members.map(moved)),
      { ...input, members },
    ),
  };
}

/**
 * One step of the rollout's state machine. A cluster gets a revision only once that revision has passed every gate
 * before the cluster's stage, or has completed. The budget holds in both cases.
 */
export function nextStep(input: RolloutInput): RolloutStep {
  const { members, target, before } = input;
  if (members.length === 0) return { grants: new Map(), status: { completedRevision: before.completedRevision } };
  const groups = groupByStage(input);
  const position = positionOf(groups, input);
  if (!target.hasCompleted && completesNow(position, input))
    return nextStep({ ...input, target: { ...target, hasCompleted: true } });

  const moves = moveClusters(groups, position, input);
  const grants = new Map<string, Grant>();
  for (const member of members) {
    const { name, revision, awaitsTurn, isReporting } = member;
    const grant = moves.get(member) ?? (revision === undefined || isReporting ? undefined : { revision, awaitsTurn });
    if (grant) grants.set(name, grant);
  }
  return { grants, status: statusOf(position, moves, input) };
}
