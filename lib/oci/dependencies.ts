import { pathInside } from '../base/paths.ts';
import { SourceError } from '../manifests/manifest.ts';
import { packTree, unpackChart } from '../trees/archive.ts';
import { helmIgnore } from '../trees/helm-ignore.ts';
import { CHART_LIMITS, TooLargeError, TreeBudget } from '../trees/limits.ts';
import { childOf, quoted } from '../trees/paths.ts';
import { subtree, type Tree } from '../trees/tree.ts';
import { type Access, accessElsewhere } from './access.ts';
import { fetchChartArchive, type ResolvedChart, resolveChart } from './chart.ts';
import { type ChartId, chartIdOf, type Dependency, dependenciesOf, satisfies } from './chart-metadata.ts';
import { about } from './content.ts';

const MAX_DEPENDENCIES = 200;

export interface CompletedChart {
  /** The whole tree, with the chart's `charts/` filled in. */
  readonly tree: Tree;
  /** What was downloaded. */
  readonly fetched: readonly ResolvedChart[];
}

/** A subchart, and its file or folder in the chart. */
interface Subchart extends ChartId {
  readonly path: string;
  readonly archive?: Buffer;
}

interface Build {
  readonly tree: Tree;
  readonly accessFor: (url: string) => Access;
  /** Shared by every archive that is opened or made. */
  readonly budget: TreeBudget;
  readonly fetched: ResolvedChart[];
  dependencies: number;
}

function describe(folder: string): string {
  return folder === '' ? 'the chart' : `the chart ${quoted(folder)}`;
}

/** What `charts/` holds already. Helm skips names that start with `_` or `.`. */
async function vendoredIn(chart: Tree, budget: TreeBudget): Promise<Subchart[]> {
  const found: Subchart[] = [];
  for (const [file, bytes] of chart) {
    const [, folder] = /^(charts\/[^/_.][^/]*)\/Chart\.yaml$/.exec(file) ?? [];
    if (folder) found.push({ ...chartIdOf(new Map([['Chart.yaml', bytes]])), path: folder });
    if (!/^charts\/[^/_.][^/]*\.tgz$/.test(file)) continue;
    const id = await about(quoted(file), async () => chartIdOf(await unpackChart(bytes, budget)));
    found.push({ ...id, path: file, archive: bytes });
  }
  return found;
}

function packaged({ name, version }: ChartId, archive: Buffer, wanted: Dependency): Subchart {
  // Helm finds a dependency by the name and the version inside it, and would leave any other chart unconfigured.
  if (name !== wanted.name || !satisfies(version, wanted.version) || !/^[\w.+-]+$/.test(version)) {
    throw new SourceError(
      `the chart there is ${quoted(`${name} ${version}`)}, not ${quoted(`${wanted.name} ${wanted.version}`)}`,
    );
  }
  return { name, version, path: `charts/${name}-${version}.tgz`, archive };
}

/** Packs a chart of the same tree as `helm package` would, once its own dependencies are in place. */
async function packLocal(
  build: Build,
  folder: string,
  wanted: Dependency,
  parents: readonly string[],
): Promise<Subchart> {
  if (parents.includes(folder)) throw new SourceError('the chart depends on itself');
  const own = subtree(build.tree, folder);
  const isIgnored = helmIgnore(own.get('.helmignore'));
  const chart = await complete(build, folder, parents);
  const files = [...chart].filter(([file, bytes]) => own.get(file) !== bytes || !isIgnored(file));
  for (const [, bytes] of files) build.budget.addFile(bytes.length);
  const archive = await packTree(new Map(files.map(([file, bytes]) => [`${wanted.name}/${file}`, bytes])));
  return packaged(chartIdOf(own), archive, wanted);
}

async function fetchRemote(build: Build, wanted: Dependency): Promise<Subchart> {
  const access = build.accessFor(wanted.repository);
  const resolved = await resolveChart(wanted, access);
  const archive = await fetchChartArchive(resolved, access);
  build.fetched.push(resolved);
  return packaged(chartIdOf(await unpackChart(archive, build.budget)), archive, wanted);
}

/** `chain` is the folders of the chart's parents, and last its own. */
async function provide(
  build: Build,
  wanted: Dependency,
  vendored: readonly Subchart[],
  chain: readonly string[],
): Promise<Subchart> {
  const { repository } = wanted;
  const isLocal = repository.startsWith('file://');
  const folder = isLocal ? pathInside(chain.at(-1) ?? '', repository.slice('file://'.length)) : undefined;
  const present = vendored.find(({ name, version }) => name === wanted.name && satisfies(version, wanted.version));
  // The source of a local chart wins over an archive of it, which may be older at the same version.
  const hasSource = folder !== undefined && build.tree.has(childOf(folder, 'Chart.yaml'));
  if (hasSource && (!present || present.archive)) return packLocal(build, folder, wanted, chain);
  if (present) return present;
  if (/^(https?|oci):\/\//.test(repository)) return fetchRemote(build, wanted);
  if (isLocal)
    throw new SourceError(
      `${quoted(repository)} ${folder === undefined ? 'is outside the source' : 'has no Chart.yaml'}`,
    );
  const cause =
    repository === '' ? 'it names no repository' : 'its repository is not an https://, oci:// or file:// URL';
  throw new SourceError(`charts/ has no such version, and ${cause}`);
}

/** The files of the chart in a folder, with its dependencies. */
async function complete(build: Build, folder: string, parents: readonly string[]): Promise<Tree> {
  const chart = subtree(build.tree, folder);
  const dependencies = dependenciesOf(chart);
  if (dependencies.length === 0) return chart;
  build.dependencies += dependencies.length;
  if (build.dependencies > MAX_DEPENDENCIES) {
    throw new TooLargeError(`there are more dependencies than the limit of ${MAX_DEPENDENCIES}`);
  }
  const vendored = await vendoredIn(chart, build.budget);
  const distinct = new Map(dependencies.map((one) => [`${one.name} ${one.version} ${one.repository}`, one]));
  const provided: Subchart[] = [];
  // One at a time, since each may hold a download and its unpacked files at their limits.
  for (const wanted of distinct.values()) {
    provided.push(
      await about(`${describe(folder)}: dependency ${wanted.name}`, () =>
        provide(build, wanted, vendored, [...parents, folder]),
      ),
    );
  }
  const files = new Map(chart);
  for (const old of vendored) {
    const ranges = dependencies.filter(({ name }) => name === old.name).map(({ version }) => version);
    const isReplaced = provided.some((one) => one !== old && one.name === old.name && one.version === old.version);
    const isOutdated = ranges.length > 0 && !ranges.some((range) => satisfies(old.version, range));
    if (old.archive && (isOutdated || isReplaced)) files.delete(old.path);
  }
  for (const { path, archive } of provided) if (archive) files.set(path, archive);
  return files;
}

/**
 * Fills in `charts/` of the chart at `path`, as `helm dependency build` does. A path with no Chart.yaml is left alone.
 * `access` was given for `sourceUrl`, and a password goes to no other server. Throws FetchError.
 */
export async function completeDependencies(
  tree: Tree,
  path: string,
  access: Access,
  sourceUrl?: string,
): Promise<CompletedChart> {
  if (!tree.has(childOf(path, 'Chart.yaml'))) return { tree, fetched: [] };
  const accessFor = (url: string): Access => accessElsewhere(access, sourceUrl, url);
  const build: Build = { tree, accessFor, budget: new TreeBudget(CHART_LIMITS), fetched: [], dependencies: 0 };
  const chart = await about(describe(path), () => complete(build, path, []));
  const prefix = childOf(path, '');
  const outside = tree.entries().filter(([file]) => !file.startsWith(prefix));
  const inside = chart.entries().map(([file, bytes]) => [prefix + file, bytes] as const);
  return { tree: new Map([...outside, ...inside]), fetched: build.fetched };
}
