import { type BundleKey, LABEL } from '../api/names.ts';
import type { OriginStatus } from '../api/types.ts';
import { deleteSecrets } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoreCodes } from '../kube/errors.ts';
import type { HasMetadata, Metadata } from '../kube/objects.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import type { InputOrigins } from './input-origins.ts';

const REVISIONS_KEPT = 10;
/** Of each revision. An object that failed to apply still holds an earlier value, which `diff` must know to mask it. */
const ROTATIONS_KEPT = 5;
export const SUMMARY_ANNOTATION = 'kubeferry.dev/revision';
export const ROTATION_ANNOTATION = 'kubeferry.dev/rotation';
export const ORIGINS_ANNOTATION = 'kubeferry.dev/secret-inputs';
const COMPLETED_ANNOTATION = 'kubeferry.dev/completed-at';
const PASSED_ANNOTATION = 'kubeferry.dev/passed-stages';

/** A commit, an artifact or a chart. For a pushed chart, `url` is only its name. */
export type SourceVersion = Pick<OriginStatus, 'url' | 'ref' | 'id'>;

/** For people: a commit or a digest is cut to twelve digits. */
export function describeVersion({ url, ref, id }: SourceVersion): string {
  const short = id?.replace(/(?<=^(\w+:)?[0-9a-f]{12})[0-9a-f]+$/, '');
  return `${url} ${[ref, short].filter(Boolean).join('@')}`.trim();
}

/** What a revision's Secret says about it in an annotation, so that a metadata list gives the whole history. */
export interface RevisionSummary {
  /** 2 if it has sources that are rendered for each cluster, which a reader of 1 would take for no objects. */
  readonly v: 1 | 2;
  readonly number: number;
  readonly digest: string;
  /** Set if it has secret inputs. Random text that stands for `digest`, against which a password could be guessed. */
  readonly alias?: string;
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
  /** Who pushed it. Undefined for an edit with kubectl, or a change to a source. */
  readonly author?: string;
  /** Set if it has sources that are rendered. Random text in the keys of renderings, which later revisions inherit. */
  readonly salt?: string;
  /** What its origins stood at. It is no part of `digest`. */
  readonly provenance?: readonly SourceVersion[];
}

/** Later values of one revision's secret inputs. Like a revision, it has an immutable Secret with this in an annotation. */
export interface RotationSummary {
  readonly v: 1;
  readonly at: string;
  /** The revision's number and `shownDigest`. */
  readonly number: number;
  readonly of: string;
  readonly digest: string;
  readonly blobs: readonly string[];
}

export interface Rotation extends RotationSummary {
  readonly metadata: Metadata;
}

export interface Revision extends RevisionSummary {
  /** Undefined if it has no secret input, or if 0.1.0 made it and place has not yet recorded them. */
  readonly origins?: InputOrigins;
  /** Oldest first. */
  readonly rotations?: readonly Rotation[];
  /** The time of its last rotation. `RevisionStore.load` gives the revision with that rotation's values. */
  readonly rotatedAt?: string;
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

/** What a Delivery has as `spec.digest`. */
export function shownDigest({ alias, digest }: Pick<RevisionSummary, 'alias' | 'digest'>): string {
  return alias ?? digest;
}

export function revisionAt({ namespace, bundle }: BundleKey, number: number): Location {
  return { ...SECRETS, namespace, name: `kubeferry.revision.${bundle}.${number}` };
}

export function rotationAt({ namespace, bundle }: BundleKey, number: number, at: string): Location {
  return { ...SECRETS, namespace, name: `kubeferry.rotation.${bundle}.${number}-${Date.parse(at)}` };
}

export function parseRotation({ metadata }: HasMetadata): Rotation | undefined {
  const text = metadata.annotations?.[ROTATION_ANNOTATION];
  try {
    const summary: RotationSummary | undefined = text && JSON.parse(text);
    return summary && Date.parse(summary.at) && Array.isArray(summary.blobs) ? { ...summary, metadata } : undefined;
  } catch {
    return undefined;
  }
}

function withRotations(revision: Revision, all: readonly Rotation[]): Revision {
  const rotations = all.filter(({ number, of }) => number === revision.number && of === shownDigest(revision));
  return rotations.length > 0 ? { ...revision, rotations, rotatedAt: rotations.at(-1)?.at } : revision;
}

export function parseRevision({ metadata }: HasMetadata): Revision | undefined {
  try {
    const summary: RevisionSummary = JSON.parse(metadata.annotations?.[SUMMARY_ANNOTATION] ?? '');
    if (!Number.isInteger(summary.number) || !Array.isArray(summary.blobs) || !Array.isArray(summary.needs))
      return undefined;
    const { [COMPLETED_ANNOTATION]: completedAt, [PASSED_ANNOTATION]: passed } = metadata.annotations ?? {};
    const origins = metadata.annotations?.[ORIGINS_ANNOTATION];
    return { ...summary, metadata, completedAt, passed: passed?.split(','), origins: origins && JSON.parse(origins) };
  } catch {
    return undefined;
  }
}

/** With `cached`, from the API server's cache, which may lag. */
export async function readHistory(hub: KubeClient, key: BundleKey, { cached = false } = {}): Promise<History> {
  const labelSelector = `${LABEL.bundle}=${key.bundle},${LABEL.holds} in (revision,revision-part,rotation)`;
  const options = { labelSelector, metadataOnly: true, cached };
  const secrets = await hub.list<HasMetadata>({ ...SECRETS, namespace: key.namespace }, options);
  const blobs = secrets.filter(({ metadata }) => metadata.labels?.[LABEL.holds] === 'revision-part');
  const rotations = secrets.flatMap((secret) => parseRotation(secret) ?? []).sort((a, b) => (a.at < b.at ? -1 : 1));
  const revisions = secrets.flatMap((secret) => parseRevision(secret) ?? []).sort((a, b) => a.number - b.number);
  return {
    revisions: revisions.map((revision) => withRotations(revision, rotations)),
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

export function markOrigins(hub: KubeClient, key: BundleKey, revision: Revision, origins: InputOrigins): Promise<void> {
  return annotate(hub, key, revision, { [ORIGINS_ANNOTATION]: JSON.stringify(origins) });
}

/** The numbers of revisions and the times of rotations. */
type InUse = ReadonlySet<number | string | undefined>;

function findUnused({ revisions, blobs }: History, inUse: InUse): Record<keyof History, Metadata[]> {
  const kept = revisions.filter(({ number }, index) => index >= revisions.length - REVISIONS_KEPT || inUse.has(number));
  const keptRotations = kept.flatMap(({ rotations = [] }) =>
    rotations.filter(({ at }, index) => index >= rotations.length - ROTATIONS_KEPT || inUse.has(at)),
  );
  const staying = new Set([...kept, ...keptRotations]);
  const needed = new Set(staying.values().flatMap((one) => one.blobs));
  const all = [...revisions.flatMap(({ rotations = [] }) => rotations), ...revisions];
  return {
    revisions: all.filter((one) => !staying.has(one)).map(({ metadata }) => metadata),
    blobs: [...blobs.values()].filter(({ name }) => !needed.has(name)),
  };
}

/** Deletes all but the last revisions and rotations and those in use, and then the blobs that none of the rest names. Returns the numbers of the revisions that it deleted. */
export async function trimHistory(hub: KubeClient, key: BundleKey, cached: History, inUse: InUse): Promise<number[]> {
  const guess = findUnused(cached, inUse);
  // A cached list may show a blob and not yet the revision that holds it.
  const { revisions, blobs } = guess.blobs.length > 0 ? findUnused(await readHistory(hub, key), inUse) : guess;
  await deleteSecrets(hub, revisions);
  await deleteSecrets(hub, blobs);
  return revisions.flatMap((metadata) => parseRevision({ metadata })?.number ?? []);
}
