import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { type Any, until } from './cluster.ts';

export interface Received {
  method: string;
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  json: Any;
  at: number;
  status?: number;
}

export interface Answer {
  status: number;
  headers?: Record<string, string>;
  body?: string;
}

/** An HTTP server on loopback for the length of one test. Set `answer` to make it fail or hang. */
export async function startReceiver() {
  const requests: Received[] = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const { method = '', url: path = '', headers } = request;
    const received: Received = { method, path, headers, body, json: body && JSON.parse(body), at: Date.now() };
    requests.push(received);
    const answer = await receiver.answer(received);
    received.status = answer.status;
    response.writeHead(answer.status, answer.headers).end(answer.body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const receiver = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    answer: (_: Received): Answer | Promise<Answer> => ({ status: 200 }),
    /** The `data` of the CloudEvents that it has taken. */
    taken: (): Any[] => requests.filter(({ status }) => status === 200).map(({ json }) => json.data),
    /** Waits until it has taken this many, and gives their events. */
    async events(count: number): Promise<string[]> {
      await until(
        () => `${count} events: ${JSON.stringify(receiver.taken())}`,
        async () => receiver.taken().length >= count,
      );
      return receiver.taken().map(({ event }) => event);
    },
  };
  return receiver;
}
