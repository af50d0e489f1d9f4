import { pathInside } from '../base/paths.ts';
import { SourceError } from '../manifests/manifest.ts';
import { splitTemplate } from '../manifests/template-text.ts';

/** Stands for the templates while a path is normalised. No file of a Tree has it in its name. */
const ANY = '\u0001';
/** A path that names one of these means its folder. */
const FOLDER_FILE = /(^|\/)(kustomization\.ya?ml|Kustomization|Chart\.yaml)$/;

/** The files that an origin's `path` can name, on whichever cluster. */
export interface Scope {
  /** The file or folder, if the path has no template. */
  readonly path?: string;
  /** Whether a file or folder is at, or under, a value that the path can take. */
  includes(path: string): boolean;
}

export function isWithin(path: string, folder: string): boolean {
  return folder === '' || `${path}/`.startsWith(`${folder}/`);
}

/** A path as a key of a Tree. Throws SourceError if it leads outside. */
export function normalPath(path: string, shownAs = path): string {
  const normal = pathInside('', path.replace(/^\/+/, ''));
  if (normal === undefined) throw new SourceError(`the path ${JSON.stringify(shownAs)} leads outside the source`);
  return normal.replace(FOLDER_FILE, '');
}

/** All from the first template to the last is taken to match any text. Throws SourceError. */
export function scopeOf(template: string): Scope {
  const text = splitTemplate(template).map((segment) => ('text' in segment ? segment.text : ANY));
  const [prefix = '', ...rest] = normalPath(text.join(''), template).split(ANY);
  if (rest.length === 0) return { path: prefix, includes: (path) => isWithin(path, prefix) };
  const suffix = `${rest.at(-1)}/`;
  return { includes: (path) => `${path}/`.startsWith(prefix) && `${path}/`.includes(suffix, prefix.length - 1) };
}
