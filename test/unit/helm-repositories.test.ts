import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { fetchChart, resolveChart } from '../../lib/oci/chart.ts';
import { completeDependencies } from '../../lib/oci/dependencies.ts';
import { lookUpChart } from '../../lib/oci/helm-index.ts';
import { readFolder } from '../../lib/trees/folder.ts';
import { parseRange, sortVersions } from '../../lib/trees/versions.ts';
import { accessWith, failureOf } from '../support/fetching.ts';
import { chartOf, LOGIN, usePublishing } from '../support/registry.ts';
import { treeOf } from '../support/trees.ts';

const { serve, folder, run, startRegistry, startHelmRepository, pushChart, packageChart } = usePublishing();
let open;
let registry: string;

beforeAll(async () => {
  registry = `oci://${await startRegistry()}/charts`;
  open = await startHelmRepository();
  await Promise.all([
    open.publish(...['1.0.0', '1.1.0', '2.0.0', '3.0.0-rc.1'].map((version) => chartOf('db', version))),
    pushChart(registry, chartOf('cache', '1.2.3+build.4')),
  ]);
});

async function versionPulled(repository: string, name: string, version?: string, access = accessWith()) {
  const tree = await fetchChart(await resolveChart({ repository, name, version }, access), access);
  return /^version: (.*)$/m.exec(tree.get('Chart.yaml')!.toString())![1];
}

const serveIndex = (index: string | Buffer, headers = {}) =>
  serve((_, response) => response.writeHead(200, headers).end(index));

describe('ranges', () => {
  test('a range admits the versions that Helm lists for it', async () => {
    const versions =
      '0.0.0 0.0.3 0.0.4 0.2.3 0.3.0 v1 1.2.0-a 1.2.0 1.2.3-rc.1 1.2.3 1.2.9+b 1.3 2.0.0-0 2.0.0 10.1.0'.split(' ');
    const entries = { c: versions.map((version) => ({ apiVersion: 'v2', name: 'c', version, urls: ['c.tgz'] })) };
    const { url } = await serveIndex(JSON.stringify({ apiVersion: 'v1', entries }));
    const home = folder();
    const flags = [`--repository-config=${home}/repositories.yaml`, `--repository-cache=${home}`];
    await run('helm', ['repo', 'add', 'r', url, ...flags]);
    const ranges = [
      ...[
        '*',
        '1.x',
        'v1.2',
        '=1.2.9',
        '>1.2',
        '> 1, <= 10.0',
        '<1.2',
        '=<1.2 !=0.x',
        '!=1.2.3',
        '~1',
        '~>1.2.3',
        '~0.0.0',
      ],
      ...['^0.0.3', '^0.0 || ^1.2', '^0.2.3', '>=1.2.0-0 <2', '1.x-0', '<=1.2.x-0', '0.2 - 1.2', '1 - 2, !=1.2'],
    ];
    for (const range of ranges) {
      const listed = JSON.parse(await run('helm', ['search', 'repo', '-l', '-o=json', `--version=${range}`, ...flags]));
      expect(sortVersions(versions, parseRange(range)), range).toEqual(listed.map(({ version }) => version));
    }
  });

  test.each(['', 'latest', '1.2.3.4', '1 ||', '>*', '^*', '!=4.1-alpha', '<>1', '1,'])('%j is refused', (range) => {
    expect(() => parseRange(range)).toThrow('not a supported version range');
  });
});

describe('repositories', () => {
  test('a version, a range and the default choose as Helm does, and a miss names what there is', async () => {
    const chosen = ['1.0.0', '1.x', undefined, '>=0.0.0-0'].map((version) => versionPulled(open.url, 'db', version));
    expect(await Promise.all(chosen)).toEqual(['1.0.0', '1.1.0', '2.0.0', '3.0.0-rc.1']);
    expect(await failureOf(versionPulled(open.url, 'db', '4.x'))).toMatch(
      /^NotFound: the chart db .*"4.x"; it has 3.0.0-rc.1, 2.0.0, 1.1.0, 1.0.0$/,
    );
    expect(await failureOf(versionPulled(open.url, 'constructor'))).toMatch(/^NotFound: .*no chart .*; it has db$/);
    for (const version of ['1.2.3+build.4', '1.2.3', '^1', undefined]) {
      expect(await versionPulled(`${registry}/`, 'cache', version)).toBe('1.2.3+build.4');
    }
  });

  test('a poll is one conditional request, and sees a new version and a changed archive', async () => {
    const own = await startHelmRepository({ isPrivate: true });
    await own.publish(chartOf('db', '1.0.0'));
    const pull = (secret = LOGIN) => versionPulled(own.url, 'db', '1.x', accessWith(secret));
    expect(await pull()).toBe('1.0.0');
    own.requests.length = 0;
    await resolveChart({ repository: own.url, name: 'db' }, accessWith(LOGIN));
    expect(own.requests.map(({ headers }) => 'if-none-match' in headers)).toEqual([true]);
    expect(await failureOf(pull({ ...LOGIN, password: 'wrong' }))).toMatch(/^Unauthorized/);
    await own.publish(chartOf('db', '1.0.1'));
    expect(await pull()).toBe('1.0.1');
    await own.index('--json');
    expect(await pull()).toBe('1.0.1');
    copyFileSync(join(own.directory, 'db-1.0.0.tgz'), join(own.directory, 'db-1.0.1.tgz'));
    expect(await failureOf(pull())).toMatch(/^Unverified: .*does not have the digest/);
  });

  test('a chart on another server gets no credentials, and a Tenant must list it', async () => {
    const own = await startHelmRepository({ isPrivate: true });
    copyFileSync(join(open.directory, 'db-1.0.0.tgz'), join(own.directory, 'db-1.0.0.tgz'));
    await own.index('--url', open.url);
    open.requests.length = 0;
    expect(await versionPulled(own.url, 'db', '1.0.0', accessWith(LOGIN))).toBe('1.0.0');
    expect(await failureOf(versionPulled(own.url, 'db', '*', accessWith(LOGIN, { allowed: [own.url] })))).toMatch(
      /^NotAllowed/,
    );
    expect(open.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    const entry = `entries:\n  cache:\n  - version: 1.2.3+build.4\n    urls: ["${registry}/cache:1.2.3_build.4"]\n`;
    writeFileSync(join(own.directory, 'index.yaml'), entry);
    expect(await versionPulled(own.url, 'cache', '*', accessWith(LOGIN))).toBe('1.2.3+build.4');
  });

  test('a signature that cannot be checked is not passed over', async () => {
    for (const [repository, name] of [
      [open.url, 'db'],
      [registry, 'cache'],
    ]) {
      const chart = await resolveChart({ repository, name }, accessWith());
      const { publicKey } = await crypto.subtle.generateKey('Ed25519', true, ['sign', 'verify']);
      const der = Buffer.from(await crypto.subtle.exportKey('spki', publicKey)).toString('base64');
      const keys = { 'a.pub': `-----BEGIN PUBLIC KEY-----\n${der}\n-----END PUBLIC KEY-----` };
      expect(await failureOf(fetchChart(chart, accessWith(), keys))).toMatch(/^Unverified: .*no cosign signature/);
    }
  });

  const PLAIN =
    'apiVersion: v1\nentries:\n  a:\n  - urls: [a.tgz]\n    version: 9.0.0\n  db:\n  - description: |\n      é\n\n      z:\n    urls:\n    - db.tgz\n    version: 1.0.0\n  z: []\ngenerated: x\n';
  test.each([
    ['as Helm writes it', PLAIN],
    ['with a BOM and CRLF', `\uFEFF---\n${PLAIN}`.replaceAll('\n', '\r\n')],
    ['in UTF-16', Buffer.from(`\uFEFF${PLAIN}`, 'utf16le')],
    [
      'with deeper indentation and comments',
      'entries:\n    "db":\n# c\n        -   urls: [db.tgz]\n            version: 1.0.0',
    ],
    [
      'with an anchor in another chart',
      'entries:\n  a:\n  - urls: &u [db.tgz]\n  db:\n  - {urls: *u, version: 1.0.0}\n',
    ],
    [
      'with versions that cannot be had',
      'entries:\n  db:\n  - null\n  - version: 2.0.0\n  - {urls: [db.tgz], version: 1.0.0}\n',
    ],
  ])('an index is read %s', (_, index) => {
    expect(lookUpChart(Buffer.from(index), 'db')).toEqual({
      versions: [{ version: '1.0.0', url: 'db.tgz', digest: '' }],
    });
  });

  test('a large index is read, and what is too large or no index is refused', async () => {
    const real = readFileSync(join(open.directory, 'index.yaml'), 'utf8');
    const block = `  - description: ${'x'.repeat(900)}\n    urls: [x.tgz]\n    version: 1.0.0\n`.repeat(100);
    const padding = Array.from({ length: 300 }, (_, n) => `  c${n}:\n${block}`).join('');
    const large = await serveIndex(real.replace('entries:\n', `entries:\n${padding}`));
    expect((await resolveChart({ repository: large.url, name: 'db' }, accessWith())).version).toBe('2.0.0');
    const bomb = await serveIndex(gzipSync(Buffer.alloc(65 * 2 ** 20)), { 'content-encoding': 'gzip' });
    expect(await failureOf(versionPulled(bomb.url, 'db'))).toMatch(/^TooLarge: .*64 MiB/);
    const page = await serveIndex('<html>Sign in</html>');
    expect(await failureOf(versionPulled(page.url, 'db'))).toMatch(/^Invalid: .*not the index of a Helm repository/);
  });
});

describe('dependencies', () => {
  const under = (path: string, files) =>
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`${path}/${name}`, text]));
  const app = (...dependencies) => under('apps/web', chartOf('web', '1.0.0', { dependencies }));
  const complete = (files, access = accessWith(), source?) =>
    completeDependencies(treeOf(files), 'apps/web', access, source);
  const render = (root: string) => run('helm', ['template', 'r', join(root, 'apps/web')]);
  const renderTree = ({ tree }) => render(folder(Object.fromEntries(tree)));
  const subcharts = ({ tree }) =>
    [...tree.keys()].flatMap((path) => /^apps\/web\/charts\/(.*)/.exec(path)?.[1] ?? []).sort();

  test('the chart renders as after helm dependency build, with and without a lock', async () => {
    const own = await startHelmRepository();
    await own.publish(chartOf('db', '1.0.0'), chartOf('db', '2.0.0'));
    const files = {
      ...app(
        { name: 'db', version: '1.x', repository: `${own.url}/`, alias: 'old' },
        { name: 'db', version: '>=2', repository: own.url, alias: 'new' },
        { name: 'cache', version: '~1.2', repository: registry },
        { name: 'common', version: '0.x', repository: 'file://../../lib/common' },
        { name: 'inner', version: '0.1.0' },
      ),
      ...under('apps/web/charts/inner', chartOf('inner', '0.1.0')),
      ...under('lib/common', { ...chartOf('common', '0.3.0'), '.helmignore': 'bad.yaml', 'templates/bad.yaml': '{{' }),
    };
    const root = folder(files);
    const helm = (...args: string[]) =>
      run('helm', [...args, `--repository-config=${root}/r.yaml`], join(root, 'apps/web'));
    await helm('repo', 'add', 'own', own.url);
    await helm('dependency', 'build', '--plain-http');
    const expected = await render(root);
    expect(expected.match(/kind: ConfigMap/g)).toHaveLength(6);
    expect(await renderTree(await complete(files))).toBe(expected);

    await own.publish(chartOf('db', '1.5.0'));
    const locked = { ...files, 'apps/web/Chart.lock': readFileSync(join(root, 'apps/web/Chart.lock')) };
    expect(await renderTree(await complete(locked))).toBe(expected);
    expect(subcharts(await complete(files))).toContain('db-1.5.0.tgz');
    const vendored = await complete(Object.fromEntries(readFolder(join(root))), accessWith(undefined, { allowed: [] }));
    expect([vendored.fetched, await renderTree(vendored)]).toEqual([[], expected]);
  });

  test("an outdated archive is replaced, and a local chart's own dependencies are fetched", async () => {
    const db = { name: 'db', version: '2.x', repository: open.url };
    const files = {
      ...app(db, { name: 'mid', version: '1.0.0', repository: 'file://../mid' }),
      ...under('apps/mid', { ...chartOf('mid', '1.0.0', { apiVersion: 'v1' }) }),
      'apps/mid/requirements.yaml': JSON.stringify({ dependencies: [{ ...db, version: '1.0.0' }] }),
      'apps/web/charts/db-1.1.0.tgz': readFileSync(join(open.directory, 'db-1.1.0.tgz')),
      'apps/web/charts/extra.tgz': readFileSync(await packageChart(chartOf('extra', '5.0.0'))),
    };
    const completed = await complete(files);
    expect(subcharts(completed)).toEqual(['db-2.0.0.tgz', 'extra.tgz', 'mid-1.0.0.tgz']);
    expect(await renderTree(completed)).toContain('web/charts/mid/charts/db/templates/map.yaml');
  });

  test("the source's password goes only to the source's server", async () => {
    const files = app({ name: 'db', version: '1.0.0', repository: open.url });
    for (const [source, isSent] of [
      [open.url, true],
      [registry, false],
      [undefined, false],
    ]) {
      open.requests.length = 0;
      await complete(files, accessWith(LOGIN), source);
      expect(open.requests.map(({ headers }) => 'authorization' in headers)).toEqual([isSent, isSent]);
    }
  });

  test('a dependency that cannot be had fails the chart, and names the cause', async () => {
    const db = (repository?: string) => ({ name: 'db', version: '2.x', repository });
    const lock = JSON.stringify({ dependencies: [{ ...db(open.url), version: '1.0.0' }] });
    const cases = [
      [app(db('file://../../../db')), 'is outside the source'],
      [app(db('file:///db')), 'is outside the source'],
      [app(db('file://../db')), 'has no Chart.yaml'],
      [{ ...app(db('file://../db')), ...under('apps/db', chartOf('db', '1.0.0')) }, 'is "db 1.0.0", not "db 2.x"'],
      [app(db('file://.')), 'depends on itself'],
      [app(db('@stable')), 'is not an https://'],
      [app(db()), 'names no repository'],
      [app({ ...db(open.url), name: '../db' }), 'without a valid name'],
      [{ ...app(db(open.url)), 'apps/web/Chart.lock': lock }, 'Chart.lock is out of sync'],
      [{ 'apps/web/Chart.yaml': 'a: [' }, 'Chart.yaml: invalid YAML'],
    ];
    for (const [files, cause] of cases) {
      expect(await failureOf(complete(files))).toMatch(
        new RegExp(`^Invalid: the chart "apps/web": .*${RegExp.escape(cause)}`),
      );
    }
    expect(await failureOf(complete(app(db(open.url)), accessWith(undefined, { allowed: [] })))).toMatch(/^NotAllowed/);
  });
});
