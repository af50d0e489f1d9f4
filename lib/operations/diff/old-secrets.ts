import { CorruptDataError } from '../../blobs/blobs.ts';
import type { EarlierSecrets } from '../../engine/masking.ts';
import { renderFor } from '../../engine/pass/render-for.ts';
import type { Hub, Target } from '../../engine/pass/target.ts';
import type { Inventory } from '../../inventory/inventory.ts';
import { keyOf } from '../../kube/objects.ts';
import { type Revision, shownDigest } from '../../revisions/history.ts';
import { type Snapshot, secretInputValues } from '../../revisions/snapshot.ts';

export interface OldSecrets extends EarlierSecrets {
  /** False if the cluster has a revision that the hub cannot read. */
  readonly isComplete: boolean;
  readonly snapshots: readonly Snapshot[];
}

async function loadIfReadable(hub: Hub, { key }: Target, revision: Revision): Promise<Snapshot | undefined> {
  try {
    return await hub.revisions.loadFor(key, revision);
  } catch (error) {
    if (error instanceof CorruptDataError) return undefined;
    throw error;
  }
}

/**
 * Rule 10: the secrets that a cluster's live objects may hold from earlier revisions. An object that failed or waited
 * is older than its cluster's revision, so all since `lastApplied`, the last that was applied everywhere, count.
 * `delivered` is the Delivery's revision with its renderings, which may be older than the last that were made.
 */
export async function readOldSecrets(
  hub: Hub,
  target: Target,
  revisions: readonly Revision[],
  inventory: Inventory | undefined,
  lastApplied = 0,
  delivered?: Snapshot,
): Promise<OldSecrets> {
  const isOnCluster = (revision: Revision): boolean => shownDigest(revision) === inventory?.provenance.digest;
  const candidates = revisions.filter((revision) => isOnCluster(revision) || revision.number >= lastApplied);
  const withEachValue = candidates.flatMap((revision) => {
    const given = isOnCluster(revision) ? inventory?.provenance.rotatedAt : undefined;
    const times = new Set([undefined, given, ...(revision.rotations ?? []).map(({ at }) => at)]);
    return Array.from(times, (rotatedAt) => ({ ...revision, rotatedAt }));
  });
  const snapshots = await Promise.all(withEachValue.map((revision) => loadIfReadable(hub, target, revision)));
  const isComplete = !snapshots.includes(undefined) && (!inventory || revisions.some(isOnCluster));
  // An applied entry is of the cluster's revision, unless a pass has died halfway through that revision.
  const isSettled = isComplete && inventory?.outcome !== undefined;
  const hasOlderEntries = inventory?.entries.some(({ state, digest }) => digest && !(isSettled && state === 'applied'));
  const inputs = new Set<string>();
  const derived = new Map<string, string[]>();
  const rendered = new Set<string>();
  const readable = [...snapshots, delivered].filter((snapshot) => snapshot !== undefined);
  for (const snapshot of readable.filter(
    ({ settings }) => settings.secretInputs || settings.trees || hasOlderEntries,
  )) {
    for (const value of secretInputValues(snapshot.settings)) inputs.add(value);
    const { manifests, hooks } = await renderFor(target, snapshot);
    for (const { key, digest, derived: made } of [...manifests, ...hooks]) {
      rendered.add(`${key} ${digest}`);
      if (made?.length) derived.set(key, [...(derived.get(key) ?? []), ...made]);
    }
  }
  return {
    inputs: [...inputs],
    derived,
    isComplete,
    snapshots: readable,
    knows: (entry) => (isSettled && entry.state === 'applied') || rendered.has(`${keyOf(entry)} ${entry.digest}`),
  };
}
