import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import type { JsonObject } from '../base/json.ts';
import { FetchError } from '../http/errors.ts';
import { MIB } from '../trees/limits.ts';
import type { SecretData } from './access.ts';
import { jsonIn, recordOf, recordsOf, stringOf } from './content.ts';
import type { Repository } from './registry.ts';

const MAX_SIGNATURES = 100;
const MAX_SIGNATURE_BYTES = MIB;
const BUNDLE_LAYER = 'application/vnd.dev.sigstore.bundle';
const SIGNATURE_ANNOTATION = 'dev.cosignproject.cosign/signature';
const IN_TOTO = 'application/vnd.in-toto+json';
/** What `cosign sign` states. An attestation by the same key, such as a failed scan, is no approval. */
const SIGN_PREDICATE = 'https://sigstore.dev/cosign/sign/v1';

interface Signed {
  readonly message: Buffer;
  readonly signatures: readonly string[];
  /** The digests that the message approves. */
  readonly digests: readonly string[];
}

function publicKeysIn(secret: SecretData): KeyObject[] {
  const files = Object.entries(secret).filter(([name]) => name.endsWith('.pub'));
  if (files.length === 0) throw new FetchError('Invalid', 'the Secret for verify has no key whose name ends in .pub');
  return files.map(([name, pem]) => {
    try {
      return createPublicKey(pem.toString().trim());
    } catch {
      throw new FetchError('Invalid', `${name} in the Secret for verify is not a public key in PEM`);
    }
  });
}

function isSignedBy(key: KeyObject, { message, signatures }: Signed): boolean {
  // The hash that cosign takes for a curve or a key size has changed between its versions.
  const hashes = key.asymmetricKeyType === 'ed25519' ? [null] : ['sha256', 'sha384', 'sha512'];
  try {
    return signatures.some((text) => hashes.some((hash) => verify(hash, message, key, Buffer.from(text, 'base64'))));
  } catch {
    return false;
  }
}

/** The older layout: the layer is the message, and an annotation has the signature. */
function readSimpleSigning(layer: JsonObject, message: Buffer): Signed {
  const critical = recordOf(jsonIn(message)?.critical);
  const digest = stringOf(recordOf(critical.image)['docker-manifest-digest']);
  const signatures = [stringOf(recordOf(layer.annotations)[SIGNATURE_ANNOTATION])];
  return { message, signatures, digests: critical.type === 'cosign container image signature' ? [digest] : [] };
}

/** The newer layout: a Sigstore bundle, with an in-toto statement in a DSSE envelope. */
function readBundle(bundle: Buffer): Signed {
  const envelope = recordOf(jsonIn(bundle)?.dsseEnvelope);
  const payload = Buffer.from(stringOf(envelope.payload), 'base64');
  const statement = jsonIn(payload);
  const subjects = statement?.predicateType === SIGN_PREDICATE ? recordsOf(statement.subject) : [];
  return {
    message: Buffer.concat([Buffer.from(`DSSEv1 ${IN_TOTO.length} ${IN_TOTO} ${payload.length} `), payload]),
    signatures: recordsOf(envelope.signatures)
      .slice(0, 4)
      .map(({ sig }) => stringOf(sig)),
    digests: subjects.flatMap(({ digest }) =>
      Object.entries(recordOf(digest)).map(([name, hex]) => `${name}:${stringOf(hex)}`),
    ),
  };
}

/** Undefined for what is missing or malformed. A server that is down or refuses us says nothing about signatures. */
function ifPresent<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error) => {
    if (error instanceof FetchError && ['NotFound', 'Invalid'].includes(error.failure)) return undefined;
    throw error;
  });
}

/** The layers that may hold a signature of the digest, newest first. Each source is asked only if those before it did not do. */
async function* candidateLayers(repository: Repository, digest: string): AsyncGenerator<JsonObject> {
  const tag = digest.replace(':', '-');
  const layersOf = async (reference: string): Promise<JsonObject[]> =>
    recordsOf((await ifPresent(repository.manifest(reference)))?.layers)
      .toReversed()
      .slice(0, MAX_SIGNATURES);
  yield* await layersOf(`${tag}.sig`);
  const listed = (await ifPresent(repository.referrers(digest))) ?? [];
  const referrers = listed.length > 0 ? listed : recordsOf((await ifPresent(repository.manifest(tag)))?.manifests);
  // An index under the tag may state the wrong `artifactType`, so each manifest is opened.
  for (const referrer of referrers.toReversed().slice(0, MAX_SIGNATURES)) {
    yield* (await layersOf(stringOf(referrer.digest))).slice(0, 2);
  }
}

async function readSigned(repository: Repository, layer: JsonObject): Promise<Signed | undefined> {
  const isBundle = stringOf(layer.mediaType).startsWith(BUNDLE_LAYER);
  if (!isBundle && !recordOf(layer.annotations)[SIGNATURE_ANNOTATION]) return undefined;
  if (repository.sizeIn(layer) > MAX_SIGNATURE_BYTES) return undefined;
  const bytes = await repository.blob(layer);
  return isBundle ? readBundle(bytes) : readSimpleSigning(layer, bytes);
}

/** Throws unless one of the Secret's `*.pub` keys has signed this very digest. No transparency log is asked. */
export async function verifySignature(repository: Repository, digest: string, secret: SecretData): Promise<void> {
  const keys = publicKeysIn(secret);
  let cause = 'has no cosign signature';
  for await (const layer of candidateLayers(repository, digest)) {
    const signed = await ifPresent(readSigned(repository, layer));
    if (!signed?.digests.length) continue;
    if (!keys.some((key) => isSignedBy(key, signed))) cause = 'is not signed by any key in the Secret';
    else if (signed.digests.includes(digest)) return;
    else cause = 'has a signature that was made for another digest';
  }
  throw new FetchError('Unverified', `${repository.nameOf(digest)} ${cause}`);
}
