import type { HttpClient, HttpRequest, HttpResponse } from '../../http/client.ts';
import { FetchError, type FetchFailure } from '../../http/errors.ts';
import { ANSWER_MS, SendError } from './receiver.ts';

const LONGEST_ANSWER = 4 * 1024 * 1024;
const LONGEST_WAIT_MS = 3_600_000;
/** With the queue's backoff, about eight minutes. */
export const REFUSED_TRIES = 10;
/** By HTTP status, how often one message may be refused. */
const TRIES: Readonly<Record<number, number>> = { 400: REFUSED_TRIES, 413: REFUSED_TRIES, 422: REFUSED_TRIES };

/** A FetchError names the host, which is part of the secret URL. */
const FAILURES: Partial<Record<FetchFailure, string>> = {
  NotAllowed: "the request, or a redirect of it, is not under the Tenant's allowedUrls or leaves HTTPS",
  Invalid: 'the token cannot be sent in a header, or the receiver redirects to no usable URL',
  TooLarge: "the receiver's answer is larger than 4 MiB",
};

/** An HTTP receiver, as its Secret describes it. */
export interface Endpoint {
  readonly http: HttpClient;
  readonly url: URL;
  readonly token?: string;
  readonly now: () => number;
}

/** Reads Retry-After, in seconds or as a date, and GitHub's headers for a quota that is used up. */
export function notBeforeOf(headers: HttpResponse['headers'], now: number): number | undefined {
  const after = headers['retry-after']?.trim() ?? '';
  const reset = headers['x-ratelimit-remaining'] === '0' ? Number(headers['x-ratelimit-reset']) * 1000 : Number.NaN;
  const time = /^\d+$/.test(after) ? now + Number(after) * 1000 : Date.parse(after) || reset;
  return time > now ? Math.min(time, now + LONGEST_WAIT_MS) : undefined;
}

function toSendError(error: unknown): never {
  if (!(error instanceof FetchError)) throw error;
  const cause = error.message.slice(error.message.indexOf(': ') + 2);
  throw new SendError(
    error.failure === 'Unreachable'
      ? `the receiver cannot be reached: ${cause}`
      : (FAILURES[error.failure] ?? error.failure),
  );
}

/** Gives an answer with a 2xx status, or throws a SendError. */
export async function call(
  { http, url, now }: Endpoint,
  request: Partial<Pick<HttpRequest, 'url' | 'method' | 'headers' | 'credentials' | 'body'>>,
  tries = TRIES,
): Promise<HttpResponse> {
  const limits = { maxBytes: LONGEST_ANSWER, deadlineMs: ANSWER_MS, hasSecretPath: true };
  const isMessage = request.body !== undefined;
  const response = await http.request({ url, method: 'POST', ...request, ...limits, isMessage }).catch(toSendError);
  const { status, headers } = response;
  if (status >= 200 && status < 300) return response;
  throw new SendError(`the receiver answered HTTP ${status}`, {
    tries: tries[status],
    notBefore: notBeforeOf(headers, now()),
  });
}
