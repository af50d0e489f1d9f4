import { LRUCache } from 'lru-cache';
import { ADMIN_NAMESPACE } from '../api/names.ts';
import type { EksCluster, TargetCluster } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { KubeClient } from '../kube/client.ts';
import { Discovery } from '../kube/discovery.ts';
import { Unreachable } from '../kube/errors.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import { dataOf } from '../kube/secrets.ts';
import type { Credentials } from '../kube/transport.ts';
import { SourceError } from '../manifests/manifest.ts';
import { storedCredentials } from './kubeconfig.ts';

/** Keeps well inside Lambda's 1,024 file descriptors. */
const OPEN_CONNECTIONS = 256;

export interface Connection {
  readonly client: KubeClient;
  readonly discovery: Discovery;
}

export type EksAccess = (cluster: EksCluster) => Credentials;

function connectionTo(client: KubeClient): Connection {
  return { client, discovery: new Discovery(client) };
}

export function kubeconfigSecretOf({ spec }: Pick<TargetCluster, 'spec'>): Location | undefined {
  const ref = spec.kubeconfigSecretRef;
  return ref && { ...SECRETS, namespace: ref.namespace ?? ADMIN_NAMESPACE, name: ref.name };
}

/** Connections to the hub and the targets, kept warm by their credentials, so that a rotated one gets a new connection. */
export class Clusters {
  readonly hub: Connection;
  readonly #eks: EksAccess;
  readonly #open: LRUCache<string, Connection>;

  constructor(hub: KubeClient, eks: EksAccess, max = OPEN_CONNECTIONS) {
    this.#open = new LRUCache({ max, dispose: ({ client }) => client.close() });
    this.hub = connectionTo(hub);
    this.#eks = eks;
  }

  /** Sends nothing to the target. Faulty credentials give an Unreachable; a fault of the hub is thrown. */
  async connect(cluster: Pick<TargetCluster, 'spec'>): Promise<Connection | Unreachable> {
    const { eks, kubeconfigSecretRef } = cluster.spec;
    if (eks) return this.#warm(digestOf(eks), () => this.#eks(eks));
    const at = kubeconfigSecretOf(cluster);
    if (!at) return this.hub;
    const origin = `Secret ${at.namespace}/${at.name}`;
    const key = kubeconfigSecretRef?.key ?? 'value';
    const secret = await this.hub.client.get(at);
    const text = secret && dataOf(secret).get(key)?.toString();
    if (!text) return new Unreachable('Credentials', `${origin} ${secret ? `has no key ${key}` : 'does not exist'}`);
    try {
      return this.#warm(digest(text), () => storedCredentials(text, origin));
    } catch (error) {
      if (error instanceof SourceError || error instanceof Unreachable)
        return new Unreachable('Credentials', error.message);
      throw error;
    }
  }

  close(): void {
    this.#open.clear();
    this.hub.client.close();
  }

  #warm(key: string, credentials: () => Credentials): Connection {
    const connection = this.#open.get(key) ?? connectionTo(new KubeClient(credentials()));
    this.#open.set(key, connection);
    return connection;
  }
}
