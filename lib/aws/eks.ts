import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { AssumeRoleCommand, type AssumeRoleCommandOutput, STSClient } from '@aws-sdk/client-sts';
import type { EksCluster } from '../api/types.ts';
import type { EksAccess } from '../clusters/clusters.ts';
import { UnreachableError } from '../kube/errors.ts';
import type { Endpoint } from '../kube/transport.ts';
import { cached } from './cached.ts';
import { CLIENT_OPTIONS } from './clients.ts';
import { type AwsCredentials, eksToken } from './eks-token.ts';
import { unreachableFrom } from './errors.ts';

/** A token is valid for 15 minutes. It is reused for most of them, since the cluster checks each new one with STS. */
const TOKEN_REUSE_MS = 10 * 60_000;
/** A token expires with the credentials that signed it. */
const EXPIRY_MARGIN_MS = 2 * 60_000;
const REGION_CLOSED = /^(InvalidClientTokenId|RegionDisabled)/;

function usableUntil({ expiration }: AwsCredentials): number {
  return (expiration?.getTime() ?? Number.POSITIVE_INFINITY) - EXPIRY_MARGIN_MS;
}

/**
 * STS in an opt-in region does not know callers whose own account has not enabled it. A session from our own region is
 * good in every region, so that is asked next.
 */
async function assumeRole(regional: STSClient, home: STSClient, RoleArn: string): Promise<AwsCredentials> {
  const ask = (sts: STSClient): Promise<AssumeRoleCommandOutput> =>
    sts.send(new AssumeRoleCommand({ RoleArn, RoleSessionName: 'kubeferry' }));
  const { Credentials: given } = await ask(regional)
    .catch((error: Error) => (home !== regional && REGION_CLOSED.test(error.name) ? ask(home) : Promise.reject(error)))
    .catch(unreachableFrom(`sts:AssumeRole on ${RoleArn}`));
  return {
    accessKeyId: given?.AccessKeyId ?? '',
    secretAccessKey: given?.SecretAccessKey ?? '',
    sessionToken: given?.SessionToken,
    expiration: given?.Expiration,
  };
}

async function describeCluster(
  { name, region }: EksCluster,
  credentials: AwsCredentials,
): Promise<Omit<Endpoint, 'headers'>> {
  const { cluster } = await new EKSClient({ ...CLIENT_OPTIONS, region, credentials })
    .send(new DescribeClusterCommand({ name }))
    .catch(unreachableFrom(`eks:DescribeCluster on ${name} in ${region}`));
  const ca = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !ca) {
    throw new UnreachableError(
      'Connection',
      `EKS cluster ${name} in ${region} is ${cluster?.status} and has no endpoint`,
    );
  }
  return { server: cluster.endpoint, tls: { ca: Buffer.from(ca, 'base64'), rejectUnauthorized: true } };
}

/** Reaches EKS clusters as whoever the default credential chain finds, or as the role that a cluster names. */
export function eksAccess(now: () => number = Date.now): EksAccess {
  const clients = new Map<string, STSClient>();
  const stsIn = (region: string): STSClient => {
    const sts = clients.get(region) ?? new STSClient({ ...CLIENT_OPTIONS, region });
    clients.set(region, sts);
    return sts;
  };
  return (cluster) => {
    const { name, region, roleArn } = cluster;
    const [sts, home] = [stsIn(region), stsIn(process.env.AWS_REGION || region)];
    const { hostname } = sts.config.endpointProvider({ Region: region }).url;
    let session: AwsCredentials | undefined;
    let endpoint: Omit<Endpoint, 'headers'> | undefined;

    async function identify(): Promise<AwsCredentials> {
      if (!roleArn) return sts.config.credentials().catch(unreachableFrom('finding AWS credentials'));
      if (!session || usableUntil(session) < now() + TOKEN_REUSE_MS) session = await assumeRole(sts, home, roleArn);
      return session;
    }

    return cached(async (renew) => {
      // The role or the cluster may have been made anew under the same name.
      if (renew) session = endpoint = undefined;
      const identity = await identify();
      endpoint ??= await describeCluster(cluster, identity);
      const time = now();
      const token = await eksToken({ cluster: name, region, hostname, identity, time });
      return {
        value: { ...endpoint, headers: { authorization: `Bearer ${token}` } },
        staleAt: Math.min(time + TOKEN_REUSE_MS, usableUntil(identity)),
      };
    }, now);
  };
}
