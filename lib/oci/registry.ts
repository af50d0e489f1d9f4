import { LRUCache } from 'lru-cache';
import type { JsonObject } from '../base/json.ts';
import { printableUrl, requireAllowed } from '../http/allowed.ts';
import type { HttpRequest, HttpResponse } from '../http/client.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { MIB } from '../trees/limits.ts';
import { quoted } from '../trees/paths.ts';
import { type Access, apiHost, type Credentials, cacheKey, clientOf, credentialsIn } from './access.ts';
import { DIGEST, jsonIn, recordsOf, requireDigest, sha256, stringOf } from './content.ts';
import { ecrCredentials, ecrRegion } from './ecr.ts';
import { alsoAllowing, type Login, logIn } from './login.ts';

/** The size that the distribution specification asks registries and clients to support. */
const MAX_MANIFEST_BYTES = 4 * MIB;
const MAX_LIST_BYTES = 8 * MIB;
const MAX_PAGES = 200;
export const DOWNLOAD_DEADLINE_MS = 60_000;
const ACCEPT = [
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
].join(', ');
const REPOSITORY_URL = /^oci:\/\/([\w.-]+(?::\d+)?|\[[\da-f:]+\](?::\d+)?)((?:\/[a-z\d][a-z\d._-]*)+)\/?$/;
const ANSWER_WITHOUT_TLS = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/;
const TAG = /^\w[\w.-]{0,127}$/;

/** What earlier requests found out about a repository, so that a poll is one request. */
interface Session {
  origin?: string;
  login?: Promise<Login>;
}

const sessions = new LRUCache<string, Session>({ max: 2000, ttl: 3600_000 });

type Request = Omit<HttpRequest, 'url'>;

/** One repository of an OCI registry. It throws only FetchError. */
export class Repository {
  /** `oci://host/name`, for messages. */
  readonly url: string;
  readonly #access: Access;
  readonly #host: string;
  readonly #name: string;
  readonly #session: Session;

  constructor(url: string, access: Access) {
    const [, host, path] = REPOSITORY_URL.exec(url.trim()) ?? [];
    if (!host || !path || !URL.canParse(`https://${host}`)) {
      const form = 'oci://HOST/NAME, with the name in lower case and without a tag, a digest or a user';
      throw new FetchError('Invalid', `${printableUrl(url)} is not of the form ${form}`);
    }
    this.url = `oci://${host}${path}`;
    requireAllowed(access.http.settings.allowed, this.url);
    this.#access = { ...access, http: clientOf(access) };
    this.#host = apiHost(host.toLowerCase());
    const isOfficialImage = this.#host === apiHost('docker.io') && path.lastIndexOf('/') === 0;
    this.#name = isOfficialImage ? `library${path}` : path.slice(1);
    const key = cacheKey(access, this.url);
    this.#session = sessions.get(key) ?? {};
    sessions.set(key, this.#session, { noUpdateTTL: true });
  }

  /** `oci://host/name:tag` or `oci://host/name@digest`. Throws if the reference is neither. */
  nameOf(reference: string): string {
    if (DIGEST.test(reference)) return `${this.url}@${reference}`;
    if (TAG.test(reference)) return `${this.url}:${reference}`;
    throw new FetchError('Invalid', `${this.url}: ${quoted(reference)} is neither a tag nor a digest`);
  }

  /** The digest that a tag stands for. */
  async resolve(tag: string): Promise<string> {
    const subject = this.nameOf(tag);
    const request = { headers: { accept: ACCEPT }, maxBytes: MAX_MANIFEST_BYTES };
    const head = await this.#request(`manifests/${tag}`, { ...request, method: 'HEAD' });
    // A registry need not send the digest, and some proxies take no HEAD.
    const digest = head.status === 405 ? '' : (this.#require(head, subject).headers['docker-content-digest'] ?? '');
    if (DIGEST.test(digest)) return digest;
    return sha256(this.#require(await this.#request(`manifests/${tag}`, request), subject).body);
  }

  /** A manifest or an index. One that is asked for by digest is checked against it. */
  async manifest(reference: string): Promise<JsonObject> {
    const subject = this.nameOf(reference);
    const request = { headers: { accept: ACCEPT }, maxBytes: MAX_MANIFEST_BYTES };
    const { body } = this.#require(await this.#request(`manifests/${reference}`, request), subject);
    if (DIGEST.test(reference)) requireDigest(body, reference, this.url);
    const manifest = jsonIn(body);
    if (manifest?.schemaVersion !== 2) throw new FetchError('Invalid', `${subject} is not an OCI manifest`);
    return manifest;
  }

  /** The digest in an entry of `layers` or `manifests`. A tag in its place would escape the digest check. */
  digestIn(descriptor: JsonObject): string {
    const digest = stringOf(descriptor.digest);
    if (DIGEST.test(digest)) return digest;
    throw new FetchError('Invalid', `${this.url}: a manifest has an entry without a valid digest`);
  }

  /** The size that a layer states, which is the most that `blob` reads. */
  sizeIn({ size }: JsonObject): number {
    if (typeof size === 'number' && Number.isSafeInteger(size) && size >= 0) return size;
    throw new FetchError('Invalid', `${this.url}: a manifest has a layer without a valid size`);
  }

  /** A layer's bytes. The caller has checked `sizeIn(layer)` against its limit. A layer's `urls` are never followed. */
  async blob(layer: JsonObject): Promise<Buffer> {
    const digest = this.digestIn(layer);
    // The room above a small layer's size is for the body of an error.
    const request = { maxBytes: Math.max(this.sizeIn(layer), 16 * 1024), deadlineMs: DOWNLOAD_DEADLINE_MS };
    const { body } = this.#require(await this.#request(`blobs/${digest}`, request), `${this.url}: layer ${digest}`);
    requireDigest(body, digest, this.url);
    return body;
  }

  async tags(): Promise<string[]> {
    const pages = await this.#pages('tags/list?n=1000', 'tags');
    return pages.flatMap(({ tags }) => (Array.isArray(tags) ? tags.map(stringOf) : []));
  }

  /** The descriptors of what refers to a manifest. It fails as `NotFound` on a registry without that API. */
  async referrers(digest: string): Promise<JsonObject[]> {
    const pages = await this.#pages(`referrers/${digest}`, 'referrers');
    return pages.flatMap(({ manifests }) => recordsOf(manifests));
  }

  /** All pages or an error, since the highest version of part of a list could be a downgrade. */
  async #pages(path: string, noun: string): Promise<JsonObject[]> {
    const pages: JsonObject[] = [];
    let bytes = 0;
    for (let next: string | undefined = path; next !== undefined;) {
      const response = await this.#request(next, { maxBytes: MAX_LIST_BYTES, gzip: true });
      const page = jsonIn(this.#require(response, this.url).body);
      if (!page) throw new FetchError('Invalid', `${this.url}: the list of ${noun} is not JSON`);
      bytes += response.body.length;
      if (pages.push(page) > MAX_PAGES || bytes > MAX_LIST_BYTES) {
        const limit = `${MAX_PAGES} pages or ${MAX_LIST_BYTES / MIB} MiB`;
        throw new FetchError('TooLarge', `${this.url}: the list of ${noun} is past the limit of ${limit}`);
      }
      const link = /<([^<>]*)>[^<]*\brel="?next\b/i.exec(response.headers.link ?? '')?.[1];
      // Only the query is taken, since a registry behind a proxy may name itself by an inner address.
      next = link && `${path.split('?')[0]}${URL.parse(link, response.url)?.search ?? ''}`;
    }
    return pages;
  }

  #require(response: HttpResponse, subject: string): HttpResponse {
    if (response.status === 200) return response;
    const error = statusError(response.status, subject);
    const { secret } = this.#access;
    if (error.failure !== 'Unauthorized' || !secret || credentialsIn(secret, this.#host, this.#name)) throw error;
    throw new FetchError('Unauthorized', `${error.message}; the Secret has none for ${this.#host}`);
  }

  /** `insecure` allows plain HTTP and does not ask for it, so TLS is tried first. ECR always has TLS. */
  async #request(path: string, request: Request): Promise<HttpResponse> {
    const session = this.#session;
    const mayFallBack = !session.origin && this.#access.http.settings.insecure && !ecrRegion(this.#host);
    const secure = new URL(`https://${this.#host}`).origin;
    const origin = session.origin ?? secure;
    return this.#authorized(origin, path, request).catch((error: FetchError) => {
      if (error.failure !== 'Unreachable') throw error;
      const isPlain = ANSWER_WITHOUT_TLS.test(error.message);
      // A server that has answered over TLS, or has shown a bad certificate, is not a plain one.
      const hasTls = session.origin === secure || (!isPlain && error.message.includes('TLS handshake'));
      if (mayFallBack && !hasTls) return this.#authorized(new URL(`http://${this.#host}`).origin, path, request);
      session.origin = undefined;
      if (!isPlain) throw error;
      throw new FetchError('Unreachable', `${error.message}; a registry with plain HTTP needs insecure: true`);
    });
  }

  async #authorized(origin: string, path: string, request: Request): Promise<HttpResponse> {
    const session = this.#session;
    const base = `${origin}/v2/${this.#name}/`;
    const http = alsoAllowing(this.#access.http, base);
    const send = (login: Login | undefined): Promise<HttpResponse> => {
      const credentials = login?.authorization ? { authorization: login.authorization } : undefined;
      return http.request({ ...request, url: base + path, credentials });
    };
    const earlier = session.origin === origin ? session.login : undefined;
    /** Requests that are refused together share one login. */
    const renew = (challenge: string): Promise<Login> => {
      if (!session.login || session.login === earlier) session.login = this.#logIn(challenge, origin);
      return session.login;
    };
    const known = await earlier?.catch(() => undefined);
    const isExpired = known !== undefined && known.renewAt <= Date.now();
    const response = await send(isExpired ? await renew(known.challenge) : known);
    if (session.origin !== origin) Object.assign(session, { origin, login: undefined });
    // A challenge from where a redirect led is not the registry's, and gets no credentials.
    if (response.url.origin !== origin) return response;
    // ECR answers 403 to a token that has expired.
    const challenge = response.status === 401 ? (response.headers['www-authenticate'] ?? '') : known?.challenge;
    if (![401, 403].includes(response.status) || challenge === undefined) return response;
    const login = await renew(challenge);
    return login.authorization === known?.authorization ? response : send(login);
  }

  async #logIn(challenge: string, origin: string): Promise<Login> {
    const access = this.#access;
    const region = access.mayUseIam ? ecrRegion(this.#host) : undefined;
    const credentials: Credentials | undefined =
      credentialsIn(access.secret, this.#host, this.#name) ?? (region ? await ecrCredentials(region) : undefined);
    return logIn(challenge, { access, credentials, origin, repository: this.#name, subject: this.url });
  }
}
