// Which events of the Bundles' journals are news to a Notifier. The watcher and notify both ask.

import { ADMIN_NAMESPACE, type BundleKey, bundleId } from '../api/names.ts';
import type { BundleEvent, EventType, Notification, Notifier, NotifierStatus } from '../api/notifier.ts';
import { digestOf, toJson } from '../base/json.ts';
import { matchesSelector } from '../kube/selector.ts';
import { isReported } from './receivers/kinds.ts';

/** The outbox is part of one object on the hub, which etcd holds to 1.5 MiB. */
export const OUTBOX = { messages: 1000, bytes: 512 * 1024 } as const;
/** Far longer than lies between an event's time and the write that makes it visible. Older cursors are forgotten. */
const SETTLED_MS = 3_600_000;
const SHARED_KEPT = 200;

type Filter = NonNullable<NotifierStatus['filter']>;

export interface BundleJournal {
  readonly key: BundleKey;
  readonly resourceVersion?: string;
  readonly events?: readonly BundleEvent[];
}

export function covers({ metadata }: Notifier, namespace: string): boolean {
  return metadata.namespace === ADMIN_NAMESPACE || metadata.namespace === namespace;
}

export function wants({ events }: Filter, type: EventType): boolean {
  return events?.includes(type) ?? true;
}

function matches(filter: Filter, { type, follows, labels }: BundleEvent): boolean {
  const isToldAlready = follows !== undefined && wants(filter, follows);
  return wants(filter, type) && !isToldAlready && matchesSelector(filter.bundleSelector ?? {}, labels);
}

function filterOf({ spec: { events, bundleSelector } }: Notifier): Filter {
  return { events, bundleSelector };
}

function hasNewFilter(notifier: Notifier): boolean {
  return toJson(notifier.status?.filter) !== toJson(filterOf(notifier));
}

/** From when the Notifier's present filter applies, in epoch milliseconds. */
export function newsSince(notifier: Notifier): number {
  const { metadata, status } = notifier;
  if (status?.since && !hasNewFilter(notifier)) return Date.parse(status.since);
  const edits =
    metadata.generation === 1 ? [] : (metadata.managedFields ?? []).filter(({ subresource }) => !subresource);
  return Math.max(
    ...[metadata.creationTimestamp, ...edits.map(({ time }) => time)].map((time) => Date.parse(time ?? '') || 0),
  );
}

/** The hub stamps objects to the second. Within the second of a new filter, resourceVersions tell what came first. */
function earliestFor(notifier: Notifier, { resourceVersion }: BundleJournal): number {
  const isOlder = hasNewFilter(notifier) && Number(resourceVersion) < Number(notifier.metadata.resourceVersion);
  return newsSince(notifier) + (isOlder ? 1000 : 0);
}

/** An event from before an edit of the filter is news only if the earlier filter took it too. */
export function newsIn(notifier: Notifier, journal: BundleJournal): BundleEvent[] {
  const { key, events = [] } = journal;
  if (events.length === 0 || !covers(notifier, key.namespace)) return [];
  const { cursors, filter, since = '' } = notifier.status ?? {};
  const [cursor, earliest] = [cursors?.[bundleId(key)] ?? '', earliestFor(notifier, journal)];
  const isNew = (event: BundleEvent): boolean =>
    Date.parse(event.at) >= earliest || (filter !== undefined && event.at >= since && matches(filter, event));
  return events.filter((event) => event.at > cursor && matches(notifier.spec, event) && isNew(event));
}

function toNotification(key: BundleKey, { labels, follows, sharedAs, ...event }: BundleEvent): Notification {
  return { ...event, ...key, id: digestOf([key, event.at, event.type]) };
}

/** Keeps the newest, which tell how things stand. */
function withinLimits(outbox: readonly Notification[]): Notification[] {
  let bytes = 0;
  const newest = outbox.slice(-OUTBOX.messages);
  const tooOld = newest.findLastIndex((notification) => {
    bytes += Buffer.byteLength(toJson(notification));
    return bytes > OUTBOX.bytes;
  });
  return newest.slice(tooOld + 1);
}

/** Each cursor moves past the news, and past what is too old to be news. One before `since` is not needed. */
function cursorsAfter(notifier: Notifier, journals: readonly BundleJournal[], since: string): Record<string, string> {
  const cursors = new Map(Object.entries(notifier.status?.cursors ?? {}));
  for (const journal of journals) {
    const [id, earliest] = [bundleId(journal.key), earliestFor(notifier, journal)];
    const passed = [newsIn(notifier, journal).at(-1), journal.events?.findLast(({ at }) => Date.parse(at) < earliest)];
    cursors.set(id, [cursors.get(id), ...passed.map((event) => event?.at)].filter(Boolean).sort().at(-1) ?? '');
  }
  return Object.fromEntries(cursors.entries().filter(([, at]) => at >= since));
}

/** The outbox may have been filled for another kind of receiver. */
function withoutUnreported({ spec, status = { observedGeneration: -1 } }: Notifier): NotifierStatus {
  const outbox = status.outbox?.filter((notification) => isReported(spec, notification));
  return { ...status, outbox: outbox?.length ? outbox : undefined };
}

/** Copies the news into the outbox and moves the cursors past it. Without news or a new filter, status stays as it is. */
export function collect(notifier: Notifier, journals: readonly BundleJournal[], now: number): NotifierStatus {
  const status = withoutUnreported(notifier);
  const news = journals
    .flatMap((journal) => newsIn(notifier, journal).map((event) => ({ key: journal.key, event })))
    .sort((a, b) => Date.parse(a.event.at) - Date.parse(b.event.at));
  if (news.length === 0 && !hasNewFilter(notifier)) return status;

  const shared = new Set(status.shared);
  const outbox = [...(status.outbox ?? [])];
  for (const { key, event } of news) {
    const notification = toNotification(key, event);
    if (!shared.has(event.sharedAs ?? '') && isReported(notifier.spec, notification)) outbox.push(notification);
    if (event.sharedAs) shared.add(event.sharedAs);
  }
  const since = new Date(Math.max(newsSince(notifier), now - SETTLED_MS)).toISOString();
  const kept = withinLimits(outbox);
  return {
    ...status,
    since,
    filter: filterOf(notifier),
    cursors: cursorsAfter(notifier, journals, since),
    shared: shared.size > 0 ? [...shared].slice(-SHARED_KEPT) : undefined,
    outbox: kept.length > 0 ? kept : undefined,
    dropped: (status.dropped ?? 0) + outbox.length - kept.length || undefined,
  };
}
