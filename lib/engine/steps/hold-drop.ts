// Finds a large drop that only this cluster's rendering shows, or that the cluster meets all at once after being away.

import { DATA_LOSS_ANNOTATION } from '../../api/names.ts';
import { approvedBetween, isDropApproved, type PruneConsent, shortId } from '../../drops/approvals.ts';
import { rehashed, whyLarge } from '../../drops/rule.ts';
import { type Entry, type HeldDrop, isUnwanted, isWanted } from '../../inventory/inventory.ts';
import { isMarkedFor } from '../../inventory/marks.ts';
import { keyOf } from '../../kube/objects.ts';
import { wholeObject } from '../../kube/observe.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { holdsData } from '../plan/data-kinds.ts';
import { whyKept } from '../plan/decide-prune.ts';
import { deselectedCopies } from './prune.ts';

/** Whether the entry's object is there and ours. If it cannot be read, the entry is believed. */
function exists({ key, live }: Pass, entry: Entry): boolean {
  const found = live.get(keyOf(entry));
  if (!found || found.state === 'unreadable') return entry.uid !== undefined;
  return found.state === 'present' && isMarkedFor(key, found) && !found.metadata.deletionTimestamp;
}

/** The keys that the entry's manifest may have been written with. */
function manifestKeys(entry: Entry): string[] {
  const key = keyOf(entry);
  return entry.manifestKey ? [key, entry.manifestKey] : [key, keyOf({ ...entry, namespace: undefined })];
}

/** Judges the objects that one pass finds dropped, together with those that are held from before. */
class DropJudge {
  readonly #pass: Pass;
  readonly #desired: DesiredState;
  readonly #rendering: TargetRendering;
  readonly #consent: PruneConsent;
  /** The entries as the last pass left them. */
  readonly #before: readonly Entry[];
  /** The entries that `judge` did not count because another Bundle wants their objects. */
  handedOver: readonly Entry[] = [];

  constructor(pass: Pass, desired: DesiredState, rendering: TargetRendering, consent: PruneConsent) {
    this.#pass = pass;
    this.#desired = desired;
    this.#rendering = rendering;
    this.#consent = consent;
    this.#before = desired.stored?.inventory?.entries ?? [];
  }

  get #isNewRevision(): boolean {
    return this.#desired.stored?.inventory?.provenance.revision !== this.#desired.provenance.revision;
  }

  get #isRemoval(): boolean {
    return this.#desired.snapshot.manifests.length === 0;
  }

  /** Leaves out the entries that an approval, a rollback or the Bundle's deletion covers. */
  unapproved(dropped: readonly Entry[]): Entry[] {
    const { approvals, pinned, coversAll } = this.#consent;
    const { stored, provenance } = this.#desired;
    const isRollback = pinned === provenance.revision && this.#isNewRevision && !this.#isRemoval;
    const isNamed = approvedBetween(approvals, stored?.inventory?.provenance.latest ?? 0, provenance.latest);
    const isApproved = (entry: Entry): boolean =>
      isNamed(manifestKeys(entry)) || (entry.hold ? isDropApproved(approvals, entry.hold.id) : isRollback);
    return coversAll ? [] : dropped.filter((entry) => !isApproved(entry));
  }

  /** The hold that these entries need, if any. */
  async judge(dropped: readonly Entry[]): Promise<HeldDrop | undefined> {
    const earlier = dropped.find(({ hold }) => hold)?.hold;
    const isSameDrop = dropped.every(({ hold }) => hold && hold.id === earlier?.id);
    const wanted = new Set(this.#rendering.manifests.map(({ key }) => key));
    const isWantedAgain = this.#before.some((entry) => entry.hold && wanted.has(keyOf(entry)));
    if (isSameDrop && !isWantedAgain && !this.#isNewRevision && !this.#isRemoval) return earlier;

    const stillWanted = this.#before.filter(
      (entry) => (isWanted(entry) || entry.hold) && wanted.has(keyOf(entry)) && exists(this.#pass, entry),
    );
    // Objects that were created while the drop was held do not make the drop any smaller.
    const had = Math.max(dropped.length, Math.min(earlier?.had ?? Infinity, stillWanted.length + dropped.length));
    const wantedBefore = new Set(this.#before.filter(isWanted).map(keyOf));
    const added = this.#rendering.manifests.filter(({ key }) => !wantedBefore.has(key)).map(({ ref }) => ref);
    const succeeded = rehashed(dropped, added);
    const gone = dropped.filter((entry) => !succeeded.has(entry));
    const { maxPrune } = (this.#isRemoval ? this.#consent.policy : this.#desired.snapshot.settings.policy) ?? {};
    const judgeLoss = ({ length: lost }: readonly Entry[]): string | undefined =>
      whyLarge({ had, remaining: had - gone.length, lost }, maxPrune);

    const isOrphaned = deselectedCopies(this.#desired, this.#rendering.namespaces);
    const lost = gone.filter((entry) => !isOrphaned(entry) && !this.#staysAnyway(entry));
    const why = judgeLoss(lost) && judgeLoss(await this.#withoutNextOwner(lost));
    if (!why) return undefined;
    // With the uids in it, the id gives away no name that a secret input made, and fits no later drop of the same names.
    const objects = dropped.map((entry) => `${keyOf(entry)} ${entry.uid}`).sort();
    return { id: isSameDrop && earlier ? earlier.id : shortId(objects.join('\n')), had, why };
  }

  #staysAnyway(entry: Entry): boolean {
    const live = this.#pass.live.get(keyOf(entry));
    const object = wholeObject(live);
    if (!object) return entry.prune === 'None';
    return (
      whyKept(entry, object.metadata, this.#consent.policy) !== undefined ||
      (holdsData(object) && object.metadata.annotations?.[DATA_LOSS_ANNOTATION] !== 'true')
    );
  }

  async #withoutNextOwner(entries: readonly Entry[]): Promise<Entry[]> {
    const owners = await Promise.all(entries.map((entry) => this.#pass.otherBundles.findNextOwner(keyOf(entry))));
    this.handedOver = entries.filter((_, index) => owners[index]);
    return entries.filter((_, index) => !owners[index]);
  }
}

/**
 * Holds back the prunes of a large drop that has no consent, and gives the hold. Call it after `markUnwanted` and before
 * the inventory is saved: a later pass takes an entry that is `leaving` without a hold to have been allowed.
 *
 * A dry run holds nothing back, so that it shows all that an approval would prune.
 */
export async function holdLargeDrop(
  pass: Pass,
  desired: DesiredState,
  rendering: TargetRendering,
): Promise<HeldDrop | undefined> {
  const { inventory } = pass;
  const wanted = new Set(rendering.manifests.map(({ key }) => key));
  const countsHooks = desired.snapshot.manifests.length === 0;
  const unjudged = (desired.stored?.inventory?.entries ?? []).filter(
    (entry) => entry.hold || entry.awaitsHandOver || (!isUnwanted(entry) && (!entry.hook || countsHooks)),
  );
  const dropped = unjudged.map(keyOf).flatMap((key) => {
    const entry = inventory.entries.get(key);
    return !wanted.has(key) && entry?.state === 'leaving' && exists(pass, entry) ? entry : [];
  });
  let held: readonly Entry[] = [];
  let hold: HeldDrop | undefined;
  let handedOver: readonly Entry[] = [];
  if (dropped.length > 0) {
    const judge = new DropJudge(pass, desired, rendering, await desired.pruneConsent());
    held = judge.unapproved(dropped);
    hold = held.length > 0 ? await judge.judge(held) : undefined;
    handedOver = judge.handedOver;
  }
  inventory.holdPrunes(pass.dryRun ? [] : held.map(keyOf), hold);
  inventory.awaitHandOvers(handedOver.map(keyOf));
  return hold;
}
