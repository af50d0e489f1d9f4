import { ApiError, hasCode, isUnserved, type StatusCause, Unreachable } from '../../kube/errors.ts';
import type { NotApplied } from './decide.ts';

/** Server-side apply answers 500 to a manifest that does not fit the schema, which no retry will mend. */
const MISFIT = /failed to create typed patch object|failed to convert new object|failed to create manager for existing/;
const PASSING_REFUSAL =
  /because it is being terminated|is terminating|serviceaccount ".*" not found|status unknown for quota|not yet ready to handle request/;
const ADMISSION = /admission webhook ".*" denied|ValidatingAdmissionPolicy/;
/** A whole structure that the server quotes back. It is long, and may hold values of the live object that we cannot know to mask. */
const ECHO = /(Invalid value): (?:"?[{[]|map\[|&?[\w.*]+[{(])(?:.*[}\])]"?: |.*$)/s;

/** A step's own verdict on a manifest, thrown so that it ends the step. */
export class ApplyError extends Error {
  override readonly name = 'Refusal';
  readonly hold: NotApplied;

  constructor(hold: NotApplied) {
    super(hold.message);
    this.hold = hold;
  }
}

export function failure(reason: string, message: string): ApplyError {
  return new ApplyError({ state: 'Failed', reason, message, retry: true });
}

function brief(message: string): string {
  return (message.split('\n')[0] ?? '').replace(ECHO, '$1: ');
}

function describeCause({ field, message = '' }: StatusCause): string {
  return field && field !== '<nil>' ? `${field}: ${brief(message)}` : brief(message);
}

/** The server's cause, without the bulk that it echoes. */
export function serverCause(error: ApiError): string {
  const { causes = [] } = error.details;
  return error.code === 422 && causes.length > 0
    ? causes.map(describeCause).join('; ')
    : brief(error.message.replaceAll(/\n\s*/g, ' '));
}

/** Rule 4: a 422 from static validation, and not from admission or a failed precondition. */
export function isValidationError(error: unknown): error is ApiError {
  if (!hasCode(error, 422) || ADMISSION.test(error.message)) return false;
  const { causes = [] } = error.details;
  return causes.length > 0 && causes.every(({ field }) => field && !/^metadata\.(uid|resourceVersion)$/.test(field));
}

/** A write that ends this way may have landed, or may yet. */
export function isUnanswered(error: unknown): boolean {
  if (!(error instanceof ApiError)) return error instanceof Unreachable;
  return error.code >= 500 && !MISFIT.test(error.message) && !error.message.includes('failed calling webhook');
}

function reasonOf(error: ApiError): string | undefined {
  if (error.code >= 500) return MISFIT.test(error.message) ? 'Invalid' : undefined;
  if ([409, 429].includes(error.code) || PASSING_REFUSAL.test(error.message)) return undefined;
  if (error.code !== 404) return error.code === 403 ? 'Forbidden' : 'Invalid';
  if (isUnserved(error)) return 'KindNotServed';
  return error.details.kind === 'namespaces' ? 'NamespaceMissing' : 'Invalid';
}

const REMEDIES: Readonly<Record<string, string>> = {
  NamespaceMissing: ': add the Namespace to the Bundle, or create it',
  KindNotServed: ': the cluster does not serve this kind and version',
};

/** What an error means for the manifest that met it. Any error that is not the cluster's is a bug, and is thrown on. */
export function classifyError(error: unknown): NotApplied {
  if (error instanceof ApplyError) return error.hold;
  if (error instanceof Unreachable)
    return { state: 'Pending', reason: 'Retrying', message: error.message, retry: true };
  if (!(error instanceof ApiError)) throw error;
  const reason = reasonOf(error);
  const message = serverCause(error) + (REMEDIES[reason ?? ''] ?? '');
  return { state: reason ? 'Failed' : 'Pending', reason: reason ?? 'Retrying', message, retry: true };
}
