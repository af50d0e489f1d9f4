import { isRecord } from '../base/json.ts';

export interface StatusCause {
  readonly reason?: string;
  readonly field?: string;
  readonly message?: string;
}

interface ApiStatus {
  readonly reason?: string;
  readonly message?: string;
  readonly details?: { readonly name?: string; readonly kind?: string; readonly causes?: readonly StatusCause[] };
}

function parseStatus(body: string): ApiStatus | undefined {
  try {
    const parsed: unknown = JSON.parse(body);
    return isRecord(parsed) && parsed.kind === 'Status' ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** The API server, or a proxy in front of it, answered with an error status. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly code: number;
  readonly reason: string | undefined;
  readonly details: NonNullable<ApiStatus['details']>;

  constructor(code: number, body: string) {
    const status = parseStatus(body);
    super(status?.message ?? `HTTP ${code}: ${body.trim().slice(0, 200)}`);
    this.code = code;
    this.reason = status?.reason;
    this.details = status?.details ?? {};
  }
}

/** `AWS`: a service that is needed to reach the API server did not answer, or is throttling or failing. */
export type UnreachableReason =
  'AWS' | 'DNS' | 'TLS' | 'Timeout' | 'Connection' | 'Unauthorized' | 'Forbidden' | 'Credentials';

/** No usable response arrived. A write that fails this way may still take effect. */
export class UnreachableError extends Error {
  override readonly name = 'UnreachableError';
  readonly reason: UnreachableReason;

  constructor(reason: UnreachableReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

const NETWORK_ERRORS: readonly (readonly [RegExp, UnreachableReason, string])[] = [
  [/ENOTFOUND|EAI_AGAIN/, 'DNS', 'its name does not resolve'],
  [/TIMEOUT|TIMEDOUT/, 'Timeout', 'it did not answer in time'],
  [/CERT|SSL|TLS|SIGNATURE|ISSUER|EPROTO/, 'TLS', 'the TLS handshake failed'],
  [/ECONNREFUSED/, 'Connection', 'the connection was refused'],
];

export function asUnreachable(error: unknown, host: string): UnreachableError {
  if (error instanceof UnreachableError) return error;
  const code = String((error as { code?: unknown }).code ?? 'no code');
  const [, reason, description] = NETWORK_ERRORS.find(([pattern]) => pattern.test(code)) ?? [];
  return new UnreachableError(reason ?? 'Connection', `${host}: ${description ?? 'the connection broke'} (${code})`);
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/**
 * Whether the error says that the object `name` does not exist. An API version that is not served answers 404 too, so
 * the response must name the object.
 */
export function isGone(error: unknown, name: string): boolean {
  return hasCode(error, 404) && error.reason === 'NotFound' && error.details.name === name;
}

/** Whether the error is a 404 for the resource itself, and not for one object. */
export function isNotServed(error: unknown): boolean {
  return hasCode(error, 404) && error.details.name === undefined;
}

/** Whether retrying at once cannot help, as when a quota or an admission policy denies the request. */
export function isPermanentError(error: unknown): error is ApiError {
  return error instanceof ApiError && error.code < 429 && error.code !== 409;
}

const hubErrors = new WeakSet<object>();

/** Records that an error came from a request to the hub. `KubeClient.asHub` does so for each of its requests. */
export function blameHub<T>(error: T): T {
  if (error instanceof Error) hubErrors.add(error);
  return error;
}

/** Whether the error, or its cause, came from the hub, and so says nothing about a target or a manifest. */
export function isHubError(error: unknown): boolean {
  return error instanceof Error && (hubErrors.has(error) || isHubError(error.cause));
}

export function isKubeError(error: unknown): error is ApiError | UnreachableError {
  return error instanceof ApiError || error instanceof UnreachableError;
}

/** Returns a `.catch` handler that turns the given HTTP codes into undefined, and rethrows other errors. */
export function ignoreCodes(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
