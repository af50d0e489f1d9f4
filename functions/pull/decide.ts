import { truncateMessage } from '../../lib/api/conditions.ts';
import { UNSAFE } from '../../lib/base/control-characters.ts';
import { FetchError } from '../../lib/http/errors.ts';
import { isHubError, messageOf } from '../../lib/kube/errors.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { type Origin, urlOf } from '../../lib/origins/origin.ts';
import type { PullRecord } from '../../lib/origins/record.ts';

/** Whether the record tells what came of the Bundle's present sources, or of its last `sync`. */
export function answers(record: PullRecord | undefined, request: string): boolean {
  return record?.request === request && (record.files ?? record.failure) !== undefined;
}

/** `keep`: the stored files are those of `inputs`. `skip`: `inputs` have failed, and would again. */
export function decide(record: PullRecord | undefined, inputs: string): 'keep' | 'skip' | 'fetch' {
  if (record?.failure?.inputs === inputs) return 'skip';
  return record?.files?.inputs === inputs && !record.files.isPartial ? 'keep' : 'fetch';
}

function causeOf(error: unknown): string {
  if (error instanceof FetchError || error instanceof SourceError) return error.message;
  if (isHubError(error)) return `the hub refused a request of the pull function: ${messageOf(error)}`;
  // The message of an error that nobody foresaw may quote a credential.
  return `the pull broke off with an unexpected ${error instanceof Error ? error.name : 'error'}`;
}

/** With `inputs`, a failure that the same inputs would repeat is marked so that no poll fetches them again. */
export function failureOf(origin: Origin, error: unknown, inputs?: string): NonNullable<PullRecord['failure']> {
  const [url, cause] = [urlOf(origin), causeOf(error).replace(UNSAFE, ' ')];
  const isLasting = error instanceof FetchError ? error.failure === 'TooLarge' : error instanceof SourceError;
  return {
    message: truncateMessage(cause.includes(url) ? cause : `${url}: ${cause}`),
    inputs: isLasting ? inputs : undefined,
  };
}
