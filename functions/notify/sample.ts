import { commandFor } from '../../lib/api/commands.ts';
import type { Notification, Notifier } from '../../lib/api/notifier.ts';
import { digestOf } from '../../lib/base/json.ts';
import { matchesSelector } from '../../lib/kube/selector.ts';
import type { BundleJournal } from '../../lib/notifications/collect.ts';
import { TEST } from '../../lib/notifications/words.ts';

/** The message of `kubeferry notify test`. GitHub needs a real commit, so it gets one of a selected Bundle. */
export function sampleFor(
  { metadata, spec }: Notifier,
  test: string,
  journals: readonly BundleJournal[],
  now: number,
): Notification {
  const key = { namespace: metadata.namespace ?? '', bundle: 'sample' };
  const events = spec.github ? journals.flatMap((journal) => journal.events ?? []) : [];
  return {
    ...key,
    id: digestOf([metadata.uid, test]),
    type: TEST,
    at: new Date(now).toISOString(),
    commits: events.findLast(({ commits, labels }) => commits && matchesSelector(spec.bundleSelector ?? {}, labels))
      ?.commits,
    reason: TEST,
    message: `the Notifier ${metadata.name} works; no Bundle has changed`,
    command: commandFor('status', { ...key, bundle: '' }),
  };
}
