import { type BundleKey, LABEL } from '../api/names.ts';
import { isRecord } from '../base/json.ts';
import type { HasMetadata } from '../kube/objects.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import type { Version } from './pulled.ts';

export const RECORD_ANNOTATION = 'kubeferry.dev/pull';
/** On a record and its parts: the `originId` and the `upstreamId`. */
export const PULL_LABEL = { origin: 'kubeferry.dev/origin', upstream: 'kubeferry.dev/upstream' } as const;
export const PULL_SECRETS = `${LABEL.holds} in (pull,pull-part)`;
/** The key of a record's Secret that holds the files, if they need no parts. */
export const FILES_KEY = 'files';

/** A remote base that is a git repository, and the commit at which it was fetched. */
export interface RemoteVersion {
  readonly url: string;
  readonly ref?: string;
  readonly id: string;
}

/** What pull last found for one origin of one Bundle. It is an annotation, so that a poll reads metadata alone. */
export interface PullRecord {
  readonly v: 1;
  /** The `pullRequestOf` that it answers. */
  readonly request: string;
  /** The last files that were pulled. A failure leaves them. */
  readonly files?: {
    readonly version: Version;
    /** A digest of the version, the Secrets' versions, the Tenant and the last `sync`. */
    readonly inputs: string;
    readonly digest: string;
    /** The Secrets that hold them, in order, if they do not fit the record's own. */
    readonly parts: readonly string[];
    readonly remotes: readonly RemoteVersion[];
    /** Some file may become readable with no change that a poll would see. */
    readonly isPartial?: boolean;
    /** The repository is too large to be worth fetching whole. */
    readonly isLarge?: boolean;
  };
  readonly failure?: {
    readonly message: string;
    /** The inputs that fail however often they are tried, and so are not fetched again. */
    readonly inputs?: string;
  };
}

export function recordAt({ namespace, bundle }: BundleKey, originId: string): Location & { readonly name: string } {
  return { ...SECRETS, namespace, name: `kubeferry.pull.${bundle}.${originId}` };
}

/** Undefined if the Secret holds no record that this version reads. Pull then writes it anew. */
export function recordIn(secret: HasMetadata | undefined): PullRecord | undefined {
  try {
    const record: unknown = JSON.parse(secret?.metadata.annotations?.[RECORD_ANNOTATION] ?? '');
    if (!isRecord(record) || record.v !== 1) return undefined;
    const { files, failure } = record as unknown as PullRecord;
    const hasFiles = typeof files?.version.id === 'string' && [files.parts, files.remotes].every(Array.isArray);
    const isSound = files ? hasFiles : typeof failure?.message === 'string';
    return isSound ? (record as unknown as PullRecord) : undefined;
  } catch {
    return undefined;
  }
}
