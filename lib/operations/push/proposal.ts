import { commandFor } from '../../api/commands.ts';
import { API_VERSION, type BundleKey, CONTROL_ANNOTATIONS, FINALIZER } from '../../api/names.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { shortId } from '../../drops/approvals.ts';
import type { LabelSelector } from '../../kube/selector.ts';
import { collectManifests } from '../../manifests/collect.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { readInline, type SourcedManifest } from '../../manifests/read.ts';
import { UsageError } from '../errors.ts';
import type { BundleFile } from './bundle-file.ts';
import { type ChartInput, isOnlyHelm, pushedChart } from './chart.ts';
import { TAKE_OVER_ANNOTATION, takeOverAnnotation, withoutTakeOver } from './take-over.ts';
import { isPushed, splitIntoSecrets, type Upload, uploadOfPart } from './uploads.ts';

/** Changes to a Bundle's spec. A field that is left out keeps its value. */
export interface SpecUpdate {
  /** Setting either `clusterNames` or `clusterSelector` replaces both. */
  readonly clusterNames?: readonly string[];
  readonly clusterSelector?: LabelSelector;
  readonly targetNamespace?: string;
  readonly createNamespace?: boolean;
  readonly recreate?: boolean;
  readonly takeOver?: boolean;
  /** Lets the new targets drop clusters that have the Bundle now. */
  readonly allowDeselect?: boolean;
  /** Lets content that was rolled back be delivered again. */
  readonly force?: boolean;
  /** Approves the prune of what this push drops, however much that is. */
  readonly allowPrune?: boolean;
}

/** The parsed input of a push. With neither `manifests` nor `chart`, those of the previous push stay. */
export interface PushInput {
  readonly manifests?: readonly Manifest[];
  /** The files that `manifests` were read from and that hold none. */
  readonly blankFiles?: readonly string[];
  readonly chart?: ChartInput;
  readonly file?: BundleFile;
}

export interface Proposal {
  /** The Bundle as it would be, with the uid and resourceVersion that were read. */
  readonly bundle: Bundle;
  /** The Secrets that hold the pushed manifests, chart and values. */
  readonly uploads: readonly Upload[];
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
  const { clusterNames, clusterSelector, targetNamespace, createNamespace } = update;
  const choice = {
    clusterNames: clusterNames && [...new Set(clusterNames)].sort(),
    clusterSelector,
  };
  return unlessEmpty({
    ...before,
    ...unlessEmpty(choice),
    ...(targetNamespace && { namespace: targetNamespace, namespaceSelector: undefined }),
    ...(createNamespace && { createNamespace }),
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

/** New manifests or a new chart replace all that the last push uploaded. `others` is how many more sources the spec has. */
function pushedSources(
  name: string,
  { manifests, chart, file }: PushInput,
  base: BundleSpec,
  last: BundleSpec,
  others: number,
): { readonly sources: NonNullable<BundleSpec['sources']>; readonly uploads: readonly Upload[] } {
  const earlier = last.sources?.filter((source) => isPushed(name, source)) ?? [];
  const settings = base.sources?.find(
    (source) => isOnlyHelm(source) || (source.archive && isPushed(name, source)),
  )?.helm;
  const lastChart = manifests && !chart ? undefined : earlier.find(({ archive }) => archive);
  const ofChart = pushedChart(name, chart, settings ?? (file && {}), lastChart);
  if (!ofChart && base.sources?.some(isOnlyHelm))
    throw new UsageError(
      'a source that has only helm is for a pushed chart: add --chart, or git, oci or chart to the source',
    );
  const parts = manifests
    ? splitIntoSecrets(manifests, others + (ofChart ? 1 : 0)).map((part) => uploadOfPart(name, part))
    : [];
  const plain =
    manifests || chart
      ? parts.map((part) => ({ secretRef: { name: part.name } }))
      : earlier.filter(({ secretRef }) => secretRef);
  return { sources: ofChart ? [...plain, ofChart.source] : plain, uploads: [...parts, ...(ofChart?.uploads ?? [])] };
}

/** Builds the Bundle that a push would write over `present`, and the Secrets that it would upload. Does no I/O. */
export function propose(key: BundleKey, update: SpecUpdate, input: PushInput, present: Bundle | undefined): Proposal {
  const { file } = input;
  const { bundle: name, namespace } = key;
  if (present?.metadata.deletionTimestamp)
    throw new Error(`${name} is being deleted; see ${commandFor('status', key)}`);
  const base = baseSpec(present && withoutTakeOver(present), file);
  const own = base.sources?.filter((source) => !isPushed(name, source) && !isOnlyHelm(source)) ?? [];
  const { sources: pushed, uploads } = pushedSources(name, input, base, present?.spec ?? base, own.length);
  const spec: BundleSpec = {
    ...base,
    sources: [...pushed, ...own],
    targets: updatedTargets(base.targets, update),
    policy: updatedPolicy(base.policy, update),
    revision: undefined,
  };
  if (!present) requireTargets(spec, key);
  if (spec.sources?.length === 0)
    throw new UsageError(`${name} would have no manifests: add -f, -k, --chart or spec.sources`);
  if (spec.targets?.createNamespace && !spec.targets.namespace)
    throw new UsageError('--create-namespace needs --target-namespace');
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
  return { bundle: { apiVersion: API_VERSION, kind: 'Bundle', metadata, spec }, uploads };
}
