import pMap from 'p-map';
import { UNSAFE } from '../base/control-characters.ts';
import { asUtf8 } from '../base/text.ts';
import { FetchError } from '../http/errors.ts';
import { CIPHERTEXT, needsDecrypting } from '../manifests/sops.ts';
import type { Tree } from '../trees/tree.ts';
import type { Unreadable, UnreadablePath } from '../trees/unreadable.ts';
import { ParseError } from '../yaml/budget.ts';
import { dataKeyOf, type Keyring, keyringOf, type SopsKeys } from './data-key.ts';
import { entriesOf, field, mapping, type Node, textOf, undecryptable } from './document.ts';
import { openDocuments } from './envelope.ts';
import { FORMATS } from './formats.ts';

export interface DecryptedTree {
  /** Each SOPS file is replaced by its plaintext, or left out and listed in `unreadable`. */
  readonly tree: Tree;
  readonly unreadable: Unreadable;
  /** For each decrypted file, the values that were encrypted, to be masked. */
  readonly secrets: ReadonlyMap<string, readonly string[]>;
}

const MAX_FILE_BYTES = 4 * 2 ** 20;
const CONCURRENT_FILES = 8;

/** The text of a file that has an encrypted value. */
function textWithCiphertext(saved: Buffer): string | undefined {
  const bytes = asUtf8(saved);
  if (!bytes.includes(CIPHERTEXT)) return undefined;
  const text = bytes.toString();
  // The last line is SOPS's own, so a CR there comes from an editor, and not from a value that was left clear.
  return text.slice(text.lastIndexOf(CIPHERTEXT)).includes('\r\n') ? text.replaceAll('\r\n', '\n') : text;
}

/** A document that has lost its MAC counts too, or its ciphertext would be delivered. */
function isEncrypted(document: Node): boolean {
  const metadata = field(document, 'sops');
  if (!field(metadata, 'mac') && !field(metadata, 'lastmodified')) return false;
  return needsDecrypting({ kind: textOf(field(document, 'kind')), sops: { mac: '' } });
}

function withoutMetadata(document: Node): Node {
  if (document.type !== 'map') throw undecryptable('one of its documents is not a mapping');
  const at = document.entries.findIndex(([key]) => key === 'sops');
  return mapping(entriesOf(document).filter((_, index) => index !== at));
}

/** Undefined for a file that is not for us to decrypt. */
async function decryptFile(
  path: string,
  bytes: Buffer,
  keyring: Keyring,
): Promise<{ bytes: Buffer; secrets: string[] } | undefined> {
  const text = textWithCiphertext(bytes);
  const format = text && FORMATS.find(({ marks }) => marks(text));
  if (!format) return undefined;
  if (text.length > MAX_FILE_BYTES) throw undecryptable(`it is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB, the limit`);
  const sealed = format.read(text);
  const metadata = field(sealed.find(isEncrypted), 'sops');
  if (!metadata) return undefined;
  if (new Set(sealed.map((document) => textOf(field(field(document, 'sops'), 'mac')))).size > 1) {
    throw undecryptable('its documents were not encrypted together, so no MAC covers them all; split the file');
  }
  const key = await dataKeyOf(metadata, keyring);
  const { documents, secrets } = openDocuments(sealed.map(withoutMetadata), metadata, key);
  return { bytes: Buffer.from(format.write(documents, path)), secrets };
}

function unreadablePath(path: string, error: unknown): UnreadablePath {
  // Another error's message may quote what was decrypted.
  const cause = error instanceof FetchError || error instanceof ParseError ? error.message : 'it is malformed';
  const message = `${path} cannot be decrypted: ${cause}`.replace(UNSAFE, ' ').slice(0, 1000);
  return { message, transient: error instanceof FetchError && error.failure === 'Unreachable' };
}

/** Decrypts every SOPS file of a tree, and always checks its MAC. One file's failure leaves the others whole. */
export async function decryptTree(sealed: Tree, keys: SopsKeys): Promise<DecryptedTree> {
  const keyring = keyringOf(keys);
  const tree = new Map(sealed);
  const unreadable = new Map<string, UnreadablePath>();
  const secrets = new Map<string, string[]>();
  const results = await pMap(
    sealed,
    async ([path, bytes]) => ({
      path,
      result: await decryptFile(path, bytes, keyring).catch((error) => unreadablePath(path, error)),
    }),
    { concurrency: CONCURRENT_FILES },
  );
  for (const { path, result } of results) {
    if (result && 'message' in result) {
      tree.delete(path);
      unreadable.set(path, result);
    } else if (result) {
      tree.set(path, result.bytes);
      secrets.set(path, result.secrets);
    }
  }
  return { tree, unreadable, secrets };
}
