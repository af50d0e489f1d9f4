// Reads `--chart`, `--values` and `--set`.
import { statSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { isRecord, type JsonObject } from '../../lib/base/json.ts';
import { setValues } from '../../lib/helm/set-values.ts';
import { printableUrl } from '../../lib/http/allowed.ts';
import { HttpClient } from '../../lib/http/client.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { parseYaml } from '../../lib/manifests/read.ts';
import { fetchChart, resolveChart } from '../../lib/oci/chart.ts';
import { completeDependencies } from '../../lib/oci/dependencies.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { ChartInput } from '../../lib/operations/push/chart.ts';
import { mergeValues, parseValues } from '../../lib/sources/values.ts';
import { packTree, unpackChart } from '../../lib/trees/archive.ts';
import { readChartFolder } from '../../lib/trees/folder.ts';
import type { Tree } from '../../lib/trees/tree.ts';
import type { PushInputOptions } from '../args/push-options.ts';
import { readBytes } from './files.ts';

const IS_URL = /^(https?|oci):\/\//;

/** Plain HTTP is allowed where the user typed it, or asked for it. */
function accessFor({ chart = '', plainHttp }: PushInputOptions): Parameters<typeof resolveChart>[1] {
  return {
    http: new HttpClient({ allowed: 'any', insecure: plainHttp || chart.startsWith('http://') }),
    mayUseIam: true,
  };
}

/** The URL is a .tgz, or a repository followed by the chart's name. */
async function download(url: string, options: PushInputOptions): Promise<Tree> {
  const access = accessFor(options);
  if (/^http.*\.(tgz|tar\.gz)(\?|$)/.test(url))
    return fetchChart({ repository: url, name: '', version: '', url }, access);
  const [, repository, name, tag] = /^(\w+:\/\/[^/]+.*)\/([^/:]+)(?::([^/]+))?\/?$/.exec(url) ?? [];
  if (!repository || !name)
    throw new UsageError(`--chart ${printableUrl(url)} names no chart: add its name after the repository`);
  return fetchChart(await resolveChart({ repository, name, version: options.version ?? tag }, access), access);
}

async function readTree(chart: string, options: PushInputOptions, valuesFiles: readonly string[]): Promise<Tree> {
  if (IS_URL.test(chart)) return download(chart, options);
  if (options.version !== undefined) throw new UsageError('--version goes with the URL of a chart');
  const found = statSync(chart, { throwIfNoEntry: false });
  if (!found)
    throw new UsageError(
      `--chart ${chart}: there is no such folder or file; for a chart in a repository, give REPOSITORY_URL/NAME`,
    );
  if (!found.isDirectory()) return unpackChart(Buffer.from(readBytes(chart)));
  if (!statSync(`${chart}/Chart.yaml`, { throwIfNoEntry: false }))
    throw new UsageError(`--chart ${chart} has no Chart.yaml`);
  return (await completeDependencies(readChartFolder(chart, valuesFiles), '', accessFor(options))).tree;
}

async function readValues({
  values: files = [],
  set = [],
  setString = [],
}: PushInputOptions): Promise<JsonObject | undefined> {
  if (files.length + set.length + setString.length === 0) return undefined;
  let values: JsonObject = {};
  for (const file of files)
    values = mergeValues(
      values,
      file === '-' ? parseValues(await buffer(process.stdin), 'stdin') : parseValues(readBytes(file), file),
    );
  try {
    values = set.reduce((earlier, text) => setValues(earlier, text), values);
    return setString.reduce((earlier, text) => setValues(earlier, text, true), values);
  } catch (error) {
    throw error instanceof SourceError ? new UsageError(`--set: ${error.message}`) : error;
  }
}

/** The same files give the same archive. `valuesFiles` are kept whatever .helmignore says. */
export async function readChart(
  chart: string,
  options: PushInputOptions,
  valuesFiles: readonly string[] = [],
): Promise<ChartInput> {
  const values = await readValues(options);
  const tree = await readTree(chart, options, valuesFiles);
  const [metadata] = parseYaml(tree.get('Chart.yaml') ?? '', 'Chart.yaml');
  if (!isRecord(metadata) || !metadata.name || !metadata.version)
    throw new SourceError('Chart.yaml needs a name and a version');
  const archive = await packTree(new Map(tree.entries().map(([path, bytes]) => [`chart/${path}`, bytes])));
  return {
    archive,
    name: String(metadata.name),
    version: String(metadata.version),
    values,
    releaseName: options.releaseName,
  };
}
