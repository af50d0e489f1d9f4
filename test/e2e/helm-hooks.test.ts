import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { type Any, objectsIn } from '../support/cluster.ts';
import { lifecycle, useJobRunner } from '../support/hook-runs.ts';
import { configMap, job, object, secret } from '../support/objects.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const CHART = join(import.meta.dirname, 'hook-chart');
const fleet = useFleet();
const user = useUser(() => fleet.hub.plane.kubeconfig);
useJobRunner(fleet);

async function helm(ns: string, line: string): Promise<string> {
  const kubeconfig = user.write('helm.kubeconfig', fleet.target.proxy.kubeconfig);
  const env = { KUBECONFIG: kubeconfig, HOME: join(kubeconfig, '..'), HELM_DRIVER: 'secret' };
  const args = [...line.split(' ').map((word) => (word === 'CHART' ? CHART : word)), '--namespace', ns];
  return (await promisify(execFile)(await toolPath('helm'), args, { env })).stdout;
}

async function scratch(): Promise<string> {
  const ns = await fleet.scratch();
  await fleet.target.apply(object('v1', 'ServiceAccount', 'default', {}, ns));
  return ns;
}

async function push(ns: string, values: string, reason = 'Ready'): Promise<Any> {
  const manifests = objectsIn(await helm(ns, `template app CHART --set-string ${values}`));
  await fleet.put(ns, manifests, { targets: { clusterNames: ['a'], namespace: ns } });
  return fleet.reaches(ns, reason, 'Ready');
}

async function objectsOf(ns: string): Promise<string[]> {
  const types = [configMap(ns, ''), secret(ns, '', {}), job(ns, '', '')];
  const all = await Promise.all(
    [...types, ...['Pod', 'ServiceAccount'].map((kind) => object('v1', kind, '', {}, ns))].map((type) =>
      fleet.target.list(type, 'owner!=helm'),
    ),
  );
  return all
    .flat()
    .map(({ kind, metadata, data }) => `${kind} ${metadata.name} ${metadata.labels?.version} ${data?.version}`);
}

/** Does one thing with each tool, and compares what was created and deleted, in order, and what is there afterwards. */
async function compare(theirs: string, ours: string, byHelm: () => Promise<unknown>, byUs: () => Promise<unknown>) {
  const from = fleet.target.proxy.requests.length;
  await Promise.all([byHelm(), byUs()]);
  const [expected, actual] = [theirs, ours].map((ns) =>
    lifecycle(fleet, ns, from)
      // Ordinary objects are created side by side.
      .map((line) => line.replace(/^\+\w+\/app$/, '+app')),
  );
  expect(expected!.length).toBeGreaterThan(4);
  expect(actual).toEqual(expected);
  expect(await objectsOf(ours)).toEqual(await objectsOf(theirs));
}

test('an install, an upgrade, a failed upgrade and a rollback run the hooks that Helm runs', {
  timeout: 180_000,
}, async () => {
  const [theirs, ours] = [await scratch(), await scratch()];
  const both = (line: string, byUs: () => Promise<unknown>) => compare(theirs, ours, () => helm(theirs, line), byUs);
  await both('install app CHART', () => push(ours, 'version=1'));
  expect((await push(ours, 'version=1')).status.latestRevision).toBe(1);
  await both('upgrade app CHART --set-string version=2', () => push(ours, 'version=2'));
  const broken = 'version=3,migration=fails';
  await compare(
    theirs,
    ours,
    () => expect(helm(theirs, `upgrade app CHART --set-string ${broken}`)).rejects.toThrow('pre-upgrade hooks failed'),
    () => push(ours, broken, 'Degraded'),
  );
  await both('rollback app 1', () => user.runs(`rollback ${ours} --to 1 --wait ready`));
});

test('adopting a release runs no hook, and the next revision is an upgrade', { timeout: 120_000 }, async () => {
  const [theirs, ours] = [await scratch(), await scratch()];
  await Promise.all([theirs, ours].map((ns) => helm(ns, 'install app CHART')));
  const from = fleet.target.proxy.requests.length;
  await push(ours, 'version=1');
  expect(lifecycle(fleet, ours, from)).toEqual([]);
  await compare(
    theirs,
    ours,
    () => helm(theirs, 'upgrade app CHART --set-string version=2'),
    () => push(ours, 'version=2'),
  );
});
