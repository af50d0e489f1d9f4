import { conditionsFor } from '../../lib/api/conditions.ts';
import type { Cause, Reason } from '../../lib/api/reasons.ts';
import type { Delivery, DeliveryStatus } from '../../lib/api/types.ts';
import { digestOf } from '../../lib/base/json.ts';
import { approvalRemedy } from '../../lib/drops/approvals.ts';
import type { ChangeSet } from '../../lib/engine/change-set.ts';
import { toFindings } from '../../lib/engine/findings.ts';
import type { Target } from '../../lib/engine/pass/target.ts';
import type { Masked } from '../../lib/redact/redact.ts';
import {
  awaitingPruneApproval,
  type Conditions,
  capForStatus,
  capUnhealthy,
  deriveConditions,
  stalledBy,
  summarizeFindings,
  unknown,
} from '../../lib/status/conditions.ts';
import { deliveryConditions, stalledPrune } from '../../lib/status/delivery.ts';
import { REMOVED } from '../../lib/status/removal.ts';
import { imagesIn } from './images.ts';
import { proofStatus, settledRotation } from './proof.ts';

/** How a pass ended. */
export interface Outcome {
  readonly conditions: Conditions;
  readonly details?: Partial<DeliveryStatus>;
  /** When the next pass runs: `now` if this one ran out of time, and `later`, with backoff, if no event will ask for one. */
  readonly requeue?: 'now' | 'later';
  /** Set if the engine ran: what it did, and where. */
  readonly changeSet?: ChangeSet;
  readonly target?: Target;
}

export const SUSPENDED: Outcome = { conditions: deriveConditions(unknown('Suspended', 'it is suspended')) };

export const AWAITS_RENDERING: Outcome = {
  conditions: deriveConditions(unknown('Progressing', 'the cluster was replaced, and is being rendered for')),
};

export const ORPHANED: Outcome = {
  conditions: deriveConditions(unknown('Progressing', 'its objects are orphaned')),
  details: { removed: true },
};

/** No retry is needed: place clears `spec.awaitsTurn` when the cluster's turn comes. */
export function awaitingTurn(message: string): Outcome {
  return { conditions: deriveConditions(unknown('AwaitsTurn', message)) };
}

export function unreachable(message: string, requeue?: 'later'): Outcome {
  return { conditions: deriveConditions(unknown('ClusterUnreachable', message)), requeue };
}

/** For a pass that could not do its work, and will not until someone acts. */
export function stopped(cause: Cause, requeue?: 'later'): Outcome {
  return { conditions: stalledBy(cause), requeue };
}

/** For a pass that an error broke off. The error may quote a manifest, or a server's echo of one. */
export function brokenOff(
  reason: Extract<Reason, 'SourceError' | 'StateNotWritable' | 'InternalError' | 'ClusterUnreachable'>,
  message: Masked,
): Outcome {
  if (reason === 'ClusterUnreachable') return unreachable(message, 'later');
  if (reason !== 'SourceError') return stopped({ reason, message }, 'later');
  return { conditions: deriveConditions({ status: 'False', reason, message }), requeue: 'later' };
}

function pruneRequestOf({ heldDrop, dryRun, inventory }: ChangeSet): DeliveryStatus['pruneRequest'] {
  return heldDrop && !dryRun ? { revision: inventory.provenance.latest, drops: [heldDrop.id] } : undefined;
}

/** A hook's object that is kept against a late create needs a retry too, since no event marks the end of that wait. */
function needsRetry({ dryRun, inventory }: ChangeSet, open: readonly { readonly retry?: boolean }[]): boolean {
  return open.some(({ retry }) => retry) || (!dryRun && inventory.hooks?.lateCreates !== undefined);
}

/** A failure goes before a drop that waits for approval, since an approval would not get past it. */
function withHeldDrop({ heldDrop, dryRun, key }: ChangeSet, conditions: Conditions): Conditions {
  if (!heldDrop || dryRun || conditions.Stalled.status === 'True') return conditions;
  return awaitingPruneApproval(conditions, `the prune ${heldDrop.why}; ${approvalRemedy(key)}`);
}

/**
 * Builds the outcome of a pass that ran the engine. A removal that leaves objects behind clears `status.hasInventory`
 * first, and deletes the inventory in the next pass. Otherwise a crash in between would look like a lost inventory, and
 * the rebuild would prune the objects that we chose to keep.
 */
export function converged(changeSet: ChangeSet, { spec, status }: Delivery): Outcome {
  const isRemoval = spec.remove !== undefined;
  const { unapplied, leftovers, dependencies, dryRun } = changeSet;
  const findings = toFindings(changeSet);
  const open = [...unapplied.values(), ...leftovers.flatMap(({ notPruned }) => notPruned ?? [])];
  const isEmptied = isRemoval && open.length === 0;
  const removed = isEmptied && (leftovers.length === 0 || !status?.hasInventory);
  const isUnfinished = isEmptied !== removed || open.some(({ reason }) => reason === 'OutOfTime');
  const requeue = (isUnfinished && 'now') || (needsRetry(changeSet, open) && 'later') || undefined;
  const awaited = findings.leftovers.filter(
    ({ reason }, index) => leftovers[index]?.notPruned && reason !== 'Postponed',
  );
  const proven = changeSet.proof.is === 'proven' && !findings.duePrunes?.length;
  const details = {
    objects: findings.objects,
    failures: capForStatus(findings.failures),
    pending: capForStatus(findings.pending),
    unhealthy: capUnhealthy(findings.unhealthy),
    leftovers: capForStatus(findings.leftovers),
    additions: capForStatus(findings.additions),
    differences: capForStatus(findings.differences),
    warnings: capForStatus(findings.warnings),
    dependencies: dependencies.length > 0 ? [...dependencies] : undefined,
    ...(!dryRun && { hasInventory: !isEmptied || undefined, proven, images: imagesIn(changeSet) }),
    removed: removed || undefined,
    pruneRequest: pruneRequestOf(changeSet),
  };
  const progress = isEmptied ? REMOVED : `its removal waits for ${summarizeFindings(awaited)}`;
  const conditions = withHeldDrop(
    changeSet,
    isRemoval && findings.failures.length === 0
      ? deriveConditions(unknown('Progressing', progress), undefined, stalledPrune(findings))
      : deliveryConditions(findings),
  );
  const outcome = digestOf([conditions, details]).slice(0, 16);
  return { conditions, details: { ...details, outcome }, requeue, changeSet };
}

export function toStatus(delivery: Delivery, { conditions, details }: Outcome, now: number): DeliveryStatus {
  const { metadata, spec, status } = delivery;
  const isReady = conditions.Ready.status === 'True';
  return {
    observedGeneration: metadata.generation ?? -1,
    revision: spec.revision,
    conditions: conditionsFor(delivery, conditions, now),
    hasInventory: status?.hasInventory,
    repaired: status?.repaired,
    images: status?.images,
    appliedRevision: conditions.Applied.status === 'True' && !spec.report ? spec.revision : status?.appliedRevision,
    readyRevision: isReady ? spec.revision : status?.readyRevision,
    unreadySince: isReady ? undefined : (status?.unreadySince ?? new Date(now).toISOString()),
    ...proofStatus(delivery, conditions, details?.proven, now),
    settledRotation: settledRotation(delivery, conditions, details?.proven),
    ...details,
  };
}
