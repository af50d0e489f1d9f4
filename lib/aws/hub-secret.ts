import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { storedCredentials } from '../clusters/kubeconfig.ts';
import type { Credentials } from '../kube/transport.ts';
import { cached } from './cached.ts';
import { CLIENT_OPTIONS } from './clients.ts';
import { unreachableFrom } from './errors.ts';

const KEPT_MS = 5 * 60_000;

/** A kubeconfig in Secrets Manager, by ARN or name. It is read again every five minutes and as soon as the hub refuses it. */
export function secretCredentials(id: string, now: () => number = Date.now): Credentials {
  const [, , , region] = id.split(':');
  const client = new SecretsManagerClient({ ...CLIENT_OPTIONS, region });
  return cached(async () => {
    const { SecretString, SecretBinary = [] } = await client
      .send(new GetSecretValueCommand({ SecretId: id }))
      .catch(unreachableFrom(`secretsmanager:GetSecretValue on ${id}`));
    const credentials = storedCredentials(SecretString ?? Buffer.from(SecretBinary).toString(), `the secret ${id}`);
    return { value: await credentials(false), staleAt: now() + KEPT_MS };
  }, now);
}
