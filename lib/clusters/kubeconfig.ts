import { isRecord } from '../base/json.ts';
import { UnreachableError } from '../kube/errors.ts';
import type { Credentials, Endpoint } from '../kube/transport.ts';
import { parseYaml } from '../manifests/read.ts';
import type { ResolveCredentials } from './local-credentials.ts';

type KubeconfigFields = Record<string, unknown>;

/** One context of a kubeconfig: its cluster and its user, with the file's own field names. */
export interface KubeconfigContext {
  readonly cluster: KubeconfigFields;
  readonly user: KubeconfigFields;
}

/** All that a stored kubeconfig may set. The rest would run a program, read a file or change who we act as. */
const STORED_FIELDS: Readonly<Record<keyof KubeconfigContext, readonly string[]>> = {
  cluster: [
    'server',
    'certificate-authority-data',
    'insecure-skip-tls-verify',
    'tls-server-name',
    'proxy-url',
    'disable-compression',
    'extensions',
  ],
  user: ['token', 'client-certificate-data', 'client-key-data', 'username', 'password', 'extensions'],
};

export function parseKubeconfig(text: string, origin: string): KubeconfigFields {
  const [config = {}] = parseYaml(text, origin);
  if (!isRecord(config)) throw new UnreachableError('Credentials', `${origin} is not a kubeconfig`);
  return config;
}

function entriesOf(configs: readonly KubeconfigFields[], section: string): KubeconfigFields[] {
  return configs.flatMap((config) => config[`${section}s`] ?? []).filter(isRecord);
}

/** Picks a context as kubectl does: of several files, the first to define a name wins. */
export function selectContext(
  configs: readonly KubeconfigFields[],
  origin: string,
  context?: string,
): KubeconfigContext {
  const find = (section: string, name: unknown): KubeconfigFields => {
    const found = entriesOf(configs, section).find((entry) => entry.name === name);
    if (!found) throw new UnreachableError('Credentials', `${origin} has no ${section} named ${JSON.stringify(name)}`);
    return isRecord(found[section]) ? found[section] : {};
  };
  const contexts = entriesOf(configs, 'context');
  const current = configs.map((config) => config['current-context']).find(Boolean);
  const name = context ?? current ?? (contexts.length === 1 ? contexts[0]?.name : undefined);
  if (!name) throw new UnreachableError('Credentials', `${origin} sets no current-context`);
  const { cluster, user } = find('context', name);
  return { cluster: find('cluster', cluster), user: user ? find('user', user) : {} };
}

/** A kubeconfig with a context, a cluster and a user for each name. The first is the current context. */
export function buildKubeconfig(contexts: Readonly<Record<string, KubeconfigContext>>): KubeconfigFields {
  const entries = Object.entries(contexts);
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: entries.map(([name, { cluster }]) => ({ name, cluster })),
    users: entries.map(([name, { user }]) => ({ name, user })),
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    'current-context': entries[0]?.[0],
  };
}

/** The text of a kubeconfig with one context. JSON is also YAML. */
export function toKubeconfig(access: KubeconfigContext): string {
  return JSON.stringify(buildKubeconfig({ target: access }));
}

/** The first field that a stored kubeconfig may not set. */
function firstUnsafeField(access: KubeconfigContext): string | undefined {
  const unsafe = (['cluster', 'user'] as const).flatMap((section) =>
    Object.keys(access[section])
      .filter((field) => access[section][field] && !STORED_FIELDS[section].includes(field))
      .map((field) => `${section}.${field}`),
  );
  return unsafe[0];
}

function nonEmptyString(value: unknown): string | undefined {
  return typeof value === 'string' && value ? value : undefined;
}

function fromBase64(value: unknown): Buffer | undefined {
  return nonEmptyString(value) ? Buffer.from(String(value), 'base64') : undefined;
}

/** Uses only the fields of `STORED_FIELDS`, so it reads no file and runs no program. */
function endpointOf({ cluster, user }: KubeconfigContext): Endpoint {
  const basic =
    nonEmptyString(user.username) && `Basic ${Buffer.from(`${user.username}:${user.password}`).toString('base64')}`;
  const authorization = nonEmptyString(user.token) ? `Bearer ${String(user.token).trim()}` : basic;
  const servername = nonEmptyString(cluster['tls-server-name']);
  return {
    server: nonEmptyString(cluster.server) ?? '',
    proxy: nonEmptyString(cluster['proxy-url']),
    tls: {
      ca: fromBase64(cluster['certificate-authority-data']),
      cert: fromBase64(user['client-certificate-data']),
      key: fromBase64(user['client-key-data']),
      rejectUnauthorized: cluster['insecure-skip-tls-verify'] !== true,
      ...(servername && { servername }),
    },
    headers: authorization ? { authorization } : {},
  };
}

/** Trusts `access`: it may run programs and read files. client-node is slow to load, so it is loaded only for those. */
export function credentialsOf(access: KubeconfigContext): Credentials {
  const plain = endpointOf(access);
  if (!firstUnsafeField(access)) return async () => plain;
  // client-node knows kubectl's tokenFile under another name.
  const kubeconfig = toKubeconfig({ ...access, user: { ...access.user, 'token-file': access.user.tokenFile } });
  let resolve: ResolveCredentials | undefined;
  return async (renew) => {
    if (renew || !resolve) resolve = (await import('./local-credentials.ts')).credentialResolver(kubeconfig);
    const { ca, cert, key, headers = {} } = await resolve();
    const given = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), `${value}`.trim()]);
    return {
      ...plain,
      tls: { ...plain.tls, ca, cert, key },
      headers: { ...plain.headers, ...Object.fromEntries(given) },
    };
  };
}

/** Rule 10: for a kubeconfig from the hub or from Secrets Manager. Nothing on this path can run a program or read a file. */
export function storedCredentials(text: string, origin: string): Credentials {
  const access = selectContext([parseKubeconfig(text, origin)], origin);
  const refused = firstUnsafeField(access);
  if (refused) {
    const remedy = 'it may not run programs, read files or impersonate: embed a token or certificate, or use eks';
    throw new UnreachableError('Credentials', `${origin} sets ${refused}, but ${remedy}`);
  }
  const endpoint = endpointOf(access);
  return async () => endpoint;
}
