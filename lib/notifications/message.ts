import type { Metadata } from '../kube/objects.ts';
import type { Message, MessageReason } from '../queue/message.ts';

/** A message for the notify queue. Its key has the shape of a Bundle's, with the Notifier's name. */
export function notifyMessage({ namespace = '', name }: Metadata, reason: MessageReason): Message {
  return { namespace, bundle: name, reason, queue: 'notify' };
}
