import { currentCondition } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE, type BundleKey } from '../../lib/api/names.ts';
import { TENANTS } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { namespacedName } from '../../lib/kube/informer.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import { pullMessage } from '../../lib/origins/message.ts';
import { originsOf, pullRequestOf, secretNamesOf, upstreamId } from '../../lib/origins/origin.ts';
import type { MessageReason } from '../../lib/queue/message.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { WatchContext } from './context.ts';
import type { HubView } from './hub-view.ts';
import type { WatchSpec } from './watch-set.ts';

/** A run of the watcher may start this long after the last one ended, and then owes the polls that fell due between. */
const HAND_OVER_MS = 10 * 60_000;
const SHORTEST_LIFE_MS = 10_000;
const LONGEST_TIMER_MS = 3_600_000;
/** Bundles that are applied together share a poll. */
const SPEC_WINDOW_MS = 50;

interface UpstreamUse {
  readonly upstream: string;
  readonly intervalMs: number;
  readonly secrets: readonly string[];
  /** Its status does not say that it has been pulled, or has failed. */
  readonly isAwaited: boolean;
  /** The Bundle has a SourceError, which another pull may end. */
  readonly hasFailed: boolean;
}

/** What the watcher keeps of a Bundle that has origins. */
export interface PullSummary {
  readonly key: BundleKey;
  readonly version: string;
  readonly request: string;
  readonly uses: readonly UpstreamUse[];
}

export function summarizePulls(key: BundleKey, bundle: Bundle): PullSummary | undefined {
  const { metadata, spec, status } = bundle;
  const uses = originsOf(spec).map(({ origin, intervalMs }, index) => ({
    upstream: upstreamId(origin),
    intervalMs,
    secrets: secretNamesOf(origin),
    isAwaited: !isObserved(bundle) || (status?.origins?.[index]?.state ?? 'Pulling') === 'Pulling',
    hasFailed:
      status?.origins?.[index]?.state === 'Failed' || currentCondition(bundle, 'Applied')?.reason === 'SourceError',
  }));
  if (uses.length === 0 || metadata.deletionTimestamp) return undefined;
  return { key, version: `${metadata.uid} ${metadata.resourceVersion}`, request: pullRequestOf(bundle), uses };
}

interface Upstream {
  readonly namespace: string;
  readonly id: string;
  /** By Bundle. */
  readonly uses: Map<string, readonly UpstreamUse[]>;
  /** The versions of its Secrets and its Tenant, by name, as last seen. */
  readonly seen: Map<string, string>;
  timer?: NodeJS.Timeout;
}

const userOf = ({ namespace, id }: Pick<Upstream, 'namespace' | 'id'>): string => `pull ${namespace}/${id}`;
const usesOf = ({ uses }: Upstream): UpstreamUse[] => [...uses.values()].flat();

/** The Secrets and the Tenant that decide what an upstream may fetch. */
function watchedBy(upstream: Upstream): (readonly [WatchSpec, string])[] {
  const { namespace } = upstream;
  const secrets = [...new Set(usesOf(upstream).flatMap((use) => use.secrets))];
  return [
    ...secrets.map((name) => [{ ...SECRETS, namespace }, name] as const),
    ...(namespace === ADMIN_NAMESPACE ? [] : [[TENANTS, namespace] as const]),
  ];
}

/** Polls fall due by the clock, at an offset that spreads the upstreams, so two overlapping watchers name the same poll. */
export function pollPeriod(id: string, intervalMs: number, now: number): { start: number; end: number } {
  const length = Math.round(intervalMs);
  const start = now - ((now + Number.parseInt(id.slice(0, 8), 16)) % length);
  return { start, end: start + length };
}

/** Tells pull when to look at an upstream. Only shard 0 has one. */
export class PullWatch {
  readonly #context: WatchContext;
  readonly #hub: HubView;
  readonly #upstreams = new Map<string, Upstream>();

  constructor(context: WatchContext, hub: HubView) {
    this.#context = context;
    this.#hub = hub;
    context.signal.addEventListener('abort', () => this.#upstreams.forEach(({ timer }) => void clearTimeout(timer)));
  }

  /** Takes in the Bundles that were listed as the run began. */
  start(bundles: readonly PullSummary[]): void {
    const now = this.#context.services.now();
    for (const upstream of new Set(bundles.flatMap((bundle) => this.#index(bundle, undefined)))) {
      this.#arrange(upstream);
      if (now - this.#period(upstream, now).start < HAND_OVER_MS) this.#poll(upstream, now);
    }
  }

  onBundle(now: PullSummary | undefined, before: PullSummary | undefined): void {
    const changed = now ?? before;
    if (!changed) return;
    const waiting = (summary?: PullSummary): boolean => summary?.uses.some(({ isAwaited }) => isAwaited) ?? false;
    const isNewRequest = now?.request !== before?.request;
    for (const upstream of this.#index(now, before)) {
      if (isNewRequest) this.#arrange(upstream);
      // A pass for an upstream that the Bundle has left deletes what was stored for it.
      if (isNewRequest || (waiting(now) && !waiting(before)))
        this.#send(upstream, 'spec', `${changed.version} ${!now}`, SPEC_WINDOW_MS);
    }
  }

  onObject(users: Iterable<string>, name?: string): void {
    for (const upstream of [...users].flatMap((user) => this.#upstreams.get(user) ?? [])) {
      const concerned = watchedBy(upstream).filter(([, watched]) => watched === (name ?? watched));
      for (const [spec, watched] of concerned) {
        const informer = this.#hub.objects.informer(spec);
        if (!informer) continue;
        const id = `${spec.plural}/${watched}`;
        const version = informer.get(namespacedName({ namespace: spec.namespace, name: watched }))?.version ?? 'gone';
        const last = upstream.seen.get(id);
        upstream.seen.set(id, version);
        // A change before the first list shows as a failure or is seen by the next poll.
        const isChange = name !== undefined || (last !== undefined && last !== version);
        if (isChange) this.#send(upstream, 'source', `${id} ${version} ${last}`);
      }
    }
  }

  /** Makes up for lost messages, and tries what has failed once a minute, however long its interval. */
  sweep(event: string): void {
    for (const upstream of this.#upstreams.values()) {
      const uses = usesOf(upstream);
      const isSeldomPolled = uses.every(({ intervalMs }) => intervalMs > 60_000);
      if (uses.some(({ hasFailed }) => hasFailed) && isSeldomPolled) this.#send(upstream, 'sweep', event);
      else if (uses.some(({ isAwaited }) => isAwaited)) this.#send(upstream, 'spec', event);
    }
  }

  /** Returns the upstreams that the Bundle uses or has used. */
  #index(now: PullSummary | undefined, before: PullSummary | undefined): Upstream[] {
    const { namespace = '', bundle = '' } = (now ?? before)?.key ?? {};
    const ids = new Set([now, before].flatMap((summary) => summary?.uses.map(({ upstream }) => upstream) ?? []));
    return [...ids].map((id) => {
      const empty: Upstream = { namespace, id, uses: new Map(), seen: new Map() };
      const upstream = this.#upstreams.getOrInsert(userOf(empty), empty);
      const uses = now?.uses.filter((use) => use.upstream === id) ?? [];
      if (uses.length > 0) upstream.uses.set(bundle, uses);
      else upstream.uses.delete(bundle);
      return upstream;
    });
  }

  #arrange(upstream: Upstream): void {
    const isUsed = upstream.uses.size > 0;
    this.#hub.objects.setWatches(userOf(upstream), isUsed ? watchedBy(upstream).map(([spec]) => spec) : []);
    clearTimeout(upstream.timer);
    if (isUsed) this.#schedule(upstream, this.#context.services.now());
    else this.#upstreams.delete(userOf(upstream));
  }

  #period(upstream: Upstream, at: number): ReturnType<typeof pollPeriod> {
    const shortest = usesOf(upstream).reduce((least, { intervalMs }) => Math.min(least, intervalMs), 366 * 86_400_000);
    return pollPeriod(upstream.id, shortest, at);
  }

  #schedule(upstream: Upstream, after: number): void {
    const { signal, services } = this.#context;
    if (signal.aborted) return;
    const { end } = this.#period(upstream, after);
    const waitMs = end - services.now();
    upstream.timer = setTimeout(
      () => {
        const isDue = waitMs <= LONGEST_TIMER_MS;
        // A timer may fire a moment early.
        const now = isDue ? Math.max(end, services.now()) : after;
        if (isDue) this.#poll(upstream, now);
        this.#schedule(upstream, now);
      },
      Math.max(0, Math.min(waitMs, LONGEST_TIMER_MS)),
    );
  }

  /** A poll expires once the next is due, so that none pile up behind a slow server. */
  #poll(upstream: Upstream, now: number): void {
    const { start, end } = this.#period(upstream, now);
    this.#send(upstream, 'poll', `${start} ${end}`, 0, Math.max(end, now + SHORTEST_LIFE_MS));
  }

  #send(upstream: Upstream, reason: MessageReason, event: string, window = 0, expiresAt?: number): void {
    const message = pullMessage(upstream.namespace, upstream.id, [...upstream.uses.keys()], reason);
    this.#context.send('pull', { ...message, expiresAt }, event, window);
  }
}
