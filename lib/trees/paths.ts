import { SourceError } from '../manifests/manifest.ts';
import { TooLargeError } from './limits.ts';

const MAX_PATH_LENGTH = 1024;
const MAX_PATH_DEPTH = 64;

/** A path from someone's archive or repository, made fit for a message. */
export function quoted(path: string): string {
  return JSON.stringify(path.length > 200 ? `${path.slice(0, 200)}...` : path);
}

/** The names in a path, without `.` and empty ones. */
export function segmentsOf(path: string): string[] {
  const isShort = path.length <= MAX_PATH_LENGTH;
  const segments = isShort ? path.split('/').filter((segment) => segment !== '' && segment !== '.') : [];
  if (isShort && segments.length <= MAX_PATH_DEPTH) return segments;
  throw new TooLargeError(
    `the path ${quoted(path)} is past the limit of ${MAX_PATH_LENGTH} characters or ${MAX_PATH_DEPTH} levels`,
  );
}

/** The key in a Tree for the name of an entry: `./a//b/` is `a/b`, and `.` is `''`. Throws if it could lead outside. */
export function treePath(name: string): string {
  const segments = segmentsOf(name);
  if (name.startsWith('/')) throw new SourceError(`the path ${quoted(name)} is absolute`);
  if (segments.includes('..')) throw new SourceError(`the path ${quoted(name)} has ".." in it`);
  if (name.includes('\0')) throw new SourceError(`the path ${quoted(name)} has a NUL character in it`);
  return segments.join('/');
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

export function childOf(folder: string, name: string): string {
  return folder === '' ? name : `${folder}/${name}`;
}
