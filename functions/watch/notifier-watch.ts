import type { DeliveryKey } from '../../lib/api/names.ts';
import { NOTIFIERS, type Notifier, pendingTest } from '../../lib/api/notifier.ts';
import { hasCode } from '../../lib/kube/errors.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { type ObjectVersion, objectVersion } from '../../lib/kube/object-version.ts';
import { type BundleJournal, covers, newsIn, newsSince, wants } from '../../lib/notifications/collect.ts';
import { hasUnplannedMessages, notifyMessage } from '../../lib/notifications/message.ts';
import type { MessageReason } from '../../lib/queue/message.ts';
import { isOverdue } from '../../lib/queue/retry-chain.ts';
import { readVersion } from '../../lib/sources/reads.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { WatchContext } from './context.ts';
import { WatchSet } from './watch-set.ts';

/** A pass lists the Bundles, so a burst of events shares one. */
const NEWS_WINDOW_MS = 250;

/** Every shard knows the Notifiers. Shard 0, which has the Bundles' journals, tells notify when one needs a pass. */
export class NotifierWatch {
  readonly #context: WatchContext;
  #journals?: () => readonly BundleJournal[];
  readonly #notifiers: Informer<Notifier, Notifier>;
  /** When each Notifier appeared, if that was during this run. */
  readonly #appearedAt = new Map<string, number>();
  readonly #reads: WatchSet<ObjectVersion>;

  constructor(context: WatchContext) {
    this.#context = context;
    const { services, signal, silenceMs, onListenerError } = context;
    const { client } = services.clusters.hub;
    // Until `install` has run, the kind is not served or not allowed. Deliveries do not wait for that.
    const onError = (error: unknown): void => {
      if (!hasCode(error, 403, 404)) context.logError('Notifiers on the hub', error);
    };
    const checkReads = (ids: ReadonlySet<string>): void => {
      for (const id of ids) this.#checkReads(this.#notifiers.get(id), '');
    };
    this.#reads = new WatchSet(client, context, {
      summarize: objectVersion,
      onChange: (_, ids) => checkReads(ids),
      onSync: checkReads,
      onError: (_, __, error) => onError(error),
    });
    this.#notifiers = new Informer<Notifier, Notifier>(client, NOTIFIERS, {
      signal,
      silenceMs,
      onListenerError,
      onError,
      summarize: (notifier) => notifier,
      onSync: (isFirst) => isFirst && this.sweep(`start ${services.now()}`),
      onChange: (now, before, id) => this.#onNotifier(now, before, id),
    });
  }

  /** Called on shard 0, before anything has been listed. */
  follow(journals: () => readonly BundleJournal[]): void {
    this.#journals = journals;
  }

  onJournal(journal: BundleJournal): void {
    for (const notifier of this.#notifiers.values()) {
      const last = newsIn(notifier, journal).at(-1);
      if (last)
        this.#send(notifier, 'status', `${journal.key.namespace} ${journal.key.bundle} ${last.at}`, NEWS_WINDOW_MS);
    }
  }

  /** From when repairs in the namespace are of interest, in epoch milliseconds. Infinite if no Notifier reports them. */
  repairsWantedSince({ namespace }: DeliveryKey): number {
    const interested = this.#notifiers
      .values()
      .filter((one) => covers(one, namespace) && wants(one.spec, 'DriftRepaired'));
    // A creationTimestamp is cut to the second, in which a repair may have come first.
    const createdBy = ({ metadata }: Notifier): number =>
      Math.min(
        Date.parse(metadata.creationTimestamp ?? '') + 1000,
        this.#appearedAt.get(namespacedName(metadata)) ?? Number.POSITIVE_INFINITY,
      );
    return Math.min(...interested.map((one) => Math.max(newsSince(one), createdBy(one))));
  }

  /** Enqueues each Notifier whose status is behind its spec, its Secret or the journals. */
  sweep(event: string): void {
    if (!this.#journals || this.#notifiers.size === 0) return void this.#reads.stopIdle(this.#context.services.now());
    const [journals, now] = [this.#journals(), this.#context.services.now()];
    for (const notifier of this.#notifiers.values()) {
      this.#reads.setWatches(namespacedName(notifier.metadata), notifier.status?.reads ?? []);
      const isBehind =
        !isObserved(notifier) ||
        pendingTest(notifier) ||
        hasUnplannedMessages(notifier) ||
        isOverdue(notifier.status?.retry, now);
      if (isBehind || journals.some((journal) => newsIn(notifier, journal).length > 0))
        this.#send(notifier, 'sweep', event);
      else this.#checkReads(notifier, event);
    }
    this.#reads.stopIdle(now);
  }

  #onNotifier(now: Notifier | undefined, before: Notifier | undefined, id: string): void {
    if (!now) this.#appearedAt.delete(id);
    else if (!before) this.#appearedAt.set(id, this.#context.services.now());
    if (!this.#journals) return;
    this.#reads.setWatches(id, now?.status?.reads ?? []);
    if (!now) return;
    const request = (one?: Notifier): string =>
      `${one?.metadata.uid} ${one?.metadata.generation} ${one && pendingTest(one)}`;
    if ((!isObserved(now) || pendingTest(now)) && request(now) !== request(before))
      this.#send(now, 'spec', request(now));
    else this.#checkReads(now, '');
  }

  #checkReads(notifier: Notifier | undefined, event: string): void {
    for (const read of notifier?.status?.reads ?? []) {
      const informer = this.#reads.informer(read);
      const version = informer && readVersion(read, informer.values());
      if (notifier && version && version !== read.version)
        this.#send(notifier, 'source', `${read.version} ${version} ${event}`);
    }
  }

  #send({ metadata }: Notifier, reason: MessageReason, event: string, window = 0): void {
    this.#context.send('notify', notifyMessage(metadata, reason), `${metadata.uid} ${event}`, window);
  }
}
