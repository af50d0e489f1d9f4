import { isRecord, type JsonObject } from '../base/json.ts';

/** Operators define kinds such as SopsSecret to be delivered encrypted, and decrypt them on the cluster. */
const DECRYPTED_ON_CLUSTER = /^[a-z]*sops[a-z]*$/i;

export const SOPS_REFUSAL =
  'it is encrypted with SOPS; decrypt it first, as with `sops decrypt FILE`, or set `decrypt` on a pulled source';
/** How every encrypted value starts. */
export const CIPHERTEXT = 'ENC[AES256_GCM,';
/** SOPS's metadata in a dotenv file. */
export const SOPS_DOTENV = /^sops_(mac|lastmodified)=/m;

/** Whether a document carries SOPS's metadata, and nothing on the cluster would decrypt it. */
export function needsDecrypting({ kind, sops }: JsonObject): boolean {
  if (!isRecord(sops) || typeof sops.mac !== 'string') return false;
  return typeof kind !== 'string' || !DECRYPTED_ON_CLUSTER.test(kind);
}
