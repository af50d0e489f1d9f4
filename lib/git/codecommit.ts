import { createHash, createHmac } from 'node:crypto';

export interface AwsIdentity {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
}

const HOST = /^git-codecommit(?:-fips)?\.([a-z\d-]+)\.amazonaws\.com(?:\.cn)?$/;

/** The region of a CodeCommit URL. Undefined for any other, which must never get a signature. */
export function codeCommitRegion(url: URL): string | undefined {
  return url.protocol === 'https:' ? HOST.exec(url.host)?.[1] : undefined;
}

/**
 * The username and password that CodeCommit takes for an IAM identity. The password is a Signature Version 4 of a
 * request with the method GIT, no payload hash and a time without Z, which the SDK's signer cannot write.
 */
export function codeCommitLogin(url: URL, region: string, identity: AwsIdentity, now: Date): [string, string] {
  const time = now.toISOString().slice(0, 19).replace(/[-:]/g, '');
  const scope = [time.slice(0, 8), region, 'codecommit', 'aws4_request'];
  const request = createHash('sha256').update(`GIT\n${url.pathname}\n\nhost:${url.hostname}\n\nhost\n`).digest('hex');
  const signature = [...scope, ['AWS4-HMAC-SHA256', time, scope.join('/'), request].join('\n')].reduce(
    (key, part) => createHmac('sha256', key).update(part).digest(),
    Buffer.from(`AWS4${identity.secretAccessKey}`),
  );
  const username = identity.accessKeyId + (identity.sessionToken ? `%${identity.sessionToken}` : '');
  return [username, `${time}Z${signature.toString('hex')}`];
}
