import { FetchError } from '../http/errors.ts';
import type { Credentials } from './access.ts';

const ECR_HOST =
  /^\d{12}\.dkr(?:\.ecr(?:-fips)?\.([a-z\d-]+)\.amazonaws\.com(?:\.cn)?|-ecr(?:-fips)?\.([a-z\d-]+)\.on\.aws)$/;
const DEADLINE_MS = 10_000;
const RENEW_EARLY_MS = 30 * 60_000;

/** By region: one token serves every registry there that the role may read. */
const logins = new Map<string, { credentials: Credentials; renewAt: number }>();

/** Undefined unless the host is a private ECR registry. No other host ever gets the role's token. */
export function ecrRegion(host: string): string | undefined {
  const [, region, dualStackRegion] = ECR_HOST.exec(host) ?? [];
  return region ?? dualStackRegion;
}

export async function ecrCredentials(region: string): Promise<Credentials> {
  const known = logins.get(region);
  if (known && Date.now() < known.renewAt) return known.credentials;
  const { ECRClient, GetAuthorizationTokenCommand } = await import('@aws-sdk/client-ecr');
  const client = new ECRClient({ region });
  const { authorizationData: [{ authorizationToken = '', expiresAt } = {}] = [] } = await client
    .send(new GetAuthorizationTokenCommand({}), { abortSignal: AbortSignal.timeout(DEADLINE_MS) })
    .catch((error) => {
      const isRefusal = /AccessDenied|Credentials|UnrecognizedClient|ExpiredToken|Signature/.test(error.name);
      const message = `ecr:GetAuthorizationToken failed in ${region}: ${error.code ?? error.name}`;
      throw new FetchError(isRefusal ? 'Unauthorized' : 'Unreachable', message);
    })
    .finally(() => client.destroy());
  const password = Buffer.from(authorizationToken, 'base64').toString().replace(/^AWS:/, '');
  const credentials = { username: 'AWS', password };
  logins.set(region, { credentials, renewAt: Number(expiresAt ?? 0) - RENEW_EARLY_MS });
  return credentials;
}
