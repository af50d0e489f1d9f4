/** Why a server gave nothing usable. Only `Unreachable` is likely to pass without someone changing something. */
export type FetchFailure =
  'NotAllowed' | 'Unreachable' | 'Unauthorized' | 'NotFound' | 'TooLarge' | 'Invalid' | 'Unverified' | 'Undecryptable';

/** Its message is fit for status and logs: it holds no credential. */
export class FetchError extends Error {
  override readonly name = 'FetchError';
  readonly failure: FetchFailure;

  constructor(failure: FetchFailure, message: string) {
    super(message);
    this.failure = failure;
  }
}

/** The error for an HTTP status that the caller has no use for. It leaves out the body, which may echo a credential. */
export function statusError(status: number, subject: string): FetchError {
  if (status === 401 || status === 403) {
    return new FetchError('Unauthorized', `${subject}: the credentials are missing or were refused (HTTP ${status})`);
  }
  if (status === 404 || status === 410) return new FetchError('NotFound', `${subject}: not found (HTTP ${status})`);
  const mayPass = status === 408 || status === 429 || status >= 500;
  return new FetchError(mayPass ? 'Unreachable' : 'Invalid', `${subject}: the server answered HTTP ${status}`);
}
