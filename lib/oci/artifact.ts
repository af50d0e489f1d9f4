import pMap from 'p-map';
import type { JsonObject } from '../base/json.ts';
import { listSome } from '../base/words.ts';
import { FetchError } from '../http/errors.ts';
import { SourceError } from '../manifests/manifest.ts';
import { unpackChart, unpackTree } from '../trees/archive.ts';
import { MIB, TreeBudget } from '../trees/limits.ts';
import { resolveLinks } from '../trees/links.ts';
import { quoted, treePath } from '../trees/paths.ts';
import type { Tree } from '../trees/tree.ts';
import { isVersionTag } from '../trees/versions.ts';
import type { Access, SecretData } from './access.ts';
import { about, chooseVersion, DIGEST, recordOf, recordsOf, stringOf } from './content.ts';
import { verifySignature } from './cosign.ts';
import { Repository } from './registry.ts';

/** Of an artifact's layers together, or of a packaged chart, as they are stored. */
export const MAX_DOWNLOAD_BYTES = 64 * MIB;
const MAX_LAYERS = 1000;
const MAX_INDEX_DEPTH = 3;
const CHART_LAYER = 'application/vnd.cncf.helm.chart.content.v1.tar+gzip';
const CHART_CONFIG = 'application/vnd.cncf.helm.config.v1+json';
const EMPTY_LAYER = 'application/vnd.oci.empty.v1+json';

/** As in Flux, `digest` wins over `semver`, and that over `tag`, which is `latest` by default. */
export interface ArtifactReference {
  readonly url: string;
  readonly tag?: string;
  readonly semver?: string;
  readonly digest?: string;
}

export interface ResolvedArtifact {
  readonly url: string;
  readonly digest: string;
  readonly tag?: string;
}

export interface Artifact {
  readonly tree: Tree;
  /** The commit that the artifact says it was built from, as `flux push artifact --revision` records it. */
  readonly revision?: string;
}

/** A tag cannot hold `+`, so Helm writes `_` for it. */
export const tagOf = (version: string): string => version.replaceAll('+', '_');
export const versionOf = (tag: string): string => tag.replaceAll('_', '+');

/** The poll: no request for a digest, one HEAD for a tag, and the list of tags before that for a range. */
export async function resolveArtifact(reference: ArtifactReference, access: Access): Promise<ResolvedArtifact> {
  const repository = new Repository(reference.url, access);
  const { url } = repository;
  const { digest, semver } = reference;
  if (digest) {
    if (!DIGEST.test(digest)) throw new FetchError('Invalid', `${url}: ${quoted(digest)} is not a digest`);
    return { url, digest };
  }
  const listed = semver ? (await repository.tags()).map(versionOf) : [];
  const versions = listed.filter((version) => version === semver || isVersionTag(version));
  const tag = tagOf(semver ? await chooseVersion(versions, semver, url) : (reference.tag ?? 'latest'));
  return { url, tag, digest: await repository.resolve(tag) };
}

/** Follows an index to its one manifest. buildx lists attestations under the platform `unknown`. */
async function manifestOf(repository: Repository, digest: string, depth = 0): Promise<JsonObject> {
  const manifest = await repository.manifest(digest);
  if (!manifest.manifests) return manifest;
  const entries = recordsOf(manifest.manifests).filter(({ platform }) => recordOf(platform).os !== 'unknown');
  const digests = [...new Set(entries.map((entry) => repository.digestIn(entry)))];
  const subject = repository.nameOf(digest);
  if (depth === MAX_INDEX_DEPTH) throw new FetchError('Invalid', `${subject}: indexes are nested too deep`);
  if (digests[0] && digests.length === 1) return manifestOf(repository, digests[0], depth + 1);
  const advice = digests.length > 0 ? `; set digest to one of ${listSome(digests, 2)}` : '';
  throw new FetchError('Invalid', `${subject} is an index of ${digests.length} artifacts${advice}`);
}

/** The manifest of exactly the digest that is verified, with every further digest checked on the way down. */
async function open({ url, digest }: ResolvedArtifact, access: Access, keys: SecretData | undefined) {
  const repository = new Repository(url, access);
  repository.digestIn({ digest });
  const [manifest] = await Promise.all([
    manifestOf(repository, digest),
    keys && verifySignature(repository, digest, keys),
  ]);
  const layers = recordsOf(manifest.layers);
  const isChart = recordOf(manifest.config).mediaType === CHART_CONFIG;
  // Helm before 3.7 gave the chart's layer a general type.
  const chart = layers.find(({ mediaType }) => mediaType === CHART_LAYER) ?? (isChart ? layers[0] : undefined);
  return { repository, manifest, layers, chart, subject: repository.nameOf(digest) };
}

function checkSize(repository: Repository, layers: readonly JsonObject[], subject: string): void {
  const bytes = layers.reduce((sum, layer) => sum + repository.sizeIn(layer), 0);
  if (layers.length <= MAX_LAYERS && bytes <= MAX_DOWNLOAD_BYTES) return;
  const limit = `${MAX_DOWNLOAD_BYTES / MIB} MiB or ${MAX_LAYERS.toLocaleString('en-US')} layers`;
  throw new FetchError('TooLarge', `${subject} is past the limit of ${limit}`);
}

/** The name of the one file that a layer is, as `oras push FILE` writes it under a tar's type. Undefined for an archive. */
function fileNameOf(layer: JsonObject, isOnlyLayer: boolean): string | undefined {
  const annotations = recordOf(layer.annotations);
  const title = stringOf(annotations['org.opencontainers.image.title']);
  if (!title || annotations['io.deis.oras.content.unpack'] === 'true') return undefined;
  const isArchive =
    /tar[+.]gzip$/.test(stringOf(layer.mediaType)) || (isOnlyLayer && /\.(tar|tar\.gz|tgz)$/.test(title));
  return isArchive ? undefined : title;
}

/** The files of all layers. A later layer's file replaces an earlier one's. */
async function mergeLayers(layers: readonly { layer: JsonObject; bytes: Buffer }[]): Promise<Tree> {
  const unpacked = new TreeBudget();
  const merged = new TreeBudget();
  const files = new Map<string, Buffer>();
  for (const { layer, bytes } of layers) {
    const name = fileNameOf(layer, layers.length === 1);
    const tree = name ? new Map([[treePath(name), bytes]]) : await unpackTree(bytes, unpacked);
    for (const [path, content] of tree) {
      if (path === '') throw new SourceError('a layer has no file name');
      if (/(^|\/)\.wh\./.test(path)) throw new SourceError(`a layer deletes files (${quoted(path)}); push one layer`);
      merged.addFile(content.length);
      files.set(path, content);
    }
  }
  if (files.size === 0) throw new SourceError('the artifact holds no files');
  return resolveLinks(files, new Map());
}

/** An artifact's files; a chart's are at the root. With `keys`, a Secret of `*.pub` files, one of them must have signed it. */
export async function fetchArtifact(resolved: ResolvedArtifact, access: Access, keys?: SecretData): Promise<Artifact> {
  const { repository, manifest, layers, chart, subject } = await open(resolved, access, keys);
  const wanted = chart ? [chart] : layers.filter(({ mediaType }) => mediaType !== EMPTY_LAYER);
  checkSize(repository, wanted, subject);
  const download = async (layer: JsonObject) => ({ layer, bytes: await repository.blob(layer) });
  const tree = await about(subject, async () =>
    chart ? unpackChart(await repository.blob(chart)) : mergeLayers(await pMap(wanted, download, { concurrency: 8 })),
  );
  const revision = stringOf(recordOf(manifest.annotations)['org.opencontainers.image.revision']);
  return { tree, ...(/^[ -~]{1,200}$/.test(revision) && { revision }) };
}

/** The .tgz that `helm push` uploaded. */
export async function fetchChartLayer(resolved: ResolvedArtifact, access: Access, keys?: SecretData): Promise<Buffer> {
  const { repository, chart, subject } = await open(resolved, access, keys);
  if (!chart) throw new FetchError('Invalid', `${subject} is not a Helm chart`);
  checkSize(repository, [chart], subject);
  return repository.blob(chart);
}
