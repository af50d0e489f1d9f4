import { commandFor } from '../../api/commands.ts';
import { API_VERSION, type BundleKey, CONTROL_ANNOTATIONS, FINALIZER } from '../../api/names.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { shortId } from '../../drops/approvals.ts';
import type { LabelSelector } from '../../kube/selector.ts';
import { collectManifests } from '../../manifests/collect.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { readInline, type SourcedManifest } from '../../manifests/read.ts';
import type { Part } from '../../revisions/snapshot.ts';
import { UsageError } from '../errors.ts';
import type { BundleFile } from './bundle-file.ts';
import { TAKE_OVER_ANNOTATION, takeOverAnnotation, withoutTakeOver } from './take-over.ts';
import { isPushed, splitIntoSecrets, uploadName } from './uploads.ts';

/** Changes to a Bundle's spec. A field that is left out keeps its value. */
export interface SpecUpdate {
  /** Setting either `clusterNames` or `clusterSelector` replaces both. */
  readonly clusterNames?: readonly string[];
  readonly clusterSelector?: LabelSelector;
  readonly targetNamespace?: string;
  readonly recreate?: boolean;
  readonly takeOver?: boolean;
  /** Lets the new targets drop clusters that have the Bundle now. */
  readonly allowDeselect?: boolean;
  /** Lets content that was rolled back be delivered again. */
  readonly force?: boolean;
  /** Approves the prune of what this push drops, however much that is. */
  readonly allowPrune?: boolean;
}

/** The parsed input of a push. Without `manifests`, the manifests of the previous push stay. */
export interface PushInput {
  readonly manifests?: readonly Manifest[];
  /** The files that `manifests` were read from and that hold none. */
  readonly blankFiles?: readonly string[];
  readonly file?: BundleFile;
}

export interface Proposal {
  /** The Bundle as it would be, with the uid and resourceVersion that were read. */
  readonly bundle: Bundle;
  /** The pushed manifests, split into one part for each source Secret. */
  readonly parts: readonly Part[];
}

/** Gives pushed manifests an origin, for error messages. */
export function withOrigins(manifests: readonly Manifest[] = []): SourcedManifest[] {
  return manifests.map((manifest, index) => ({ manifest, origin: 'the pushed manifests', line: index + 1 }));
}

/** Throws SourceError if the Bundle file's inline manifests are invalid, alone or together with the pushed ones. */
export function validateInput({ file, manifests }: PushInput): void {
  const inline = (file?.spec.sources ?? []).flatMap((source, index) =>
    readInline(source.manifests ?? [], `${file?.origin}: spec.sources[${index}].manifests`),
  );
  if (inline.length > 0) collectManifests([...withOrigins(manifests), ...inline]);
}

function unlessEmpty<T extends object>(value: T): T | undefined {
  return Object.values(value).some((field) => field !== undefined) ? value : undefined;
}

/**
 * `clusterNames` and `clusterSelector` are replaced together. If the old selector were kept, a push that names one
 * cluster would also go to every cluster that the selector matches.
 */
function updatedTargets(before: BundleSpec['targets'], update: SpecUpdate): BundleSpec['targets'] {
  const { clusterNames, clusterSelector, targetNamespace } = update;
  const choice = {
    clusterNames: clusterNames && [...new Set(clusterNames)].sort(),
    clusterSelector,
  };
  return unlessEmpty({
    ...before,
    ...unlessEmpty(choice),
    ...(targetNamespace && { namespace: targetNamespace, namespaceSelector: undefined }),
  });
}

function updatedPolicy(before: BundleSpec['policy'], { recreate, takeOver }: SpecUpdate): BundleSpec['policy'] {
  const policy = { ...before };
  if (recreate !== undefined) policy.recreate = recreate ? 'IfImmutable' : undefined;
  if (takeOver !== undefined) policy.takeOver = takeOver ? 'Always' : undefined;
  return unlessEmpty(policy);
}

/** A Bundle file replaces the spec, except for the suspensions, approvals, promotions and rollbacks that operators have set since. */
function baseSpec(present: BundleSpec = {}, file: BundleFile | undefined): BundleSpec {
  const { suspend, suspendedClusters, approvals, promotions, rollbacks, pruneApprovals, suspensions } = present;
  return file
    ? { suspend, suspendedClusters, approvals, pruneApprovals, ...file.spec, promotions, rollbacks, suspensions }
    : present;
}

/** The ids of the files that were blank at the Bundle's last push. */
export function blankFileIds({ metadata }: Bundle): string[] {
  return metadata.annotations?.[CONTROL_ANNOTATIONS.blankFiles]?.split(',') ?? [];
}

/** Records the blank files, so that the next push can tell a file that has become blank from one that always is. */
function blankFilesAnnotation(
  { manifests, blankFiles = [] }: PushInput,
  present: Bundle | undefined,
): Record<string, string> {
  const ids = manifests ? blankFiles.map(shortId).sort() : present && blankFileIds(present);
  return ids?.length ? { [CONTROL_ANNOTATIONS.blankFiles]: ids.join(',') } : {};
}

function requireTargets({ targets }: BundleSpec, key: BundleKey): void {
  if (targets?.clusterSelector || targets?.clusterNames?.length) return;
  throw new UsageError(
    `${key.bundle} is new: say where it goes, with --cluster, -l, --all-clusters or targets in --bundle`,
  );
}

/** Builds the Bundle that a push would write over `present`, and the parts that it would upload. Does no I/O. */
export function propose(key: BundleKey, update: SpecUpdate, input: PushInput, present: Bundle | undefined): Proposal {
  const { manifests, file } = input;
  const { bundle: name, namespace } = key;
  if (present?.metadata.deletionTimestamp)
    throw new Error(`${name} is being deleted; see ${commandFor('status', key)}`);
  const base = baseSpec(present && withoutTakeOver(present), file);
  const own = base.sources?.filter((source) => !isPushed(name, source)) ?? [];
  const parts = manifests ? splitIntoSecrets(manifests, own.length) : [];
  const pushed = manifests
    ? parts.map((part) => ({ secretRef: { name: uploadName(name, part) } }))
    : ((present?.spec ?? base).sources?.filter((source) => isPushed(name, source)) ?? []);
  const spec: BundleSpec = {
    ...base,
    sources: [...pushed, ...own],
    targets: updatedTargets(base.targets, update),
    policy: updatedPolicy(base.policy, update),
    revision: undefined,
  };
  if (!present) requireTargets(spec, key);
  if (spec.sources?.length === 0) throw new UsageError(`${name} would have no manifests: add -f, -k or spec.sources`);
  const {
    [CONTROL_ANNOTATIONS.blankFiles]: _,
    [TAKE_OVER_ANNOTATION]: __,
    ...annotations
  } = {
    ...present?.metadata.annotations,
    ...file?.annotations,
  };
  const metadata = {
    ...present?.metadata,
    name,
    namespace,
    labels: unlessEmpty({ ...present?.metadata.labels, ...file?.labels }),
    annotations: unlessEmpty({
      ...annotations,
      ...blankFilesAnnotation(input, present),
      ...takeOverAnnotation(base, update.takeOver),
    }),
    finalizers: [...new Set([...(present?.metadata.finalizers ?? []), FINALIZER])],
    managedFields: undefined,
  };
  return { bundle: { apiVersion: API_VERSION, kind: 'Bundle', metadata, spec }, parts };
}
