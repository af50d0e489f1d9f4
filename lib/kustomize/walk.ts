import { posix } from 'node:path';
import { digest, isRecord, toJson } from '../base/json.ts';
import { once } from '../base/once.ts';
import { pathInside } from '../base/paths.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { toYamlJson } from '../programs/yaml-json.ts';
import type { Tree } from '../trees/tree.ts';
import { type FieldTable, KUSTOMIZATION, mapReferences, PLUGIN_FOLDER, PLUGINS, type Use } from './fields.ts';
import { graftPath, isHttp, parseRemote, type RemoteBase, rootOf } from './remote.ts';

export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const MAX_DEPTH = 100;

/** A Tree, or the user's disk. */
export type Files = Pick<Tree, 'get'> & Partial<Pick<Tree, 'keys'>>;

export interface Walk {
  /** The files that a build reads, as they are. */
  readonly reached: Map<string, Buffer>;
  /**
   * What to give kustomize in their place. Each kustomization is written anew from what was checked, so that kustomize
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
  /** In a plugin's settings, which kustomize gets as they are. */
  readonly isVerbatim?: boolean;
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

  #plugins(text: Buffer | string, file: string, from: Place): void {
    const place = { file, folder: from.pluginUser ?? from.folder, depth: from.depth, isVerbatim: true };
    for (const settings of this.#parse(text, file)) {
      const kind = isRecord(settings) && settings.apiVersion === 'builtin' ? String(settings.kind) : '';
      const table = Object.hasOwn(PLUGINS, kind) ? PLUGINS[kind] : undefined;
      if (!table || !isRecord(settings) || toJson(settings.metadata).includes('/function"'))
        this.#refuse(place, "only kustomize's built-in generators and transformers can run, and none for Helm");
      else if (table !== 'plain') this.#settings(settings, table, place);
    }
  }

  #reference(text: string, use: Use, place: Place): string {
    if (use === 'keyedFile') {
      const key = text.slice(0, text.indexOf('=') + 1);
      const path = text.slice(key.length);
      const found = this.#reference(path, 'file', place);
      return found === path ? text : (key || `${posix.basename(path)}=`) + found;
    }
    if ((use === 'patch' || use === 'plugin') && isInline(text) && this.#isNoPath(text, place)) {
      if (use === 'plugin') this.#plugins(text, place.file, place);
      return text;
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

  /** kustomize takes text that is not valid YAML for a path, so inline text must lead to no file, inside or outside. */
  #isNoPath(text: string, { folder }: Place): boolean {
    const path = pathInside(folder, text);
    if (path === undefined) return this.#parse(text, 'an inline patch').every(isRecord);
    return !this.#files.get(path) && !kustomizationIn(this.#files, path);
  }

  /** The path in the tree that a reference leads to. */
  #locate(text: string, use: Use, place: Place): string | undefined {
    const local = isHttp(text) ? undefined : pathInside(place.folder, text, rootOf(place.folder));
    if (local !== undefined && (this.#files.get(local) || kustomizationIn(this.#files, local))) return local;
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
    if (place.isVerbatim) this.#refuse(place, `a generator or transformer may not name a URL: ${shownReference(text)}`);
    else if (!isGrafted) this.walk.missing.set(root, base);
    else {
      const path = base.type === 'git' ? pathInside(root, base.path, root) : root;
      if (path === undefined) this.#refuse(place, `${shownReference(text)} leads outside its repository`);
      return path;
    }
    return undefined;
  }

  /**
   * kustomize reads no file outside a kustomization's folder, and Flux does. Such a file is copied into the folder, so
   * that kustomize's own check can stay on.
   */
  #file(path: string, use: Use, place: Place): string {
    const bytes = this.#read(path) ?? Buffer.alloc(0);
    if (use === 'plugin') this.#plugins(bytes, path, place);
    if (use === 'resource' && isBlank(bytes, path)) this.walk.blank.add(path);
    const relative = posix.relative(`/${place.folder}`, `/${path}`);
    if (!relative.startsWith('../') || place.isVerbatim) return relative.includes(':') ? `./${relative}` : relative;
    const copy = `.kubeferry-${digest(path).slice(0, 12)}-${posix.basename(path)}`;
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
