import pMap from 'p-map';
import { LIMITS } from '../api/names.ts';
import type { Bundle } from '../api/types.ts';
import type { Connection } from '../clusters/clusters.ts';
import { collectManifests } from '../manifests/collect.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { SourcedManifest } from '../manifests/read.ts';
import { newSnapshot, partsOf, type RevisionSettings, type Snapshot } from '../revisions/snapshot.ts';
import { newParseBudget } from '../yaml/budget.ts';
import { DataObjectReader, manifestBytes } from './data-objects.ts';
import { HubObjectReader } from './hub-objects.ts';
import { PullReader, type Pulls } from './pulls.ts';
import { type SourceReads, sortReads } from './reads.ts';
import { type RevisionSpec, revisionSpec } from './revision-spec.ts';
import { readSource, type SourceContent, type Uploads } from './source-kinds.ts';

const SOURCES_AT_ONCE = 8;

export interface SourceSnapshot {
  readonly snapshot: Snapshot;
  /** The keys of Secrets and ConfigMaps that hold no manifests. They are no part of a revision. */
  readonly blankKeys: readonly string[];
}

/** The values in each Secret that was read, by its name. Undefined for one that does not exist. */
export type SecretValues = ReadonlyMap<string, Record<string, string> | undefined>;

/** `secrets` has those of the secret inputs, even if a source could not be read. */
export type SourceResult = SourceReads & { readonly secrets: SecretValues; readonly origins: Pulls['origins'] } & (
    | SourceSnapshot
    // With `isPending`, `error` names an origin that has yet to be pulled, which is no fault.
    | { readonly error: string; readonly isPending?: boolean }
  );

export interface SourceOptions {
  /** Manifests that are not on the hub yet, to go before the Bundle's own sources. */
  readonly extra?: readonly SourcedManifest[];
  /** Origins that the caller has fetched itself, in place of what pull has stored. */
  readonly pulls?: Pulls;
  readonly uploads?: Uploads;
}

function nonEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}

function valueOrThrow<T>(result: PromiseSettledResult<T>): T {
  if (result.status === 'rejected') throw result.reason;
  return result.value;
}

/**
 * Turns a Bundle's sources and inputs into a snapshot. Every one is read even after another has failed, so that neither
 * the reads in status nor the error that is reported depend on timing.
 */
export class SourceReader {
  readonly #hub: Connection;
  readonly #dataObjects: DataObjectReader;
  readonly #pulls: PullReader;

  constructor(hub: Connection) {
    this.#hub = hub;
    this.#dataObjects = new DataObjectReader(hub.client);
    this.#pulls = new PullReader(hub.client);
  }

  async read(bundle: Bundle, { extra = [], pulls: given, uploads }: SourceOptions = {}): Promise<SourceResult> {
    const spec = revisionSpec(bundle.spec);
    const log: SourceReads = { reads: [], needsRetry: false };
    const secrets = new Map<string, Record<string, string> | undefined>();
    const pulls = given ?? (await this.#pulls.read(bundle, log));
    const unpulled = pulls.error ?? pulls.pending;
    const [sources, inputs] = await Promise.allSettled([
      unpulled === undefined
        ? this.#readSources(bundle, spec, log, pulls, uploads)
        : Promise.reject(new SourceError(unpulled)),
      this.#readInputs(bundle, spec, log, secrets),
    ]);
    const read = { ...log, reads: sortReads(log.reads), secrets, origins: pulls.origins };
    if (pulls.pending && !pulls.error) return { ...read, error: pulls.pending, isPending: true };
    try {
      const { manifests, originals, blankKeys = [], trees, files } = valueOrThrow(sources);
      const settings: RevisionSettings = {
        ...valueOrThrow(inputs),
        overrides: nonEmpty(spec.overrides),
        policy: nonEmpty(spec.policy),
        dependsOn: nonEmpty(spec.dependsOn),
        healthChecks: nonEmpty(spec.healthChecks),
        namespace: spec.namespace,
        namespaceSelector: spec.namespaceSelector,
        originals: nonEmpty(originals),
        createNamespace: spec.createNamespace || undefined,
        trees: nonEmpty(trees),
      };
      const all = [...extra, ...manifests];
      const snapshot = newSnapshot(settings, all.length === 0 && settings.trees ? [] : partsOf(collectManifests(all)));
      return { ...read, snapshot: settings.trees ? { ...snapshot, files } : snapshot, blankKeys };
    } catch (error) {
      if (error instanceof SourceError) return { ...read, error: error.message };
      throw error;
    }
  }

  /** Reads Secrets that only an earlier revision has as inputs. */
  async readSecrets(
    { metadata: { namespace } }: Bundle,
    names: readonly string[],
    log: SourceReads,
  ): Promise<SecretValues> {
    const read = (name: string): Promise<Record<string, string> | undefined> =>
      this.#dataObjects.readValues({ kind: 'Secret', namespace, name }, log).catch((error: unknown) => {
        if (error instanceof SourceError) return undefined;
        throw error;
      });
    return new Map(
      await pMap(names, async (name) => [name, await read(name)] as const, { concurrency: SOURCES_AT_ONCE }),
    );
  }

  async #readSources(
    bundle: Bundle,
    { sources = [] }: RevisionSpec,
    log: SourceReads,
    pulls: Pulls,
    uploads: Uploads | undefined,
  ): Promise<SourceContent> {
    const shared = {
      namespace: bundle.metadata.namespace,
      bundle: bundle.metadata.name,
      log,
      pulls,
      uploads,
      budget: newParseBudget(),
      dataObjects: this.#dataObjects,
      hubObjects: new HubObjectReader(this.#hub, bundle, log),
    };
    let bytes = 0;
    const results = await pMap(
      sources,
      async (source, index): Promise<PromiseSettledResult<SourceContent>[]> => {
        if (bytes > LIMITS.manifestBytes) return [];
        const [result] = await Promise.allSettled([readSource(source, { ...shared, index })]);
        if (result.status === 'fulfilled') bytes += manifestBytes(result.value.manifests);
        return [result];
      },
      { concurrency: SOURCES_AT_ONCE },
    );
    if (bytes > LIMITS.manifestBytes)
      throw new SourceError('the sources hold more than the limit of 64 MiB of manifests');
    const contents = results.flat().map(valueOrThrow);
    return {
      manifests: contents.flatMap(({ manifests }) => manifests),
      trees: contents.flatMap(({ trees = [] }) => trees),
      files: new Map(contents.flatMap(({ files = [] }) => [...files])),
      blankKeys: contents.flatMap(({ blankKeys = [] }) => blankKeys),
      originals: Object.fromEntries(contents.flatMap(({ originals = {} }) => Object.entries(originals))),
    };
  }

  async #readInputs(
    { metadata: { namespace } }: Bundle,
    { inputs = [] }: RevisionSpec,
    log: SourceReads,
    secrets: Map<string, Record<string, string> | undefined>,
  ): Promise<Pick<RevisionSettings, 'inputs' | 'secretInputs'>> {
    const results = await Promise.allSettled(
      inputs.map(async ({ name, secretRef, configMapRef }) => {
        const kind = secretRef ? 'Secret' : 'ConfigMap';
        const ref = { kind, namespace, name: (secretRef ?? configMapRef)?.name ?? '' } as const;
        if (secretRef) secrets.set(secretRef.name, undefined);
        const values = await this.#dataObjects.readValues(ref, log);
        if (secretRef) secrets.set(secretRef.name, values);
        return [name, values] as const;
      }),
    );
    const secretInputs = inputs.filter(({ secretRef }) => secretRef).map(({ name }) => name);
    return { inputs: nonEmpty(Object.fromEntries(results.map(valueOrThrow))), secretInputs: nonEmpty(secretInputs) };
  }
}
