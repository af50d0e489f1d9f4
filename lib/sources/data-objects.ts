import { LIMITS } from '../api/names.ts';
import { newCache } from '../base/cache.ts';
import { digestOf } from '../base/json.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { CONFIG_MAPS, type Location, SECRETS } from '../kube/paths.ts';
import { decodeData } from '../kube/secrets.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { SourcedManifest } from '../manifests/read.ts';
import type { ParseBudget } from '../yaml/budget.ts';
import { type SourceReads, toSourceRead } from './reads.ts';
import { blankKeysOf, readSourceData } from './source-data.ts';

const COLLECTIONS = { Secret: SECRETS, ConfigMap: CONFIG_MAPS };

/** A Secret or ConfigMap on the hub that holds manifests or an input. */
export interface DataObjectRef {
  readonly kind: keyof typeof COLLECTIONS;
  readonly namespace?: string;
  readonly name: string;
}

interface ParsedSource {
  /** A digest of all the metadata, since after a restore of etcd a resourceVersion can come again with other data. */
  readonly version: string;
  readonly manifests: readonly SourcedManifest[];
  readonly blankKeys: readonly string[];
}

export function manifestBytes(manifests: readonly SourcedManifest[]): number {
  return manifests.reduce((bytes, { manifest }) => bytes + manifest.json.length, 0);
}

function locate({ kind, namespace, name }: DataObjectRef): { readonly at: Location; readonly origin: string } {
  return { at: { ...COLLECTIONS[kind], namespace, name }, origin: `${kind} ${namespace}/${name}` };
}

/** Reads Secrets and ConfigMaps on the hub, and adds each one's version to the caller's `SourceReads`. */
export class DataObjectReader {
  readonly #hub: KubeClient;
  /**
   * `push` splits a large Bundle over many Secrets, and an edit changes one of them. With this cache each of the others
   * costs a metadata GET, and is not downloaded, decompressed and parsed again.
   */
  readonly #parsed = newCache<ParsedSource>(
    LIMITS.manifestBytes * 1.25,
    ({ manifests }) => manifestBytes(manifests) + 256 * (manifests.length + 1),
  );

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  async readManifests(ref: DataObjectRef, log: SourceReads, budget: ParseBudget): Promise<ParsedSource> {
    const { at, origin } = locate(ref);
    const cached = this.#parsed.get(origin);
    const live = cached && (await this.#hub.get(at, { metadataOnly: true }));
    if (cached && live && digestOf(live.metadata) === cached.version) {
      log.reads.push(toSourceRead(at, [live]));
      return cached;
    }
    this.#parsed.delete(origin);
    const object = await this.#fetch(ref, log);
    const data = decodeData(object);
    const manifests = readSourceData(data, origin, budget);
    const version = digestOf(object.metadata);
    const parsed = { version, manifests, blankKeys: blankKeysOf(data.keys(), origin, manifests) };
    this.#parsed.set(origin, parsed);
    return parsed;
  }

  async readValues(ref: DataObjectRef, log: SourceReads): Promise<Record<string, string>> {
    const data = decodeData(await this.#fetch(ref, log));
    return Object.fromEntries(data.entries().map(([key, bytes]) => [key, bytes.toString()]));
  }

  /** Undefined if the object does not exist. */
  async readData(ref: DataObjectRef, log: SourceReads): Promise<Map<string, Buffer> | undefined> {
    try {
      return decodeData(await this.#fetch(ref, log));
    } catch (error) {
      if (error instanceof SourceError) return undefined;
      throw error;
    }
  }

  async #fetch(ref: DataObjectRef, log: SourceReads): Promise<KubeObject> {
    const { at, origin } = locate(ref);
    const object = await this.#hub.get(at);
    log.reads.push(toSourceRead(at, object ? [object] : []));
    if (!object) throw new SourceError(`${origin} does not exist`);
    return object;
  }
}
