import { type BundleKey, LABEL } from '../api/names.ts';
import { digest } from '../base/json.ts';
import { type Blob, deleteSecrets, splitIntoBlobs, writeBlobs } from '../blobs/blobs.ts';
import { FetchError } from '../http/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import type { HasMetadata, Metadata } from '../kube/objects.ts';
import { SECRETS } from '../kube/paths.ts';
import { newSecret } from '../kube/secrets.ts';
import { type BundleOrigin, upstreamId } from './origin.ts';
import { MAX_PULLED_BYTES, type PulledFiles, pack, serialize } from './pulled.ts';
import { FILES_KEY, PULL_LABEL, PULL_SECRETS, type PullRecord, RECORD_ANNOTATION, recordAt } from './record.ts';

/** Files up to this size go into the record's own Secret, so that a commit costs one write. */
const INLINE_BYTES = 256 * 1024;
/** Every part is a Secret in the hub's etcd. */
const MAX_PACKED_BYTES = 32 * 2 ** 20;
const METADATA_ONLY = { metadataOnly: true };

/** One origin of one Bundle, with what the hub has for it. */
export interface Slot extends BundleOrigin {
  readonly key: BundleKey;
  readonly secret?: Metadata;
  readonly parts: readonly Metadata[];
}

export interface PackedFiles {
  readonly digest: string;
  readonly inline?: Buffer;
  readonly blobs: readonly Blob[];
}

/** Throws FetchError if the files are past the limits. */
export async function packFiles({ key, id }: Slot, files: PulledFiles): Promise<PackedFiles> {
  const serialized = serialize(files);
  const bytes = serialized.length <= MAX_PULLED_BYTES ? await pack(serialized) : undefined;
  if (!bytes || bytes.length > MAX_PACKED_BYTES) {
    const limits = `${MAX_PULLED_BYTES / 2 ** 20} MiB, or ${MAX_PACKED_BYTES / 2 ** 20} MiB compressed`;
    throw new FetchError('TooLarge', `the files that the path can reach are past the limit of ${limits}`);
  }
  if (bytes.length <= INLINE_BYTES) return { digest: digest(bytes), inline: bytes, blobs: [] };
  return { digest: digest(bytes), blobs: splitIntoBlobs(recordAt(key, id).name, bytes) };
}

function labelsOf({ key, id, origin }: Slot, holds: string): Record<string, string> {
  return {
    [LABEL.bundle]: key.bundle,
    [LABEL.holds]: holds,
    [PULL_LABEL.origin]: id,
    [PULL_LABEL.upstream]: upstreamId(origin),
  };
}

/**
 * Writes the parts, then the record, and then deletes the parts that it no longer names. Without `packed`, the files that
 * are stored stay. A 409 means that the record has changed since it was listed.
 */
export async function writeRecord(
  hub: KubeClient,
  slot: Slot,
  record: PullRecord,
  packed?: PackedFiles,
): Promise<void> {
  const at = recordAt(slot.key, slot.id);
  const { namespace, name } = at;
  const stored = new Set(slot.parts.map((part) => part.name));
  const blobs = packed?.blobs.filter((blob) => !stored.has(blob.name)) ?? [];
  await writeBlobs(hub, { namespace, labels: labelsOf(slot, 'pull-part') }, blobs);
  const annotations = { [RECORD_ANNOTATION]: JSON.stringify(record) };
  const metadata = { name, labels: labelsOf(slot, 'pull'), annotations };
  const secret = newSecret(metadata, 'kubeferry.dev/pull', packed?.inline ? { [FILES_KEY]: packed.inline } : {});
  // A record that has lost its labels was not listed.
  const present = slot.secret ?? (await hub.get(at, METADATA_ONLY))?.metadata;
  if (!present) await hub.create(at, secret, METADATA_ONLY);
  else {
    const data = packed && { data: { [FILES_KEY]: null, ...secret.data } };
    await hub.mergePatch(at, { metadata, ...data }, present, METADATA_ONLY);
  }
  await deleteSecrets(
    hub,
    slot.parts.filter((part) => !record.files?.parts.includes(part.name)),
  );
}

/** The metadata of the records and parts of one upstream, for every Bundle of the namespace. */
export async function listStored(hub: KubeClient, namespace: string, upstream: string): Promise<Metadata[]> {
  const labelSelector = `${PULL_LABEL.upstream}=${upstream},${PULL_SECRETS}`;
  const secrets = await hub.list<HasMetadata>({ ...SECRETS, namespace }, { labelSelector, metadataOnly: true });
  return secrets.map(({ metadata }) => metadata);
}
