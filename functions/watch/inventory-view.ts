import { type DeliveryKey, LABEL } from '../../lib/api/names.ts';
import { InventoryStore, inventoryName, type SecretRole, type StoredInventory } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import type { Secret } from '../../lib/kube/secrets.ts';
import type { Watching } from './context.ts';

interface Options {
  readonly holds: SecretRole;
  readonly namespace: string;
  /** Only this cluster's. */
  readonly cluster?: string;
  readonly onChange: (cluster: string, bundle: string) => void;
  readonly onSync?: () => void;
  readonly onError: (error: unknown) => void;
}

interface Packed {
  readonly labels: Readonly<Record<string, string>>;
  /** Unpacks it the first time, which an inventory that is soon replaced never has. */
  readonly open: () => Promise<StoredInventory>;
}

function packed(client: KubeClient, holds: SecretRole, { kind, apiVersion, data, metadata }: Secret): Packed {
  const { name, namespace = '', uid, resourceVersion, labels = {} } = metadata;
  const secret = { kind, apiVersion, data, metadata: { name, uid, resourceVersion } };
  let opened: Promise<StoredInventory> | undefined;
  const open = (): Promise<StoredInventory> => {
    opened ??= new InventoryStore(client, namespace, holds).open(secret);
    opened.catch(() => {
      opened = undefined;
    });
    return opened;
  };
  return { labels, open };
}

/** Stored inventories, kept current by a watch. */
export class InventoryView {
  readonly #mirror: Informer<Secret, Packed>;
  readonly #options: Options;

  constructor(client: KubeClient, { signal, silenceMs }: Pick<Watching, 'signal' | 'silenceMs'>, options: Options) {
    const { holds, namespace, cluster, onChange, onSync, onError } = options;
    const changed = (one: Packed | undefined): void =>
      one && onChange(one.labels[LABEL.cluster] ?? '', one.labels[LABEL.bundle] ?? '');
    this.#options = options;
    this.#mirror = new Informer(
      client,
      { ...SECRETS, namespace },
      {
        signal,
        silenceMs,
        labelSelector: `${LABEL.holds}=${holds}${cluster ? `,${LABEL.cluster}=${cluster}` : ''}`,
        summarize: (secret) => packed(client, holds, secret),
        onChange: (now, before) => changed(now ?? before),
        onSync: () => (onSync ? onSync() : this.#mirror.values().forEach(changed)),
        onError,
      },
    );
  }

  get hasListed(): boolean {
    return this.#mirror.hasListed;
  }

  get(key: DeliveryKey): Promise<StoredInventory> | undefined {
    const { holds, namespace } = this.#options;
    return this.#mirror.get(namespacedName({ namespace, name: inventoryName(holds, key) }))?.open();
  }
}
