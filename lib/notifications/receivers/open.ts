import { ADMIN_NAMESPACE } from '../../api/names.ts';
import type { Notifier } from '../../api/notifier.ts';
import type { Cause } from '../../api/reasons.ts';
import { TENANTS } from '../../api/resources.ts';
import type { SourceRead, Tenant } from '../../api/types.ts';
import { type AllowedUrls, isAllowed } from '../../http/allowed.ts';
import { HttpClient } from '../../http/client.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { HasMetadata, KubeObject } from '../../kube/objects.ts';
import { type Location, SECRETS } from '../../kube/paths.ts';
import { decodeData } from '../../kube/secrets.ts';
import { toSourceRead } from '../../sources/reads.ts';
import { GITHUB_API, github, parseGitHubUrl } from './github.ts';
import type { Endpoint } from './http.ts';
import type { Send } from './receiver.ts';
import { slack } from './slack.ts';
import { webhook } from './webhook.ts';

interface HttpKind {
  readonly create: (endpoint: Endpoint) => Send;
  readonly defaultUrl?: string;
  readonly needsToken?: true;
  /** Where the requests go, if not to the Secret's URL. Undefined if that depends on the message. */
  readonly calls?: (url: URL) => string | undefined;
}

const HTTP_KINDS: Readonly<Record<'slack' | 'webhook' | 'github', HttpKind>> = {
  slack: { create: slack },
  webhook: { create: webhook },
  github: {
    create: github,
    defaultUrl: GITHUB_API,
    needsToken: true,
    calls(url) {
      const { api, repository } = parseGitHubUrl(url);
      return repository && `${api}/repos/${repository}/statuses`;
    },
  },
};

/** A way to send, or why the Notifier has none until something in `reads` changes. */
export type Receiver =
  { readonly send: Send; readonly fault?: undefined } | { readonly send?: undefined; readonly fault: Cause };

/** A value that was made from a file often ends in a line break, or starts with a byte order mark. `trim` drops both. */
function textOf(bytes: Buffer | undefined): string | undefined {
  return bytes?.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8').trim() || undefined;
}

function httpReceiver(
  kind: HttpKind,
  name: string,
  secret: KubeObject | undefined,
  allowed: AllowedUrls,
  now: () => number,
): Receiver {
  const invalid = (what: string): Receiver => ({
    fault: { reason: 'ReceiverInvalid', message: `the Secret ${name} ${what}` },
  });
  if (!secret) return invalid('does not exist');
  const data = decodeData(secret);
  const [text = kind.defaultUrl, token] = [textOf(data.get('url')), textOf(data.get('token'))];
  if (!text) return invalid('has no key url');
  if (kind.needsToken && !token) return invalid('has no key token');
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) return invalid('has a url that is no HTTP or HTTPS URL');
  if (url.username || url.password) return invalid('has a url with a user name or a password, which is not supported');
  const called = kind.calls ? kind.calls(url) : url;
  if (called && !isAllowed(allowed, called)) {
    const message = `the url in the Secret ${name} is not under any of the allowedUrls of this namespace's Tenant`;
    return { fault: { reason: 'Forbidden', message } };
  }
  // Plain HTTP is the choice of whoever wrote the URL. A redirect may not make that choice.
  const http = new HttpClient({ allowed, insecure: url.protocol === 'http:' });
  return { send: kind.create({ http, url, token, now }) };
}

async function busReceiver(bus: string, allowed: 'any' | readonly string[]): Promise<Receiver> {
  if (allowed === 'any' || allowed.includes(bus)) return { send: (await import('./event-bridge.ts')).eventBridge(bus) };
  return {
    fault: {
      reason: 'Forbidden',
      message: `the bus ${bus} is not among the allowedEventBuses of this namespace's Tenant`,
    },
  };
}

/** Reads the Notifier's Secret, and outside the admin namespace its Tenant. */
export async function openReceiver(
  hub: KubeClient,
  { metadata: { namespace = '' }, spec }: Notifier,
  now: () => number,
): Promise<Receiver & { readonly reads: SourceRead[] }> {
  const reads: SourceRead[] = [];
  const read = async <T extends HasMetadata>(at: Location): Promise<T | undefined> => {
    const object = await hub.get<T>(at);
    reads.push(toSourceRead(at, object ? [object] : []));
    return object;
  };
  const isAdmin = namespace === ADMIN_NAMESPACE;
  const tenant = isAdmin ? undefined : await read<Tenant>({ ...TENANTS, name: namespace });
  const { allowedUrls = [], allowedEventBuses = [] } = tenant?.spec ?? {};
  for (const [field, kind] of Object.entries(HTTP_KINDS)) {
    const name = spec[field as keyof typeof HTTP_KINDS]?.secretRef.name;
    if (!name) continue;
    const secret = await read<KubeObject>({ ...SECRETS, namespace, name });
    return { ...httpReceiver(kind, name, secret, isAdmin ? 'any' : allowedUrls, now), reads };
  }
  return { ...(await busReceiver(spec.eventBridge?.bus ?? 'default', isAdmin ? 'any' : allowedEventBuses)), reads };
}
