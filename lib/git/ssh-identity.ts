import { createPrivateKey, type KeyObject } from 'node:crypto';
import ssh2 from 'ssh2';
import { FetchError } from '../http/errors.ts';

const OPENSSH_MAGIC = 'openssh-key-v1\0';
/** ssh-keygen's default is 16 or 24. The rounds run on the main thread, so a key with millions would stall it. */
const MAX_ROUNDS = 128;

/** SSH's encoding of a list of strings, each after its length. */
function sshStrings(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(
    values.flatMap((value) => {
      const length = Buffer.alloc(4);
      length.writeUInt32BE(Buffer.byteLength(value));
      return [length, Buffer.from(value)];
    }),
  );
}

/** ssh2 reads an Ed25519 key only in OpenSSH's own format. */
function ed25519ForOpenSsh(key: KeyObject): string {
  const { x = '', d = '' } = key.export({ format: 'jwk' });
  const [point, seed] = [Buffer.from(x, 'base64url'), Buffer.from(d, 'base64url')];
  const [checkNumbers, keyCount, padding] = [Buffer.alloc(8), Buffer.of(0, 0, 0, 1), Buffer.of(1, 2, 3, 4, 5)];
  const fields = sshStrings('ssh-ed25519', point, Buffer.concat([seed, point]), '');
  const keys = sshStrings(sshStrings('ssh-ed25519', point), Buffer.concat([checkNumbers, fields, padding]));
  const file = Buffer.concat([Buffer.from(OPENSSH_MAGIC), sshStrings('none', 'none', ''), keyCount, keys]);
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${file.toString('base64')}\n-----END OPENSSH PRIVATE KEY-----`;
}

/** `flux create secret git` writes its keys as PKCS #8, which ssh2 does not read. */
function fromPkcs8(pem: string, passphrase: string | undefined): string {
  const key = createPrivateKey({ key: pem, passphrase: passphrase ?? '' });
  if (key.asymmetricKeyType === 'ed25519') return ed25519ForOpenSsh(key);
  return String(key.export({ format: 'pem', type: key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs1' }));
}

function bcryptRounds(pem: string): number {
  const file = Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ''), 'base64');
  if (!file.toString('latin1').startsWith(OPENSSH_MAGIC)) return 0;
  const after = (at: number): number => at + 4 + file.readUInt32BE(at);
  // The cipher's name and the KDF's name come first. The KDF's options are a salt and the rounds.
  const options = after(after(OPENSSH_MAGIC.length));
  return file.readUInt32BE(options) === 0 ? 0 : file.readUInt32BE(after(options + 4));
}

/** The private key of a Secret's `identity`. */
export function parseIdentity(text: string, passphrase: string | undefined): ssh2.ParsedKey {
  let cause = passphrase
    ? 'is not a private key, or the password is not its passphrase'
    : 'is not a private key, or needs its passphrase as password';
  try {
    const pem = /BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text) ? fromPkcs8(text, passphrase) : text;
    if (bcryptRounds(pem) > MAX_ROUNDS) cause = `protects its key with more than ${MAX_ROUNDS} rounds, the limit`;
    else {
      const key = ssh2.utils.parseKey(pem, passphrase);
      if (!(key instanceof Error) && key.isPrivateKey()) return key;
    }
  } catch {
    // The parsers' own messages may quote the key.
  }
  throw new FetchError('Invalid', `the Secret's identity ${cause}`);
}
