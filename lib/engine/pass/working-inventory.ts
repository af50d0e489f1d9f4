import type { Cause } from '../../api/reasons.ts';
import type { HookRun } from '../../inventory/hook-run.ts';
import type { Entry, EntryIn, HeldDrop, Inventory, Notices } from '../../inventory/inventory.ts';
import type { InventoryStore, StoredInventory } from '../../inventory/store.ts';
import { keyOf } from '../../kube/objects.ts';

export type InventoryHeader = Omit<Inventory, 'entries' | 'deleting'>;

/** `unanswered`: a delete or hand-over was sent, by this pass or an earlier one, and may still land. */
type Deletion = 'intended' | 'unanswered';

/**
 * The inventory while a pass works on it. An entry changes only through the methods below, which are the arrows of the
 * state diagram in docs/architecture.md.
 */
export class WorkingInventory {
  readonly #entries: Map<string, Entry>;
  readonly #deletions: Map<string, Deletion>;
  #header: InventoryHeader;
  /** Undefined in a dry run. */
  readonly #store: InventoryStore | undefined;
  #stored: StoredInventory | undefined;
  #saving: Promise<void> = Promise.resolve();
  #nextSave: Promise<void> | undefined;

  constructor(store: InventoryStore | undefined, stored: StoredInventory | undefined, header: InventoryHeader) {
    const { entries = [], deleting = [], outcome, ...before } = stored?.inventory ?? {};
    this.#store = store;
    this.#stored = stored;
    // Without `outcome`, an inventory that is saved in mid-pass tells the watcher that the pass did not finish.
    this.#header = { ...before, ...header };
    this.#entries = new Map(entries.map((entry) => [keyOf(entry), entry]));
    this.#deletions = new Map(deleting.map((key) => [key, 'unanswered']));
  }

  get entries(): ReadonlyMap<string, Entry> {
    return this.#entries;
  }

  /** What the cluster holds now, which the next write must give as its precondition. */
  get stored(): StoredInventory | undefined {
    return this.#stored;
  }

  /** The keys of objects for which a delete or a hand-over may be under way. */
  get deleting(): string[] {
    return [...this.#deletions.keys()];
  }

  /** A create or an adoption is about to be sent. Await `save` before sending it. */
  recordIntent(key: string, entry: EntryIn<'intent'>): void {
    this.#entries.set(key, entry);
  }

  /** The cluster is as the manifest says. */
  recordApplied(key: string, entry: EntryIn<'applied' | 'present' | 'absent'>): void {
    this.#entries.set(key, entry);
  }

  /** The manifest is pending or has failed. */
  recordNotApplied(key: string, entry: EntryIn<'held'>): void {
    this.#entries.set(key, entry);
  }

  /** The object is that of a hook. Await `save` before creating it. */
  recordHook(key: string, entry: EntryIn<'present'>): void {
    this.#entries.set(key, entry);
  }

  /** The object of a hook is from now on applied or pruned like any other. */
  releaseHook(key: string): void {
    this.#update(key, { state: 'held', hook: undefined, expires: undefined, digest: undefined, template: undefined });
  }

  recordHookRun(hooks: HookRun | undefined): void {
    this.#header = { ...this.#header, hooks };
  }

  /** Adds the entries that were rebuilt from the marks on live objects. */
  recover(entries: readonly EntryIn<'held'>[]): void {
    for (const entry of entries) this.#entries.set(keyOf(entry), entry);
  }

  /** A manifest names the object again, after it was marked for a prune or kept. */
  reclaim(key: string): void {
    this.#update(key, { state: 'held' });
  }

  /** No manifest names the object any more. */
  markForPrune(key: string): void {
    this.#update(key, { state: 'leaving' });
  }

  /** The prunes of these entries wait for approval, and those of all others do not. No state changes. */
  holdPrunes(keys: readonly string[], hold: HeldDrop | undefined): void {
    for (const [key, entry] of this.#entries) if (entry.hold) this.#update(key, { hold: undefined });
    if (hold) for (const key of keys) this.#update(key, { hold });
  }

  /** These entries, and no others, are judged again by each pass, in case the Bundle that wants them stops doing so. */
  awaitHandOvers(keys: readonly string[]): void {
    for (const [key, entry] of this.#entries)
      if (entry.awaitsHandOver) this.#update(key, { awaitsHandOver: undefined });
    for (const key of keys) this.#update(key, { awaitsHandOver: true });
  }

  /** The object is unwanted and will never be pruned. */
  keep(key: string, kept: Cause): void {
    // With no digest, a manifest that names the object again is a first apply, and not a repair.
    this.#update(key, { state: 'left', kept, digest: undefined });
  }

  /** The object is gone, or is not ours. */
  forget(key: string): void {
    this.#entries.delete(key);
  }

  /** Counts the object as a copy that `namespaceSelector` made for its namespace. Its state stays. */
  markAsCopy(key: string): void {
    this.#update(key, { copyFor: this.#entries.get(key)?.namespace });
  }

  /** No state changes. With no version, every pass reads the whole object, and so asks about its autoscaler again. */
  recordNotices(key: string, notices: Notices | undefined): void {
    this.#update(key, { notices, ...(notices?.hasStoppedAutoscaler && { version: undefined }) });
  }

  /** What people have added to the objects so far stays for as long as `until` is the request. No state changes. */
  spareAddedFields(until: string): void {
    for (const [key, { state }] of this.#entries) {
      if (state === 'applied' || state === 'held') this.#update(key, { spared: { until } });
    }
  }

  /** The objects were delivered by a release that left stale defaults in place. No state changes. */
  markOldDefaults(): void {
    for (const key of this.#entries.keys()) this.#update(key, { hasOldDefaults: true });
  }

  /** Ends every pause in repairs and recreates. No state changes. */
  resetBackoff(): void {
    for (const [key, { repairs, refused }] of this.#entries) {
      if (repairs || refused) this.#update(key, { repairs: undefined, refused: undefined });
    }
  }

  /** Resolves once the stored inventory says that a delete of these objects may be under way. */
  intendDeletion(keys: readonly string[]): Promise<void> {
    const added = keys.filter((key) => !this.#deletions.has(key));
    for (const key of added) this.#deletions.set(key, 'intended');
    return added.length > 0 ? this.save() : this.#saving;
  }

  /** The same for a delete and the create after it, which may land as late as `unansweredUntil`. */
  async intendRecreate(key: string, unansweredUntil: number): Promise<void> {
    this.#update(key, { unansweredUntil });
    await Promise.all([this.intendDeletion([key]), this.save()]);
  }

  deletionUnanswered(key: string): void {
    this.#deletions.set(key, 'unanswered');
  }

  /** No delete or hand-over that was sent for the object can land any more. */
  deletionSettled(key: string): void {
    this.#deletions.delete(key);
  }

  /** Writes the inventory if it has changed. All calls made during one write share the next one. */
  save(): Promise<void> {
    this.#nextSave ??= this.#saving.then(async () => {
      this.#nextSave = undefined;
      if (this.#store) this.#stored = await this.#store.save(this.#build(this.#header, this.deleting), this.#stored);
    });
    this.#saving = this.#nextSave;
    return this.#nextSave;
  }

  /** The inventory to store once the pass has ended. Of its deletions, only those that got no answer are still open. */
  finish(header: InventoryHeader): Inventory {
    return this.#build(
      { ...header, hooks: this.#header.hooks },
      this.deleting.filter((key) => this.#deletions.get(key) === 'unanswered'),
    );
  }

  #build(header: InventoryHeader, deleting: readonly string[]): Inventory {
    return { ...header, deleting: deleting.length > 0 ? deleting : undefined, entries: [...this.#entries.values()] };
  }

  #update(key: string, fields: Partial<Entry>): void {
    const entry = this.#entries.get(key);
    if (entry) this.#entries.set(key, { ...entry, ...fields });
  }
}
