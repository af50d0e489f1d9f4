import { digestOf } from '../base/json.ts';
import { decodeText } from '../base/text.ts';
import type { AwsIdentity } from '../git/codecommit.ts';
import { HttpClient } from '../http/client.ts';
import type { KubeClient } from '../kube/client.ts';
import { objectVersion } from '../kube/object-version.ts';
import type { KubeObject } from '../kube/objects.ts';
import { SECRETS } from '../kube/paths.ts';
import { decodeData } from '../kube/secrets.ts';
import { SourceError } from '../manifests/manifest.ts';
import { type Origin, secretNamesOf } from './origin.ts';
import { type Allowance, readAllowance } from './tenant.ts';

export type SecretData = Readonly<Record<string, string>>;

/** What may be reached for the origins of one namespace, and with which credentials. */
export interface Access {
  readonly allowance: Allowance;
  /** Throws SourceError if the Secret does not exist. */
  secret(ref: { readonly name: string } | undefined): SecretData | undefined;
  /** Changes with the Tenant, and with each Secret that the origin names. It tells nothing of their values. */
  versionFor(origin: Origin): string;
}

/** Reads the Tenant, and the Secrets that the origins name. */
export async function readAccess(hub: KubeClient, namespace: string, origins: readonly Origin[]): Promise<Access> {
  const read = async (name: string): Promise<[string, KubeObject | undefined]> => [
    name,
    await hub.get({ ...SECRETS, namespace, name }),
  ];
  const [allowance, found] = await Promise.all([
    readAllowance(hub, namespace),
    Promise.all(new Set(origins.flatMap(secretNamesOf)).values().map(read)),
  ]);
  const secrets = new Map(found);
  return {
    allowance,
    secret(ref) {
      const secret = ref && secrets.get(ref.name);
      if (ref && !secret) throw new SourceError(`Secret ${namespace}/${ref.name} does not exist`);
      return (
        secret &&
        Object.fromEntries(
          decodeData(secret)
            .entries()
            .map(([key, bytes]) => [key, decodeText(bytes)]),
        )
      );
    },
    versionFor(origin) {
      const used = secretNamesOf(origin).map((name) => secrets.get(name));
      return digestOf([namespace, allowance, used.map((secret) => secret && objectVersion(secret).version)]);
    },
  };
}

/** What each client library is given. */
export interface ServerAccess {
  readonly url: string;
  readonly http: HttpClient;
  readonly secret?: SecretData;
  readonly aws: () => Promise<AwsIdentity>;
  readonly mayUseIam: true;
}

async function awsIdentity(): Promise<AwsIdentity> {
  const { STSClient } = await import('@aws-sdk/client-sts');
  return new STSClient({ region: process.env.AWS_REGION ?? 'us-east-1' }).config.credentials();
}

/** For the origin's own server. Throws SourceError. */
export function serverAccess({ git, oci, chart }: Origin, access: Access, signal: AbortSignal): ServerAccess {
  const { insecure, secretRef } = git ?? oci ?? chart ?? {};
  return {
    url: git?.url ?? oci?.url ?? chart?.repository ?? '',
    http: new HttpClient({ allowed: access.allowance.urls, insecure, signal }),
    secret: access.secret(secretRef),
    aws: awsIdentity,
    mayUseIam: true,
  };
}

function serverOf(url: string): string | undefined {
  const parsed = URL.parse(url.includes('://') ? url : `ssh://${url.replace(':', '/')}`);
  return parsed ? `${parsed.protocol}//${parsed.host.toLowerCase()}` : undefined;
}

/** For a URL that the pulled files name. It gets the origin's credentials only if it is on the same server. */
export function accessTo(url: string, own: ServerAccess): ServerAccess {
  const isSameServer = serverOf(url) !== undefined && serverOf(url) === serverOf(own.url);
  return { ...own, url, secret: isSameServer ? own.secret : undefined };
}
