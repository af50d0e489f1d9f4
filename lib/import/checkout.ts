// A repository's files, as far as an import needs them: the objects in them, and what a path builds to.
import { posix } from 'node:path';
import { isRecord, type JsonObject, toJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { kustomizationIn } from '../kustomize/walk.ts';
import { KUSTOMIZATION_NAMES, MANIFEST_FILE } from '../manifests/file-names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { needsDecrypting } from '../manifests/sops.ts';
import { contentsOf, reachedFiles } from '../renderer/contents.ts';
import type { Renderer } from '../renderer/renderer.ts';
import type { Tree } from '../trees/tree.ts';
import { NotConvertible, type Note } from './app.ts';
import { Markers } from './expressions.ts';

const REMOTE = /^([a-z]+:\/\/|git@|github\.com\/)/;
const HOLDS_APP = /^kind: (HelmRelease|Kustomization|Application(Set)?)\s*$/m;

export interface Filed {
  readonly object: KubeObject;
  readonly file: string;
}

/** Changes a kustomization's fields, as Flux and Argo CD do before they build it. */
export type KustomizationEdit = (fields: JsonObject) => JsonObject;

export function appended(fields: JsonObject, more: Readonly<Record<string, unknown>>): JsonObject {
  const entries = Object.entries(more).filter(([, value]) => value !== undefined);
  const join = (key: string, value: unknown): unknown =>
    Array.isArray(value) ? [fields[key] ?? [], value].flat() : value;
  return { ...fields, ...Object.fromEntries(entries.map(([key, value]) => [key, join(key, value)])) };
}

export function cleanPath(path = ''): string {
  return posix.join('.', path, '.').replace(/^\.$/, '');
}

export function isUnder(file: string, folder: string): boolean {
  return folder === '' || file === folder || file.startsWith(`${folder}/`);
}

function objectsIn(document: unknown): KubeObject[] {
  if (!isRecord(document)) return [];
  const { apiVersion, kind, metadata, items } = document;
  if (Array.isArray(items)) return items.flatMap(objectsIn);
  const isObject = typeof apiVersion === 'string' && typeof kind === 'string' && isRecord(metadata);
  return isObject && typeof metadata.name === 'string' ? [document as KubeObject] : [];
}

/** The same for the HTTPS and the SSH address of a repository. */
function repositoryOf(url: string): string {
  return url
    .toLowerCase()
    .replace(/^[a-z]+:\/\/|^[^@/]+@|(?<=\/\/)[^@/]+@|(\.git)?\/?$/g, '')
    .replace(':', '/');
}

interface CheckoutOptions {
  readonly url?: string;
  readonly scopes?: readonly string[];
  /** The symlinks that could not be followed, and are not among the files. */
  readonly brokenLinks?: readonly string[];
}

export class Checkout {
  readonly objects: Filed[] = [];
  readonly notes: Note[] = [];
  /** The repository's URL, if it is known. */
  readonly url: string | undefined;
  /** The files and folders that the user named. Apps are looked for in these alone. */
  readonly scopes: readonly string[];
  /** SOPS files are left encrypted but lose their metadata, and remote bases are left out, so that kustomize can run. */
  readonly tree: Tree;
  readonly #renderer: Renderer;
  readonly #brokenLinks: readonly string[];
  readonly #withRemoteBases = new Set<string>();

  constructor(files: Tree, renderer: Renderer, { url, scopes = [''], brokenLinks = [] }: CheckoutOptions = {}) {
    this.url = url;
    this.scopes = scopes;
    this.#renderer = renderer;
    this.#brokenLinks = brokenLinks;
    for (const object of brokenLinks)
      this.notes.push({ object, advice: 'this link leads to nothing that was read, so no app behind it is imported' });
    this.tree = new Map(files.entries().map(([file, bytes]) => [file, this.#read(file, bytes)]));
  }

  #parse(file: string, bytes: Buffer): unknown[] {
    try {
      return parseYaml(bytes, file);
    } catch (error) {
      if (!(error instanceof SourceError) || this.scopes.includes(file)) throw error;
      const advice = "passed over, since it is not valid YAML: if it is a chart's template, import from the cluster";
      if (this.isInScope(file) && HOLDS_APP.test(bytes.toString())) this.notes.push({ object: file, advice });
      return [];
    }
  }

  #read(file: string, bytes: Buffer): Buffer {
    const isKustomization = KUSTOMIZATION_NAMES.includes(posix.basename(file));
    if (!isKustomization && !MANIFEST_FILE.test(file) && !this.scopes.includes(file)) return bytes;
    const documents = this.#parse(file, bytes);
    for (const object of documents.flatMap(objectsIn)) this.objects.push({ object, file });
    const [first] = documents;
    if (isKustomization && isRecord(first) && Array.isArray(first.resources)) {
      const resources = first.resources.filter((resource) => !REMOTE.test(resource));
      if (resources.length === first.resources.length) return bytes;
      this.#withRemoteBases.add(file);
      return Buffer.from(toJson({ ...first, resources, buildMetadata: first.buildMetadata ?? [] }));
    }
    if (!documents.some((document) => isRecord(document) && needsDecrypting(document))) return bytes;
    const clear = documents.filter(isRecord).filter(({ kind }) => !String(kind).startsWith('ENC['));
    return Buffer.from(clear.map(({ sops: _, ...fields }) => toJson(fields)).join('\n---\n'));
  }

  isInScope(file: string): boolean {
    return this.scopes.some((scope) => isUnder(file, scope));
  }

  has(path: string): boolean {
    return this.tree.keys().some((file) => isUnder(file, path));
  }

  /** Whether a source's path is in these files. Where the URL of either is not known, it is enough that the path exists. */
  holds(url: string | undefined, path: string): boolean {
    return this.has(path) && (this.isOf(url) ?? path !== '');
  }

  /** Undefined if either URL is not known. */
  isOf(url: string | undefined): boolean | undefined {
    return url && this.url && !Markers.areIn(url) ? repositoryOf(url) === repositoryOf(this.url) : undefined;
  }

  /** The files that a path is built from, or none if it cannot be built. */
  reached(path: string): string[] {
    try {
      return [...reachedFiles(this.tree, path).keys()];
    } catch (error) {
      if (error instanceof SourceError) return [];
      throw error;
    }
  }

  hasRemoteBases(path: string): boolean {
    return this.#withRemoteBases.size > 0 && this.reached(path).some((file) => this.#withRemoteBases.has(file));
  }

  #edited(path: string, edit: KustomizationEdit): Tree {
    const contents = contentsOf(this.tree, path);
    const listed = contents.type === 'manifests' ? [...contents.files, ...contents.kustomizations] : [];
    const file = kustomizationIn(this.tree, path) ?? posix.join(path, 'kustomization.yaml');
    const [fields] = parseYaml(this.tree.get(file) ?? '', file);
    const resources = listed.map((entry) => posix.relative(`/${path}`, `/${entry}`));
    return new Map(this.tree).set(file, Buffer.from(toJson(edit(isRecord(fields) ? fields : { resources }))));
  }

  /** The objects that a path gives. Throws NotConvertible. */
  async build(path: string, edit?: KustomizationEdit): Promise<KubeObject[]> {
    try {
      const link = kustomizationIn(this.tree, path) ? undefined : this.#brokenLinks.find((one) => isUnder(one, path));
      if (link) throw new SourceError(`the link ${link} cannot be followed`);
      const result = await this.#renderer.render({ tree: edit ? this.#edited(path, edit) : this.tree, path });
      if (result.state === 'rendered') return result.manifests.map(({ manifest }) => manifest.object);
      if (result.state === 'failed' && result.cause === 'Unavailable') throw new Error(result.message);
      throw new SourceError(result.state === 'failed' ? result.message : 'it is a chart');
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      throw new NotConvertible(undefined, `${path || '.'} does not build: ${error.message}`);
    }
  }

  /** What the user named, as a kustomization builds it if it is one. */
  async named(): Promise<Filed[]> {
    const found: Filed[] = [];
    for (const scope of this.scopes) {
      const file = kustomizationIn(this.tree, scope);
      const built = file ? await this.build(scope).catch((error) => this.#readAsWritten(scope, error)) : undefined;
      found.push(
        ...(file && built
          ? built.map((object) => ({ object, file }))
          : this.objects.filter((one) => isUnder(one.file, scope))),
      );
    }
    return found;
  }

  #readAsWritten(scope: string, error: unknown): undefined {
    if (!(error instanceof NotConvertible)) throw error;
    this.notes.push({ object: scope || '.', advice: `its files are read as they are written, since ${error.message}` });
  }
}
