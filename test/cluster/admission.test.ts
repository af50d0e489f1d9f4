import { beforeAll, expect, test } from 'vitest';
import { describeError } from '../../cli/exit.ts';
import { AUTHOR_ANNOTATION } from '../../lib/api/names.ts';
import { install } from '../../lib/operations/install/install.ts';
import { type Any, Cluster, until } from '../support/cluster.ts';
import { bundle, object, secret, targetCluster } from '../support/objects.ts';
import { usePlane } from '../support/planes.ts';

const plane = usePlane();
let hub: Cluster;
let count = 0;

const RBAC = 'rbac.authorization.k8s.io';
const ROLES = {
  dev: ['tenant'],
  approver: ['tenant', 'approver'],
  restorer: ['tenant', 'restorer'],
  functions: ['functions'],
};
const canary = { name: 'canary', clusterSelector: { matchLabels: { env: 'canary' } }, soak: '10m' };
const prod = { name: 'prod', clusterSelector: { matchLabels: { env: 'prod' } }, approval: true };
const input = { name: 'db', secretRef: { name: 'db' }, track: 'Revision' };
const approval = { stage: 'prod', revision: 1, by: 'approver', at: '2027-01-01T00:00:00Z' };
const rollback = { to: 1, from: 2, at: approval.at, by: 'approver', contents: ['abc'] };
const suspension = { action: 'Suspend', at: approval.at, by: 'approver' };
const RECORDS = { approvals: [approval], rollbacks: [rollback], suspensions: [suspension] };
const GATED = {
  rollout: { stages: [canary, prod], maxUnavailable: 2 },
  targets: { clusterNames: ['a', 'b'], clusterSelector: {} },
  inputs: [input],
  ...RECORDS,
};
const stages = (...list: Any[]) => ({ rollout: { stages: list } });
const outcome = (request: Promise<unknown>) =>
  request.then(
    () => 'allowed',
    (error) => error.message,
  );
const client = (user: string) => (user === 'admin' ? hub.client : hub.client.as(user));

async function creates(user: string, made: Any): Promise<string> {
  return outcome(client(user).apply(await hub.at(made), made, undefined, { dryRun: true }));
}

async function patches(user: string, patch: Any, subject: Any = bundle('gated')): Promise<string> {
  return outcome(client(user).mergePatch(await hub.at(subject), patch, {}, { dryRun: true }));
}

async function deletes(user: string, subject: Any): Promise<string> {
  return outcome(client(user).delete(await hub.at(subject), {}, { dryRun: true }));
}

const revision = secret('kubeferry', 'kubeferry.revision.gated.1', {});

beforeAll(async () => {
  hub = new Cluster(plane);
  await install(hub.client);
  for (const [name, roles] of Object.entries(ROLES))
    for (const role of roles) {
      const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: `kubeferry:${role}` };
      await hub.apply(
        object(
          `${RBAC}/v1`,
          'RoleBinding',
          `b${++count}`,
          { roleRef, subjects: [{ kind: 'User', name }] },
          'kubeferry',
        ),
      );
    }
  for (const one of [bundle('gated', GATED), bundle('plain', {}), revision, targetCluster('a', { hub: true })])
    await hub.apply(one);
  const refusals = () => [
    patches('admin', { spec: { approvals: [{ ...approval, revision: 2 }] } }),
    deletes('dev', bundle('gated')),
    deletes('dev', revision),
    patches('admin', { spec: { suspensions: [suspension] } }, targetCluster('a', {})),
  ];
  let seen: string[] = [];
  await until(
    () => `the policies to take effect: ${seen}`,
    async () => {
      seen = await Promise.all(refusals());
      return (
        seen.every((text) => text.includes('ValidatingAdmissionPolicy')) &&
        (await patches('functions', {}, revision)) === 'allowed'
      );
    },
  );
});

test.each<[string, Any]>([
  ['an approval', { approvals: [approval, { stage: 'prod', revision: 2 }] }],
  ['an approval', { approvals: null }],
  ['an approval', { approvals: [{ stage: 'prod', revision: 1 }] }],
  ['a promotion', { promotions: [{ revision: 2, at: 'now', passes: ['canary'] }] }],
  ['a large drop', { pruneApprovals: [{ revision: 1, objects: ['x'] }] }],
  ['remove a stage', { rollout: null }],
  ['remove a stage', stages(canary)],
  ['reorder', stages(prod, canary)],
  ['insert', stages({ name: 'all', clusterSelector: {} }, canary, prod)],
  ['rename', stages(canary, { ...prod, name: 'live' })],
  ['the clusters of a stage', stages({ ...canary, clusterSelector: {} }, prod)],
  ['turn off an approval', stages(canary, { ...prod, approval: false })],
  ['turn off an approval', stages(canary, { ...prod, approval: undefined })],
  ['shorten a soak', stages({ ...canary, soak: '599s' }, prod)],
  ['shorten a soak', stages({ ...canary, soak: undefined }, prod)],
  ['optional', stages({ ...canary, optional: true }, prod)],
  ['maxUnavailable', { rollout: { maxUnavailable: 3 } }],
  ['maxUnavailable', { rollout: { maxUnavailable: '1%' } }],
  ['maxUnavailable', { rollout: { maxUnavailable: null } }],
  ['maxPrune', { policy: { maxPrune: '100%' } }],
  ['healthChecks', { healthChecks: [{ kind: 'Deployment', group: 'apps', healthy: 'true' }] }],
  ['narrow the targets', { targets: { clusterNames: ['a'] } }],
  ['narrow the targets', { targets: { clusterSelector: null } }],
  ['narrow the targets', { targets: { clusterSelector: { matchLabels: { env: 'canary' } } } }],
  ['narrow the targets', { targets: { count: 1 } }],
  ['skip the gates', { inputs: [{ ...input, track: undefined }] }],
  ['skip the gates', { inputs: [{ ...input, name: 'renamed', track: undefined }] }],
  ['the record of', { rollbacks: null }],
  ['the record of', { suspensions: [{ ...suspension, by: undefined }] }],
])('only an approver may make the change "%s": %j', async (words, spec) => {
  expect(await patches('dev', { spec })).toMatch(new RegExp(`${words}.*needs the right "approve"`));
  expect(await patches('restorer', { spec })).toContain('needs the right "approve"');
  expect(await patches('approver', { spec })).toBe('allowed');
});

test.each<Any>([
  { sources: [{ configMapRef: { name: 'new' } }] },
  stages({ ...canary, soak: '1h', approval: true }, prod, { name: 'last', clusterSelector: {} }),
  { rollout: { maxUnavailable: 1 }, policy: { maxPrune: '10%' } },
  {
    inputs: [
      { ...input, name: 'renamed' },
      { name: 'other', secretRef: { name: 'other' } },
    ],
  },
  { targets: { clusterNames: ['a', 'b', 'c'] } },
  { suspend: true, suspensions: [suspension, { ...suspension, by: 'dev' }] },
  {
    revision: 1,
    rollbacks: [
      { ...rollback, contents: undefined },
      { ...rollback, from: 3, by: 'dev' },
    ],
  },
])('anyone who may write the Bundle may set %j', async (spec) => {
  expect(await patches('dev', { spec })).toBe('allowed');
});

test.each<Any>([
  { approvals: [approval, { ...approval, revision: 2, by: 'other' }] },
  { promotions: [{ revision: 2, at: 'now', by: 'other' }] },
  { pruneApprovals: [{ revision: 2, by: 'other' }] },
  { rollbacks: [rollback, { ...rollback, by: 'other' }] },
  { suspensions: [suspension, { ...suspension, by: 'other' }] },
])("nobody may add a record in another's name, but a restore may bring one: %j", async (spec) => {
  for (const user of ['approver', 'admin']) expect(await patches(user, { spec })).toContain('must name you');
  expect(await creates('approver', bundle('new', spec))).toContain('must name you');
  expect(await creates('restorer', bundle('new', spec))).toBe('allowed');
});

test("another's approval cannot be moved to a later revision, nor copied into a new Bundle", async () => {
  expect(await patches('admin', { spec: { approvals: [{ ...approval, revision: 2 }] } })).toContain('must name you');
  expect(await creates('dev', bundle('new', GATED))).toContain('needs the right "approve"');
});

test("a push cannot be signed in another's name", async () => {
  const signed = (value: string) => ({ metadata: { annotations: { [AUTHOR_ANNOTATION]: value } } });
  expect(await patches('dev', signed('2:uid:dev'))).toBe('allowed');
  for (const value of ['2:uid:approver', '9:uid:approver:dev', '1::approver'])
    expect(await patches('dev', signed(value))).toContain('must name you');
});

test('a Bundle with stages is deleted only by an approver, and one without is free of these rules', async () => {
  expect(await deletes('dev', bundle('gated'))).toContain('needs the right "approve"');
  expect([await deletes('approver', bundle('gated')), await deletes('dev', bundle('plain'))]).toEqual([
    'allowed',
    'allowed',
  ]);
  const spec = { policy: { maxPrune: '100%' }, pruneApprovals: [{ revision: 1 }], ...stages(prod) };
  expect(await patches('dev', { spec }, bundle('plain'))).toBe('allowed');
});

test("only the functions and a restore write a history's Secrets", async () => {
  const completed = { metadata: { annotations: { 'kubeferry.dev/completed-at': approval.at } } };
  const labelled = secret('kubeferry', 'innocent', {});
  labelled.metadata.labels = { 'kubeferry.dev/holds': 'revision' };
  const attempts = (user: string) =>
    Promise.all([
      patches(user, completed, revision),
      deletes(user, revision),
      creates(user, labelled),
      creates(user, secret('kubeferry', 'kubeferry.rotation.gated.1-1', {})),
    ]);
  for (const user of ['dev', 'approver'])
    expect(await attempts(user)).toEqual(Array(4).fill(expect.stringContaining('only kubeferry writes')));
  for (const user of ['functions', 'restorer']) expect(await attempts(user)).toEqual(Array(4).fill('allowed'));
  expect(await creates('dev', secret('kubeferry', 'kubeferry.source.gated.abc', {}))).toBe('allowed');
});

test('a field that the hub does not know yet is put down to its CRDs, and the Bundle is not echoed', async () => {
  const at = await hub.at(bundle('plain'));
  const [live, spec] = [await hub.get(bundle('plain')), { later: true }];
  const writes = [
    () => hub.client.mergePatch(at, { spec }, {}),
    () => hub.client.update(at, { ...live, spec }),
    () => hub.client.apply(at, bundle('plain', spec), {}),
  ];
  for (const write of writes)
    expect(await write().catch(describeError)).toBe(
      "the hub's CRDs have no field spec.later, as they are older than this program: run kubeferry install",
    );
});
