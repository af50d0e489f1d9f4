import pMap from 'p-map';
import type { BundleKey } from '../api/names.ts';
import { keyOfBundle } from '../api/resources.ts';
import type { Bundle, OriginStatus } from '../api/types.ts';
import { newCache } from '../base/cache.ts';
import { digest } from '../base/json.ts';
import { CorruptDataError, readBlobs } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import { decodeData } from '../kube/secrets.ts';
import { SourceError } from '../manifests/manifest.ts';
import {
  type BundleOrigin,
  type Origin,
  originId,
  originsOf,
  pathOf,
  pullRequestOf,
  urlOf,
} from '../origins/origin.ts';
import { MAX_PULLED_BYTES, type PulledFiles, unpack, type Version } from '../origins/pulled.ts';
import { FILES_KEY, type PullRecord, recordAt, recordIn } from '../origins/record.ts';
import { type SourceReads, toSourceRead } from './reads.ts';

const ORIGINS_AT_ONCE = 8;

export interface Pulled extends PulledFiles {
  readonly version: Version;
}

/** The state of all of a Bundle's origins. */
export interface Pulls {
  readonly origins: readonly OriginStatus[];
  /** Why an origin could not be pulled. */
  readonly error?: string;
  /** Which origin has yet to be pulled as the spec now asks. */
  readonly pending?: string;
  /** The files of one of the Bundle's origins. Throws SourceError if it has none. */
  get(origin: Origin): Pulled;
}

export interface PullOutcome extends BundleOrigin {
  /** What was last pulled, even if that is not current. */
  readonly version?: Version;
  readonly files?: PulledFiles;
  readonly error?: string;
}

export function toPulls(outcomes: readonly PullOutcome[]): Pulls {
  const failed = outcomes.find(({ error }) => error !== undefined);
  const waiting = outcomes.find(({ files, error }) => !files && error === undefined);
  const stateOf = ({ files, error }: PullOutcome): OriginStatus['state'] => {
    if (error !== undefined) return 'Failed';
    return files ? 'Pulled' : 'Pulling';
  };
  return {
    origins: outcomes.map((outcome) => ({
      url: urlOf(outcome.origin),
      path: pathOf(outcome.origin) || undefined,
      ...outcome.version,
      state: stateOf(outcome),
    })),
    error: failed?.error,
    pending: waiting && `${urlOf(waiting.origin)} has not been pulled yet`,
    get(origin) {
      const { files, version } = outcomes.find(({ id }) => id === originId(origin)) ?? {};
      if (!files || !version) throw new SourceError(`${urlOf(origin)} has not been pulled`);
      return { ...files, version };
    },
  };
}

/** Reads what pull has stored, and adds each record's version to the caller's `SourceReads`. */
export class PullReader {
  readonly #hub: KubeClient;
  /** By namespace and digest, since a record is no proof that its author may see the content that it names. */
  readonly #files = newCache<PulledFiles>(MAX_PULLED_BYTES * 1.25, ({ tree }) =>
    tree.entries().reduce((size, [path, bytes]) => size + path.length + bytes.length, 256),
  );

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  async read(bundle: Bundle, log: SourceReads): Promise<Pulls> {
    const read = (origin: BundleOrigin): Promise<PullOutcome> => this.#readOne(bundle, origin, log);
    return toPulls(await pMap(originsOf(bundle.spec), read, { concurrency: ORIGINS_AT_ONCE }));
  }

  async #readOne(bundle: Bundle, origin: BundleOrigin, log: SourceReads): Promise<PullOutcome> {
    const key = keyOfBundle(bundle);
    const at = recordAt(key, origin.id);
    const secret = await this.#hub.get(at);
    log.reads.push(toSourceRead(at, secret ? [secret] : []));
    const record = recordIn(secret);
    const known = {
      ...origin,
      version: record?.files && { ref: record.files.version.ref, id: record.files.version.id },
    };
    if (!secret || record?.request !== pullRequestOf(bundle)) return known;
    if (record.failure || !record.files) return { ...known, error: record.failure?.message };
    try {
      return { ...known, files: await this.#readFiles(key, record.files, decodeData(secret).get(FILES_KEY)) };
    } catch (error) {
      if (!(error instanceof CorruptDataError)) throw error;
      // Pull may have replaced the parts since the record was read. If not, it stores them again.
      log.needsRetry = true;
      return known;
    }
  }

  async #readFiles(
    { namespace }: BundleKey,
    stored: NonNullable<PullRecord['files']>,
    inline: Buffer | undefined,
  ): Promise<PulledFiles> {
    const id = `${namespace}/${stored.digest}`;
    const cached = this.#files.get(id);
    if (cached) return cached;
    const packed = inline ?? (await readBlobs(this.#hub, namespace, stored.parts));
    if (digest(packed) !== stored.digest) throw new CorruptDataError('the pulled files do not match their digest');
    const files = await unpack(packed);
    this.#files.set(id, files);
    return files;
  }
}
