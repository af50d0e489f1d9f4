import { SourceError } from '../manifests/manifest.ts';

export const MIB = 2 ** 20;

export interface TreeLimits {
  /** Of all files together, unpacked. A file counts again for each link that leads to it. */
  readonly bytes: number;
  readonly files: number;
}

export const TREE_LIMITS: TreeLimits = { bytes: 128 * MIB, files: 50_000 };
/** The bytes are Helm's own limit. */
export const CHART_LIMITS: TreeLimits = { bytes: 100 * MIB, files: 20_000 };

/** Files are past a limit, which the message names. */
export class TooLargeError extends SourceError {}

export function tooManyBytes({ bytes }: TreeLimits): TooLargeError {
  const limit = bytes >= MIB ? `${Math.round(bytes / MIB)} MiB` : `${bytes} bytes`;
  return new TooLargeError(`the files are larger than the limit of ${limit}`);
}

/** Counts what is read, and throws as soon as a limit is passed. Several archives can share one. */
export class TreeBudget {
  readonly limits: TreeLimits;
  #bytes = 0;
  #files = 0;
  #folders = 0;

  constructor(limits = TREE_LIMITS) {
    this.limits = limits;
  }

  get bytesLeft(): number {
    return this.limits.bytes - this.#bytes;
  }

  addFile(size: number): void {
    this.#bytes += size;
    if (this.bytesLeft < 0) throw tooManyBytes(this.limits);
    this.#check(++this.#files, 'files');
  }

  /** Folders have the same limit as files, since links can multiply folders that hold no file. */
  addFolder(): void {
    this.#check(++this.#folders, 'folders');
  }

  #check(count: number, noun: string): void {
    if (count <= this.limits.files) return;
    throw new TooLargeError(`there are more ${noun} than the limit of ${this.limits.files.toLocaleString('en-US')}`);
  }
}
