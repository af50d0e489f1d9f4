import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { lastCondition } from '../api/conditions.ts';
import { NOTIFIERS, type Notifier, notifierAt, TEST_ANNOTATION } from '../api/notifier.ts';
import { formatDuration } from '../base/words.ts';
import type { KubeClient } from '../kube/client.ts';
import { ignoreCodes, isNotServed } from '../kube/errors.ts';
import type { Metadata } from '../kube/objects.ts';
import { readWatcherWarning } from './status/watcher-health.ts';

const POLL_MS = 150;

type NotifierKey = Pick<Metadata, 'namespace' | 'name'>;

async function requireNotifier(hub: KubeClient, key: NotifierKey): Promise<Notifier> {
  const notifier = await hub.get<Notifier>(notifierAt(key)).catch((error: unknown) => {
    throw isNotServed(error) ? new Error('the hub has no Notifier kind: run kubeferry install') : error;
  });
  if (!notifier) throw new Error(`there is no Notifier ${key.name} in the namespace ${key.namespace}`);
  return notifier;
}

/** Has the notify function send a sample, so that its network, its role and the Tenant's limits are what is tested. */
export async function testNotifier(
  hub: KubeClient,
  key: NotifierKey,
  timeoutMs: number,
): Promise<{ readonly error?: string }> {
  const annotate = (value: string | null): Promise<unknown> =>
    hub.mergePatch(
      notifierAt(key),
      { metadata: { annotations: { [TEST_ANNOTATION]: value } } },
      {},
      { metadataOnly: true },
    );
  const [id, deadline] = [randomUUID(), Date.now() + timeoutMs];
  await requireNotifier(hub, key);
  await annotate(id);
  for (;;) {
    const { metadata, status } = await requireNotifier(hub, key);
    const isLatest = metadata.annotations?.[TEST_ANNOTATION] === id;
    const result = status?.test?.id === id ? status.test : undefined;
    // An annotation that stayed would send a sample again from a restored backup.
    if (isLatest && (result || Date.now() >= deadline)) await annotate(null);
    if (result) return { error: result.error };
    if (!isLatest) throw new Error(`another test of ${key.name} took the place of this one`);
    if (Date.now() >= deadline) {
      const cause = (await readWatcherWarning(hub)) ?? 'see that the notify function is deployed and can reach the hub';
      throw new Error(`timed out after ${formatDuration(timeoutMs)} waiting for the sample to be sent\n${cause}`);
    }
    await sleep(POLL_MS);
  }
}

export interface NotifierHealth extends NotifierKey {
  /** Undefined if it is Ready, or has not been seen yet. */
  readonly problem?: string;
  readonly isObserved: boolean;
  readonly waiting: number;
  readonly dropped: number;
}

export async function notifierHealth(hub: KubeClient): Promise<NotifierHealth[]> {
  const notifiers = (await hub.list<Notifier>(NOTIFIERS).catch(ignoreCodes(404))) ?? [];
  return notifiers.map((notifier) => {
    const { metadata, status } = notifier;
    const ready = lastCondition(notifier, 'Ready');
    return {
      namespace: metadata.namespace,
      name: metadata.name,
      problem: ready?.status === 'False' ? ready.message : undefined,
      isObserved: status?.observedGeneration === metadata.generation,
      waiting: status?.outbox?.length ?? 0,
      dropped: status?.dropped ?? 0,
    };
  });
}
