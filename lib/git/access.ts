import type { HttpClient } from '../http/client.ts';
import type { AwsIdentity } from './codecommit.ts';
import type { GitLimits } from './limits.ts';

export interface GitAccess {
  readonly url: string;
  /** Its allowed URLs and its signal hold for SSH too. */
  readonly http: HttpClient;
  /** A Secret's decoded data, with Flux's key names. */
  readonly secret?: Readonly<Record<string, string>>;
  /** Signs for a CodeCommit URL whose Secret has no credentials. */
  readonly aws?: () => Promise<AwsIdentity>;
  readonly limits?: Partial<GitLimits>;
}

/** A key of the Secret, without the byte-order mark and line endings that `echo` and editors add. Empty is absent. */
export function secretText({ secret }: GitAccess, key: string): string | undefined {
  const text = secret?.[key]?.replace(/^\uFEFF/, '').replaceAll('\r\n', '\n');
  return text?.slice(0, text.trimEnd().length) || undefined;
}
