export interface Fetched<T> {
  readonly value: T;
  /** In epoch milliseconds. */
  readonly staleAt: number;
}

const AFTER_FAILURE_MS = 30_000;

/**
 * Keeps what `fetch` gives until it is stale or the caller asks to renew it. Callers share a fetch that is under way.
 * If a fetch fails, the stale value is used until a caller asks to renew it, so an outage at AWS cuts off no cluster.
 */
export function cached<T>(
  fetch: (renew: boolean) => Promise<Fetched<T>>,
  now: () => number,
): (renew: boolean) => Promise<T> {
  let last: Fetched<T> | undefined;
  let fetching: Promise<T> | undefined;
  async function refresh(renew: boolean): Promise<T> {
    try {
      last = await fetch(renew);
    } catch (error) {
      if (!last) throw error;
      last = { value: last.value, staleAt: now() + AFTER_FAILURE_MS };
    }
    return last.value;
  }
  return async (renew) => {
    if (renew) last = undefined;
    if (last && now() < last.staleAt) return last.value;
    fetching ??= refresh(renew).finally(() => {
      fetching = undefined;
    });
    return fetching;
  };
}
