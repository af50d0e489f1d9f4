import { deliveryId } from '../../api/names.ts';
import type { Entry, Repairs } from '../../inventory/inventory.ts';
import type { Owner } from '../../inventory/marks.ts';
import type { Unmet } from '../../inventory/readiness.ts';
import type { ApiError } from '../../kube/errors.ts';
import { FIELD_MANAGER } from '../../kube/managed-fields.ts';
import type { Metadata } from '../../kube/objects.ts';
import type { Observed, Present } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';

/** Ten undoings to one value, or sixty changes of any sort, each soon after our repair, make a fight. */
const REPAIR_BACKOFF = { score: 60, sameValue: 6, withinMs: 30_000, pauseMs: 5 * 60_000 } as const;

/** Why a manifest is not on its object. */
export interface NotApplied {
  readonly state: 'Pending' | 'Failed';
  readonly reason: string;
  readonly message: string;
  /** No event will tell when the cause has passed. */
  readonly retry?: boolean;
  /** A recreate got as far as the delete, and the old object has been put back. */
  readonly wasPutBack?: boolean;
}

export type Ownership =
  /** `yielded`: another Bundle's, which no longer wants it. */
  | { readonly is: 'ours' | 'yielded'; readonly created: boolean }
  /** `isTwin`: by this same Bundle, for another TargetCluster. */
  | { readonly is: 'taken'; readonly by: Owner; readonly isTwin: boolean }
  | { readonly is: 'foreign' };

export interface Facts {
  readonly live: Observed;
  readonly entry?: Entry;
  readonly ownership: Ownership;
  readonly unmet: readonly Unmet[];
  /** What an earlier wave still waits for. */
  readonly earlierWave?: string;
  readonly hasDrifted: boolean;
  readonly now: number;
}

export type Step =
  | { readonly do: 'nothing' | 'create' }
  | { readonly do: 'update' | 'adopt' | 'delete'; readonly live: Present }
  | { readonly do: 'retry'; readonly cause: ApiError }
  | { readonly do: 'hold'; readonly hold: NotApplied }
  | { readonly do: 'withdraw'; readonly hold: NotApplied; readonly live: Present };

const NOTHING: Step = { do: 'nothing' };

function hold(state: NotApplied['state'], reason: string, message: string, retry?: boolean): Step {
  return { do: 'hold', hold: { state, reason, message, retry } };
}

export function waitForDeletion({ finalizers = [] }: Metadata): NotApplied {
  const cause = finalizers.length > 0 ? `the finalizer ${finalizers.join(', ')}` : 'its grace period to end';
  return {
    state: 'Pending',
    reason: 'Terminating',
    message: `it is being deleted, and waits for ${cause}`,
    retry: true,
  };
}

export function isLastApplied(manifest: Rendered, entry: Entry | undefined): entry is Entry {
  return entry?.digest === manifest.digest;
}

/** `from` is a digest of what the object had been changed to, or empty if it had been deleted. */
export function countRepair(before: Repairs | undefined, from: string, now: number): Repairs {
  const isRecent = before !== undefined && now - before.at < REPAIR_BACKOFF.withinMs;
  const score = isRecent
    ? before.score + (from && from === before.from ? REPAIR_BACKOFF.sameValue : 1)
    : REPAIR_BACKOFF.sameValue;
  return { score, at: now, from };
}

/** Rule 8: a manager that keeps undoing our writes is reported and backed away from. */
function unlessContested(manifest: Rendered, { entry, live, now }: Facts, step: Step): Step {
  const repairs = isLastApplied(manifest, entry) ? entry.repairs : undefined;
  if (!repairs || repairs.score < REPAIR_BACKOFF.score || now - repairs.at > REPAIR_BACKOFF.pauseMs) return step;
  const writers =
    live.state === 'present'
      ? (live.metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status')
      : [];
  const rival = writers
    .filter(({ manager }) => manager !== FIELD_MANAGER)
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .at(-1);
  const remedy = 'stop it, or leave it the field with the annotation kubeferry.dev/ignore-fields';
  const who = rival ? `the field manager ${rival.manager}` : 'something';
  return hold(
    'Failed',
    'Conflict',
    `${who} keeps undoing our writes, so repairs pause for five minutes: ${remedy}`,
    true,
  );
}

/** Rule 2: a blocked manifest is never applied. Under Keep its last good object stays. */
function block({ policy }: Rendered, { live, ownership }: Facts, cause: NotApplied, mayWithdraw: boolean): Step {
  const isOurs = ownership.is === 'ours' && (ownership.created || policy.prune === 'All');
  const withdraws = mayWithdraw && isOurs && policy.onBlocked === 'Withdraw' && policy.update === 'Apply';
  return withdraws && live.state === 'present' && !live.metadata.deletionTimestamp
    ? { do: 'withdraw', hold: cause, live }
    : { do: 'hold', hold: cause };
}

function isCertain(unmet: readonly Unmet[]): boolean {
  return unmet.some(({ isUncertain }) => !isUncertain);
}

function pendingOn(unmet: readonly Unmet[]): NotApplied {
  const reason = isCertain(unmet) ? 'DependencyUnmet' : 'DependencyUnknown';
  return {
    state: 'Pending',
    reason: unmet.some(({ isCycle }) => isCycle) ? 'DependencyCycle' : reason,
    message: unmet.map(({ message }) => message).join('; '),
    retry: unmet.some(({ retry }) => retry),
  };
}

function whenMissing(manifest: Rendered, facts: Facts): Step {
  if (manifest.policy.absent) return NOTHING;
  // Rule 9: a Job with a TTL that we created and that is gone has finished.
  if (isLastApplied(manifest, facts.entry) && facts.entry.expires) return NOTHING;
  return unlessUnserved(manifest, unlessContested(manifest, facts, { do: 'create' }));
}

function unlessUnserved({ ref, served }: Rendered, step: Step): Step {
  if (served?.apiVersion === ref.apiVersion) return step;
  const remedy = served ? `it has ${served.apiVersion}` : 'install its CRD';
  return hold(
    'Failed',
    'KindNotServed',
    `the cluster does not serve ${ref.kind} in ${ref.apiVersion}: ${remedy}`,
    true,
  );
}

function whenPresent(manifest: Rendered, facts: Facts, live: Present): Step {
  const { policy } = manifest;
  const { ownership } = facts;
  if (live.metadata.deletionTimestamp) return { do: 'hold', hold: waitForDeletion(live.metadata) };
  if (skipsUpdate(manifest, live)) return NOTHING;
  if (ownership.is === 'taken') {
    const remedy = ownership.isTwin
      ? 'one cluster has been joined under two names, so target only one of them'
      : 'take it out of one of the two Bundles';
    return hold('Failed', 'OwnedByOther', `it belongs to ${deliveryId(ownership.by)}: ${remedy}`, true);
  }
  if (policy.absent) return { do: 'delete', live };
  if (ownership.is === 'foreign') {
    if (policy.takeOver !== 'Never')
      return unlessUnserved(manifest, unlessContested(manifest, facts, { do: 'adopt', live }));
    return hold('Failed', 'Conflict', 'it exists already, and the take-over policy is Never', true);
  }
  if (ownership.is === 'ours' && isLastApplied(manifest, facts.entry) && !facts.hasDrifted) return NOTHING;
  return unlessUnserved(manifest, unlessContested(manifest, facts, { do: 'update', live }));
}

/** Rule 1: a create-only object that exists gets no write at all, and a copy never lands on its own source. */
export function skipsUpdate({ policy, original }: Rendered, live: Observed): boolean {
  if (live.state !== 'present' || policy.absent) return false;
  return policy.update === 'CreateOnly' || (original?.uid !== undefined && original.uid === live.metadata.uid);
}

/** What to do about one manifest. First match wins. */
export function decide(manifest: Rendered, facts: Facts): Step {
  const { live, unmet, earlierWave } = facts;
  const { error } = manifest;
  if (live.state === 'unreadable') return { do: 'retry', cause: live.cause };
  if (unmet.length > 0) return block(manifest, facts, pendingOn(unmet), isCertain(unmet));
  if (error && !(error.reason === 'MissingReference' && skipsUpdate(manifest, live))) {
    return block(manifest, facts, { state: 'Failed', ...error }, error.reason === 'TemplateError');
  }
  const step = live.state === 'absent' ? whenMissing(manifest, facts) : whenPresent(manifest, facts, live);
  // A wave that has started is kept in repair, whatever becomes of the earlier ones.
  const waits = earlierWave !== undefined && step.do !== 'nothing' && !isLastApplied(manifest, facts.entry);
  return waits ? hold('Pending', 'EarlierWave', `its wave waits for ${earlierWave}`) : step;
}

export const OUT_OF_TIME: NotApplied = {
  state: 'Pending',
  reason: 'OutOfTime',
  message: 'the next pass goes on from here',
};
