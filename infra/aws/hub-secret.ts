import { Stack } from 'aws-cdk-lib';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { Construct } from 'constructs';

/**
 * The id by which the functions read the secret. Secrets Manager misreads a partial ARN that ends in a hyphen and six
 * characters, but looks up a plain name only in the stack's own account and region.
 */
export function secretIdOf(scope: Construct, secret: ISecret): string {
  const { account, region } = Stack.of(scope);
  const isLocal = secret.env.account === account && secret.env.region === region;
  return secret.secretFullArn ?? (isLocal ? secret.secretName : secret.secretArn);
}

/** Used in place of `grantRead`, which would name the role in the key's policy: a cycle when the key is in another stack. */
export function statementsToRead({ secretFullArn, secretArn, encryptionKey, env }: ISecret): PolicyStatement[] {
  const read = new PolicyStatement({
    actions: ['secretsmanager:GetSecretValue'],
    resources: [secretFullArn ?? `${secretArn}-??????`],
  });
  if (!encryptionKey) return [read];
  const conditions = { StringEquals: { 'kms:ViaService': `secretsmanager.${env.region}.amazonaws.com` } };
  return [read, new PolicyStatement({ actions: ['kms:Decrypt'], resources: [encryptionKey.keyArn], conditions })];
}
