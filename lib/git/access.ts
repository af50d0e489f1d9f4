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
