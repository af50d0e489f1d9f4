import type { ConnectionOptions } from 'node:tls';
import type { Dispatcher } from 'undici';
// undici's index also loads fetch, WebSocket, caches and mocks, which would slow the start of every function and
// command.
import Pool from 'undici/lib/dispatcher/pool.js';
import { digestOf } from '../base/json.ts';
import { asUnreachable, messageOf, UnreachableError } from './errors.ts';

export const CONNECT_DEADLINE_MS = 3000;
const CREDENTIALS_TTL_MS = 10_000;
const PING_INTERVAL_MS = 10_000;

export interface Endpoint {
  readonly server: string;
  readonly tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  readonly proxy?: string;
  /** With lower-case names. */
  readonly headers: Readonly<Record<string, string>>;
}

/** Called every few seconds, so it should cache anything costly. `renew` is true if its last result did not work. */
export type Credentials = (renew: boolean) => Promise<Endpoint>;

export interface HttpRequest {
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

export interface HttpResponse {
  readonly status: number;
  readonly retryAfter?: string;
  readonly body: string;
}

/** Watches get a pool of their own, since they would use up the HTTP/2 streams that requests need. */
type PoolKind = 'requests' | 'watches';

/** Opens connection pools to an endpoint, directly or through its proxy. */
interface Dialer {
  readonly endpoint: Endpoint;
  readonly url: URL;
  readonly open: (options: Pool.Options) => Dispatcher;
}

async function newDialer(endpoint: Endpoint): Promise<Dialer> {
  const { server, proxy } = endpoint;
  // As in kubectl, every certificate that a kubeconfig names is trusted, an intermediate with no root too.
  const tls = { ...endpoint.tls, allowPartialTrustChain: endpoint.tls.ca !== undefined };
  const url = new URL(server);
  if (!proxy) return { endpoint, url, open: (options) => new Pool(url.origin, { ...options, connect: tls }) };
  const [{ default: ProxyAgent }, { default: connect }] = await Promise.all([
    import('undici/lib/dispatcher/proxy-agent.js'),
    import('undici/lib/api/api-connect.js'),
  ]);
  // The agent opens its tunnels with `connect`, which only undici's index adds to a pool.
  const clientFactory = (origin: URL, options: object): Dispatcher =>
    Object.assign(new Pool(origin, options), { connect });
  return {
    endpoint,
    url,
    open: (options) => new ProxyAgent({ ...options, uri: proxy, requestTls: tls, clientFactory }),
  };
}

function openPool({ open }: Dialer, poolKind: PoolKind): Dispatcher {
  return open({
    connectTimeout: CONNECT_DEADLINE_MS,
    headersTimeout: 0,
    bodyTimeout: 0,
    keepAliveTimeout: 120_000,
    connections: poolKind === 'requests' ? 64 : null,
    h2Options: { pingInterval: PING_INTERVAL_MS },
  });
}

function dispatch(pool: Dispatcher, { endpoint, url }: Dialer, request: HttpRequest): Promise<HttpResponse> {
  const { promise, resolve, reject } = Promise.withResolvers<HttpResponse>();
  const chunks: Buffer[] = [];
  let head: Omit<HttpResponse, 'body'> = { status: 0 };
  let controller: Dispatcher.DispatchController | undefined;
  let abortReason: Error | undefined;
  const stop = (error: Error): void => {
    abortReason = error;
    controller?.abort(error);
    reject(error);
  };
  const abort = (): void => stop(new UnreachableError('Connection', `${url.host}: the request was called off`));
  const expire = (): void => stop(new UnreachableError('Timeout', `${url.host}: it did not answer in time`));
  // Expire after pending I/O, so that a response that arrived while this process was busy is still read.
  let expiry: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => {
    expiry = setImmediate(expire);
  }, request.deadlineMs);
  request.signal?.addEventListener('abort', abort);
  if (request.signal?.aborted) abort();
  const { method, body, onData } = request;
  const path = url.pathname.replace(/\/$/, '') + request.path;
  pool.dispatch(
    { origin: url.origin, path, method, body, headers: { ...endpoint.headers, ...request.headers } },
    {
      onRequestStart(started) {
        controller = started;
        if (abortReason) started.abort(abortReason);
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
    request.signal?.removeEventListener('abort', abort);
  });
}

/** Pooled connections to one API server, which follow its credentials as they change. */
export class Transport {
  readonly #credentials: Credentials;
  readonly #pools = new Map<PoolKind, Dispatcher>();
  #dialer: Promise<Dialer> | undefined;
  #dialerCreatedAt = 0;
  #endpointDigest = '';
  #renew = false;

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
  }

  async send(request: HttpRequest): Promise<HttpResponse> {
    const dialer = await this.#currentDialer();
    const poolKind = request.onData ? 'watches' : 'requests';
    const pool = this.#pool(dialer, poolKind);
    try {
      const response = await dispatch(pool, dialer, request);
      if (response.status !== 401) return response;
      throw new UnreachableError('Unauthorized', `${dialer.url.host}: it refused the credentials (401)`);
    } catch (error) {
      const reason = error instanceof UnreachableError ? error.reason : undefined;
      if (reason === 'Timeout' && poolKind === 'requests') this.#closePool(poolKind, pool);
      if (reason === 'Unauthorized' || reason === 'TLS' || reason === 'DNS') this.#renew = true;
      throw error;
    }
  }

  /** Closes the pools once their requests have finished. A later request connects again. */
  close(): void {
    for (const [poolKind, pool] of this.#pools) this.#closePool(poolKind, pool);
  }

  #closePool(poolKind: PoolKind, pool: Dispatcher): void {
    if (this.#pools.get(poolKind) !== pool) return;
    this.#pools.delete(poolKind);
    pool.close().catch(() => undefined);
  }

  #pool(dialer: Dialer, poolKind: PoolKind): Dispatcher {
    const open = this.#pools.get(poolKind);
    if (open) return open;
    const pool = openPool(dialer, poolKind);
    // Fail all queued requests at once. Otherwise each would wait for its own connect timeout, one after another.
    pool.on('connectionError', (_origin, _targets, error) => {
      if (this.#pools.get(poolKind) === pool) this.#pools.delete(poolKind);
      pool.destroy(asUnreachable(error, dialer.url.host)).catch(() => undefined);
    });
    this.#pools.set(poolKind, pool);
    return pool;
  }

  #currentDialer(): Promise<Dialer> {
    if (!this.#dialer || this.#renew || Date.now() - this.#dialerCreatedAt > CREDENTIALS_TTL_MS) {
      this.#dialerCreatedAt = Date.now();
      this.#dialer = this.#loadDialer();
    }
    return this.#dialer;
  }

  async #loadDialer(): Promise<Dialer> {
    const renew = this.#renew;
    this.#renew = false;
    try {
      const endpoint = await this.#credentials(renew);
      const endpointDigest = digestOf([endpoint.server, endpoint.proxy, Object.values(endpoint.tls).map(String)]);
      if (endpointDigest !== this.#endpointDigest) this.close();
      this.#endpointDigest = endpointDigest;
      return await newDialer(endpoint);
    } catch (error) {
      this.#renew = true;
      throw error instanceof UnreachableError ? error : new UnreachableError('Credentials', messageOf(error));
    }
  }
}
