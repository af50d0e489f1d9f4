import { asUnreachable, messageOf, UnreachableError, type UnreachableReason } from '../kube/errors.ts';

const REASON_BY_ERROR_NAME: readonly (readonly [RegExp, UnreachableReason])[] = [
  [/^AccessDenied/, 'Forbidden'],
  [/ExpiredToken|InvalidClientTokenId|UnrecognizedClient|Signature/, 'Unauthorized'],
  [/^TimeoutError$|Throttl|TooManyRequests|RequestLimit/, 'AWS'],
];

interface SdkError extends Error {
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

/** For `.catch` on a call to AWS: throws the error as an UnreachableError. `doing` names the call and its subject. */
export function unreachableFrom(doing: string): (error: SdkError) => never {
  return (error) => {
    const status = error.$metadata?.httpStatusCode ?? 0;
    if (error.code && !status) throw new UnreachableError('AWS', asUnreachable(error, doing).message);
    const [, reason = status >= 500 ? 'AWS' : 'Credentials'] =
      REASON_BY_ERROR_NAME.find(([pattern]) => pattern.test(error.name)) ?? [];
    throw new UnreachableError(reason, `${doing}: ${messageOf(error)} (${error.name})`);
  };
}
