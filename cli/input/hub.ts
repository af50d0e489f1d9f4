import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import { isRecord } from '../../lib/base/json.ts';
import {
  credentialsOf,
  type KubeconfigContext,
  parseKubeconfig,
  selectContext,
} from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { Credentials } from '../../lib/kube/transport.ts';
import { readText } from './files.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const FILE_FIELDS = { cluster: ['certificate-authority'], user: ['client-certificate', 'client-key', 'tokenFile'] };

export interface HubOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace: string;
}

/** Makes paths absolute, relative to the kubeconfig's folder. An exec command with no slash is left for PATH. */
function resolvePaths(fields: Record<string, unknown>, names: readonly string[], folder: string): void {
  for (const name of names) {
    const path = fields[name];
    if (typeof path === 'string' && path) fields[name] = resolve(folder, path);
  }
  const { exec } = fields;
  if (isRecord(exec) && typeof exec.command === 'string' && exec.command.includes(sep))
    resolvePaths(exec, ['command'], folder);
}

function readKubeconfig(file: string): Record<string, unknown> {
  const config = parseKubeconfig(readText(file), file);
  for (const [section, names] of Object.entries(FILE_FIELDS)) {
    for (const entry of [config[`${section}s`]].flat()) {
      const fields = isRecord(entry) && entry[section];
      if (isRecord(fields)) resolvePaths(fields, names, dirname(file));
    }
  }
  return config;
}

function pickContext(
  configs: readonly Record<string, unknown>[],
  origin: string,
  context: string | undefined,
): KubeconfigContext {
  try {
    const access = selectContext(configs, origin, context || undefined);
    if (!access.cluster.server) throw new Error(`${origin} names no server for its context`);
    return access;
  } catch (error) {
    // Rethrow as a plain Error: UnreachableError would be reported as "cannot reach the hub", though no request was made.
    throw new Error(messageOf(error));
  }
}

/** One context of a kubeconfig file, with absolute paths. */
export function accessIn(file: string, context?: string): KubeconfigContext {
  if (!existsSync(file)) throw new Error(`the kubeconfig ${file} does not exist`);
  return pickContext([readKubeconfig(file)], file, context);
}

function inCluster(): KubeconfigContext | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = join(SERVICE_ACCOUNT, 'token');
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return { cluster: { server, 'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt') }, user: { tokenFile } };
}

/** As kubectl: `--kubeconfig`, else the files of KUBECONFIG merged, else ~/.kube/config, else the pod's own account. */
export function hubAccess({ kubeconfig, context }: Omit<HubOptions, 'namespace'>): KubeconfigContext {
  if (kubeconfig) return accessIn(kubeconfig, context);
  const listed = process.env.KUBECONFIG;
  const files = listed ? listed.split(delimiter).filter(Boolean) : [join(homedir(), '.kube', 'config')];
  const found = files.filter((file) => existsSync(file));
  const configs = found.map(readKubeconfig);
  if (configs.some((config) => Object.keys(config).length > 0))
    return pickContext(configs, found.join(delimiter), context);
  const own = listed || context ? undefined : inCluster();
  if (own) return own;
  throw new Error(`there is no kubeconfig in ${files.join(', ')}: name the hub's with --kubeconfig or KUBECONFIG`);
}

export function hubCredentials(options: Omit<HubOptions, 'namespace'>): Credentials {
  return credentialsOf(hubAccess(options));
}

export function openHub(options: Omit<HubOptions, 'namespace'>): KubeClient {
  return new KubeClient(hubCredentials(options));
}
