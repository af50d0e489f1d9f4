import { posix } from 'node:path';
import { digest, isRecord, toJson } from '../base/json.ts';
import { once } from '../base/once.ts';
import { pathInside } from '../base/paths.ts';
import { asUtf8 } from '../base/text.ts';
import { KUSTOMIZATION_NAMES } from '../manifests/file-names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { SOPS_DOTENV, SOPS_REFUSAL } from '../manifests/sops.ts';
import { toYamlJson } from '../programs/yaml-json.ts';
import type { Tree } from '../trees/tree.ts';
import { type FieldTable, KUSTOMIZATION, mapReferences, PLUGIN_FOLDER, PLUGINS, type Use } from './fields.ts';
import { graftPath, isHttp, parseRemote, type RemoteBase, rootOf } from './remote.ts';

export const COPY_PREFIX = '.kubeferry-';
const MAX_REFERENCE_LENGTH = 2000;
const MAX_DEPTH = 100;

/** A Tree, or the user's disk. */
export type Files = Pick<Tree, 'get'> & Partial<Pick<Tree, 'keys'>>;

export interface Walk {
  /** The files that a build reads, as they are. */
  readonly reached: Map<string, Buffer>;
  /**
   * What to give kustomize in their place. Kustomizations and plugins' settings are written anew from what was checked, so that kustomize
   * cannot read into its text a reference that the walk did not see.
   */
  readonly checked: Map<string, Buffer>;
  /** Resources that hold no object. kustomize skips them without a word. */
  readonly blank: Set<string>;
  /** Remote bases that have not been grafted, by `graftPath`. */
  readonly missing: Map<string, RemoteBase>;
  /** Why kustomize may not be run. */
  readonly problems: string[];
}

/** The file that has a reference, and the folder from which it is resolved. */
interface Place {
  readonly file: string;
  readonly folder: string;
  readonly depth: number;
  /** In a folder of plugin settings: the folder of the kustomization that uses them. */
  readonly pluginUser?: string;
  /** In a plugin's settings, whose references are checked and not replaced. */
  readonly isPlugin?: boolean;
}

export function kustomizationIn(files: Files, folder: string): string | undefined {
  return KUSTOMIZATION_NAMES.map((name) => posix.join(folder, name)).find((file) => files.get(file));
}

/** A URL may carry a password or a token. */
export function shownReference(reference: string): string {
  return JSON.stringify(
    reference
      .replace(/\/\/[^/]*@/, '//')
      .replace(/\?.*/s, '')
      .slice(0, 200),
  );
}

function isInline(text: string): boolean {
  return !isHttp(text) && /\n|^\s*\{/.test(text);
}

class Walker {
  readonly walk: Walk = { reached: new Map(), checked: new Map(), blank: new Set(), missing: new Map(), problems: [] };
  readonly #files: Files;
  readonly #visited = new Set<string>();
  readonly #graftedRoots = once(() => new Set(this.#files.keys?.().map(rootOf)));

  constructor(files: Files) {
    this.#files = files;
  }

  /** False if the folder has no kustomization. */
  folder(folder: string, depth: number, pluginUser?: string): boolean {
    const file = kustomizationIn(this.#files, folder);
    if (!file) return false;
    const visit = toJson([file, pluginUser]);
    if (this.#visited.has(visit)) return true;
    this.#visited.add(visit);
    const place = { file, folder, depth, pluginUser };
    const names = KUSTOMIZATION_NAMES.filter((name) => this.#read(posix.join(folder, name)));
    if (names.length > 1) this.#refuse(place, `its folder has both ${names.join(' and ')}; keep one`);
    const [settings] = this.#parse(this.#read(file) ?? '', file);
    if (depth > MAX_DEPTH) this.#refuse(place, `bases are nested more than ${MAX_DEPTH} deep`);
    else if (isRecord(settings)) {
      const checked = this.#settings(settings, pluginUser === undefined ? KUSTOMIZATION : PLUGIN_FOLDER, place);
      this.walk.checked.set(file, Buffer.from(toYamlJson(checked)));
    } else {
      this.walk.blank.add(file);
      this.#refuse(place, 'the kustomization is empty');
    }
    return true;
  }

  #refuse({ file }: Place, cause: string): void {
    this.walk.problems.push(`${file}: ${cause}`);
  }

  #read(path: string): Buffer | undefined {
    const bytes = this.#files.get(path);
    if (bytes) this.walk.reached.set(path, bytes);
    return bytes;
  }

  #parse(text: Buffer | string, origin: string): unknown[] {
    try {
      return parseYaml(text, origin);
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      this.walk.problems.push(error.message);
      return [{}];
    }
  }

  #settings(settings: Record<string, unknown>, table: FieldTable, place: Place): unknown {
    return mapReferences(settings, table, {
      reference: (text, use) => this.#reference(text, use, place),
      unknown: (field) => {
        const where = table === PLUGIN_FOLDER ? ' in a folder of generators or transformers' : '';
        const hint = /^helmChart/i.test(field) ? '; make the chart a source of its own' : '';
        this.#refuse(place, `the field ${JSON.stringify(field)} is not supported${where}${hint}`);
      },
    });
  }

  /** Checks the settings of generators or transformers, and writes them anew. */
  #plugins(text: Buffer | string, file: string, from: Place): string {
    const place = { file, folder: from.pluginUser ?? from.folder, depth: from.depth, isPlugin: true };
    const checked = this.#parse(text, file).map((settings) => {
      const kind = isRecord(settings) && settings.apiVersion === 'builtin' ? String(settings.kind) : '';
      const table = Object.hasOwn(PLUGINS, kind) ? PLUGINS[kind] : undefined;
      if (!table || !isRecord(settings) || toJson(settings.metadata).includes('/function"'))
        this.#refuse(place, "only kustomize's built-in generators and transformers can run, and none for Helm");
      else if (table !== 'plain') this.#settings(settings, table, place);
      return toYamlJson(settings);
    });
    return checked.map((document) => `---\n${document}\n`).join('');
  }

  /** kustomize takes inline settings that it cannot read for a path, so they are made to lead to nothing. */
  #inlinePlugins(text: string, place: Place): string {
    const checked = this.#plugins(text, place.file, place).replaceAll('/', '\\u002f');
    if (this.#exists(posix.join(place.folder, checked))) this.#refuse(place, 'a file is named like inline settings');
    return checked;
  }

  #exists(path: string): boolean {
    return Boolean(this.#files.get(path) ?? kustomizationIn(this.#files, path));
  }

  #reference(text: string, use: Use, place: Place): string {
    if (use === 'keyedFile') {
      const key = text.slice(0, text.indexOf('=') + 1);
      const path = text.slice(key.length);
      const found = this.#reference(path, 'data', place);
      return found === path ? text : (key || `${posix.basename(path)}=`) + found;
    }
    // An inline patch that kustomize takes for a path is a file, and kustomize reads none outside the folder.
    if (use === 'patch' && isInline(text)) return text;
    if (use === 'plugin' && isInline(text)) return this.#inlinePlugins(text, place);
    if (text.length > MAX_REFERENCE_LENGTH) {
      this.#refuse(place, `a reference is longer than ${MAX_REFERENCE_LENGTH} characters`);
      return '';
    }
    const path = this.#locate(text, use, place);
    if (path === undefined) return text;
    if (this.#files.get(path)) return this.#file(path, use, place);
    return this.#base(text, path, use, place);
  }

  #base(text: string, path: string, use: Use, place: Place): string {
    const pluginUser = use === 'plugin' ? (place.pluginUser ?? place.folder) : undefined;
    const mayBeFolder = use === 'resource' || use === 'plugin';
    if (!mayBeFolder || !this.folder(path, place.depth + 1, pluginUser))
      this.#refuse(
        place,
        `${shownReference(text)} is no file${mayBeFolder ? ', and no folder with a kustomization' : ''}`,
      );
    return `./${posix.relative(`/${place.folder}`, `/${path}`)}`;
  }

  /** The path in the tree that a reference leads to. */
  #locate(text: string, use: Use, place: Place): string | undefined {
    const local = isHttp(text) ? undefined : pathInside(place.folder, text, rootOf(place.folder));
    if (local !== undefined && this.#exists(local)) return local;
    const base = parseRemote(text, use === 'resource' || use === 'plugin');
    if (!base) {
      if (local === undefined) this.#refuse(place, `${shownReference(text)} leads outside the source's files`);
      return local;
    }
    return this.#locateRemote(base, place);
  }

  #locateRemote(base: RemoteBase, place: Place): string | undefined {
    const text = base.reference;
    const root = graftPath(base);
    const isGrafted = base.type === 'git' ? this.#graftedRoots().has(root) : this.#files.get(root);
    if (place.isPlugin) this.#refuse(place, `a generator or transformer may not name a URL: ${shownReference(text)}`);
    else if (!isGrafted) this.walk.missing.set(root, base);
    else {
      const path = base.type === 'git' ? pathInside(root, base.path, root) : root;
      if (path === undefined) this.#refuse(place, `${shownReference(text)} leads outside its repository`);
      return path;
    }
    return undefined;
  }

  /** Of a file in UTF-16, kustomize would read the first document and drop the others without a word. */
  #forKustomize(read: Buffer, path: string, use: Use, place: Place): Buffer {
    if (use === 'data') return read;
    if (use === 'plugin') return Buffer.from(this.#plugins(read, path, place));
    const bytes = asUtf8(read);
    if (use === 'env' && SOPS_DOTENV.test(bytes.toString())) this.#refuse({ ...place, file: path }, SOPS_REFUSAL);
    return bytes;
  }

  /**
   * kustomize reads no file outside a kustomization's folder, and Flux does. Such a file is copied into the folder, so
   * that kustomize's own check can stay on. A plugin's settings are always copied, as they were checked.
   */
  #file(path: string, use: Use, place: Place): string {
    const read = this.#read(path) ?? Buffer.alloc(0);
    const bytes = this.#forKustomize(read, path, use, place);
    if (use === 'resource' && isBlank(bytes, path)) this.walk.blank.add(path);
    const relative = posix.relative(`/${place.folder}`, `/${path}`);
    if (place.isPlugin || (use !== 'plugin' && !relative.startsWith('../'))) {
      if (bytes !== read) this.walk.checked.set(path, bytes);
      return relative.includes(':') ? `./${relative}` : relative;
    }
    const copy = `${COPY_PREFIX}${digest(use + path).slice(0, 12)}-${posix.basename(path).slice(-100)}`;
    if (this.#exists(posix.join(place.folder, copy))) this.#refuse(place, `the name ${copy} is reserved`);
    this.walk.checked.set(posix.join(place.folder, copy), bytes);
    return copy;
  }
}

function isBlank(bytes: Buffer, origin: string): boolean {
  if (bytes.includes('\nkind:')) return false;
  try {
    return parseYaml(bytes, origin).length === 0;
  } catch (error) {
    if (error instanceof SourceError) return false;
    throw error;
  }
}

/** Follows every reference from the kustomizations in `folders`, without running kustomize. */
export function walkKustomizations(files: Files, folders: readonly string[]): Walk {
  const walker = new Walker(files);
  for (const folder of folders) walker.folder(folder, 0);
  return walker.walk;
}
