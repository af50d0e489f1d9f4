import { type ConditionState, conditionsFor, currentCondition } from '../../lib/api/conditions.ts';
import { clusterAt } from '../../lib/api/resources.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { Connection } from '../../lib/clusters/clusters.ts';
import { type Identity, isClone, isSameIdentity, recordedIdentity } from '../../lib/clusters/identity.ts';
import { readIdentity, verifyIdentity } from '../../lib/clusters/verify.ts';
import { hasCode, messageOf, UnreachableError } from '../../lib/kube/errors.ts';
import { stateNamespaceOf } from '../../lib/placement/select.ts';
import { pause, type WatchContext } from './context.ts';
import type { HubView } from './hub-view.ts';
import { InventoryView } from './inventory-view.ts';
import { TargetWatch } from './target-watch.ts';

/** Quick failures in a row before a cluster counts as unreachable. One timeout is enough. */
const FAILURE_THRESHOLD = 3;
const RETRY_MS = 1000;

function unreachableCondition(error: unknown): ConditionState<string> {
  const reason = error instanceof UnreachableError ? error.reason : 'Connection';
  return { status: 'False', reason: hasCode(error, 403) ? 'Forbidden' : reason, message: messageOf(error) };
}

/** Runs the watches on one target cluster, restarts them when its credentials change, and writes its Reachable condition. */
export class ClusterMonitor {
  /** Resolves once the cluster has answered or failed for the first time. */
  readonly probed: Promise<void>;
  target: TargetWatch | undefined;
  readonly #context: WatchContext;
  readonly #hub: HubView;
  readonly #name: string;
  readonly #reports: InventoryView;
  readonly #markProbed: () => void;
  #stop = new AbortController();
  #isClosed = false;
  #connection: Connection | undefined;
  /** The last read of the credentials failed on the hub, so `#connection` may have been made from old ones. */
  #mayBeOutdated = false;
  #reachable: ConditionState<string> | undefined;
  /** The last list of the cluster's inventories succeeded. */
  #answers = false;
  /** The identity that was last read from the cluster. */
  #identity: Identity | undefined;

  constructor(context: WatchContext, hub: HubView, name: string, reports: InventoryView) {
    this.#context = context;
    this.#hub = hub;
    this.#name = name;
    this.#reports = reports;
    ({ promise: this.probed, resolve: this.#markProbed } = Promise.withResolvers<void>());
    this.connect();
  }

  /** Reads the credentials, and restarts the watches if they have changed. */
  connect(): void {
    this.#context.coalescer.run(
      `connect ${this.#name} ${this.#hub.cluster(this.#name)?.metadata.generation}`,
      0,
      async () => {
        const cluster = this.#hub.cluster(this.#name);
        this.#mayBeOutdated = true;
        const connection = cluster && (await this.#context.services.clusters.connect(cluster));
        this.#mayBeOutdated = false;
        if (!cluster || !connection || connection === this.#connection || this.#isClosed) return;
        this.#disconnect();
        if (connection instanceof UnreachableError) this.#setReachable(unreachableCondition(connection));
        else this.#watch(connection, stateNamespaceOf(cluster));
      },
    );
  }

  sweep(event: string): void {
    if (!this.#connection || this.#mayBeOutdated) this.connect();
    // A pass may have met another cluster at this address while the watches stayed open.
    const isDisputed = this.#hub.deliveriesOn(this.#name).some(({ wasReachable }) => wasReachable === false);
    if (isDisputed || this.#reachable?.reason !== 'Reachable') this.#verify();
    this.publish();
    this.target?.sweep(event);
  }

  /** Call when any TargetCluster has changed: it may have taken or given up this cluster's identity. */
  onCluster(now: TargetCluster | undefined, before: TargetCluster | undefined): void {
    const [is, was] = [recordedIdentity(now), recordedIdentity(before)];
    const isConcerned =
      now?.metadata.name === this.#name || [is, was].some((identity) => isSameIdentity(identity, this.#identity));
    if (isConcerned && toJson([is, isClone(now)]) !== toJson([was, isClone(before)])) this.#verify();
  }

  close(): void {
    this.#isClosed = true;
    this.#disconnect();
    this.#markProbed();
  }

  /** Writes the Reachable condition if its reason differs from the one on the hub. A new message alone is not written. */
  publish(): void {
    const { services, coalescer, signal } = this.#context;
    coalescer.run(`reachable ${this.#name}`, 100, async () => {
      const [cluster, reachable] = [this.#hub.cluster(this.#name), this.#reachable];
      if (
        !cluster ||
        !reachable ||
        this.#isClosed ||
        signal.aborted ||
        currentCondition(cluster, 'Reachable')?.reason === reachable.reason
      )
        return;
      const status = { conditions: conditionsFor(cluster, { Reachable: reachable }, services.now()) };
      if (await services.clusters.hub.client.writeStatus(clusterAt(this.#name), cluster, status)) {
        services.telemetry({ type: 'cluster', cluster: this.#name, ...reachable });
      }
    });
  }

  #disconnect(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
    this.#connection = undefined;
    this.target = undefined;
    this.#answers = false;
  }

  #setReachable(reachable: ConditionState<string>): void {
    this.#reachable = reachable;
    this.#markProbed();
    this.publish();
  }

  /** Judges the identity of a cluster that answers. */
  #verify(): void {
    const { coalescer, services } = this.#context;
    coalescer.run(`verify ${this.#name}`, 0, async () => {
      const [cluster, connection] = [this.#hub.cluster(this.#name), this.#connection];
      if (!cluster || !connection || !this.#answers) return;
      try {
        const { client } = connection;
        const found = await readIdentity(client, cluster);
        this.#identity = found;
        const fleet = this.#hub.clusters().map((summary) => summary.cluster);
        const { verdict } = await verifyIdentity(services.clusters, { client, cluster, found }, { fleet });
        if (connection !== this.#connection || !this.#answers) return;
        this.#setReachable(verdict);
      } catch (error) {
        if (!(error instanceof UnreachableError)) this.#context.logError(`the identity of ${this.#name}`, error);
        this.#markProbed();
        if (await pause(RETRY_MS, this.#context.signal)) this.#verify();
      }
    });
  }

  /** A Delivery that has stopped is not compared with its inventory, but a change to the inventory may be the remedy. */
  #wakeStopped(bundle: string): void {
    for (const { key, version, isObserved, isTracked, wasReachable, retry } of this.#hub.deliveriesOn(this.#name)) {
      if (key.bundle === bundle && isObserved && !isTracked && wasReachable === undefined && retry)
        this.#context.send('apply', { ...key, reason: 'drift' }, `${version} ${this.#context.services.now()}`);
    }
  }

  #watch(connection: Connection, namespace: string): void {
    const context = { ...this.#context, signal: AbortSignal.any([this.#context.signal, this.#stop.signal]) };
    let failures = 0;
    const inventories = new InventoryView(connection.client, context, {
      role: 'inventory',
      namespace,
      cluster: this.#name,
      onChange: (_, bundle) => {
        target.checkBundle(bundle);
        this.#wakeStopped(bundle);
      },
      onSync: () => {
        failures = 0;
        this.#answers = true;
        this.#verify();
        target.sweep('');
      },
      onError: (error) => {
        this.#answers = false;
        const reachable = unreachableCondition(error);
        if (++failures >= FAILURE_THRESHOLD || reachable.reason === 'Timeout') this.#setReachable(reachable);
      },
    });
    const target = new TargetWatch(context, this.#hub, {
      name: this.#name,
      client: connection.client,
      inventories,
      reports: this.#reports,
    });
    this.#connection = connection;
    this.target = target;
  }
}
