import { LIMITS } from '../api/names.ts';
import type { BundlePolicy, Dependency, HealthCheck, Override } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { keyOf, type ObjectRef, refOf } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selector.ts';
import { type Manifest, SourceError } from '../manifests/manifest.ts';
import type { PulledFiles } from '../origins/pulled.ts';
import { TOO_MANY_BYTES, TOO_MANY_OBJECTS } from '../yaml/budget.ts';
import type { TreeRendering, TreeSource } from './tree-sources.ts';

const MANIFESTS_PER_PART = 128;
const PART_BYTES = 512 * 1024;

/** Where a `hubObjects` manifest came from. */
export interface Original {
  readonly namespace?: string;
  readonly uid?: string;
  /** The templates that it refers to, which are created first. */
  readonly after?: readonly Omit<ObjectRef, 'namespace'>[];
  /** Why it cannot be copied. */
  readonly error?: string;
}

/** The keys and values of inputs, by the input's name. */
export type InputValues = Record<string, Record<string, string>>;

/** All that rendering reads besides the manifests and the cluster. */
export interface RevisionSettings {
  readonly inputs?: InputValues;
  readonly secretInputs?: string[];
  readonly overrides?: readonly Override[];
  readonly policy?: BundlePolicy;
  readonly dependsOn?: readonly Dependency[];
  readonly healthChecks?: readonly HealthCheck[];
  readonly namespace?: string;
  readonly namespaceSelector?: LabelSelector;
  /** By manifest digest. */
  readonly originals?: Readonly<Record<string, Original>>;
  readonly createNamespace?: true;
  /** The sources that are rendered for each cluster. */
  readonly trees?: readonly TreeSource[];
  /** Never stored: `withRenderings` sets it to the secret values that went into the renderings. */
  readonly renderedSecrets?: readonly string[];
}

export interface Part {
  readonly digest: string;
  readonly manifests: readonly Manifest[];
}

/** The content of a revision. */
export interface Snapshot {
  readonly digest: string;
  readonly settings: RevisionSettings;
  readonly parts: readonly Part[];
  /** Those of `parts`, and then those of `renderings`. */
  readonly manifests: readonly Manifest[];
  /** The files of `settings.trees` by digest, if the snapshot was read from the sources. */
  readonly files?: ReadonlyMap<string, PulledFiles>;
  /** What `settings.trees` give for one cluster. Until it is set, their objects are missing from `manifests`. */
  readonly renderings?: readonly TreeRendering[];
}

/** Parts are cut by name, not by position or content, so that an edit, an insertion or a removal changes one part. */
function endsPart({ object: { kind, metadata } }: Manifest): boolean {
  const hash = digest(`${kind}/${metadata.namespace}/${metadata.name}`);
  return Number.parseInt(hash.slice(0, 6), 16) % MANIFESTS_PER_PART === 0;
}

export function partOf(manifests: readonly Manifest[]): Part {
  return { digest: digest(manifests.map((manifest) => manifest.digest).join('')), manifests };
}

export function partsOf(manifests: readonly Manifest[]): Part[] {
  const parts: Part[] = [];
  let start = 0;
  let bytes = 0;
  manifests.forEach((manifest, index) => {
    bytes += manifest.json.length;
    if (bytes < PART_BYTES && !endsPart(manifest) && index < manifests.length - 1) return;
    parts.push(partOf(manifests.slice(start, index + 1)));
    start = index + 1;
    bytes = 0;
  });
  return parts;
}

/** One JSON object a line. */
export function partText(part: Part): string {
  return part.manifests.map((manifest) => manifest.json).join('\n');
}

export function newSnapshot(settings: RevisionSettings, parts: readonly Part[]): Snapshot {
  const manifests = parts.flatMap((part) => part.manifests);
  return { digest: digestOf([settings, parts.map((part) => part.digest)]), settings, parts, manifests };
}

/** The revision as one cluster is to have it. Its digest stays that of the revision. */
export function withRenderings(snapshot: Snapshot, renderings: readonly TreeRendering[]): Snapshot {
  return {
    ...snapshot,
    settings: { ...snapshot.settings, renderedSecrets: renderings.flatMap(({ secrets }) => secrets) },
    manifests: [...snapshot.manifests, ...renderings.flatMap(({ manifests }) => manifests)],
    renderings,
  };
}

/** Whether the snapshot lacks the objects of its charts and folders. To apply it would prune them. */
export function isUnrendered({ settings, renderings }: Snapshot): boolean {
  return settings.trees?.length !== renderings?.length;
}

/** Gives a test of whether an object is of a rendering that was given a secret, so that none of its values may be shown. */
export function madeWithSecrets(snapshots: readonly Snapshot[]): (ref: Pick<ObjectRef, 'kind' | 'name'>) => boolean {
  const renderings = snapshots.flatMap(({ renderings = [] }) => renderings.filter(({ readSecrets }) => readSecrets));
  const names = new Set(
    renderings.flatMap(({ manifests }) => manifests.map(({ object }) => `${object.kind}/${object.metadata.name}`)),
  );
  // An override may rename an object, and a hook with `generateName` gets a longer name.
  const plain = new Set(
    snapshots.flatMap(({ manifests }) =>
      (names.size > 0 ? manifests : []).map(({ object }) => `${object.kind}/${object.metadata.name}`),
    ),
  );
  return ({ kind, name }) => names.has(`${kind}/${name}`) || (names.size > 0 && !plain.has(`${kind}/${name}`));
}

/** Throws SourceError if the sources together are past a Bundle's limits, or give nothing. */
export function checkRendered(snapshot: Snapshot): Snapshot {
  const { manifests } = snapshot;
  if (manifests.length === 0) throw new SourceError('it gives no objects; to leave a cluster out, change the targets');
  if (manifests.length > LIMITS.objects) throw new SourceError(TOO_MANY_OBJECTS);
  if (manifests.reduce((bytes, { json }) => bytes + json.length, 0) > LIMITS.manifestBytes)
    throw new SourceError(TOO_MANY_BYTES);
  return snapshot;
}

/** Two snapshots with the same result name the same objects, so neither drops a manifest of the other. */
export function namesDigest({ settings, manifests }: Snapshot): string {
  const keys = manifests.map(({ object }) => keyOf(refOf(object)));
  return digestOf([settings.namespace, settings.namespaceSelector, keys]).slice(0, 16);
}

/** The values of the inputs that came from Secrets, and the secret values of the renderings. */
export function secretInputValues({
  inputs = {},
  secretInputs = [],
  renderedSecrets = [],
}: RevisionSettings): string[] {
  return [...secretInputs.flatMap((name) => Object.values(inputs[name] ?? {})), ...renderedSecrets];
}

/** The inputs that came from Secrets. */
export function secretInputsOf({ inputs = {}, secretInputs = [] }: RevisionSettings): InputValues {
  return Object.fromEntries(Object.entries(inputs).filter(([name]) => secretInputs.includes(name)));
}

/** The snapshot with other values for some of its inputs. */
export function withInputs({ settings, parts }: Snapshot, values: InputValues | undefined): Snapshot {
  return newSnapshot({ ...settings, inputs: { ...settings.inputs, ...values } }, parts);
}
