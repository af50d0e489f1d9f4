import type { Notification } from '../../api/notifier.ts';

export const ANSWER_MS = 10_000;

/** Why a message was not taken. Its text goes into status and logs, so it holds no part of a URL, a token or an answer. */
export class SendError extends Error {
  override readonly name = 'SendError';
  /** Set if the fault may lie in this one message: after so many such refusals it is dropped, so that later ones get through. */
  readonly tries?: number;
  /** The receiver asked for no request before this time, in epoch milliseconds. */
  readonly notBefore?: number;

  constructor(message: string, { tries, notBefore }: { readonly tries?: number; readonly notBefore?: number } = {}) {
    super(message);
    this.tries = tries;
    this.notBefore = notBefore;
  }
}

/** Resolves once the receiver has taken the message, and otherwise throws a SendError. */
export type Send = (notification: Notification) => Promise<void>;
