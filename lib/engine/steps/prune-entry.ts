import { DATA_LOSS_ANNOTATION, deliveryId } from '../../api/names.ts';
import type { Cause } from '../../api/reasons.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isMarkedFor, marksFor, parseOwner } from '../../inventory/marks.ts';
import { pausedBy } from '../../inventory/paused.ts';
import { ignoreCodes, isNotServed } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type Metadata } from '../../kube/objects.ts';
import { observeOne, present, wholeObject } from '../../kube/observe.ts';
import { CRDS, type Location } from '../../kube/paths.ts';
import { crdNameOf, locationOf } from '../../render/kinds.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { predictsHandOver } from '../pass/predictions.ts';
import { decidePrune, type NextOwner, type PruneFacts, type PruneLookups, VERSION_GONE } from '../plan/decide-prune.ts';
import { isConflict } from '../plan/errors.ts';
import { type NotApplied, pending } from '../plan/not-applied.ts';
import { checkDeletable, deleteObject, trackDeletion } from './deletion.ts';
import { readObserved, refreshLive } from './read-live.ts';

const CONFLICT_TRIES = 3;

export type Waits = Pick<PruneFacts, 'postponed' | 'stillNeeded'>;

/** Looks up what `decidePrune` asks about one entry, and carries out what it decides. */
export class EntryPruner {
  readonly #pass: Pass;
  readonly #desired: DesiredState;
  readonly #entry: Entry;
  readonly #key: string;
  readonly #at: Location;

  constructor(pass: Pass, desired: DesiredState, entry: Entry) {
    this.#pass = pass;
    this.#desired = desired;
    this.#entry = entry;
    this.#key = keyOf(entry);
    this.#at = locationOf(entry, pass.kinds.mapper.findAnyVersion(entry) ?? entry);
  }

  /** Undefined once nothing more is to be done: the entry is forgotten, or its object is kept. */
  async run(given: Waits & Pick<PruneFacts, 'isDeselected'>, attempt = 1): Promise<NotApplied | undefined> {
    const { key: owner, live, now, stopAt } = this.#pass;
    const isRemoval = this.#desired.snapshot.manifests.length === 0;
    try {
      return await this.#decideAndAct({ ...given, owner, isRemoval, live: live.get(this.#key), now: now(), stopAt });
    } catch (error) {
      if (isNotServed(error)) {
        this.#pass.discovery.invalidate();
        return VERSION_GONE;
      }
      if (attempt >= CONFLICT_TRIES || !isConflict(error)) throw error;
      await refreshLive(this.#pass, this.#key, this.#at);
      return this.run(given, attempt + 1);
    }
  }

  async #decideAndAct(facts: PruneFacts): Promise<NotApplied | undefined> {
    const pass = this.#pass;
    const step = decidePrune(pass.inventory.entries.get(this.#key) ?? this.#entry, facts);
    switch (step.do) {
      case 'readObject':
        return this.#decideAndAct({ ...facts, live: present(await readObserved(pass, this.#at, step.live)) });
      case 'lookUp':
        return this.#decideAndAct({ ...facts, [step.fact]: await this.#lookups[step.fact](facts) });
      case 'wait':
        return step.cause;
      case 'forget':
        return void pass.inventory.forget(this.#key);
      case 'keep':
        return this.#keep(step.cause, step.metadata);
      case 'handOver':
        return this.#handOver(step.to, step.object);
      case 'delete':
        await deleteObject(pass, this.#at, step.object);
        pass.changes.set(this.#key, {
          action: 'pruned',
          ref: this.#entry,
          before: pass.dryRun ? step.object : undefined,
        });
        return this.run({ isDeselected: facts.isDeselected });
    }
  }

  readonly #lookups: { [Fact in keyof PruneLookups]: (facts: PruneFacts) => Promise<PruneLookups[Fact]> } = {
    mayStillExist: async () => {
      const { kinds, adminClient } = this.#pass;
      if (kinds.mapper.isStale(this.#entry.apiVersion)) return true;
      return (await adminClient.get({ ...CRDS, name: crdNameOf(this.#entry) }, { metadataOnly: true })) !== undefined;
    },
    isBeingHandedToUs: async () => {
      const { otherBundles, tenantClient, key } = this.#pass;
      return (await otherBundles.areDeleting(this.#key)) || isMarkedFor(key, await observeOne(tenantClient, this.#at));
    },
    isOursToAdmin: async () => {
      const live = await observeOne(this.#pass.adminClient, this.#at);
      return live.state === 'unreadable' || isMarkedFor(this.#pass.key, live);
    },
    nextOwner: () => this.#pass.otherBundles.findNextOwner(this.#key),
    bundlePolicy: () => this.#desired.currentPolicy(),
    blocker: async ({ live }) => {
      const object = wholeObject(live);
      if (!object) throw new Error('the check before a delete needs the whole object');
      return checkDeletable(this.#pass, object, object.metadata.annotations?.[DATA_LOSS_ANNOTATION] === 'true');
    },
  };

  /** Writes the choice to keep into the object's mark too, so that it outlives the inventory. */
  async #keep(cause: Cause, metadata: Metadata): Promise<undefined> {
    const { inventory, tenantClient, dryRun, now, stopAt } = this.#pass;
    inventory.keep(this.#key, cause);
    const owner = parseOwner(metadata);
    if (!owner || owner.kept || pausedBy(metadata) || dryRun || now() > stopAt) return;
    const { annotations } = marksFor({ ...owner, kept: true });
    await tenantClient.mergePatch(this.#at, { metadata: { annotations } }, metadata, { metadataOnly: true });
  }

  /** Gives the object the other Bundle's mark. If that Bundle's inventory does not list it yet, waits and retries. */
  async #handOver(to: NextOwner, object: KubeObject): Promise<NotApplied | undefined> {
    const pass = this.#pass;
    const note = `to ${deliveryId(to.key)}`;
    const created = parseOwner(object.metadata)?.created ?? false;
    const metadata = marksFor({ ...to.key, created, secretParts: this.#entry.secretParts });
    const changeMarks = (): Promise<unknown> =>
      trackDeletion(pass, this.#key, pass.tenantClient.mergePatch(this.#at, { metadata }, object.metadata));
    const isDone = predictsHandOver(pass) || (to.hasEntry && (await changeMarks().catch(ignoreCodes(400, 403, 422))));
    if (!isDone) return pending('HandOver', `it is to go ${note}, which has not taken it yet`, { retry: true });
    pass.inventory.forget(this.#key);
    pass.changes.set(this.#key, { action: 'handedOver', ref: this.#entry, note });
    return undefined;
  }
}
