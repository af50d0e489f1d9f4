import { posix } from 'node:path';
import { globMatcher } from '../base/glob.ts';
import { decodeText } from '../base/text.ts';
import { SourceError } from '../manifests/manifest.ts';

const MAX_BYTES = 16 * 1024;
/** Bounds the product of patterns and files, each of which is within its own limit. */
const MAX_STEPS = 5_000_000;

/** Whether Helm leaves a file out of a chart folder with this `.helmignore`. */
export function helmIgnore(file: Buffer | undefined): (path: string, isFolder?: boolean) => boolean {
  const text = file ? decodeText(file) : '';
  if (text.length > MAX_BYTES) throw new SourceError(`.helmignore is larger than ${MAX_BYTES / 1024} KiB, its limit`);
  let stepsLeft = MAX_STEPS;
  const spend = (steps: number): void => {
    stepsLeft -= steps;
    if (stepsLeft < 0) throw new SourceError('.helmignore has too many patterns for this many files');
  };
  const lines = [...text.split('\n'), 'templates/.?*'].map((line) => line.trim());
  const rules = lines
    .filter((line) => line !== '' && !line.startsWith('#'))
    .map((line) => {
      if (line.includes('**')) throw new SourceError('.helmignore: Helm does not support **');
      const pattern = line.replace(/^!/, '').replace(/\/$/, '');
      const matchedPrefixes = globMatcher(pattern.replace(/^\//, ''), '/', spend);
      return (path: string, isFolder: boolean): boolean => {
        const name = pattern.includes('/') ? path : posix.basename(path);
        const fits = (isFolder || !line.endsWith('/')) && matchedPrefixes(name).at(-1) === name.length;
        // Unlike git's, Helm's `!` leaves out everything that does not match.
        return fits !== line.startsWith('!');
      };
    });
  const folders = new Map<string, boolean>();
  const isIgnored = (path: string, isFolder: boolean): boolean => {
    const parent = posix.dirname(path);
    if (parent !== '.' && folders.getOrInsertComputed(parent, () => isIgnored(parent, true))) return true;
    return rules.some((rule) => rule(path, isFolder));
  };
  return (path, isFolder = false) => isIgnored(path, isFolder);
}
