import { conditionsFor } from '../../lib/api/conditions.ts';
import type { Delivery, DeliveryStatus } from '../../lib/api/types.ts';
import { digestOf } from '../../lib/base/json.ts';
import type { Convergence } from '../../lib/engine/converge.ts';
import { findingsOf } from '../../lib/engine/findings.ts';
import {
  type Cause,
  type Conditions,
  capForStatus,
  capUnhealthy,
  deriveConditions,
  stalledBy,
  summarizeFindings,
  unknown,
} from '../../lib/status/conditions.ts';
import { deliveryConditions } from '../../lib/status/delivery.ts';

/** How a pass ended. */
export interface Outcome {
  readonly conditions: Conditions;
  readonly details?: Partial<DeliveryStatus>;
  /** `now`: it ran out of time. `later`: only time will help. */
  readonly again?: 'now' | 'later';
  readonly convergence?: Convergence;
}

export const SUSPENDED: Outcome = { conditions: deriveConditions(unknown('Suspended', 'it is suspended')) };

export const ORPHANED: Outcome = {
  conditions: deriveConditions(unknown('Progressing', 'its objects are orphaned')),
  details: { removed: true },
};

export function unreachable(message: string, again?: 'later'): Outcome {
  return { conditions: deriveConditions(unknown('ClusterUnreachable', message)), again };
}

/** The pass touched nothing, and will not until someone acts. */
export function stopped(cause: Cause): Outcome {
  return { conditions: stalledBy(cause) };
}

export function sourceError(message: string): Outcome {
  return { conditions: deriveConditions({ status: 'False', reason: 'SourceError', message }), again: 'later' };
}

/** The inventory goes only once status no longer counts on it: else it would be rebuilt, and what it had left be pruned. */
export function converged(convergence: Convergence, { spec, status }: Delivery): Outcome {
  const isRemoval = spec.remove !== undefined;
  const { holds, leftovers, rendering, dependencies, pass } = convergence;
  const findings = findingsOf(convergence);
  const open = [...holds.values(), ...leftovers].flatMap(({ hold }) => hold ?? []);
  const isEmptied = isRemoval && open.length === 0;
  const removed = isEmptied && (leftovers.length === 0 || !status?.hasInventory);
  const isUnfinished = isEmptied !== removed || open.some(({ reason }) => reason === 'OutOfTime');
  const again = (isUnfinished && 'now') || (open.some(({ retry }) => retry) && 'later') || undefined;
  const staying = findings.leftovers.filter(
    (_, index) => leftovers[index]?.hold && leftovers[index].reason !== 'Postponed',
  );
  const removing = deriveConditions(
    unknown('Progressing', isEmptied ? 'it has been removed' : `its removal waits for ${summarizeFindings(staying)}`),
  );
  const details = {
    objects: findings.objects,
    failures: capForStatus(findings.failures),
    pending: capForStatus(findings.pending),
    unhealthy: capUnhealthy(findings.unhealthy),
    leftovers: capForStatus(findings.leftovers),
    differences: capForStatus(findings.differences),
    warnings: capForStatus(rendering.warnings),
    dependencies: dependencies.length > 0 ? [...dependencies] : undefined,
    ...(!pass.dryRun && { hasInventory: !isEmptied || undefined }),
    removed: removed || undefined,
  };
  const verdicts = isRemoval && findings.failures.length === 0 ? removing : deliveryConditions(findings);
  return {
    conditions: verdicts,
    details: { ...details, outcome: digestOf([verdicts, details]).slice(0, 16) },
    again,
    convergence,
  };
}

export function statusOf(delivery: Delivery, { conditions: verdicts, details }: Outcome, now: number): DeliveryStatus {
  const { metadata, spec, status } = delivery;
  const isReady = verdicts.Ready.status === 'True';
  return {
    observedGeneration: metadata.generation ?? -1,
    revision: spec.revision,
    conditions: conditionsFor(delivery, verdicts, now),
    hasInventory: status?.hasInventory,
    readyRevision: isReady ? spec.revision : status?.readyRevision,
    unreadySince: isReady ? undefined : (status?.unreadySince ?? new Date(now).toISOString()),
    ...details,
  };
}
