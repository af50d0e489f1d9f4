import type { ConditionState } from '../api/conditions.ts';
import { LIMITS } from '../api/names.ts';
import type { Cause, Reason } from '../api/reasons.ts';
import type { Finding } from '../api/types.ts';
import { nameOf } from '../kube/objects.ts';

export interface Conditions {
  readonly Applied: ConditionState;
  readonly Available: ConditionState;
  readonly Ready: ConditionState;
  readonly Stalled: ConditionState;
}

export function unknown(reason: Reason, message: string): ConditionState {
  return { status: 'Unknown', reason, message };
}

/** The first finding in full, and how many follow. */
export function summarizeFindings([first, ...rest]: readonly Finding[]): string {
  return first ? `${nameOf(first)}: ${first.message}${rest.length > 0 ? ` (and ${rest.length} more)` : ''}` : '';
}

export function capForStatus<T>(items: readonly T[]): T[] | undefined {
  return items.length > 0 ? items.slice(0, LIMITS.listedInStatus) : undefined;
}

/** The degraded come first. */
export function capUnhealthy(findings: readonly Finding[]): Finding[] | undefined {
  const isMild = ({ reason }: Finding): number => Number(reason !== 'Degraded');
  return capForStatus(findings.toSorted((a, b) => isMild(a) - isMild(b)).slice(0, LIMITS.unhealthyInStatus));
}

/**
 * Completes the four conditions. `unhealthy` names the objects that are known to be unhealthy; without it, the objects
 * are available once all are applied. `stall` is a cause that will not pass unless someone acts. `pruning` names
 * a prune that is due, until which nothing is Ready.
 */
export function deriveConditions(
  Applied: ConditionState,
  unhealthy?: Cause,
  stall?: Cause,
  pruning?: string,
): Conditions {
  const isApplied = Applied.status === 'True';
  const healthy: ConditionState = { status: 'True', reason: 'Available', message: 'every object is healthy' };
  const undecided = isApplied ? healthy : unknown(Applied.reason, 'not everything is applied');
  const Available: ConditionState = unhealthy ? { ...unhealthy, status: 'False' } : undecided;
  const ready: ConditionState = pruning
    ? unknown('Pruning', pruning)
    : { status: 'True', reason: 'Ready', message: 'applied and healthy' };
  const Ready = [Applied, Available].find(({ status }) => status === 'False') ?? (isApplied ? ready : Applied);
  const cause = Applied.status === 'False' ? Applied : stall;
  const Stalled: ConditionState = cause
    ? { reason: cause.reason, message: cause.message, status: 'True' }
    : { status: 'False', reason: 'NotStalled', message: '' };
  return { Applied, Available, Ready, Stalled };
}

/** For a pass that could not do its work, and will not until someone acts. */
export function stalledBy(cause: Cause): Conditions {
  return deriveConditions(unknown('Pending', cause.message), undefined, cause);
}

/** For a large drop that waits for approval. Until then the Bundle is neither Applied nor Ready. */
export function awaitingPruneApproval(conditions: Conditions, message: string): Conditions {
  const { Applied, Ready } = conditions;
  const waiting = unknown('PruneNeedsApproval', message);
  return {
    ...conditions,
    Applied: Applied.status === 'True' ? waiting : Applied,
    Ready: Applied.status === 'True' && Ready.status !== 'False' ? waiting : Ready,
    Stalled: { ...waiting, status: 'True' },
  };
}
