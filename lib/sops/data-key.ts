import { armor, Decrypter } from 'age-encryption';
import { listSome } from '../base/words.ts';
import { FetchError } from '../http/errors.ts';
import { field, itemsOf, type Node, textOf, undecryptable } from './document.ts';
import { type KmsAccess, openKmsEntry } from './kms.ts';
import { combineShares } from './shamir.ts';

export interface SopsKeys {
  /** A Secret's decoded data. Each key named `*.agekey` holds age identities, one on a line. */
  readonly secret?: Readonly<Record<string, string>>;
  readonly kms?: KmsAccess;
}

const MAX_RECIPIENTS = 100;
const UNSUPPORTED = ['pgp', 'gcp_kms', 'azure_kv', 'hc_vault', 'hckms'];

interface AgeKeys {
  readonly decrypter: Decrypter;
  /** What to say when none of them fits. */
  readonly lack: string;
}

export interface Keyring {
  readonly age: AgeKeys;
  readonly kms?: KmsAccess;
}

export function keyringOf({ secret, kms }: SopsKeys): Keyring {
  const decrypter = new Decrypter();
  const files = Object.entries(secret ?? {}).filter(([name]) => name.endsWith('.agekey'));
  let lack = files.length > 0 ? 'the Secret has no age key' : 'no Secret with a *.agekey was given';
  for (const [name, text] of files) {
    const lines = text.split('\n').map((line) => line.trim());
    for (const identity of lines.filter((line) => line !== '' && !line.startsWith('#'))) {
      try {
        decrypter.addIdentity(identity);
      } catch {
        lack = `${name} has a line that is not an age identity, and the Secret has no other key`;
      }
    }
  }
  return { age: { decrypter, lack }, kms };
}

async function openAgeEntry(entry: Node, { decrypter, lack }: AgeKeys): Promise<Buffer> {
  try {
    return Buffer.from(await decrypter.decrypt(armor.decode(textOf(field(entry, 'enc')))));
  } catch {
    throw undecryptable(`${lack} for ${textOf(field(entry, 'recipient')).slice(0, 62)}`);
  }
}

/** What any one key of the group opens. Age comes first, since it needs no request. */
async function openGroup(group: Node, { age, kms }: Keyring, failures: FetchError[]): Promise<Buffer | undefined> {
  const attempts = [
    ...itemsOf(field(group, 'age')).map((entry) => () => openAgeEntry(entry, age)),
    ...itemsOf(field(group, 'kms')).map((entry) => () => openKmsEntry(entry, kms)),
  ];
  for (const attempt of attempts) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof FetchError)) throw error;
      failures.push(error);
    }
  }
  const others = UNSUPPORTED.filter((kind) => itemsOf(field(group, kind)).length > 0);
  failures.push(...others.map((kind) => undecryptable(`${kind} keys are not supported, only age and AWS KMS`)));
  return undefined;
}

/** The key of a file's values. With several key groups, each holds a share of it. */
export async function dataKeyOf(metadata: Node, keyring: Keyring): Promise<Buffer> {
  const listed = itemsOf(field(metadata, 'key_groups'));
  const groups = listed.length > 0 ? listed : [metadata];
  const recipients = groups.flatMap((group) => ['age', 'kms'].flatMap((kind) => itemsOf(field(group, kind))));
  if (recipients.length > MAX_RECIPIENTS) throw undecryptable(`it has more than ${MAX_RECIPIENTS} keys, the limit`);
  const needed = Math.min(groups.length, Number(textOf(field(metadata, 'shamir_threshold'))) || groups.length);
  const shares: Buffer[] = [];
  const failures: FetchError[] = [];
  for (const group of groups) {
    const share = await openGroup(group, keyring, failures);
    if (share && shares.push(share) === needed) return groups.length === 1 ? share : combineShares(shares);
  }
  const mayPass = failures.some(({ failure }) => failure === 'Unreachable');
  const causes = listSome([...new Set(failures.map(({ message }) => message))]) || 'it names no key';
  const lack = needed > 1 ? `it needs keys of ${needed} groups` : 'no key opens it';
  throw new FetchError(mayPass ? 'Unreachable' : 'Undecryptable', `${lack}: ${causes}`);
}
