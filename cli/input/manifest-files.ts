import { execFile } from 'node:child_process';
import { createReadStream, existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { getSystemErrorMessage, promisify } from 'node:util';
import { API_VERSION, LIMITS } from '../../lib/api/names.ts';
import { collectManifests } from '../../lib/manifests/collect.ts';
import { KUSTOMIZATION_NAMES, MANIFEST_FILE } from '../../lib/manifests/file-names.ts';
import { type Manifest, SourceError } from '../../lib/manifests/manifest.ts';
import { readManifests, type SourcedManifest } from '../../lib/manifests/read.ts';
import { newParseBudget, type ParseBudget, TOO_MANY_BYTES } from '../../lib/yaml/budget.ts';

const KUSTOMIZERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const;

function refuseKustomization(file: string): void {
  if (!KUSTOMIZATION_NAMES.includes(basename(file))) return;
  throw new SourceError(`${file}: this is a kustomization, not a manifest; use -k ${dirname(file)}`);
}

/** Manifest files below a folder, in the order of their names. `visited` ends loops of symbolic links. */
function filesBelow(folder: string, visited: Set<string>): string[] {
  const real = realpathSync(folder);
  if (visited.has(real)) return [];
  visited.add(real);
  const entries = readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    refuseKustomization(path);
    const isManifest = MANIFEST_FILE.test(entry.name);
    // A broken link to a manifest is an error: skipping it would prune the objects that the file held.
    const target = entry.isSymbolicLink() && (isManifest || existsSync(path)) ? statSync(path) : entry;
    if (target.isDirectory()) return filesBelow(path, visited);
    return isManifest && target.isFile() ? [path] : [];
  });
}

/** Turns the bytes of one input into what it holds. */
type Reader<T> = (bytes: Uint8Array, origin: string, budget: ParseBudget) => T[];

/** Reads a pipe, counting bytes as they come, since a pipe has no size to check and may never end. */
async function readStream<T>(
  stream: AsyncIterable<Buffer>,
  origin: string,
  budget: ParseBudget,
  read: Reader<T>,
): Promise<T[]> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > budget.textBytes) throw new SourceError(`${origin}: ${TOO_MANY_BYTES}`);
    chunks.push(chunk);
  }
  return read(Buffer.concat(chunks), origin, budget);
}

function readFile<T>(file: string, budget: ParseBudget, read: Reader<T>): T[] {
  if (statSync(file).size > budget.textBytes) throw new SourceError(`${file}: ${TOO_MANY_BYTES}`);
  return read(readFileSync(file), file, budget);
}

/** The manifest files below a folder, except the `--bundle` file, so that `-f . --bundle bundle.yaml` works. */
function manifestsBelow(folder: string, bundleFile: string | undefined): string[] {
  const files = filesBelow(folder, new Set());
  const chart = files.find((file) => basename(file) === 'Chart.yaml');
  if (chart) throw new SourceError(`${dirname(chart)} is a Helm chart: push it with --chart ${dirname(chart)}`);
  const identityOf = (path: string): string | undefined => {
    const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
    return stats && `${stats.dev}/${stats.ino}`;
  };
  const spec = bundleFile && identityOf(bundleFile);
  return spec ? files.filter((file) => identityOf(file) !== spec) : files;
}

/** Refuses the Bundle itself among its manifests, where it would be delivered in place of its objects. */
function refuseOwnBundle(sourced: readonly SourcedManifest[], name: string | undefined): void {
  const itself = sourced.find(
    ({ manifest: { object } }) =>
      object.apiVersion === API_VERSION && object.kind === 'Bundle' && object.metadata.name === name,
  );
  if (!itself) return;
  throw new SourceError(
    `${itself.origin}:${itself.line}: this is the Bundle ${name} itself, not one of its manifests; pass it with --bundle`,
  );
}

async function readPath<T>(
  path: string,
  budget: ParseBudget,
  read: Reader<T>,
  bundleFile: string | undefined,
  onBlank: ManifestInput['onBlank'],
): Promise<T[]> {
  const readInFolder = (file: string): T[] => {
    const found = readFile(file, budget, read);
    if (found.length === 0) onBlank?.(relative(path, file));
    return found;
  };
  if (path === '-') return readStream(process.stdin, 'stdin', budget, read);
  if (/^https?:\/\//.test(path)) throw new SourceError('-f takes no URL; download it and pipe it to -f -');
  try {
    const stats = statSync(path);
    if (stats.isDirectory()) return manifestsBelow(path, bundleFile).flatMap(readInFolder);
    refuseKustomization(path);
    return stats.isFile() ? readFile(path, budget, read) : await readStream(createReadStream(path), path, budget, read);
  } catch (error) {
    const { errno, path: failed = path } = error as NodeJS.ErrnoException;
    throw errno === undefined ? error : new SourceError(`${failed}: ${getSystemErrorMessage(errno)}`);
  }
}

async function kustomizeBuild(folder: string): Promise<Buffer> {
  // A folder whose name starts with a dash would be read as an option.
  const target = folder.startsWith('-') ? resolve(folder) : folder;
  for (const [program, verb] of KUSTOMIZERS) {
    try {
      const options = { encoding: 'buffer', maxBuffer: LIMITS.manifestBytes } as const;
      return (await promisify(execFile)(program, [verb, target], options)).stdout;
    } catch (error) {
      const { code, stderr, message } = error as NodeJS.ErrnoException & { stderr?: Buffer };
      if (code === 'ENOENT') continue;
      const cause =
        code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER' ? TOO_MANY_BYTES : stderr?.toString().trim() || message;
      throw new SourceError(`${program} ${verb} ${folder}: ${cause}`);
    }
  }
  throw new SourceError('-k needs kustomize or kubectl on the PATH');
}

/** Refuses an input with no manifests even beside others: a failed `helm template |` would prune its objects. */
function nonEmpty<T>(sourced: T[], origin: string): T[] {
  if (sourced.length === 0) throw new SourceError(`${origin}: holds no manifests; the input is empty`);
  return sourced;
}

/** What the paths of `-f` hold, in the order given. */
export async function readInputs<T>(
  paths: readonly string[],
  read: Reader<T>,
  bundleFile: string | undefined,
  budget = newParseBudget(),
  onBlank?: ManifestInput['onBlank'],
): Promise<T[]> {
  const parts: T[][] = [];
  for (const path of new Set(paths))
    parts.push(nonEmpty(await readPath(path, budget, read, bundleFile, onBlank), path === '-' ? 'stdin' : path));
  return parts.flat();
}

export interface ManifestInput {
  readonly files: readonly string[];
  readonly kustomize?: string;
  /** The Bundle's name and its `--bundle` file, so that the Bundle is not taken for one of its own manifests. */
  readonly name?: string;
  readonly bundleFile?: string;
  /** Told of each file in a folder or kustomization that holds no manifests, by its path from that folder. */
  readonly onBlank?: (path: string) => void;
}

/** The manifests that `-f` (files, folders, `-` for standard input) and `-k` name. Throws SourceError. */
export async function readManifestFiles(input: ManifestInput): Promise<Manifest[]> {
  const budget = newParseBudget();
  const parts = [await readInputs(input.files, readManifests, input.bundleFile, budget, input.onBlank)];
  if (input.kustomize !== undefined) {
    const origin = `${input.kustomize} (built)`;
    parts.push(nonEmpty(readManifests(await kustomizeBuild(input.kustomize), origin, budget), origin));
    const { blankResources } = await import('./kustomization.ts');
    for (const path of blankResources(input.kustomize)) input.onBlank?.(path);
  }
  const sourced = parts.flat();
  refuseOwnBundle(sourced, input.name);
  return collectManifests(sourced);
}
