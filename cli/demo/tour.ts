import { setTimeout as sleep } from 'node:timers/promises';
import { toJson } from '../../lib/base/json.ts';
import { valueAt } from '../../lib/base/pointers.ts';
import { CONFIG_MAPS, type Location, pathOf, SECRETS } from '../../lib/kube/paths.ts';
import { paint, print, say, wrap } from '../output/terminal.ts';
import { DEPLOYMENTS } from './deployment-status.ts';
import type { DemoTarget, DemoWorkspace } from './workspace.ts';

const REPAIRED_WITHIN_MS = 20_000;
const TARGETS = ['staging', 'prod'] as const;
const IMAGE = '/spec/template/spec/containers/0/image';

const SHOP = { namespace: 'shop', name: 'storefront' };
const DEPLOYMENT: Location = { ...DEPLOYMENTS, ...SHOP };
const SERVICE: Location = { apiVersion: 'v1', plural: 'services', ...SHOP };
const BINDING: Location = { apiVersion: 'rbac.authorization.k8s.io/v1', plural: 'rolebindings', ...SHOP };
const SETTINGS: Location = { ...CONFIG_MAPS, ...SHOP, name: 'settings' };
const BANNER: Location = { ...CONFIG_MAPS, ...SHOP, name: 'banner' };

export function heading(text: string): void {
  print(['', ...wrap(paint('bold', text))]);
}

function printChecked(text: string): void {
  print(wrap([paint('green', '✓'), ` ${text}`], 0, 2));
}

/** One field of an object, read from each target itself. */
function readOnEach({ targets }: DemoWorkspace, at: Location, pointer: string): Promise<unknown[]> {
  return Promise.all(TARGETS.map(async (target) => valueAt(await targets[target].get(at), pointer)));
}

async function expectOnEach(
  workspace: DemoWorkspace,
  at: Location,
  pointer: string,
  wanted: readonly unknown[],
  withinMs = 0,
): Promise<void> {
  const deadline = Date.now() + withinMs;
  for (;;) {
    const found = await readOnEach(workspace, at, pointer);
    if (toJson(found) === toJson(wanted)) return;
    if (Date.now() >= deadline)
      throw new Error(`${pointer} of ${at.plural}/${at.name} is ${toJson(found)}, not ${toJson(wanted)}`);
    await sleep(10);
  }
}

function push(workspace: DemoWorkspace, note: string, expected = 0): Promise<void> {
  return workspace.kubeferry(['push', 'shop', '-f', 'shop/', '--note', note, '--wait', 'ready'], expected);
}

export async function joinTargets(workspace: DemoWorkspace): Promise<void> {
  const regions: Record<DemoTarget, string> = { staging: 'eu', prod: 'us' };
  for (const target of TARGETS) {
    const from = ['--from-kubeconfig', 'kubeconfig', '--from-context', target];
    await workspace.kubeferry(['join', target, ...from, '--label', `env=${target},region=${regions[target]}`]);
  }
}

async function deliver(workspace: DemoWorkspace): Promise<void> {
  await workspace.kubeferry(['push', 'shop', '-f', 'shop/', '--bundle', 'bundle.yaml', '--wait', 'ready']);
  await expectOnEach(workspace, SETTINGS, '/data/ASSET_HOST', ['assets.eu.example.com', 'assets.us.example.com']);
  await expectOnEach(workspace, DEPLOYMENT, '/spec/replicas', [1, 4]);
  printChecked("Each cluster has its own region's host, and prod has 4 replicas.");
}

async function repairDrift(workspace: DemoWorkspace): Promise<void> {
  const { staging, prod } = workspace.targets;
  const [images, hosts] = await Promise.all([
    readOnEach(workspace, DEPLOYMENT, IMAGE),
    readOnEach(workspace, SETTINGS, '/data/ASSET_HOST'),
  ]);
  say('Someone edits the image on prod and deletes a ConfigMap on staging.');
  const body = [{ op: 'replace', path: IMAGE, value: 'registry.example.com/storefront:hotfix' }];
  const startedAt = performance.now();
  await Promise.all([
    prod.request('PATCH', pathOf(DEPLOYMENT, { fieldManager: 'kubectl-edit' }), {
      body,
      contentType: 'application/json-patch+json',
    }),
    staging.delete(SETTINGS, {}),
  ]);
  await expectOnEach(workspace, DEPLOYMENT, IMAGE, images, REPAIRED_WITHIN_MS);
  await expectOnEach(workspace, SETTINGS, '/data/ASSET_HOST', hosts, REPAIRED_WITHIN_MS);
  printChecked(`Both were back after ${Math.round(performance.now() - startedAt)} ms.`);
}

async function recreate(workspace: DemoWorkspace): Promise<void> {
  const before = await readOnEach(workspace, BINDING, '/metadata/uid');
  workspace.edit('shop/access.yaml', 'ClusterRole, name: edit', 'Role, name: settings-reader');
  await workspace.kubeferry(['diff', 'shop', '-f', 'shop/'], 1);
  await push(workspace, 'least privilege');
  await expectOnEach(workspace, BINDING, '/roleRef/name', ['settings-reader', 'settings-reader']);
  const after = await readOnEach(workspace, BINDING, '/metadata/uid');
  if (after.some((uid) => before.includes(uid))) throw new Error('the RoleBinding was not recreated');
  printChecked('The RoleBinding has the new role and a new uid on both clusters.');
}

async function stopBadChange(workspace: DemoWorkspace): Promise<void> {
  const versions = await readOnEach(workspace, SERVICE, '/metadata/resourceVersion');
  workspace.edit('shop/storefront.yaml', 'port: 8080', 'port: 80800');
  await push(workspace, 'a typo', 1);
  await workspace.kubeferry(['status']);
  await expectOnEach(workspace, SERVICE, '/metadata/resourceVersion', versions);
  printChecked('The Service is untouched on both, though this Bundle allows recreating.');
  await workspace.kubeferry(['rollback', 'shop', '--yes', '--wait', 'ready']);
  workspace.edit('shop/storefront.yaml', 'port: 80800', 'port: 8080');
}

async function prune(workspace: DemoWorkspace): Promise<void> {
  await expectOnEach(workspace, BANNER, '/metadata/name', ['banner', 'banner']);
  workspace.remove('shop/banner.yaml');
  await push(workspace, 'the sale is over');
  await expectOnEach(workspace, BANNER, '/metadata/name', [undefined, undefined]);
  printChecked('The banner has gone from both clusters.');
  await workspace.kubeferry(['history', 'shop']);
}

async function deliverChart(workspace: DemoWorkspace): Promise<void> {
  const cache = { namespace: 'cache', name: 'cache' };
  const chart = ['--chart', 'cache/', '--values', 'cache-values.yaml'];
  const targets = ['--all-clusters', '--target-namespace', 'cache', '--create-namespace'];
  await workspace.kubeferry(['push', 'cache', ...chart, ...targets, '--wait', 'ready']);
  await expectOnEach(workspace, { ...CONFIG_MAPS, ...cache }, '/data/maxmemory', ['256mb', '2048mb']);
  const [staging, prod] = await readOnEach(workspace, { ...SECRETS, ...cache }, '/data/password');
  if (staging === prod) throw new Error('the clusters have the same password');
  printChecked('Helm ran for each cluster: prod has more memory, and each has a password of its own.');
}

const STEPS: readonly (readonly [title: string, step: (workspace: DemoWorkspace) => Promise<void>])[] = [
  ['Deliver a shop to both clusters', deliver],
  ['Repair drift', repairDrift],
  ['Recreate what cannot be changed in place', recreate],
  ['Stop a bad change at its first cluster', stopBadChange],
  ['Prune what is no longer wanted', prune],
  ['Deliver a Helm chart with values for each cluster', deliverChart],
];

export async function tour(workspace: DemoWorkspace): Promise<void> {
  for (const [index, [title, step]] of STEPS.entries()) {
    heading(`${index + 1}. ${title}`);
    await step(workspace);
  }
}
