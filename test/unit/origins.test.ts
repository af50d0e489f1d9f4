import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { failureOf } from '../../functions/pull/decide.ts';
import { pollPeriod } from '../../functions/watch/pull-watch.ts';
import { concerns, repositoryIn } from '../../functions/webhook/payload.ts';
import { isSigned } from '../../functions/webhook/signature.ts';
import { FetchError } from '../../lib/http/errors.ts';
import { accessTo } from '../../lib/origins/access.ts';
import { pack, requireWhole, serialize, unpack } from '../../lib/origins/pulled.ts';
import { reachOf } from '../../lib/origins/reach.ts';
import { scopeOf } from '../../lib/origins/scope.ts';
import { decodeMessage, encodeMessage } from '../../lib/queue/message.ts';
import { queueAfterDelay } from '../../lib/queue/table.ts';
import { reachedFiles } from '../../lib/renderer/contents.ts';
import { treeOf } from '../support/trees.ts';

const ENV = '{{ferry cluster.labels.env }}';
const REPOSITORY = treeOf({
  'README.md': '',
  'apps/prod/kustomization.yaml': 'resources: [../../base]',
  'apps/prod/unused.yaml': '',
  'apps-old/a.yaml': '',
  'base/kustomization.yaml': 'resources: [a.yaml]',
  'base/a.yaml': '',
  'plain/a.yaml': '',
  'plain/picture.png': '',
  'values/prod.yaml': '',
  'values/notes.txt': '',
  'chart/Chart.yaml': '',
  'chart/charts/sub/Chart.yaml': '',
});
const OVERLAY = ['apps/prod/kustomization.yaml', 'base/a.yaml', 'base/kustomization.yaml'];

describe('what is kept of a repository', () => {
  test.each([
    ['apps/prod', OVERLAY],
    ['/apps/./prod/', OVERLAY],
    ['apps/prod/kustomization.yaml', OVERLAY],
    [`./apps/${ENV}`, [...OVERLAY, 'apps/prod/unused.yaml']],
    [`${ENV}/prod`, [...OVERLAY, 'apps/prod/unused.yaml']],
    [`apps/${ENV}/kustomization.yaml`, [...OVERLAY, 'apps/prod/unused.yaml']],
    ['plain', ['plain/a.yaml']],
    [`values/${ENV}.yaml`, ['values/prod.yaml']],
    ['chart', ['chart/Chart.yaml', 'chart/charts/sub/Chart.yaml']],
    ['missing', []],
  ])('for the path %s', (path, files) => {
    expect([...reachOf(REPOSITORY, scopeOf(path)).files.keys()].sort()).toEqual(files.toSorted());
  });

  test('dependencies are fetched for a chart, and not for its subcharts', () => {
    for (const path of ['chart', ENV]) expect(reachOf(REPOSITORY, scopeOf(path)).charts).toEqual(['chart']);
  });

  test.each([
    ['plain', 'plain', { 'plain/b.yaml': {} }, 'gap'],
    ['plain', 'plain', { 'plain/vendor': { folder: true } }, 'gap'],
    ['vendor/app', 'vendor/app', { vendor: { folder: true } }, 'gap'],
    ['plain', 'plain', { 'plain/video.mp4': {}, vendor: { folder: true } }, undefined],
    [`apps/${ENV}`, 'apps/prod', { 'apps/test/secret.yaml': {} }, undefined],
    [`apps/${ENV}`, 'apps/../plain', {}, 'leaves the folder'],
  ])('%s as %s, with the gaps %j, is refused with: %s', (template, path, missing, message) => {
    const gaps = Object.fromEntries(Object.entries(missing).map(([at, gap]) => [at, { ...gap, message: 'gap' }]));
    const check = () =>
      requireWhole({ tree: REPOSITORY, secrets: {}, gaps }, template, path, (tree) => reachedFiles(tree, path));
    if (message) expect(check).toThrow(message);
    else expect(check).not.toThrow();
  });

  test.each(['../a', '/a', 'a//b'])('stored files that name %s do not open', async (path) => {
    const packed = await pack(serialize({ tree: new Map([[path, Buffer.alloc(1)]]), secrets: {}, gaps: {} }));
    await expect(unpack(packed)).rejects.toThrow('do not decode');
  });
});

test.each([
  ['https://git.example/a.git', 'https://GIT.example/b.git', true],
  ['git@git.example:a.git', 'ssh://git@git.example/b.git', true],
  ['https://git.example/a.git', 'https://other.example/a.git', false],
  ['https://git.example/a.git', 'http://git.example/a.git', false],
  ['https://git.example/a.git', 'https://git.example:8443/a.git', false],
  ['https://git.example/a.git', 'https://git.example@other.example/a.git', false],
])('the credentials of %s go to the remote base %s: %s', (url, base, isShared) => {
  expect(accessTo(base, { url, secret: { password: 'x' } }).secret !== undefined).toBe(isShared);
});

test('only a failure that would recur is not fetched again, and an unforeseen error is not quoted', () => {
  const origin = { git: { url: 'https://token@git.example/a.git' } };
  expect(failureOf(origin, new FetchError('TooLarge', 'large'), 'x')).toEqual({
    message: 'https://git.example/a.git: large',
    inputs: 'x',
  });
  expect(failureOf(origin, new FetchError('Unverified', 'unsigned'), 'x').inputs).toBeUndefined();
  expect(failureOf(origin, new TypeError('hunter2')).message).not.toContain('hunter2');
});

test('two watchers name the same poll throughout its period, and the next one after it', () => {
  const { start, end } = pollPeriod('9f3c21d7aa', 60_000, 1_800_000_000_000);
  expect(end - start).toBe(60_000);
  for (const now of [start, end - 1]) expect(pollPeriod('9f3c21d7aa', 60_000, now)).toEqual({ start, end });
  expect(pollPeriod('9f3c21d7aa', 60_000, end).start).toBe(end);
});

test.each([
  [{}, 'place'],
  [{ cluster: 'c' }, 'apply'],
  [{ queue: 'pull' }, 'pull'],
])('a delayed message with %j goes to %s', (fields, queue) => {
  expect(
    queueAfterDelay(decodeMessage(encodeMessage({ namespace: 'n', bundle: 'b', reason: 'retry', ...fields }))),
  ).toBe(queue);
});

describe('a webhook', () => {
  const body = Buffer.from('{"ref":"é"}');
  const hmac = (key: string | Buffer, text: string | Buffer = body, hash = 'sha256') =>
    createHmac(hash, key).update(text);
  const signingToken = `whsec_${btoa('key')}`;
  const senders: Record<string, (token: string) => Record<string, string>> = {
    GitHub: (token) => ({ 'x-hub-signature-256': `sha256=${hmac(token).digest('hex')}`, 'x-hub-signature': 'sha1=0' }),
    Gitea: (token) => ({ 'x-gitea-signature': hmac(token).digest('hex') }),
    Bitbucket: (token) => ({ 'x-hub-signature': `sha256=${hmac(token).digest('hex')}` }),
    GitLab: (token) => ({ 'x-gitlab-token': token }),
    'GitLab with a signing token': (token) => ({
      'webhook-id': 'id',
      'webhook-timestamp': '1',
      'webhook-signature': `v1,other v1,${hmac(Buffer.from(token.slice(6), 'base64'), `id.1.${body}`).digest('base64')}`,
    }),
  };

  test.each(Object.entries(senders))('from %s passes with its token alone', (sender, sign) => {
    expect(isSigned(sign(signingToken), body, signingToken)).toBe(true);
    expect(isSigned(sign(`whsec_${btoa('other')}`), body, signingToken)).toBe(false);
    expect(isSigned(sign(''), body, '')).toBe(false);
    expect(isSigned(sign(signingToken), Buffer.from('{}'), signingToken)).toBe(sender === 'GitLab');
  });

  test('with no signature, or with SHA-1, does not pass', () => {
    expect(isSigned({}, body, 'token')).toBe(false);
    expect(isSigned({ 'x-hub-signature': `sha1=${hmac('token', body, 'sha1').digest('hex')}` }, body, 'token')).toBe(
      false,
    );
  });

  test.each([
    ['{"repository":{"full_name":"Org/Fleet"}}', [true, true, false, false]],
    [`payload=${encodeURIComponent('{"repository":{"full_name":"org/fleet"}}')}`, [true, true, false, false]],
    ['{"project":{"path_with_namespace":"a/b/fleet"},"repository":{"name":"The Fleet"}}', [true, true, false, false]],
    ['{"repository":{"slug":"fleet"}}', [true, true, false, false]],
    ['', [true, true, true, true]],
  ])('with the body %s concerns %j', (text, expected) => {
    const urls = ['https://git.example/org/fleet.git/', 'git@git.example:fleet', 'https://git.example/org/other'];
    const origins = [...urls.map((url) => ({ git: { url } })), { oci: { url: 'oci://registry.example/fleet' } }];
    expect(origins.map((origin) => concerns(repositoryIn(Buffer.from(text)), origin))).toEqual(expected);
  });
});
