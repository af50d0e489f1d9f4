import pMap from 'p-map';
import { LIMITS, SOURCE_PREFIX } from '../api/names.ts';
import type { Bundle, BundleSpec } from '../api/types.ts';
import { newCache } from '../base/cache.ts';
import type { Connection } from '../clusters/clusters.ts';
import type { KubeObject } from '../kube/objects.ts';
import { CONFIG_MAPS, type Location, SECRETS } from '../kube/paths.ts';
import { dataOf } from '../kube/secrets.ts';
import { collect } from '../manifests/collect.ts';
import { SourceError } from '../manifests/manifest.ts';
import { readInline, type SourcedManifest } from '../manifests/read.ts';
import { newSnapshot, type Original, partsOf, type Settings, type Snapshot } from '../revisions/snapshot.ts';
import { newParseBudget, type ParseBudget } from '../yaml/budget.ts';
import { HubObjectReader, type SourceReads } from './hub-objects.ts';
import { type ReadTarget, readOf } from './reads.ts';
import { readSourceData } from './source-data.ts';

const AT_ONCE = 8;

type Source = NonNullable<BundleSpec['sources']>[number];
type DataRef = Pick<Source, 'secretRef' | 'configMapRef'>;

export type Reading = SourceReads & ({ readonly snapshot: Snapshot } | { readonly error: string });

export interface ReadOptions {
  /** A source is known to have changed, so ask about each one, and skip asking for metadata first. */
  readonly expectChange?: boolean;
  /** Manifests that are not on the hub yet, to go before the Bundle's own sources. */
  readonly extra?: readonly SourcedManifest[];
}

interface Parsed {
  readonly version: string;
  /** `push` named it for its content, so it can vanish but never change. */
  readonly isPushed: boolean;
  readonly located: readonly SourcedManifest[];
}

function sizeOf(located: readonly SourcedManifest[]): number {
  return located.reduce((bytes, { manifest }) => bytes + manifest.json.length, 0);
}

function locate(bundle: Bundle, ref: DataRef): { readonly at: Location & ReadTarget; readonly origin: string } {
  const { namespace } = bundle.metadata;
  const name = (ref.secretRef ?? ref.configMapRef)?.name ?? '';
  const origin = `${ref.secretRef ? 'Secret' : 'ConfigMap'} ${namespace}/${name}`;
  return { at: { ...(ref.secretRef ? SECRETS : CONFIG_MAPS), namespace, name }, origin };
}

function nonEmpty<T extends object>(value: T | undefined): T | undefined {
  return value && Object.keys(value).length > 0 ? value : undefined;
}

/** Turns a Bundle's sources and inputs into a snapshot. What has not changed is neither fetched nor parsed again. */
export class SourceReader {
  readonly #hub: Connection;
  readonly #parsed = newCache<Parsed>(
    LIMITS.manifestBytes * 1.25,
    ({ located }) => sizeOf(located) + 256 * (located.length + 1),
  );

  constructor(hub: Connection) {
    this.#hub = hub;
  }

  async read(bundle: Bundle, options: ReadOptions = {}): Promise<Reading> {
    const trail: SourceReads = { reads: [], needsRetry: false };
    const [manifests, inputs] = await Promise.allSettled([
      this.#sources(bundle, trail, options),
      this.#inputs(bundle, trail),
    ]);
    trail.reads.sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b), 'en'));
    try {
      if (manifests.status === 'rejected') throw manifests.reason;
      if (inputs.status === 'rejected') throw inputs.reason;
      const { overrides, policy, dependsOn, healthChecks, targets } = bundle.spec;
      const settings: Settings = {
        ...inputs.value,
        overrides: nonEmpty(overrides),
        policy: nonEmpty(policy),
        dependsOn: nonEmpty(dependsOn),
        healthChecks: nonEmpty(healthChecks),
        namespace: targets?.namespace,
        namespaceSelector: targets?.namespaceSelector,
        originals: nonEmpty(manifests.value.originals),
      };
      const located = [...(options.extra ?? []), ...manifests.value.located];
      return { ...trail, snapshot: newSnapshot(settings, partsOf(collect(located))) };
    } catch (error) {
      if (error instanceof SourceError) return { ...trail, error: error.message };
      throw error;
    }
  }

  async #sources(
    bundle: Bundle,
    trail: SourceReads,
    { expectChange = false }: ReadOptions,
  ): Promise<{ located: SourcedManifest[]; originals: Record<string, Original> }> {
    const hubObjects = new HubObjectReader(this.#hub, bundle, trail);
    const originals: Record<string, Original> = {};
    const allowance = newParseBudget();
    const readOne = async (source: Source, index: number): Promise<readonly SourcedManifest[]> => {
      if (source.manifests) return this.#inline(bundle, source.manifests, index);
      if (!source.hubObjects) return this.#stored(bundle, source, trail, expectChange, allowance);
      const copies = await hubObjects.read(source.hubObjects);
      for (const { located, original } of copies) originals[located.manifest.digest] = original;
      return copies.map(({ located }) => located);
    };
    let bytes = 0;
    // Every source is read even after one fails, so that the trail and the error do not depend on timing.
    const results = await pMap(
      bundle.spec.sources ?? [],
      async (source, index): Promise<readonly SourcedManifest[] | { error: unknown }> => {
        if (bytes > LIMITS.manifestBytes) return [];
        const located = await readOne(source, index).catch((error: unknown) => ({ error }));
        if (!('error' in located)) bytes += sizeOf(located);
        return located;
      },
      { concurrency: AT_ONCE },
    );
    if (bytes > LIMITS.manifestBytes)
      throw new SourceError('the sources hold more than the limit of 64 MiB of manifests');
    const located = results.flatMap((result) => {
      if ('error' in result) throw result.error;
      return result;
    });
    return { located, originals };
  }

  #inline({ metadata }: Bundle, objects: readonly unknown[], index: number): readonly SourcedManifest[] {
    const id = `${metadata.uid}/${index}`;
    const version = String(metadata.generation);
    const cached = this.#parsed.get(id);
    if (cached?.version === version) return cached.located;
    const origin = `spec.sources[${index}].manifests`;
    const located = readInline(objects, origin);
    if (located.length === 0) throw new SourceError(`${origin} is empty`);
    if (metadata.generation) this.#parsed.set(id, { version, isPushed: false, located });
    return located;
  }

  async #stored(
    bundle: Bundle,
    ref: DataRef,
    trail: SourceReads,
    expectChange: boolean,
    allowance: ParseBudget,
  ): Promise<readonly SourcedManifest[]> {
    const { at, origin } = locate(bundle, ref);
    const cached = this.#parsed.get(origin);
    if (cached && (await this.#stillHolds(at, cached, expectChange))) {
      trail.reads.push({ ...at, version: cached.version });
      return cached.located;
    }
    this.#parsed.delete(origin);
    const object = await this.#fetch(at, origin, trail);
    const located = readSourceData(dataOf(object), origin, allowance);
    const isPushed = object.immutable === true && at.name.startsWith(SOURCE_PREFIX);
    this.#parsed.set(origin, { version: readOf(at, [object]).version, isPushed, located });
    return located;
  }

  async #stillHolds(at: Location, cached: Parsed, expectChange: boolean): Promise<boolean> {
    if (cached.isPushed && !expectChange) return true;
    if (!cached.isPushed && expectChange) return false;
    const object = await this.#hub.client.get(at, { metadataOnly: true });
    return object !== undefined && readOf(at, [object]).version === cached.version;
  }

  async #inputs(bundle: Bundle, trail: SourceReads): Promise<Pick<Settings, 'inputs' | 'secretInputs'>> {
    const inputs = bundle.spec.inputs ?? [];
    const results = await Promise.allSettled(
      inputs.map(async (input): Promise<[string, Record<string, string>]> => {
        const { at, origin } = locate(bundle, input);
        const data = dataOf(await this.#fetch(at, origin, trail));
        return [input.name, Object.fromEntries(data.entries().map(([key, bytes]) => [key, bytes.toString()]))];
      }),
    );
    const values = results.map((result) => {
      if (result.status === 'rejected') throw result.reason;
      return result.value;
    });
    const secretInputs = inputs.filter(({ secretRef }) => secretRef).map(({ name }) => name);
    return { inputs: nonEmpty(Object.fromEntries(values)), secretInputs: nonEmpty(secretInputs) };
  }

  async #fetch(at: Location, origin: string, trail: SourceReads): Promise<KubeObject> {
    const object = await this.#hub.client.get(at);
    trail.reads.push(readOf(at, object ? [object] : []));
    if (!object) throw new SourceError(`${origin} does not exist`);
    return object;
  }
}
