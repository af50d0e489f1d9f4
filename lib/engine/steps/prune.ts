// Says when each unwanted object's turn has come. Whether it may go at all is for `decidePrune` to say.

import pMap from 'p-map';
import { commandFor } from '../../api/commands.ts';
import { type Cause, hasTrait } from '../../api/reasons.ts';
import { once } from '../../base/once.ts';
import { type Entry, isUnwanted } from '../../inventory/inventory.ts';
import { isMarkedFor } from '../../inventory/marks.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import type { KubeObject, ObjectRef } from '../../kube/objects.ts';
import { groupOf } from '../../kube/objects.ts';
import { type Observed, wholeObject } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import { type DesiredState, type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { predictsProof } from '../pass/predictions.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { bindsOnlyOthers, serviceAccountNames } from '../plan/bindings.ts';
import { classifyError } from '../plan/errors.ts';
import { type NotApplied, pending } from '../plan/not-applied.ts';
import { hasRefused, isAdmissionObject } from '../plan/obstructions.ts';
import type { Unapplied } from './apply-all.ts';
import { findOldPods } from './old-pods.ts';
import type { Proof } from './proof.ts';
import { EntryPruner, type Waits } from './prune-entry.ts';

/** An object that is no longer wanted and is still there. */
export interface Leftover extends Cause {
  readonly ref: ObjectRef;
  /** Set if the object is still to be pruned. Without it, the object stays for good. */
  readonly notPruned?: NotApplied;
}

/** What the prunes of this pass wait for. A dry run shows what goes once the revision is proven. */
async function waitsFor(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
  proof: Proof,
): Promise<Waits> {
  const waits = async (): Promise<Waits | undefined> => {
    if (proof.is === 'unapplied')
      return { postponed: pending('Postponed', 'it is pruned once every manifest is applied') };
    if (predictsProof(pass)) return undefined;
    if (proof.is === 'unhealthy')
      return { stillNeeded: pending('Postponed', `it is pruned once ${proof.waitsFor} is healthy`) };
    const workload = await findOldPods(pass, manifests);
    const message = `it is pruned once ${workload} has no old pods, or by ${commandFor('sync', pass.key, '--prune-first')}`;
    // The workload's health does not change as its pods are replaced, so no event will ask for a pass.
    return workload ? { stillNeeded: pending('Postponed', message, { retry: true }) } : undefined;
  };
  const found = await waits();
  return found && !(await desired.prunesFirst?.()) ? found : {};
}

/** An operator must outlive its custom resources, whose finalizers it removes. */
function blocksLaterPrunes(entry: Entry, cause: NotApplied | undefined): boolean {
  if (!cause) return false;
  if (isBuiltInGroup(groupOf(entry.apiVersion))) return hasTrait(cause.reason, 'blocksLaterPrunes');
  return !hasTrait(cause.reason, 'needsNoDelete') && cause.reason !== 'Paused';
}

/** Gives a test of whether an entry is a copy for a namespace that has stopped matching, under `onDeselect: Orphan`. */
export function deselectedCopies(
  desired: DesiredState,
  namespaces: TargetRendering['namespaces'],
): (entry: Entry) => boolean {
  const selected = new Set(namespaces?.names);
  const orphans = !desired.pruneDeselected && desired.snapshot.manifests.length > 0;
  return ({ copyFor }) => orphans && copyFor !== undefined && !selected.has(copyFor);
}

/** Prunes the unwanted entries, in the reverse of the order in which they were applied, and lists those that remain. */
export async function prune(
  pass: Pass,
  desired: DesiredState,
  { manifests, namespaces }: TargetRendering,
  { proof, unapplied }: { readonly proof: Proof; readonly unapplied: Unapplied },
): Promise<Leftover[]> {
  const { inventory, live } = pass;
  const unwanted = [...inventory.entries].filter(([, entry]) => isUnwanted(entry));
  const leaving = unwanted.filter(([, { state }]) => state === 'leaving').map(([key]) => key);
  const isOrphaned = deselectedCopies(desired, namespaces);
  const notPruned = new Map<string, NotApplied>();
  let waits = leaving.length > 0 ? await waitsFor(pass, desired, manifests, proof) : {};

  // Taken now, since the objects of the first phases are gone by the time that the bindings' turn comes.
  const dropped = leaving.flatMap((key) => wholeObject(live.get(key)) ?? []);
  const entries = [...inventory.entries.values()];
  const accounts = once(() =>
    serviceAccountNames(entries, [
      ...manifests.map(({ ref, object }) => ({ namespace: ref.namespace, object })),
      ...dropped.map((object) => ({ namespace: object.metadata.namespace, object })),
    ]),
  );
  /** Two things go sooner: an admission object that refuses our writes, and a binding that no pod of the Bundle needs. */
  const waitsOf = (object: KubeObject | undefined): Waits => {
    if (!object) return waits;
    const refusals = isAdmissionObject(object) ? [...unapplied.values(), ...notPruned.values()] : [];
    if (refusals.some(({ message }) => hasRefused(object, message))) return {};
    return bindsOnlyOthers(object, accounts) ? { postponed: waits.postponed } : waits;
  };

  // One write records them all, where each delete would otherwise wait for its own.
  if (!waits.postponed && !waits.stillNeeded)
    await inventory.intendDeletion(
      leaving.filter((key) => !inventory.entries.get(key)?.hold && isDeletable(pass, live.get(key))),
    );

  const pruneEntry = async ([key, entry]: [string, Entry]): Promise<void> => {
    const isDeselected = isOrphaned(entry);
    const cause = await new EntryPruner(pass, desired, entry)
      .run({ ...waitsOf(wholeObject(live.get(key))), isDeselected })
      .catch(classifyError);
    // An object that has just been kept holds nothing up, even if its mark could not be written.
    if (cause && inventory.entries.get(key)?.state === 'leaving') notPruned.set(key, cause);
  };
  for (const [, phase] of [...Map.groupBy(unwanted, ([, { rank }]) => rank)].sort(([a], [b]) => b - a)) {
    await pMap(phase, pruneEntry, { concurrency: WRITES_AT_ONCE });
    if (phase.some(([key, entry]) => blocksLaterPrunes(entry, notPruned.get(key))))
      waits = {
        stillNeeded: pending('Postponed', 'it is pruned once the objects that were applied after it are gone'),
        ...waits,
      };
  }

  return unwanted.flatMap(([key]): Leftover | [] => {
    const entry = inventory.entries.get(key);
    const open = notPruned.get(key);
    const cause = open ?? entry?.kept;
    return entry && cause ? { ref: entry, reason: cause.reason, message: cause.message, notPruned: open } : [];
  });
}

function isDeletable({ key }: Pass, live: Observed | undefined): boolean {
  return live?.state === 'present' && isMarkedFor(key, live) && !live.metadata.deletionTimestamp;
}
