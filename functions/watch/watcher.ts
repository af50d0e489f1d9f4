import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { HEARTBEAT_SECONDS } from '../../lib/api/names.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import { idOf } from '../../lib/queue/message.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { BundleWatch } from './bundle-watch.ts';
import { Coalescer } from './coalescer.ts';
import { pause, type Shard, type Watching } from './context.ts';
import { DeliveryWatch } from './delivery-watch.ts';
import { ShardLease } from './heartbeat.ts';
import { HubView } from './hub-view.ts';

/** How long the first heartbeat, which stops the run before this one, waits for slow clusters. */
const LINKING_MS = 20_000;
const DRAIN_MS = 5000;

export interface WatchOptions {
  /** Ends the run. */
  readonly signal?: AbortSignal;
  /** Keep going when a later run of the shard appears. */
  readonly outlivesSuccessor?: boolean;
  readonly sweepMs?: number;
  /** A watch that is silent for this long is taken for dead. */
  readonly silenceMs?: number;
}

function contextFor(deps: Services, shard: Shard, signal: AbortSignal, silenceMs: number | undefined): Watching {
  const said = new LRUCache<string, true>({ max: 1000, ttl: 5 * 60_000 });
  const complain = (about: string, error: unknown): void => {
    const message = `watch: ${about}: ${messageOf(error)}`;
    if (!said.has(message) && !signal.aborted) deps.telemetry({ type: 'error', message });
    said.set(message, true, { noUpdateTTL: true });
  };
  const coalescer = new Coalescer((error) => complain('a step failed, and the next sweep repeats it', error));
  const send: Watching['send'] = (queue, message, event, window = 0) =>
    coalescer.run(`send ${queue} ${idOf(message)} ${message.reason}`, window, () =>
      deps.queues.send(queue, message, event),
    );
  return { ...shard, deps, signal, silenceMs, coalescer, send, complain };
}

async function every(ms: number, signal: AbortSignal, task: () => Promise<void> | void): Promise<void> {
  while (await pause(ms, signal)) await task();
}

/** One run of one shard. It begins by comparing what it lists with what was last recorded, so it needs no checkpoint. */
export async function watch(
  deps: Services,
  shard: Shard,
  options: WatchOptions & { readonly signal: AbortSignal },
): Promise<void> {
  const stop = new AbortController();
  const signal = AbortSignal.any([options.signal, stop.signal]);
  setMaxListeners(0, signal);
  const watching = contextFor(deps, shard, signal, options.silenceMs);
  try {
    const hub = new HubView(watching);
    const bundles = shard.shard === 0 ? new BundleWatch(watching, hub) : undefined;
    const deliveries = new DeliveryWatch(watching, hub);
    const lease = new ShardLease(watching);
    if (!options.outlivesSuccessor) lease.onSuccessor(() => stop.abort());
    await Promise.all([hub.synced, bundles?.synced]);
    if (signal.aborted) return;
    hub.listeners.push(deliveries, ...(bundles ? [bundles] : []));

    const sweep = (): void => {
      const event = `sweep ${deps.now()}`;
      bundles?.sweep(event);
      deliveries.sweep(event);
      hub.objects.dropIdle(deps.now());
    };
    const beat = (): Promise<void> =>
      lease.renew().then(
        () => deps.telemetry({ type: 'heartbeat', shard: shard.shard, fleet: bundles?.counts() }),
        (error: unknown) => watching.complain('the heartbeat', error),
      );
    sweep();
    deps.telemetry({ type: 'ready', shard: shard.shard });
    const sweeping = every(options.sweepMs ?? 60_000, signal, sweep);
    await Promise.race([deliveries.linked(), pause(options.outlivesSuccessor ? 0 : LINKING_MS, signal)]);
    if (!signal.aborted) await beat();
    await Promise.all([sweeping, every(HEARTBEAT_SECONDS * 1000, signal, beat)]);
  } finally {
    stop.abort();
    await Promise.race([watching.coalescer.drained(), sleep(DRAIN_MS, undefined, { ref: false })]);
  }
}
