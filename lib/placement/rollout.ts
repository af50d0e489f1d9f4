import type { Approval, BundleSpec, RolloutStatus, Stage } from '../api/types.ts';
import { durationMs } from '../base/duration.ts';
import { matchesSelector } from '../kube/selector.ts';

const DEFAULT_MAX_UNAVAILABLE = '25%';

/** One selected cluster, as a rollout sees it. */
export interface RolloutCluster {
  readonly name: string;
  readonly labels?: Record<string, string>;
  /** The revision that it has been given. Undefined for a cluster that joins now. */
  readonly revision?: number;
  /** What its Delivery last reported about that revision. `silent` means that it has reported nothing yet. */
  readonly state: 'available' | 'progressing' | 'failed' | 'silent' | 'unreachable' | 'suspended';
  /** Set if it joined (`joined`), or stopped being Ready (`lapsed`), only after the new revision was made. */
  readonly since?: 'joined' | 'lapsed';
}

export interface RolloutInput {
  readonly members: readonly RolloutCluster[];
  readonly revision: number;
  readonly rollout?: BundleSpec['rollout'];
  readonly approvals?: readonly Approval[];
  readonly isRollback: boolean;
  /** `passed`, `stage` and `soakUntil` must be about `revision`. */
  readonly before: RolloutStatus;
  readonly now: number;
}

export interface RolloutStep {
  /** The revision that each member is to have. */
  readonly revisions: ReadonlyMap<string, number>;
  readonly status: RolloutStatus;
}

interface StageGroup {
  /** Undefined for the clusters in no stage. */
  readonly stage?: Stage;
  readonly members: readonly RolloutCluster[];
}

export function maxUnavailableCount(
  clusters: number,
  maxUnavailable: number | string = DEFAULT_MAX_UNAVAILABLE,
): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(1, Math.floor((Number.parseInt(maxUnavailable, 10) * clusters) / 100));
}

function groupByStage({ members, rollout }: RolloutInput): StageGroup[] {
  const stages = rollout?.stages ?? [];
  const byStage = Map.groupBy(members, ({ labels }) =>
    stages.find(({ clusterSelector }) => matchesSelector(clusterSelector, labels)),
  );
  return [...stages, undefined].flatMap((stage) => {
    const own = byStage.get(stage);
    return own ? [{ stage, members: own }] : [];
  });
}

function awaitsApproval({ stage }: StageGroup, { approvals = [], revision, isRollback }: RolloutInput): boolean {
  if (!stage?.approval || isRollback) return false;
  return !approvals.some((approval) => approval.stage === stage.name && approval.revision === revision);
}

/**
 * Whether the rollout waits for the cluster and counts it against `maxUnavailable`. Suspended and unreachable clusters
 * are skipped, except one that became unreachable after taking the revision, since the revision may be the cause.
 */
function isCounted({ state, revision: given }: RolloutCluster, revision: number): boolean {
  return state !== 'suspended' && (state !== 'unreachable' || given === revision);
}

function isDone(member: RolloutCluster, revision: number): boolean {
  return !isCounted(member, revision) || (member.revision === revision && member.state === 'available');
}

/** When the group's soak ends, if that is still to come. */
function soakEnd(
  { stage, members }: StageGroup,
  { before, now, isRollback, revision }: RolloutInput,
): number | undefined {
  if (!stage?.soak || isRollback || !members.some((member) => isCounted(member, revision))) return undefined;
  const end =
    before.stage === stage.name && before.soakUntil ? Date.parse(before.soakUntil) : now + durationMs(stage.soak);
  return end > now ? end : undefined;
}

type RolloutPosition = Pick<RolloutStatus, 'waitsFor' | 'stage' | 'soakUntil' | 'passed'> & {
  readonly open: readonly RolloutCluster[];
};

/** What keeps the revision in a stage that it has not passed yet. */
function stageGate(
  group: StageGroup,
  input: RolloutInput,
): Pick<RolloutPosition, 'waitsFor' | 'soakUntil'> | undefined {
  if (awaitsApproval(group, input)) return { waitsFor: 'Approval' };
  if (!group.members.every((member) => isDone(member, input.revision))) return { waitsFor: 'Clusters' };
  const end = soakEnd(group, input);
  return end ? { waitsFor: 'Soak', soakUntil: new Date(end).toISOString() } : undefined;
}

/** How far the revision has come, and the members of the stages that are open to it. */
function rolloutPosition(groups: readonly StageGroup[], input: RolloutInput): RolloutPosition {
  const passed: string[] = [];
  const open: RolloutCluster[] = [];
  for (const group of groups) {
    const stage = group.stage?.name;
    const gate = stage && input.before.passed?.includes(stage) ? undefined : stageGate(group, input);
    if (gate?.waitsFor !== 'Approval') open.push(...group.members);
    if (gate) return { open, passed, stage, ...gate };
    if (stage) passed.push(stage);
  }
  const isProven = open.some((member) => member.revision === input.revision && member.state === 'available');
  const isComplete = isProven && open.every((member) => isDone(member, input.revision));
  return { open, passed, waitsFor: isComplete ? undefined : 'Clusters' };
}

function listNames(members: readonly RolloutCluster[]): string {
  const shown = members.slice(0, 5).map(({ name }) => name);
  return shown.join(', ') + (members.length > shown.length ? ` and ${members.length - shown.length} more` : '');
}

function rolloutStatus(position: RolloutPosition, input: RolloutInput, busy: readonly RolloutCluster[]): RolloutStatus {
  const { waitsFor, stage, soakUntil, passed } = position;
  const { revision, before, members } = input;
  const status = { completedRevision: before.completedRevision, waitsFor, stage, soakUntil, passed };
  if (waitsFor === 'Approval')
    return { ...status, message: `stage ${stage} waits for approval of revision ${revision}` };
  if (waitsFor === 'Soak') return { ...status, message: `stage ${stage} soaks until ${soakUntil}` };
  const failed = busy.filter(
    (member) => member.revision === revision && ['failed', 'unreachable'].includes(member.state),
  );
  const isStuck = failed.length > 0 && failed.length === busy.length;
  if (isStuck && members.some((member) => isCounted(member, revision) && member.revision !== revision)) {
    return {
      ...status,
      waitsFor: 'Halted',
      message: `halted: revision ${revision} is not available on ${listNames(failed)}`,
    };
  }
  return { ...status, message: `waiting for ${busy.length > 0 ? listNames(busy) : 'a cluster that can take it'}` };
}

/**
 * Chooses the unavailable clusters that take the revision. One that was unavailable before the revision was made takes
 * it at once, whatever the soak or the budget, since it may be the fix. One that became unavailable later waits its
 * turn. Otherwise a halted revision would reach every cluster on which a pod restarts.
 */
function unavailableToUpdate(
  unavailable: readonly RolloutCluster[],
  open: ReadonlySet<RolloutCluster>,
  budget: number,
  input: RolloutInput,
): RolloutCluster[] {
  const { revision, members, isRollback } = input;
  const takesAtOnce = (member: RolloutCluster): boolean =>
    member.revision === revision || (member.state !== 'silent' && (isRollback || !member.since));
  const first = unavailable.filter(takesAtOnce);
  const late = unavailable.filter((member) => !takesAtOnce(member) && member.state !== 'silent' && open.has(member));
  // Where every other cluster has the revision and none has failed on it, a newcomer has nothing better to wait for.
  const isEverywhere = members.every(
    (member) => member.since === 'joined' || (member.revision === revision && member.state !== 'failed'),
  );
  return [...first, ...(isEverywhere ? late : late.slice(0, Math.max(0, budget - first.length)))];
}

/** Chooses which clusters take the revision next. */
export function nextStep(input: RolloutInput): RolloutStep {
  const { members, revision, before } = input;
  const completed = before.completedRevision;
  const finish = (): RolloutStep => ({
    revisions: new Map(
      members.map((member) => [member.name, (member.state === 'suspended' && member.revision) || revision]),
    ),
    status: { completedRevision: members.length > 0 ? revision : completed },
  });
  const isFirst = completed === undefined && members.every((member) => (member.revision ?? revision) === revision);
  if (isFirst || completed === revision) return finish();

  const groups = groupByStage(input);
  const position = rolloutPosition(groups, input);
  if (!position.waitsFor) return finish();

  const gate = groups.findIndex((group) => awaitsApproval(group, input));
  const approved = groups.slice(0, gate < 0 ? undefined : gate).flatMap((group) => group.members);
  const unavailable = approved.filter((member) => isCounted(member, revision) && member.state !== 'available');
  const budget = maxUnavailableCount(members.length, input.rollout?.maxUnavailable);
  const waiting = position.open.filter((member) => member.state === 'available' && member.revision !== revision);
  const next = waiting.slice(0, Math.max(0, budget - unavailable.length));
  const taking = new Set([...unavailableToUpdate(unavailable, new Set(position.open), budget, input), ...next]);
  const nextRevision = (member: RolloutCluster): number =>
    taking.has(member) ? revision : (member.revision ?? completed ?? revision);
  return {
    revisions: new Map(members.map((member) => [member.name, nextRevision(member)])),
    status: rolloutStatus(position, input, [...unavailable, ...next]),
  };
}
