import { type ConditionState, conditionsFor, lastCondition } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { type Notifier, type NotifierStatus, notifierAt, pendingTest } from '../../lib/api/notifier.ts';
import { BUNDLES, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Retry } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { type BundleJournal, collect } from '../../lib/notifications/collect.ts';
import { notifyMessage } from '../../lib/notifications/message.ts';
import { openReceiver } from '../../lib/notifications/receivers/open.ts';
import type { Send } from '../../lib/notifications/receivers/receiver.ts';
import { areSuperseded, continueNow, ensureRetry, isOverdue, unsentRetry } from '../../lib/queue/retry-chain.ts';
import type { Work } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { failing, type Progress, READY, sendOutbox, trySend } from './outbox.ts';
import { sampleFor } from './sample.ts';

const WRITE_TRIES = 5;
const UNTRIED: ConditionState = { ...READY, message: 'nothing has been sent to this receiver yet' };

async function readJournals(hub: KubeClient, { metadata: { namespace } }: Notifier): Promise<BundleJournal[]> {
  const journals: BundleJournal[] = [];
  const scope = { ...BUNDLES, namespace: namespace === ADMIN_NAMESPACE ? undefined : namespace };
  for await (const { items } of hub.pages<Bundle>(scope, { pageSize: 200 })) {
    for (const bundle of items) {
      const { resourceVersion } = bundle.metadata;
      journals.push({ key: keyOfBundle(bundle), resourceVersion, events: bundle.status?.journal?.events });
    }
  }
  return journals;
}

/**
 * Writes over whatever status there is, since only a pass writes it and the queue runs one at a time. If an overdue pass
 * does overwrite a later one, cursors and outbox go back together, which repeats messages and loses none.
 */
async function save(hub: KubeClient, { metadata }: Notifier, status: NotifierStatus): Promise<boolean> {
  for (let tries = 0; tries < WRITE_TRIES; tries++) {
    const live = await hub.get<Notifier>(notifierAt(metadata)).catch(ignoreCodes(404));
    if (!live || live.metadata.uid !== metadata.uid) return false;
    if (await hub.writeStatus(notifierAt(metadata), live, status)) return true;
  }
  throw new Error(`the hub keeps refusing the status of the Notifier ${metadata.name} as a conflict`);
}

/** While a retry is planned, more news does not bring the next try forward. */
function isDue({ retry, notBefore = '' }: NotifierStatus, { messages }: Work, now: number): boolean {
  if (now < Date.parse(notBefore)) return false;
  return !retry || isOverdue(retry, now) || messages.some(({ token }) => token === retry.token);
}

function planRetry({ queues, now }: Services, { metadata }: Notifier, work: Work, status: NotifierStatus): Promise<Retry> {
  const messages = [notifyMessage(metadata, 'retry'), ...work.messages] as const;
  const notBefore = Date.parse(status.notBefore ?? '');
  const request = { messages, chain: status.retry, now: now(), at: notBefore > now() ? notBefore : undefined };
  // What was sent is recorded even if the queue is down. The watcher replaces a retry that is overdue.
  return ensureRetry(queues, request).catch(() => unsentRetry(status.retry, now()));
}

/** Sends a sample if one is asked for, and then the outbox if it is due. A sample that gets through makes it due. */
async function deliver(
  { now }: Services,
  work: Work,
  { notifier, journals, send }: { readonly notifier: Notifier; readonly journals: readonly BundleJournal[]; readonly send: Send },
  status: NotifierStatus,
): Promise<Progress> {
  const id = pendingTest(notifier);
  if (!id) return isDue(status, work, now()) ? sendOutbox(send, status, now) : { status, isBlocked: true };
  const error = await trySend(send, sampleFor(notifier, id, journals, now()));
  const tested = { ...status, test: { id, error: error?.message } };
  if (error) return { status: tested, ready: failing(error), isBlocked: true };
  return { ready: READY, ...(await sendOutbox(send, { ...tested, notBefore: undefined }, now)) };
}

/** One pass over one Notifier: collect the news, store it, send what is due, and record the result. */
export async function runPass(services: Services, work: Work): Promise<void> {
  const { now } = services;
  const hub = services.clusters.hub.client;
  const { namespace, bundle: name } = work.messages[0];
  const notifier = await hub.get<Notifier>(notifierAt({ namespace, name })).catch(ignoreCodes(404));
  if (!notifier || areSuperseded(work.messages, notifier.status?.retry)) return;

  const test = pendingTest(notifier);
  const isRetry = isObserved(notifier) && !test && work.messages.every(({ reason }) => reason === 'retry');
  const [journals, receiver] = await Promise.all([isRetry ? undefined : readJournals(hub, notifier), openReceiver(hub, notifier, now)]);
  const collected = (journals && collect(notifier, journals, now())) ?? notifier.status ?? { observedGeneration: -1 };
  // Storing first means that a hub which takes no writes cannot make every redelivery send the same news again.
  const hasNews = toJson(collected.outbox) !== toJson(notifier.status?.outbox);
  if (hasNews && !(await save(hub, notifier, collected))) return;

  const { reads, send, fault } = receiver;
  const isReconfigured = !isObserved(notifier) || toJson(reads) !== toJson(collected.reads ?? []);
  const start = isReconfigured ? { ...collected, retry: undefined, notBefore: undefined, refusals: undefined } : collected;
  const progress: Progress = send
    ? await deliver(services, work, { notifier, journals: journals ?? [], send }, start)
    : { status: { ...start, ...(test && { test: { id: test, error: fault.message } }) }, ready: { ...fault, status: 'False' } };

  const before = lastCondition(notifier, 'Ready');
  const Ready = progress.ready ?? (isReconfigured ? undefined : before) ?? UNTRIED;
  const hasMore = send !== undefined && progress.status.outbox !== undefined;
  const status: NotifierStatus = {
    ...progress.status,
    observedGeneration: notifier.metadata.generation ?? -1,
    conditions: conditionsFor(notifier, { Ready }, now()),
    reads: reads.length > 0 ? reads : undefined,
    retry: hasMore && progress.isBlocked ? await planRetry(services, notifier, work, progress.status) : undefined,
  };
  if (toJson(status) !== toJson(hasNews ? collected : notifier.status) && !(await save(hub, notifier, status))) return;
  if (Ready.status === 'False' && Ready.message !== before?.message)
    services.telemetry({ type: 'error', namespace, message: `notify: the Notifier ${name}: ${Ready.message}` });
  if (hasMore && !progress.isBlocked) await continueNow(services.queues, 'notify', notifyMessage(notifier.metadata, 'continue'));
}
