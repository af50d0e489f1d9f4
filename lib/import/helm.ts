// Converts the record that Helm keeps of a release.
import { gunzipSync } from 'node:zlib';
import { isRecord, type JsonObject, parseJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { decodeData } from '../kube/secrets.ts';
import { SourceError } from '../manifests/manifest.ts';
import { readManifests } from '../manifests/read.ts';
import { secretValuesOf } from '../redact/redact.ts';
import type { Tree } from '../trees/tree.ts';
import { toYaml } from '../yaml/print.ts';
import {
  type App,
  type Conversion,
  failureNote,
  NotConvertible,
  titleOf,
  UNKNOWN_REPOSITORY,
  unlessEmpty,
} from './app.ts';

const MAX_RECORD_BYTES = 128 * 2 ** 20;
export const RELEASE_KIND = 'Release';

interface ChartFile {
  readonly name: string;
  /** In base64. */
  readonly data?: string;
}

export interface ReleaseRecord {
  readonly info: { readonly status: string };
  readonly chart: {
    readonly metadata: JsonObject & {
      readonly name: string;
      readonly version: string;
      readonly dependencies?: unknown[];
    };
    readonly templates?: readonly ChartFile[];
    readonly files?: readonly ChartFile[];
    readonly values?: JsonObject;
    readonly schema?: string;
  };
  readonly config?: JsonObject;
  readonly manifest?: string;
  readonly hooks?: readonly { readonly manifest: string }[];
}

/** Stands for a release, which has no object of its own. */
export interface Release extends KubeObject {
  readonly record?: ReleaseRecord;
}

function decodeRecord(holder: KubeObject): ReleaseRecord | undefined {
  try {
    const bytes = Buffer.from(decodeData(holder).get('release')?.toString() ?? '', 'base64');
    const text = bytes[0] === 0x1f ? gunzipSync(bytes, { maxOutputLength: MAX_RECORD_BYTES }) : bytes;
    const record = parseJson<ReleaseRecord>(text.toString());
    return isRecord(record.chart.metadata) && record.info.status ? record : undefined;
  } catch {
    return undefined;
  }
}

/** The latest revision of each release, from the Secrets or ConfigMaps with the label `owner=helm`. */
export function releasesIn(holders: readonly KubeObject[]): Release[] {
  const version = ({ metadata }: KubeObject): number => Number(metadata.labels?.version);
  const ascending = holders.filter(({ metadata }) => metadata.labels?.name).toSorted((a, b) => version(a) - version(b));
  const latest = new Map(
    ascending.map((holder) => [`${holder.metadata.namespace}/${holder.metadata.labels?.name}`, holder]),
  );
  return [...latest.values()].map((holder) => {
    const { namespace, labels } = holder.metadata;
    return {
      apiVersion: 'helm.sh/v3',
      kind: RELEASE_KIND,
      metadata: { namespace, name: labels?.name ?? '' },
      record: decodeRecord(holder),
    };
  });
}

/** The values in the Secrets that a release has, its hooks' too. */
export function secretsOfRelease({ record }: Release): string[] {
  return [record?.manifest ?? '', ...(record?.hooks ?? []).map(({ manifest }) => manifest)].flatMap((text) => {
    try {
      return readManifests(text, 'the release').flatMap(({ manifest }) => secretValuesOf(manifest.object));
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      return [];
    }
  });
}

/** The chart's files under `chart/`, as in an archive. Undefined if it has dependencies, which Helm does not record. */
export function chartTreeOf({ chart }: ReleaseRecord): Tree | undefined {
  if (chart.metadata.dependencies?.length) return undefined;
  const schema = chart.schema ? [{ name: 'values.schema.json', data: chart.schema }] : [];
  const files = [...(chart.templates ?? []), ...(chart.files ?? []), ...schema];
  return new Map([
    ...files.map(({ name, data }) => [`chart/${name}`, Buffer.from(data ?? '', 'base64')] as const),
    ['chart/Chart.yaml', Buffer.from(toYaml(chart.metadata))],
    ['chart/values.yaml', Buffer.from(toYaml(chart.values ?? {}))],
  ]);
}

function convertRelease(release: Release, cluster: string, repository: string | undefined): App {
  const { record, metadata } = release;
  const { name, namespace } = metadata;
  if (!record) throw new NotConvertible(undefined, 'its latest record cannot be read');
  if (record.info.status !== 'deployed')
    throw new NotConvertible(
      undefined,
      `its latest revision is ${record.info.status}: upgrade it or roll it back with Helm first`,
    );
  if (record.manifest?.includes('helm.toolkit.fluxcd.io/name:'))
    throw new NotConvertible(undefined, 'Flux manages it: use kubeferry import flux');
  const chart = {
    repository: repository ?? UNKNOWN_REPOSITORY,
    name: record.chart.metadata.name,
    version: record.chart.metadata.version,
    insecure: repository?.startsWith('http://') || undefined,
  };
  const spec = {
    sources: [{ chart, helm: { releaseName: name, values: unlessEmpty(record.config ?? {}) } }],
    targets: { namespace },
  };
  return { id: titleOf(release), names: [name, `${namespace}-${name}`], cluster, spec, needs: [], from: release };
}

/** `repository` is where the charts are, which Helm does not record. */
export function convertReleases(releases: ReadonlyMap<string, readonly Release[]>, repository?: string): Conversion {
  const { apps, notes }: Conversion = { apps: [], notes: [] };
  for (const [cluster, own] of releases) {
    for (const release of own) {
      try {
        apps.push(convertRelease(release, cluster, repository));
        const advice = `Helm does not record where a chart came from: replace ${UNKNOWN_REPOSITORY}, or import with --repo`;
        if (!repository) notes.push({ object: titleOf(release), field: 'chart.repository', advice });
      } catch (error) {
        notes.push(failureNote(release, error));
      }
    }
  }
  return { apps, notes };
}
