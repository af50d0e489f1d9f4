// Which stages are open to a revision, and what keeps it from the next.
import type { BundleSpec, RolloutStatus, Stage } from '../api/types.ts';
import { durationMs } from '../base/duration.ts';
import { matchesSelector } from '../kube/selector.ts';
import {
  isCounted,
  type RolloutCluster,
  type RolloutInput,
  type RolloutRevision,
  type StageGroup,
} from './rollout-state.ts';

export type Gate = Pick<RolloutStatus, 'stage' | 'soakUntil'> & {
  readonly waitsFor: 'EmptyStage' | 'Approval' | 'Clusters' | 'Soak';
};

export interface Position {
  /** The groups whose clusters may take the revision, in order. */
  readonly open: readonly StageGroup[];
  readonly passed: readonly string[];
  /** Undefined if the revision is past every stage. */
  readonly gate?: Gate;
}

/** A cluster belongs to the first stage that matches it. */
export function stageOf(rollout: BundleSpec['rollout'], labels: Record<string, string> | undefined): Stage | undefined {
  return rollout?.stages?.find(({ clusterSelector }) => matchesSelector(clusterSelector, labels));
}

/** One group for each stage, empty ones included, and then one for the clusters in no stage. */
export function groupByStage({ members, rollout }: Pick<RolloutInput, 'members' | 'rollout'>): StageGroup[] {
  const byStage = Map.groupBy(members, ({ labels }) => stageOf(rollout, labels));
  return [...(rollout?.stages ?? []), undefined].map((stage) => ({ stage, members: byStage.get(stage) ?? [] }));
}

function hasPassed({ name }: Stage, { number, passed }: RolloutRevision, { promotions = [] }: RolloutInput): boolean {
  return passed?.includes(name) || promotions.some((one) => one.revision === number && one.passes?.includes(name));
}

function isApproved({ name, approval }: Stage, revision: number, input: RolloutInput): boolean {
  const { approvals = [], promotions = [] } = input;
  return (
    !approval ||
    approvals.some((one) => one.revision === revision && one.stage === name) ||
    promotions.some((one) => one.revision === revision && one.enters === name)
  );
}

/** What keeps a revision in a stage that it has entered. */
type ExitCheck = (stage: Stage, members: readonly RolloutCluster[]) => Gate | undefined;

/** What keeps a revision out of a stage that it has not passed, or else in it. */
function gateOf(
  stage: Stage,
  members: readonly RolloutCluster[],
  isApprovedFor: boolean,
  checkExit: ExitCheck,
): Gate | undefined {
  if (members.length === 0) return stage.optional ? undefined : { waitsFor: 'EmptyStage', stage: stage.name };
  return isApprovedFor ? checkExit(stage, members) : { waitsFor: 'Approval', stage: stage.name };
}

/**
 * Follows the stages up to the first gate that is shut. An optional stage that is skipped does not count as passed, so
 * its gates hold for a cluster that joins it later.
 */
function walk(
  groups: readonly StageGroup[],
  revision: RolloutRevision,
  input: RolloutInput,
  checkExit: ExitCheck,
): Position {
  if (revision.hasCompleted) return { open: groups, passed: [] };
  const passed = new Set(revision.passed);
  for (const [index, { stage, members }] of groups.entries()) {
    if (!stage) break;
    const isPassed = hasPassed(stage, revision, input);
    const gate = isPassed ? undefined : gateOf(stage, members, isApproved(stage, revision.number, input), checkExit);
    if (gate)
      return { open: groups.slice(0, gate.waitsFor === 'Approval' ? index : index + 1), passed: [...passed], gate };
    if (isPassed || members.length > 0) passed.add(stage.name);
  }
  return { open: groups, passed: [...passed] };
}

/** Whether `isDone` holds for at least one cluster that has the target, and for every cluster that is counted. */
export function isDoneOn(
  members: readonly RolloutCluster[],
  input: RolloutInput,
  isDone = ({ state }: RolloutCluster): boolean => state === 'proven',
): boolean {
  const hasIt = (member: RolloutCluster): boolean => member.revision === input.target.number && isDone(member);
  return members.some(hasIt) && members.every((member) => hasIt(member) || !isCounted(member, input));
}

/** How far the target has come. A soak starts once the target is proven on the stage, and again after any lapse. */
export function positionOf(groups: readonly StageGroup[], input: RolloutInput): Position {
  const { before, now } = input;
  return walk(groups, input.target, input, ({ name: stage, soak }, members) => {
    if (!isDoneOn(members, input)) return { waitsFor: 'Clusters', stage };
    const end =
      before.stage === stage && before.soakUntil ? Date.parse(before.soakUntil) : now + (soak ? durationMs(soak) : 0);
    return end > now ? { waitsFor: 'Soak', stage, soakUntil: new Date(end).toISOString() } : undefined;
  });
}

/** The groups that were open to an earlier revision when its rollout ended. */
export function groupsOpenTo(
  revision: RolloutRevision,
  groups: readonly StageGroup[],
  input: RolloutInput,
): readonly StageGroup[] {
  return walk(groups, revision, input, ({ name }) => ({ waitsFor: 'Clusters', stage: name })).open;
}
