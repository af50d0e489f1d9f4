import { Sha256 } from '@smithy/core/checksum';
import { buildQueryString } from '@smithy/core/protocols';
import { SignatureV4 } from '@smithy/signature-v4';

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

export interface TokenRequest {
  readonly cluster: string;
  readonly region: string;
  /** The region's own STS host. */
  readonly hostname: string;
  readonly identity: AwsCredentials;
  readonly time: number;
}

/** A presigned GetCallerIdentity that names the cluster. EKS takes it for 15 minutes, whatever expiry it states. */
export async function eksToken({ cluster, region, hostname, identity, time }: TokenRequest): Promise<string> {
  const signer = new SignatureV4({ service: 'sts', region, credentials: identity, sha256: Sha256 });
  const request = {
    method: 'GET',
    protocol: 'https:',
    hostname,
    path: '/',
    query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
    headers: { host: hostname, 'x-k8s-aws-id': cluster },
  };
  const { query = {} } = await signer.presign(request, { expiresIn: 60, signingDate: new Date(time) });
  return `k8s-aws-v1.${Buffer.from(`https://${hostname}/?${buildQueryString(query)}`).toString('base64url')}`;
}
