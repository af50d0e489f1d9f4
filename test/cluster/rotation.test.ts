import { beforeAll, describe, expect, it } from 'vitest';
import { detailLines } from '../../cli/output/status-view.ts';
import { plain } from '../../cli/output/terminal.ts';
import { approve } from '../../lib/operations/approve.ts';
import { diffBundle } from '../../lib/operations/diff/diff.ts';
import { promote } from '../../lib/operations/promote.ts';
import { planRollback, rollback } from '../../lib/operations/rollback.ts';
import { readStatus } from '../../lib/operations/status/read.ts';
import { summarizeBundles } from '../../lib/operations/status/summary.ts';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, bundle, configMap, deployment, object, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';

const NAMES = ['canary', 'prod'];
const fleet = useFleet({ targets: NAMES });
const stages = [
  { name: 'canary', clusterSelector: { matchLabels: { ring: 'canary' } } },
  { name: 'prod', clusterSelector: {}, approval: true },
];
const gated = { rollout: { stages } };
const keyOf = (ns: string) => ({ namespace: 'kubeferry', bundle: ns });
const specOf = (ns: string, more: Any = {}) => ({
  targets: { clusterNames: NAMES },
  inputs: [{ name: 'db', secretRef: { name: ns } }],
  ...more,
});
const login = (ns: string, expression = 'inputs.db.password') =>
  secret(ns, 'login', { password: `{{ferry ${expression} }}` });
const version = (ns: string, value: string) => configMap(ns, 'app', { value });
const release = (ns: string, value: string) => [login(ns), version(ns, value)];
const vault = (name: string, data: Record<string, string> = {}) =>
  object(
    'v1',
    'Secret',
    name,
    { data: Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)])) },
    'kubeferry',
  );
const rotate = (name: string, password: string, more = {}) => fleet.hub.apply(vault(name, { password, ...more }));

/** `VERSION PASSWORD` on each cluster. */
const stateOf = (ns: string) =>
  Promise.all(
    Object.values(fleet.targets).map(async (target) => {
      const [app, found] = await Promise.all([target.get(version(ns, '')), target.get(login(ns))]);
      return `${app?.data.value} ${atob(found?.data.password ?? '')}`;
    }),
  );

async function expectState(ns: string, ...states: string[]): Promise<Any> {
  await expect.poll(() => stateOf(ns)).toEqual(states);
  await fleet.settled(150);
  expect(await stateOf(ns)).toEqual(states);
  return fleet.bundle(ns);
}

const completes = (ns: string, revision: number) =>
  fleet.when(ns, (found) => found.status.revision === revision && conditionOf(found, 'Ready')?.status === 'True');
const awaitsApproval = (ns: string) => fleet.when(ns, ({ status }) => status.rollout.waitsFor === 'Approval');

async function first(more: (ns: string) => Any[] = () => [], spec: (ns: string) => Any = () => ({})): Promise<string> {
  const ns = await fleet.scratch();
  await rotate(ns, 'first-pw');
  await fleet.deliver(ns, [...release(ns, '1'), ...more(ns)], specOf(ns, spec(ns)));
  return ns;
}

async function rolledBack(ns: string, to?: number) {
  const plan = await planRollback(fleet.hub.client, keyOf(ns), { to });
  await rollback(fleet.hub.client, keyOf(ns), plan);
  return plan.effects;
}

async function shown(ns: string): Promise<string> {
  const read = await readStatus(fleet.hub.client, { namespace: 'kubeferry', name: ns });
  return detailLines(summarizeBundles(read.bundles, read.deliveries, read.fleet)[0]!)
    .map(plain)
    .join(' ')
    .replace(/\s+/g, ' ');
}

const stored = (ns: string, holds: string) =>
  fleet.hub.list(vault(''), `kubeferry.dev/bundle=${ns},kubeferry.dev/holds in (${holds})`);

/** As a restore from YAML leaves the hub: no Deliveries, no status, and none of the Secrets that the backup lacks. */
async function restore(
  ns: string,
  lost: Any[] = [],
  meanwhile = async (): Promise<unknown> => undefined,
): Promise<void> {
  await fleet.pause();
  for (const one of [...(await Promise.all(NAMES.map((name) => fleet.delivery(ns, name)))), ...lost])
    await fleet.hub.delete(one);
  await fleet.hub.patch(bundle(ns), { status: null }, 'restore', 'status');
  await meanwhile();
  await fleet.resume();
}

beforeAll(() => fleet.join('canary', fleet.target.proxy.kubeconfig, { ring: 'canary' }));

describe('a rotated secret input', () => {
  it('reaches production while a release waits for approval, and outlives a rollback', async () => {
    const ns = await first();
    await fleet.put(ns, release(ns, '2'), specOf(ns, gated));
    await awaitsApproval(ns);
    await rotate(ns, 'second-pw');
    const { status } = await expectState(ns, '2 second-pw', '1 second-pw');
    expect([status.latestRevision, status.rollout.waitsFor, status.rotation.waitsFor]).toEqual([
      2,
      'Approval',
      undefined,
    ]);

    await approve(fleet.hub.client, keyOf(ns), { stage: 'prod', revision: 2 });
    await completes(ns, 2);
    await rotate(ns, 'third-pw');
    await expectState(ns, '2 third-pw', '2 third-pw');
    const requests = Object.values(fleet.targets).map(({ proxy }) => [proxy, proxy.requests.length] as const);
    expect(await rolledBack(ns)).toMatchObject({ changed: [`ConfigMap ${ns}/app`], secrets: [], secretInputs: [] });
    await expectState(ns, '1 third-pw', '1 third-pw');
    const writes = requests.flatMap(([proxy, from]) => proxy.requests.slice(from).filter(({ isWrite }) => isWrite));
    expect(writes.filter(({ path }) => path.includes('/secrets/login'))).toEqual([]);

    await rotate(ns, 'fourth-pw');
    const pinned = await expectState(ns, '1 fourth-pw', '1 fourth-pw');
    expect([pinned.spec.revision, conditionOf(pinned, 'Ready').status]).toEqual([1, 'True']);
    expect(JSON.stringify([pinned, await fleet.delivery(ns), fleet.events])).not.toMatch(/-pw/);
    const [revision] = await stored(ns, 'revision');
    const { digest } = JSON.parse(revision.metadata.annotations['kubeferry.dev/revision']);
    expect(JSON.stringify([pinned, await fleet.delivery(ns)])).not.toContain(digest);
    expect(await fleet.activity(() => fleet.restart())).toEqual([]);
    await fleet.remove(ns);
    expect(await stored(ns, 'revision,rotation')).toEqual([]);
  });

  it('is what drift repair, a joining cluster and a restored hub deliver, and what diff masks', async () => {
    const plainCopy = (ns: string) => configMap(ns, 'copy', { url: 'db://{{ferry inputs.db.password }}' });
    const ns = await first(
      (ns) => [plainCopy(ns)],
      () => ({ targets: { clusterNames: ['canary'] } }),
    );
    await rotate(ns, 'second-pw');
    await expectState(ns, '1 second-pw', 'undefined ');
    await fleet.target.delete(login(ns));
    await fleet.hub.patch(bundle(ns), { spec: { targets: { clusterNames: NAMES } } });
    await expectState(ns, '1 second-pw', '1 second-pw');
    await restore(ns);
    await completes(ns, 1);
    await restore(ns, await stored(ns, 'revision,rotation'));
    await completes(ns, 1);
    await rotate(ns, 'third-pw');
    await expectState(ns, '1 third-pw', '1 third-pw');

    await restore(ns, await stored(ns, 'rotation'), () => rotate(ns, 'second-pw'));
    await fleet.reaches(ns, 'TargetAhead', 'Stalled');
    await rotate(ns, 'fourth-pw');
    await expectState(ns, '1 fourth-pw', '1 fourth-pw');

    await fleet.pause();
    await rotate(ns, 'fifth-pw');
    const noEks = () => () => Promise.reject(new Error('there is no EKS here'));
    const { clusters } = await diffBundle(fleet.hub.client, noEks, keyOf(ns), {}, async () => ({}));
    expect(
      clusters[0]!.changes
        .filter(({ diff }) => diff)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['copy', 'login']);
    expect(JSON.stringify(clusters)).not.toMatch(/-pw/);
  });

  it('stops at the cluster that it breaks, until it is mended or promoted', async () => {
    const annotations = { checksum: '{{ferry sha256(inputs.db.password) }}' };
    const web = (ns: string) => {
      const made = deployment(ns, 'web');
      made.spec.template.metadata.annotations = annotations;
      return made;
    };
    const binary = (ns: string) =>
      object('v1', 'Secret', 'key', { data: { key: "{{ferry default(inputs.db.key, '') }}" } }, ns);
    const ns = await first((ns) => [web(ns), binary(ns)]);
    for (const target of Object.values(fleet.targets)) await target.makeAvailable(web(ns));
    await completes(ns, 1);

    await rotate(ns, 'second-pw');
    expect(conditionOf(await expectState(ns, '1 second-pw', '1 first-pw')).status).toBe('Unknown');
    expect(await shown(ns)).toContain('the rotation of secret inputs waits for canary');
    await rotate(ns, 'third-pw', { key: 'not base64!' });
    await expectState(ns, '1 third-pw', '1 first-pw');
    expect(await shown(ns)).toMatch(
      new RegExp(`Halted.*is halted: canary.*Next: mend the Secret, or kubeferry promote ${ns} --rotation`),
    );
    await rotate(ns, 'fourth-pw');
    await expectState(ns, '1 fourth-pw', '1 first-pw');
    await fleet.target.makeAvailable(web(ns));
    await expectState(ns, '1 fourth-pw', '1 fourth-pw');
    await fleet.targets.prod!.makeAvailable(web(ns));
    await completes(ns, 1);

    await rotate(ns, 'fifth-pw');
    await expectState(ns, '1 fifth-pw', '1 fourth-pw');
    await promote(fleet.hub.client, keyOf(ns), { rotation: true });
    await expectState(ns, '1 fifth-pw', '1 fifth-pw');
  });

  it('reaches a later wave while an earlier one is ill', async () => {
    const ns = await fleet.scratch();
    const web = deployment(ns, 'web');
    await rotate(ns, 'first-pw');
    await fleet.put(
      ns,
      [web, annotated(login(ns), { wave: '1' })],
      specOf(ns, { targets: { clusterNames: ['canary'] } }),
    );
    await expect.poll(() => fleet.target.get(web)).toBeDefined();
    await fleet.target.makeAvailable(web);
    await completes(ns, 1);
    await fleet.target.patch(web, { status: { availableReplicas: 0, readyReplicas: 0 } }, 'controller', 'status');
    await fleet.when(ns, (found) => conditionOf(found, 'Ready').status !== 'True');
    await rotate(ns, 'second-pw');
    await expect.poll(async () => atob((await fleet.target.get(login(ns))).data.password)).toBe('second-pw');
  });

  it('stays halted through a push and a rollback, until the value is mended', async () => {
    const key = (ns: string) =>
      object('v1', 'Secret', 'key', { data: { key: "{{ferry default(inputs.db.key, '') }}" } }, ns);
    const ns = await first((ns) => [key(ns)]);
    const isHalted = ({ status }: Any) => status.rotation?.waitsFor === 'Halted';
    await rotate(ns, 'second-pw', { key: 'not base64!' });
    await fleet.when(ns, isHalted);

    await fleet.put(ns, [...release(ns, '2'), key(ns)], specOf(ns, gated));
    await expectState(ns, '2 second-pw', '1 first-pw');
    await fleet.when(ns, isHalted);
    await rolledBack(ns);
    await expectState(ns, '1 second-pw', '1 first-pw');
    await rotate(ns, 'third-pw');
    await expectState(ns, '1 third-pw', '1 third-pw');
  });

  it('keeps the last value while the new one does not render or its Secret is gone, also through a rollback', async () => {
    const ns = await first();
    await fleet.put(ns, release(ns, '2'), specOf(ns));
    await completes(ns, 2);
    await rotate(ns, 'second-pw');
    await expectState(ns, '2 second-pw', '2 second-pw');
    await fleet.hub.apply(vault(ns, { pass: 'misspelt-pw' }));
    const { message } = conditionOf(await fleet.reaches(ns, 'SourceError'));
    expect(message).toMatch(
      /revision 2 keeps the last value of the secret input db.*inputs.db.password does not exist/,
    );
    expect(await shown(ns)).toContain(`kubectl edit secret ${ns} -n kubeferry`);
    expect((await rolledBack(ns)).secrets).toEqual([]);
    expect((await expectState(ns, '1 second-pw', '1 second-pw')).status.latestRevision).toBe(2);
    await fleet.hub.delete(vault(ns));
    await fleet.when(ns, (found) => conditionOf(found).message.includes(`Secret ${ns} does not exist`));
    await fleet.target.delete(login(ns));
    await expectState(ns, '1 second-pw', '1 second-pw');
    await rotate(ns, 'third-pw');
    expect(conditionOf(await expectState(ns, '1 third-pw', '1 third-pw')).status).toBe('True');
  });

  it("follows each revision's own Secret, together with a push and while the sources are broken", async () => {
    const ns = await first();
    await fleet.pause();
    await rotate(ns, 'second-pw');
    const renamed = { ...gated, inputs: [{ name: 'main', secretRef: { name: ns } }] };
    await fleet.put(ns, [login(ns, 'inputs.main.password'), version(ns, '2')], specOf(ns, renamed));
    await fleet.resume();
    await expectState(ns, '2 second-pw', '1 second-pw');

    await rotate(`${ns}-next`, 'other-pw');
    await fleet.put(ns, release(ns, '3'), specOf(`${ns}-next`, gated));
    await expectState(ns, '3 other-pw', '1 second-pw');
    await fleet.hub.patch(bundle(ns), { spec: { sources: [{ configMapRef: { name: 'missing' } }] } });
    await fleet.reaches(ns, 'SourceError');
    await rotate(ns, 'third-pw');
    await expectState(ns, '3 other-pw', '1 third-pw');
  });

  it('keeps to the revision that a cluster is given when Report mode ends', async () => {
    const ns = await first();
    await fleet.put(ns, release(ns, '2'), specOf(ns, { ...gated, mode: 'Report' }));
    await fleet.when(ns, ({ status }) => status.revision === 2);
    await rotate(ns, 'second-pw');
    await fleet.when(ns, ({ status }) => status.rotation);
    await expectState(ns, '1 first-pw', '1 first-pw');
    await fleet.put(ns, release(ns, '2'), specOf(ns, gated));
    await expectState(ns, '2 second-pw', '1 second-pw');
  });

  it('is not Applied while it needs a revision that a rollback forbids', async () => {
    const tracked = (ns: string) => ({ inputs: [{ name: 'db', secretRef: { name: ns }, track: 'Revision' }] });
    const ns = await first(undefined, tracked);
    await fleet.put(ns, release(ns, '2'), specOf(ns, tracked(ns)));
    await completes(ns, 2);
    await rolledBack(ns);
    await completes(ns, 1);
    await rotate(ns, 'second-pw');
    await fleet.reaches(ns, 'Pending');
    await expectState(ns, '1 first-pw', '1 first-pw');
    expect(await shown(ns)).toContain(`Next: push a fix, or kubeferry push ${ns} --force`);
  });

  it.each<[string, (ns: string) => Any[], (ns: string) => Any]>([
    [
      'it changes more than data',
      (ns) => [
        object(
          'v1',
          'ServiceAccount',
          'app',
          { metadata: { labels: { size: '{{ferry size(inputs.db.password) }}' } } },
          ns,
        ),
      ],
      () => ({}),
    ],
    [
      'it has track: Revision',
      () => [],
      (ns) => ({ inputs: [{ name: 'db', secretRef: { name: ns }, track: 'Revision' }] }),
    ],
  ])('makes a revision, which passes the gates and can be rolled back, if %s', async (_, more, spec) => {
    const ns = await first(more, spec);
    await fleet.hub.patch(bundle(ns), { spec: gated });
    await rotate(ns, 'second-pw');
    await awaitsApproval(ns);
    await expectState(ns, '1 second-pw', '1 first-pw');
    expect(await shown(ns)).toMatch(/revision 1 keeps the last value .* needs a new revision.*Next: kubeferry approve/);
    expect(await rolledBack(ns)).toMatchObject({ secrets: [`Secret ${ns}/login`], secretInputs: ['db'] });
    expect(conditionOf(await expectState(ns, '1 first-pw', '1 first-pw')).status).toBe('True');
    await rotate(ns, 'the-third-pw');
    const { spec: now, status } = await expectState(ns, '1 the-third-pw', '1 first-pw');
    expect([now.revision, status.revision]).toEqual([undefined, 3]);
  });
});
