import { type Entry, type Inventory, isSameInventory } from '../../inventory/inventory.ts';
import type { InventoryStore, StoredInventory } from '../../inventory/store.ts';
import { isLastingRefusal } from '../../kube/errors.ts';
import { keyOf } from '../../kube/objects.ts';

export type InventoryHeader = Omit<Inventory, 'entries' | 'deleting'>;

/** The cluster answers, and refuses to store the inventory. */
export class StateNotWritable extends Error {
  override readonly name = 'StateNotWritable';
}

/** The inventory as a pass works on it. */
export class WorkingInventory {
  readonly entries: Map<string, Entry>;
  heading: InventoryHeader;
  /** Undefined in a dry run, which saves nothing. */
  readonly #store: InventoryStore | undefined;
  readonly #deleting: Set<string>;
  readonly #replacing = new Set<string>();
  #replacements = 0;
  #stored: StoredInventory | undefined;
  #saving: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(store: InventoryStore | undefined, stored: StoredInventory | undefined, heading: InventoryHeader) {
    this.#store = store;
    this.#stored = stored;
    this.heading = heading;
    this.entries = new Map(stored?.inventory?.entries.map((entry) => [keyOf(entry), entry]));
    this.#deleting = new Set(stored?.inventory?.deleting);
  }

  get unansweredDeletions(): string[] {
    return [...this.#deleting];
  }

  /** Resolves once the inventory says that these objects may have a delete under way. */
  intendDeletion(keys: readonly string[]): Promise<void> {
    const count = this.#deleting.size;
    for (const key of keys) this.#deleting.add(key);
    return this.#deleting.size > count ? this.save() : this.#saving;
  }

  /**
   * The same for a delete and the create after it, which may land late too. Some of `likely` are recorded ahead, or a
   * thousand recreates would write the inventory hundreds of times; but fewer than have come about, since a pass that
   * dies leaves the next to fence them all.
   */
  intendReplacement(key: string, likely: IteratorObject<string>, unansweredUntil: number): Promise<void> {
    this.#replacements++;
    if (this.#replacing.has(key)) return this.#saving;
    const ahead = Math.max(0, 2 * (this.#replacements - 1) - this.#replacing.size);
    for (const one of [key, ...likely.filter((other) => other !== key && !this.#replacing.has(other)).take(ahead)]) {
      const entry = this.entries.get(one);
      if (entry) this.entries.set(one, { ...entry, unansweredUntil });
      this.#replacing.add(one);
      this.#deleting.add(one);
    }
    return this.save();
  }

  deletionSettled(key: string): void {
    this.#deleting.delete(key);
  }

  /** Writes only if something has changed. Calls made during a write share the next one. */
  save(): Promise<void> {
    this.#queued ??= this.#saving.then(() => {
      this.#queued = undefined;
      return this.#write();
    });
    this.#saving = this.#queued;
    return this.#queued;
  }

  async discard(): Promise<void> {
    if (this.#stored) await this.#store?.delete(this.heading.key, this.#stored);
  }

  async #write(): Promise<void> {
    const deleting = this.#deleting.size > 0 ? this.unansweredDeletions : undefined;
    const inventory = { ...this.heading, deleting, entries: [...this.entries.values()] };
    if (this.#stored?.inventory && isSameInventory(inventory, this.#stored.inventory)) return;
    this.#stored = await this.#store?.write(inventory, this.#stored).catch((error: unknown) => {
      throw isLastingRefusal(error) && error.code !== 404 ? new StateNotWritable(error.message) : error;
    });
  }
}
