import { requireAllowed } from '../http/allowed.ts';
import { HttpClient, type HttpResponse } from '../http/client.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { MIB } from '../trees/limits.ts';
import { type Access, accessElsewhere, authorizationOf, type Credentials } from './access.ts';
import { jsonIn, stringOf } from './content.ts';

/** The token specification's default. */
const DEFAULT_TOKEN_SECONDS = 60;

/** How a registry let us in. */
export interface Login {
  /** The `WWW-Authenticate` header, with which a new token is asked for without being refused first. */
  readonly challenge: string;
  readonly authorization: string | undefined;
  readonly renewAt: number;
}

export interface LoginRequest {
  readonly access: Access;
  readonly credentials: Credentials | undefined;
  readonly origin: string;
  readonly repository: string;
  /** For messages. */
  readonly subject: string;
}

/** The same client, which may also reach a prefix. */
export function alsoAllowing(http: HttpClient, prefix: string): HttpClient {
  const { allowed } = http.settings;
  return allowed === 'any' ? http : new HttpClient({ ...http.settings, allowed: [...allowed, prefix] });
}

function parameterOf(challenge: string, name: string): string | undefined {
  const [, inQuotes, bare] = new RegExp(`[\\s,]${name}=(?:"([^"]*)"|([^\\s,]*))`, 'i').exec(challenge) ?? [];
  return inQuotes ?? bare;
}

function askForToken(challenge: string, request: LoginRequest): Promise<HttpResponse> {
  const { access, credentials, origin, repository, subject } = request;
  const url = URL.parse(parameterOf(challenge, 'realm') ?? '');
  if (!url) throw new FetchError('Invalid', `${subject}: the registry names no valid token server`);
  if (url.protocol === 'http:' && origin.startsWith('https:')) {
    throw new FetchError('NotAllowed', `${subject}: the registry has TLS, but its token server is plain HTTP`);
  }
  // A token server on the registry's own origin is part of the registry. A Tenant must list any other.
  const http = url.origin === origin ? alsoAllowing(access.http, url.href) : accessElsewhere(access, origin, url).http;
  // The scope is ours and not the challenge's, so that no token can do more than pull this repository.
  const service = parameterOf(challenge, 'service');
  const query = { scope: `repository:${repository}:pull`, ...(service && { service }) };
  if (credentials && 'identityToken' in credentials) {
    const grant = { grant_type: 'refresh_token', client_id: 'kubeferry', refresh_token: credentials.identityToken };
    const body = new URLSearchParams({ ...query, ...grant }).toString();
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    // The body is a credential, so no redirect may carry it to another server.
    requireAllowed(http.settings.allowed, url);
    const confined = new HttpClient({ ...http.settings, allowed: [url.href] });
    return confined.request({ url, method: 'POST', headers, body, maxBytes: MIB });
  }
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const authorization = authorizationOf(credentials);
  return http.request({ url, credentials: authorization ? { authorization } : {}, maxBytes: MIB });
}

/** Answers a Basic or a Bearer challenge. */
export async function logIn(challenge: string, request: LoginRequest): Promise<Login> {
  const { credentials, subject } = request;
  if (!/(^|,)\s*Bearer\s/i.test(challenge) || (credentials && 'bearerToken' in credentials)) {
    return { challenge, authorization: authorizationOf(credentials), renewAt: Number.POSITIVE_INFINITY };
  }
  const askedAt = Date.now();
  const response = await askForToken(challenge, request);
  if (response.status !== 200) throw statusError(response.status, `${subject}: its token server ${response.url.host}`);
  const answer = jsonIn(response.body);
  const token = stringOf(answer?.token) || stringOf(answer?.access_token);
  if (!token) throw new FetchError('Invalid', `${subject}: its token server ${response.url.host} gave no token`);
  const seconds = Number(answer?.expires_in) || DEFAULT_TOKEN_SECONDS;
  return { challenge, authorization: `Bearer ${token}`, renewAt: askedAt + seconds * 900 };
}
