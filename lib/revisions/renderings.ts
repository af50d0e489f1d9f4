import { randomBytes } from 'node:crypto';
import { type BundleKey, LABEL, LIMITS } from '../api/names.ts';
import { newCache } from '../base/cache.ts';
import { InFlight } from '../base/in-flight.ts';
import { digestOf } from '../base/json.ts';
import { CorruptDataError, deleteSecrets, readBlobs, splitIntoBlobs, writeBlobs } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import type { HasMetadata, KubeObject } from '../kube/objects.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import { decodeData, MAX_SECRET_BYTES, newSecret } from '../kube/secrets.ts';
import { decodeRendering, encodeRendering, NO_BASE } from './rendering-format.ts';
import type { TreeRendering } from './tree-sources.ts';

const ANNOTATION = 'kubeferry.dev/rendering';
export const RENDERING = 'rendering';

interface RenderingSummary {
  readonly v: 1;
  /** Its key, and random text. A chart that draws random values can give other content for the same key. */
  readonly id: string;
  readonly digest: string;
  /** The id of its base. */
  readonly base?: string;
  /** Set if it does not fit its own Secret. */
  readonly blobs?: readonly string[];
}

export interface StoredRendering extends TreeRendering {
  readonly id: string;
}

function keyOfId(id: string): string {
  return id.replace(/-.*/, '');
}

export function digestOfObjects({ manifests }: TreeRendering): string {
  return digestOf(manifests.map(({ digest }) => digest)).slice(0, 16);
}

export function renderingAt({ namespace, bundle }: BundleKey, id: string): Location {
  return { ...SECRETS, namespace, name: `kubeferry.rendering.${bundle}.${keyOfId(id)}` };
}

function summaryOf(secret: HasMetadata | undefined): RenderingSummary | undefined {
  try {
    return JSON.parse(secret?.metadata.annotations?.[ANNOTATION] ?? '');
  } catch {
    return undefined;
  }
}

/** The names of the Secrets among `secrets` that the renderings `ids` are stored in. */
export function secretsOfRenderings(
  key: BundleKey,
  ids: Iterable<string>,
  secrets: readonly HasMetadata[],
): Set<string> {
  const byName = new Map(secrets.map((secret) => [secret.metadata.name, summaryOf(secret)]));
  const names = new Set(Array.from(ids, (id) => renderingAt(key, id).name));
  // A Set's iterator also visits what is added meanwhile.
  for (const name of names) {
    const { base, blobs = [] } = byName.get(name) ?? {};
    for (const needed of base ? [renderingAt(key, base).name, ...blobs] : blobs) names.add(needed);
  }
  return names;
}

/** Keeps each rendering in an immutable Secret that is named for its inputs, so that the first to be stored stays. */
export class RenderingStore {
  readonly #hub: KubeClient;
  /** By namespace, Bundle and id. Renderings share most objects with their base, which is counted once. */
  readonly #loaded = newCache<{ readonly rendering: StoredRendering; readonly bytes: number }>(
    LIMITS.manifestBytes * 1.25,
    ({ bytes }) => bytes,
  );
  readonly #loading = new InFlight<string, StoredRendering>();

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  /** Throws CorruptDataError. */
  async load(key: BundleKey, id: string, isBase = false): Promise<StoredRendering> {
    const cacheKey = `${key.namespace}/${key.bundle}/${id}`;
    const read = async (): Promise<StoredRendering> => {
      const at = renderingAt(key, id);
      const secret = await this.#hub.get(at);
      const summary = summaryOf(secret);
      if (!secret || summary?.id !== id || (isBase && summary.base))
        throw new CorruptDataError(`Secret ${at.namespace}/${at.name} is missing; kubeferry sync renders it again`);
      return this.#open(key, secret, summary);
    };
    return this.#loaded.get(cacheKey)?.rendering ?? this.#loading.share(`${cacheKey}/${isBase}`, read);
  }

  async #open(key: BundleKey, secret: KubeObject, summary: RenderingSummary): Promise<StoredRendering> {
    const { id, blobs } = summary;
    if (summary.v !== 1) throw new CorruptDataError('a later version of kubeferry wrote its rendering');
    const [base, bytes] = await Promise.all([
      summary.base === undefined ? undefined : this.load(key, summary.base, true),
      blobs ? readBlobs(this.#hub, key.namespace, blobs) : decodeData(secret).get('objects'),
    ]);
    const rendering = { ...decodeRendering(bytes ?? Buffer.alloc(0), base?.manifests ?? NO_BASE), id };
    if (digestOfObjects(rendering) !== summary.digest)
      throw new CorruptDataError('a rendering does not match its digest');
    return this.#remember(key, rendering, base);
  }

  #remember(key: BundleKey, rendering: StoredRendering, base: StoredRendering | undefined): StoredRendering {
    const shared = new Set(base?.manifests);
    const bytes = rendering.manifests.reduce((sum, one) => sum + (shared.has(one) ? 8 : one.json.length + 256), 256);
    this.#loaded.set(`${key.namespace}/${key.bundle}/${rendering.id}`, { rendering, bytes });
    return rendering;
  }

  /** What the hub has under the key `inputs`. A rendering that is damaged is deleted, so that it can be stored again. */
  async find(key: BundleKey, inputs: string): Promise<StoredRendering | undefined> {
    const secret = await this.#hub.get(renderingAt(key, inputs), { metadataOnly: true });
    if (!secret) return undefined;
    const summary = summaryOf(secret);
    try {
      // The cache may still have a base that the hub has lost.
      const base = summary?.base && (await this.#hub.get(renderingAt(key, summary.base), { metadataOnly: true }));
      if (summary && summaryOf(base || undefined)?.id === summary.base) return await this.load(key, summary.id);
    } catch (error) {
      if (!(error instanceof CorruptDataError) || summary?.v !== 1) throw error;
    }
    await deleteSecrets(this.#hub, [secret.metadata]);
    return undefined;
  }

  /** Stores the rendering under the key `inputs`, unless one is there. Returns the one that is stored. */
  async save(key: BundleKey, inputs: string, baseKey: string, rendering: TreeRendering): Promise<StoredRendering> {
    const findBase = async (): Promise<StoredRendering> =>
      (await this.find(key, baseKey)) ??
      this.#create(key, baseKey, { manifests: rendering.manifests, blankFiles: [], secrets: [], readSecrets: false });
    const base = await this.#loading.share(`${key.namespace}/${key.bundle}/base/${baseKey}`, findBase);
    return this.#create(key, inputs, rendering, base);
  }

  async #create(key: BundleKey, inputs: string, made: TreeRendering, base?: StoredRendering): Promise<StoredRendering> {
    const at = renderingAt(key, inputs);
    const labels = { [LABEL.bundle]: key.bundle, [LABEL.holds]: RENDERING };
    const objects = encodeRendering(made, base?.manifests ?? NO_BASE);
    const blobs = objects.length > MAX_SECRET_BYTES ? splitIntoBlobs(`kubeferry.rendering.${key.bundle}`, objects) : [];
    await writeBlobs(this.#hub, { namespace: key.namespace, labels }, blobs);
    const id = `${inputs}-${randomBytes(4).toString('hex')}`;
    const names = blobs.length > 0 ? blobs.map(({ name }) => name) : undefined;
    const summary: RenderingSummary = { v: 1, id, digest: digestOfObjects(made), base: base?.id, blobs: names };
    const metadata = { name: at.name, labels, annotations: { [ANNOTATION]: JSON.stringify(summary) } };
    const secret = newSecret(metadata, 'kubeferry.dev/rendering', names ? {} : { objects });
    try {
      await this.#hub.create(at, { ...secret, immutable: true }, { metadataOnly: true });
      return this.#remember(key, { ...made, id }, base);
    } catch (error) {
      const earlier = hasCode(error, 409) ? await this.find(key, inputs) : undefined;
      if (!earlier) throw error;
      return earlier;
    }
  }
}
