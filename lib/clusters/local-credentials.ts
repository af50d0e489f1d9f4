import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';

/** Gives the certificates and headers from the files, exec plugins and auth providers that a kubeconfig names. */
export type ResolveCredentials = () => Promise<Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'headers'>>;

/** client-node reads the files, runs the plugins and keeps their tokens until they expire. */
export function credentialResolver(kubeconfig: string): ResolveCredentials {
  const config = new KubeConfig();
  config.loadFromString(kubeconfig);
  return async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    return options;
  };
}
