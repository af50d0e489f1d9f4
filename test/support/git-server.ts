import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** Nothing of the developer's own git configuration applies. */
export const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Test Author',
  GIT_AUTHOR_EMAIL: 'author@example.com',
  GIT_COMMITTER_NAME: 'Test Committer',
  GIT_COMMITTER_EMAIL: 'committer@example.com',
};

/** By path: a file's content, a symlink, or null to delete. */
export type Changes = Record<string, string | Buffer | { link: string } | null>;

export interface TestRepository {
  readonly url: string;
  /** The working tree, on the branch `main`. What is committed there is served at once. */
  readonly directory: string;
  git(...args: string[]): string;
  /** Returns the commit's hash. */
  commit(changes: Changes, message?: string): string;
}

export interface GitServer {
  readonly url: string;
  /** The folder that holds the repositories. */
  readonly root: string;
  readonly requests: { method: string; url: string; authorization?: string; body: string }[];
  /** When set, a request with any other `Authorization` header gets 401. */
  authorization?: string;
  /** False for a server that does not know protocol v2. */
  v2: boolean;
  /** Sees each request first, and returns true if it has answered. */
  intercept?: (request: IncomingMessage, response: ServerResponse, body: string) => unknown;
  repository(name: string): TestRepository;
  stop(): Promise<void>;
}

export const basicAuth = (username: string, password: string) => `Basic ${btoa(`${username}:${password}`)}`;

function createRepository(directory: string, url: string): TestRepository {
  const git = (...args: string[]) =>
    execFileSync('git', args, { cwd: directory, env: GIT_ENV, encoding: 'utf8', stdio: 'pipe' }).trim();
  mkdirSync(directory, { recursive: true });
  git('init', '--quiet', '--template=', '--initial-branch=main');
  git('config', 'uploadpack.allowFilter', 'true');
  git('config', 'maintenance.auto', 'false');
  const commit = (changes: Changes, message = 'Change files') => {
    for (const [path, content] of Object.entries(changes)) {
      const file = join(directory, path);
      rmSync(file, { recursive: true, force: true });
      if (content === null) continue;
      mkdirSync(dirname(file), { recursive: true });
      if (typeof content === 'string' || Buffer.isBuffer(content)) writeFileSync(file, content);
      else symlinkSync(content.link, file);
    }
    git('add', '--all');
    git('commit', '--quiet', '--allow-empty', '--message', message);
    return git('rev-parse', 'HEAD');
  };
  return { url, directory, git, commit };
}

/** Runs `git http-backend` as a CGI program. */
function runBackend({ root, v2 }: GitServer, request: IncomingMessage, body: Buffer, response: ServerResponse): void {
  const [path, query = ''] = request.url!.split('?');
  const env = {
    ...GIT_ENV,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    GIT_PROTOCOL: v2 ? request.headers['git-protocol']?.toString() : undefined,
    PATH_INFO: decodeURIComponent(path!),
    QUERY_STRING: query,
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers['content-type'],
    HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
  };
  const child = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  child.stdin.on('error', () => undefined).end(body);
  response.on('close', () => child.stdout.destroy());
  let head = Buffer.alloc(0);
  child.stdout.on('data', function readHead(chunk: Buffer) {
    head = Buffer.concat([head, chunk]);
    const end = head.indexOf('\r\n\r\n');
    if (end < 0) return;
    const lines = head.toString('latin1', 0, end).split('\r\n');
    const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(Status, 10), headers).write(head.subarray(end + 4));
    child.stdout.off('data', readHead).pipe(response);
  });
}

/** Serves real repositories on loopback: over HTTPS with `tls`, and otherwise over plain HTTP. */
export async function startGitServer(tls?: ServerOptions): Promise<GitServer> {
  const handle = async (request: IncomingMessage, response: ServerResponse) => {
    const body = Buffer.concat(await request.toArray().catch(() => []));
    const { authorization } = request.headers;
    served.requests.push({ method: request.method!, url: request.url!, authorization, body: body.toString() });
    if (await served.intercept?.(request, response, body.toString())) return;
    if (served.authorization && authorization !== served.authorization) response.writeHead(401).end();
    else runBackend(served, request, body, response);
  };
  const server = tls ? createTlsServer(tls, handle) : createServer(handle);
  // A test that runs git synchronously must not find its idle connection closed.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const root = mkdtempSync(join(tmpdir(), 'kubeferry-git-'));
  const served: GitServer = {
    url,
    root,
    requests: [],
    v2: true,
    repository: (name) => createRepository(join(root, `${name}.git`), `${url}/${name}.git`),
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
  return served;
}
