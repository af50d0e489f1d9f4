import { setTimeout as sleep } from 'node:timers/promises';
import { toJson } from '../../lib/base/json.ts';
import { valueAt } from '../../lib/base/pointers.ts';
import { CONFIG_MAPS, type Location, pathOf } from '../../lib/kube/paths.ts';
import { paint, print, say, wrap } from '../output/terminal.ts';
import { DEPLOYMENTS } from './deployment-status.ts';
import type { Stage, Target } from './workspace.ts';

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

function checked(text: string): void {
  print(wrap([paint('green', '✓'), ` ${text}`], 0, 2));
}

/** One field of an object, read from each target itself. */
function onEach({ targets }: Stage, at: Location, pointer: string): Promise<unknown[]> {
  return Promise.all(TARGETS.map(async (target) => valueAt(await targets[target].get(at), pointer)));
}

async function expectOnEach(
  stage: Stage,
  at: Location,
  pointer: string,
  wanted: readonly unknown[],
  withinMs = 0,
): Promise<void> {
  const deadline = Date.now() + withinMs;
  for (;;) {
    const found = await onEach(stage, at, pointer);
    if (toJson(found) === toJson(wanted)) return;
    if (Date.now() >= deadline)
      throw new Error(`${pointer} of ${at.plural}/${at.name} is ${toJson(found)}, not ${toJson(wanted)}`);
    await sleep(10);
  }
}

function push(stage: Stage, note: string, expected = 0): Promise<void> {
  return stage.kubeferry(['push', 'shop', '-f', 'shop/', '--note', note, '--wait', 'ready'], expected);
}

export async function joinTargets(stage: Stage): Promise<void> {
  const regions: Record<Target, string> = { staging: 'eu', prod: 'us' };
  for (const target of TARGETS) {
    const from = ['--from-kubeconfig', 'kubeconfig', '--from-context', target];
    await stage.kubeferry(['join', target, ...from, '--label', `env=${target},region=${regions[target]}`]);
  }
}

async function deliver(stage: Stage): Promise<void> {
  await stage.kubeferry(['push', 'shop', '-f', 'shop/', '--bundle', 'bundle.yaml', '--wait', 'ready']);
  await expectOnEach(stage, SETTINGS, '/data/ASSET_HOST', ['assets.eu.example.com', 'assets.us.example.com']);
  await expectOnEach(stage, DEPLOYMENT, '/spec/replicas', [1, 4]);
  checked("Each cluster has its own region's host, and prod has 4 replicas.");
}

async function drift(stage: Stage): Promise<void> {
  const { staging, prod } = stage.targets;
  const [images, hosts] = await Promise.all([
    onEach(stage, DEPLOYMENT, IMAGE),
    onEach(stage, SETTINGS, '/data/ASSET_HOST'),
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
  await expectOnEach(stage, DEPLOYMENT, IMAGE, images, REPAIRED_WITHIN_MS);
  await expectOnEach(stage, SETTINGS, '/data/ASSET_HOST', hosts, REPAIRED_WITHIN_MS);
  checked(`Both were back after ${Math.round(performance.now() - startedAt)} ms.`);
}

async function recreate(stage: Stage): Promise<void> {
  const before = await onEach(stage, BINDING, '/metadata/uid');
  stage.edit('shop/access.yaml', 'ClusterRole, name: edit', 'Role, name: settings-reader');
  await stage.kubeferry(['diff', 'shop', '-f', 'shop/'], 1);
  await push(stage, 'least privilege');
  await expectOnEach(stage, BINDING, '/roleRef/name', ['settings-reader', 'settings-reader']);
  const after = await onEach(stage, BINDING, '/metadata/uid');
  if (after.some((uid) => before.includes(uid))) throw new Error('the RoleBinding was not recreated');
  checked('The RoleBinding has the new role and a new uid on both clusters.');
}

async function refuse(stage: Stage): Promise<void> {
  const versions = await onEach(stage, SERVICE, '/metadata/resourceVersion');
  stage.edit('shop/storefront.yaml', 'port: 8080', 'port: 80800');
  await push(stage, 'a typo', 1);
  await stage.kubeferry(['status']);
  await expectOnEach(stage, SERVICE, '/metadata/resourceVersion', versions);
  checked('The Service is untouched on both, though this Bundle allows recreating.');
  await stage.kubeferry(['rollback', 'shop', '--wait', 'ready']);
  stage.edit('shop/storefront.yaml', 'port: 80800', 'port: 8080');
}

async function prune(stage: Stage): Promise<void> {
  await expectOnEach(stage, BANNER, '/metadata/name', ['banner', 'banner']);
  stage.remove('shop/banner.yaml');
  await push(stage, 'the sale is over');
  await expectOnEach(stage, BANNER, '/metadata/name', [undefined, undefined]);
  checked('The banner has gone from both clusters.');
  await stage.kubeferry(['history', 'shop']);
}

const STEPS: readonly (readonly [title: string, step: (stage: Stage) => Promise<void>])[] = [
  ['Deliver a shop to both clusters', deliver],
  ['Repair drift', drift],
  ['Recreate what cannot be changed in place', recreate],
  ['Stop a bad change at its first cluster', refuse],
  ['Prune what is no longer wanted', prune],
];

export async function tour(stage: Stage): Promise<void> {
  for (const [index, [title, step]] of STEPS.entries()) {
    heading(`${index + 1}. ${title}`);
    await step(stage);
  }
}
