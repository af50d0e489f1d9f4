import { commandFor } from '../../api/commands.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { type KubeObject, nameOf } from '../../kube/objects.ts';
import { wholeObject } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { retrying } from '../plan/not-applied.ts';
import { findHolder, hasRefused, isAdmissionObject } from '../plan/obstructions.ts';
import type { Unapplied } from './apply-all.ts';

interface Dropped {
  readonly key: string;
  readonly entry: Entry;
  readonly object: KubeObject;
}

/** By a manifest's key, the dropped object that keeps it from being applied or from becoming healthy. */
export type Obstructions = ReadonlyMap<string, Dropped>;

/** Call before the prune, while the dropped objects are still known. */
export function findObstructions(pass: Pass, manifests: readonly Rendered[], unapplied: Unapplied): Obstructions {
  const dropped = [...pass.inventory.entries].flatMap(([key, entry]): Dropped | [] => {
    const object = entry.state === 'leaving' ? wholeObject(pass.live.get(key)) : undefined;
    return object ? { key, entry, object } : [];
  });
  if (dropped.length === 0) return new Map();
  const admission = dropped.filter(({ object }) => isAdmissionObject(object));
  return new Map(
    manifests.flatMap(({ key, ref, object }) => {
      const problem = unapplied.get(key) ?? pass.inventory.entries.get(key)?.health;
      if (!problem || problem.state === 'Healthy') return [];
      const { message } = problem;
      const obstruction =
        admission.find((one) => hasRefused(one.object, message)) ?? findHolder(dropped, { ref, object, message });
      return obstruction ? [[key, obstruction] as const] : [];
    }),
  );
}

export interface ObstructionReport {
  readonly unapplied: Unapplied;
  /** By a manifest's key, the words that name its obstruction and the way out. */
  readonly remedies: ReadonlyMap<string, string>;
}

/** An admission object goes first by itself, so it needs at most the approval of its drop. */
function commandsToPrune({ key, inventory }: Pass, dropped: Dropped): string[] {
  const entry = inventory.entries.get(dropped.key);
  if (entry?.state !== 'leaving') return [];
  return [
    ...(entry.hold ? [commandFor('approve', key, '--prune')] : []),
    ...(isAdmissionObject(dropped.object) ? [] : [commandFor('sync', key, '--prune-first')]),
  ];
}

/** Call after the prune. A manifest whose obstruction has been deleted has not failed: the next pass applies it. */
export function reportObstructions(pass: Pass, obstructions: Obstructions, before: Unapplied): ObstructionReport {
  const unapplied = new Map(before);
  const remedies = new Map<string, string>();
  for (const [key, dropped] of obstructions) {
    const cause = before.get(key);
    const name = nameOf(dropped.entry);
    if (pass.changes.get(dropped.key)?.action === 'pruned') {
      if (cause) unapplied.set(key, { ...retrying(`${name} was in its way, and has been pruned`), ref: cause.ref });
    } else {
      const commands = commandsToPrune(pass, dropped);
      if (commands.length > 0)
        remedies.set(
          key,
          `${name} is in its way, and is pruned only afterwards: to prune it first, run ${commands.join(' and then ')}`,
        );
    }
  }
  return { unapplied, remedies };
}
