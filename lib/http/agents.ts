import { createSecureContext, getCACertificates, type SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import type { Dispatcher } from 'undici';
import { digestOf } from '../base/json.ts';
import { FetchError } from './errors.ts';

const CONNECT_DEADLINE_MS = 10_000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** In PEM. The CA is trusted besides the system's, since a private server may redirect to a public one. */
export interface TlsSettings {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** Connections are shared only between requests with the same TLS settings. */
const agents = new LRUCache<string, Dispatcher>({
  max: 64,
  dispose: (agent) => void agent.close().catch(() => undefined),
});

function secureContextOf({ ca, cert, key }: TlsSettings): SecureContext | undefined {
  if (!ca && !cert && !key) return undefined;
  if (ca && !ca.includes('-----BEGIN CERTIFICATE-----')) throw new FetchError('Invalid', 'the CA is not in PEM');
  if (!cert !== !key) throw new FetchError('Invalid', 'a client certificate needs both the certificate and its key');
  try {
    return createSecureContext({ ca: ca && [...getCACertificates(), ca], cert, key, allowPartialTrustChain: !!ca });
  } catch {
    throw new FetchError('Invalid', 'the client certificate and its key are not in PEM, or do not match');
  }
}

/** A pool of connections that honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, except on loopback. */
export async function agentFor(url: URL, tls: TlsSettings): Promise<Dispatcher> {
  const { Agent, EnvHttpProxyAgent } = (await import('undici')).default;
  const isDirect = LOOPBACK.test(url.hostname);
  const id = digestOf([isDirect, tls.ca, tls.cert, tls.key]);
  const known = agents.get(id);
  if (known) return known;
  const connect = { secureContext: secureContextOf(tls), timeout: CONNECT_DEADLINE_MS };
  const options = { connect, headersTimeout: 0, bodyTimeout: 0 };
  const agent = isDirect ? new Agent(options) : new EnvHttpProxyAgent({ ...options, requestTls: connect });
  agents.set(id, agent);
  return agent;
}
