import { readManifestFiles } from '../../../cli/input/manifest-files.ts';
import { API_VERSION, type BundleKey, FINALIZER } from '../../api/names.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import type { LabelSelector } from '../../kube/selector.ts';
import { collect } from '../../manifests/collect.ts';
import type { Manifest } from '../../manifests/manifest.ts';
import { readInline, type SourcedManifest } from '../../manifests/read.ts';
import type { Part } from '../../revisions/snapshot.ts';
import { type BundleOptions, commandFor, keyFor } from '../bundles.ts';
import { UsageError } from '../errors.ts';
import type { BundleFile } from './bundle-file.ts';
import { isPushed, splitIntoSecrets, uploadName } from './uploads.ts';

/** The flags that `push` and `diff` share. */
export interface ProposalOptions extends BundleOptions {
  readonly filename?: string[];
  readonly kustomize?: string;
  readonly bundle?: string;
  readonly cluster?: string[];
  readonly selector?: LabelSelector;
  readonly allClusters?: boolean;
  readonly targetNamespace?: string;
  readonly recreate?: boolean;
  readonly takeOver?: boolean;
  readonly allowDeselect?: boolean;
}

export interface PushInput {
  readonly manifests?: readonly Manifest[];
  readonly file?: BundleFile;
}

export interface Proposal {
  /** The Bundle as it would be, with the uid and resourceVersion that were read. */
  readonly bundle: Bundle;
  /** The manifests of `-f` and `-k`, a Secret each. */
  readonly parts: readonly Part[];
}

export function checkUsage({ filename, kustomize, bundle }: ProposalOptions): void {
  if (!filename && kustomize === undefined && bundle === undefined) {
    throw new UsageError('name the manifests with -f or -k, or a Bundle with --bundle');
  }
  if (bundle === '-' && filename?.includes('-'))
    throw new UsageError('-f and --bundle cannot both read standard input');
  if (kustomize === '') throw new UsageError('-k names no folder');
}

export async function readPushInput(options: ProposalOptions): Promise<PushInput> {
  const { filename: files = [], kustomize, bundle: path } = options;
  const [file, manifests] = await Promise.all([
    path === undefined
      ? undefined
      : import('./bundle-file.ts').then((module) => module.readBundleFile(path, keyFor(options))),
    files.length > 0 || kustomize !== undefined
      ? readManifestFiles({ files, kustomize, name: options.name, bundleFile: path })
      : undefined,
  ]);
  const inline = (file?.spec.sources ?? []).flatMap((source, index) =>
    readInline(source.manifests ?? [], `${file?.origin}: spec.sources[${index}].manifests`),
  );
  if (inline.length > 0) collect([...locatedOf(manifests), ...inline]);
  return { file, manifests };
}

export function locatedOf(manifests: readonly Manifest[] = []): SourcedManifest[] {
  return manifests.map((manifest, index) => ({ manifest, origin: 'the pushed manifests', line: index + 1 }));
}

function unlessEmpty<T extends object>(value: T): T | undefined {
  return Object.values(value).some((field) => field !== undefined) ? value : undefined;
}

/** The three flags that choose clusters replace the choice together: a kept selector would send a push for one cluster to all. */
function targetsOf(before: BundleSpec['targets'], options: ProposalOptions): BundleSpec['targets'] {
  const { cluster, selector, allClusters, targetNamespace } = options;
  const choice = {
    clusterNames: cluster && [...new Set(cluster)].sort(),
    clusterSelector: allClusters ? {} : selector,
  };
  return unlessEmpty({
    ...before,
    ...unlessEmpty(choice),
    ...(targetNamespace && { namespace: targetNamespace, namespaceSelector: undefined }),
  });
}

function policyOf(before: BundleSpec['policy'], { recreate, takeOver }: ProposalOptions): BundleSpec['policy'] {
  const policy = { ...before };
  if (recreate !== undefined) policy.recreate = recreate ? 'IfImmutable' : undefined;
  if (takeOver !== undefined) policy.takeOver = takeOver ? 'Always' : undefined;
  return unlessEmpty(policy);
}

/** A file is the spec, but what an operator did to the running Bundle outlasts it. */
function baseOf(present: BundleSpec = {}, file: BundleFile | undefined): BundleSpec {
  const { suspend, suspendedClusters, approvals } = present;
  return file ? { suspend, suspendedClusters, approvals, ...file.spec } : present;
}

function requireTargets({ targets }: BundleSpec, key: BundleKey): void {
  if (targets?.clusterSelector || targets?.clusterNames?.length) return;
  throw new UsageError(
    `${key.bundle} is new: say where it goes, with --cluster, -l, --all-clusters or targets in --bundle`,
  );
}

/** What a push makes of a Bundle. Without `-f` or `-k`, the manifests that were pushed before stay. */
export function propose(
  options: ProposalOptions,
  { manifests, file }: PushInput,
  present: Bundle | undefined,
): Proposal {
  const key = keyFor(options);
  const { name, namespace } = options;
  if (present?.metadata.deletionTimestamp)
    throw new Error(`${name} is being deleted; see ${commandFor('status', key)}`);
  const base = baseOf(present?.spec, file);
  const own = base.sources?.filter((source) => !isPushed(name, source)) ?? [];
  const parts = manifests ? splitIntoSecrets(manifests, own.length) : [];
  const pushed = manifests
    ? parts.map((part) => ({ secretRef: { name: uploadName(name, part) } }))
    : ((present?.spec ?? base).sources?.filter((source) => isPushed(name, source)) ?? []);
  const spec: BundleSpec = {
    ...base,
    sources: [...pushed, ...own],
    targets: targetsOf(base.targets, options),
    policy: policyOf(base.policy, options),
    revision: undefined,
  };
  if (!present) requireTargets(spec, key);
  if (spec.sources?.length === 0) throw new UsageError(`${name} would have no manifests: add -f, -k or spec.sources`);
  const metadata = {
    ...present?.metadata,
    name,
    namespace,
    labels: unlessEmpty({ ...present?.metadata.labels, ...file?.labels }),
    annotations: unlessEmpty({ ...present?.metadata.annotations, ...file?.annotations }),
    finalizers: [...new Set([...(present?.metadata.finalizers ?? []), FINALIZER])],
    managedFields: undefined,
  };
  return { bundle: { apiVersion: API_VERSION, kind: 'Bundle', metadata, spec }, parts };
}
