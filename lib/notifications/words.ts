import { ADMIN_NAMESPACE, bundleId } from '../api/names.ts';
import type { EventType, Notification } from '../api/notifier.ts';

export const TEST = 'Test';

const HEADLINES: Readonly<Record<string, string>> = {
  Failed: 'failed',
  Halted: 'is halted',
  Approval: 'waits for approval',
  Completed: 'has completed',
  DriftRepaired: 'had drift, which was repaired',
  Unreachable: 'cannot reach a cluster',
  Recovered: 'has recovered',
  [TEST]: 'is a test of this Notifier',
} satisfies Record<EventType | typeof TEST, string>;

export function shownName(notification: Notification): string {
  return notification.namespace === ADMIN_NAMESPACE ? notification.bundle : bundleId(notification);
}

/** Such as `web revision 7 (commit 3f2a91c) failed`. */
export function headlineOf(notification: Notification): string {
  const { type, revision, commits } = notification;
  const commit = commits && `(commit ${commits.map(({ sha }) => sha.slice(0, 7)).join(', ')})`;
  return [shownName(notification), revision && `revision ${revision}`, commit, HEADLINES[type] ?? type]
    .filter(Boolean)
    .join(' ');
}

/** What programs get: a CloudEvent's `data`, and an EventBridge event's `detail`. */
export function dataOf(notification: Notification): object {
  const { type, at, ...rest } = notification;
  return { ...rest, event: type, time: at, commit: rest.commits?.[0]?.sha, summary: headlineOf(notification) };
}
