import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { pathInside } from '../base/paths.ts';
import { SourceError } from '../manifests/manifest.ts';

/** A program's path, and the arguments that come before ours. */
export type Command = readonly [path: string, ...args: string[]];

export interface RunLimits {
  readonly cpuSeconds: number;
  readonly seconds: number;
  readonly memoryBytes: number;
  /** Of standard output, and of each file that the program writes. */
  readonly outputBytes: number;
}

export interface ProgramOptions {
  /** The folder in which each run gets one of its own. */
  readonly scratch: string;
  /** In place of the program's own. */
  readonly limits?: RunLimits;
  readonly signal?: AbortSignal;
}

export interface RunOptions {
  /** Names the program in errors. */
  readonly name: string;
  readonly folder: string;
  /** Nothing of this process's environment is passed on. */
  readonly env?: Readonly<Record<string, string>>;
  readonly limits: RunLimits;
  readonly signal?: AbortSignal;
}

export interface Ran {
  readonly succeeded: boolean;
  readonly stdout: Buffer;
  readonly stderr: string;
}

/** Kept from each end of standard error. */
const STDERR_BYTES = 64 * 1024;
const MEMORY_CHECK_MS = process.platform === 'linux' ? 50 : 250;
/** The kernel ends a program that loops even if this process has been killed. `ulimit -f` counts 512 bytes. */
const WITH_LIMITS = 'ulimit -c 0; ulimit -t "$1"; ulimit -f "$2"; shift 2; exec "$@"';

/** Go starts under no useful limit on its address space, so its memory is measured instead. */
async function residentBytes(pid: number): Promise<number> {
  const kibibytes =
    process.platform === 'linux'
      ? /VmRSS:\s*(\d+)/.exec(await readFile(`/proc/${pid}/status`, 'utf8'))?.[1]
      : (await promisify(execFile)('/bin/ps', ['-o', 'rss=', '-p', String(pid)])).stdout;
  return Number(kibibytes ?? 0) * 1024;
}

export function pastLimit(what: string): SourceError {
  return new SourceError(`${what}, the limit for a render`);
}

/** Runs a program on a user's input. Throws SourceError if it passes a limit. */
export async function runLimited(command: readonly string[], options: RunOptions): Promise<Ran> {
  const { name, folder, limits, signal } = options;
  signal?.throwIfAborted();
  const blocks = Math.ceil(limits.outputBytes / 512);
  const child = spawn('/bin/sh', ['-c', WITH_LIMITS, name, String(limits.cpuSeconds), String(blocks), ...command], {
    cwd: folder,
    env: { ...options.env, HOME: folder, TMPDIR: folder, PATH: '/dev/null' },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let failure: unknown;
  const stop = (cause: unknown): void => {
    failure ??= cause;
    child.kill('SIGKILL');
  };
  const output: Buffer[] = [];
  let size = 0;
  child.stdout.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size <= limits.outputBytes) output.push(chunk);
    else stop(pastLimit(`${name} printed more than ${limits.outputBytes / 2 ** 20} MiB`));
  });
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr += text;
    if (stderr.length > 2 * STDERR_BYTES) stderr = `${stderr.slice(0, STDERR_BYTES)} … ${stderr.slice(-STDERR_BYTES)}`;
  });
  const checkMemory = async (): Promise<void> => {
    const bytes = await residentBytes(child.pid ?? 0).catch(() => 0);
    if (bytes > limits.memoryBytes)
      stop(pastLimit(`${name} used more than ${limits.memoryBytes / 2 ** 20} MiB of memory`));
  };
  const onAbort = (): void => stop(signal?.reason);
  const memoryTimer = setInterval(checkMemory, MEMORY_CHECK_MS);
  // A run that has not used up its CPU time by then was slowed by something else, and is worth a retry.
  const timer = setTimeout(() => stop(new Error(`${name} did not end in ${limits.seconds} s`)), limits.seconds * 1000);
  signal?.addEventListener('abort', onAbort);
  try {
    const [code, endedBy] = await once(child, 'close');
    if (failure) throw failure;
    if (endedBy === 'SIGKILL' || endedBy === 'SIGXCPU')
      throw pastLimit(`${name} was stopped after ${limits.cpuSeconds} s of CPU time`);
    if (endedBy || code === 126 || code === 127) throw new Error(`${name} did not run: ${endedBy ?? stderr.trim()}`);
    return { succeeded: code === 0, stdout: Buffer.concat(output), stderr };
  } finally {
    clearInterval(memoryTimer);
    clearTimeout(timer);
    signal?.removeEventListener('abort', onAbort);
  }
}

/** It never overwrites, so where names ignore case, one file cannot take the place of another that was checked. */
function writeNew(folder: string, path: string, content: Uint8Array | string): void {
  const invalid = new SourceError(`${JSON.stringify(path)} is not a valid path, or clashes with another file's`);
  if (pathInside('', path) !== path) throw invalid;
  try {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { flag: 'wx' });
  } catch (error) {
    throw /^(EEXIST|ENOTDIR|ENAMETOOLONG)$/.test((error as NodeJS.ErrnoException).code ?? '') ? invalid : error;
  }
}

/** Calls `use` with a private folder that holds `files`, and removes the folder whatever happens. */
export async function withFiles<T>(
  scratch: string,
  files: Iterable<readonly [path: string, content: Uint8Array | string]>,
  use: (folder: string) => Promise<T>,
): Promise<T> {
  // A cleaner of temporary files may have removed it from under a process that runs for weeks.
  mkdirSync(scratch, { recursive: true, mode: 0o700 });
  const folder = realpathSync(mkdtempSync(join(scratch, 'kubeferry-render-')));
  try {
    for (const [path, content] of files) writeNew(folder, path, content);
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
