// Which clusters of the open stages take the target revision now, within `maxUnavailable`.
import { isAway, isCounted, type RolloutCluster, type RolloutInput } from './rollout-state.ts';

const DEFAULT_MAX_UNAVAILABLE = '25%';

export function maxUnavailableCount(
  clusters: number,
  maxUnavailable: number | string = DEFAULT_MAX_UNAVAILABLE,
): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(1, Math.floor((Number.parseInt(maxUnavailable, 10) * clusters) / 100));
}

export function budgetOf({ members, rollout }: RolloutInput): number {
  return maxUnavailableCount(members.length, rollout?.maxUnavailable);
}

/** Whether the budget can hold any cluster back. */
export function hasBudget(input: RolloutInput): boolean {
  return budgetOf(input) < input.members.length;
}

export function isAvailable({ state }: RolloutCluster): boolean {
  return state === 'proven' || state === 'resumed' || state === 'held';
}

/** Whether giving the cluster a revision adds to the count of unavailable clusters. */
export function needsRoom(member: RolloutCluster): boolean {
  return isAvailable(member) || member.state === 'queued';
}

/** Whether the cluster counts against `maxUnavailable`: it has not proven the revision that it was given. */
export function isUnavailable(member: RolloutCluster, input: RolloutInput): boolean {
  const hasRevision = member.revision !== undefined || member.mayHaveTarget === true;
  return hasRevision && member.state !== 'queued' && !isAvailable(member) && isCounted(member, input);
}

/**
 * Chooses among `open`, which must not hold a cluster that is about to get its first revision, unless that cluster may
 * have the target already. Unavailable clusters go first. They cannot become more unavailable, but a bad revision could
 * still make them worse, so only those that had failed before the target was made take it all at once.
 */
export function chooseTakers(open: readonly RolloutCluster[], input: RolloutInput): RolloutCluster[] {
  const { number, hasCompleted } = input.target;
  const budget = budgetOf(input);
  const unavailable = open.filter((member) => isUnavailable(member, input));
  const trying = unavailable.filter(({ revision, mayHaveTarget }) => revision === number || mayHaveTarget);
  const behind = open.filter(({ revision, mayHaveTarget }) => revision !== number && !mayHaveTarget);
  const unhealthy = behind.filter(({ state }) => state === 'failed' || state === 'progressing');

  const atOnce = hasCompleted
    ? [...unhealthy, ...behind.filter(({ state }) => state === 'unreachable')]
    : unhealthy.filter(({ state, hasLapsed }) => state === 'failed' && !hasLapsed);
  const takers = new Set(atOnce);
  const take = (candidates: readonly RolloutCluster[], used: number): RolloutCluster[] => {
    const chosen = candidates.filter((member) => !takers.has(member)).slice(0, Math.max(0, budget - used));
    for (const member of chosen) takers.add(member);
    return chosen;
  };
  // A cluster that was unhealthy anyway may stay so on the target, so these wait only until the target is applied.
  const unapplied = trying.filter(({ state }) => state !== 'progressing');
  take(
    unhealthy.filter(({ hasLapsed }) => !hasLapsed),
    unapplied.length + takers.size,
  );
  // Without this limit, a revision that never gets healthy would reach every cluster on which a pod restarts.
  // A cluster that never reports counts against the budget too, so it must be able to take a fix.
  const reachable = [...takers].filter((member) => !isAway(member));
  take([...unhealthy, ...behind.filter(({ state }) => state === 'silent')], trying.length + reachable.length);
  // A first delivery that only created objects uses none of the budget, unless it failed.
  const changing = unavailable.filter(
    (member) => !member.awaitsTurn || member.state === 'failed' || member.mayHaveTarget || takers.has(member),
  );
  const admitted = take(
    open.filter(({ state }) => state === 'queued'),
    changing.length,
  );
  take(behind.filter(isAvailable), unavailable.length + admitted.length);
  return [...takers];
}

/**
 * Chooses among the clusters of shut stages that still have a rolled-back revision, so that a rollback goes on when a
 * fix is pushed before it ends, or that are queued for an earlier revision. `used` is how many available or queued
 * clusters take the target in this step.
 */
export function chooseInShutStages(
  candidates: readonly RolloutCluster[],
  used: number,
  input: RolloutInput,
): RolloutCluster[] {
  if (candidates.length === 0) return [];
  const room =
    budgetOf(input) - used - input.members.filter((member) => !isAway(member) && isUnavailable(member, input)).length;
  return [
    ...candidates.filter(({ state }) => ['failed', 'progressing', 'silent', 'unreachable'].includes(state)),
    ...candidates.filter(needsRoom).slice(0, Math.max(0, room)),
  ];
}
