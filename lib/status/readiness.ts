import { currentCondition, lastCondition } from '../api/conditions.ts';
import type { Bundle, Delivery } from '../api/types.ts';

/** `failed`: something could not be applied. `stalled`: nothing failed to apply, but someone must act. */
export type Readiness = 'ready' | 'failed' | 'stalled' | 'progressing';

/**
 * Reduces the conditions of a Bundle or a Delivery to one word. Conditions about an older generation count as absent,
 * unless the caller passes `lastCondition` as `read`.
 */
export function readinessOf(object: Bundle | Delivery, read = currentCondition): Readiness {
  if (read(object, 'Ready')?.status === 'True') return 'ready';
  if (read(object, 'Applied')?.status === 'False') return 'failed';
  return read(object, 'Stalled')?.status === 'True' ? 'stalled' : 'progressing';
}

/** Whether the last pass found `status.revision` proven. 0.1.0 wrote no `status.proven`, so there Ready stands in. */
export function isProven(delivery: Pick<Delivery, 'metadata' | 'status'>): boolean {
  return delivery.status?.proven ?? lastCondition(delivery, 'Ready')?.status === 'True';
}

/** Whether the Delivery's revision was proven at the last pass that was not suspended. */
export function wasProven(delivery: Delivery): boolean {
  const { spec, status } = delivery;
  if (spec.report || !status) return false;
  if (lastCondition(delivery, 'Applied')?.reason !== 'Suspended')
    return status.revision === spec.revision && isProven(delivery);
  // A status that 0.1.0 wrote has neither `provenRevision` nor `unprovenSince`.
  return (status.provenRevision ?? (status.unprovenSince ? undefined : status.readyRevision)) === spec.revision;
}
