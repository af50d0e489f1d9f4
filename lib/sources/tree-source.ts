// Reads a source that is rendered for each cluster: its files and its values. Nothing is rendered here.

import { SOURCE_PREFIX } from '../api/names.ts';
import type { BundleSpec, HelmSpec } from '../api/types.ts';
import { scalarsOf } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { TEMPLATE_OPEN } from '../manifests/template-text.ts';
import { pathOf, urlOf, valuesOrigin } from '../origins/origin.ts';
import { type PulledFiles, requireWhole } from '../origins/pulled.ts';
import { contentsOf, reachedFiles, renderableFiles } from '../renderer/contents.ts';
import { filesDigest, type TreeSource, type Values, type ValuesPath } from '../revisions/tree-sources.ts';
import type { DataObjectRef } from './data-objects.ts';
import type { SourceContent, SourceContext } from './source-kinds.ts';
import { parseValues, valuesAt } from './values.ts';

type Source = NonNullable<BundleSpec['sources']>[number];
type ValuesFrom = NonNullable<HelmSpec['valuesFrom']>[number];
/** Adds files to the revision, and gives their digest. */
type Keep = (files: PulledFiles) => string;

const ARCHIVE_PATH = 'chart.tgz';
const isTemplated = (text: string): boolean => text.includes(TEMPLATE_OPEN);

/** What can change the rendering at `path`. `template` is the path as the spec has it. Throws SourceError. */
export function reachedAt(
  files: PulledFiles,
  template: string,
  path: string,
  valuesFiles?: readonly string[],
): PulledFiles {
  requireWhole(files, template, path, (tree) => reachedFiles(tree, path, valuesFiles));
  const tree = reachedFiles(files.tree, path, valuesFiles);
  const secrets = Object.fromEntries(Object.entries(files.secrets).filter(([file]) => tree.has(file)));
  return { tree, secrets, gaps: {} };
}

async function readData(
  kind: DataObjectRef['kind'],
  name: string,
  { dataObjects, namespace, log, uploads }: SourceContext,
): Promise<ReadonlyMap<string, Buffer> | undefined> {
  const upload = kind === 'Secret' ? uploads?.get(name) : undefined;
  return upload ? new Map(Object.entries(upload)) : dataObjects.readData({ kind, namespace, name }, log);
}

async function readValuesFrom(
  source: Source,
  entry: ValuesFrom,
  context: SourceContext,
  keep: Keep,
): Promise<Values | ValuesPath | undefined> {
  const { namespace, pulls } = context;
  const { secretRef, optional } = entry;
  const ref = secretRef ?? entry.configMapRef;
  if (!ref) {
    const origin = valuesOrigin(source, entry);
    const [files, path] = [pulls.get(origin), pathOf(origin)];
    return isTemplated(path) ? { files: keep(files), path, optional } : valuesAt(files, path, path, optional);
  }
  const { name, key = 'values.yaml' } = ref;
  const kind = secretRef ? 'Secret' : 'ConfigMap';
  const data = await readData(kind, name, context);
  const bytes = data?.get(key);
  const origin = `${kind} ${namespace}/${name}`;
  if (!bytes && optional) return undefined;
  if (!bytes) throw new SourceError(data ? `${origin} has no key ${key}` : `${origin} does not exist`);
  const values = parseValues(bytes, `${origin}/${key}`);
  // `push` keeps values in a Secret as it does manifests, which does not make all of them secret.
  return secretRef && !name.startsWith(SOURCE_PREFIX)
    ? { values, secrets: scalarsOf(values), secretKey: `${name}/${key}` }
    : { values };
}

async function readFiles(source: Source, context: SourceContext): Promise<PulledFiles> {
  if (!source.archive) return context.pulls.get(source);
  const slices = source.archive.secretNames.map(async (name) => {
    const slice = (await readData('Secret', name, context))?.get('blob');
    if (!slice) throw new SourceError(`Secret ${context.namespace}/${name} does not exist; push the chart again`);
    return slice;
  });
  return { tree: new Map([[ARCHIVE_PATH, Buffer.concat(await allInOrder(slices))]]), secrets: {}, gaps: {} };
}

/** Like `Promise.all`, but neither the reads that are logged nor the error depend on timing. */
async function allInOrder<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Refuses settings that would be ignored, since the path holds something else than they are for. */
export function checkContents(
  { tree }: PulledFiles,
  path: string,
  source: Pick<TreeSource, 'isChart' | 'substitute'>,
): boolean {
  const isChart = contentsOf(tree, path).type === 'chart';
  const where = JSON.stringify(path || '.');
  if (source.isChart && !isChart) throw new SourceError(`helm is set, but the path ${where} holds no Chart.yaml`);
  if (source.substitute && isChart) throw new SourceError('substitute does not apply to a chart; use helm.values');
  return isChart;
}

async function read(source: Source, context: SourceContext): Promise<SourceContent> {
  const kept = new Map<string, PulledFiles>();
  const keep: Keep = ({ tree, secrets, gaps }) => {
    const digest = filesDigest({ tree, secrets, gaps });
    kept.set(digest, { tree, secrets, gaps });
    return digest;
  };
  const {
    releaseName = context.bundle,
    valuesFiles,
    valuesFrom = [],
    values,
    crds,
    lookupSecretsIn,
  } = source.helm ?? {};
  const path = source.archive ? ARCHIVE_PATH : pathOf(source);
  const whole = await readFiles(source, context);
  const read = await allInOrder(valuesFrom.map((entry) => readValuesFrom(source, entry, context, keep)));
  // As on Helm's command line, what was given last wins: the values of `push --values` and `--set`.
  const inline = valuesFrom.at(-1)?.secretRef?.name.startsWith(SOURCE_PREFIX) ? read.length - 1 : read.length;
  const layers = read.toSpliced(inline, 0, values && { values }).filter((layer) => layer !== undefined);
  const settings = { isChart: source.helm && (true as const), substitute: source.substitute };
  if (!isTemplated(path)) checkContents(whole, path, settings);
  const isFixed = ![path, ...(valuesFiles ?? [])].some(isTemplated);
  const files = keep(
    isFixed ? reachedAt(whole, path, path, valuesFiles) : { ...whole, tree: renderableFiles(whole.tree) },
  );
  const helm = { releaseName, valuesFiles, layers, crds, lookupSecretsIn };
  return { manifests: [], trees: [{ ...settings, files, path, helm }], files: kept };
}

export async function readTreeSource(source: Source, context: SourceContext): Promise<SourceContent> {
  try {
    return await read(source, context);
  } catch (error) {
    if (!(error instanceof SourceError) || source.archive) throw error;
    throw new SourceError(`${urlOf(source)}: ${error.message}`);
  }
}
