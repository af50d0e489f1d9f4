import { FetchError } from '../http/errors.ts';
import { MIB } from '../trees/limits.ts';

export const GIT_LIMITS = {
  refBytes: 16 * MIB,
  /** This and the next two are for all the packs of one commit together. */
  packBytes: 100 * MIB,
  unpackedBytes: 256 * MIB,
  objects: 100_000,
  objectBytes: 32 * MIB,
  /** Of the whole commit, wanted or not. `TREE_LIMITS` holds for the files that are read. */
  paths: 100_000,
};

export type GitLimits = typeof GIT_LIMITS;

const inMib = (bytes: number): string => `${Number((bytes / MIB).toPrecision(3))} MiB`;
const counted = (count: number): string => count.toLocaleString('en-US');

const EXCESS: Record<keyof GitLimits, (limit: number) => string> = {
  refBytes: (limit) => `the list of refs is larger than ${inMib(limit)}`,
  packBytes: (limit) => `the download is larger than ${inMib(limit)}`,
  unpackedBytes: (limit) => `the files are larger than ${inMib(limit)} when unpacked`,
  objects: (limit) => `the download has more than ${counted(limit)} git objects`,
  objectBytes: (limit) => `a file is larger than ${inMib(limit)}`,
  paths: (limit) => `the commit has more than ${counted(limit)} files and folders`,
};

/** Counts what one piece of work has used, and throws as soon as a limit is passed. */
export class Meter {
  readonly #limits: GitLimits;
  readonly #used = new Map<keyof GitLimits, number>();

  constructor(limits: GitLimits) {
    this.#limits = limits;
  }

  check(name: keyof GitLimits, amount: number): void {
    if (amount <= this.#limits[name]) return;
    throw new FetchError('TooLarge', `${EXCESS[name](this.#limits[name])}, the limit for a repository`);
  }

  add(name: keyof GitLimits, amount: number): void {
    const used = (this.#used.get(name) ?? 0) + amount;
    this.check(name, used);
    this.#used.set(name, used);
  }
}
