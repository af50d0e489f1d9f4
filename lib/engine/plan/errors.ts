import type { Reason } from '../../api/reasons.ts';
import { ApiError, hasCode, isHubError, isNotServed, type StatusCause, UnreachableError } from '../../kube/errors.ts';
import { failed, type NotApplied, retrying } from './not-applied.ts';

/** Server-side apply answers 500 to a manifest that does not fit the schema, which no retry will mend. */
const SCHEMA_MISMATCH =
  /failed to create typed patch object|failed to convert new object|failed to create manager for existing/;
const TRANSIENT_REFUSAL =
  /because it is being terminated|is terminating|serviceaccount ".*" not found|status unknown for quota|not yet ready to handle request/;
const REMOVED_VERSION = /request to convert CR (?:to|from) an invalid group\/version: ([\w./-]+)/;
const ADMISSION_REFUSAL = /admission webhook ".*" denied|ValidatingAdmissionPolicy/;
/** A whole structure that the server quotes back. It is long, and may hold live values that we cannot know to mask. */
const QUOTED_STRUCTURE = /(Invalid value): (?:"?[{[]|map\[|&?[\w.*]+[{(])(?:.*[}\])]"?: |.*$)/s;

/** Ends the work on one object, with the cause that status is to show. */
export class ApplyError extends Error {
  override readonly name = 'ApplyError';
  readonly notApplied: NotApplied;

  constructor(notApplied: NotApplied) {
    super(notApplied.message);
    this.notApplied = notApplied;
  }
}

/** The object has changed since it was observed, so the decision about it must be made again. */
export class ConflictError extends ApplyError {
  constructor() {
    super(retrying('it changed while it was being written'));
  }
}

export function isConflict(error: unknown): boolean {
  return error instanceof ConflictError || hasCode(error, 409);
}

export function failure(reason: Reason, message: string): ApplyError {
  return new ApplyError(failed(reason, message));
}

function shorten(message: string): string {
  return (message.split('\n')[0] ?? '').replace(QUOTED_STRUCTURE, '$1: ');
}

function describeCause({ field, message = '' }: StatusCause): string {
  return field && field !== '<nil>' ? `${field}: ${shorten(message)}` : shorten(message);
}

/** The API server's message, without the structures that it quotes. */
export function serverCause(error: ApiError): string {
  const { causes = [] } = error.details;
  return error.code === 422 && causes.length > 0
    ? causes.map(describeCause).join('; ')
    : shorten(error.message.replaceAll(/\n\s*/g, ' '));
}

/** A 422 from the API server's own validation, and not from admission or a failed precondition. */
export function isValidationError(error: unknown): error is ApiError {
  if (!hasCode(error, 422) || ADMISSION_REFUSAL.test(error.message)) return false;
  const { causes = [] } = error.details;
  return causes.length > 0 && causes.every(({ field }) => field && !/^metadata\.(uid|resourceVersion)$/.test(field));
}

/** Whether the API server says outright that a field cannot change. Many such refusals are worded otherwise. */
export function saysImmutable({ details }: ApiError): boolean {
  return details.causes?.some(({ message }) => message?.endsWith('field is immutable')) ?? false;
}

/** Whether a CRD was refused because it drops a version in which its objects may still be stored. */
export function dropsStoredVersion({ details }: ApiError): boolean {
  return details.causes?.some(({ field }) => field?.startsWith('status.storedVersions')) ?? false;
}

/** The API version for which an apply failed because the object's managedFields name it and its CRD no longer does. */
export function removedVersionIn(error: ApiError): string | undefined {
  return error.code === 500 ? REMOVED_VERSION.exec(error.message)?.[1] : undefined;
}

/** Whether a write that ended with this error may have landed, or may still land. */
export function isUnanswered(error: unknown): boolean {
  if (!(error instanceof ApiError)) return error instanceof UnreachableError;
  return error.code >= 500 && !SCHEMA_MISMATCH.test(error.message) && !error.message.includes('failed calling webhook');
}

/** Undefined if a retry may succeed. */
function failureReason(error: ApiError): Reason | undefined {
  if (error.code >= 500) return SCHEMA_MISMATCH.test(error.message) ? 'Invalid' : undefined;
  if ([409, 429].includes(error.code) || TRANSIENT_REFUSAL.test(error.message)) return undefined;
  if (error.code !== 404) return error.code === 403 ? 'Forbidden' : 'Invalid';
  if (isNotServed(error)) return 'KindNotServed';
  return error.details.kind === 'namespaces' ? 'NamespaceMissing' : 'Invalid';
}

const REMEDIES: Partial<Record<Reason, string>> = {
  NamespaceMissing: ': add the Namespace to the Bundle, or create it',
  KindNotServed: ': the cluster does not serve this kind and version',
};

/** Says what an error means for the object that met it. One that is not the target's is thrown again. */
export function classifyError(error: unknown): NotApplied {
  if (isHubError(error)) throw error;
  if (error instanceof ApplyError) return error.notApplied;
  if (error instanceof UnreachableError) return retrying(error.message);
  if (!(error instanceof ApiError)) throw error;
  const reason = failureReason(error);
  return reason ? failed(reason, serverCause(error) + (REMEDIES[reason] ?? '')) : retrying(serverCause(error));
}
