import { randomBytes } from 'node:crypto';
import type { KubeClient } from './client.ts';
import { isKubeError } from './errors.ts';
import { FIELD_MANAGER } from './managed-fields.ts';
import type { ObjectRef } from './objects.ts';
import { EVENTS } from './paths.ts';

export interface Notice {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** Shows in `kubectl describe`. An Event is a courtesy, so a refusal fails nothing. */
export async function postEvent(
  client: KubeClient,
  about: ObjectRef & { uid?: string },
  notice: Notice,
): Promise<void> {
  const { apiVersion, kind, namespace, name, uid } = about;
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
    ...notice,
    message: notice.message.slice(0, 1000),
  };
  await client
    .create({ ...EVENTS, namespace: namespace ?? 'default' }, event, { metadataOnly: true })
    .catch((error) => {
      if (!isKubeError(error)) throw error;
    });
}
