// Carries out what `decidePrune` decides. No rule about what may be pruned is in this file.
import pMap from 'p-map';
import { DATA_LOSS_ANNOTATION, deliveryId } from '../../api/names.ts';
import { type Cause, hasTrait } from '../../api/reasons.ts';
import { type Entry, isUnwanted } from '../../inventory/inventory.ts';
import { isMarkedFor, marksFor, parseOwner } from '../../inventory/marks.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type ObjectRef } from '../../kube/objects.ts';
import { observeOne, present, wholeObject } from '../../kube/observe.ts';
import { CRDS, type Location } from '../../kube/paths.ts';
import { crdNameOf, locationOf } from '../../render/kinds.ts';
import { type DesiredState, type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { predictsHandOver } from '../pass/predictions.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { decidePrune, type NextOwner, type PruneFacts, type PruneLookups } from '../plan/decide-prune.ts';
import { classifyError, isConflict } from '../plan/errors.ts';
import { type NotApplied, pending } from '../plan/not-applied.ts';
import { checkDeletable, deleteObject, trackDeletion } from './deletion.ts';
import { readObserved, refreshLive } from './read-live.ts';

const CONFLICT_TRIES = 3;

/** An object that is no longer wanted and is still there. */
export interface Leftover extends Cause {
  readonly ref: ObjectRef;
  /** Set if the object is still to be pruned. Without it, the object stays for good. */
  readonly notPruned?: NotApplied;
}

/** Prunes one entry. */
class EntryPruner {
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
  async run(given: Pick<PruneFacts, 'postponed' | 'isDeselected'>, attempt = 1): Promise<NotApplied | undefined> {
    const { key: owner, live, now, stopAt } = this.#pass;
    try {
      return await this.#decideAndAct({ ...given, owner, live: live.get(this.#key), now: now(), stopAt });
    } catch (error) {
      if (attempt >= CONFLICT_TRIES || !isConflict(error)) throw error;
      await refreshLive(this.#pass, this.#key, this.#at);
      return this.run(given, attempt + 1);
    }
  }

  async #decideAndAct(facts: PruneFacts): Promise<NotApplied | undefined> {
    const pass = this.#pass;
    const step = decidePrune(this.#entry, facts);
    switch (step.do) {
      case 'readObject':
        return this.#decideAndAct({ ...facts, live: present(await readObserved(pass, this.#at, step.live)) });
      case 'lookUp':
        return this.#decideAndAct({ ...facts, [step.fact]: await this.#lookups[step.fact](facts) });
      case 'nothing':
        return undefined;
      case 'wait':
        return step.cause;
      case 'forget':
        return void pass.inventory.forget(this.#key);
      case 'keep':
        return void pass.inventory.keep(this.#key, step.cause, step.object.metadata.resourceVersion);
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
    nextOwner: () => this.#pass.otherBundles.findNextOwner(this.#key),
    bundlePolicy: () => this.#desired.currentPolicy(),
    blocker: async ({ live }) => {
      const object = wholeObject(live);
      if (!object) throw new Error('the check before a delete needs the whole object');
      return checkDeletable(this.#pass, object, object.metadata.annotations?.[DATA_LOSS_ANNOTATION] === 'true');
    },
  };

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

/** Prunes the unwanted entries, in the reverse of the order in which they were applied, and lists those that remain. */
export async function prune(
  pass: Pass,
  desired: DesiredState,
  { namespaces }: TargetRendering,
  isAllApplied: boolean,
): Promise<Leftover[]> {
  const { inventory } = pass;
  const unwanted = [...inventory.entries].filter(([, entry]) => isUnwanted(entry));
  const selected = new Set(namespaces?.names);
  const orphansDeselected = !desired.pruneDeselected && desired.snapshot.manifests.length > 0;
  const notPruned = new Map<string, NotApplied>();
  let postponed = isAllApplied ? undefined : pending('Postponed', 'it is pruned once every manifest is applied');

  const mayBeDeleted = ([key, { state }]: [string, Entry]): boolean => {
    const live = pass.live.get(key);
    return state === 'leaving' && live?.state === 'present' && !live.metadata.deletionTimestamp;
  };
  // One write records them all, where each delete would otherwise wait for its own.
  if (!postponed) await inventory.intendDeletion(unwanted.filter(mayBeDeleted).map(([key]) => key));

  const pruneEntry = async ([key, entry]: [string, Entry]): Promise<void> => {
    const isDeselected = orphansDeselected && entry.copyFor !== undefined && !selected.has(entry.copyFor);
    const cause = await new EntryPruner(pass, desired, entry).run({ postponed, isDeselected }).catch(classifyError);
    if (cause && entry.state !== 'left') notPruned.set(key, cause);
  };
  for (const [, phase] of [...Map.groupBy(unwanted, ([, { rank }]) => rank)].sort(([a], [b]) => b - a)) {
    await pMap(phase, pruneEntry, { concurrency: WRITES_AT_ONCE });
    // An operator must outlive the objects whose finalizers it removes.
    if (phase.some(([key]) => hasTrait(notPruned.get(key)?.reason, 'blocksLaterPrunes')))
      postponed ??= pending('Postponed', 'it is pruned once the objects that were applied after it are gone');
  }

  return unwanted.flatMap(([key]): Leftover | [] => {
    const entry = inventory.entries.get(key);
    const cause = notPruned.get(key) ?? entry?.kept;
    return entry && cause
      ? { ref: entry, reason: cause.reason, message: cause.message, notPruned: notPruned.get(key) }
      : [];
  });
}
