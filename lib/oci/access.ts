import { digestOf, isRecord } from '../base/json.ts';
import { HttpClient } from '../http/client.ts';
import { FetchError } from '../http/errors.ts';

const DOCKER_CONFIGS = ['.dockerconfigjson', '.dockercfg'];
const DOCKER_HUB = /^(index\.|registry-1\.)?docker\.io$/;

/** The data of a Secret, decoded from base64. */
export type SecretData = Readonly<Record<string, string | Buffer>>;

/** How a registry or a Helm repository is reached, and as whom. */
export interface Access {
  /** Its `allowed` prefixes are a Tenant's own: `oci://host/team` covers that team's part of the registry's API. */
  readonly http: HttpClient;
  readonly secret?: SecretData;
  /** Whether the function's own role may log in to an ECR registry for which the Secret has nothing. */
  readonly mayUseIam?: boolean;
}

export type Credentials =
  | { readonly username: string; readonly password: string }
  | { readonly bearerToken: string }
  /** What `docker login` stores for ACR and others: an OAuth refresh token. */
  | { readonly identityToken: string };

export function apiHost(host: string): string {
  return DOCKER_HUB.test(host) ? 'registry-1.docker.io' : host.replace(/:443$/, '');
}

/** Without the BOM and the last newline that `kubectl create secret --from-file` keeps. */
function textOf(value: unknown): string {
  const text = typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : '';
  return text.replace(/^\uFEFF/, '').replace(/\r?\n$/, '');
}

function dockerEntries(text: string): [string, unknown][] {
  try {
    const config = JSON.parse(text);
    return Object.entries(config.auths ?? config);
  } catch {
    throw new FetchError('Invalid', "the Secret's Docker config is not a JSON object");
  }
}

function fromDockerEntry(entry: unknown): Credentials | undefined {
  if (!isRecord(entry)) return undefined;
  if (entry.registrytoken) return { bearerToken: textOf(entry.registrytoken) };
  if (entry.identitytoken) return { identityToken: textOf(entry.identitytoken) };
  const [username = '', ...rest] = textOf(Buffer.from(textOf(entry.auth), 'base64')).split(':');
  if (rest.length > 0) return { username, password: rest.join(':') };
  return entry.password ? { username: textOf(entry.username), password: textOf(entry.password) } : undefined;
}

/** The entry for the host with the longest path that leads to the repository, as the kubelet chooses. */
function fromDockerConfig(text: string, host: string, repository: string): Credentials | undefined {
  const matches = dockerEntries(text).flatMap(([key, entry]) => {
    const [name = '', ...segments] = key.replace(/^\w+:\/\//, '').split('/');
    const path = `${segments.filter(Boolean).join('/')}/`.replace(/^(v[12])?\//, '');
    return apiHost(name.toLowerCase()) === host && `${repository}/`.startsWith(path) ? [{ path, entry }] : [];
  });
  return fromDockerEntry(matches.sort((a, b) => b.path.length - a.path.length)[0]?.entry);
}

/** What the Secret has for a repository on a host. */
export function credentialsIn(secret: SecretData | undefined, host: string, path: string): Credentials | undefined {
  if (!secret) return undefined;
  const config = DOCKER_CONFIGS.map((key) => textOf(secret[key])).find(Boolean);
  const listed = config && fromDockerConfig(config, apiHost(host), path);
  if (listed) return listed;
  if (secret.bearerToken) return { bearerToken: textOf(secret.bearerToken).trim() };
  if (!secret.username && !secret.password) return undefined;
  if (!secret.username || !secret.password) {
    throw new FetchError('Invalid', 'the Secret needs both a username and a password');
  }
  return { username: textOf(secret.username), password: textOf(secret.password) };
}

export function authorizationOf(credentials: Credentials | undefined): string | undefined {
  if (!credentials || 'identityToken' in credentials) return undefined;
  if ('bearerToken' in credentials) return `Bearer ${credentials.bearerToken}`;
  return `Basic ${Buffer.from(`${credentials.username}:${credentials.password}`).toString('base64')}`;
}

/** The access's client, with the CA and the client certificate that the Secret has under Flux's keys. */
export function clientOf({ http, secret = {} }: Access): HttpClient {
  const [ca, cert, key] = ['ca.crt', 'tls.crt', 'tls.key'].map((name) => textOf(secret[name]) || undefined);
  const tls = { ...http.settings.tls, ...(ca && { ca }), ...((cert || key) && { cert, key }) };
  return new HttpClient({ ...http.settings, tls });
}

function serverOf(text: string | URL): string | undefined {
  const url = URL.parse(text);
  return url ? `${url.protocol === 'http:' ? 'http' : 'tls'} ${apiHost(url.host.toLowerCase())}` : undefined;
}

/**
 * The access for a URL that an index or a chart names, when `access` was given for `sourceUrl`. Another server gets
 * neither the password nor the client certificate. A Docker config stays, since each of its entries names its host.
 */
export function accessElsewhere(access: Access, sourceUrl: string | URL | undefined, url: string | URL): Access {
  const server = sourceUrl && serverOf(sourceUrl);
  if (server && server === serverOf(url)) return access;
  const { settings } = clientOf(access);
  return {
    http: new HttpClient({ ...settings, tls: { ca: settings.tls?.ca } }),
    secret: Object.fromEntries(Object.entries(access.secret ?? {}).filter(([key]) => DOCKER_CONFIGS.includes(key))),
    mayUseIam: access.mayUseIam,
  };
}

/** A key under which only callers with the same credentials and the same rights share what is cached. */
export function cacheKey({ http, secret = {}, mayUseIam }: Access, subject: string): string {
  const { allowed, insecure, tls } = http.settings;
  const data = Object.entries(secret).map(([key, value]) => [key, value.toString()]);
  return digestOf([subject, allowed, insecure, tls, mayUseIam, data]);
}
