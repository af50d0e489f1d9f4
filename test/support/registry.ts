import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll } from 'vitest';
import { startReaper } from '../../infra/local/reaper.ts';
import { cachePath, findOnPath, toolPath } from '../../infra/local/toolchain.ts';
import { sha256 } from '../../lib/oci/content.ts';
import { writeTree } from '../../lib/trees/folder.ts';
import { treeOf } from './trees.ts';

export const LOGIN = { username: 'reader', password: 'pass:word-7f3a' };
export const BASIC = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
/** LOGIN with bcrypt, the only hash that the registry reads. */
const HTPASSWD = 'reader:$2b$04$nUgHaO8ICVgggJSof/QLD.L16cqzjCP19WKyiaoUVJANFgtPB.Wre\n';

type Files = Record<string, string | Buffer>;
type Handler = (request: IncomingMessage, response: ServerResponse) => unknown;

export function chartOf(name: string, version: string, metadata: object = {}): Files {
  return {
    'Chart.yaml': JSON.stringify({ apiVersion: 'v2', name, version, ...metadata }),
    'templates/map.yaml':
      'apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\ndata:\n  version: "{{ .Chart.Version }}"\n',
  };
}

/**
 * Real registries, Helm repositories and the programs that write to them, all on loopback and gone after the test file.
 * The programs get a proxy that refuses everything, so they can reach no transparency log or other outside server.
 */
export function usePublishing() {
  const root = mkdtempSync(join(tmpdir(), 'publishing-'));
  const reaper = startReaper(root);
  const closers: (() => void)[] = [];
  const outsideRequests: string[] = [];
  let proxy: string;

  /** A server that records what it is asked. */
  async function serve(handler: Handler, tls?: ServerOptions) {
    const requests: IncomingMessage[] = [];
    const server = (tls ? createTlsServer(tls) : createServer()).on('request', (request, response) => {
      requests.push(request);
      handler(request, response);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    closers.push(() => server.close().closeAllConnections());
    const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    return { host, url: `${tls ? 'https' : 'http'}://${host}`, requests, server };
  }

  beforeAll(async () => {
    const { url, server } = await serve((_, response) => response.writeHead(403).end());
    server.on('connect', (request, socket) => {
      outsideRequests.push(request.url!);
      socket.destroy();
    });
    proxy = url;
  });
  afterAll(async () => {
    for (const close of closers) close();
    await reaper.reap();
    if (outsideRequests.length > 0) throw new Error(`a program tried to reach ${outsideRequests.join(', ')}`);
  });

  function folder(files: Files = {}): string {
    const path = mkdtempSync(join(root, 'files-'));
    writeTree(treeOf(files), path);
    return path;
  }

  async function run(tool: 'helm' | 'flux' | 'oras' | 'cosign', args: string[], cwd = root): Promise<string> {
    const env = { HOME: root, TMPDIR: root, KUBECONFIG: '/dev/null', COSIGN_PASSWORD: '' };
    const options = { cwd, env: { ...env, HTTPS_PROXY: proxy, HTTP_PROXY: proxy }, maxBuffer: 2 ** 26 };
    return (await promisify(execFile)(await toolPath(tool), args, options)).stdout;
  }

  /** Plain HTTP. With `isPrivate` it asks for LOGIN. All registries of a test file hold the same repositories. */
  async function startRegistry({ isPrivate = false } = {}): Promise<string> {
    const program = findOnPath(['docker-registry']) ?? cachePath('docker-registry/usr/bin/docker-registry');
    if (!existsSync(program)) throw new Error("these tests need Debian's docker-registry; see docs/contributing.md");
    const settings = folder({ htpasswd: HTPASSWD });
    const config = {
      version: '0.1',
      log: { accesslog: { disabled: true } },
      storage: { filesystem: { rootdirectory: join(root, 'registry') } },
      http: { addr: '127.0.0.1:0', relativeurls: true },
      ...(isPrivate && { auth: { htpasswd: { realm: 'test', path: join(settings, 'htpasswd') } } }),
    };
    writeFileSync(join(settings, 'config.yml'), JSON.stringify(config));
    const child = reaper.spawn(program, ['serve', 'config.yml'], {
      cwd: settings,
      env: {},
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    return new Promise((resolve, reject) => {
      let log = '';
      child.once('exit', () => reject(new Error(`the registry ended: ${log}`)));
      child.stderr!.on('data', (chunk) => {
        log = log.slice(-4000) + chunk;
        const host = /listening on (127\.0\.0\.1:\d+)"/.exec(log)?.[1];
        if (host) resolve(host);
      });
    });
  }

  /** `helm package`, into a folder. Gives the path of the .tgz. */
  async function packageChart(files: Files, destination = folder()): Promise<string> {
    return (await run('helm', ['package', folder(files), '-d', destination])).trim().split(': ').at(-1)!;
  }

  /** A folder served with ETags. With `isPrivate` it asks for LOGIN. */
  async function startHelmRepository({ isPrivate = false } = {}) {
    const directory = folder();
    mkdirSync(join(directory, 'charts'));
    const { url, requests } = await serve(({ url, headers }, response) => {
      if (isPrivate && headers.authorization !== BASIC) return response.writeHead(401).end();
      const file = join(directory, new URL(url!, 'http://localhost').pathname);
      if (!existsSync(file)) return response.writeHead(404).end();
      const body = readFileSync(file);
      const etag = `"${sha256(body)}"`;
      return response.writeHead(headers['if-none-match'] === etag ? 304 : 200, { etag }).end(body);
    });
    const charts = join(directory, 'charts');
    const index = (...flags: string[]) => run('helm', ['repo', 'index', charts, ...flags]);
    const publish = async (...all: Files[]) => {
      for (const files of all) await packageChart(files, charts);
      await index();
    };
    return { url: `${url}/charts`, directory: charts, requests, index, publish };
  }

  return {
    serve,
    folder,
    run,
    startRegistry,
    startHelmRepository,
    packageChart,
    /** `reference` is `HOST/NAME:TAG`. Gives the digest. */
    async pushArtifact(reference: string, files: Files, revision = 'main@sha1:0a1b2c3'): Promise<string> {
      const flags = [
        `--path=${folder(files)}`,
        '--source=test',
        `--revision=${revision}`,
        '--insecure-registry',
        '-o=json',
      ];
      return JSON.parse(await run('flux', ['push', 'artifact', `oci://${reference}`, ...flags])).digest;
    },
    /** `repository` is `oci://HOST/PATH`. */
    async pushChart(repository: string, files: Files): Promise<void> {
      await run('helm', ['push', await packageChart(files), repository, '--plain-http']);
    },
    async cosignKey() {
      const directory = folder();
      await run('cosign', ['generate-key-pair'], directory);
      const offline = [
        '--key=cosign.key',
        '--tlog-upload=false',
        '--use-signing-config=false',
        '--allow-http-registry',
        '--yes',
      ];
      return {
        publicKey: readFileSync(join(directory, 'cosign.pub'), 'utf8'),
        /** `reference` is `HOST/NAME@DIGEST`. */
        sign: (reference: string, { isBundle = true } = {}) =>
          run('cosign', ['sign', ...offline, `--new-bundle-format=${isBundle}`, reference], directory),
        attest: (reference: string) =>
          run('cosign', ['attest', ...offline, '--predicate=cosign.pub', '--type=custom', reference], directory),
      };
    },
  };
}
