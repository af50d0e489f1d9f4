import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startWebhookServer } from '../../infra/local/webhook-server.ts';
import { API_VERSION } from '../../lib/api/names.ts';
import { PullReader } from '../../lib/sources/pulls.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { basicAuth } from '../support/git-server.ts';
import { bundle, configMap, namespace, object, secret } from '../support/objects.ts';
import { signedRequest, usePulls } from '../support/pulls.ts';
import { configMapText } from '../support/rendering.ts';
import { savedOnWindows, textsOf } from '../support/trees.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ targets: ['a', 'b'] });
const pulls = usePulls(fleet);
const { from, put, look, failsWith } = pulls;

const pulled = (name: string, id: string, ns?: string) =>
  fleet.when(name, ({ status }) => status.origins?.[0].id === id && status.origins[0].state === 'Pulled', ns);

async function storedFiles(name: string): Promise<string[]> {
  const found = await fleet.bundle(name);
  const read = await new PullReader(fleet.hub.client).read(found, { reads: [], needsRetry: false });
  return [...read.get(found.spec.sources[0]).tree.keys()];
}

/** How many requests of this git command the repository has had. */
const asked = (repository: string, command: 'ls-refs' | 'fetch') =>
  pulls.git.requests.filter(
    ({ url, body }) => url.startsWith(`/${repository}.git/`) && body.includes(`command=${command}`),
  ).length;

describe('pulling', () => {
  it('many Bundles on one repository cost one poll and one fetch, and a poll at rest writes nothing', async () => {
    const repository = pulls.git.repository('many');
    const names = Array.from({ length: 12 }, (_, index) => `many-${index}`);
    const first = repository.commit(Object.fromEntries(names.map((name) => [`${name}/a.yaml`, configMapText(name)])));
    const allAt = (id: string) =>
      until(
        `every Bundle to be at ${id}`,
        async () => {
          const all = await fleet.hub.list(bundle(''));
          return all.length === names.length && all.every(({ status }) => status?.origins?.[0].id === id);
        },
        90_000,
      );
    await Promise.all(names.map((name) => put(name, from(repository, { path: name }), { targets: {} })));
    await allAt(first);
    await fleet.settled();
    expect(asked('many', 'fetch')).toBe(1);

    pulls.git.requests.length = 0;
    expect((await fleet.activity(look)).filter((one) => !one.includes('"reason":"source"'))).toEqual([]);
    expect([asked('many', 'ls-refs'), asked('many', 'fetch')]).toEqual([1, 0]);

    const second = repository.commit({ 'many-7/a.yaml': configMapText('many-7', 'changed') });
    await look();
    await allAt(second);
    await fleet.settled();
    expect([asked('many', 'ls-refs'), asked('many', 'fetch')]).toEqual([2, 1]);
    expect(await storedFiles('many-7')).toEqual(['many-7/a.yaml']);
  }, 240_000);

  it('a ref is polled at its interval, and one server that never answers delays no other', async () => {
    const [slow, quick] = [pulls.git.repository('slow'), pulls.git.repository('quick')];
    const { promise: held, resolve: release } = Promise.withResolvers<void>();
    onTestFinished(() => release());
    const slowId = slow.commit({ 'a.yaml': configMapText('a') });
    pulls.git.intercept = ({ url }) => url!.startsWith('/slow') && held;
    await put('slow', from(slow), { targets: {} });
    await fleet.reaches('slow', 'Pulling');
    await until('the slow server to be asked', () => pulls.git.requests.some(({ url }) => url.startsWith('/slow')));
    const first = quick.commit({ 'a.yaml': configMapText('a') });
    await put('quick', { ...from(quick), interval: '1s' }, { targets: {} });
    await pulled('quick', first);
    expect((await fleet.bundle('slow')).status.origins[0].state).toBe('Pulling');
    await pulled('quick', quick.commit({ 'a.yaml': configMapText('a', 'changed') }));
    release();
    await look();
    await pulled('slow', slowId);
  });

  it('only what the path can reach is stored, from a large repository too, and it goes when it is no longer used', async () => {
    const repository = pulls.git.repository('large');
    const files = {
      'apps/prod/kustomization.yaml': 'resources: [../../base]',
      'apps/test/kustomization.yaml': 'resources: [../../base, extra.yaml]',
      'apps/test/extra.yaml': configMapText('extra', randomBytes(400_000).toString('hex')),
      'base/kustomization.yaml': 'resources: [a.yaml]',
      'base/a.yaml': configMapText('a'),
    };
    const first = repository.commit({ ...files, 'base/unused.yaml': 'x', 'video.bin': randomBytes(2 ** 21) });
    await put('large', from(repository, { path: 'apps/{{ferry cluster.name }}' }), { targets: {} });
    await pulled('large', first);
    expect(await storedFiles('large')).toEqual(Object.keys(files).sort());

    pulls.git.requests.length = 0;
    const second = repository.commit({
      'base/kustomization.yaml': 'resources: [a.yaml, b.yaml]',
      'base/b.yaml': configMapText('b'),
    });
    await look();
    await pulled('large', second);
    expect(await storedFiles('large')).toEqual([...Object.keys(files), 'base/b.yaml'].sort());
    expect(pulls.git.requests.some(({ body }) => body.includes('filter blob:none'))).toBe(true);

    await fleet.settled();
    const parts = async () => (await pulls.stored('large')).filter(({ type }) => type === 'kubeferry.dev/blob');
    const [part, ...others] = await parts();
    expect(others).toEqual([]);
    await fleet.hub.delete(part);
    await look();
    await until('the part to be stored again', async () => (await parts()).length === 1);

    await put('large', from(repository, { path: 'apps/prod' }), { targets: {} });
    await pulled('large', second);
    await until('one Secret to be left', async () => (await pulls.stored('large')).length === 1);
    await fleet.put('large', [configMap('default', 'a')], { targets: {} });
    await until('no Secret to be left', async () => (await pulls.stored('large')).length === 0);
  });

  it('a tenant fetches only what its Tenant lists, remote bases and redirects included, and a change takes effect', async () => {
    const [own, other] = [pulls.git.repository('team/app'), pulls.git.repository('other/base')];
    other.commit({ 'base/kustomization.yaml': 'resources: [a.yaml]', 'base/a.yaml': configMapText('a') });
    const id = own.commit({ 'kustomization.yaml': `resources: ["${other.url}//base?ref=main"]` });
    const allow = (...paths: string[]) =>
      fleet.hub.apply(
        object(API_VERSION, 'Tenant', 'team', { spec: { allowedUrls: paths.map((path) => pulls.git.url + path) } }),
      );
    await fleet.hub.apply(namespace('team'));
    // What the admin namespace has fetched is no help to a tenant.
    await put('admin', from(own, { commit: id }), { targets: {} });
    await pulled('admin', id);
    await fleet.settled();
    pulls.git.requests.length = 0;
    await put('app', from(own, { commit: id }), { targets: {} }, 'team');
    await failsWith('app', /team\/app.git.* is not under any of the allowedUrls/, 'team');
    expect(pulls.git.requests).toEqual([]);
    await allow('/team');
    await failsWith('app', /remote base.*other\/base.git.* is not under any/, 'team');
    pulls.git.intercept = ({ url }, response) =>
      url!.startsWith('/team/moved') &&
      response.writeHead(302, { location: url!.replace('team/moved', 'other/base') }).end();
    await put('moved', from({ url: `${pulls.git.url}/team/moved.git` }), { targets: {} }, 'team');
    await failsWith('moved', /redirect .* is not under any/, 'team');
    expect(pulls.git.requests.filter(({ url }) => url.startsWith('/other'))).toEqual([]);
    await allow('/team', '/other');
    await pulled('app', id, 'team');
    await allow();
    await failsWith('app', /not under any/, 'team');
  });

  it('a changed credential takes effect, in UTF-16 too, and none reaches status, a log or what is stored', async () => {
    const repository = pulls.git.repository('private');
    const id = repository.commit({ 'a.yaml': configMapText('a') });
    pulls.git.authorization = basicAuth('ci', 'right-password');
    await put('private', from(repository, { secretRef: { name: 'git' } }), { targets: {} });
    const seen: Any[] = [await failsWith('private', /Secret kubeferry\/git does not exist/)];
    await fleet.hub.apply(secret('kubeferry', 'git', { username: 'ci', password: 'wrong-password' }));
    seen.push(await failsWith('private', /refused/), await pulls.stored('private'));
    const data = { password: savedOnWindows('right-password\n').toString('base64') };
    await fleet.hub.apply({ ...secret('kubeferry', 'git', { username: 'ci' }), data });
    seen.push(await pulled('private', id), await pulls.stored('private'), fleet.events, fleet.messages);
    for (const password of ['wrong-password', 'right-password']) {
      for (const form of [password, btoa(`ci:${password}`)]) expect(JSON.stringify(seen)).not.toContain(form);
    }
    await put('anonymous', from(repository), { targets: {} });
    await failsWith('anonymous', /credentials/);
  });

  /** What format version 1 left on a hub. The file never changes: a new version adds another. */
  it('a record of version 1 opens whole', async () => {
    const saved = JSON.parse(readFileSync(new URL('./formats/pull-v1.json', import.meta.url), 'utf8'));
    await fleet.hub.apply({ ...saved.secret, metadata: { ...saved.secret.metadata, namespace: 'kubeferry' } });
    const read = await new PullReader(fleet.hub.client).read(saved.bundle, { reads: [], needsRetry: false });
    const { tree, ...rest } = read.get(saved.bundle.spec.sources[0]);
    expect(textsOf(tree)).toEqual({ 'app/a.yaml': 'kind: ConfigMap\n', 'app/b.env': 'KEY=value\n' });
    expect(rest).toEqual({
      version: { ref: 'main', id: '0a1b2c3d'.repeat(5) },
      secrets: { 'app/b.env': ['value'] },
      gaps: { vendor: { message: 'vendor is a submodule', folder: true } },
    });
  });

  it('a webhook makes pull look at the repository that it names, and only if it is signed', async () => {
    const [named, other] = [pulls.git.repository('named'), pulls.git.repository('unnamed')];
    for (const [name, repository] of Object.entries({ named, other })) {
      const id = repository.commit({ 'a.yaml': configMapText('a') });
      await put(name, from(repository), { targets: {} });
      await pulled(name, id);
    }
    const server = await startWebhookServer(fleet.webhook, 0);
    onTestFinished(() => server.stop());
    const post = async ({ rawPath, headers, body }: Any) =>
      (await fetch(server.url + rawPath, { method: 'POST', headers, body })).status;
    const payload = { repository: { full_name: 'someone/Named' } };
    const id = named.commit({ 'a.yaml': configMapText('a', 'changed') });
    await fleet.settled();
    pulls.git.requests.length = 0;
    const refused = [
      { ...signedRequest(payload), headers: {} },
      signedRequest(payload, 'another-token'),
      signedRequest(payload, '', '/default'),
      signedRequest(payload, undefined, '/default'),
    ];
    const postAll = async () => expect(await Promise.all(refused.map(post))).toEqual([401, 401, 401, 401]);
    expect(await fleet.activity(postAll)).toEqual([]);
    expect(await post(signedRequest(payload))).toBe(202);
    expect(conditionOf(await pulled('named', id)).reason).not.toBe('Pulling');
    expect(pulls.git.requests.filter(({ url }) => !url.startsWith('/named'))).toEqual([]);
  });
});
