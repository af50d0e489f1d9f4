import type { BundlePolicy, Dependency, HealthCheck, Override } from '../api/types.ts';
import { digest, digestOf } from '../base/json.ts';
import { keyOf, type ObjectRef, refOf } from '../kube/objects.ts';
import type { LabelSelector } from '../kube/selector.ts';
import type { Manifest } from '../manifests/manifest.ts';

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
  readonly manifests: readonly Manifest[];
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

/** Two snapshots with the same result name the same objects, so neither drops a manifest of the other. */
export function namesDigest({ settings, manifests }: Snapshot): string {
  const keys = manifests.map(({ object }) => keyOf(refOf(object)));
  return digestOf([settings.namespace, settings.namespaceSelector, keys]).slice(0, 16);
}

/** The values of the inputs that came from Secrets. */
export function secretInputValues({ inputs = {}, secretInputs = [] }: RevisionSettings): string[] {
  return secretInputs.flatMap((name) => Object.values(inputs[name] ?? {}));
}

/** The inputs that came from Secrets. */
export function secretInputsOf({ inputs = {}, secretInputs = [] }: RevisionSettings): InputValues {
  return Object.fromEntries(Object.entries(inputs).filter(([name]) => secretInputs.includes(name)));
}

/** The snapshot with other values for some of its inputs. */
export function withInputs({ settings, parts }: Snapshot, values: InputValues | undefined): Snapshot {
  return newSnapshot({ ...settings, inputs: { ...settings.inputs, ...values } }, parts);
}
