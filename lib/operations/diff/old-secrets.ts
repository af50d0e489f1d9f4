import { CorruptDataError } from '../../blobs/blobs.ts';
import { renderFor } from '../../engine/pass/render-for.ts';
import type { Hub, Target } from '../../engine/pass/target.ts';
import type { Provenance } from '../../inventory/inventory.ts';
import type { Revision } from '../../revisions/history.ts';
import { type Snapshot, secretInputValues } from '../../revisions/snapshot.ts';

export interface OldSecrets {
  /** Secret inputs, which any object may hold. */
  readonly inputs: readonly string[];
  /** What templates made of them, by object. */
  readonly derived: ReadonlyMap<string, readonly string[]>;
  /** False if the cluster has a revision that the hub cannot read. */
  readonly isComplete: boolean;
}

async function loadIfReadable(hub: Hub, { key }: Target, revision: Revision): Promise<Snapshot | undefined> {
  try {
    return await hub.revisions.load(key, revision);
  } catch (error) {
    if (error instanceof CorruptDataError) return undefined;
    throw error;
  }
}

/**
 * Rule 10: the secrets that a cluster's live objects may hold from earlier revisions. An object that failed or waited
 * is older than its cluster's revision, so all since `lastApplied`, the last that was applied everywhere, count.
 */
export async function readOldSecrets(
  hub: Hub,
  target: Target,
  revisions: readonly Revision[],
  onCluster: Provenance | undefined,
  lastApplied = 0,
): Promise<OldSecrets> {
  const isOnCluster = ({ digest }: Revision): boolean => digest === onCluster?.digest;
  const candidates = revisions.filter((revision) => isOnCluster(revision) || revision.number >= lastApplied);
  const snapshots = await Promise.all(candidates.map((revision) => loadIfReadable(hub, target, revision)));
  const inputs = new Set<string>();
  const derived = new Map<string, string[]>();
  for (const snapshot of snapshots) {
    if (!snapshot?.settings.secretInputs) continue;
    for (const value of secretInputValues(snapshot.settings)) inputs.add(value);
    for (const { key, derived: made } of (await renderFor(target, snapshot)).manifests) {
      if (made) derived.set(key, [...(derived.get(key) ?? []), ...made]);
    }
  }
  return {
    inputs: [...inputs],
    derived,
    isComplete: !snapshots.includes(undefined) && (!onCluster || revisions.some(isOnCluster)),
  };
}
