import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Dispatcher } from 'undici';
import { asUnreachable } from '../kube/errors.ts';
import { agentFor, type TlsSettings } from './agents.ts';
import { type AllowedUrls, printableUrl, requireAllowed } from './allowed.ts';
import { FetchError } from './errors.ts';

const DEFAULT_DEADLINE_MS = 30_000;
const MOST_REDIRECTS = 5;
/** What a kept connection fails with if the server closed it while it was idle. */
const STALE_CONNECTION = /^(UND_ERR_SOCKET|ECONNRESET|EPIPE)$/;

type Headers = Readonly<Record<string, string>>;

export interface HttpSettings {
  readonly allowed: AllowedUrls;
  /** Allows plain HTTP. Certificates are checked all the same. */
  readonly insecure?: boolean;
  readonly tls?: TlsSettings;
  /** Ends every request, such as when the function's time is up. */
  readonly signal?: AbortSignal;
}

export interface HttpRequest {
  readonly url: string | URL;
  readonly method?: 'GET' | 'HEAD' | 'POST';
  /** With lower-case names. `authorization` and `cookie` count as `credentials`. */
  readonly headers?: Headers;
  /** Headers that, like the client certificate, go to the origin of `url` alone. */
  readonly credentials?: Headers;
  readonly body?: string | Uint8Array;
  /** The largest body that is read, once decompressed. */
  readonly maxBytes: number;
  /** For the whole exchange, with redirects and the body. */
  readonly deadlineMs?: number;
  /** Asks for gzip, and undoes it. */
  readonly gzip?: boolean;
  /** The path is a credential, as in a Slack webhook, so errors name only the host. */
  readonly hasSecretPath?: boolean;
  /** Follows only 307 and 308, which ask for the same request. A 301 or 302 often leads to a page that answers 200 to anything. */
  readonly isMessage?: boolean;
}

export interface HttpResponse {
  /** Any status: see `statusError`. */
  readonly status: number;
  readonly headers: Headers;
  readonly body: Buffer;
  /** Where the redirects ended. */
  readonly url: URL;
}

interface Hop {
  readonly url: URL;
  /** False once any redirect has left the first origin. */
  readonly hasCredentials: boolean;
  readonly signal: AbortSignal;
}

function headersFor({ headers = {}, credentials, gzip }: HttpRequest, { hasCredentials }: Hop): Headers {
  const all = { 'user-agent': 'kubeferry', ...(gzip && { 'accept-encoding': 'gzip' }), ...headers };
  if (hasCredentials) return { ...all, ...credentials };
  return Object.fromEntries(Object.entries(all).filter(([name]) => !/^(authorization|cookie)$/i.test(name)));
}

function discard(body: Readable): void {
  body.on('error', () => undefined).destroy();
}

async function readBody(response: Dispatcher.ResponseData, request: HttpRequest, subject: string): Promise<Buffer> {
  const { maxBytes } = request;
  const limit = maxBytes >= 2 ** 20 ? `${Math.round(maxBytes / 2 ** 20)} MiB` : `${maxBytes} bytes`;
  const tooLarge = new FetchError('TooLarge', `${subject}: the answer is larger than the limit of ${limit}`);
  const hasBody = request.method !== 'HEAD' && response.statusCode !== 204 && response.statusCode !== 304;
  if (hasBody && Number(response.headers['content-length']) > maxBytes) {
    discard(response.body);
    throw tooLarge;
  }
  const isGzipped = hasBody && request.gzip && response.headers['content-encoding'] === 'gzip';
  const stream = isGzipped ? pipeline(response.body, createGunzip(), () => undefined) : response.body;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, size);
}

/** A 303 tells a POST to go on as a GET, which would pass for a delivery. So it is handed to the caller. */
function isRedirect({ statusCode, headers }: Dispatcher.ResponseData, { method, isMessage }: HttpRequest): boolean {
  const followed = isMessage ? [307, 308] : [301, 302, 307, 308];
  return !!headers.location && (followed.includes(statusCode) || (statusCode === 303 && method !== 'POST'));
}

function asFetchError(error: unknown, { url, signal }: Hop): FetchError {
  if (error instanceof FetchError) return error;
  if (signal.aborted) return new FetchError('Unreachable', `${url.host}: it did not answer in time`);
  if ((error as { code?: unknown }).code === 'UND_ERR_INVALID_ARG') {
    return new FetchError('Invalid', `${url.host}: a credential holds a character that a header cannot carry`);
  }
  return new FetchError('Unreachable', asUnreachable(error, url.host).message);
}

/** The one way to a server that a user has named. It throws only `FetchError`. Creating one costs nothing. */
export class HttpClient {
  readonly settings: HttpSettings;

  constructor(settings: HttpSettings) {
    this.settings = settings;
  }

  async request(request: HttpRequest): Promise<HttpResponse> {
    const first = URL.parse(request.url);
    if (!first) throw new FetchError('Invalid', 'the URL is not valid');
    const subject = request.hasSecretPath ? `a URL on ${first.host}` : printableUrl(first);
    const deadline = AbortSignal.timeout(request.deadlineMs ?? DEFAULT_DEADLINE_MS);
    const signal = this.settings.signal ? AbortSignal.any([this.settings.signal, deadline]) : deadline;
    let hop: Hop = { url: first, hasCredentials: true, signal };
    try {
      for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        this.#check(hop.url, redirects === 0 ? subject : `the redirect from ${subject} to ${hop.url.origin}`);
        const response = await this.#send(request, hop);
        if (!isRedirect(response, request)) {
          const headers = Object.entries(response.headers).map(([name, value]) => [name, [value].flat().join(', ')]);
          const body = await readBody(response, request, subject);
          return { status: response.statusCode, headers: Object.fromEntries(headers), body, url: hop.url };
        }
        discard(response.body);
        const url = URL.parse(String(response.headers.location), hop.url);
        if (!url) throw new FetchError('Invalid', `${subject} redirects to an invalid URL`);
        hop = { url, hasCredentials: hop.hasCredentials && url.origin === first.origin, signal };
      }
    } catch (error) {
      throw asFetchError(error, hop);
    }
    throw new FetchError('Invalid', `${subject} redirects more than ${MOST_REDIRECTS} times`);
  }

  #check(url: URL, subject: string): void {
    if (!/^https?:$/.test(url.protocol)) throw new FetchError('Invalid', `${subject} is not an HTTPS URL`);
    requireAllowed(this.settings.allowed, url, subject);
    if (url.protocol === 'http:' && !this.settings.insecure) {
      throw new FetchError('NotAllowed', `${subject} is plain HTTP, which needs insecure: true`);
    }
    if (url.username || url.password) {
      throw new FetchError('Invalid', `${subject} holds a user name or password; put credentials in a Secret`);
    }
  }

  async #send(request: HttpRequest, hop: Hop): Promise<Dispatcher.ResponseData> {
    const { url, signal } = hop;
    const { method = 'GET', body } = request;
    const { tls = {} } = this.settings;
    const agent = await agentFor(url, hop.hasCredentials ? tls : { ca: tls.ca });
    const headers = headersFor(request, hop);
    const send = (): Promise<Dispatcher.ResponseData> =>
      untilAborted(
        agent.request({ origin: url.origin, path: url.pathname + url.search, method, headers, body, signal }),
        signal,
      );
    return send().catch((error) => {
      if (method === 'POST' || !STALE_CONNECTION.test(error?.code)) throw error;
      return send();
    });
  }
}

/** undici notices an abort only once the connection is made. */
function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const abort = (): void => reject(signal.reason);
  signal.addEventListener('abort', abort);
  if (signal.aborted) abort();
  work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  return promise;
}
