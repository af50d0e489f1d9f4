import { LRUCache } from 'lru-cache';
import { ADMIN_NAMESPACE } from '../api/names.ts';
import type { EksCluster, TargetCluster } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { KubeClient } from '../kube/client.ts';
import { Discovery } from '../kube/discovery.ts';
import { UnreachableError } from '../kube/errors.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import { decodeData } from '../kube/secrets.ts';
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

/** Connections to the hub and the targets, cached by their credentials, so that rotated credentials get a new connection. */
export class Clusters {
  readonly hub: Connection;
  readonly #eks: EksAccess;
  readonly #open: LRUCache<string, Connection>;

  constructor(hub: KubeClient, eks: EksAccess, max = OPEN_CONNECTIONS) {
    this.#open = new LRUCache({ max, dispose: ({ client }) => client.close() });
    this.hub = connectionTo(hub);
    this.#eks = eks;
  }

  /** Sends nothing to the target. Faulty credentials give an UnreachableError; a fault of the hub is thrown. */
  async connect(cluster: Pick<TargetCluster, 'spec'>): Promise<Connection | UnreachableError> {
    const { eks, hub, kubeconfigSecretRef } = cluster.spec;
    const secret = kubeconfigSecretOf(cluster);
    if (eks) return this.#reuse(digestOf(eks), () => this.#eks(eks));
    if (secret) return this.#connectWithKubeconfig(secret, kubeconfigSecretRef?.key ?? 'value');
    if (hub) return this.hub;
    // CRDs are upgraded before functions, so a later kind of access can get here. Its objects must not go to the hub.
    return new UnreachableError(
      'Credentials',
      'its spec sets none of eks, hub and kubeconfigSecretRef; upgrade the functions',
    );
  }

  close(): void {
    this.#open.clear();
    this.hub.client.close();
  }

  async #connectWithKubeconfig(at: Location, key: string): Promise<Connection | UnreachableError> {
    const origin = `Secret ${at.namespace}/${at.name}`;
    const secret = await this.hub.client.asHub().get(at);
    const text = secret && decodeData(secret).get(key)?.toString();
    if (!text)
      return new UnreachableError('Credentials', `${origin} ${secret ? `has no key ${key}` : 'does not exist'}`);
    try {
      return this.#reuse(digest(text), () => storedCredentials(text, origin));
    } catch (error) {
      if (error instanceof SourceError || error instanceof UnreachableError)
        return new UnreachableError('Credentials', error.message);
      throw error;
    }
  }

  #reuse(key: string, credentials: () => Credentials): Connection {
    const connection = this.#open.get(key) ?? connectionTo(new KubeClient(credentials()));
    this.#open.set(key, connection);
    return connection;
  }
}
