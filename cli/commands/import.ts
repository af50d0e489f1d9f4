import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { once } from '../../lib/base/once.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import { Clusters } from '../../lib/clusters/clusters.ts';
import type { Conversion, Note } from '../../lib/import/app.ts';
import { convertArgo } from '../../lib/import/argocd/argocd.ts';
import { convertFluxCheckout, convertFluxClusters } from '../../lib/import/flux/flux.ts';
import { convertReleases, releasesIn, secretsOfRelease } from '../../lib/import/helm.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { type Imported, toBundles } from '../../lib/operations/import/bundles.ts';
import { connectTo, readArgo, readFlux, readRecords } from '../../lib/operations/import/live.ts';
import { secretValuesOf } from '../../lib/redact/redact.ts';
import { toYaml } from '../../lib/yaml/print.ts';
import { readCheckout } from '../input/checkout.ts';
import { lazyEks } from '../input/eks.ts';
import { readText } from '../input/files.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { print } from '../output/terminal.ts';

import type { MoveOptions } from './import-move.ts';

interface ImportOptions extends HubOptions, MoveOptions {
  readonly apply?: boolean;
  readonly tool: 'flux' | 'argocd' | 'helm';
  readonly release?: { readonly namespace: string; readonly name: string };
  readonly filename?: readonly string[];
  readonly cluster?: readonly string[];
  readonly repo?: string;
  readonly annotation?: readonly (readonly [string, string | null | undefined])[];
  readonly out?: string;
  readonly output?: Format;
}

const WHAT = { flux: 'Kustomization or HelmRelease', argocd: 'Application or ApplicationSet', helm: 'such release' };

function checkUsage({
  tool,
  release,
  filename,
  cluster,
  repo,
  annotation,
  out,
  output,
  apply,
  yes,
}: ImportOptions): void {
  const mistakes = [
    [
      !filename && !cluster,
      tool === 'helm' ? 'name the cluster with --cluster' : 'name what to read, with -f or --cluster',
    ],
    [filename && tool === 'helm', "Helm's releases are in a cluster: use --cluster in place of -f"],
    [release && tool !== 'helm', 'only import helm takes a release'],
    [annotation && tool !== 'argocd', 'only import argocd takes --annotation'],
    [repo && !filename && tool !== 'helm', '--repo goes with -f, or with import helm'],
    [repo && /\/\/[^/]*:[^/]*@/.test(repo), '--repo may not hold a password'],
    [filename && (cluster?.length ?? 0) > 1, 'with -f, --cluster names one cluster'],
    [apply && filename, '--apply moves live apps: use --cluster without -f'],
    [apply && output, '--apply takes no -o'],
    [yes && !apply, '--yes goes with --apply'],
    [out && output, '--out writes YAML files, and takes no -o'],
  ] as const;
  const [, message] = mistakes.find(([isMade]) => isMade) ?? [];
  if (message) throw new UsageError(message);
}

function annotationsOf({ annotation = [] }: ImportOptions): Record<string, string> {
  return Object.fromEntries(annotation.map(([key, value]) => [key, value ?? '']));
}

async function fromFiles(options: ImportOptions, paths: readonly string[]): Promise<Imported> {
  const checkout = await readCheckout(paths, options.repo);
  const home = options.cluster?.[0];
  if (options.tool === 'flux') return toBundles(await convertFluxCheckout(checkout, home), options.namespace);
  const objects = (await checkout.named()).map(({ object }) => object);
  return toBundles(
    await convertArgo(objects, { home, checkout, annotations: annotationsOf(options) }),
    options.namespace,
  );
}

async function fromClusters(options: ImportOptions, clusters: Clusters): Promise<Imported> {
  const { tool, namespace, release, repo } = options;
  const readEach = async <T>(
    read: (connection: Awaited<ReturnType<typeof connectTo>>) => Promise<T>,
  ): Promise<Map<string, T>> => {
    const found = new Map<string, T>();
    for (const name of options.cluster ?? []) found.set(name, await read(await connectTo(clusters, name)));
    return found;
  };
  if (tool === 'helm') {
    const releases = await readEach(async (connection) =>
      releasesIn(await readRecords(connection, release, options.apply ? 'withImported' : 'current')),
    );
    return toBundles(
      convertReleases(releases, repo),
      namespace,
      [...releases.values()].flat().flatMap(secretsOfRelease),
    );
  }
  if (tool === 'flux') {
    // A live HelmRelease has its parent's secret variables filled in.
    const objects = await readEach(readFlux);
    return toBundles(
      await convertFluxClusters(objects),
      namespace,
      [...objects.values()].flat().flatMap(secretValuesOf),
    );
  }
  const all: Conversion = { apps: [], notes: [] };
  for (const [home, objects] of await readEach(readArgo)) {
    const { apps, notes } = await convertArgo(objects, {
      home,
      isMoved: options.apply,
      annotations: annotationsOf(options),
    });
    all.apps.push(...apps);
    all.notes.push(...notes);
  }
  return toBundles(all, namespace);
}

/** One line for each object and advice, with the objects that got no Bundle last. */
function noteLines(notes: readonly Note[]): string[] {
  const ordered = notes.toSorted(
    (a, b) => Number(a.failed ?? 0) - Number(b.failed ?? 0) || a.object.localeCompare(b.object),
  );
  return [...Map.groupBy(ordered, ({ object, advice }) => `${object}\n${advice}`).values()].flatMap((same) =>
    same.slice(0, 1).map(({ object, advice, failed }) => {
      const fields = same.flatMap(({ field }) => field ?? []).join(', ');
      return [object, failed && 'NOT IMPORTED', fields, advice].filter(Boolean).join(': ');
    }),
  );
}

/** A file that has other content may have been edited since, so nothing is written if there is one. */
function writeBundles({ bundles }: Imported, folder: string): void {
  const files = bundles.map(({ bundle }) => ({
    path: join(folder, `${bundle.metadata.name}.yaml`),
    text: toYaml(bundle),
  }));
  const changed = files.filter(({ path, text }) => existsSync(path) && readText(path) !== text).map(({ path }) => path);
  if (changed.length > 0) throw new Error(`nothing was written, since it would overwrite ${listSome(changed)}`);
  mkdirSync(folder, { recursive: true });
  for (const { path, text } of files) writeFileSync(path, text);
}

async function printBundles({ bundles }: Imported, format: Format | undefined): Promise<void> {
  const items = bundles.map(({ bundle }) => bundle);
  if (format) return printData({ apiVersion: 'v1', kind: 'List', items }, format);
  for (const item of items) {
    process.stdout.write('---\n');
    await printData(item, 'yaml');
  }
}

export async function run(options: ImportOptions): Promise<number> {
  checkUsage(options);
  const { filename, out, output, tool } = options;
  const connect = once(async () => new Clusters(openHub(options), lazyEks));
  const imported = await (filename ? fromFiles(options, filename) : fromClusters(options, await connect()));
  const { bundles, notes } = imported;
  // A move uploads the chart that a record holds, and so needs no repository.
  print(noteLines(notes.filter(({ field }) => !options.apply || field !== 'chart.repository')), process.stderr);
  const failed = new Set(notes.filter((note) => note.failed).map(({ object }) => object)).size;
  if (bundles.length + failed === 0)
    throw new Error(`there is no ${WHAT[tool]} to import in ${listSome(filename ?? options.cluster ?? [])}`);
  if (out) writeBundles(imported, out);
  if (options.apply) {
    const left = await (await import('./import-move.ts')).moveAll(bundles, await connect(), options);
    return left + failed > 0 ? 1 : 0;
  }
  if (!out) await printBundles(imported, output);
  const rest = failed > 0 ? `; ${pluralize(failed, 'app')} not imported` : '';
  print([`${pluralize(bundles.length, 'Bundle')}${out ? ` in ${out}` : ''}${rest}`], process.stderr);
  return failed > 0 ? 1 : 0;
}
