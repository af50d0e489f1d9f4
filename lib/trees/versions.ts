import SemVer from 'semver/classes/semver.js';
import { SourceError } from '../manifests/manifest.ts';
import { quoted } from './paths.ts';

const MAX_RANGE_LENGTH = 512;
const SUFFIXES = String.raw`(-[\dA-Za-z.-]+)?(?:\+[\dA-Za-z.-]+)?`;
const VERSION = new RegExp(String.raw`^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?${SUFFIXES}$`);
const TERM = new RegExp(String.raw`^([=!<>~^]*)v?((?:\d+|[xX*])(?:\.(?:\d+|[xX*])){0,2})${SUFFIXES}$`);

/** The version in one term of a range. */
interface Bound {
  readonly version: SemVer;
  /** How many numbers are given: 3 for `1.2.3`, 1 for `1` and `1.x`, 0 for `*`. */
  readonly given: number;
}

type Test = (version: SemVer, bound: Bound) => boolean;

/** Compares the first numbers of two versions. */
function compareFirst(count: number, a: SemVer, b: SemVer): number {
  const differences = [a.major - b.major, a.minor - b.minor, a.patch - b.patch];
  return differences.slice(0, count).find((difference) => difference !== 0) ?? 0;
}

/** Compares as far as the bound is given, so 1.2.9 is neither above nor below `1.2`. */
function compareGiven(version: SemVer, bound: Bound): number {
  return bound.given === 3 ? version.compare(bound.version) : compareFirst(bound.given, version, bound.version);
}

const atLeast: Test = (version, bound) => version.compare(bound.version) >= 0;
const atMost: Test = (version, bound) => compareGiven(version, bound) <= 0;
const equal: Test = (version, bound) => atLeast(version, bound) && atMost(version, bound);

function tilde(version: SemVer, bound: Bound): boolean {
  const { major, minor, patch } = bound.version;
  // Masterminds takes `~0.0.0` for any version.
  const fixed = bound.given === 3 && major + minor + patch === 0 ? 0 : Math.min(bound.given, 2);
  return atLeast(version, bound) && compareFirst(fixed, version, bound.version) === 0;
}

function caret(version: SemVer, bound: Bound): boolean {
  const firstNonZero = [bound.version.major, bound.version.minor, 1].findIndex((number) => number > 0);
  return atLeast(version, bound) && compareFirst(Math.min(bound.given, firstNonZero + 1), version, bound.version) === 0;
}

const OPERATORS: Readonly<Record<string, Test>> = {
  '': equal,
  '=': equal,
  '!=': (version, bound) => compareGiven(version, bound) !== 0,
  '>': (version, bound) => compareGiven(version, bound) > 0,
  '<': (version, bound) => !atLeast(version, bound),
  '>=': atLeast,
  '=>': atLeast,
  '<=': atMost,
  '=<': atMost,
  '~': tilde,
  '~>': tilde,
  '^': caret,
};

/** Reads a version as Helm reads a chart's, for which `v1.2` is 1.2.0. Undefined for any other text. */
export function parseVersion(text: string): SemVer | undefined {
  const [, major, minor = 0, patch = 0, prerelease = ''] = VERSION.exec(text) ?? [];
  if (major === undefined) return undefined;
  try {
    return new SemVer(`${[major, minor, patch].map(Number).join('.')}${prerelease}`);
  } catch {
    return undefined;
  }
}

/**
 * Whether a git or OCI tag has all three numbers of a version, as Flux and Helm require. A build number, a date or a
 * short hash such as `8812345` would otherwise be higher than every release.
 */
export function isVersionTag(tag: string): boolean {
  return VERSION.exec(tag)?.[3] !== undefined;
}

function parseTerm(text: string): (Bound & { test: Test }) | undefined {
  const [, operator = '', numbers, prerelease = ''] = TERM.exec(text) ?? [];
  const test = OPERATORS[operator];
  if (!numbers || !test) return undefined;
  const given = numbers.match(/^[\d.]*/)?.[0].match(/\d+/g) ?? [];
  // Masterminds gives these forms a meaning that their writer is unlikely to have intended.
  if (given.length === 0 && ![equal, tilde, atLeast].includes(test)) return undefined;
  if (operator === '!=' && given.length < 3 && prerelease) return undefined;
  const version = parseVersion(`${given.join('.') || 0}${prerelease}`);
  return version && { version, given: given.length, test };
}

/** Parses a range with the meaning that Masterminds/semver gives it in Helm and Flux. Throws SourceError. */
export function parseRange(range: string): (version: SemVer) => boolean {
  const refuse = (): never => {
    throw new SourceError(`${quoted(range)} is not a supported version range; write one like 1.2.3, 1.x or ">=1.2 <2"`);
  };
  if (range.length > MAX_RANGE_LENGTH) refuse();
  const alternatives = range.split('||').map((alternative) =>
    alternative
      .replace(/([^\s,]+)\s+-\s+([^\s,]+)/g, '>=$1 <=$2')
      .replace(/([=<>~^])\s+/g, '$1')
      .trim()
      .split(/\s*,\s*|\s+/)
      .map((term) => parseTerm(term) ?? refuse()),
  );
  // One term with a prerelease lets in the prereleases of every version, where npm lets in only that version's.
  return (version) =>
    alternatives.some(
      (terms) =>
        (version.prerelease.length === 0 || terms.some((term) => term.version.prerelease.length > 0)) &&
        terms.every((term) => term.test(version, term)),
    );
}

/** The names that are versions, highest first. Equal versions are ordered by name, so that a choice never flips. */
export function sortVersions(names: Iterable<string>, matches: (version: SemVer) => boolean = () => true): string[] {
  return [...names]
    .flatMap((name) => {
      const version = parseVersion(name);
      return version && matches(version) ? [{ name, version }] : [];
    })
    .sort((a, b) => b.version.compare(a.version) || b.name.localeCompare(a.name, 'en', { numeric: true }))
    .map(({ name }) => name);
}

/** The name with the highest version in the range. Names that are no version are passed over. Throws SourceError. */
export function highestMatch(names: Iterable<string>, range: string): string | undefined {
  return sortVersions(names, parseRange(range))[0];
}
