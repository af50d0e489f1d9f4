import { createHmac } from 'node:crypto';
import { afterAll, afterEach, beforeAll } from 'vitest';
import type { Any } from './cluster.ts';
import { conditionOf, type Fleet } from './fleet.ts';
import { type GitServer, startGitServer } from './git-server.ts';
import { bundle, secret } from './objects.ts';

export const WEBHOOK_TOKEN = 'webhook-token';

export function signedRequest(payload: object = {}, token = WEBHOOK_TOKEN, rawPath = '/') {
  const body = JSON.stringify(payload);
  const signature = `sha256=${createHmac('sha256', token).update(body).digest('hex')}`;
  return { rawPath, headers: { 'x-hub-signature-256': signature }, body, isBase64Encoded: false };
}

/** A git server and a webhook token for the enclosing file. Sources are polled once a year, so a test says when to look. */
export function usePulls(fleet: Fleet) {
  const pulls = {
    git: undefined as unknown as GitServer,
    /** Writes a Bundle of one source, for the first target and the namespace of its own name. */
    put(name: string, source: Any, spec: Any = {}, ns?: string): Promise<Any> {
      const targets = { clusterNames: Object.keys(fleet.targets).slice(0, 1), namespace: name };
      return fleet.hub.apply(bundle(name, { sources: [{ interval: '8760h', ...source }], targets, ...spec }, ns));
    },
    from: ({ url }: { url: string }, more: Any = {}) => ({ git: { url, insecure: true, ...more } }),
    look: () => fleet.webhook(signedRequest()),
    /** Waits until the commit or digest is applied. */
    applied: (name: string, id: string, ns?: string): Promise<Any> =>
      fleet.when(name, (found) => found.status.origins?.[0].id === id && conditionOf(found).status === 'True', ns),
    failsWith: (name: string, cause: RegExp, ns?: string): Promise<Any> =>
      fleet.when(
        name,
        (found) => conditionOf(found).reason === 'SourceError' && cause.test(conditionOf(found).message),
        ns,
      ),
    stored: (name: string, ns = 'kubeferry'): Promise<Any[]> =>
      fleet.hub.list(secret(ns, '', {}), `kubeferry.dev/bundle=${name},kubeferry.dev/holds in (pull,pull-part)`),
  };
  beforeAll(async () => {
    pulls.git = await startGitServer();
    await fleet.hub.apply(secret('kubeferry', 'kubeferry-webhook', { token: `${WEBHOOK_TOKEN}\n` }));
  });
  afterEach(() => void Object.assign(pulls.git, { intercept: undefined, authorization: undefined }));
  afterAll(() => pulls.git.stop());
  return pulls;
}
