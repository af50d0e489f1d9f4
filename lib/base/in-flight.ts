/** Lets callers who ask for the same thing at the same time share one answer. Nothing is kept once it has arrived. */
export class InFlight<Key, Value> {
  readonly #running = new Map<Key, Promise<Value>>();

  share(key: Key, ask: () => Promise<Value>): Promise<Value> {
    return this.#running.getOrInsertComputed(key, () => ask().finally(() => this.#running.delete(key)));
  }
}
