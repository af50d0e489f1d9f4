type Task = () => Promise<void>;

/** A fixed time in milliseconds, or a wait that ends after `quietMs` without a call, and at the latest after `longestMs`. */
export type DebounceWindow = number | { readonly quietMs: number; readonly longestMs: number };

interface Debounce {
  readonly onCall: (window: DebounceWindow) => void;
  next?: { readonly task: Task; readonly window: DebounceWindow };
}

function openWindow(window: DebounceWindow): Debounce & { readonly closed: Promise<void> } {
  const { promise, resolve } = Promise.withResolvers<void>();
  const longest = setTimeout(resolve, typeof window === 'number' ? window : window.longestMs);
  const quiet = typeof window === 'number' ? undefined : setTimeout(resolve, window.quietMs);
  return {
    onCall: (next) => (next === 0 ? resolve() : quiet?.refresh()),
    closed: promise.finally(() => [longest, quiet].forEach(clearTimeout)),
  };
}

/**
 * Debounces tasks by key. The first task runs at once. Of those that arrive while it runs or while its window is open,
 * only the last runs, afterwards.
 */
export class Coalescer {
  readonly #debounces = new Map<string, Debounce>();
  readonly #onError: (error: unknown) => void;
  readonly #running = new Set<Promise<void>>();

  constructor(onError: (error: unknown) => void) {
    this.#onError = onError;
  }

  /** A `window` of 0 also closes the window that is open for the key. */
  run(key: string, window: DebounceWindow, task: Task): void {
    const current = this.#debounces.get(key);
    if (current) {
      current.next = { task, window };
      current.onCall(window);
      return;
    }
    const debounce = openWindow(window);
    this.#debounces.set(key, debounce);
    const running = Promise.all([task().catch(this.#onError), debounce.closed]).then(() => {
      this.#debounces.delete(key);
      this.#running.delete(running);
      if (debounce.next) this.run(key, debounce.next.window, debounce.next.task);
    });
    this.#running.add(running);
  }

  async drained(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }
}
