import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { type BundleKey, type DeliveryKey, LABEL, LIMITS } from '../api/names.ts';
import { newCache } from '../base/cache.ts';
import { InFlight } from '../base/in-flight.ts';
import { digest, parseJson, toJson } from '../base/json.ts';
import {
  type Blob,
  CorruptDataError,
  compress,
  decompress,
  readBlobs,
  splitIntoBlobs,
  writeBlobs,
} from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import type { KubeObject, Metadata } from '../kube/objects.ts';
import type { Location } from '../kube/paths.ts';
import { decodeData, newSecret } from '../kube/secrets.ts';
import { MAX_PULLED_BYTES, type PulledFiles, pack, serialize, unpack } from '../origins/pulled.ts';
import { dependenciesOf } from './dependencies.ts';
import {
  type History,
  ORIGINS_ANNOTATION,
  parseRevision,
  parseRotation,
  type Revision,
  type RevisionSummary,
  ROTATION_ANNOTATION,
  type Rotation,
  type RotationSummary,
  revisionAt,
  rotationAt,
  SUMMARY_ANNOTATION,
  shownDigest,
} from './history.ts';
import { readResult } from './render-results.ts';
import { RenderingStore } from './renderings.ts';
import {
  namesDigest,
  newSnapshot,
  type Part,
  partOf,
  partText,
  type RevisionSettings,
  type Snapshot,
  secretInputsOf,
  withInputs,
  withRenderings,
} from './snapshot.ts';
import { filesDigest } from './tree-sources.ts';

/** A small revision is one write. Past this, parts get Secrets of their own, which later revisions share. */
const INLINE_BYTES = 48 * 1024;
const PARTS_AT_ONCE = 8;

/** Compressed text, either in the revision's own Secret under `key`, or in blobs. */
interface StoredText {
  readonly key: string;
  readonly blobs?: readonly string[];
}

interface RevisionIndex {
  readonly settings: StoredText;
  readonly parts: readonly StoredText[];
  /** The files of the sources that are rendered for each cluster. They are always in blobs, which revisions share. */
  readonly files?: readonly StoredText[];
}

type RevisionId = Pick<Revision, 'number' | 'digest' | 'alias' | 'rotatedAt'> & {
  /** The ids of one cluster's renderings. */
  readonly renderings?: readonly string[];
};

function cacheKey({ namespace, name }: Location, wanted: RevisionId): string {
  return `${namespace}/${name}/${shownDigest(wanted)}`;
}

function labelsFor({ bundle }: BundleKey, holds: string): Record<string, string> {
  return { [LABEL.bundle]: bundle, [LABEL.holds]: holds };
}

/** Saves and loads revisions. What it has loaded is cached by namespace, so that no tenant is served another's data. */
export class RevisionStore {
  readonly renderings: RenderingStore;
  readonly #hub: KubeClient;
  /** A blob is named for its compressed bytes. Without this, an edit to one part would compress every part again. */
  readonly #compressed = newCache<Buffer>(32 << 20, (bytes) => bytes.buffer.byteLength);
  /** Revisions share most of their parts, so loading the next one fetches and parses only those that changed. */
  readonly #parts = newCache<Part>(LIMITS.manifestBytes * 1.25, ({ manifests }) =>
    manifests.reduce((bytes, { json }) => bytes + json.length + 256, 1),
  );
  /** A revision's own Secret is immutable, so the passes for all of a Bundle's clusters share one GET of it. */
  readonly #secrets = newCache<Promise<KubeObject | undefined>>(256, () => 1);

  readonly #files = newCache<PulledFiles>(MAX_PULLED_BYTES * 1.25, ({ tree }) =>
    tree.entries().reduce((size, [path, bytes]) => size + path.length + bytes.length, 256),
  );
  readonly #unpacking = new InFlight<string, PulledFiles>();

  constructor(hub: KubeClient) {
    this.renderings = new RenderingStore(hub);
    this.#hub = hub;
  }

  async save(
    key: BundleKey,
    snapshot: Snapshot,
    {
      origins,
      salt,
      ...header
    }: Pick<Revision, 'salt' | 'provenance' | 'number' | 'history' | 'createdAt' | 'author' | 'note' | 'origins'>,
    existing: History['blobs'],
  ): Promise<Revision> {
    const { data, blobs } = await this.#writeBlobs(key, snapshot, existing);
    const { trees, secretInputs } = snapshot.settings;
    const summary: RevisionSummary = {
      v: trees ? 2 : 1,
      ...header,
      digest: snapshot.digest,
      alias: (secretInputs ?? trees) && randomBytes(16).toString('hex'),
      salt: trees && (salt ?? randomBytes(16).toString('hex')),
      objects: snapshot.manifests.length,
      names: namesDigest(snapshot),
      needs: [...new Set(dependenciesOf(snapshot).flatMap(({ bundle }) => bundle ?? []))].sort(),
      blobs,
    };
    const annotations = {
      [SUMMARY_ANNOTATION]: JSON.stringify(summary),
      ...(origins && { [ORIGINS_ANNOTATION]: JSON.stringify(origins) }),
    };
    const metadata = await this.#create(key, revisionAt(key, header.number), 'revision', annotations, data);
    return { ...summary, origins, metadata };
  }

  /** Stores the secret inputs of `rotated` as later values for the revision. */
  async saveRotation(
    key: BundleKey,
    revision: Revision,
    rotated: Snapshot,
    at: string,
    existing: History['blobs'],
  ): Promise<Rotation> {
    const [{ number }, of] = [revision, shownDigest(revision)];
    const values = newSnapshot({ inputs: secretInputsOf(rotated.settings) }, []);
    const { data, blobs } = await this.#writeBlobs(key, values, existing);
    const summary: RotationSummary = { v: 1, at, number, of, digest: values.digest, blobs };
    const annotations = { [ROTATION_ANNOTATION]: JSON.stringify(summary) };
    return {
      ...summary,
      metadata: await this.#create(key, rotationAt(key, number, at), 'rotation', annotations, data),
    };
  }

  async #create(
    key: BundleKey,
    at: Location,
    holds: 'revision' | 'rotation',
    annotations: Record<string, string>,
    data: Record<string, Buffer>,
  ): Promise<Metadata> {
    const secret = newSecret(
      { name: at.name, labels: labelsFor(key, holds), annotations },
      `kubeferry.dev/${holds}`,
      data,
    );
    return (await this.#hub.create(at, { ...secret, immutable: true }, { metadataOnly: true })).metadata;
  }

  /** The blobs are written first, so that no Secret names one that does not exist. Returns the rest of the content. */
  async #writeBlobs(
    key: BundleKey,
    snapshot: Snapshot,
    existing: History['blobs'],
  ): Promise<{ readonly data: Record<string, Buffer>; readonly blobs: string[] }> {
    const contents = new Map([
      ['settings', compress(toJson(snapshot.settings))],
      ...snapshot.parts.map((part): [string, Buffer] => [part.digest, this.#compress(part)]),
    ]);
    const isSmall = contents.values().reduce((sum, bytes) => sum + bytes.length, 0) <= INLINE_BYTES;
    const data: Record<string, Buffer> = {};
    const blobs: Blob[] = [];
    const [settings = { key: 'settings' }, ...parts] = Array.from(contents, ([name, bytes]): StoredText => {
      if (isSmall || (name === 'settings' && bytes.length <= INLINE_BYTES)) {
        data[name] = bytes;
        return { key: name };
      }
      const slices = splitIntoBlobs(`kubeferry.part.${key.bundle}`, bytes);
      blobs.push(...slices);
      return { key: name, blobs: slices.map((blob) => blob.name) };
    });
    const files: StoredText[] = [];
    for (const [name, content] of snapshot.files ?? []) {
      const slices = splitIntoBlobs(`kubeferry.part.${key.bundle}`, await pack(serialize(content)));
      blobs.push(...slices);
      files.push({ key: name, blobs: slices.map((blob) => blob.name) });
      this.#files.set(`${key.namespace}/${name}`, content);
    }
    data.index = Buffer.from(
      JSON.stringify({ settings, parts, files: files.length > 0 ? files : undefined } satisfies RevisionIndex),
    );
    const missing = blobs.filter(({ name }) => !existing.has(name));
    await writeBlobs(this.#hub, { namespace: key.namespace, labels: labelsFor(key, 'revision-part') }, missing);
    return { data, blobs: blobs.map(({ name }) => name) };
  }

  /** Starts to fetch the revision's own Secret, so that a later `load` need not wait for it. */
  prefetch(key: BundleKey, wanted: RevisionId): void {
    this.#fetch(revisionAt(key, wanted.number), wanted).catch(() => undefined);
  }

  #fetch(at: Location, wanted: RevisionId): Promise<KubeObject | undefined> {
    const id = cacheKey(at, wanted);
    const fetching = this.#secrets.get(id) ?? this.#hub.get(at);
    this.#secrets.set(id, fetching);
    return fetching;
  }

  /**
   * Gives the revision, with the values of the rotation `wanted.rotatedAt` if that is set. A part of the revision that
   * is among the `known` ones is neither downloaded nor parsed.
   */
  async load(key: BundleKey, wanted: RevisionId, known: readonly Part[] = []): Promise<Snapshot> {
    const { number, rotatedAt } = wanted;
    const [made, values, renderings] = await Promise.all([
      this.#read(key, revisionAt(key, number), wanted, known),
      rotatedAt === undefined ? undefined : this.#read(key, rotationAt(key, number, rotatedAt), wanted, []),
      wanted.renderings &&
        pMap(wanted.renderings, (id) => this.renderings.load(key, id), { concurrency: PARTS_AT_ONCE }),
    ]);
    const snapshot = values ? withInputs(made, values.settings.inputs) : made;
    return renderings ? withRenderings(snapshot, renderings) : snapshot;
  }

  /** Like `load`, with the last renderings that were made of the revision for the cluster. Without any, it `isUnrendered`. */
  async loadFor(key: DeliveryKey, revision: Revision, known?: readonly Part[]): Promise<Snapshot> {
    const result = revision.salt ? await readResult(this.#hub, key, revision.number) : undefined;
    return this.load(key, { ...revision, renderings: result?.rendering?.ids }, known);
  }

  /** The files that one of the revision's `settings.trees` names. Throws CorruptDataError. */
  async loadFiles(key: BundleKey, wanted: RevisionId, name: string): Promise<PulledFiles> {
    const id = `${key.namespace}/${name}`;
    const read = async (): Promise<PulledFiles> => {
      const secret = await this.#fetch(revisionAt(key, wanted.number), wanted);
      const index: RevisionIndex | undefined =
        secret && JSON.parse(decodeData(secret).get('index')?.toString() ?? '{}');
      const blobs = index?.files?.find((stored) => stored.key === name)?.blobs ?? [];
      const files = await unpack(await readBlobs(this.#hub, key.namespace, blobs));
      if (filesDigest(files) !== name) throw new CorruptDataError('its files do not match their digest');
      this.#files.set(id, files);
      return files;
    };
    return this.#files.get(id) ?? this.#unpacking.share(id, read);
  }

  /** Reads the Secret of a revision, or of one of its rotations. */
  async #read({ namespace }: BundleKey, at: Location, wanted: RevisionId, known: readonly Part[]): Promise<Snapshot> {
    try {
      const secret = await this.#fetch(at, wanted);
      const summary = secret && (parseRotation(secret) ?? parseRevision(secret));
      if (!secret || !summary) throw new CorruptDataError(`Secret ${at.namespace}/${at.name} is missing`);
      if (summary.v !== 1 && summary.v !== 2) throw new CorruptDataError('a later version of kubeferry wrote it');
      const snapshot = await this.#open(namespace, decodeData(secret), known);
      if (
        snapshot.digest !== summary.digest ||
        ('of' in summary ? summary.of : shownDigest(summary)) !== shownDigest(wanted)
      )
        throw new CorruptDataError('its content does not match its digest');
      return snapshot;
    } catch (error) {
      this.#secrets.delete(cacheKey(at, wanted));
      throw error instanceof SyntaxError ? new CorruptDataError('it does not parse') : error;
    }
  }

  /** Like `load`, but undefined for a revision that is damaged or has gone. */
  async loadIfIntact(key: BundleKey, wanted: RevisionId, known?: readonly Part[]): Promise<Snapshot | undefined> {
    try {
      return await this.load(key, wanted, known);
    } catch (error) {
      if (error instanceof CorruptDataError) return undefined;
      throw error;
    }
  }

  async #open(namespace: string, data: ReadonlyMap<string, Buffer>, known: readonly Part[]): Promise<Snapshot> {
    const index: RevisionIndex = JSON.parse(data.get('index')?.toString() ?? '');
    let bytes = 0;
    const read = async ({ key, blobs = [] }: StoredText): Promise<string> => {
      const text = decompress(data.get(key) ?? (await readBlobs(this.#hub, namespace, blobs)));
      bytes += text.length;
      if (bytes > 2 * LIMITS.manifestBytes) throw new CorruptDataError('it is larger than a Bundle may be');
      return text;
    };
    const readPart = async (stored: StoredText): Promise<Part> => {
      const cached = known.find((part) => part.digest === stored.key) ?? this.#parts.get(`${namespace}/${stored.key}`);
      if (cached) return cached;
      const lines = (await read(stored)).split('\n');
      const part = partOf(lines.map((json) => ({ json, digest: digest(json), object: parseJson<KubeObject>(json) })));
      this.#parts.set(`${namespace}/${part.digest}`, part);
      return part;
    };
    const [settings, parts] = await Promise.all([
      read(index.settings),
      pMap(index.parts, readPart, { concurrency: PARTS_AT_ONCE }),
    ]);
    return newSnapshot(parseJson<RevisionSettings>(settings), parts);
  }

  #compress(part: Part): Buffer {
    const bytes = this.#compressed.get(part.digest) ?? compress(partText(part));
    this.#compressed.set(part.digest, bytes);
    return bytes;
  }
}
