// The source that `push --chart` makes, and the Secrets that hold its chart and values.
import { SOURCE_PREFIX } from '../../api/names.ts';
import type { HelmSpec } from '../../api/types.ts';
import { digest, type JsonObject, toJson } from '../../base/json.ts';
import { splitIntoBlobs } from '../../blobs/blobs.ts';
import { MAX_SECRET_BYTES } from '../../kube/secrets.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { type BundleSource, isUploadName, type Upload } from './uploads.ts';

export interface ChartInput {
  /** A .tgz. The same chart must give the same bytes. */
  readonly archive: Buffer;
  readonly name?: string;
  readonly version?: string;
  /** From `--values` and `--set`. Without them, as with `helm upgrade`, the values of the last push stay. */
  readonly values?: JsonObject;
  readonly releaseName?: string;
}

export interface PushedChart {
  readonly source: BundleSource;
  readonly uploads: readonly Upload[];
}

/** In a Bundle file, such a source says how the pushed chart is rendered. */
export function isOnlyHelm(source: BundleSource): boolean {
  return source.helm !== undefined && Object.keys(source).length === 1;
}

function slicesOf(bundle: string, { archive }: ChartInput): Upload[] {
  return splitIntoBlobs(`${SOURCE_PREFIX}${bundle}`, archive).map(({ name, bytes }) => ({
    name,
    data: () => ({ blob: bytes }),
  }));
}

/** The values go into a Secret and not into the spec, since `--set` often holds a password. */
function valuesOf(bundle: string, chart: ChartInput | undefined): Upload | undefined {
  const text = chart?.values && Buffer.from(toJson(chart.values));
  if (text && text.length > MAX_SECRET_BYTES) throw new SourceError('the values are larger than the limit of 900 KiB');
  return text && { name: `${SOURCE_PREFIX}${bundle}.${digest(text)}`, data: () => ({ 'values.yaml': text }) };
}

export function chartUploads(bundle: string, chart: ChartInput | undefined): Upload[] {
  return chart ? [...slicesOf(bundle, chart), valuesOf(bundle, chart) ?? []].flat() : [];
}

/**
 * `chart` is the new chart, `settings` the `helm` of the spec, and `before` the source of the last push. Undefined if
 * there is neither a new nor an earlier chart.
 */
export function pushedChart(
  bundle: string,
  chart: ChartInput | undefined,
  settings: HelmSpec | undefined,
  before: BundleSource | undefined,
): PushedChart | undefined {
  const secretNames = chart && slicesOf(bundle, chart).map(({ name }) => name);
  const archive = secretNames ? { secretNames, chart: chart.name, version: chart.version } : before?.archive;
  if (!archive) return undefined;
  const isPushed = ({ secretRef }: NonNullable<HelmSpec['valuesFrom']>[number]): boolean =>
    isUploadName(bundle, secretRef?.name);
  const values = valuesOf(bundle, chart);
  const valuesFrom = [
    ...(settings?.valuesFrom?.filter((entry) => !isPushed(entry)) ?? []),
    ...(values ? [{ secretRef: { name: values.name } }] : (before?.helm?.valuesFrom?.filter(isPushed) ?? [])),
  ];
  // Another release name would rename every object, so it stays until it is set again.
  const releaseName = chart?.releaseName ?? settings?.releaseName ?? before?.helm?.releaseName;
  const helm = { ...settings, releaseName, valuesFrom: valuesFrom.length > 0 ? valuesFrom : undefined };
  return { source: { archive, helm }, uploads: chartUploads(bundle, chart) };
}
