import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { WebhookHandler, WebhookResponse } from '../../functions/webhook/handler.ts';

/** As for a function URL. */
const MAX_BODY_BYTES = 6 * 2 ** 20;

export interface WebhookServer {
  readonly url: string;
  stop(): Promise<void>;
}

async function answer(handler: WebhookHandler, request: IncomingMessage): Promise<WebhookResponse> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) return { statusCode: 413, body: 'the request is larger than 6 MiB\n' };
    chunks.push(chunk);
  }
  return handler({
    rawPath: request.url?.split('?')[0] ?? '/',
    headers: Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, String(value)])),
    body: Buffer.concat(chunks).toString('base64'),
    isBase64Encoded: true,
  });
}

/** Stands in for the webhook's function URL, on loopback. Port 0 takes any that is free. */
export async function startWebhookServer(handler: WebhookHandler, port: number): Promise<WebhookServer> {
  const server = createServer((request, response) => {
    answer(handler, request).then(
      ({ statusCode, body }) => response.writeHead(statusCode, { connection: 'close' }).end(body),
      () => response.destroy(),
    );
  });
  await once(server.listen(port, '127.0.0.1').unref(), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async stop() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}
