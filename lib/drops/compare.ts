// Compares the manifests of two revisions, as written. What only a cluster's rendering shows is left to apply.
import { DATA_LOSS_ANNOTATION, PRUNE_ANNOTATION } from '../api/names.ts';
import type { Override } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import { holdsData } from '../engine/plan/data-kinds.ts';
import { groupKind, type KubeObject, keyOf, type ObjectRef, refOf, type TypeMeta } from '../kube/objects.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { type Policy, PolicyError, policyOf } from '../manifests/policy.ts';
import { overrideMatches } from '../render/override.ts';
import { hasTemplate } from '../render/template.ts';
import type { RevisionSettings, Snapshot } from '../revisions/snapshot.ts';
import { type DropSize, rehashed, withSuccessor } from './rule.ts';

export type Content = Pick<Snapshot, 'settings' | 'manifests'>;
export type IsNamespaced = (type: TypeMeta) => boolean;

/** A manifest, with the namespace that it lands in. Under `namespaceSelector`, a manifest that names none has none. */
export interface Located extends ObjectRef {
  readonly key: string;
  readonly manifest: Manifest;
}

export interface Comparison {
  readonly before: readonly Located[];
  readonly added: readonly Located[];
  readonly changed: readonly Located[];
  readonly dropped: readonly Located[];
}

/** The key of a manifest as written, by which an approval names the manifest. */
export function manifestKey({ object }: Manifest): string {
  return keyOf(refOf(object));
}

export function locate({ settings, manifests }: Content, isNamespaced: IsNamespaced): Located[] {
  const fallback = settings.namespaceSelector ? undefined : (settings.namespace ?? 'default');
  return manifests.map((manifest) => {
    const { object } = manifest;
    const namespace = isNamespaced(object) ? object.metadata.namespace || fallback : undefined;
    const ref = { ...refOf(object), namespace };
    return { ...ref, key: keyOf(ref), manifest };
  });
}

export function compareContent(from: Content, to: Content, isNamespaced: IsNamespaced): Comparison {
  const [before, after] = [locate(from, isNamespaced), locate(to, isNamespaced)];
  const had = new Set(before.map(({ key }) => key));
  // A hook may have the key of another manifest.
  const digests = new Set(before.map(({ manifest }) => manifest.digest));
  const wanted = new Set(after.map(({ key }) => key));
  return {
    before,
    added: after.filter(({ key }) => !had.has(key)),
    changed: after.filter(({ key, manifest }) => had.has(key) && !digests.has(manifest.digest)),
    dropped: before.filter(({ key }) => !wanted.has(key)),
  };
}

function kindAndName(ref: ObjectRef): string {
  return `${groupKind(ref)}/${ref.name}`;
}

/** The dropped manifests that come back in another namespace, which for a cluster-scoped kind is no change. */
export function inOtherNamespace({ dropped, added }: Comparison): Set<Located> {
  return withSuccessor(dropped, added, kindAndName);
}

function hasTemplatedName({ name, namespace = '' }: ObjectRef): boolean {
  return hasTemplate(name) || hasTemplate(namespace);
}

/** The dropped manifests for which an added one may give the same object, once a cluster renders both. */
function maybeRewritten(comparison: Comparison, from: Content, to: Content): Located[] {
  const { added } = comparison;
  const hasSelector = from.settings.namespaceSelector ?? to.settings.namespaceSelector;
  const moved = inOtherNamespace(comparison);
  const isMoveKnown = (one: Located): boolean => moved.has(one) && !one.manifest.object.metadata.namespace;
  const dropped = comparison.dropped.filter((one) => !isMoveKnown(one));
  return [
    ...withSuccessor(dropped, added.filter(hasTemplatedName), groupKind),
    ...withSuccessor(dropped.filter(hasTemplatedName), added, groupKind),
    ...(hasSelector ? moved : []),
  ];
}

/** Undefined where a template in an annotation leaves the policy open. */
function knownPolicy(object: KubeObject, { policy }: RevisionSettings): Policy | undefined {
  try {
    return policyOf(object, policy);
  } catch (error) {
    if (error instanceof PolicyError) return undefined;
    throw error;
  }
}

function isDelivered({ manifest }: Located, { settings }: Content): boolean {
  const policy = knownPolicy(manifest.object, settings);
  return !policy?.absent && !policy?.skippedHook && !policy?.hook;
}

/** Whether the manifest shows that its object is kept when it is dropped. */
function staysAnyway({ manifest: { object } }: Located, from: Content, to: Content): boolean {
  const { annotations = {} } = object.metadata;
  return (
    knownPolicy(object, from.settings)?.prune === 'None' ||
    (to.settings.policy?.prune === 'None' && !annotations[PRUNE_ANNOTATION]) ||
    (holdsData(object) && annotations[DATA_LOSS_ANNOTATION] !== 'true')
  );
}

export interface DropFacts {
  /** The files or keys that hold no manifests now, and were not blank before. */
  readonly newlyBlank: readonly string[];
  readonly isApproved: (dropped: Located) => boolean;
  /** The hub knows that the object may well not be lost, and leaves the count to each cluster. */
  readonly isSpared: (dropped: Located) => boolean;
}

export interface MeasuredDrop {
  readonly size: DropSize;
  readonly lost: readonly Located[];
}

/** Counts what a cluster would lose by going from one revision to the next. */
export function measureDrop(from: Content, to: Content, comparison: Comparison, facts: DropFacts): MeasuredDrop {
  const approved = new Set(comparison.dropped.filter(facts.isApproved));
  const counts = (one: Located): boolean => !approved.has(one) && isDelivered(one, from);
  const had = comparison.before.filter(counts).length;
  const succeeded = new Set([
    ...rehashed(comparison.dropped, comparison.added),
    ...maybeRewritten(comparison, from, to),
  ]);
  const gone = comparison.dropped.filter((one) => counts(one) && !succeeded.has(one));
  const lost = gone.filter((one) => !staysAnyway(one, from, to) && !facts.isSpared(one));
  const slip = blankSlip(facts.newlyBlank) ?? namespaceSlip(from, to, lost);
  return { lost, size: { had, remaining: had - gone.length, lost: lost.length, slip } };
}

function blankSlip([first, ...others]: readonly string[]): string | undefined {
  if (first === undefined) return undefined;
  return others.length > 0 ? `${first} and ${others.length} more are now blank` : `${first} is now blank`;
}

function namespaceSlip(from: Content, to: Content, lost: readonly Located[]): string | undefined {
  const [before, after] = [from, to].map(({ settings }) => settings.namespace ?? 'default');
  const followsTarget = lost.some(({ namespace, manifest }) => namespace && !manifest.object.metadata.namespace);
  return before !== after && followsTarget ? `the target namespace changes from ${before} to ${after}` : undefined;
}

function changedOverrides(from: Content, to: Content): Override[] {
  const only = ({ settings: one }: Content, { settings: other }: Content): Override[] => {
    const others = new Set(other.overrides?.map(toJson));
    return one.overrides?.filter((override) => !others.has(toJson(override))) ?? [];
  };
  return [...only(from, to), ...only(to, from)];
}

/** The manifests that a changed `namespaceSelector` may take out of some namespace. */
export function mayBeDeselected(from: Content, to: Content, { before }: Comparison): Located[] {
  if (toJson(from.settings.namespaceSelector) === toJson(to.settings.namespaceSelector)) return [];
  return before.filter(({ manifest }) => !manifest.object.metadata.namespace);
}

/** The manifests whose objects this change drops, on every cluster or only on some. Consent to the change names these. */
export function mayBeDropped(from: Content, to: Content, comparison: Comparison): Located[] {
  const overrides = changedOverrides(from, to);
  // An override sees the namespace that a cluster gives the object, which is not known here.
  const isOverridden = (one: Located): boolean =>
    overrides.some(({ target }) => overrideMatches({ target: { ...target, namespace: undefined } }, one));
  return [
    ...new Set([
      ...comparison.dropped,
      ...comparison.before.filter(isOverridden),
      ...mayBeDeselected(from, to, comparison),
    ]),
  ];
}
