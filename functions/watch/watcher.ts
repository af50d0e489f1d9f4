import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { HEARTBEAT_SECONDS } from '../../lib/api/names.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import { messageKey } from '../../lib/queue/message.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { BundleWatch } from './bundle-watch.ts';
import { Coalescer } from './coalescer.ts';
import { pause, type Shard, type WatchContext } from './context.ts';
import { DeliveryWatch } from './delivery-watch.ts';
import { ShardLease } from './heartbeat.ts';
import { HubView } from './hub-view.ts';

/** The first heartbeat stops the previous run, so it waits this long for slow clusters to be watched. */
const FIRST_HEARTBEAT_WAIT_MS = 20_000;
const DRAIN_MS = 5000;

export interface WatchOptions {
  /** Ends the run. */
  readonly signal?: AbortSignal;
  /** Keep going when a later run of the shard appears. */
  readonly outlivesSuccessor?: boolean;
  readonly sweepMs?: number;
  /** A watch that sends nothing for this long is restarted. */
  readonly silenceMs?: number;
}

function newContext(
  services: Services,
  shard: Shard,
  signal: AbortSignal,
  silenceMs: number | undefined,
): WatchContext {
  const logged = new LRUCache<string, true>({ max: 1000, ttl: 5 * 60_000 });
  const logError = (about: string, error: unknown): void => {
    const message = `watch: ${about}: ${messageOf(error)}`;
    if (!logged.has(message) && !signal.aborted) services.telemetry({ type: 'error', message });
    logged.set(message, true, { noUpdateTTL: true });
  };
  const onStepError = (error: unknown): void => logError('a step failed, and the next sweep repeats it', error);
  const coalescer = new Coalescer(onStepError);
  const send: WatchContext['send'] = (queue, message, event, window = 0) =>
    coalescer.run(`send ${queue} ${messageKey(message)} ${message.reason}`, window, () =>
      services.queues.send(queue, message, event),
    );
  return { ...shard, services, signal, silenceMs, coalescer, send, logError, onListenerError: onStepError };
}

async function every(ms: number, signal: AbortSignal, task: () => Promise<void> | void): Promise<void> {
  while (await pause(ms, signal)) await task();
}

/** One run of one shard. It begins by comparing what it lists with what was last recorded, so it needs no checkpoint. */
export async function watch(
  services: Services,
  shard: Shard,
  options: WatchOptions & { readonly signal: AbortSignal },
): Promise<void> {
  const stop = new AbortController();
  const signal = AbortSignal.any([options.signal, stop.signal]);
  setMaxListeners(0, signal);
  const context = newContext(services, shard, signal, options.silenceMs);
  try {
    const hub = new HubView(context);
    const bundles = shard.shard === 0 ? new BundleWatch(context, hub) : undefined;
    const deliveries = new DeliveryWatch(context, hub);
    const lease = new ShardLease(context);
    if (!options.outlivesSuccessor) lease.onSuccessor(() => stop.abort());
    await Promise.all([hub.synced, bundles?.synced]);
    if (signal.aborted) return;
    hub.subscribe(deliveries);
    if (bundles) hub.subscribe(bundles);

    const sweep = (): void => {
      const event = `sweep ${services.now()}`;
      bundles?.sweep(event);
      deliveries.sweep(event);
      hub.objects.stopIdle(services.now());
    };
    const sendHeartbeat = (): Promise<void> =>
      lease.renew().then(
        () => services.telemetry({ type: 'heartbeat', shard: shard.shard, fleet: bundles?.counts() }),
        (error: unknown) => context.logError('the heartbeat', error),
      );
    sweep();
    services.telemetry({ type: 'ready', shard: shard.shard });
    const sweeping = every(options.sweepMs ?? 60_000, signal, sweep);
    await Promise.race([deliveries.probed(), pause(options.outlivesSuccessor ? 0 : FIRST_HEARTBEAT_WAIT_MS, signal)]);
    if (!signal.aborted) await sendHeartbeat();
    await Promise.all([sweeping, every(HEARTBEAT_SECONDS * 1000, signal, sendHeartbeat)]);
  } finally {
    stop.abort();
    await Promise.race([context.coalescer.drained(), sleep(DRAIN_MS, undefined, { ref: false })]);
  }
}
