import { randomUUID } from 'node:crypto';
import type { APIGatewayProxyEventV2 } from 'aws-lambda';
import { LRUCache } from 'lru-cache';
import { ADMIN_NAMESPACE, WEBHOOK_SECRET } from '../../lib/api/names.ts';
import { BUNDLES, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import { decodeData } from '../../lib/kube/secrets.ts';
import { DNS_LABEL } from '../../lib/kube/syntax.ts';
import { pullMessage } from '../../lib/origins/message.ts';
import { originsOf, upstreamId } from '../../lib/origins/origin.ts';
import type { Services } from '../../lib/runtime/services.ts';
import { concerns, repositoryIn } from './payload.ts';
import { claimsSignature, isSigned } from './signature.ts';

/** Anyone can call the URL, so the hub is asked for a namespace's token at most this often. */
const TOKEN_TTL_MS = 1000;

/** What a function URL gives. */
export type WebhookRequest = Pick<APIGatewayProxyEventV2, 'rawPath' | 'headers' | 'body' | 'isBase64Encoded'>;
export interface WebhookResponse {
  readonly statusCode: number;
  readonly body: string;
}
export type WebhookHandler = (request: WebhookRequest) => Promise<WebhookResponse>;
type WebhookServices = Pick<Services, 'queues' | 'telemetry'> & { readonly hub: KubeClient };

/** The same for a namespace that has no token, so that a caller learns nothing about the hub. */
const REFUSED: WebhookResponse = { statusCode: 401, body: 'the request is not signed with the token\n' };

async function readToken(hub: KubeClient, namespace: string): Promise<string> {
  const secret = await hub.get({ ...SECRETS, namespace, name: WEBHOOK_SECRET });
  return (secret && decodeData(secret).get('token')?.toString().trim()) ?? '';
}

/** The admin namespace's token speaks for every namespace. Returns how many upstreams are to be looked at. */
async function askToLook({ hub, queues }: WebhookServices, scope: string, body: Buffer): Promise<number> {
  const repository = repositoryIn(body);
  const bundles = await hub.list<Bundle>({ ...BUNDLES, namespace: scope === ADMIN_NAMESPACE ? undefined : scope });
  const uses = bundles.flatMap((bundle) =>
    originsOf(bundle.spec)
      .filter(({ origin }) => concerns(repository, origin))
      .map(({ origin }) => ({ ...keyOfBundle(bundle), upstream: upstreamId(origin) })),
  );
  const groups = Map.groupBy(uses, ({ namespace, upstream }) => `${namespace}/${upstream}`);
  const send = (group: typeof uses): Promise<void> => {
    const [{ namespace, upstream }] = group as [(typeof uses)[number]];
    const names = [...new Set(group.map(({ bundle }) => bundle))];
    return queues.send('pull', pullMessage(namespace, upstream, names, 'source'), randomUUID());
  };
  await Promise.all(groups.values().map(send));
  return groups.size;
}

/** Tells pull to look now. Nothing else is taken from a request, so a replayed one costs a poll and no more. */
export function createHandler(services: WebhookServices): WebhookHandler {
  const tokens = new LRUCache<string, string>({
    max: 1000,
    ttl: TOKEN_TTL_MS,
    fetchMethod: (namespace) => readToken(services.hub, namespace),
  });
  return async ({ rawPath, headers, body: text = '', isBase64Encoded }) => {
    const namespace = rawPath.replace(/^\/|\/$/g, '') || ADMIN_NAMESPACE;
    if (!claimsSignature(headers) || namespace.length > 63 || !DNS_LABEL.test(namespace)) return REFUSED;
    const body = Buffer.from(text, isBase64Encoded ? 'base64' : 'utf8');
    try {
      if (!isSigned(headers, body, (await tokens.fetch(namespace)) ?? '')) return REFUSED;
      return { statusCode: 202, body: `sources to look at: ${await askToLook(services, namespace, body)}\n` };
    } catch (error) {
      services.telemetry({ type: 'error', namespace, message: `webhook: ${messageOf(error)}` });
      return { statusCode: 503, body: 'try again later\n' };
    }
  };
}
