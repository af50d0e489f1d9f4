import type { Message, MessageReason } from '../queue/message.ts';

/** Up to this many Bundles are cheaper to read one by one than by a list of their namespace. */
const MOST_NAMED = 8;

/** A message for pull. Its key is the `upstreamId`, so that the Bundles on one upstream share a pass. */
export function pullMessage(
  namespace: string,
  upstream: string,
  bundles: readonly string[],
  reason: MessageReason,
): Message {
  return { namespace, bundle: upstream, reason, bundles: bundles.length <= MOST_NAMED ? bundles : undefined };
}
