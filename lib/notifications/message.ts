import { currentCondition } from '../api/conditions.ts';
import type { Notifier } from '../api/notifier.ts';
import { hasTrait } from '../api/reasons.ts';
import type { Metadata } from '../kube/objects.ts';
import type { Message, MessageReason } from '../queue/message.ts';

/** A message for the notify queue. Its key has the shape of a Bundle's, with the Notifier's name. */
export function notifyMessage({ namespace = '', name }: Metadata, reason: MessageReason): Message {
  return { namespace, bundle: name, reason, queue: 'notify' };
}

/** Whether messages wait that could be sent, and no retry is planned for them. */
export function hasUnplannedMessages(notifier: Notifier): boolean {
  const { outbox, retry } = notifier.status ?? {};
  return outbox !== undefined && !retry && !hasTrait(currentCondition(notifier, 'Ready')?.reason, 'stopsSending');
}
