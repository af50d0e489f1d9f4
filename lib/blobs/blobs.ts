import { gunzipSync, gzipSync } from 'node:zlib';
import pMap from 'p-map';
import { LIMITS } from '../api/names.ts';
import { digest } from '../base/json.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoreCodes } from '../kube/errors.ts';
import type { Metadata } from '../kube/objects.ts';
import { SECRETS } from '../kube/paths.ts';
import { decodeData, MAX_SECRET_BYTES, newSecret } from '../kube/secrets.ts';

const CONCURRENCY = 8;

/** A slice of compressed text, kept in an immutable Secret that is named for its content. */
export interface Blob {
  readonly name: string;
  readonly bytes: Buffer;
}

/** Stored data is missing or does not decode. */
export class CorruptDataError extends Error {
  override readonly name = 'Damaged';
}

export function compress(text: string): Buffer {
  // zlib returns a view that keeps its whole 16 KiB chunk alive, so copy the bytes.
  return Buffer.from(new Uint8Array(gzipSync(text, { level: 3 })).buffer);
}

export function decompress(bytes: Buffer): string {
  try {
    return gunzipSync(bytes, { maxOutputLength: LIMITS.manifestBytes }).toString();
  } catch {
    throw new CorruptDataError('it does not decompress');
  }
}

/** Splits `bytes` into slices that each fit one Secret. */
export function splitIntoBlobs(prefix: string, bytes: Buffer): Blob[] {
  return Array.from({ length: Math.ceil(bytes.length / MAX_SECRET_BYTES) }, (_, index) => {
    const slice = bytes.subarray(index * MAX_SECRET_BYTES, (index + 1) * MAX_SECRET_BYTES);
    return { name: `${prefix}.${digest(slice)}`, bytes: slice };
  });
}

/** Creates a Secret for each blob. A 409 is ignored, since a Secret of that name has the same content. */
export async function writeBlobs(
  client: KubeClient,
  { namespace, labels }: Pick<Metadata, 'namespace' | 'labels'>,
  blobs: readonly Blob[],
): Promise<void> {
  const write = ({ name, bytes }: Blob): Promise<unknown> => {
    const secret = { ...newSecret({ name, labels }, 'kubeferry.dev/blob', { blob: bytes }), immutable: true };
    const at = { ...SECRETS, namespace, name };
    return client.create(at, secret, { metadataOnly: true }).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
      // A blob that has lost its labels would count as missing, and be written again, at every pass.
      return client.mergePatch(at, { metadata: { labels } }, {}, { metadataOnly: true }).catch(ignoreCodes(403));
    });
  };
  await pMap(blobs, write, { concurrency: CONCURRENCY });
}

/** Reads the named blobs and joins them in order. Throws CorruptDataError if one is missing. */
export async function readBlobs(client: KubeClient, namespace: string, names: readonly string[]): Promise<Buffer> {
  const read = async (name: string): Promise<Buffer> => {
    const secret = await client.get({ ...SECRETS, namespace, name });
    const bytes = secret && decodeData(secret).get('blob');
    if (!bytes) throw new CorruptDataError(`Secret ${namespace}/${name} is missing`);
    return bytes;
  };
  return Buffer.concat(await pMap(names, read, { concurrency: CONCURRENCY }));
}

/** Deletes each Secret unless it has changed since it was listed. A later pass deals with those that have. */
export async function deleteSecrets(client: KubeClient, secrets: readonly Metadata[]): Promise<void> {
  const remove = (secret: Metadata): Promise<unknown> =>
    client.delete({ ...SECRETS, namespace: secret.namespace, name: secret.name }, secret).catch(ignoreCodes(409));
  await pMap(secrets, remove, { concurrency: CONCURRENCY });
}
