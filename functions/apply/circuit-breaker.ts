import type { KubeClient } from '../../lib/kube/client.ts';

const OPEN_MS = 5000;

/** For five seconds after a cluster has timed out, its other Deliveries fail at once and do not each wait for it. */
export class CircuitBreaker {
  readonly #open = new WeakMap<KubeClient, { readonly until: number; readonly message: string }>();

  open(client: KubeClient, message: string, now: number): void {
    this.#open.set(client, { until: now + OPEN_MS, message });
  }

  /** The message of the timeout, while the circuit is open. */
  whyOpen(client: KubeClient, now: number): string | undefined {
    const circuit = this.#open.get(client);
    return circuit && circuit.until > now ? circuit.message : undefined;
  }
}
