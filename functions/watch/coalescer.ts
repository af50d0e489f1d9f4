type Task = () => Promise<void>;

/** A fixed time in milliseconds, or one that lasts until nothing has come for a while. */
export type Window = number | { readonly quietMs: number; readonly longestMs: number };

interface Turn {
  readonly onCall: (window: Window) => void;
  next?: { readonly task: Task; readonly window: Window };
}

function open(window: Window): Turn & { readonly closed: Promise<void> } {
  const { promise, resolve } = Promise.withResolvers<void>();
  const longest = setTimeout(resolve, typeof window === 'number' ? window : window.longestMs);
  const quiet = typeof window === 'number' ? undefined : setTimeout(resolve, window.quietMs);
  return {
    onCall: (next) => (next === 0 ? resolve() : quiet?.refresh()),
    closed: promise.finally(() => [longest, quiet].forEach(clearTimeout)),
  };
}

/** Runs a task for a key at once, and what comes for that key while it runs or within its window, once, afterwards. */
export class Coalescer {
  readonly #turns = new Map<string, Turn>();
  readonly #onError: (error: unknown) => void;
  readonly #running = new Set<Promise<void>>();

  constructor(onError: (error: unknown) => void) {
    this.#onError = onError;
  }

  /** A task that has no window waits for none either. */
  run(key: string, window: Window, task: Task): void {
    const current = this.#turns.get(key);
    if (current) {
      current.next = { task, window };
      current.onCall(window);
      return;
    }
    const turn = open(window);
    this.#turns.set(key, turn);
    const running = Promise.all([task().catch(this.#onError), turn.closed]).then(() => {
      this.#turns.delete(key);
      this.#running.delete(running);
      if (turn.next) this.run(key, turn.next.window, turn.next.task);
    });
    this.#running.add(running);
  }

  async drained(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }
}
