import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { simulateDeploymentStatus } from '../../cli/demo/deployment-status.ts';
import { parseYaml } from '../../lib/manifests/read.ts';
import { type Any, until } from '../support/cluster.ts';
import { binding, configMap, crd, deployment, namespace, object, targetCluster } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { ROOT, useUser } from './cli.ts';
import { codeOf, readPage } from './pages.ts';

const EXAMPLES = join(ROOT, 'examples');
const fleet = useFleet({ targets: ['staging', 'prod'] });
const user = useUser(() => {
  const planes = Object.entries({ hub: fleet.hub, ...fleet.targets }).map(([name, { plane }]) => ({
    name,
    config: JSON.parse(plane.kubeconfig),
  }));
  return JSON.stringify({
    clusters: planes.map(({ name, config }) => ({ ...config.clusters[0], name })),
    users: planes.map(({ name, config }) => ({ ...config.users[0], name })),
    contexts: planes.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
    'current-context': 'hub',
  });
});
const stopping = new AbortController();

beforeAll(async () => {
  for (const [env, region] of [
    ['staging', 'eu'],
    ['prod', 'us'],
  ] as const) {
    await fleet.hub.patch(targetCluster(env), { metadata: { labels: { env, region } } });
    simulateDeploymentStatus(fleet.targets[env]!.client, stopping.signal);
  }
});
afterAll(() => stopping.abort());

const onEach = (wanted: Any, pick: (found: Any) => unknown) =>
  Promise.all(Object.values(fleet.targets).map(async (target) => pick(await target.get(wanted))));

/** Runs a README's blocks in order, and after each the check at its place, which is given what the block printed. */
async function follow(name: string, checks: (((text: string) => unknown) | undefined)[]): Promise<void> {
  const blocks = codeOf(readPage(`examples/${name}/README.md`), 'sh');
  expect(blocks).toHaveLength(checks.length);
  for (const [index, block] of blocks.entries()) {
    const text = await user.shell(block, join(EXAMPLES, name));
    await checks[index]?.(text);
  }
}

const TESTS: Record<string, (name: string) => Promise<void>> = {
  addons: (name) =>
    follow(name, [
      async () => {
        const endpoints = await onEach(configMap('logging', 'log-shipper'), ({ data }) => data.ENDPOINT);
        expect(endpoints).toEqual(['https://logs.eu.example.com', 'https://logs.us.example.com']);
        const daemons = object('apps/v1', 'DaemonSet', 'log-shipper', {}, 'logging');
        expect(await onEach(daemons, ({ spec }) => spec.template.spec.containers[0].resources.limits.memory)).toEqual([
          '128Mi',
          '512Mi',
        ]);
      },
    ]),

  canary(name) {
    const tags = () =>
      onEach(deployment('checkout', 'checkout'), ({ spec }) => spec.template.spec.containers[0].image.split(':')[1]);
    return follow(name, [
      async () => expect(await tags()).toEqual(['1.0.0', '1.0.0']),
      async (text) => {
        expect(text).toContain('canary (passed) > [prod]');
        expect(await tags()).toEqual(['1.1.0', '1.1.0']);
      },
      async () => expect(await tags()).toEqual(['1.0.0', '1.0.0']),
    ]);
  },

  async 'cluster-classes'(name) {
    const version = 'v1beta1';
    await Promise.all(
      [
        crd('cluster.x-k8s.io', 'ClusterClass', { version, plural: 'clusterclasses' }),
        crd('infrastructure.cluster.x-k8s.io', 'DockerClusterTemplate', { version }),
        crd('infrastructure.cluster.x-k8s.io', 'DockerMachineTemplate', { version }),
        crd('controlplane.cluster.x-k8s.io', 'KubeadmControlPlaneTemplate', { version }),
      ].map((standIn) =>
        fleet.hub.apply({
          ...standIn,
          metadata: { ...standIn.metadata, annotations: { 'api-approved.kubernetes.io': 'unapproved, a stand-in' } },
        }),
      ),
    );
    await follow(name, [
      async () => {
        const copy = await fleet.hub.get(
          object('cluster.x-k8s.io/v1beta1', 'ClusterClass', 'sandbox-v1', {}, 'team-search'),
        );
        const { ref } = copy.spec.controlPlane.machineInfrastructure;
        expect(ref.namespace).toBe('team-search');
        expect(await fleet.hub.get({ ...ref, metadata: ref })).toBeDefined();
      },
    ]);
    await user.runs('leave management');
  },

  async policies(name) {
    const policy = object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'max-replicas');
    const enforcement = {
      ...policy,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata: { name: 'max-replicas-in-payments' },
    };
    // A withdrawn object ends its deletion only where a garbage collector runs.
    const isThere = (found: Any) => found !== undefined && !found.metadata.deletionTimestamp;
    const have = (wanted: Any) => expect.poll(() => onEach(wanted, isThere));
    await follow(name, [
      async () => {
        await have(policy).toEqual([true, true]);
        await have(enforcement).toEqual([false, false]);
      },
      () => have(enforcement).toEqual([false, true]),
    ]);
    const prod = fleet.targets.prod!;
    await until('the policy to deny', () =>
      prod.apply(deployment('payments', `d${Date.now()}`, { replicas: 51 })).then(
        () => false,
        ({ message }) => message.includes('at most 50'),
      ),
    );
    await prod.patch(namespace('payments'), { metadata: { labels: { 'example.com/enforce': null } } });
    await have(enforcement).toEqual([false, false]);
  },

  'rbac-migration'(name) {
    const onCall = binding(undefined, 'on-call', 'any');
    let uid: string | undefined;
    return follow(name, [
      async () => {
        uid = await fleet.targets.prod!.uid(onCall);
      },
      async () => expect(await fleet.targets.prod!.uid(onCall)).toBe(uid),
      async (text) => {
        expect(text).toContain('prod, staging: 1 to create, 1 to recreate');
        expect(await onEach(onCall, ({ roleRef }) => roleRef.name)).toEqual(['on-call', 'on-call']);
      },
    ]);
  },

  async 'git-workflow'(name) {
    const [workflow]: Any[] = parseYaml(readFileSync(join(EXAMPLES, name, '.github/workflows/deliver.yaml')), name);
    const summary = user.write('summary', '');
    const env = { RUNNER_TEMP: user.folder, GITHUB_STEP_SUMMARY: summary, GITHUB_SHA: 'c0ffee' };
    const step = (wanted: string) =>
      user.shell(workflow.jobs.deliver.steps.find((one: Any) => one.name === wanted).run, join(EXAMPLES, name), env);
    await step('diff');
    expect(readFileSync(summary, 'utf8')).toContain('prod, staging: 3 to create');
    expect(await onEach(namespace('batch'), Boolean)).toEqual([false, false]);
    expect(await step('push')).toContain('is ready on 2 clusters');
    await step('diff');
    expect(readFileSync(summary, 'utf8')).toContain('prod, staging: no changes');
    expect(await user.runs('history guardrails')).toContain('c0ffee');
  },
};

test.each(readdirSync(EXAMPLES).filter((name) => name !== 'README.md'))('the example %s does what it says', (name) =>
  TESTS[name]!(name),
);
