// place keeps a Bundle's last changes of state in the status that it writes anyway. Notifiers read them from there.

import { commandFor } from '../api/commands.ts';
import { lastCondition, truncateMessage } from '../api/conditions.ts';
import type { BundleEvent, Journal, OpenState } from '../api/notifier.ts';
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle, BundleStatus } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import { nextCommand } from '../status/next-command.ts';
import { type Change, type FleetView, outageChanges, repairChanges } from './fleet-changes.ts';
import { commitsOf, hasRecovered, PRUNE_KEY, type State, statesOf } from './states.ts';

export const JOURNAL_LENGTH = 16;
const LONGEST_MESSAGE = 500;
const CLUSTERS_LISTED = 10;
const COMMITS_LISTED = 4;

export interface JournalUpdate {
  /** With its status from before the update. */
  readonly bundle: Bundle;
  readonly status: BundleStatus;
  /** Undefined if the pass broke off before it had read the clusters. */
  readonly fleet?: FleetView;
  /** When the revision first completed. */
  readonly completedAt?: string;
  /** What the revision was made from. */
  readonly provenance?: Parameters<typeof commitsOf>[1];
  readonly now: number;
}

const isTrouble = ({ type }: OpenState): boolean => type === 'Failed' || type === 'Halted';
const isSame = (a: OpenState, b: OpenState): boolean =>
  a.type === b.type && a.key === b.key && a.revision === b.revision;

function toOpen({ type, key, revision, clusters }: State): OpenState {
  return { type, key, revision, clusters: clusters?.slice(0, CLUSTERS_LISTED) };
}

/** A Bundle that was restored from YAML completes a revision that it had completed in its earlier life. */
function isRestoredCompletion({ type }: State, { bundle, completedAt = '' }: JournalUpdate): boolean {
  const isEarlier = Date.parse(completedAt) < Date.parse(bundle.metadata.creationTimestamp ?? '');
  return type === 'Completed' && isEarlier && !bundle.status?.journal?.events;
}

function stateChanges(
  after: Bundle,
  before: readonly OpenState[],
  update: JournalUpdate,
): { open: OpenState[]; changes: Change[] } {
  const states = statesOf(after);
  const begun = states.filter((state) => !before.some((open) => isSame(open, state)));
  const troubles = before.filter(isTrouble);
  const { fleet, status } = update;
  const isOver = troubles.length > 0 && fleet && !states.some(isTrouble) && hasRecovered(after, troubles, fleet.away);
  const lasts = (open: OpenState): boolean => {
    if (open.revision !== status.revision) return isTrouble(open) && !isOver && !begun.some(isTrouble);
    if (open.key === PRUNE_KEY) return status.pruneRequest !== undefined || states.some((one) => isSame(open, one));
    return !(isOver && isTrouble(open));
  };
  const open = [...before.filter(lasts), ...begun.map(toOpen)].slice(-JOURNAL_LENGTH);
  const hasFailed = open.some(({ type, key }) => type === 'Failed' && key === 'delivery');
  const message = status.rollout?.message ?? lastCondition(after, 'Applied')?.message ?? '';
  const changes: Change[] = [
    ...(isOver
      ? [{ type: 'Recovered', reason: status.rollout?.waitsFor ? 'Progressing' : 'Ready', message } as const]
      : []),
    ...begun
      .filter((state) => !isRestoredCompletion(state, update))
      .map(({ type, reason, message, clusters }): Change => {
        const follows = reason === 'RolloutHalted' && hasFailed ? 'Failed' : undefined;
        return { type, reason, message, clusters, follows };
      }),
  ];
  return { open, changes };
}

function commandAfter({ type, reason }: Change, bundle: Bundle): string | undefined {
  const key = keyOfBundle(bundle);
  if (reason === 'PruneNeedsApproval') return commandFor('approve', key, '--prune');
  if (type === 'Approval') return nextCommand(bundle)?.command;
  if (type === 'Unreachable') return 'kubeferry doctor';
  if (type !== 'Failed' && type !== 'Halted') return undefined;
  const next = reason === 'SourceError' ? undefined : nextCommand(bundle)?.command;
  // With nothing to roll back to, the next command is `promote`, which would spread a failure to the other clusters.
  const spreadsFailure = reason !== 'EmptyStage' && next?.startsWith('kubeferry promote');
  return next && !spreadsFailure ? next : commandFor('status', key);
}

function append(
  events: readonly BundleEvent[],
  changes: readonly Change[],
  bundle: Bundle,
  { now, provenance }: JournalUpdate,
): BundleEvent[] {
  // A Notifier's cursor is a time, so times must rise even if this function's clock is behind the last one's.
  const first = Math.max(now, Date.parse(events.at(-1)?.at ?? '') + 1 || 0);
  const added = changes.map((change, index) => ({
    ...change,
    at: new Date(first + index).toISOString(),
    revision: bundle.status?.revision,
    commits: commitsOf(bundle, provenance)?.slice(0, COMMITS_LISTED),
    message: truncateMessage(change.message, LONGEST_MESSAGE),
    clusters: change.clusters?.length ? change.clusters.slice(0, CLUSTERS_LISTED) : undefined,
    command: commandAfter(change, bundle),
    labels: bundle.metadata.labels,
  }));
  return [...events, ...added].slice(-JOURNAL_LENGTH);
}

/**
 * The journal for a new status. Without a journal, as after an upgrade or under an older CRD, the states of the old
 * status count as recorded, so that nothing old becomes news and a Bundle at rest is not written.
 */
export function updateJournal(update: JournalUpdate): Journal | undefined {
  const { bundle, status, fleet, now } = update;
  const after = { ...bundle, status };
  const journal = bundle.status?.journal;
  const before = journal ? (journal.open ?? []) : statesOf(bundle).map(toOpen);
  const [outages, others] = [true, false].map((wanted) =>
    before.filter(({ type }) => (type === 'Unreachable') === wanted),
  );
  const states = stateChanges(after, others ?? [], update);
  const isOldOutage = !journal && bundle.status?.clusters?.unreachable === status.clusters?.unreachable;
  const reach = fleet && !isOldOutage ? outageChanges(outages ?? [], fleet, now) : { open: outages ?? [], changes: [] };
  const drift = repairChanges(journal, fleet?.repairs ?? new Map(), now);
  const changes = [...reach.changes, ...drift.changes, ...states.changes];
  if (!journal && changes.length === 0 && toJson(states.open) === toJson(statesOf(after).map(toOpen))) return undefined;
  const open = [...reach.open, ...states.open];
  const events = append(journal?.events ?? [], changes, after, update);
  return { events: events.length > 0 ? events : undefined, open, repairs: drift.repairs };
}
