import { describe, expect, it } from 'vitest';
import { toJson } from '../../lib/base/json.ts';
import { diffBundle } from '../../lib/operations/diff/diff.ts';
import { readHistory } from '../../lib/revisions/history.ts';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, bundle, configMap, deployment, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet();
const [OLD, NEW] = ['0ld-S3cret', 'n3w-S3cret'];
const PASSWORD = '{{ferry inputs.db.password }}';
const RECORD = 'kubeferry.dev/secret-fields';

const withInput = (ns: string) => ({ inputs: [{ name: 'db', secretRef: { name: ns } }] });
const setInput = (ns: string, password: string) => fleet.hub.apply(secret('kubeferry', ns, { password }));

/** Objects with `password` in a key, inside a longer text, in a variable and in an argument. */
function app(ns: string, version: string, password?: string, annotations = {}): Any[] {
  const data = password && { password, url: `db://app:${password}@db` };
  const env = [{ name: 'VERSION', value: version }, ...(password ? [{ name: 'PASSWORD', value: password }] : [])];
  const args = ['serve', ...(password ? [`--password=${password}`] : [])];
  return [configMap(ns, 'settings', { version, ...data }), deployment(ns, 'web', {}, { env, args })].map((one) =>
    annotated(one, annotations),
  );
}

/** Diffs a Bundle, checks that no output at all has a secret, and gives the diff's lines. */
async function safeDiff(name: string, manifests: Any[], settings: Any = {}): Promise<string> {
  const key = { namespace: 'kubeferry', bundle: name };
  const spec = { sources: [{ manifests }], targets: { clusterNames: ['a'] }, ...settings };
  const noEks = () => () => Promise.reject(new Error('there is no EKS here'));
  const diff = await diffBundle(fleet.hub.client, noEks, key, {}, async () => ({ file: { origin: 'a test', spec } }));
  const events = [fleet.hub, fleet.target].map(({ client }) => client.list({ apiVersion: 'v1', plural: 'events' }));
  const said = await Promise.all([
    ...events,
    fleet.bundle(name).then((found) => found?.status),
    fleet.delivery(name),
    readHistory(fleet.hub.client, key).then(({ revisions }) => revisions),
  ]);
  const text = toJson([diff, said, fleet.events, fleet.messages]);
  for (const form of ['S3cret', btoa(OLD), btoa(NEW)]) expect(text).not.toContain(form);
  return diff.clusters.flatMap(({ changes }) => changes.flatMap((change) => change.diff ?? [])).join('\n');
}

async function orphan(name: string): Promise<void> {
  await fleet.hub.patch(bundle(name), { metadata: { annotations: { 'kubeferry.dev/orphan': 'true' } } });
  await fleet.remove(name);
}

describe.each([
  ['that records its secret fields', true],
  ['that has no record, as 0.1.0 left it,', false],
])('a secret in an object %s appears in no output', (_, hasRecord) => {
  /** Stops the functions, which would put the record back. */
  async function freeze(ns: string): Promise<void> {
    await fleet.settled();
    await fleet.pause();
    for (const one of hasRecord ? [] : app(ns, ''))
      await fleet.target.patch(one, { metadata: { annotations: { [RECORD]: null } } });
  }

  it('after its field was ignored and its input was rotated and dropped', async () => {
    const ns = await fleet.scratch();
    const ignores = {
      'ignore-fields':
        '/data/password,/data/url,/spec/template/spec/containers/0/args,/spec/template/spec/containers/*/env/1',
    };
    await setInput(ns, OLD);
    await fleet.deliver(ns, app(ns, 'r1', PASSWORD, ignores), withInput(ns));
    await setInput(ns, NEW);
    await fleet.deliver(ns, app(ns, 'r2', PASSWORD, ignores), withInput(ns));
    await fleet.deliver(ns, app(ns, 'r3', 'public', ignores));
    expect((await fleet.target.get(app(ns, '')[0])).data.password).toBe(OLD);
    await freeze(ns);
    expect(await safeDiff(ns, app(ns, 'r4', 'public', ignores))).toMatch(/^- +version: r3\n\+ +version: r4$/m);
    expect(await safeDiff(ns, app(ns, 'r3', 'public'))).toMatch(/^\+ +password: public$/m);
  });

  it('after it was orphaned, in an adoption, a take-over and Report mode', async () => {
    const ns = await fleet.scratch();
    await setInput(ns, OLD);
    await fleet.deliver(ns, app(ns, 'r1', PASSWORD), withInput(ns));
    await orphan(ns);
    await freeze(ns);
    const takesOver = { policy: { takeOver: 'Always' } };
    for (const name of [ns, `${ns}-next`]) {
      const lines = await safeDiff(name, app(ns, 'r2'), takesOver);
      expect(lines).toMatch(/^\+ +version: r2$/m);
      expect(lines.includes('version: r1')).toBe(hasRecord);
    }
    await fleet.resume();
    await fleet.put(`${ns}-next`, app(ns, 'r2'), { ...takesOver, mode: 'Report' });
    await fleet.when(`${ns}-next`, ({ status }) => status.differences?.length === 2);
    await safeDiff(`${ns}-next`, app(ns, 'r2'), takesOver);
    // An adoption leaves the fields that its manifest does not name.
    const patch = (extra: string) => [configMap(ns, 'settings', { version: 'r1', extra })];
    await fleet.deliver(`${ns}-next`, patch('one'));
    expect(await safeDiff(`${ns}-next`, patch('two'))).toMatch(/^- +extra: one\n\+ +extra: two$/m);
  });

  it('after it has moved to a Bundle without the input', async () => {
    const ns = await fleet.scratch();
    const [next, other] = [`${ns}-next`, configMap(ns, 'other')];
    const waits = { dependsOn: [{ bundle: 'never' }] };
    await setInput(ns, OLD);
    await fleet.deliver(ns, [...app(ns, 'r1', PASSWORD), other], withInput(ns));
    await fleet.put(next, app(ns, 'r2'), waits);
    await fleet.reaches(next, 'Pending');
    await fleet.put(ns, [other]);
    const owners = () =>
      Promise.all(app(ns, '').map(async (one) => (await fleet.target.get(one)).metadata.annotations));
    await expect
      .poll(async () => (await owners()).every((marks) => marks['kubeferry.dev/owner'].includes(next)))
      .toBe(true);
    await freeze(ns);
    expect(await safeDiff(next, app(ns, 'r2'))).toMatch(/^- +password: .*\*\*\*/m);
  });
});

it('records only where a secret is, and hides a value there that no revision has', async () => {
  const ns = await fleet.scratch();
  const recordOf = async (one: Any) => (await fleet.target.get(one)).metadata.annotations[RECORD];
  const login = secret(ns, 'login', { password: PASSWORD });
  await setInput(ns, OLD);
  await fleet.deliver(ns, [...app(ns, 'r1', PASSWORD), login], withInput(ns));
  const main = '/spec/template/spec/containers/name=main';
  expect(await Promise.all([...app(ns, ''), login].map(recordOf))).toEqual([
    '["/data/password","/data/url"]',
    `["${main}/args","${main}/env/name=PASSWORD/value"]`,
    undefined,
  ]);
  // Suspended, so that the next revision meets the edit before a repair does.
  await fleet.put(ns, [...app(ns, 'r1', PASSWORD), login], { ...withInput(ns), suspend: true });
  await expect.poll(async () => conditionOf(await fleet.delivery(ns))?.reason).toBe('Suspended');
  await fleet.target.patch(app(ns, '')[0], { data: { url: `db://app:${NEW}@db` } }, 'rotator');
  expect(await safeDiff(ns, [...app(ns, 'r2'), login], withInput(ns))).toContain('url');
  await fleet.put(ns, app(ns, 'r2'));
  await fleet.reaches(ns, 'Applied');
  // The key that someone else has written stays, and so does its record.
  expect(await Promise.all(app(ns, '').map(recordOf))).toEqual(['["/data/url"]', undefined]);
  await safeDiff(ns, app(ns, 'r3'));
});

it("hides a value that a take-over moves from someone's object into a Secret", async () => {
  const ns = await fleet.scratch();
  for (const one of app(ns, 'r1', OLD)) await fleet.target.apply(one, 'helm');
  const manifests = [...app(ns, 'r1'), secret(ns, 'login', { password: OLD })];
  expect(await safeDiff(ns, manifests, { policy: { takeOver: 'Always' } })).toMatch(/^- +password: .*\*\*\*/m);
});
