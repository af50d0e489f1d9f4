import type { BundleSpec } from '../api/types.ts';
import { SourceError } from '../manifests/manifest.ts';
import { readInline, type SourcedManifest } from '../manifests/read.ts';
import { isOrigin } from '../origins/origin.ts';
import type { PulledFiles } from '../origins/pulled.ts';
import type { Original } from '../revisions/snapshot.ts';
import type { TreeSource } from '../revisions/tree-sources.ts';
import type { ParseBudget } from '../yaml/budget.ts';
import type { DataObjectReader, DataObjectRef } from './data-objects.ts';
import type { HubObjectReader } from './hub-objects.ts';
import type { Pulls } from './pulls.ts';
import type { SourceReads } from './reads.ts';

type Source = NonNullable<BundleSpec['sources']>[number];
type SourceKind = 'manifests' | 'hubObjects' | 'secretRef' | 'configMapRef';

export interface SourceContent {
  readonly manifests: readonly SourcedManifest[];
  /** The keys of a Secret or ConfigMap that hold no manifests. */
  readonly blankKeys?: readonly string[];
  /** For copies of objects on the hub: where each came from, by manifest digest. */
  readonly originals?: Readonly<Record<string, Original>>;
  /** What is rendered for each cluster, and its files by digest. */
  readonly trees?: readonly TreeSource[];
  readonly files?: ReadonlyMap<string, PulledFiles>;
}

/** The data of Secrets that a push has yet to create, by name. */
export type Uploads = ReadonlyMap<string, Readonly<Record<string, Buffer>>>;

/** What is needed to read one entry of `spec.sources`. All but `index` is shared by the Bundle's entries. */
export interface SourceContext {
  readonly index: number;
  readonly namespace?: string;
  readonly bundle: string;
  readonly uploads?: Uploads;
  readonly log: SourceReads;
  readonly budget: ParseBudget;
  readonly dataObjects: DataObjectReader;
  readonly hubObjects: HubObjectReader;
  /** Every origin of the Bundle has been pulled. */
  readonly pulls: Pulls;
}

type ReadSource<Value> = (value: Value, context: SourceContext) => Promise<SourceContent>;
type SourceValues = Required<Source>;

function fromDataObject(kind: DataObjectRef['kind']): ReadSource<{ readonly name: string }> {
  return ({ name }, { dataObjects, namespace, log, budget }) =>
    dataObjects.readManifests({ kind, namespace, name }, log, budget);
}

/** One reader for each kind of source. A kind that is added to the schema does not compile until it has a row. */
const READERS: { readonly [Kind in SourceKind & string]: ReadSource<NonNullable<SourceValues[Kind]>> } = {
  async manifests(objects, { index }) {
    const origin = `spec.sources[${index}].manifests`;
    const manifests = readInline(objects, origin);
    if (manifests.length === 0) throw new SourceError(`${origin} is empty`);
    return { manifests };
  },
  async hubObjects(selector, { hubObjects }) {
    const copies = await hubObjects.read(selector);
    return {
      manifests: copies.map(({ sourced }) => sourced),
      originals: Object.fromEntries(copies.map(({ sourced, original }) => [sourced.manifest.digest, original])),
    };
  },
  secretRef: fromDataObject('Secret'),
  configMapRef: fromDataObject('ConfigMap'),
};

function readAs<Kind extends SourceKind>(
  kind: Kind,
  value: NonNullable<SourceValues[Kind]>,
  context: SourceContext,
): Promise<SourceContent> {
  return READERS[kind](value, context);
}

/** Reads one entry of `spec.sources`. Throws SourceError for what the Bundle's author must mend. */
export async function readSource(source: Source, context: SourceContext): Promise<SourceContent> {
  if (source.archive || isOrigin(source)) return (await import('./tree-source.ts')).readTreeSource(source, context);
  for (const kind of Object.keys(READERS) as SourceKind[]) {
    const value = source[kind];
    if (value) return readAs(kind, value, context);
  }
  throw new SourceError(`spec.sources[${context.index}] is of a kind that this version of kubeferry does not know`);
}
