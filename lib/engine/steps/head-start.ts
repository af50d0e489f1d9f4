import { setTimeout as sleep } from 'node:timers/promises';
import type { Rendered } from '../../render/render.ts';
import type { DependencyChecker } from '../pass/dependencies.ts';
import type { Pass } from '../pass/pass.ts';
import type { Round } from '../plan/order.ts';

/** Up to this many edits in a Bundle of at least so many objects, reading them apart is worth its requests. */
const [FEW_EDITS, MANY_OBJECTS] = [8, 50];
const HEAD_START_MS = 5;

/**
 * The edits that may be written while the Bundle's other objects are still being read. They qualify together or not at
 * all, and only if nothing about the others can bear on them: each is a plain update, and nothing waits for anything.
 */
export function earlyEdits(
  { ledger, dryRun }: Pass,
  rounds: readonly Round[],
  dependencies: DependencyChecker,
): Rendered[] {
  const [round, later] = rounds;
  if (dryRun || !round || later || dependencies.hasAny || ledger.unansweredDeletions.length > 0) return [];
  const manifests = round.phases.flat().map(({ manifest }) => manifest);
  const edited = manifests.filter(({ key, digest }) => ledger.entries.get(key)?.digest !== digest);
  const isPlain = ({ key, error, policy }: Rendered): boolean =>
    ledger.entries.get(key)?.state === 'applied' && !error && !policy.absent && policy.recreate === 'Never';
  return manifests.length >= MANY_OBJECTS && edited.length <= FEW_EDITS && edited.every(isPlain) ? edited : [];
}

/** A server that is given long lists to make at the same time gets to the edits last. A distant one is not waited for. */
export function headStartFor(editing: Promise<void>): Promise<void> {
  return Promise.race([editing, sleep(HEAD_START_MS)]);
}

export function narrowed(rounds: readonly Round[], keeps: (manifest: Rendered) => boolean): Round[] {
  return rounds.map(({ wave, phases: stages }) => ({
    wave,
    phases: stages.map((stage) => stage.filter(({ manifest }) => keeps(manifest))),
  }));
}
