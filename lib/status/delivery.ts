import { type ConditionState, currentCondition, isConditionTrue, lastCondition } from '../api/conditions.ts';
import { type Cause, hasTrait } from '../api/reasons.ts';
import type { BundleDependency, Delivery, Finding } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import { pluralize } from '../base/words.ts';
import type { Masked } from '../redact/redact.ts';
import { type Conditions, deriveConditions, summarizeFindings, unknown } from './conditions.ts';

export interface MaskedFinding extends Finding {
  readonly message: Masked;
}

export interface Findings {
  readonly objects: number;
  readonly warnings: readonly Masked[];
  readonly failures: readonly MaskedFinding[];
  readonly pending: readonly MaskedFinding[];
  readonly unhealthy: readonly MaskedFinding[];
  readonly leftovers: readonly MaskedFinding[];
  /** The leftovers that are still to be deleted. */
  readonly duePrunes?: readonly MaskedFinding[];
  readonly additions: readonly MaskedFinding[];
  readonly differences: readonly MaskedFinding[];
}

/** Rule 5: True when everything is applied, False when some manifest failed, otherwise Unknown. */
function appliedCondition({ objects, failures, pending, differences }: Findings): ConditionState {
  if (failures.length > 0) return { status: 'False', reason: 'ManifestsFailed', message: summarizeFindings(failures) };
  if (pending.length > 0) {
    return unknown(
      pending.every(({ reason }) => hasTrait(reason, 'transient')) ? 'Progressing' : 'Pending',
      summarizeFindings(pending),
    );
  }
  if (differences.length > 0)
    return unknown('Pending', `Report mode: ${pluralize(differences.length, 'object')} would change`);
  return { status: 'True', reason: 'Applied', message: `${pluralize(objects, 'object')} applied` };
}

export function stalledPrune({ duePrunes = [] }: Findings): Cause | undefined {
  const stalled = duePrunes.filter(({ reason }) => hasTrait(reason, 'stallsPrune'));
  return stalled[0] && { reason: stalled[0].reason, message: summarizeFindings(stalled) };
}

export function deliveryConditions(findings: Findings): Conditions {
  const degraded = findings.unhealthy.filter(({ reason }) => reason === 'Degraded' || reason === 'Obstructed');
  const worst = degraded.length > 0 ? degraded : findings.unhealthy;
  const cycle = findings.pending.filter(({ reason }) => reason === 'DependencyCycle');
  const [unhealthy, stall] = [worst, cycle.length > 0 ? cycle.slice(0, 1) : degraded].map(
    (some) => some[0] && { reason: some[0].reason, message: summarizeFindings(some) },
  );
  const pruning = findings.duePrunes?.length ? summarizeFindings(findings.duePrunes) : undefined;
  return deriveConditions(appliedCondition(findings), unhealthy, stall ?? stalledPrune(findings), pruning);
}

export function isObserved({
  metadata,
  status,
}: Pick<Delivery, 'metadata'> & { status?: { observedGeneration: number } }): boolean {
  return status?.observedGeneration === metadata.generation;
}

export function dependencyStateOf(delivery: Delivery | undefined): BundleDependency['state'] {
  if (!delivery) return 'Unmet';
  if (isConditionTrue(delivery, 'Ready') && !delivery.spec.remove) return 'Met';
  if (currentCondition(delivery, 'Stalled')?.reason === 'DependencyCycle') return 'Cycle';
  // These conditions say nothing of the objects on the cluster, and `Unmet` could get a dependent's objects withdrawn.
  if (delivery.spec.report || !isTracked(delivery)) return 'Unknown';
  const ready = currentCondition(delivery, 'Ready');
  const isWaiting = delivery.status?.pending?.some(
    ({ reason }) => !hasTrait(reason, 'transient') && reason !== 'DependencyUnknown' && reason !== 'Paused',
  );
  return ready?.status === 'False' || (ready?.reason === 'Pending' && isWaiting) ? 'Unmet' : 'Unknown';
}

/** Whether the last pass compared the target with its inventory, so that any difference between them has arisen since. */
export function isTracked(delivery: Delivery): boolean {
  const reasons = [lastCondition(delivery, 'Applied')?.reason, lastCondition(delivery, 'Stalled')?.reason];
  return (
    isObserved(delivery) && !delivery.status?.removed && !reasons.some((reason) => hasTrait(reason, 'stopsTracking'))
  );
}

/** A digest of the parts of a Delivery's status that the Bundle's status is made from. */
export function statusDigestOf({ status }: Delivery): string {
  return digestOf({ observedGeneration: -1, ...status, retry: undefined, dependencies: undefined }).slice(0, 16);
}
