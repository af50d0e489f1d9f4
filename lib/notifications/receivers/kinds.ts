import type { Notification, NotifierSpec } from '../../api/notifier.ts';

/** GitHub's state for each event that says something of a commit. */
const COMMIT_STATES: Readonly<Record<string, 'failure' | 'pending' | 'success' | undefined>> = {
  Failed: 'failure',
  Halted: 'failure',
  Approval: 'pending',
  Completed: 'success',
  Test: 'success',
};

export function commitStateOf({ type, reason }: Notification): string | undefined {
  // A revision may recover in the middle of its rollout.
  if (type === 'Recovered') return { Ready: 'success', Progressing: 'pending' }[reason];
  return COMMIT_STATES[type];
}

/** Whether the Notifier's kind of receiver has a place for the message. */
export function isReported({ github }: NotifierSpec, notification: Notification): boolean {
  return !github || (notification.commits !== undefined && commitStateOf(notification) !== undefined);
}
