import { type ConditionState, conditionsFor, lastCondition } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { type Notifier, type NotifierStatus, notifierAt, pendingTest } from '../../lib/api/notifier.ts';
import { BUNDLES, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Retry } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { type BundleJournal, collect } from '../../lib/notifications/collect.ts';
import { hasUnplannedMessages, notifyMessage } from '../../lib/notifications/message.ts';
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

export interface NotifyServices extends Pick<Services, 'queues' | 'telemetry' | 'now'> {
  readonly hub: KubeClient;
}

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

function planRetry(
  { queues, now }: NotifyServices,
  { metadata }: Notifier,
  work: Work,
  status: NotifierStatus,
): Promise<Retry> {
  const messages = [notifyMessage(metadata, 'retry'), ...work.messages] as const;
  const notBefore = Date.parse(status.notBefore ?? '');
  const request = { messages, chain: status.retry, now: now(), at: notBefore > now() ? notBefore : undefined };
  // What was sent is recorded even if the queue is down. The watcher replaces a retry that is overdue.
  return ensureRetry(queues, request).catch(() => unsentRetry(status.retry, now()));
}

/** Sends a sample if one is asked for, and then the outbox if it is due. A sample that gets through makes it due. */
async function deliver(
  { now }: NotifyServices,
  work: Work,
  {
    notifier,
    journals,
    send,
  }: { readonly notifier: Notifier; readonly journals: readonly BundleJournal[]; readonly send: Send },
  status: NotifierStatus,
): Promise<Progress> {
  const id = pendingTest(notifier);
  if (!id) return isDue(status, work, now()) ? sendOutbox(send, status, now) : { status, isBlocked: true };
  const error = await trySend(send, sampleFor(notifier, id, journals, now()));
  const tested = { ...status, test: { id, error: error?.message } };
  if (error) return { status: tested, ready: failing(error), isBlocked: true };
  return { ready: READY, ...(await sendOutbox(send, { ...tested, notBefore: undefined }, now)) };
}

/** Sends what is due, and gives the status that results. A change of the Notifier, its Secret or its Tenant ends any wait. */
async function attempt(
  services: NotifyServices,
  work: Work,
  notifier: Notifier,
  journals: readonly BundleJournal[],
): Promise<NotifierStatus> {
  const { hub, now } = services;
  const { reads, send, fault } = await openReceiver(hub, notifier, now);
  const isReconfigured = !isObserved(notifier) || toJson(reads) !== toJson(notifier.status?.reads ?? []);
  const start: NotifierStatus = {
    ...notifier.status,
    ...(isReconfigured && { retry: undefined, notBefore: undefined, refusals: undefined }),
    observedGeneration: notifier.metadata.generation ?? -1,
    reads: reads.length > 0 ? reads : undefined,
  };
  if (!send) {
    const id = pendingTest(notifier);
    const conditions = conditionsFor(notifier, { Ready: { ...fault, status: 'False' } }, now());
    return { ...start, ...(id && { test: { id, error: fault.message } }), conditions, retry: undefined };
  }
  const { status, ready, isBlocked } = await deliver(services, work, { notifier, journals, send }, start);
  const Ready = ready ?? (isReconfigured ? undefined : lastCondition(notifier, 'Ready')) ?? UNTRIED;
  const retry = status.outbox && isBlocked ? await planRetry(services, notifier, work, status) : undefined;
  return { ...status, conditions: conditionsFor(notifier, { Ready }, now()), retry };
}

/** One pass over one Notifier: collect the news, store it, send what is due, and record the result. */
export async function runPass(services: NotifyServices, work: Work): Promise<void> {
  const { hub, now } = services;
  const { namespace, bundle: name } = work.messages[0];
  const read = await hub.get<Notifier>(notifierAt({ namespace, name })).catch(ignoreCodes(404));
  if (!read || areSuperseded(work.messages, read.status?.retry)) return;

  const isRetry = isObserved(read) && !pendingTest(read) && work.messages.every(({ reason }) => reason === 'retry');
  const journals = isRetry ? [] : await readJournals(hub, read);
  const collected = collect(read, journals, now());
  // Storing first means that a hub which takes no writes cannot make every redelivery send the same news again.
  if (toJson(collected) !== toJson(read.status) && !(await save(hub, read, collected))) return;

  const status = await attempt(services, work, { ...read, status: collected }, journals);
  if (toJson(status) !== toJson(collected) && !(await save(hub, read, status))) return;
  const ready = lastCondition({ ...read, status }, 'Ready');
  if (ready?.status === 'False' && ready.message !== lastCondition(read, 'Ready')?.message)
    services.telemetry({ type: 'error', namespace, message: `notify: the Notifier ${name}: ${ready.message}` });
  if (hasUnplannedMessages({ ...read, status }))
    await continueNow(services.queues, 'notify', notifyMessage(read.metadata, 'continue'));
}
