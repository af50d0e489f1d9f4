import type { JsonObject } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { MIB, TooLargeError } from '../trees/limits.ts';
import { quoted } from '../trees/paths.ts';
import type { Tree } from '../trees/tree.ts';
import { highestMatch } from '../trees/versions.ts';
import { ParseError } from '../yaml/budget.ts';
import { recordsOf, stringOf, yamlIn } from './content.ts';

export interface ChartId {
  readonly name: string;
  readonly version: string;
}

export interface Dependency extends ChartId {
  readonly repository: string;
}

function readFile(chart: Tree, file: string): JsonObject {
  const bytes = chart.get(file) ?? Buffer.alloc(0);
  if (bytes.length > MIB) throw new TooLargeError(`${file} is larger than the limit of 1 MiB`);
  try {
    return yamlIn(bytes);
  } catch (error) {
    throw error instanceof ParseError ? new SourceError(`${file}: ${error.message}`) : error;
  }
}

export function chartIdOf(chart: Tree): ChartId {
  const { name, version } = readFile(chart, 'Chart.yaml');
  return { name: stringOf(name), version: stringOf(version) };
}

export function satisfies(version: string, range: string): boolean {
  return range === '' || version === range || highestMatch([version], range) !== undefined;
}

function listedIn(chart: Tree, file: string): Dependency[] {
  return recordsOf(readFile(chart, file).dependencies).map(({ name, version, repository }) => {
    if (!/^\w[\w.-]{0,200}$/.test(stringOf(name)))
      throw new SourceError(`${file} has a dependency without a valid name`);
    const url = stringOf(repository).trim();
    return { name: stringOf(name), version: stringOf(version).trim(), repository: url.replace(/(?<!\/)\/$/, '') };
  });
}

/** What a chart depends on, with the lock's version where it has a lock. An alias changes nothing that is fetched. */
export function dependenciesOf(chart: Tree): Dependency[] {
  const isV1 = chart.has('requirements.yaml');
  const [file, lockFile] = isV1 ? ['requirements.yaml', 'requirements.lock'] : ['Chart.yaml', 'Chart.lock'];
  const wanted = listedIn(chart, file);
  if (wanted.length === 0 || !chart.has(lockFile)) return wanted;
  const locked = listedIn(chart, lockFile);
  const isSameChart = (a: Dependency, b: Dependency | undefined): b is Dependency =>
    // The lock has the URL of a repository that Chart.yaml names as `@name`.
    a.name === b?.name && (a.repository === b.repository || /^(@|alias:)/.test(a.repository));
  return wanted.map((dependency, position) => {
    if (dependency.repository === '') return dependency;
    // Helm keeps the order, which tells two aliases of one chart apart.
    const entry = [locked[position], ...locked].find(
      (one) => isSameChart(dependency, one) && satisfies(one.version, dependency.version),
    );
    if (entry) return entry;
    throw new SourceError(
      `${lockFile} is out of sync with ${file} for ${quoted(dependency.name)}; run helm dependency update`,
    );
  });
}
