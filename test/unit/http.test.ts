import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { isAllowed } from '../../lib/http/allowed.ts';
import { HttpClient } from '../../lib/http/client.ts';

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const redirectTo =
  (location: () => string): RequestListener =>
  (_, response) =>
    response.writeHead(302, { location: location() }).end();
const open = new HttpClient({ allowed: 'any', insecure: true });
const maxBytes = 1000;

test.each([
  ['https://git.example/team', 'https://git.example/team', true],
  ['https://git.example/team/', 'https://GIT.example:443/team/a.git/info/refs?service=x', true],
  ['https://git.example/team', 'https://git.example/%74eam/a', true],
  ['https://git.example', 'https://git.example/any', true],
  ['ssh://git@git.example/team', 'ssh://git@Git.Example:22/team/a.git', true],
  ['https://git.example/team', 'https://git.example/team-b/a', false],
  ['https://git.example/team', 'https://git.example/team/../other', false],
  ['https://git.example/team', 'https://git.example/team/%2e%2e/other', false],
  ['https://git.example/team', 'https://git.example/team/..%2Fother', false],
  ['https://git.example/team', 'https://git.example/team/%252e%252e/other', false],
  ['https://git.example/team', 'https://git.example/team/..;/other', false],
  ['https://git.example/team', 'https://git.example/team\\..\\other', false],
  ['ssh://git.example/team', 'ssh://git.example/team/../other', false],
  ['https://git.example', 'https://git.example.other.example/', false],
  ['https://git.example', 'https://git.example@other.example/', false],
  ['https://git.example', 'https://git.example:8443/', false],
  ['https://git.example', 'http://git.example/', false],
  ['', 'https://git.example/', false],
])('the prefix %s allows %s: %s', (prefix, url, expected) => {
  expect(isAllowed([prefix], url)).toBe(expected);
});

test('credentials follow a redirect within the origin, and none that has left it', async () => {
  const seen: Record<string, unknown> = {};
  const next: Record<string, () => string> = { '/a': () => '/b', '/b': () => `${other}/c`, '/c': () => `${home}/d` };
  const listener: RequestListener = (request, response) => {
    seen[request.url!] = [request.headers.authorization, request.headers['x-token']];
    if (next[request.url!]) redirectTo(next[request.url!]!)(request, response);
    else response.end('done');
  };
  const [home, other] = [await serve(listener), await serve(listener)];
  const secrets = { headers: { authorization: 'one' }, credentials: { 'x-token': 'two' } };
  expect(String((await open.request({ url: `${home}/a`, maxBytes, ...secrets })).body)).toBe('done');
  const none = [undefined, undefined];
  expect(seen).toEqual({ '/a': ['one', 'two'], '/b': ['one', 'two'], '/c': none, '/d': none });
});

test('nothing is sent to a URL that is not allowed, nor over plain HTTP unless insecure', async () => {
  let requests = 0;
  const other = await serve((_, response) => response.end(String(++requests)));
  const home = await serve(redirectTo(() => other));
  const tenant = new HttpClient({ allowed: [home], insecure: true });
  const refused = { failure: 'NotAllowed' };
  await expect(tenant.request({ url: home, maxBytes })).rejects.toMatchObject(refused);
  await expect(tenant.request({ url: other, maxBytes })).rejects.toMatchObject(refused);
  await expect(new HttpClient({ allowed: 'any' }).request({ url: other, maxBytes })).rejects.toMatchObject(refused);
  expect(requests).toBe(0);
});

test('a body past the limit is refused without waiting for its end, compressed or not', async () => {
  const url = await serve((request, response) => {
    if (request.url === '/declared') response.writeHead(200, { 'content-length': 5000 }).write('x');
    else if (request.url === '/streamed') response.write('x'.repeat(2000));
    else response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('x'.repeat(50_000)));
  });
  for (const path of ['/declared', '/streamed', '/gzipped']) {
    await expect(open.request({ url: url + path, maxBytes, gzip: true })).rejects.toMatchObject({
      failure: 'TooLarge',
    });
  }
  expect((await open.request({ url: `${url}/gzipped`, maxBytes: 50_000, gzip: true })).body).toHaveLength(50_000);
});

test('errors name the cause and no credential', async () => {
  const silent = await serve(() => undefined);
  const loop = await serve(redirectTo(() => '/?token=hunter2'));
  const failures = [
    [{ url: silent, deadlineMs: 20 }, 'did not answer in time'],
    [{ url: `${loop}/hunter2`, hasSecretPath: true }, 'redirects more than 5 times'],
    [{ url: loop.replace('//', '//me:hunter2@') }, 'put credentials in a Secret'],
    [{ url: loop, credentials: { authorization: 'hunter2\nx' } }, 'a header cannot carry'],
  ] as const;
  for (const [request, cause] of failures) {
    const { message } = await open.request({ ...request, maxBytes }).catch((error) => error);
    expect(message).toContain(cause);
    expect(message).not.toContain('hunter2');
  }
});
