import { type BundleKey, bundleId, deliveryId } from '../api/names.ts';
import { digest, isRecord } from '../base/json.ts';

const VERSION = 1;
export const MOST_CHANGED = 32;

/** Why a pass is asked for. A pass reads the present state whatever the reason, except that a roll-up skips the sources. */
export type MessageReason =
  | 'spec'
  | 'source'
  | 'cluster'
  | 'status'
  | 'drift'
  | 'dependency'
  | 'sweep'
  | 'poll'
  | 'rendering'
  | 'continue'
  | 'retry';

/** A key and a reason, never content. With a cluster the key is a Delivery's, and without one a Bundle's. */
export interface Message extends BundleKey {
  readonly cluster?: string;
  readonly reason: MessageReason;
  /** On a delayed message: the queue that it goes on to. Without it, that is place's or apply's, by the key. */
  readonly queue?: string;
  /** On a roll-up: the clusters whose Deliveries have changed since the last one. Without it, any may have. */
  readonly changed?: readonly string[];
  /** For pull: the Bundles that use the upstream. Without it, any of the namespace may. */
  readonly bundles?: readonly string[];
  /** On a poll: when a later one has taken its place, in epoch milliseconds. */
  readonly expiresAt?: number;
  /** For prepare: the revision to render for the cluster. */
  readonly revision?: number;
  /** On a retry: it counts only while status holds the same token. */
  readonly token?: string;
  /** On a `continue`: how many passes in a row have ended in a conflict. */
  readonly conflicts?: number;
}

export function messageKey(message: Omit<Message, 'reason'>): string {
  return message.cluster ? deliveryId({ ...message, cluster: message.cluster }) : bundleId(message);
}

export function groupIdOf(message: Message): string {
  return digest(messageKey(message));
}

export function encodeMessage({
  namespace,
  bundle,
  cluster,
  reason,
  token,
  conflicts,
  changed,
  queue,
  bundles,
  expiresAt,
  revision,
}: Message): string {
  return JSON.stringify({
    v: VERSION,
    namespace,
    bundle,
    cluster,
    reason,
    token,
    conflicts,
    queue,
    bundles,
    expiresAt,
    revision,
    ...(reason === 'status' && { changed }),
  });
}

function isName(value: unknown): boolean {
  return typeof value === 'string' && /^[a-z0-9][-.a-z0-9]{0,62}$/.test(value);
}

/** Undefined for a body that is not one of ours. */
export function decodeMessage(body: string): Message | undefined {
  try {
    const parsed: unknown = JSON.parse(body);
    if (!isRecord(parsed) || parsed.v !== VERSION || typeof parsed.reason !== 'string') return undefined;
    const { changed = [], bundles = [] } = parsed;
    if (!Array.isArray(changed) || !Array.isArray(bundles)) return undefined;
    const names = [
      parsed.namespace,
      parsed.bundle,
      ...changed,
      ...bundles,
      ...(parsed.cluster === undefined ? [] : [parsed.cluster]),
    ];
    return names.every(isName) ? (parsed as unknown as Message) : undefined;
  } catch {
    return undefined;
  }
}
