// Only the command line imports this file, which keeps client-node and all of undici out of the handlers' bundles.
import type { Credentials } from '../kube/transport.ts';
import { endpointOf, firstUnsafeField, type KubeconfigContext, toKubeconfig } from './kubeconfig.ts';
import type { ResolveCredentials } from './local-credentials.ts';

/** Trusts `access`: it may run programs and read files. client-node is slow to load, so it is loaded only for those. */
export function credentialsOf(access: KubeconfigContext): Credentials {
  const plain = endpointOf(access);
  if (!firstUnsafeField(access)) return async () => plain;
  // client-node knows kubectl's tokenFile under another name.
  const kubeconfig = toKubeconfig({ ...access, user: { ...access.user, 'token-file': access.user.tokenFile } });
  let resolve: ResolveCredentials | undefined;
  return async (renew) => {
    if (renew || !resolve) resolve = (await import('./local-credentials.ts')).credentialResolver(kubeconfig);
    const { ca, cert, key, headers = {} } = await resolve();
    const given = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), `${value}`.trim()]);
    return {
      ...plain,
      tls: { ...plain.tls, ca, cert, key },
      headers: { ...plain.headers, ...Object.fromEntries(given) },
    };
  };
}
