import type { ConditionState } from '../../lib/api/conditions.ts';
import type { Notification, NotifierStatus } from '../../lib/api/notifier.ts';
import { type Send, SendError } from '../../lib/notifications/receivers/receiver.ts';

/** A pass then saves its progress and collects again. It also bounds what a crash makes a receiver get twice. */
const PER_PASS = { messages: 20, ms: 5000 } as const;

export const READY: ConditionState = { status: 'True', reason: 'Ready', message: 'the receiver took the last message' };

export function failing({ message }: SendError): ConditionState {
  return { status: 'False', reason: 'ReceiverFailing', message };
}

export interface Progress {
  readonly status: NotifierStatus;
  /** Undefined if nothing was tried. */
  readonly ready?: ConditionState;
  /** The first message of the outbox has just failed. */
  readonly isBlocked?: boolean;
}

/** Undefined if the receiver took the message. */
export function trySend(send: Send, notification: Notification): Promise<SendError | undefined> {
  return send(notification).then(
    () => undefined,
    (error: unknown) => {
      if (error instanceof SendError) return error;
      throw error;
    },
  );
}

/** What one try of the outbox's first message leaves. */
export function afterTry(status: NotifierStatus, error: SendError | undefined, now: number): Progress {
  const outbox = status.outbox?.slice(1);
  const next = { ...status, outbox: outbox?.length ? outbox : undefined, refusals: undefined, notBefore: undefined };
  if (!error) return { status: { ...next, lastSentAt: new Date(now).toISOString() }, ready: READY };
  const refusals = (status.refusals ?? 0) + (error.tries ? 1 : 0);
  if (error.tries && refusals >= error.tries) {
    const message = `a message about ${status.outbox?.[0]?.bundle} was dropped: ${error.message}`;
    return {
      status: { ...next, dropped: (status.dropped ?? 0) + 1 },
      ready: { status: 'False', reason: 'MessageRefused', message },
    };
  }
  const notBefore = error.notBefore ? new Date(error.notBefore).toISOString() : undefined;
  return { status: { ...status, refusals: refusals || undefined, notBefore }, ready: failing(error), isBlocked: true };
}

/** Sends in order, and stops at the first message that must be tried again. */
export async function sendOutbox(send: Send, status: NotifierStatus, now: () => number): Promise<Progress> {
  const stopAt = now() + PER_PASS.ms;
  let progress: Progress = { status };
  for (const notification of status.outbox?.slice(0, PER_PASS.messages) ?? []) {
    progress = afterTry(progress.status, await trySend(send, notification), now());
    if (progress.isBlocked || now() >= stopAt) break;
  }
  return progress;
}
