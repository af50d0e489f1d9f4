import type { ConnectionOptions } from 'node:tls';
import type { Dispatcher } from 'undici';
// The index loads fetch, WebSocket, caches and mocks, which every function and command would wait for.
import Pool from 'undici/lib/dispatcher/pool.js';
import { digestOf } from '../base/json.ts';
import { asUnreachable, messageOf, Unreachable } from './errors.ts';

export const CONNECT_DEADLINE_MS = 3000;
const CREDENTIALS_KEPT_MS = 10_000;
const PING_INTERVAL_MS = 10_000;

export interface Endpoint {
  readonly server: string;
  readonly tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  readonly proxy?: string;
  /** With lower-case names. */
  readonly headers: Readonly<Record<string, string>>;
}

/** Asked every few seconds, so it caches what is costly. `renew` is true when its last answer did not work. */
export type Credentials = (renew: boolean) => Promise<Endpoint>;

export interface Exchange {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** Counted from the call, so that it includes queueing. For a stream it is the longest silence. */
  readonly deadlineMs: number;
  readonly signal?: AbortSignal;
  /** Makes this a stream: the body of a 200 goes here as it arrives. */
  readonly onData?: (chunk: Buffer) => void;
}

export interface Answer {
  readonly status: number;
  readonly retryAfter?: string;
  readonly body: string;
}

/** Watches have connections of their own: they would use up the streams that requests need. */
type Lane = 'requests' | 'watches';

interface Route {
  readonly endpoint: Endpoint;
  readonly url: URL;
  readonly open: (options: Pool.Options) => Dispatcher;
}

async function routeTo(endpoint: Endpoint): Promise<Route> {
  const { server, proxy, tls } = endpoint;
  const url = new URL(server);
  if (!proxy) return { endpoint, url, open: (options) => new Pool(url.origin, { ...options, connect: tls }) };
  const { ProxyAgent } = (await import('undici')).default;
  return { endpoint, url, open: (options) => new ProxyAgent({ ...options, uri: proxy, requestTls: tls }) };
}

function openPool({ open }: Route, lane: Lane): Dispatcher {
  return open({
    connectTimeout: CONNECT_DEADLINE_MS,
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: 120_000,
    connections: lane === 'requests' ? 64 : null,
    h2Options: { pingInterval: PING_INTERVAL_MS },
  });
}

function dispatch(pool: Dispatcher, { endpoint, url }: Route, exchange: Exchange): Promise<Answer> {
  const { promise, resolve, reject } = Promise.withResolvers<Answer>();
  const chunks: Buffer[] = [];
  let head: Omit<Answer, 'body'> = { status: 0 };
  let controller: Dispatcher.DispatchController | undefined;
  let stopped: Error | undefined;
  const stop = (error: Error): void => {
    stopped = error;
    controller?.abort(error);
    reject(error);
  };
  const abort = (): void => stop(new Unreachable('Connection', `${url.host}: the request was called off`));
  const expire = (): void => stop(new Unreachable('Timeout', `${url.host}: it did not answer in time`));
  // An answer that arrived while this process was busy is read before the deadline counts.
  let expiry: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    expiry = setImmediate(expire);
  }, exchange.deadlineMs);
  exchange.signal?.addEventListener('abort', abort);
  if (exchange.signal?.aborted) abort();
  const { method, body, onData } = exchange;
  const path = url.pathname.replace(/\/$/, '') + exchange.path;
  pool.dispatch(
    { origin: url.origin, path, method, body, headers: { ...endpoint.headers, ...exchange.headers } },
    {
      onRequestStart(started) {
        controller = started;
        if (stopped) started.abort(stopped);
      },
      onResponseStart(_, status, headers) {
        head = { status, retryAfter: headers['retry-after']?.toString() };
      },
      onResponseData(_, chunk) {
        if (!onData || head.status !== 200) return void chunks.push(chunk);
        timer.refresh();
        onData(chunk);
      },
      onResponseEnd: () => resolve({ ...head, body: Buffer.concat(chunks).toString() }),
      onResponseError: (_, error) => reject(asUnreachable(error, url.host)),
    },
  );
  return promise.finally(() => {
    clearTimeout(timer);
    clearImmediate(expiry);
    exchange.signal?.removeEventListener('abort', abort);
  });
}

/** Pooled connections to one API server, which follow its credentials as they change. */
export class Transport {
  readonly #credentials: Credentials;
  readonly #pools = new Map<Lane, Dispatcher>();
  #route: Promise<Route> | undefined;
  #routedAt = 0;
  #peer = '';
  #renew = false;

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
  }

  async exchange(exchange: Exchange): Promise<Answer> {
    const route = await this.#currentRoute();
    const lane = exchange.onData ? 'watches' : 'requests';
    const pool = this.#pool(route, lane);
    try {
      const answer = await dispatch(pool, route, exchange);
      if (answer.status !== 401) return answer;
      throw new Unreachable('Unauthorized', `${route.url.host}: it refused the credentials (401)`);
    } catch (error) {
      const reason = error instanceof Unreachable ? error.reason : undefined;
      if (reason === 'Timeout' && lane === 'requests') this.#retire(lane, pool);
      if (reason === 'Unauthorized' || reason === 'TLS' || reason === 'DNS') this.#renew = true;
      throw error;
    }
  }

  /** Lets requests under way finish. A later request connects again. */
  close(): void {
    for (const [lane, pool] of this.#pools) this.#retire(lane, pool);
  }

  #retire(lane: Lane, pool: Dispatcher): void {
    if (this.#pools.get(lane) !== pool) return;
    this.#pools.delete(lane);
    pool.close().catch(() => undefined);
  }

  #pool(route: Route, lane: Lane): Dispatcher {
    const open = this.#pools.get(lane);
    if (open) return open;
    const pool = openPool(route, lane);
    // Left alone, the pool would give each queued request a connect deadline of its own, one after another.
    pool.on('connectionError', (_origin, _targets, error) => {
      if (this.#pools.get(lane) === pool) this.#pools.delete(lane);
      pool.destroy(asUnreachable(error, route.url.host)).catch(() => undefined);
    });
    this.#pools.set(lane, pool);
    return pool;
  }

  #currentRoute(): Promise<Route> {
    if (!this.#route || this.#renew || Date.now() - this.#routedAt > CREDENTIALS_KEPT_MS) {
      this.#routedAt = Date.now();
      this.#route = this.#findRoute();
    }
    return this.#route;
  }

  async #findRoute(): Promise<Route> {
    const renew = this.#renew;
    this.#renew = false;
    try {
      const endpoint = await this.#credentials(renew);
      const peer = digestOf([endpoint.server, endpoint.proxy, Object.values(endpoint.tls).map(String)]);
      if (peer !== this.#peer) this.close();
      this.#peer = peer;
      return await routeTo(endpoint);
    } catch (error) {
      this.#renew = true;
      throw error instanceof Unreachable ? error : new Unreachable('Credentials', messageOf(error));
    }
  }
}
