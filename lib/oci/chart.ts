import { printableUrl } from '../http/allowed.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { unpackChart } from '../trees/archive.ts';
import type { Tree } from '../trees/tree.ts';
import { type Access, accessElsewhere, type SecretData } from './access.ts';
import { fetchChartLayer, MAX_DOWNLOAD_BYTES, resolveArtifact, versionOf } from './artifact.ts';
import { about, chooseVersion, DIGEST, requireDigest } from './content.ts';
import type { ChartVersion } from './helm-index.ts';
import { download, listVersions, urlIn } from './helm-repository.ts';

const EXACT_VERSION = /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/;

export interface ChartReference {
  /** A Helm repository's URL, or `oci://` and the path above the chart. */
  readonly repository: string;
  readonly name: string;
  /** A version or a range. By default the highest release. */
  readonly version?: string;
}

export interface ResolvedChart {
  readonly repository: string;
  readonly name: string;
  readonly version: string;
  /** Where the chart is. Its query may be a credential, so show it only through `printableUrl`. */
  readonly url: string;
  /** Of the OCI manifest, or of the .tgz. An index need not give one. */
  readonly digest?: string;
}

const isOci = (url: string): boolean => url.trim().startsWith('oci://');

async function resolveInRegistry(url: string, version: string, access: Access) {
  const byRange = () => resolveArtifact({ url, semver: version }, access);
  // `1.2.3` is also met by the tags `v1.2.3` and `1.2.3_build`.
  const artifact = EXACT_VERSION.test(version)
    ? await resolveArtifact({ url, tag: version }, access).catch((error) =>
        error.failure === 'NotFound' ? byRange() : Promise.reject(error),
      )
    : await byRange();
  return { url: artifact.url, digest: artifact.digest, version: versionOf(artifact.tag ?? version) };
}

/** The poll: one conditional request to a Helm repository, or for `oci://` those of `resolveArtifact`. */
export async function resolveChart(reference: ChartReference, access: Access): Promise<ResolvedChart> {
  const { repository, name } = reference;
  const range = reference.version?.trim() || '*';
  if (isOci(repository)) {
    const url = `${repository.trim().replace(/\/$/, '')}/${name}`;
    return { repository, name, ...(await resolveInRegistry(url, range, access)) };
  }
  const entries = await listVersions(repository, name, access);
  const versions = entries.map((entry) => entry.version);
  const version = await chooseVersion(versions, range, `the chart ${name} in ${printableUrl(repository)}`);
  const entry = entries[versions.indexOf(version)] as ChartVersion;
  if (isOci(entry.url)) {
    const [, url = entry.url, tag = version] = /^(.*):([^:/]+)$/.exec(entry.url) ?? [];
    const artifact = await resolveArtifact({ url, tag }, accessElsewhere(access, repository, url));
    return { repository, name, version, url: artifact.url, digest: artifact.digest };
  }
  const digest = `sha256:${entry.digest}`;
  return { repository, name, version, url: urlIn(repository, entry.url).href, ...(DIGEST.test(digest) && { digest }) };
}

/** The packaged chart, checked against its digest. `keys` are cosign's, as for `fetchArtifact`. */
export async function fetchChartArchive(chart: ResolvedChart, access: Access, keys?: SecretData): Promise<Buffer> {
  const { url, digest } = chart;
  const subject = printableUrl(url);
  const own = accessElsewhere(access, chart.repository, url);
  if (isOci(url)) return fetchChartLayer({ url, digest: digest ?? '' }, own, keys);
  if (keys) throw new FetchError('Unverified', `${subject} is not in an OCI registry, so it has no cosign signature`);
  const { status, body } = await download(new URL(url), own, { maxBytes: MAX_DOWNLOAD_BYTES });
  if (status !== 200) throw statusError(status, own === access ? subject : `${subject}, which gets no credentials`);
  if (digest) requireDigest(body, digest, subject);
  return body;
}

/** The chart's files, with Chart.yaml at the root. */
export async function fetchChart(chart: ResolvedChart, access: Access, keys?: SecretData): Promise<Tree> {
  const archive = await fetchChartArchive(chart, access, keys);
  return about(printableUrl(chart.url), () => unpackChart(archive));
}
