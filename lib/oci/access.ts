import { digestOf, isRecord } from '../base/json.ts';
import type { HttpClient } from '../http/client.ts';
import { FetchError } from '../http/errors.ts';
import { type SecretData, textIn, withoutClientCertificate, withSecretTls } from '../http/secret.ts';

const DOCKER_CONFIGS = ['.dockerconfigjson', '.dockercfg'];
const DOCKER_HUB = /^(index\.|registry-1\.)?docker\.io$/;

export type { SecretData };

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

/** A field of a Docker config, without the newline that `echo` leaves in `auth`. */
function textOf(value: unknown): string {
  return typeof value === 'string' ? value.replace(/\r?\n$/, '') : '';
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
  const [username = '', ...rest] = textOf(Buffer.from(textOf(entry.auth), 'base64').toString()).split(':');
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
  const config = DOCKER_CONFIGS.map((key) => textIn(secret, key)).find(Boolean);
  const listed = config && fromDockerConfig(config, apiHost(host), path);
  if (listed) return listed;
  const [token, username, password] = ['bearerToken', 'username', 'password'].map((key) => textIn(secret, key));
  if (token) return { bearerToken: token.trim() };
  if (username && password) return { username, password };
  if (username || password) throw new FetchError('Invalid', 'the Secret needs both a username and a password');
  return undefined;
}

export function authorizationOf(credentials: Credentials | undefined): string | undefined {
  if (!credentials || 'identityToken' in credentials) return undefined;
  if ('bearerToken' in credentials) return `Bearer ${credentials.bearerToken}`;
  return `Basic ${Buffer.from(`${credentials.username}:${credentials.password}`).toString('base64')}`;
}

export function clientOf({ http, secret }: Access): HttpClient {
  return withSecretTls(http, secret);
}

/** Undefined for `ssh://`, whose Secret's `password` is the passphrase of a key and goes to no server. */
function serverOf(text: string | URL): string | undefined {
  const url = URL.parse(text);
  if (!url || !['http:', 'https:', 'oci:'].includes(url.protocol)) return undefined;
  return `${url.protocol === 'http:' ? 'http' : 'tls'} ${apiHost(url.host.toLowerCase())}`;
}

/**
 * The access for a URL that an index or a chart names, when `access` was given for `sourceUrl`. Another server gets
 * neither the password nor the client certificate. A Docker config stays, since each of its entries names its host.
 */
export function accessElsewhere(access: Access, sourceUrl: string | URL | undefined, url: string | URL): Access {
  const server = sourceUrl && serverOf(sourceUrl);
  if (server && server === serverOf(url)) return access;
  return {
    http: withoutClientCertificate(clientOf(access)),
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
