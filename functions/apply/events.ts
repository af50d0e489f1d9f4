import pMap from 'p-map';
import { API_VERSION } from '../../lib/api/names.ts';
import { keyOfDelivery } from '../../lib/api/resources.ts';
import type { Delivery } from '../../lib/api/types.ts';
import { type Masker, maskerFor } from '../../lib/engine/masking.ts';
import type { Change } from '../../lib/engine/pass/pass.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { type EventDetails, postEvent } from '../../lib/kube/events.ts';
import { nameOf, shownRef } from '../../lib/kube/objects.ts';
import type { Masked } from '../../lib/redact/redact.ts';
import type { Services } from '../../lib/runtime/services.ts';
import type { Action } from '../../lib/telemetry/actions.ts';
import type { Outcome } from './outcome.ts';

/** Few enough that the status write does not queue behind them. */
const EVENTS_AT_ONCE = 16;
/** An Event that starts this long after `stopAt`, and then hangs, still ends before the function's timeout. */
const EVENTS_GRACE_MS = 4000;

/** Posts an Event about a recreate or a removal of other writers' fields on the object, and another on its Bundle. */
function changeEvents(
  clients: { readonly hub: KubeClient; readonly target: KubeClient },
  { metadata, spec }: Delivery,
  { action, ref, uid, note = '' }: Change,
  masker: Masker,
): (() => Promise<void>)[] {
  const subject = `${nameOf(ref)} on ${spec.cluster}`;
  const event: EventDetails & { readonly message: Masked } =
    action === 'recreated'
      ? {
          type: 'Normal',
          reason: 'Recreated',
          message: masker.mask(ref, `${subject} was deleted to be created again: ${note}`),
        }
      : { type: 'Warning', reason: 'FieldsRemoved', message: masker.mask(ref, `${subject} was written ${note}`) };
  const bundle = {
    apiVersion: API_VERSION,
    kind: 'Bundle',
    namespace: metadata.namespace,
    name: spec.bundle,
    uid: spec.bundleUid,
  };
  return [
    () => postEvent(clients.target, { apiVersion: ref.apiVersion, ...shownRef(ref), uid }, event),
    () => postEvent(clients.hub, bundle, event),
  ];
}

/** Tells telemetry what a pass did, and posts the Kubernetes Events for it while there is time. */
export async function recordEvents(
  { telemetry, clusters, now }: Services,
  delivery: Delivery,
  { conditions, changeSet, target }: Outcome,
  { startedAt, stopAt }: { readonly startedAt: number; readonly stopAt: number },
): Promise<void> {
  const key = keyOfDelivery(delivery);
  const { revision } = delivery.spec;
  const actions: Partial<Record<Action, number>> = {};
  const events: (() => Promise<void>)[] = [];
  if (changeSet && target && !changeSet.dryRun) {
    const masker = maskerFor(changeSet);
    const clients = { hub: clusters.hub.client, target: target.adminClient };
    for (const change of changeSet.changes.values()) {
      const { action, ref } = change;
      actions[action] = (actions[action] ?? 0) + 1;
      if (action === 'recreated' || change.removedFields)
        events.push(...changeEvents(clients, delivery, change, masker));
      if (action === 'created' || action === 'updated') continue;
      telemetry({ type: 'object', ...key, revision, action, object: nameOf(ref) });
    }
  }
  telemetry({ type: 'pass', ...key, ...conditions.Applied, revision, durationMs: now() - startedAt, actions });
  await pMap(events, (post) => (now() < stopAt + EVENTS_GRACE_MS ? post() : undefined), {
    concurrency: EVENTS_AT_ONCE,
  });
}
