// What `spec.rollbacks` says: which revisions, and which content, are not delivered again.
import type { BundleKey } from '../api/names.ts';
import type { BundleSpec, Rollback } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { History, Revision } from './history.ts';
import type { Snapshot } from './snapshot.ts';
import type { RevisionStore } from './store.ts';

export const ROLLBACKS_KEPT = 32;
const CONTENTS_PER_ROLLBACK = 64;

type Recorded = Pick<BundleSpec, 'rollbacks'>;

/** The revision that took the place of revision `number`. Undefined unless that revision is rolled back. */
export function rolledBackTo(spec: Recorded, number: number): number | undefined {
  const to = spec.rollbacks?.findLast(({ to, from }) => to <= number && number <= from)?.to;
  return to === undefined || to === number ? undefined : (rolledBackTo(spec, to) ?? to);
}

/**
 * A digest of a snapshot without the values of its secret inputs. If those counted, a rotated password would turn
 * rolled-back manifests into new content. The uids of `hubObjects` are left out too, since a restore changes them.
 */
export function contentOf({ settings, parts }: Snapshot): string {
  const inputs = Object.entries(settings.inputs ?? {}).filter(([name]) => !settings.secretInputs?.includes(name));
  const digests = parts.flatMap(({ manifests }) => manifests.map(({ digest }) => digest));
  const originals =
    settings.originals &&
    Object.fromEntries(Object.entries(settings.originals).map(([digest, { uid, ...original }]) => [digest, original]));
  return digestOf([{ ...settings, inputs: Object.fromEntries(inputs), originals }, digests.sort()]).slice(0, 16);
}

/**
 * The snapshot's content, and its content without the Secrets of `valuesFrom`. A rollback records the second only if
 * the pinned revision differs in it too. So new values in such a Secret do not make a rolled-back chart new content,
 * and do mend a revision in which only those values were wrong.
 */
export function contentsOf(snapshot: Snapshot): string[] {
  const trees = snapshot.settings.trees?.map(({ helm, ...tree }) => ({
    ...tree,
    helm: { ...helm, layers: helm.layers.filter((layer) => !('secretKey' in layer)) },
  }));
  return [...new Set([snapshot, { ...snapshot, settings: { ...snapshot.settings, trees } }].map(contentOf))];
}

export function isRolledBackContent({ rollbacks = [] }: Recorded, ...given: string[]): boolean {
  return rollbacks.some(({ contents }) => contents?.some((one) => given.includes(one)));
}

/** The records, with the contents `given` allowed again. If none is given, all content is. */
export function allowContent({ rollbacks }: Recorded, ...given: string[]): Rollback[] | undefined {
  return rollbacks?.map((rollback) => {
    const contents = rollback.contents?.filter((one) => given.length > 0 && !given.includes(one));
    return { ...rollback, contents: contents?.length ? contents : undefined };
  });
}

/** False for a pin that was set with kubectl, or by 0.1.0, until place has recorded it. */
export function isPinRecorded({ revision, rollbacks }: BundleSpec, latest: number | undefined): boolean {
  const last = rollbacks?.at(-1);
  return last !== undefined && last.to === revision && last.from >= (latest ?? 0);
}

export interface RollbackFacts {
  readonly key: BundleKey;
  readonly spec: BundleSpec;
  readonly history: Pick<History, 'revisions'>;
  readonly to: Revision;
  /** What the sources hold now, if they can be read. It may not be a revision yet, and is rolled back all the same. */
  readonly sources?: Snapshot;
  readonly now: number;
}

/** The records, with one more for a rollback that undoes every revision after `to`. */
export async function recordRollback(store: RevisionStore, facts: RollbackFacts): Promise<Rollback[]> {
  const { key, spec, history, to, sources, now } = facts;
  const contentAt = async (revision: Revision): Promise<string[]> => {
    const snapshot = await store.loadIfIntact(key, revision);
    return snapshot ? contentsOf(snapshot) : [];
  };
  const pinned = await contentAt(to);
  const undone = new Set(sources && contentsOf(sources));
  for (const revision of history.revisions.filter(({ number }) => number > to.number).reverse())
    for (const content of await contentAt(revision)) undone.add(content);
  const contents = [...undone.difference(new Set(pinned))];
  const record: Rollback = {
    to: to.number,
    from: history.revisions.at(-1)?.number ?? to.number,
    at: new Date(now).toISOString(),
    contents: contents.length > 0 ? contents.slice(0, CONTENTS_PER_ROLLBACK) : undefined,
  };
  const earlier = pinned.length > 0 ? allowContent(spec, ...pinned) : spec.rollbacks;
  return [...(earlier ?? []), record].slice(-ROLLBACKS_KEPT);
}

/** Status says so a moment before the revision's Secret does. */
export function hasCompleted(revision: Revision, completedRevision: number | undefined): boolean {
  return revision.completedAt !== undefined || revision.number === completedRevision;
}

/** The revisions before `number` that completed and are not rolled back, oldest first. */
export function completedBefore(
  spec: Recorded,
  { revisions }: History,
  number: number,
  completedRevision: number | undefined,
): Revision[] {
  return revisions.filter(
    (one) => one.number < number && hasCompleted(one, completedRevision) && !rolledBackTo(spec, one.number),
  );
}

/** Where `rollback` goes from revision `from`: the newest earlier one that differs, completed and is not rolled back. */
export function rollbackTarget(
  spec: Recorded,
  history: History,
  from: number,
  completedRevision: number | undefined,
): Revision | undefined {
  const digest = history.revisions.find(({ number }) => number === from)?.digest;
  return completedBefore(spec, history, from, completedRevision).findLast((revision) => revision.digest !== digest);
}
