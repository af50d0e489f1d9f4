import { setTimeout as sleep } from 'node:timers/promises';
import { isRecord, parseJson, toJson } from '../base/json.ts';
import { ApiError, blameHub, ignoreCodes, isGone, UnreachableError } from './errors.ts';
import { FIELD_MANAGER } from './managed-fields.ts';
import type { HasMetadata, KubeObject, Metadata } from './objects.ts';
import { type Collection, type Location, pathOf, type Query } from './paths.ts';
import { type Credentials, type HttpRequest, type HttpResponse, Transport } from './transport.ts';

const READ_DEADLINE_MS = 15_000;
/** Longer than an admission webhook's default timeout, so that its failure is reported as such. */
const WRITE_DEADLINE_MS = 20_000;
const THROTTLED_TRIES = 5;
const PAGE_SIZE = 2000;

/** No object is ever at this version, so an apply that carries it can only create. */
const CREATE_ONLY_VERSION = '1';

const JSON_TYPE = 'application/json';
const METADATA = `${JSON_TYPE};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,${JSON_TYPE}`;
const METADATA_LIST = `${JSON_TYPE};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,${JSON_TYPE}`;

export interface RequestOptions {
  readonly body?: unknown;
  readonly accept?: string;
  readonly contentType?: string;
  readonly deadlineMs?: number;
  readonly signal?: AbortSignal;
}

export interface ReadOptions extends Pick<RequestOptions, 'deadlineMs' | 'signal'> {
  readonly metadataOnly?: boolean;
}

export interface ListOptions extends ReadOptions {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** Take the API server's cached view, which is cheap but may lag. */
  readonly cached?: boolean;
  readonly pageSize?: number;
}

export interface WriteOptions {
  readonly dryRun?: boolean;
  /** Answer with the object's metadata alone. */
  readonly metadataOnly?: boolean;
}

export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
  readonly isLast: boolean;
}

interface List<T> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: T[] | null;
}

/** What was observed of an object. A request can outlive its pass, so every update and delete carries it. */
export type Preconditions = Pick<Metadata, 'uid' | 'resourceVersion'>;

export function preconditionsOf({ uid, resourceVersion }: Preconditions): Preconditions {
  return { uid, resourceVersion };
}

/** The server reads an apply as YAML, in which these characters are line breaks or errors unless escaped. */
function encode(body: unknown): string {
  return toJson(body).replace(
    /[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

interface ClientMode {
  readonly impersonate?: string;
  readonly dryRun?: boolean;
  readonly isHub?: boolean;
}

/** The API server takes a delete's options from the body if there is one, and any other request's from the query. */
function asDryRun(method: string, path: string, body: unknown): { readonly path: string; readonly body: unknown } {
  if (method === 'GET') return { path, body };
  const query = /[?&]dryRun=All(&|$)/.test(path) ? '' : `${path.includes('?') ? '&' : '?'}dryRun=All`;
  return { path: path + query, body: method === 'DELETE' && isRecord(body) ? { ...body, dryRun: ['All'] } : body };
}

export class KubeClient {
  readonly #transport: Transport;
  readonly #mode: ClientMode;
  readonly #headers: Readonly<Record<string, string>>;

  constructor(source: Credentials | Transport, mode: ClientMode = {}) {
    this.#transport = source instanceof Transport ? source : new Transport(source);
    this.#mode = mode;
    this.#headers = { 'user-agent': FIELD_MANAGER, ...(mode.impersonate && { 'impersonate-user': mode.impersonate }) };
  }

  /** A client on the same connections that impersonates `user`. */
  as(user: string): KubeClient {
    return new KubeClient(this.#transport, { ...this.#mode, impersonate: user });
  }

  /** A client on the same connections that cannot write: it sends every request but a GET as a dry run. */
  dryRun(): KubeClient {
    return new KubeClient(this.#transport, { ...this.#mode, dryRun: true });
  }

  /** A client on the same connections whose every error passes `isHubError`. */
  asHub(): KubeClient {
    return new KubeClient(this.#transport, { ...this.#mode, isHub: true });
  }

  close(): void {
    this.#transport.close();
  }

  request<T>(method: string, url: string, options: RequestOptions = {}): Promise<T> {
    const response = this.#request<T>(method, url, options);
    return this.#mode.isHub ? response.catch((error: unknown) => Promise.reject(blameHub(error))) : response;
  }

  async #request<T>(method: string, url: string, options: RequestOptions): Promise<T> {
    const { accept = JSON_TYPE, contentType = JSON_TYPE, signal } = options;
    const { path, body } = this.#mode.dryRun ? asDryRun(method, url, options.body) : { path: url, body: options.body };
    const response = await this.#send({
      method,
      path,
      signal,
      body: body === undefined ? undefined : encode(body),
      headers: { ...this.#headers, accept, ...(body !== undefined && { 'content-type': contentType }) },
      deadlineMs: options.deadlineMs ?? (method === 'GET' ? READ_DEADLINE_MS : WRITE_DEADLINE_MS),
    });
    try {
      return parseJson<T>(response.body);
    } catch {
      throw new UnreachableError('Connection', 'the answer was cut short, or is not from a Kubernetes API server');
    }
  }

  /** Undefined only when the server says that this very object does not exist. */
  async get<T extends HasMetadata = KubeObject>(at: Location, options: ReadOptions = {}): Promise<T | undefined> {
    try {
      return await this.request<T>('GET', pathOf(at), {
        ...options,
        accept: options.metadataOnly ? METADATA : JSON_TYPE,
      });
    } catch (error) {
      if (isGone(error, at.name)) return undefined;
      throw error;
    }
  }

  async *pages<T extends HasMetadata = KubeObject>(of: Collection, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    const { labelSelector, fieldSelector, metadataOnly, pageSize = PAGE_SIZE } = options;
    const extent = options.cached ? { resourceVersion: '0' } : { limit: String(pageSize) };
    const accept = metadataOnly ? METADATA_LIST : JSON_TYPE;
    let next: string | undefined;
    do {
      const path = pathOf({ ...of, name: undefined }, { labelSelector, fieldSelector, ...extent, continue: next });
      const list = await this.request<List<T>>('GET', path, { ...options, accept });
      // Items of built-in kinds come without their type.
      const type = { apiVersion: list.apiVersion, kind: list.kind.replace(/List$/, '') };
      const items = (list.items ?? []).map((item) => (metadataOnly ? item : { ...type, ...item }));
      next = list.metadata.continue || undefined;
      yield { items, resourceVersion: list.metadata.resourceVersion, isLast: !next };
    } while (next);
  }

  async list<T extends HasMetadata = KubeObject>(of: Collection, options?: ListOptions): Promise<T[]> {
    const pages: T[][] = [];
    for await (const page of this.pages<T>(of, options)) pages.push(page.items);
    return pages.flat();
  }

  /** Hands over each line of a watch until the server ends it. `deadlineMs` is the longest silence. */
  async watch(of: Collection, query: Query, options: ReadOptions, onLine: (line: string) => void): Promise<void> {
    const decoder = new TextDecoder();
    let partial = '';
    await this.#send({
      method: 'GET',
      path: pathOf({ ...of, name: undefined }, { ...query, watch: 'true' }),
      headers: { ...this.#headers, accept: options.metadataOnly ? METADATA : JSON_TYPE },
      deadlineMs: options.deadlineMs ?? READ_DEADLINE_MS,
      signal: options.signal,
      onData(chunk) {
        const lines = decoder.decode(chunk, { stream: true }).split('\n');
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? '';
        for (const line of lines) onLine(line);
      },
    });
  }

  create<T extends HasMetadata>(of: Collection, object: T, options?: WriteOptions): Promise<T> {
    return this.#write('POST', { ...of, name: undefined }, object, JSON_TYPE, options);
  }

  /** The object's own uid and resourceVersion are the write's preconditions. */
  update<T extends HasMetadata>(at: Location, object: T, options?: WriteOptions): Promise<T> {
    return this.#write('PUT', at, object, JSON_TYPE, options);
  }

  /** A forced server-side apply to the object that was observed. With no `observed`, it can only create the object. */
  apply<T extends HasMetadata>(
    at: Location,
    object: T,
    observed: Preconditions | undefined,
    options?: WriteOptions,
  ): Promise<T> {
    const metadata = { ...object.metadata, ...preconditionsOf(observed ?? { resourceVersion: CREATE_ONLY_VERSION }) };
    // An apply refuses unknown fields anyway. Validation would parse it a second time for duplicate keys, which it cannot have.
    const query = { force: 'true', fieldValidation: 'Ignore' };
    return this.#write('PATCH', at, { ...object, metadata }, 'application/apply-patch+yaml', options, query);
  }

  mergePatch<T extends HasMetadata = KubeObject>(
    at: Location,
    patch: { readonly metadata?: object; readonly [field: string]: unknown },
    observed: Preconditions,
    options?: WriteOptions,
  ): Promise<T> {
    const body = { ...patch, metadata: { ...patch.metadata, ...preconditionsOf(observed) } };
    return this.#write('PATCH', at, body, 'application/merge-patch+json', options);
  }

  /** False when the object has changed or gone since it was read. */
  async writeStatus(at: Location, object: HasMetadata & Pick<KubeObject, 'kind'>, status: unknown): Promise<boolean> {
    const metadata = { name: at.name, namespace: at.namespace, ...preconditionsOf(object.metadata) };
    const body = { apiVersion: at.apiVersion, kind: object.kind, metadata, status };
    // During an upgrade the CRDs may be older than the functions.
    const [options, query] = [{ metadataOnly: true }, { fieldValidation: 'Ignore' }];
    const written = this.#write('PUT', { ...at, subresource: 'status' }, body, JSON_TYPE, options, query);
    return (await written.catch(ignoreCodes(404, 409))) !== undefined;
  }

  /** Gives the object back if it may still exist, and undefined once the server says that it is gone. */
  async delete(
    at: Location,
    observed: Preconditions,
    options: WriteOptions & { readonly propagation?: 'Background' | 'Orphan' } = {},
  ): Promise<KubeObject | undefined> {
    const body = {
      preconditions: preconditionsOf(observed),
      propagationPolicy: options.propagation ?? 'Background',
      dryRun: options.dryRun ? ['All'] : undefined,
    };
    try {
      const path = pathOf(at, { dryRun: body.dryRun?.[0] });
      const response = await this.request<KubeObject>('DELETE', path, { body });
      return response.kind === 'Status' && response.apiVersion === 'v1' ? undefined : response;
    } catch (error) {
      if (isGone(error, at.name)) return undefined;
      throw error;
    }
  }

  #write<T>(
    method: string,
    at: Parameters<typeof pathOf>[0],
    body: unknown,
    contentType: string,
    { dryRun, metadataOnly }: WriteOptions = {},
    query?: Query,
  ): Promise<T> {
    const common = { fieldManager: FIELD_MANAGER, fieldValidation: 'Strict', dryRun: dryRun ? 'All' : undefined };
    const accept = metadataOnly ? METADATA : JSON_TYPE;
    return this.request<T>(method, pathOf(at, { ...common, ...query }), { body, contentType, accept });
  }

  async #send(exchange: HttpRequest): Promise<HttpResponse> {
    const deadline = Date.now() + exchange.deadlineMs;
    for (let attempt = 1; ; attempt++) {
      const response = await this.#exchange(exchange);
      if (response.status >= 200 && response.status < 300) return response;
      const waitMs = (Number(response.retryAfter) || attempt / 4) * 1000 * (1 + Math.random() / 4);
      if (response.status !== 429 || attempt === THROTTLED_TRIES || Date.now() + waitMs > deadline) {
        throw new ApiError(response.status, response.body);
      }
      await sleep(waitMs);
    }
  }

  async #exchange(exchange: HttpRequest): Promise<HttpResponse> {
    try {
      return await this.#transport.send(exchange);
    } catch (error) {
      // Credentials rotate, and a pooled connection dies while a Lambda function is frozen.
      const reason = error instanceof UnreachableError ? error.reason : undefined;
      const isRead = exchange.method === 'GET' && !exchange.onData && !exchange.signal?.aborted;
      if (reason === 'Unauthorized' || (reason === 'Connection' && isRead)) return this.#transport.send(exchange);
      throw error;
    }
  }
}
