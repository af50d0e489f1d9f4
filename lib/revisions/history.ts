import { type BundleKey, LABEL } from '../api/names.ts';
import { deleteSecrets } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoreCodes } from '../kube/errors.ts';
import type { HasMetadata, Metadata } from '../kube/objects.ts';
import { type Location, SECRETS } from '../kube/paths.ts';

const REVISIONS_KEPT = 10;
export const SUMMARY_ANNOTATION = 'kubeferry.dev/revision';
const COMPLETED_ANNOTATION = 'kubeferry.dev/completed-at';
const PASSED_ANNOTATION = 'kubeferry.dev/passed-stages';

/** What a revision's Secret says about it in an annotation, so that a metadata list gives the whole history. */
export interface RevisionSummary {
  readonly v: 1;
  readonly number: number;
  readonly digest: string;
  /** Shared by all revisions of one life of a Bundle, also across a restore from YAML. */
  readonly history: string;
  readonly createdAt: string;
  readonly objects: number;
  /** Its `namesDigest`, which spares place a comparison with new sources that name the same objects. */
  readonly names?: string;
  /** The Bundles that it depends on. */
  readonly needs: string[];
  readonly blobs: readonly string[];
  readonly note?: string;
}

export interface Revision extends RevisionSummary {
  readonly metadata: Metadata;
  /** When its rollout last finished. */
  readonly completedAt?: string;
  /** The stages that it has passed. */
  readonly passed?: readonly string[];
}

export interface History {
  /** Oldest first. */
  readonly revisions: readonly Revision[];
  readonly blobs: ReadonlyMap<string, Metadata>;
}

export function revisionAt({ namespace, bundle }: BundleKey, number: number): Location {
  return { ...SECRETS, namespace, name: `kubeferry.revision.${bundle}.${number}` };
}

export function parseRevision({ metadata }: HasMetadata): Revision | undefined {
  try {
    const summary: RevisionSummary = JSON.parse(metadata.annotations?.[SUMMARY_ANNOTATION] ?? '');
    if (!Number.isInteger(summary.number) || !Array.isArray(summary.blobs) || !Array.isArray(summary.needs))
      return undefined;
    const { [COMPLETED_ANNOTATION]: completedAt, [PASSED_ANNOTATION]: passed } = metadata.annotations ?? {};
    return { ...summary, metadata, completedAt, passed: passed?.split(',') };
  } catch {
    return undefined;
  }
}

/** With `cached`, from the API server's cache, which may lag. */
export async function readHistory(hub: KubeClient, key: BundleKey, { cached = false } = {}): Promise<History> {
  const labelSelector = `${LABEL.bundle}=${key.bundle},${LABEL.holds} in (revision,revision-part)`;
  const options = { labelSelector, metadataOnly: true, cached };
  const secrets = await hub.list<HasMetadata>({ ...SECRETS, namespace: key.namespace }, options);
  const blobs = secrets.filter(({ metadata }) => metadata.labels?.[LABEL.holds] === 'revision-part');
  return {
    revisions: secrets.flatMap((secret) => parseRevision(secret) ?? []).sort((a, b) => a.number - b.number),
    blobs: new Map(blobs.map(({ metadata }) => [metadata.name, metadata])),
  };
}

export function lastCompleted({ revisions }: History): Revision | undefined {
  const completed = revisions.filter(({ completedAt }) => completedAt);
  return completed.sort((a, b) => Date.parse(a.completedAt ?? '') - Date.parse(b.completedAt ?? '')).at(-1);
}

/**
 * A rollout's progress is recorded on the revision's Secret. Status has it too, but only for the current revision, and
 * status is lost when a hub is restored from YAML. The write has the resourceVersion as a precondition, so that one that
 * lands late cannot undo a newer one. The history may be cached, so after a conflict the Secret is read again.
 */
async function annotate(hub: KubeClient, key: BundleKey, revision: Revision, annotations: object): Promise<void> {
  const [at, options] = [revisionAt(key, revision.number), { metadataOnly: true }];
  const patch = (observed: Metadata): Promise<unknown> =>
    hub.mergePatch(at, { metadata: { annotations } }, observed, options).catch(ignoreCodes(404));
  await patch(revision.metadata).catch(async (error: unknown) => {
    if (!hasCode(error, 409)) throw error;
    const current = await hub.get(at, options);
    if (current && current.metadata.uid === revision.metadata.uid) await patch(current.metadata);
  });
}

export function markCompleted(hub: KubeClient, key: BundleKey, revision: Revision, now: number): Promise<void> {
  return annotate(hub, key, revision, { [COMPLETED_ANNOTATION]: new Date(now).toISOString() });
}

export function markPassed(
  hub: KubeClient,
  key: BundleKey,
  revision: Revision,
  stages: readonly string[],
): Promise<void> {
  return annotate(hub, key, revision, { [PASSED_ANNOTATION]: stages.join() });
}

function findUnused(
  { revisions, blobs }: History,
  inUse: ReadonlySet<number | undefined>,
): Record<keyof History, Metadata[]> {
  const kept = revisions.filter(({ number }, index) => index >= revisions.length - REVISIONS_KEPT || inUse.has(number));
  const needed = new Set(kept.flatMap((revision) => revision.blobs));
  return {
    revisions: revisions.filter((revision) => !kept.includes(revision)).map(({ metadata }) => metadata),
    blobs: [...blobs.values()].filter(({ name }) => !needed.has(name)),
  };
}

/** Deletes all but the last ten revisions and those in use, and then the blobs that no remaining revision names. */
export async function trimHistory(
  hub: KubeClient,
  key: BundleKey,
  cached: History,
  inUse: ReadonlySet<number | undefined>,
): Promise<void> {
  const guess = findUnused(cached, inUse);
  // A cached list may show a blob and not yet the revision that holds it.
  const { revisions, blobs } = guess.blobs.length > 0 ? findUnused(await readHistory(hub, key), inUse) : guess;
  await deleteSecrets(hub, revisions);
  await deleteSecrets(hub, blobs);
}
