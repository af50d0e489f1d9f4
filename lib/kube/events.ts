import { randomBytes } from 'node:crypto';
import type { KubeClient } from './client.ts';
import { isKubeError } from './errors.ts';
import { FIELD_MANAGER } from './managed-fields.ts';
import type { ObjectRef } from './objects.ts';
import { EVENTS } from './paths.ts';

export interface EventDetails {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** Creates an Event, which `kubectl describe` shows. Events are best effort, so API errors are ignored. */
export async function postEvent(
  client: KubeClient,
  involvedObject: ObjectRef & { uid?: string },
  details: EventDetails,
): Promise<void> {
  const { apiVersion, kind, namespace, name, uid } = involvedObject;
  const now = new Date().toISOString();
  const event = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { name: `${FIELD_MANAGER}.${randomBytes(10).toString('hex')}` },
    involvedObject: { apiVersion, kind, namespace, name, uid },
    source: { component: FIELD_MANAGER },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
    ...details,
    message: details.message.slice(0, 1000),
  };
  await client
    .create({ ...EVENTS, namespace: namespace ?? 'default' }, event, { metadataOnly: true })
    .catch((error) => {
      if (!isKubeError(error)) throw error;
    });
}
