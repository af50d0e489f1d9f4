import type { Cause, Reason } from '../../api/reasons.ts';
import type { Metadata } from '../../kube/objects.ts';

/** Why a manifest has not been applied, or an unwanted object has not been pruned. */
export interface NotApplied extends Cause {
  readonly state: 'Pending' | 'Failed';
  /** No watch event will announce that the cause has passed, so the pass schedules a retry. */
  readonly retry?: boolean;
  /** A recreate deleted the object, the create was refused, and the old object has been put back. */
  readonly wasPutBack?: boolean;
}

export function pending(reason: Reason, message: string, { retry }: Pick<NotApplied, 'retry'> = {}): NotApplied {
  return { state: 'Pending', reason, message, retry };
}

export function failed(reason: Reason, message: string): NotApplied {
  return { state: 'Failed', reason, message, retry: true };
}

export function retrying(message: string): NotApplied {
  return pending('Retrying', message, { retry: true });
}

export const OUT_OF_TIME = pending('OutOfTime', 'the next pass goes on from here');

export function waitForDeletion({ finalizers = [] }: Metadata): NotApplied {
  const cause = finalizers.length > 0 ? `the finalizer ${finalizers.join(', ')}` : 'its grace period to end';
  return pending('Terminating', `it is being deleted, and waits for ${cause}`, { retry: true });
}
