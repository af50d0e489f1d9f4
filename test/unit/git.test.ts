import { execFileSync } from 'node:child_process';
import { createHash, generateKeyPairSync, randomBytes, verify } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import type { GitAccess } from '../../lib/git/access.ts';
import { parseAddress } from '../../lib/git/address.ts';
import type { Wants } from '../../lib/git/checkout.ts';
import { codeCommitLogin, codeCommitRegion } from '../../lib/git/codecommit.ts';
import { knownKeys } from '../../lib/git/known-hosts.ts';
import { GIT_LIMITS, Meter } from '../../lib/git/limits.ts';
import { chargeUnpacked } from '../../lib/git/pack-size.ts';
import type { GitRef } from '../../lib/git/refs.ts';
import { withRepository } from '../../lib/git/repository.ts';
import { HttpClient } from '../../lib/http/client.ts';
import type { FetchError } from '../../lib/http/errors.ts';
import { TreeBudget } from '../../lib/trees/limits.ts';
import { basicAuth, GIT_ENV, type GitServer, startGitServer, type TestRepository } from '../support/git-server.ts';
import { type SshServer, startSshServer } from '../support/git-ssh-server.ts';
import { textsOf } from '../support/trees.ts';

const http = new HttpClient({ allowed: 'any', insecure: true });
const LFS = `version https://git-lfs.github.com/spec/v1\noid sha256:${'a'.repeat(64)}\nsize 12\n`;

let server: GitServer;
let ssh: SshServer;
let app: TestRepository;
let identity: string;
let commits: Record<'first' | 'second' | 'third' | 'head', string>;
let made = 0;

const scratch = () => join(mkdtempSync(join(server.root, 'scratch-')), 'file');
const run = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });
const newRepository = () => server.repository(`made-${made++}`);

function newIdentity(...options: string[]): string {
  const file = scratch();
  run('ssh-keygen', '-q', '-N', '', '-f', file, ...options);
  ssh.authorized.push(readFileSync(`${file}.pub`, 'utf8'));
  return readFileSync(file, 'utf8');
}

const overHttp = ({ url }: { url: string }, secret?: GitAccess['secret']): GitAccess => ({ url, http, secret });

const overSsh = ({ directory }: { directory: string }, secret?: GitAccess['secret']): GitAccess => ({
  url: `ssh://deploy@127.0.0.1:${ssh.port}${directory}`,
  http,
  secret: { identity, known_hosts: ssh.knownHosts.join('\n'), ...secret },
});

const pull = (access: GitAccess, ref: GitRef = {}, wants?: Wants) =>
  withRepository(access, async (repository) => repository.fetch(await repository.resolve(ref), wants));

const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => 'no failure',
    ({ failure, message }: FetchError) => `${failure}: ${message}`,
  );

/** The files that a reader of a real checkout finds, through symlinks too. */
function filesOnDisk(directory: string, prefix = ''): [string, Buffer][] {
  return readdirSync(directory)
    .filter((name) => name !== '.git')
    .flatMap((name): [string, Buffer][] => {
      const path = join(directory, name);
      return statSync(path).isFile() ? [[prefix + name, readFileSync(path)]] : filesOnDisk(path, `${prefix}${name}/`);
    });
}

beforeAll(async () => {
  server = await startGitServer();
  ssh = await startSshServer(server.root);
  identity = newIdentity('-t', 'ed25519');
  app = server.repository('app');
  const first = app.commit({ version: 'first' });
  app.git('tag', 'v1.2.0');
  const second = app.commit({ version: 'second' });
  app.git('tag', '--annotate', '--message', 'Release', 'v1.10.0');
  app.git('branch', 'release/1');
  app.git('branch', 'release/10', first);
  const third = app.commit({ version: 'third' });
  const similar = Array.from({ length: 400 }, (_, line) => `line ${line}\n`).join('');
  const files = {
    'base/a.yaml': similar,
    'base/b.yaml': `${similar}more\n`,
    'base/empty': '',
    'base/link.yaml': { link: '../version' },
    'odd/naïve name\\x2d.yaml': 'odd',
    'odd/binary': randomBytes(200_000),
    'prod/base': { link: '../base/' },
    'prod/chained.yaml': { link: './base/link.yaml' },
    'prod/through.yaml': { link: 'base/../version' },
  };
  commits = { first, second, third, head: app.commit(files, 'Add the overlays\n\nWith a body.') };
  app.git('tag', 'v2.0.0-rc.1');
});

beforeEach(() => {
  Object.assign(server, { v2: true, authorization: undefined, intercept: undefined });
  ssh.v2 = true;
  server.requests.length = 0;
  ssh.logins.length = 0;
});

afterAll(async () => {
  await ssh.stop();
  await server.stop();
});

describe.each([
  ['HTTP', overHttp, true],
  ['HTTP without protocol v2', overHttp, false],
  ['SSH', overSsh, true],
  ['SSH without protocol v2', overSsh, false],
] as const)('over %s', (_name, over, v2) => {
  beforeEach(() => {
    server.v2 = v2;
    ssh.v2 = v2;
  });

  test('the files are those of a checkout, and the commit is as git shows it', async () => {
    const { tree, commit, unreadable } = await pull(over(app));
    expect(tree).toEqual(new Map(filesOnDisk(app.directory)));
    const [sha, author, seconds, subject] = app.git('log', '-1', '--format=%H%n%an <%ae>%n%ct%n%s').split('\n');
    expect({ ...commit, time: Date.parse(commit.time) }).toEqual({
      sha,
      author,
      time: Number(seconds) * 1000,
      subject,
    });
    expect([...unreadable]).toEqual([]);
  });

  test('each kind of ref leads to its commit, in one session', async () => {
    const cases: [GitRef, keyof typeof commits, string?][] = [
      [{}, 'head', 'refs/heads/main'],
      [{ branch: 'release/1' }, 'second', 'refs/heads/release/1'],
      [{ tag: 'v1.2.0' }, 'first', 'refs/tags/v1.2.0'],
      [{ tag: 'v1.10.0' }, 'second', 'refs/tags/v1.10.0'],
      [{ semver: '>=1.0, <3' }, 'second', 'refs/tags/v1.10.0'],
      [{ commit: commits.third.toUpperCase(), branch: 'main' }, 'third'],
    ];
    await withRepository(over(app), async (repository) => {
      for (const [ref, which, name] of cases) {
        const at = await repository.resolve(ref);
        expect(at).toEqual({ commit: commits[which], name });
        const { tree } = await repository.fetch(at, (path) => path === 'version');
        expect(textsOf(tree)).toEqual({ version: which === 'head' ? 'third' : which });
      }
    });
  });

  test('what is missing is named', async () => {
    const failures = await withRepository(over(app), (repository) =>
      Promise.all([
        failureOf(repository.fetch({ commit: 'a'.repeat(40) })),
        ...[{ branch: 'release' }, { tag: 'main' }, { semver: '3.x' }, { commit: 'abc1234' }, { branch: 'a b' }].map(
          (ref) => failureOf(repository.resolve(ref)),
        ),
      ]),
    );
    expect(
      failures.map((text) => text.replace(`${parseAddress(over(app).url).url.replace('deploy@', '')}: `, '')),
    ).toEqual([
      `NotFound: there is no commit ${'a'.repeat(40)}`,
      'NotFound: there is no branch release',
      'NotFound: there is no tag main',
      'NotFound: no tag is a version in the range "3.x"',
      'Invalid: a commit must be given by all 40 digits of its hash',
      'Invalid: "refs/heads/a b" is not a name that git allows for a branch or tag',
    ]);
    expect(await failureOf(pull(over(newRepository())))).toMatch(/^NotFound: .*the repository is empty$/);
    const absent = { url: `${app.url}x`, directory: `${app.directory}x` };
    expect(await failureOf(pull(over(absent)))).toMatch(/^NotFound: .*no such repository/);
  });

  test('a ref that moves after it was resolved gives the resolved commit, or says that it moved', async () => {
    const moving = newRepository();
    const commit = moving.commit({ file: 'old' });
    const fetchOld = () => withRepository(over(moving), (one) => one.fetch({ commit, name: 'refs/heads/main' }));
    moving.commit({ file: 'new' });
    expect(textsOf((await fetchOld()).tree)).toEqual({ file: 'old' });

    moving.git('update-ref', 'refs/heads/main', moving.git('commit-tree', '-m', 'Start again', 'HEAD^{tree}'));
    moving.git('reflog', 'expire', '--expire=now', '--all');
    moving.git('prune');
    expect(await failureOf(fetchOld())).toMatch(/^Unreachable: .*refs\/heads\/main moved away from/);
  });

  test.each([
    ['packBytes', 100_000, /download is larger|answer is larger/],
    ['unpackedBytes', 100_000, /larger than .* when unpacked/],
    ['objectBytes', 100_000, /a file is larger/],
    ['objects', 5, /more than 5 git objects/],
    ['refBytes', 100, /list of refs is larger|answer is larger/],
  ])('a repository past %s is refused', async (name, limit, message) => {
    const failure = await failureOf(pull({ ...over(app), limits: { [name]: limit } }));
    expect(failure).toMatch(/^TooLarge: /);
    expect(failure).toMatch(message);
  });
});

describe('content', () => {
  const blobsAsked = () => server.requests.flatMap(({ body }) => body.match(/(?<=want )\w+/g) ?? []);

  test('a poll asks for one ref and for no object', async () => {
    await withRepository(overHttp(app), (repository) => repository.resolve({ branch: 'main' }));
    expect(server.requests.map(({ body }) => /ref-prefix \S+?(?=0000|\s)|want/.exec(body)?.[0])).toEqual([
      undefined,
      'ref-prefix refs/heads/main',
    ]);
  });

  test('only the wanted files are sent, and a wider fetch asks for nothing twice', async () => {
    await withRepository({ ...overHttp(app), limits: { packBytes: 100_000 } }, async (repository) => {
      const at = await repository.resolve();
      const { tree } = await repository.fetch(at, (path) => path.startsWith('prod/'));
      expect(tree).toEqual(new Map(filesOnDisk(join(app.directory, 'prod'), 'prod/')));
      const wider = await repository.fetch(at, (path) => path !== 'odd/binary');
      expect(wider.tree.size).toBe(filesOnDisk(app.directory).length - 1);
    });
    expect(blobsAsked()).toEqual([...new Set(blobsAsked())]);
  });

  test('a server that has filters and refuses blobs by id sends the whole commit', async () => {
    server.intercept = (_request, response, body) =>
      body.includes('want') && !body.includes('deepen') && response.end('0013ERR not our ref');
    expect(textsOf((await pull(overHttp(app), {}, (path) => path === 'version')).tree)).toEqual({ version: 'third' });
  });

  test('submodules, LFS pointers and links that lead nowhere are listed as unreadable', async () => {
    const mixed = newRepository();
    mixed.commit({
      'app/a.yaml': 'a',
      'app/logo.png': LFS,
      'lfs/big.yaml': LFS,
      'absolute/a.yaml': { link: join(app.directory, 'version') },
      'outside/a.yaml': { link: '../../app.git/version' },
      'dangling/a.yaml': { link: 'gone' },
      'loop/a': { link: 'a' },
      'parent/up': { link: '..' },
      'into/a.yaml': { link: '../vendor/charts/a.yaml' },
    });
    mixed.git('update-index', '--add', '--cacheinfo', `160000,${commits.head},vendor/charts`);
    mixed.git('commit', '--message', 'Add a submodule');
    const { tree, unreadable } = await pull(overHttp(mixed));
    expect(textsOf(tree)).toEqual({ 'app/a.yaml': 'a' });
    const mayBeFolder = (message: RegExp) => ({ message: expect.stringMatching(message), folder: true });
    expect(Object.fromEntries(unreadable)).toEqual({
      'app/logo.png': { message: expect.stringMatching(/is kept in Git LFS/) },
      'lfs/big.yaml': { message: expect.stringMatching(/^lfs\/big.yaml is kept in Git LFS/) },
      'absolute/a.yaml': mayBeFolder(/leads outside/),
      'outside/a.yaml': mayBeFolder(/leads outside/),
      'dangling/a.yaml': mayBeFolder(/to nothing/),
      'loop/a': mayBeFolder(/back to itself/),
      'parent/up': mayBeFolder(/back to itself/),
      'into/a.yaml': mayBeFolder(/to nothing/),
      'vendor/charts': mayBeFolder(/^vendor\/charts is a submodule/),
    });
  });

  test('a range passes over tags that are a build number, a date or a short version', async () => {
    const tagged = newRepository();
    tagged.commit({ a: 'a' });
    for (const tag of ['v1.2.3', '8812345', '2026-01-08', 'v2', '1.3']) tagged.git('tag', tag);
    const resolve = (semver: string) => withRepository(overHttp(tagged), (one) => one.resolve({ semver }));
    for (const range of ['>=1.0.0', '>=1.0.0-0']) expect((await resolve(range)).name).toBe('refs/tags/v1.2.3');
  });

  test('the files of a pack are counted exactly before it is indexed, deltas included', () => {
    const similar = newRepository();
    const shared = randomBytes(20_000);
    similar.commit(Object.fromEntries([...'abcd'].map((name) => [name, Buffer.concat([shared, Buffer.from(name)])])));
    const args = ['pack-objects', '--quiet', '--revs', '--stdout', '--delta-base-offset'];
    const pack = execFileSync('git', args, { cwd: similar.directory, env: GIT_ENV, input: 'HEAD\n' });
    expect(pack.length).toBeLessThan(2 * shared.length);
    const charge = (bytes: number) => () =>
      chargeUnpacked(pack, new Meter(GIT_LIMITS), new TreeBudget({ bytes, files: 4 }));
    expect(charge(4 * 20_001)).not.toThrow();
    expect(charge(4 * 20_001 - 1)).toThrow('the files are larger than the limit');
  });

  test('links that multiply folders are refused at the limit', async () => {
    const doubling = newRepository();
    const links = Array.from({ length: 30 }, (_, level) =>
      ['a', 'b'].map((name) => [`d${level}/${name}`, { link: `../d${level + 1}` }]),
    );
    doubling.commit({ ...Object.fromEntries(links.flat()), 'd30/file': '' });
    expect(await failureOf(pull(overHttp(doubling)))).toMatch(/^TooLarge: .*more folders than the limit of 100,000/);
  });

  test('a small delta that declares a huge file is refused before it is applied', () => {
    const delta = Buffer.of(1, 0x80, 0x80, 0x80, 0x80, 0x08, 0x90, 1);
    const head = Buffer.concat([Buffer.from('PACK\0\0\0\x02\0\0\0\x01'), Buffer.of(0x70 | delta.length)]);
    const pack = Buffer.concat([head, Buffer.alloc(20), deflateSync(delta)]);
    expect(() => chargeUnpacked(pack, new Meter(GIT_LIMITS))).toThrow('a file is larger than 32 MiB');
    expect(() => chargeUnpacked(pack.subarray(0, -6), new Meter(GIT_LIMITS))).toThrow('damaged pack');
  });
});

describe('HTTP credentials', () => {
  test.each([
    [{ username: 'ci', password: 'p:ss word\r\n' }, basicAuth('ci', 'p:ss word')],
    [{ bearerToken: '\uFEFFtoken\n' }, 'Bearer token'],
  ])('%j opens a private repository', async (secret, authorization) => {
    server.authorization = authorization;
    expect((await pull(overHttp(app, secret))).commit.sha).toBe(commits.head);
    expect(await failureOf(pull(overHttp(app, { password: 'wrong' })))).toMatch(/^Unauthorized: .*HTTP 401/);
  });

  test.each([
    ['repeats the password', '0020ERR access denied: hunter22\n', /^Unauthorized: .*access denied: (?!hunter22)/],
    ['is a web page', '<html>hunter22</html>', /is not git's smart protocol/],
    ['is cut off', '000eversion 2\n', /^Unreachable: .*ended early/],
  ])('an answer that %s gives a plain message', async (_name, answer, message) => {
    server.intercept = (_request, response) => response.end(answer);
    expect(await failureOf(pull(overHttp(app, { password: 'hunter22' })))).toMatch(message);
  });

  test('a server that is down is unreachable', async () => {
    server.intercept = (request) => request.socket.destroy();
    expect(await failureOf(pull(overHttp(app)))).toMatch(/^Unreachable: http:.*app.git: /);
  });

  test('a repository that has moved to another origin is followed without the credentials', async () => {
    const old = await startGitServer();
    onTestFinished(() => old.stop());
    old.intercept = (request, response) => response.writeHead(301, { location: server.url + request.url }).end();
    expect((await pull(overHttp({ url: `${old.url}/app.git/` }, { password: 'p' }))).commit.sha).toBe(commits.head);
    expect(old.requests.map(({ authorization }) => authorization)).toEqual([basicAuth('git', 'p')]);
    expect(server.requests.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test("a server with a private CA that asks for a client certificate takes the Secret's", async () => {
    const file = scratch();
    const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
    const curve = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256'];
    const cert = run('openssl', 'req', '-x509', '-nodes', '-keyout', file, ...curve, ...subject);
    const key = readFileSync(file, 'utf8');
    const secure = await startGitServer({ cert, key, ca: cert, requestCert: true });
    onTestFinished(() => secure.stop());
    const repository = secure.repository('private');
    const sha = repository.commit({ a: 'a' });
    const client = { 'tls.crt': cert, 'tls.key': key };
    expect((await pull(overHttp(repository, { ...client, 'ca.crt': cert }))).commit.sha).toBe(sha);
    expect(await failureOf(pull(overHttp(repository, client)))).toMatch(/TLS handshake failed/);
    expect(await failureOf(pull(overHttp(repository, { caFile: cert })))).toMatch(/^Unreachable/);
  });

  test("a GitHub App's token is made once, and again after it is refused", async () => {
    const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    let issued = 0;
    server.intercept = ({ url, headers }, response) => {
      if (!url!.startsWith('/api/v3/')) return false;
      const [head, claims, signature] = headers.authorization!.slice('Bearer '.length).split('.');
      const isSigned = verify(
        'sha256',
        Buffer.from(`${head}.${claims}`),
        publicKey,
        Buffer.from(signature!, 'base64url'),
      );
      if (!isSigned || JSON.parse(Buffer.from(claims!, 'base64url').toString()).iss !== 7)
        return response.writeHead(401).end();
      if (url === '/api/v3/repos/app/installation') return response.end('{"id":42}');
      if (url !== '/api/v3/app/installations/42/access_tokens') return response.writeHead(404).end();
      server.authorization = basicAuth('x-access-token', `token-${++issued}`);
      return response.writeHead(201).end(JSON.stringify({ token: `token-${issued}` }));
    };
    const secret = {
      githubAppID: '7',
      githubAppPrivateKey: String(privateKey.export({ type: 'pkcs1', format: 'pem' })),
    };
    const poll = (more = {}) =>
      failureOf(withRepository(overHttp(app, { ...secret, ...more }), (one) => one.resolve()));
    expect([await poll(), await poll(), issued]).toEqual(['no failure', 'no failure', 1]);
    server.authorization = 'revoked';
    expect([await poll(), await poll(), issued]).toEqual([expect.stringMatching(/^Unauthorized/), 'no failure', 2]);
    expect(await poll({ githubAppInstallationID: '42' })).toBe('no failure');
    expect(await poll({ githubAppInstallationID: '43' })).toMatch(/^NotFound: .*installation/);
    expect(await poll({ githubAppPrivateKey: 'text' })).toMatch(/^Invalid: .*not an RSA private key/);
  });

  test("CodeCommit's password is the one that botocore signs, and no other host gets one", async () => {
    const url = new URL('https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/fleet');
    const aws = { accessKeyId: 'AKID', secretAccessKey: 'secret', sessionToken: 'session' };
    expect(codeCommitLogin(url, codeCommitRegion(url)!, aws, new Date('2027-01-02T03:04:05Z'))).toEqual([
      'AKID%session',
      '20270102T030405Z0806e9594c532254d976cd69f1a7cb46f29023473e7c70fd8a24854cf0afc320',
    ]);
    expect(codeCommitRegion(new URL('https://git-codecommit.eu-west-1.amazonaws.com.example/x'))).toBeUndefined();
    await pull({ ...overHttp(app), aws: async () => aws });
    expect(server.requests.filter(({ authorization }) => authorization)).toEqual([]);
  });
});

describe('SSH credentials', () => {
  const poll = (secret: GitAccess['secret']) => failureOf(withRepository(overSsh(app, secret), (one) => one.resolve()));

  test('a key opens the repository in each of the usual formats', async () => {
    const locked = newIdentity('-t', 'ed25519', '-N', 'open sesame', '-a', '2');
    const { privateKey, publicKey } = generateKeyPairSync('ed25519');
    const point = Buffer.from(publicKey.export({ format: 'jwk' }).x!, 'base64url');
    const blob = Buffer.concat([Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'), point]);
    ssh.authorized.push(`ssh-ed25519 ${blob.toString('base64')}`);
    const secrets: GitAccess['secret'][] = [
      { identity: identity.replaceAll('\n', '\r\n') },
      { identity: locked, password: 'open sesame\n' },
      { identity: newIdentity('-t', 'rsa', '-b', '2048', '-m', 'PKCS8') },
      { identity: newIdentity('-t', 'ecdsa', '-m', 'PEM') },
      {
        identity: newIdentity('-t', 'ecdsa', '-b', '384', '-m', 'PKCS8', '-N', 'open sesame'),
        password: 'open sesame',
      },
      { identity: String(privateKey.export({ type: 'pkcs8', format: 'pem' })) },
    ];
    for (const secret of secrets) expect(await poll(secret)).toBe('no failure');
    expect(new Set(ssh.logins)).toEqual(new Set(['deploy']));
    expect(await poll({ identity: locked })).toMatch(/^Invalid: .*needs its passphrase/);
    expect(await poll({ identity: locked, password: 'wrong' })).toMatch(/^Invalid: .*not its passphrase/);
    ssh.authorized.splice(ssh.authorized.indexOf(`ssh-ed25519 ${blob.toString('base64')}`), 1);
    expect(await poll(secrets.at(-1))).toMatch(/^Unauthorized: .*the SSH key was refused/);
  });

  test('a host is known by any one of its keys, hashed or not', async () => {
    const file = scratch();
    writeFileSync(file, `${ssh.knownHosts[1]}\n`);
    run('ssh-keygen', '-H', '-f', file);
    const hashed = readFileSync(file, 'utf8');
    expect(hashed).toMatch(/^\|1\|/);
    for (const known_hosts of [hashed, `# a comment\r\nother,${ssh.knownHosts[0]} note\r\n`]) {
      expect(await poll({ known_hosts })).toBe('no failure');
    }
  });

  test('an unknown, changed or revoked host key is refused before any login', async () => {
    const [known] = ssh.knownHosts as [string];
    const shown = createHash('sha256').update(known.split(' ')[2]!, 'base64').digest('base64').slice(0, -1);
    const changed = await poll({ known_hosts: `[127.0.0.1]:${ssh.port} ${ssh.authorized[0]}` });
    expect(changed).toContain(`SHA256:${shown}, is not the one in known_hosts`);
    expect(await poll({ known_hosts: `${known}\n@revoked ${known}` })).toMatch(/^Unverified: .*is revoked/);
    expect(await poll({ known_hosts: known.replace(/^\S+/, '127.0.0.1') })).toMatch(/^Unverified: .*no host key for/);
    expect(await poll({ known_hosts: '' })).toMatch(/^Invalid: .*needs a Secret with identity and known_hosts/);
    expect(ssh.logins).toEqual([]);
  });

  test('a URL that is not allowed, or a time that is up, makes no connection', async () => {
    const fenced = new HttpClient({ allowed: [`ssh://127.0.0.1:${ssh.port}/team`] });
    expect(await failureOf(pull({ ...overSsh(app), http: fenced }))).toMatch(/^NotAllowed/);
    const late = new HttpClient({ allowed: 'any', signal: AbortSignal.abort() });
    expect(await failureOf(pull({ ...overSsh(app), http: late }))).toMatch(/did not answer in time/);
    expect(ssh.logins).toEqual([]);
  });

  test("a path with a shell's characters names a repository", async () => {
    const odd = server.repository("it's $HOME; really!");
    const sha = odd.commit({ a: 'a' });
    expect((await pull(overSsh(odd))).commit.sha).toBe(sha);
  });

  test.each([
    ['*.example.com', true],
    ['git.example.co?', true],
    ['GIT.example.com', true],
    ['*.example.com,!git.example.com', false],
    ['gitxexample.com', false],
    ['[git.example.com]:2222', false],
    ['@cert-authority git.example.com', false],
  ])('whether the known_hosts entry %s is for git.example.com: %s', (hosts, matches) => {
    expect(knownKeys(`${hosts} ssh-ed25519 AAAA`, 'git.example.com')).toHaveLength(Number(matches));
  });
});

describe('URLs', () => {
  test.each([
    ['git@Example.com:team/app.git', { host: 'example.com', port: 22, user: 'git', path: 'team/app.git' }],
    ['example.com:/srv/app', { url: 'ssh://example.com/srv/app', path: '/srv/app' }],
    ['ssh://git@[::1]:2222/~ci/my%20app', { host: '::1', port: 2222, path: '~ci/my app' }],
    [' https://org@example.com/a/_git/b/\n', { url: 'https://example.com/a/_git/b' }],
  ])('%j is read', (url, expected) => expect(parseAddress(url)).toMatchObject(expected));

  test.each([
    'https://ci:hunter22@example.com/a',
    'ci:hunter22@example.com:a',
    'https://example.com/a?token=hunter22',
    'file:///srv/hunter22',
    'ext::hunter22',
    '/srv/hunter22',
    'git@example.com:--hunter22',
    'git@example.com:team/../hunter22',
    'ssh://example.com/team/..%2fhunter22',
  ])('%j is refused without being repeated', (url) => {
    expect(() => parseAddress(url)).toThrow(/^the git URL (?!.*hunter22)/);
  });
});
