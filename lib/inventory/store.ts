import { ADMIN_NAMESPACE, type DeliveryKey, deliveryId, hashedName, LABEL } from '../api/names.ts';
import { newCache } from '../base/cache.ts';
import { InFlight } from '../base/in-flight.ts';
import { digest, isRecord } from '../base/json.ts';
import {
  CorruptDataError,
  compress,
  decompress,
  deleteSecrets,
  readBlobs,
  splitIntoBlobs,
  writeBlobs,
} from '../blobs/blobs.ts';
import { type KubeClient, preconditionsOf, type ReadOptions } from '../kube/client.ts';
import { ignoreCodes, isGone, isPermanentError } from '../kube/errors.ts';
import type { HasMetadata, Metadata } from '../kube/objects.ts';
import { type Location, NAMESPACES, SECRETS } from '../kube/paths.ts';
import { decodeData, MAX_SECRET_BYTES, newSecret, type Secret } from '../kube/secrets.ts';
import { CONNECT_DEADLINE_MS } from '../kube/transport.ts';
import { type Inventory, isSameInventory } from './inventory.ts';

const FORMAT = '1';

/** An inventory is on the target. In Report mode, which writes nothing there, what was seen is kept on the hub. */
export type SecretRole = 'inventory' | 'report';

export interface StoredInventory {
  readonly metadata: Metadata;
  readonly blobs: readonly string[];
  /** Undefined if it cannot be read. */
  readonly inventory?: Inventory;
  /** A later version of kubeferry wrote it, so it must not be touched. */
  readonly isNewerFormat?: boolean;
  /**
   * The inventories under the cluster's former names whose entries `inventory` includes. The next write deletes them.
   * Until then `metadata` has no uid, unless the Delivery has an inventory of its own too.
   */
  readonly inherited?: readonly NamedInventory[];
}

export interface NamedInventory {
  readonly key: DeliveryKey;
  readonly stored: StoredInventory;
}

/** The cluster answers, and refuses to store the inventory. */
export class StateNotWritableError extends Error {
  override readonly name = 'StateNotWritableError';
}

export function inventoryName(role: SecretRole, key: DeliveryKey): string {
  return hashedName(`${role}.${key.bundle}`, deliveryId(key));
}

const BYTES_PER_ENTRY = 600;
/**
 * The inventories that this process wrote, by the digest of their compressed bytes. The next pass usually reads the same
 * bytes back, and then need not decompress and parse them.
 */
const written = newCache<{ readonly client: KubeClient; readonly inventory: Inventory }>(
  16 << 20,
  ({ inventory }) => (inventory.entries.length + 1) * BYTES_PER_ENTRY,
);

const listings = new WeakMap<KubeClient, InFlight<string, HasMetadata[] | undefined>>();

function hasStrings(value: unknown, fields: readonly string[]): boolean {
  return isRecord(value) && fields.every((field) => typeof value[field] === 'string');
}

/** Checks the fields that other Deliveries' passes read too, so that a damaged inventory cannot break those. */
function isInventory(value: unknown): value is Inventory {
  if (!isRecord(value) || !Array.isArray(value.entries) || !Array.isArray(value.deleting ?? [])) return false;
  return (
    hasStrings(value.key, ['namespace', 'bundle', 'cluster']) &&
    isRecord(value.provenance) &&
    value.entries.every((entry) => hasStrings(entry, ['apiVersion', 'kind', 'name']))
  );
}

/** Inventories, packed into Secrets of one namespace. */
export class InventoryStore {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #role: SecretRole;

  constructor(client: KubeClient, namespace: string, role: SecretRole = 'inventory') {
    this.#client = client;
    this.#namespace = namespace;
    this.#role = role;
  }

  async read(key: DeliveryKey, options?: ReadOptions): Promise<StoredInventory | undefined> {
    const secret = await this.#client.get<Secret>(this.#at(key), options);
    return secret && this.open(secret);
  }

  /** Includes those that cannot be read. */
  async readAll(): Promise<StoredInventory[]> {
    const options = { labelSelector: `${LABEL.holds}=${this.#role}`, pageSize: 200 };
    const secrets = await this.#client.list<Secret>({ ...SECRETS, namespace: this.#namespace }, options);
    return Promise.all(secrets.map((secret) => this.open(secret)));
  }

  /** The keys of the inventories that the Bundle has here under other cluster names. Passes share the one request. */
  async keysUnderOtherNames(key: DeliveryKey): Promise<DeliveryKey[]> {
    const labelSelector = `${LABEL.holds}=${this.#role},${LABEL.cluster}!=${key.cluster}`;
    const options = { labelSelector, metadataOnly: true, cached: true, deadlineMs: CONNECT_DEADLINE_MS };
    const secrets = await listings
      .getOrInsertComputed(this.#client, () => new InFlight())
      .share(`${this.#namespace} ${labelSelector}`, () =>
        this.#client.list<HasMetadata>({ ...SECRETS, namespace: this.#namespace }, options).catch(ignoreCodes(403)),
      );
    return (secrets ?? []).flatMap(({ metadata: { name, labels } }) => {
      const other = { ...key, cluster: labels?.[LABEL.cluster] ?? '' };
      return labels?.[LABEL.bundle] === key.bundle && name === inventoryName(this.#role, other) ? other : [];
    });
  }

  async open(secret: Secret): Promise<StoredInventory> {
    const data = decodeData(secret);
    const stored = {
      metadata: { ...preconditionsOf(secret.metadata), name: secret.metadata.name },
      blobs: data.get('blobs')?.toString().split(' ') ?? [],
    };
    if (Number(data.get('format')) > Number(FORMAT)) return { ...stored, isNewerFormat: true };
    try {
      const bytes = data.get('inventory') ?? (await readBlobs(this.#client, this.#namespace, stored.blobs));
      const known = written.get(digest(bytes));
      if (known?.client === this.#client) return { ...stored, inventory: known.inventory };
      const inventory: unknown = JSON.parse(decompress(bytes));
      return isInventory(inventory) ? { ...stored, inventory } : stored;
    } catch (error) {
      if (error instanceof CorruptDataError || error instanceof SyntaxError) return stored;
      throw error;
    }
  }

  /** Writes the inventory unless `before` says the same. */
  async save(inventory: Inventory, before: StoredInventory | undefined): Promise<StoredInventory> {
    if (before?.inventory && !before.inherited && isSameInventory(inventory, before.inventory)) return before;
    return this.write(inventory, before).catch((error: unknown) => {
      throw isPermanentError(error) && error.code !== 404
        ? new StateNotWritableError(error.message, { cause: error })
        : error;
    });
  }

  /** Fails with 409 unless `before` is still what is stored. */
  async write(inventory: Inventory, before: StoredInventory | undefined): Promise<StoredInventory> {
    const at = this.#at(inventory.key);
    const bytes = compress(JSON.stringify(inventory));
    written.set(digest(bytes), { client: this.#client, inventory });
    const blobs = bytes.length > MAX_SECRET_BYTES ? splitIntoBlobs(at.name, bytes) : [];
    const names = blobs.map(({ name }) => name);
    const labels = {
      [LABEL.holds]: this.#role,
      [LABEL.bundle]: inventory.key.bundle,
      [LABEL.cluster]: inventory.key.cluster,
    };
    const content: Record<string, Buffer> =
      blobs.length > 0 ? { blobs: Buffer.from(names.join(' ')) } : { inventory: bytes };
    const metadata = { name: at.name, labels, ...(before && preconditionsOf(before.metadata)) };
    const secret = newSecret(metadata, `kubeferry.dev/${this.#role}`, { format: Buffer.from(FORMAT), ...content });
    const send = async (): Promise<HasMetadata> => {
      await writeBlobs(
        this.#client,
        { namespace: at.namespace, labels: { ...labels, [LABEL.holds]: `${this.#role}-part` } },
        blobs,
      );
      return this.#client[before?.metadata.uid ? 'update' : 'create'](at, secret, { metadataOnly: true });
    };
    const saved = await send().catch(async (error: unknown) => {
      if (!isGone(error, this.#namespace)) throw error;
      const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: this.#namespace } };
      await this.#client.create(NAMESPACES, namespace).catch(ignoreCodes(409));
      return send();
    });
    await this.#deleteBlobs(before?.blobs.filter((name) => !names.includes(name)) ?? []);
    await this.#deleteInherited(before);
    return { metadata: saved.metadata, blobs: names, inventory };
  }

  async delete(key: DeliveryKey, stored: StoredInventory): Promise<void> {
    await this.#deleteInherited(stored);
    if (stored.metadata.uid)
      await this.#client.delete({ ...this.#at(key), name: stored.metadata.name }, stored.metadata);
    await this.#deleteBlobs(stored.blobs);
  }

  async #deleteInherited(heir: StoredInventory | undefined): Promise<void> {
    for (const { key, stored } of heir?.inherited ?? []) await this.delete(key, stored);
  }

  async #deleteBlobs(names: readonly string[]): Promise<void> {
    const read = (name: string): Promise<HasMetadata | undefined> =>
      this.#client.get({ ...SECRETS, namespace: this.#namespace, name }, { metadataOnly: true });
    const found = await Promise.all(names.map(read));
    await deleteSecrets(
      this.#client,
      found.flatMap((secret) => secret?.metadata ?? []),
    );
  }

  #at(key: DeliveryKey): Location {
    return { ...SECRETS, namespace: this.#namespace, name: inventoryName(this.#role, key) };
  }
}

/** The watcher acts on a report with the cluster's own rights, so reports are kept where no tenant can write. */
export function reportStore(hub: KubeClient): InventoryStore {
  return new InventoryStore(hub, ADMIN_NAMESPACE, 'report');
}
