import { lastCondition } from '../../lib/api/conditions.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus } from '../../lib/api/types.ts';
import { type EventDetails, postEvent } from '../../lib/kube/events.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import type { Conditions } from '../../lib/status/conditions.ts';
import type { PlaceContext } from './context.ts';

export interface StatusUpdate {
  /** With its status from before the update. */
  readonly bundle: Bundle;
  readonly status: BundleStatus;
  /** The conditions of `status`, with their messages in full. */
  readonly conditions: Conditions;
  readonly target?: Revision;
}

export interface BundleTransitions {
  /** The revision, or the reason of Applied or of Stalled, has changed. */
  readonly hasChanged: boolean;
  /** Another revision than before is now applied on every selected cluster. */
  readonly isNewlyApplied: boolean;
  /** One Kubernetes Event for each of: applied, stalled, waiting for approval, soaking. */
  readonly events: readonly EventDetails[];
}

/** What is new in a Bundle's status. A state that merely continues is no transition. */
export function bundleTransitions({ bundle, status, conditions }: StatusUpdate): BundleTransitions {
  const before = bundle.status;
  const { Applied, Stalled } = conditions;
  const isNew = (type: 'Applied' | 'Stalled'): boolean =>
    lastCondition(bundle, type)?.reason !== conditions[type].reason || before?.revision !== status.revision;
  const isNewlyApplied = status.lastAppliedRevision !== before?.lastAppliedRevision;
  const { waitsFor, message = '' } = status.rollout ?? {};
  const events: EventDetails[] = [];
  if (isNewlyApplied) events.push({ type: 'Normal', reason: 'Applied', message: Applied.message });
  if (Stalled.status === 'True' && isNew('Stalled'))
    events.push({ type: 'Warning', reason: Stalled.reason, message: Stalled.message });
  if ((waitsFor === 'Approval' || waitsFor === 'Soak') && message !== before?.rollout?.message)
    events.push({ type: 'Normal', reason: waitsFor, message });
  return { hasChanged: isNew('Applied') || isNew('Stalled'), isNewlyApplied, events };
}

/** Reports a Bundle's transitions to telemetry, and as Events for `kubectl describe`. */
export async function recordEvents({ services, hub }: PlaceContext, update: StatusUpdate): Promise<void> {
  const { bundle, status, target } = update;
  const { Applied, Stalled } = update.conditions;
  const { hasChanged, isNewlyApplied, events } = bundleTransitions(update);
  if (hasChanged) {
    // A pinned revision was made long ago, so its age says nothing of how fast it was delivered.
    const isTimed = isNewlyApplied && target && !bundle.spec.revision;
    services.telemetry({
      type: 'bundle',
      ...keyOfBundle(bundle),
      ...Applied,
      revision: status.revision,
      stalled: Stalled.status === 'True' ? Stalled.message : undefined,
      changeToAppliedMs: isTimed ? services.now() - Date.parse(target.createdAt) : undefined,
    });
  }
  const involvedObject = { apiVersion: bundle.apiVersion, kind: bundle.kind, ...bundle.metadata };
  await Promise.all(events.map((event) => postEvent(hub, involvedObject, event)));
}
