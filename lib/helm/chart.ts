import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { newCache } from '../base/cache.ts';
import { InFlight } from '../base/in-flight.ts';
import { once } from '../base/once.ts';
import { pathInside } from '../base/paths.ts';
import { asUtf8 } from '../base/text.ts';
import { SourceError } from '../manifests/manifest.ts';
import { type Tree, treeDigest } from '../trees/tree.ts';
import { CHART_FOLDER, type ChartFiles, chartFiles, chartInputs } from './chart-files.ts';
import { confinedSchema } from './schema.ts';
import { type ChartTraits, traitsOfFiles } from './traits.ts';

const SCHEMA = new RegExp(`${CHART_FOLDER}values\\.schema\\.json$`);
/** Helm runs templates from the deepest path to the shallowest, and in reverse order of their names. */
const FIRST_TEMPLATE = `templates/${'z/'.repeat(60)}kubeferry-revision.yaml`;
export const NOTES_TEMPLATE = 'templates/!kubeferry-notes.yaml';
/** `helm template` prints no notes, so they come out as one more document. */
const NOTES = 'notes: {{ include (print .Template.BasePath "/NOTES.txt") . | b64enc | quote }}';

export interface Chart extends ChartFiles {
  readonly traits: () => ChartTraits;
  /** The chart as Helm is given it. */
  archive(revision: number): Promise<Buffer>;
}

async function pack(loaded: Tree, revision: number): Promise<Buffer> {
  const { packTar } = await import('modern-tar');
  const files = new Map(
    loaded.entries().map(([file, bytes]) => [file, SCHEMA.test(file) ? confinedSchema(bytes, file) : bytes]),
  );
  if (files.has('templates/NOTES.txt')) files.set(NOTES_TEMPLATE, Buffer.from(NOTES));
  // `helm template` has no flag for the revision. Every template shares the map `.Release`.
  if (revision !== 1) files.set(FIRST_TEMPLATE, Buffer.from(`{{- $_ := set .Release "Revision" ${revision} -}}`));
  const entries = Array.from(files, ([file, body]) => ({ header: { name: `chart/${file}`, size: body.length }, body }));
  return promisify(gzip)(await packTar(entries), { level: 0 });
}

function toChart(files: ChartFiles): Chart {
  let packed: { readonly revision: number; readonly archive: Promise<Buffer> } | undefined;
  return {
    ...files,
    traits: once(() => traitsOfFiles(files.loaded)),
    archive(revision) {
      if (packed?.revision !== revision) packed = { revision, archive: pack(files.loaded, revision) };
      return packed.archive;
    },
  };
}

const charts = newCache<Chart>(96 * 2 ** 20, ({ loaded }) =>
  loaded.values().reduce((size, bytes) => size + 2 * bytes.length + 1024, 1),
);
const opening = new InFlight<string, Chart>();

/** The chart folder or archive at `path`. A chart is opened once for all the clusters that it is rendered for. */
export async function openChart(tree: Tree, path: string, valuesFiles: readonly string[] = []): Promise<Chart> {
  const inputs = chartInputs(tree, path, valuesFiles);
  const key = `${treeDigest(inputs)}/${path}`;
  const chart = charts.get(key) ?? (await opening.share(key, async () => toChart(await chartFiles(inputs, path))));
  charts.set(key, chart);
  return chart;
}

export function valuesFileOf({ own }: Chart, file: string): Buffer {
  const bytes = own.get(pathInside('', file) ?? '');
  if (!bytes) throw new SourceError(`valuesFiles: the chart has no file ${JSON.stringify(file)}`);
  return asUtf8(bytes);
}
