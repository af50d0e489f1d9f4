import { lastCondition } from '../../lib/api/conditions.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus } from '../../lib/api/types.ts';
import { type Notice, postEvent } from '../../lib/kube/events.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import type { Conditions } from '../../lib/status/conditions.ts';
import type { Placing } from './context.ts';

/** Tells telemetry, and `kubectl describe`, what is new in a Bundle's status. */
export async function recordEvents(
  { deps, hub }: Placing,
  bundle: Bundle,
  status: BundleStatus,
  { Applied, Stalled }: Conditions,
  target?: Revision,
): Promise<void> {
  const before = bundle.status;
  const isNew = (type: 'Applied' | 'Stalled', reason: string): boolean =>
    lastCondition(bundle, type)?.reason !== reason || before?.revision !== status.revision;
  const hasArrived = status.lastAppliedRevision !== before?.lastAppliedRevision;
  const stalled = Stalled.status === 'True' ? Stalled.message : undefined;
  if (isNew('Applied', Applied.reason) || isNew('Stalled', Stalled.reason)) {
    const changeToAppliedMs =
      hasArrived && target && !bundle.spec.revision ? deps.now() - Date.parse(target.createdAt) : undefined;
    deps.telemetry({
      type: 'bundle',
      ...keyOfBundle(bundle),
      ...Applied,
      revision: status.revision,
      stalled,
      changeToAppliedMs,
    });
  }
  const { waitsFor, message = '' } = status.rollout ?? {};
  const notices: (Notice | false)[] = [
    hasArrived && { type: 'Normal', reason: 'Applied', message: Applied.message },
    stalled !== undefined &&
      isNew('Stalled', Stalled.reason) && { type: 'Warning', reason: Stalled.reason, message: stalled },
    (waitsFor === 'Approval' || waitsFor === 'Soak') &&
      message !== before?.rollout?.message && { type: 'Normal', reason: waitsFor, message },
  ];
  const about = { apiVersion: bundle.apiVersion, kind: bundle.kind, ...bundle.metadata };
  await Promise.all(notices.map((notice) => notice && postEvent(hub, about, notice)));
}
