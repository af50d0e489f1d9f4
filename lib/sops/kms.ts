import type { KMSClientConfig } from '@aws-sdk/client-kms';
import { FetchError } from '../http/errors.ts';
import { entriesOf, field, type Node, textOf, undecryptable } from './document.ts';

export interface KmsAccess {
  /** Whether the Bundle may use the key or alias with this ARN. */
  allows(arn: string): boolean;
  /** Timeouts and retries. The region is the key's own. */
  readonly clientConfig?: KMSClientConfig;
}

const DEADLINE_MS = 20_000;
const KEY_ARN = /^arn:aws[a-z-]*:kms:([a-z\d-]+):\d+:(?:key|alias)\/[\w/:-]+$/;
/** The answers of KMS that a later try would only repeat. A right to decrypt can be granted at any time. */
const FINAL = ['IncorrectKeyException', 'InvalidCiphertextException'];

/**
 * Opens one `kms` entry of a file's metadata with the caller's own AWS identity. The entry's `role` and `aws_profile`
 * are ignored, since whoever writes the file chooses them.
 */
export async function openKmsEntry(entry: Node, kms: KmsAccess | undefined): Promise<Buffer> {
  const [arn = ''] = textOf(field(entry, 'arn')).split('+');
  const region = KEY_ARN.exec(arn)?.[1];
  if (!region) throw undecryptable('it names a KMS key by something other than an ARN');
  if (!kms) throw undecryptable(`the KMS key ${arn} needs decrypt.kms`);
  if (!kms.allows(arn)) throw undecryptable(`the KMS key ${arn} is not one that this namespace's Tenant lists`);
  const { DecryptCommand, KMSClient } = await import('@aws-sdk/client-kms');
  const context = entriesOf(field(entry, 'context')).map(([name, value]) => [name, textOf(value)]);
  // Without KeyId, KMS would use whichever key the ciphertext was made with.
  const command = new DecryptCommand({
    KeyId: arn,
    CiphertextBlob: Buffer.from(textOf(field(entry, 'enc')), 'base64'),
    EncryptionContext: context.length > 0 ? Object.fromEntries(context) : undefined,
  });
  const client = new KMSClient({ ...kms.clientConfig, region });
  try {
    const { Plaintext = [] } = await client.send(command, { abortSignal: AbortSignal.timeout(DEADLINE_MS) });
    return Buffer.from(Plaintext);
  } catch (error) {
    const { name, code = name } = error as NodeJS.ErrnoException;
    throw new FetchError(FINAL.includes(name) ? 'Undecryptable' : 'Unreachable', `KMS gave ${code} for ${arn}`);
  } finally {
    client.destroy();
  }
}
