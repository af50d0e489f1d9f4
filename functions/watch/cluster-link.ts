import { type ConditionState, conditionsFor, currentCondition } from '../../lib/api/conditions.ts';
import { clusterAt } from '../../lib/api/resources.ts';
import type { Connection } from '../../lib/clusters/clusters.ts';
import { hasCode, messageOf, Unreachable } from '../../lib/kube/errors.ts';
import { stateNamespaceOf } from '../../lib/placement/select.ts';
import type { Watching } from './context.ts';
import type { HubView } from './hub-view.ts';
import { InventoryView } from './inventory-view.ts';
import { TargetWatch } from './target-watch.ts';

/** Quick failures in a row before a cluster counts as unreachable. One timeout is enough. */
const STRIKES = 3;
const REACHABLE: ConditionState = { status: 'True', reason: 'Reachable', message: 'its API server answers' };

function verdictOn(error: unknown): ConditionState {
  const reason = error instanceof Unreachable ? error.reason : 'Connection';
  return { status: 'False', reason: hasCode(error, 403) ? 'Forbidden' : reason, message: messageOf(error) };
}

/** Keeps the watches on one cluster going as its credentials change, and says in its status whether it answers. */
export class ClusterLink {
  readonly settled: Promise<void>;
  target: TargetWatch | undefined;
  readonly #watching: Watching;
  readonly #hub: HubView;
  readonly #name: string;
  readonly #reports: InventoryView;
  readonly #settle: () => void;
  #stop = new AbortController();
  #isClosed = false;
  #connection: Connection | undefined;
  #verdict: ConditionState | undefined;

  constructor(watching: Watching, hub: HubView, name: string, reports: InventoryView) {
    this.#watching = watching;
    this.#hub = hub;
    this.#name = name;
    this.#reports = reports;
    ({ promise: this.settled, resolve: this.#settle } = Promise.withResolvers<void>());
    this.connect();
  }

  /** Reads the credentials, and starts afresh if they have changed. */
  connect(): void {
    this.#watching.coalescer.run(
      `connect ${this.#name} ${this.#hub.cluster(this.#name)?.metadata.generation}`,
      0,
      async () => {
        const cluster = this.#hub.cluster(this.#name);
        const connection = cluster && (await this.#watching.deps.clusters.connect(cluster));
        if (!cluster || !connection || connection === this.#connection || this.#isClosed) return;
        this.#disconnect();
        if (connection instanceof Unreachable) this.#conclude(verdictOn(connection));
        else this.#watch(connection, stateNamespaceOf(cluster));
      },
    );
  }

  sweep(event: string): void {
    if (!this.#connection) this.connect();
    this.publish();
    this.target?.sweep(event);
  }

  close(): void {
    this.#isClosed = true;
    this.#disconnect();
    this.#settle();
  }

  /** Writes the Reachable condition if the hub has another. Its message is not worth a write by itself. */
  publish(): void {
    const { deps, coalescer, signal } = this.#watching;
    coalescer.run(`reach ${this.#name}`, 100, async () => {
      const [cluster, verdict] = [this.#hub.cluster(this.#name), this.#verdict];
      if (
        !cluster ||
        !verdict ||
        this.#isClosed ||
        signal.aborted ||
        currentCondition(cluster, 'Reachable')?.reason === verdict.reason
      )
        return;
      const status = { conditions: conditionsFor(cluster, { Reachable: verdict }, deps.now()) };
      if (await deps.clusters.hub.client.writeStatus(clusterAt(this.#name), cluster, status)) {
        deps.telemetry({ type: 'cluster', cluster: this.#name, ...verdict });
      }
    });
  }

  #disconnect(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
    this.#connection = undefined;
    this.target = undefined;
  }

  #conclude(verdict: ConditionState): void {
    this.#verdict = verdict;
    this.#settle();
    this.publish();
  }

  #watch(connection: Connection, namespace: string): void {
    const watching = { ...this.#watching, signal: AbortSignal.any([this.#watching.signal, this.#stop.signal]) };
    let strikes = 0;
    const inventories = new InventoryView(connection.client, watching, {
      holds: 'inventory',
      namespace,
      cluster: this.#name,
      onChange: (_, bundle) => target.pokeBundle(bundle),
      onSync: () => {
        strikes = 0;
        this.#conclude(REACHABLE);
        target.sweep('');
      },
      onError: (error) => {
        const verdict = verdictOn(error);
        if (++strikes >= STRIKES || verdict.reason === 'Timeout') this.#conclude(verdict);
      },
    });
    const target = new TargetWatch(watching, this.#hub, {
      name: this.#name,
      client: connection.client,
      inventories,
      reports: this.#reports,
    });
    this.#connection = connection;
    this.target = target;
  }
}
