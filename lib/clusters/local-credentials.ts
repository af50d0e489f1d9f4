import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';

/** What the files, plugins and providers that a kubeconfig names come to. */
export type Resolve = () => Promise<Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'headers'>>;

/** client-node reads the files, runs the plugins and keeps their tokens until they expire. */
export function resolverOf(kubeconfig: string): Resolve {
  const config = new KubeConfig();
  config.loadFromString(kubeconfig);
  return async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    return options;
  };
}
