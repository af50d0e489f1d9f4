import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { request as httpRequest } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { credentialsIn } from '../../lib/oci/access.ts';
import { fetchArtifact, resolveArtifact } from '../../lib/oci/artifact.ts';
import { sha256 } from '../../lib/oci/content.ts';
import { ecrCredentials, ecrRegion } from '../../lib/oci/ecr.ts';
import { packTree } from '../../lib/trees/archive.ts';
import { accessWith, failureOf } from '../support/fetching.ts';
import { BASIC, LOGIN, usePublishing } from '../support/registry.ts';
import { textsOf, treeOf } from '../support/trees.ts';

const { serve, folder, run, startRegistry, pushArtifact, cosignKey } = usePublishing();
const FILES = { 'a.yaml': 'a: 1\n', 'sub/b.yaml': 'b: 2\n' };
const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
const INDEX = 'application/vnd.oci.image.index.v1+json';
let host: string;
let digest: string;

beforeAll(async () => {
  host = await startRegistry();
  digest = await pushArtifact(`${host}/team/app:latest`, FILES);
});

const appAt = (server: string) => ({ url: `oci://${server}/team/app` });
const oras = (args: string[], cwd?: string) => run('oras', [...args, '--plain-http'], cwd);

async function pull(reference, access = accessWith(), keys?) {
  return textsOf((await fetchArtifact(await resolveArtifact(reference, access), access, keys)).tree);
}

async function getManifest(name: string, reference: string) {
  const headers = { accept: `${MANIFEST}, ${INDEX}` };
  return (await fetch(`http://${host}/v2/${name}/manifests/${reference}`, { headers })).json();
}

async function putManifest(name: string, tag: string, manifest) {
  const body = JSON.stringify(manifest);
  const headers = { 'content-type': manifest.mediaType };
  const response = await fetch(`http://${host}/v2/${name}/manifests/${tag}`, { method: 'PUT', headers, body });
  expect(response.status, await response.text()).toBe(201);
  return { mediaType: manifest.mediaType, digest: sha256(Buffer.from(body)), size: body.length };
}

/** Stands before the real registry, which answers whatever `intercept` does not. */
function front(intercept = (_request, _response): unknown => false, tls?) {
  return serve((request, response) => {
    if (intercept(request, response)) return;
    const { method, headers } = request;
    const upstream = httpRequest(`http://${host}${request.url}`, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
    );
    request.pipe(upstream);
  }, tls);
}

describe('formats', () => {
  test('flux push artifact gives its files and the commit that it names', async () => {
    const resolved = await resolveArtifact(appAt(host), accessWith());
    expect(resolved).toEqual({ ...appAt(host), tag: 'latest', digest });
    const { tree, revision } = await fetchArtifact(resolved, accessWith());
    expect([textsOf(tree), revision]).toEqual([FILES, 'main@sha1:0a1b2c3']);
  });

  test('oras push gives a folder under its name, files under theirs, and a lone archive unpacked', async () => {
    const archive = await packTree(treeOf(FILES));
    const cwd = folder({ 'deploy/a.yaml': 'A', 'top.yaml': 'T', 'sub/b.yaml': 'B', empty: '', 'all.tar.gz': archive });
    symlinkSync('a.yaml', join(cwd, 'deploy/link.yaml'));
    const cases = [
      [['deploy', 'top.yaml'], { 'deploy/a.yaml': 'A', 'deploy/link.yaml': 'A', 'top.yaml': 'T' }],
      [['top.yaml', 'sub/b.yaml', 'empty'], { 'top.yaml': 'T', 'sub/b.yaml': 'B', empty: '' }],
      [['all.tar.gz'], FILES],
    ];
    for (const [paths, expected] of cases) {
      await oras(['push', `${host}/oras:v1`, ...paths], cwd);
      expect(await pull({ url: `oci://${host}/oras`, tag: 'v1' })).toEqual(expected);
    }
    await oras(['push', `${host}/oras:dot`, '.'], folder(FILES));
    expect(await pull({ url: `oci://${host}/oras`, tag: 'dot' })).toEqual(FILES);
    await oras(['push', `${host}/oras:none`, '--artifact-type=application/example']);
    expect(await failureOf(pull({ url: `oci://${host}/oras`, tag: 'none' }))).toMatch(/^Invalid: .* holds no files/);
  });

  test('an index is followed to its one artifact, and one of several is not guessed', async () => {
    const manifest = await getManifest('team/app', digest);
    const one = await putManifest('team/app', 'one', manifest);
    const two = await putManifest('team/app', 'two', { ...manifest, annotations: { other: 'yes' } });
    const attestation = { ...two, platform: { os: 'unknown', architecture: 'unknown' } };
    await putManifest('team/app', 'single', { schemaVersion: 2, mediaType: INDEX, manifests: [attestation, one] });
    await putManifest('team/app', 'both', { schemaVersion: 2, mediaType: INDEX, manifests: [one, two] });
    expect(await pull({ ...appAt(host), tag: 'single' })).toEqual(FILES);
    expect(await failureOf(pull({ ...appAt(host), tag: 'both' }))).toContain(`set digest to one of ${one.digest}`);
  });

  test("a layer's name stays inside, and a size past the limit is refused before any download", async () => {
    const manifest = await getManifest('team/app', digest);
    const [layer] = manifest.layers;
    const named = { ...layer, mediaType: 'text/plain', annotations: { 'org.opencontainers.image.title': '../a' } };
    await putManifest('team/app', 'named', { ...manifest, layers: [named] });
    await putManifest('team/app', 'large', { ...manifest, layers: [{ ...layer, size: 65 * 2 ** 20 }] });
    expect(await failureOf(pull({ ...appAt(host), tag: 'named' }))).toMatch(/^Invalid: .* has "\.\." in it/);
    const server = await front();
    expect(await failureOf(pull({ ...appAt(server.host), tag: 'large' }))).toMatch(/^TooLarge: .* limit of 64 MiB/);
    expect(server.requests.filter(({ url }) => url.includes('/blobs/'))).toEqual([]);
  });
});

describe('references', () => {
  test('a range takes the highest tag of all pages, and a miss names the versions', async () => {
    const manifest = await getManifest('team/app', digest);
    for (const tag of ['v1.2.0', '1.10.0_b1', '1.11.0-rc.1', '2.0.0', '8812345', '3'])
      await putManifest('team/app', tag, manifest);
    const { tags } = await (await fetch(`http://${host}/v2/team/app/tags/list`)).json();
    const paged = await front(({ url }, response) => {
      if (!url.includes('/tags/list')) return false;
      const at = Number(/last=(\d+)/.exec(url)?.[1] ?? 0);
      if (at + 1 < tags.length) response.setHeader('link', `</v2/team/app/tags/list?last=${at + 1}>; rel="next"`);
      return response.end(JSON.stringify({ tags: [tags[at]] }));
    });
    for (const server of [host, paged.host]) {
      expect((await resolveArtifact({ ...appAt(server), semver: '1.x' }, accessWith())).tag).toBe('1.10.0_b1');
      expect(await failureOf(pull({ ...appAt(server), semver: '3.x' }))).toMatch(
        /^NotFound: .*"3.x"; it has 2.0.0, 1.11.0-rc.1, 1.10.0\+b1, v1.2.0$/,
      );
    }
  });

  test('each failure names its cause', async () => {
    const down = await serve((request) => request.socket.destroy());
    const cases = [
      [{ ...appAt(host), tag: 'gone' }, /^NotFound: oci:.*app:gone: not found/],
      [{ ...appAt(host), tag: '../../x' }, /^Invalid: .*neither a tag nor a digest/],
      [{ ...appAt(host), digest: 'latest' }, /^Invalid: .*not a digest/],
      [{ ...appAt(host), semver: 'newest' }, /^Invalid: .*not a supported version range/],
      [{ url: `oci://${host}/team/app:v1` }, /^Invalid: .*without a tag/],
      [appAt(`me:secret@${host}`), /^Invalid: oci:\/\/127/],
      [appAt(down.host), /^Unreachable: /],
    ];
    for (const [reference, expected] of cases) expect(await failureOf(pull(reference))).toMatch(expected);
    expect(await failureOf(pull(appAt(host), accessWith(undefined, { insecure: false })))).toMatch(
      /^Unreachable: .*insecure: true/,
    );
  });

  test.each(['manifests/sha256', 'blobs/'])('other bytes for %s are refused', async (path) => {
    const server = await front(({ url }, response) => url.includes(path) && response.end('{"schemaVersion":2}'));
    expect(await failureOf(pull(appAt(server.host)))).toMatch(/^Unverified: .*does not have the digest/);
  });
});

describe('credentials', () => {
  test('a Basic registry takes a password or a Docker config, and shows neither', async () => {
    const app = appAt(await startRegistry({ isPrivate: true }));
    const config = (key: string) => ({
      '.dockerconfigjson': JSON.stringify({ auths: { [key]: { auth: BASIC.slice(6) } } }),
    });
    expect(await pull(app, accessWith({ ...LOGIN, password: Buffer.from(`${LOGIN.password}\r\n`) }))).toEqual(FILES);
    expect(await pull(app, accessWith(config(new URL(app.url).host)))).toEqual(FILES);
    expect(await failureOf(pull(app))).toMatch(/^Unauthorized/);
    expect(await failureOf(pull(app, accessWith(config('registry.example'))))).toMatch(/the Secret has none for 127/);
    expect(await failureOf(pull(app, accessWith({ ...LOGIN, password: 'wrong' })))).toBe(
      `Unauthorized: ${app.url}:latest: the credentials are missing or were refused (HTTP 401)`,
    );
  });

  test.each([
    ['https://index.docker.io/v1/', 'docker.io', true],
    ['https://registry.example', 'registry.example:443', true],
    ['registry.example/team', 'registry.example', true],
    ['registry.example/te', 'registry.example', false],
    ['registry.example', 'registry.example:5000', false],
    ['registry.example', 'my-registry.example', false],
  ])('the Docker config entry %s serves %s/team/app: %s', (key, server, serves) => {
    const secret = { '.dockerconfigjson': `\uFEFF${JSON.stringify({ auths: { [key]: LOGIN } })}` };
    expect(credentialsIn(secret, server, 'team/app')).toEqual(serves ? LOGIN : undefined);
  });

  test('a Bearer token is kept, so a poll is one HEAD, and is renewed when it is refused', async () => {
    let token = 'first';
    const server = await front((request, response) => {
      const { url, headers, method } = request;
      if (method === 'POST') {
        const grant = (body: string) => (body.includes('refresh_token=refresh') ? { access_token: token } : {});
        return text(request).then((body) => response.end(JSON.stringify(grant(body))));
      }
      if (url.startsWith('/token')) {
        const isRight = headers.authorization === BASIC && url.endsWith('repository%3Ateam%2Fapp%3Apull&service=s');
        return response.writeHead(isRight ? 200 : 401).end(JSON.stringify({ token, expires_in: 3000 }));
      }
      const challenge = { 'www-authenticate': `Bearer realm="${server.url}/token",service="s",scope="a:b:pull,push"` };
      return headers.authorization !== `Bearer ${token}` && response.writeHead(401, challenge).end();
    });
    const app = appAt(server.host);
    const tenant = (secret) => accessWith(secret, { allowed: [`oci://${server.host}/team`] });
    expect(await pull(app, tenant(LOGIN))).toEqual(FILES);
    server.requests.length = 0;
    await resolveArtifact(app, tenant(LOGIN));
    expect(server.requests.map(({ method }) => method)).toEqual(['HEAD']);
    expect(await failureOf(pull(app, tenant(undefined)))).toMatch(/^Unauthorized: .*token server/);
    expect(await failureOf(pull({ url: `oci://${server.host}/teams/app` }, tenant(LOGIN)))).toMatch(/^NotAllowed/);
    token = 'second';
    expect(await pull(app, tenant(LOGIN))).toEqual(FILES);
    const auths = { [server.host]: { identitytoken: 'refresh' } };
    expect(await pull(app, tenant({ '.dockerconfigjson': JSON.stringify({ auths }) }))).toEqual(FILES);
  });

  test("a blob's redirect gets no credentials, even if it asks, and a Tenant must list it", async () => {
    let asks = false;
    const store = await front(
      (_, response) => asks && response.writeHead(401, { 'www-authenticate': `Bearer realm="${store.url}/t"` }).end(),
    );
    const server = await front(({ url, headers }, response) => {
      if (headers.authorization !== BASIC) return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
      return url.includes('/blobs/') && response.writeHead(307, { location: store.url + url }).end();
    });
    const app = appAt(server.host);
    expect(await failureOf(pull(app, accessWith(LOGIN, { allowed: [app.url] })))).toMatch(/^NotAllowed: the redirect/);
    expect(await pull(app, accessWith(LOGIN, { allowed: [app.url, store.url] }))).toEqual(FILES);
    asks = true;
    expect(await failureOf(pull(app, accessWith(LOGIN)))).toMatch(/^Unauthorized/);
    expect(store.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
  });

  test('TLS is used and checked, with insecure too', async () => {
    const file = join(folder(), 'key');
    const flags =
      '-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    const cert = execFileSync('openssl', ['req', '-keyout', file, ...flags.split(' ')], { stdio: 'pipe' }).toString();
    const app = appAt((await front(undefined, { cert, key: readFileSync(file) })).host);
    const key = readFileSync(file);
    const mutual = appAt((await front(undefined, { cert, key, ca: cert, requestCert: true })).host);
    expect(await pull(mutual, accessWith({ 'ca.crt': cert, 'tls.crt': cert, 'tls.key': key }))).toEqual(FILES);
    expect(await failureOf(pull(mutual, accessWith({ 'ca.crt': cert }, { insecure: false })))).toMatch(/^Unreachable/);
    for (const insecure of [false, true]) {
      expect(await pull(app, accessWith({ 'ca.crt': cert }, { insecure }))).toEqual(FILES);
      expect(await failureOf(pull(app, accessWith(undefined, { insecure })))).toMatch(
        /^Unreachable: .*SELF_SIGNED_CERT/,
      );
    }
  });

  test("ECR's token is asked for once, and only for ECR's own hosts", async () => {
    const token = { authorizationToken: btoa('AWS:from-ecr'), expiresAt: Date.now() / 1000 + 43_200 };
    const ecr = await serve(({ headers }, response) =>
      headers.authorization.includes('/eu-west-1/')
        ? response.end(JSON.stringify({ authorizationData: [token] }))
        : response.writeHead(400).end('{"__type":"AccessDeniedException"}'),
    );
    vi.stubEnv('AWS_ENDPOINT_URL_ECR', ecr.url);
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const _ of [1, 2])
      expect(await ecrCredentials('eu-west-1')).toEqual({ username: 'AWS', password: 'from-ecr' });
    expect(ecr.requests).toHaveLength(1);
    expect(await failureOf(ecrCredentials('eu-west-2'))).toMatch(/^Unauthorized: .*AccessDeniedException/);
    const own = '123456789012.dkr.ecr.eu-west-1.amazonaws.com';
    expect([own, `${own}.example`, `${own}:8443`, `x${own}`].filter(ecrRegion)).toEqual([own]);
  });
});

describe('cosign', () => {
  let key;
  let stranger;
  beforeAll(async () => {
    [key, stranger] = await Promise.all([cosignKey(), cosignKey()]);
  });

  test.each([
    ['bundle', true, ''],
    ['simple', false, '.sig'],
  ])('the %s layout passes only for the key and the digest that were signed', async (name, isBundle, suffix) => {
    const signed = await pushArtifact(`${host}/${name}:signed`, FILES);
    const other = await pushArtifact(`${host}/${name}:other`, { 'c.yaml': 'c' });
    const check = (tag: string, keys, server = host) =>
      pull({ url: `oci://${server}/${name}`, tag }, accessWith(), keys);
    const keys = { 'old.pub': stranger.publicKey, 'cosign.pub': key.publicKey.replaceAll('\n', '\r\n') };
    expect(await failureOf(check('signed', keys))).toMatch(/^Unverified: .*has no cosign signature/);
    await key.sign(`${host}/${name}@${signed}`, { isBundle });
    expect(await check('signed', keys)).toEqual(FILES);
    expect(await failureOf(check('signed', { 'a.pub': stranger.publicKey }))).toMatch(/not signed by any key/);
    expect(await failureOf(check('signed', { key: key.publicKey }))).toMatch(/^Invalid: .*ends in \.pub/);

    const signature = await getManifest(name, signed.replace(':', '-') + suffix);
    await putManifest(name, other.replace(':', '-') + suffix, signature);
    expect(await failureOf(check('other', keys))).toMatch(/^Unverified: .*made for another digest/);
    const failing = await front(({ url }, response) => url.includes('sha256-') && response.writeHead(503).end());
    expect(await failureOf(check('signed', keys, failing.host))).toMatch(/^Unreachable/);
    if (!isBundle) return;
    const withReferrers = await front(({ url }, response) => {
      if (url.includes('/referrers/')) return response.end(JSON.stringify(signature));
      return url.includes('sha256-') && response.writeHead(404).end();
    });
    expect(await check('signed', keys, withReferrers.host)).toEqual(FILES);
  });

  test('an attestation is no signature', async () => {
    await key.attest(`${host}/team/app@${digest}`);
    expect((await getManifest('team/app', digest.replace(':', '-'))).manifests).toHaveLength(1);
    expect(await failureOf(pull(appAt(host), accessWith(), { 'a.pub': key.publicKey }))).toMatch(/no cosign signature/);
  });
});
