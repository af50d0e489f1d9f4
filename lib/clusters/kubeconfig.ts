import { isRecord } from '../base/json.ts';
import { Unreachable } from '../kube/errors.ts';
import type { Credentials, Endpoint } from '../kube/transport.ts';
import { parseYaml } from '../manifests/read.ts';
import type { Resolve } from './local-credentials.ts';

type Fields = Record<string, unknown>;

/** One context of a kubeconfig: its cluster and its user, with the file's own field names. */
export interface Access {
  readonly cluster: Fields;
  readonly user: Fields;
}

/** All that a stored kubeconfig may set. The rest would run a program, read a file or change who we act as. */
const STORED_FIELDS: Readonly<Record<keyof Access, readonly string[]>> = {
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

export function parseKubeconfig(text: string, origin: string): Fields {
  const [config = {}] = parseYaml(text, origin);
  if (!isRecord(config)) throw new Unreachable('Credentials', `${origin} is not a kubeconfig`);
  return config;
}

function entriesOf(configs: readonly Fields[], section: string): Fields[] {
  return configs.flatMap((config) => config[`${section}s`] ?? []).filter(isRecord);
}

/** Picks a context as kubectl does: of several files, the first to define a name wins. */
export function selectAccess(configs: readonly Fields[], origin: string, context?: string): Access {
  const find = (section: string, name: unknown): Fields => {
    const found = entriesOf(configs, section).find((entry) => entry.name === name);
    if (!found) throw new Unreachable('Credentials', `${origin} has no ${section} named ${JSON.stringify(name)}`);
    return isRecord(found[section]) ? found[section] : {};
  };
  const contexts = entriesOf(configs, 'context');
  const current = configs.map((config) => config['current-context']).find(Boolean);
  const name = context ?? current ?? (contexts.length === 1 ? contexts[0]?.name : undefined);
  if (!name) throw new Unreachable('Credentials', `${origin} sets no current-context`);
  const { cluster, user } = find('context', name);
  return { cluster: find('cluster', cluster), user: user ? find('user', user) : {} };
}

export function toKubeconfig({ cluster, user }: Access): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'target', cluster }],
    users: [{ name: 'target', user }],
    contexts: [{ name: 'target', context: { cluster: 'target', user: 'target' } }],
    'current-context': 'target',
  });
}

/** The first field that is not plain data. */
function activeField(access: Access): string | undefined {
  const active = (['cluster', 'user'] as const).flatMap((section) =>
    Object.keys(access[section])
      .filter((field) => access[section][field] && !STORED_FIELDS[section].includes(field))
      .map((field) => `${section}.${field}`),
  );
  return active[0];
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' && value ? value : undefined;
}

function decoded(value: unknown): Buffer | undefined {
  return textOf(value) ? Buffer.from(String(value), 'base64') : undefined;
}

/** From the plain data alone. */
function endpointOf({ cluster, user }: Access): Endpoint {
  const basic = textOf(user.username) && `Basic ${Buffer.from(`${user.username}:${user.password}`).toString('base64')}`;
  const authorization = textOf(user.token) ? `Bearer ${String(user.token).trim()}` : basic;
  const servername = textOf(cluster['tls-server-name']);
  return {
    server: textOf(cluster.server) ?? '',
    proxy: textOf(cluster['proxy-url']),
    tls: {
      ca: decoded(cluster['certificate-authority-data']),
      cert: decoded(user['client-certificate-data']),
      key: decoded(user['client-key-data']),
      rejectUnauthorized: cluster['insecure-skip-tls-verify'] !== true,
      ...(servername && { servername }),
    },
    headers: authorization ? { authorization } : {},
  };
}

/** Trusts `access`: it may run programs and read files. client-node is slow to load, so it is loaded only for those. */
export function credentialsOf(access: Access): Credentials {
  const plain = endpointOf(access);
  if (!activeField(access)) return async () => plain;
  // client-node knows kubectl's tokenFile under another name.
  const kubeconfig = toKubeconfig({ ...access, user: { ...access.user, 'token-file': access.user.tokenFile } });
  let resolve: Resolve | undefined;
  return async (renew) => {
    if (renew || !resolve) resolve = (await import('./local-credentials.ts')).resolverOf(kubeconfig);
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
  const access = selectAccess([parseKubeconfig(text, origin)], origin);
  const refused = activeField(access);
  if (refused) {
    const remedy = 'it may not run programs, read files or impersonate: embed a token or certificate, or use eks';
    throw new Unreachable('Credentials', `${origin} sets ${refused}, but ${remedy}`);
  }
  const endpoint = endpointOf(access);
  return async () => endpoint;
}
