import { bundleId } from '../../api/names.ts';
import type { Reason } from '../../api/reasons.ts';
import type { Entry } from '../../inventory/inventory.ts';
import type { Owner } from '../../inventory/marks.ts';
import { pausedBy } from '../../inventory/paused.ts';
import type { Unmet } from '../../inventory/readiness.ts';
import type { ApiError } from '../../kube/errors.ts';
import { groupKind } from '../../kube/objects.ts';
import type { Observed, Present } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import { failed, type NotApplied, pending, waitForDeletion } from './not-applied.ts';
import { repairBackoff } from './repairs.ts';

/** Whose a live object is. */
export type Ownership =
  /** `released`: it has another Bundle's mark, and that Bundle no longer wants it. */
  | { readonly is: 'ours' | 'released'; readonly created: boolean }
  /**
   * `isSameBundle`: this Bundle delivers it under the name of another TargetCluster on the same API server.
   * `isOutranked`: its owner is a tenant's Bundle, and this Bundle is the admin's.
   */
  | { readonly is: 'taken'; readonly by: Owner; readonly isSameBundle: boolean; readonly isOutranked: boolean }
  | { readonly is: 'foreign' };

/** All that `decide` needs to know beside the manifest. */
export interface ApplyFacts {
  readonly live: Observed;
  readonly entry?: Entry;
  readonly ownership: Ownership;
  readonly unmet: readonly Unmet[];
  /** The object of an earlier wave that is not ready yet, in words. */
  readonly earlierWave?: string;
  readonly hasDrifted: boolean;
  readonly now: number;
}

export type ApplyStep =
  | { readonly do: 'nothing' | 'create' }
  | { readonly do: 'update' | 'adopt' | 'delete'; readonly live: Present }
  | { readonly do: 'retry'; readonly cause: ApiError }
  | { readonly do: 'skip'; readonly cause: NotApplied }
  /** `compare`: the object is paused, and `cause` holds if it differs from its manifest. */
  | { readonly do: 'withdraw' | 'compare'; readonly cause: NotApplied; readonly live: Present };

const NOTHING: ApplyStep = { do: 'nothing' };

/** Decides what to do about one manifest. Rule 2 is the order of these lines: the first match wins. */
export function decide(manifest: Rendered, facts: ApplyFacts): ApplyStep {
  const { live, unmet, earlierWave } = facts;
  const { error } = manifest;
  if (live.state === 'unreadable') return { do: 'retry', cause: live.cause };
  if (unmet.length > 0) return block(manifest, facts, waitForDependencies(unmet), isCertain(unmet));
  if (error && !(error.reason === 'MissingReference' && skipsUpdate(manifest, live))) {
    return block(manifest, facts, { state: 'Failed', ...error }, error.reason === 'TemplateError');
  }
  const step =
    live.state === 'absent'
      ? whenAbsent(manifest, facts)
      : unlessPaused(manifest, live, whenPresent(manifest, facts, live));
  // Drift in a wave that has been applied is repaired, even if an earlier wave is no longer healthy.
  const waits = earlierWave !== undefined && step.do !== 'nothing' && !isLastApplied(manifest, facts.entry);
  return waits ? { do: 'skip', cause: pending('EarlierWave', `its wave waits for ${earlierWave}`) } : step;
}

/** Rule 1: a create-only object that exists gets no write at all, and a copy of a hub object never overwrites its source. */
export function skipsUpdate({ policy, original }: Rendered, live: Observed): boolean {
  if (live.state !== 'present' || policy.absent) return false;
  return policy.update === 'CreateOnly' || (original?.uid !== undefined && original.uid === live.metadata.uid);
}

/** Whether this very manifest has been applied before, so that writing it again is a repair of drift. */
export function isLastApplied(manifest: Rendered, entry: Entry | undefined): entry is Entry {
  return entry?.digest === manifest.digest;
}

function fail(reason: Reason, message: string): ApplyStep {
  return { do: 'skip', cause: failed(reason, message) };
}

/** A blocked manifest is never applied. Its object stays as it is, unless the policy says to withdraw it. */
function block(
  { policy, object }: Rendered,
  { live, ownership }: ApplyFacts,
  cause: NotApplied,
  mayWithdraw: boolean,
): ApplyStep {
  const isOurs = ownership.is === 'ours' && (ownership.created || policy.prune === 'All');
  const withdraws = mayWithdraw && isOurs && policy.onBlocked === 'Withdraw' && policy.update === 'Apply';
  if (!withdraws || live.state !== 'present') return { do: 'skip', cause };
  const stays = live.metadata.deletionTimestamp || pausedBy(live.metadata, object.metadata);
  return stays ? { do: 'skip', cause } : { do: 'withdraw', cause, live };
}

function isCertain(unmet: readonly Unmet[]): boolean {
  return unmet.some(({ isUncertain }) => !isUncertain);
}

function waitForDependencies(unmet: readonly Unmet[]): NotApplied {
  const reason = isCertain(unmet) ? 'DependencyUnmet' : 'DependencyUnknown';
  return pending(
    unmet.some(({ isCycle }) => isCycle) ? 'DependencyCycle' : reason,
    unmet.map(({ message }) => message).join('; '),
    { retry: unmet.some(({ retry }) => retry) },
  );
}

function whenAbsent(manifest: Rendered, facts: ApplyFacts): ApplyStep {
  if (manifest.policy.absent) return NOTHING;
  // Rule 9: a Job with a TTL that we created and that is gone has finished.
  if (isLastApplied(manifest, facts.entry) && facts.entry.expires) return NOTHING;
  return ifWritable(manifest, facts, { do: 'create' });
}

function whenPresent(manifest: Rendered, facts: ApplyFacts, live: Present): ApplyStep {
  const { policy } = manifest;
  const { ownership } = facts;
  if (live.metadata.deletionTimestamp) return { do: 'skip', cause: waitForDeletion(live.metadata) };
  if (skipsUpdate(manifest, live)) return NOTHING;
  if (ownership.is === 'taken' && !(ownership.isOutranked && policy.takeOver === 'Always'))
    return fail('OwnedByOther', `it belongs to ${bundleId(ownership.by)}: ${remedyFor(ownership)}`);
  if (policy.absent) return { do: 'delete', live };
  if (ownership.is === 'foreign' || ownership.is === 'taken') {
    return policy.takeOver === 'Never'
      ? fail('Conflict', 'it exists already, and the take-over policy is Never')
      : ifWritable(manifest, facts, { do: 'adopt', live });
  }
  if (ownership.is === 'ours' && isLastApplied(manifest, facts.entry) && !facts.hasDrifted) return NOTHING;
  return ifWritable(manifest, facts, { do: 'update', live });
}

/** Nothing is written to a paused object. */
function unlessPaused({ object }: Rendered, live: Present, step: ApplyStep): ApplyStep {
  const by = pausedBy(live.metadata, object.metadata);
  // Pausing an object also settles a conflict over it.
  const isConflict = step.do === 'skip' && step.cause.reason === 'Conflict';
  if (!by || !('live' in step || isConflict)) return step;
  const message = `it differs from its manifest, and is paused by ${by}: remove that to have it applied`;
  return { do: 'compare', cause: pending('Paused', message), live };
}

function remedyFor({ isSameBundle, isOutranked }: Extract<Ownership, { is: 'taken' }>): string {
  if (isSameBundle)
    return 'one API server has been joined under two names, so target only one of them, or leave the other';
  return `take it out of one of the two Bundles${isOutranked ? ', or push with --take-over' : ''}`;
}

/** Kinds that people push in the hope that kubeferry acts on them. */
const REMEDY_BY_KIND: Readonly<Record<string, string | undefined>> = {
  'HelmRelease.helm.toolkit.fluxcd.io':
    'install Flux there, or deliver the chart itself with a chart source or push --chart',
};

/** Gives `write` back, unless the cluster does not serve the manifest's version or repairs of the object are paused. */
function ifWritable(manifest: Rendered, { entry, live, now }: ApplyFacts, write: ApplyStep): ApplyStep {
  const { ref, mapping } = manifest;
  if (mapping?.apiVersion !== ref.apiVersion) {
    const remedy = mapping ? `it has ${mapping.apiVersion}` : (REMEDY_BY_KIND[groupKind(ref)] ?? 'install its CRD');
    return fail('KindNotServed', `the cluster does not serve ${ref.kind} in ${ref.apiVersion}: ${remedy}`);
  }
  const cause = isLastApplied(manifest, entry) ? repairBackoff(entry.repairs, live, now) : undefined;
  return cause ? { do: 'skip', cause } : write;
}
