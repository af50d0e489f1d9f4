import { currentCondition } from '../api/conditions.ts';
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
