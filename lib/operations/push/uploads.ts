import pMap from 'p-map';
import { type BundleKey, CLAIMED_AT_ANNOTATION, LABEL, SOURCE_PREFIX } from '../../api/names.ts';
import type { BundleSpec } from '../../api/types.ts';
import { compress, deleteSecrets } from '../../blobs/blobs.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { type HasMetadata, type Metadata, nameOf, refOf } from '../../kube/objects.ts';
import { SECRETS } from '../../kube/paths.ts';
import { newSecret } from '../../kube/secrets.ts';
import { type Manifest, SourceError } from '../../manifests/manifest.ts';
import { type Part, partOf, partsOf, partText } from '../../revisions/snapshot.ts';

const SECRET_LIMIT = 2 ** 20;
const MAX_SOURCES = 256;
const AT_ONCE = 8;
/** A source Secret that no spec names may belong to a push in progress. After this long it counts as abandoned. */
const ABANDONED_MS = 3_600_000;

export type BundleSource = NonNullable<BundleSpec['sources']>[number];
/** The pushed Secrets on the hub, by name. */
export type UploadedSecrets = ReadonlyMap<string, Metadata>;

/** A Secret that a push needs on the hub. Its name is a digest of its content. */
export interface Upload {
  readonly name: string;
  readonly data: () => Record<string, Buffer>;
}

export function uploadOfPart(bundle: string, part: Part): Upload {
  return { name: uploadName(bundle, part), data: () => ({ 'manifests.json.gz': compress(partText(part)) }) };
}

export function isUploadName(bundle: string, name: string | undefined): boolean {
  return name?.replace(/\.[0-9a-f]{32}$/, '.') === `${SOURCE_PREFIX}${bundle}.`;
}

export function uploadName(bundle: string, part: Part): string {
  return `${SOURCE_PREFIX}${bundle}.${part.digest}`;
}

/** True if a source names a Secret that `push` uploaded, as opposed to one that the user manages. */
export function isPushed(bundle: string, { secretRef, archive }: BundleSource): boolean {
  return isUploadName(bundle, secretRef?.name ?? archive?.secretNames[0]);
}

function secretNames(spec: BundleSpec | undefined): Set<string> {
  const sources = spec?.sources ?? [];
  const refs = [...sources, ...sources.flatMap(({ helm }) => helm?.valuesFrom ?? [])].flatMap(
    ({ secretRef }) => secretRef?.name ?? [],
  );
  return new Set([...refs, ...sources.flatMap(({ archive }) => archive?.secretNames ?? [])]);
}

/** Halves a part until each half fits a Secret. Only a large part is compressed to find out. */
function splitToFit(part: Part): Part[] {
  const { manifests } = part;
  const characters = manifests.reduce((sum, { json }) => sum + json.length + 1, 0);
  if (characters < SECRET_LIMIT / 4) return [part];
  const text = partText(part);
  if (Buffer.byteLength(text) < SECRET_LIMIT * 0.99 || compress(text).length <= SECRET_LIMIT) return [part];
  const [only, second] = manifests;
  if (only && !second)
    throw new SourceError(`${nameOf(refOf(only.object))} is over 1 MiB even when compressed, the limit for one object`);
  const half = manifests.length >> 1;
  return [manifests.slice(0, half), manifests.slice(half)].map(partOf).flatMap(splitToFit);
}

/** Splits manifests into parts that each fit a Secret, and are few enough to be listed beside `others` more sources. */
export function splitIntoSecrets(manifests: readonly Manifest[], others: number): Part[] {
  let parts = partsOf(manifests).flatMap(splitToFit);
  while (parts.length + others > MAX_SOURCES) {
    const pairs = Map.groupBy(parts, (_, index) => index >> 1).values();
    const merged = [...pairs].flatMap((pair) => splitToFit(partOf(pair.flatMap((part) => part.manifests))));
    if (merged.length >= parts.length)
      throw new SourceError(`the Bundle would have more than ${MAX_SOURCES} sources, which is the limit`);
    parts = merged;
  }
  return parts;
}

export async function readUploadedSecrets(hub: KubeClient, { namespace, bundle }: BundleKey): Promise<UploadedSecrets> {
  const labelSelector = `${LABEL.bundle}=${bundle},${LABEL.holds}=source`;
  const secrets = await hub.list<HasMetadata>({ ...SECRETS, namespace }, { labelSelector, metadataOnly: true });
  return new Map(secrets.map(({ metadata }) => [metadata.name, metadata]));
}

/**
 * Creates the source Secrets that the hub lacks, and returns how many. A Secret that exists but is not in the current
 * spec may be about to be deleted by the push that dropped it. Annotating the Secret changes its resourceVersion, so
 * that the precondition of that delete fails.
 */
export async function upload(
  hub: KubeClient,
  { namespace, bundle }: BundleKey,
  uploads: readonly Upload[],
  uploaded: UploadedSecrets,
  present: BundleSpec | undefined,
): Promise<number> {
  const inUse = secretNames(present);
  const claim = { metadata: { annotations: { [CLAIMED_AT_ANNOTATION]: new Date().toISOString() } } };
  const ensure = async ({ name, data }: Upload): Promise<boolean> => {
    const at = { ...SECRETS, namespace, name };
    const isClaimed = async (): Promise<unknown> =>
      inUse.has(at.name) || hub.mergePatch(at, claim, {}, { metadataOnly: true }).catch(ignoreCodes(404));
    if (uploaded.has(at.name) && (await isClaimed())) return false;
    const metadata = { name: at.name, labels: { [LABEL.bundle]: bundle, [LABEL.holds]: 'source' } };
    const secret = newSecret(metadata, 'kubeferry.dev/source', data());
    await hub.create(at, { ...secret, immutable: true }, { metadataOnly: true }).catch(ignoreCodes(409));
    return true;
  };
  return (await pMap(uploads, ensure, { concurrency: AT_ONCE })).filter(Boolean).length;
}

/** Deletes the source Secrets that the replaced spec used and the new spec does not, and abandoned ones. */
export function deleteUnusedUploads(
  hub: KubeClient,
  uploaded: UploadedSecrets,
  replaced: BundleSpec | undefined,
  spec: BundleSpec,
): Promise<void> {
  const [old, kept] = [secretNames(replaced), secretNames(spec)];
  const isAbandoned = ({ annotations, creationTimestamp = '' }: Metadata): boolean =>
    Date.now() - Date.parse(annotations?.[CLAIMED_AT_ANNOTATION] ?? creationTimestamp) > ABANDONED_MS;
  return deleteSecrets(
    hub,
    [...uploaded.values()].filter((one) => !kept.has(one.name) && (old.has(one.name) || isAbandoned(one))),
  );
}
