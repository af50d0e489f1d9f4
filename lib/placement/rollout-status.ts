// Says what a rollout waits for.
import type { RolloutStatus } from '../api/types.ts';
import { listSome } from '../base/words.ts';
import { isAvailable, isUnavailable } from './budget.ts';
import { emptyStageMessage } from './empty-stages.ts';
import type { Position } from './gates.ts';
import { isAway, isCounted, type RolloutCluster, type RolloutInput } from './rollout-state.ts';

const CLUSTERS_IN_STATUS = 5;

/** The clusters of each open stage. */
type OpenGroups = readonly (readonly RolloutCluster[])[];
type Wait = Pick<RolloutStatus, 'waitsFor' | 'message' | 'clusters'>;

function waitFor(waitsFor: Wait['waitsFor'], members: readonly RolloutCluster[], say: (names: string) => string): Wait {
  const names = members.map(({ name }) => name);
  return { waitsFor, message: say(listSome(names, CLUSTERS_IN_STATUS)), clusters: names.slice(0, CLUSTERS_IN_STATUS) };
}

function waitForAway(away: readonly RolloutCluster[]): Wait {
  const suspended = away.filter(({ state }) => state === 'suspended');
  if (suspended.length > 0) return waitFor('Suspended', suspended, (names) => `waiting for ${names} to be resumed`);
  if (away.length > 0) return waitFor('Clusters', away, (names) => `waiting for ${names} to be reachable`);
  return { waitsFor: 'Clusters', message: 'waiting for a cluster on which it is proven' };
}

function waitForClusters(groups: OpenGroups, isInStage: boolean, input: RolloutInput): Wait {
  const open = groups.flat();
  const { number } = input.target;
  const busy = open.filter((member) => isUnavailable(member, input));
  const trying = busy.filter(({ revision, mayHaveTarget }) => revision === number || mayHaveTarget);
  const isStuck = trying.length > 0 && trying.every((member) => member.state === 'failed' || isAway(member));
  if (isStuck && trying.every(({ state, mayHaveTarget }) => state === 'suspended' || mayHaveTarget))
    return waitForAway(trying);
  const isBehind = (member: RolloutCluster): boolean =>
    (member.revision !== number || member.state === 'queued') && isCounted(member, input);
  if (isStuck && input.members.some(isBehind))
    return waitFor('Halted', trying, (names) => `halted: revision ${number} is not available on ${names}`);
  const unproven = open.filter((member) => isAvailable(member) && member.state !== 'proven');
  const awaited = [trying, busy, unproven].find((some) => some.length > 0);
  if (awaited) return waitFor('Clusters', awaited, (names) => `waiting for ${names}`);
  return waitForAway((isInStage ? (groups.at(-1) ?? []) : open).filter(isAway));
}

/** Both `open` and `input.members` must be as this step leaves them. */
export function describeWait(position: Position, open: OpenGroups, input: RolloutInput): Wait {
  const { waitsFor, stage = '', soakUntil } = position.gate ?? {};
  switch (waitsFor) {
    case 'EmptyStage':
      return { waitsFor, message: emptyStageMessage(stage, `revision ${input.target.number}`, input.count) };
    case 'Approval':
      return { waitsFor, message: `stage ${stage} waits for approval of revision ${input.target.number}` };
    case 'Soak':
      return { waitsFor, message: `stage ${stage} soaks until ${soakUntil}` };
    default:
      return waitForClusters(open, position.gate !== undefined, input);
  }
}
