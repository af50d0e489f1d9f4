import { type DeliveryKey, LABEL } from '../../lib/api/names.ts';
import { InventoryStore, inventoryName, type SecretRole, type StoredInventory } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import type { Secret } from '../../lib/kube/secrets.ts';
import type { InformerContext } from './context.ts';

interface InventoryViewOptions {
  readonly role: SecretRole;
  readonly namespace: string;
  /** Watch only the inventories of this cluster. */
  readonly cluster?: string;
  readonly onChange: (cluster: string, bundle: string) => void;
  readonly onSync?: () => void;
  readonly onError: (error: unknown) => void;
}

interface LazyInventory {
  readonly labels: Readonly<Record<string, string>>;
  /** Decompresses on first use, since many inventories are replaced before anything reads them. */
  readonly open: () => Promise<StoredInventory>;
}

function lazyInventory(
  client: KubeClient,
  role: SecretRole,
  { kind, apiVersion, data, metadata }: Secret,
): LazyInventory {
  const { name, namespace = '', uid, resourceVersion, labels = {} } = metadata;
  const secret = { kind, apiVersion, data, metadata: { name, uid, resourceVersion } };
  let opened: Promise<StoredInventory> | undefined;
  const open = (): Promise<StoredInventory> => {
    opened ??= new InventoryStore(client, namespace, role).open(secret);
    opened.catch(() => {
      opened = undefined;
    });
    return opened;
  };
  return { labels, open };
}

/** Stored inventories, kept current by a watch. */
export class InventoryView {
  readonly #informer: Informer<Secret, LazyInventory>;
  readonly #options: InventoryViewOptions;

  constructor(
    client: KubeClient,
    { signal, silenceMs, onListenerError }: InformerContext,
    options: InventoryViewOptions,
  ) {
    const { role, namespace, cluster, onChange, onSync, onError } = options;
    const changed = (lazy: LazyInventory | undefined): void =>
      lazy && onChange(lazy.labels[LABEL.cluster] ?? '', lazy.labels[LABEL.bundle] ?? '');
    this.#options = options;
    this.#informer = new Informer(
      client,
      { ...SECRETS, namespace },
      {
        signal,
        silenceMs,
        onListenerError,
        labelSelector: `${LABEL.holds}=${role}${cluster ? `,${LABEL.cluster}=${cluster}` : ''}`,
        summarize: (secret) => lazyInventory(client, role, secret),
        onChange: (now, before) => changed(now ?? before),
        onSync: () => (onSync ? onSync() : this.#informer.values().forEach(changed)),
        onError,
      },
    );
  }

  get hasListed(): boolean {
    return this.#informer.hasListed;
  }

  get(key: DeliveryKey): Promise<StoredInventory> | undefined {
    const { role, namespace } = this.#options;
    return this.#informer.get(namespacedName({ namespace, name: inventoryName(role, key) }))?.open();
  }
}
