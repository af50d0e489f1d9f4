import pMap from 'p-map';
import { API_VERSION } from '../../lib/api/names.ts';
import { keyOfDelivery } from '../../lib/api/resources.ts';
import type { Delivery } from '../../lib/api/types.ts';
import { secrecyOf } from '../../lib/engine/findings.ts';
import { postEvent } from '../../lib/kube/events.ts';
import { nameOf, shownRef } from '../../lib/kube/objects.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { Action } from '../../lib/telemetry/events.ts';
import type { Outcome } from './outcome.ts';

/** Few enough that status does not queue behind them. */
const EVENTS_AT_ONCE = 16;
/** An Event that starts this long after the last write could, and stalls, still ends before the function does. */
const EVENTS_GRACE_MS = 4000;

/** Tells telemetry what a pass did, and posts an Event for each recreate: on the object, and on its Bundle. */
export async function recordEvents(
  { telemetry, clusters, now }: Services,
  delivery: Delivery,
  outcome: Outcome,
  { startedAt, stopAt }: { readonly startedAt: number; readonly stopAt: number },
): Promise<void> {
  const key = keyOfDelivery(delivery);
  const { revision, bundleUid } = delivery.spec;
  const { convergence, conditions: verdicts } = outcome;
  const actions: Partial<Record<Action, number>> = {};
  const events: (() => Promise<void>)[] = [];
  if (convergence && !convergence.pass.dryRun) {
    const secrecy = secrecyOf(convergence);
    for (const { action, ref, uid, note = '' } of convergence.pass.changes.values()) {
      actions[action] = (actions[action] ?? 0) + 1;
      if (action === 'created' || action === 'updated') continue;
      telemetry({ type: 'object', ...key, revision, action, object: nameOf(ref) });
      if (action !== 'recreated') continue;
      const message = `${nameOf(ref)} on ${key.cluster} was deleted to be created again: ${secrecy.mask(ref, note)}`;
      const notice = { type: 'Normal', reason: 'Recreated', message } as const;
      const bundle = {
        apiVersion: API_VERSION,
        kind: 'Bundle',
        namespace: key.namespace,
        name: key.bundle,
        uid: bundleUid,
      };
      events.push(
        () =>
          postEvent(convergence.pass.connection.client, { apiVersion: ref.apiVersion, ...shownRef(ref), uid }, notice),
        () => postEvent(clusters.hub.client, bundle, notice),
      );
    }
  }
  telemetry({ type: 'pass', ...key, ...verdicts.Applied, revision, durationMs: now() - startedAt, actions });
  await pMap(events, (post) => (now() < stopAt + EVENTS_GRACE_MS ? post() : undefined), {
    concurrency: EVENTS_AT_ONCE,
  });
}
