import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { FILES } from '../../infra/local/control-plane-flags.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, clusterRole, configMap, deployment, object } from '../support/objects.ts';
import { kubectl } from '../support/planes.ts';
import { useFleet } from '../support/use-fleet.ts';

const SWEEP_MS = 700;
const fleet = useFleet({ controllers: 'workloads', sweepMs: SWEEP_MS });
const ADMISSION = 'admissionregistration.k8s.io/v1';
const WEBHOOK = { name: 'hook.example.com', admissionReviewVersions: ['v1'], sideEffects: 'None' };

/** As injectors and policy engines do: put a sidecar in front, rewrite the registry, and add a limit and a label. */
function mutations({ spec: { template } }: Any): Any[] {
  const { containers } = template.spec;
  const path = '/spec/template/spec/containers';
  const rewrites = containers.flatMap(({ image }: Any, index: number) => [
    { op: 'add', path: `${path}/${index}/image`, value: image.replace(/^(mirror\/)?/, 'mirror/') },
    { op: 'add', path: `${path}/${index}/resources`, value: { limits: { memory: '64Mi' } } },
  ]);
  const sidecar = { name: 'proxy', image: 'mirror/proxy:1', resources: { limits: { memory: '64Mi' } } };
  return [
    ...rewrites,
    ...(containers.some(({ name }: Any) => name === 'proxy') ? [] : [{ op: 'add', path: `${path}/0`, value: sidecar }]),
    { op: 'add', path: '/spec/template/metadata/labels/injected', value: 'yes' },
  ];
}

/** Serves a mutating webhook on loopback, with the API server's own certificate, for Deployments named `mutated`. */
async function installWebhook(): Promise<void> {
  const { directory, ca } = fleet.target.plane;
  const [cert, key] = [FILES.certificate, FILES.key].map((file) => readFileSync(join(directory, file)));
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { request, ...review }: Any = await json(incoming);
    const patch = btoa(JSON.stringify(mutations(request.object)));
    const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const webhook = {
    ...WEBHOOK,
    clientConfig: { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/`, caBundle: btoa(ca) },
    rules: [{ apiGroups: ['apps'], apiVersions: ['v1'], resources: ['deployments'], operations: ['CREATE', 'UPDATE'] }],
    matchConditions: [{ name: 'named', expression: "object.metadata.name == 'mutated'" }],
  };
  const configuration = object(ADMISSION, 'MutatingWebhookConfiguration', 'inject', { webhooks: [webhook] });
  await fleet.target.apply(configuration);
  onTestFinished(async () => {
    await fleet.target.delete(configuration);
    server.close().closeAllConnections();
  });
  const probe = deployment('default', 'mutated');
  await until('the webhook to be called', async () => {
    const created: Any = await fleet.target.client.apply(await fleet.target.at(probe), probe, undefined, {
      dryRun: true,
    });
    return created.spec.template.metadata.labels.injected;
  });
}

it('writes nothing at rest and changes no pod template, among controllers, webhooks and restarts', async () => {
  const ns = await fleet.scratch();
  const { target } = fleet;
  await installWebhook();
  const autoscaler = (name: string) => {
    const spec = {
      minReplicas: 3,
      maxReplicas: 5,
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name },
    };
    return object('autoscaling/v2', 'HorizontalPodAutoscaler', name, { spec }, ns);
  };
  const hooks = (name: string, webhook: Any) =>
    object(ADMISSION, 'ValidatingWebhookConfiguration', name, { webhooks: [webhook] });
  const shipped = { ...WEBHOOK, clientConfig: { url: 'https://127.0.0.1:1/', caBundle: btoa('shipped') } };
  const workloads = [
    deployment(ns, 'scaled'),
    deployment(ns, 'unset', { replicas: undefined }),
    deployment(ns, 'outside'),
    deployment(ns, 'mutated'),
    deployment(ns, 'plain'),
  ];
  const aggregated = clusterRole(ns, {
    rules: [],
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: { into: ns } }] },
  });
  const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
  const manifests = [
    ...workloads,
    autoscaler('scaled'),
    autoscaler('unset'),
    aggregated,
    clusterRole(`${ns}-part`, { metadata: { labels: { into: ns } }, rules }),
    annotated(hooks('invited', shipped), { 'cert-manager.io/inject-ca-from': `${ns}/serving` }),
    hooks('patched', shipped),
    hooks('reapplied', shipped),
    annotated(object('v1', 'ConfigMap', 'trust', {}, ns), { 'service.beta.openshift.io/inject-cabundle': 'true' }),
  ];
  const writesSince = (start: number) =>
    target.proxy.requests
      .slice(start)
      .filter(({ isWrite, path }) => isWrite && !path.includes('/kubeferry-state/'))
      .map(({ method, path }) => `${method} ${path}`);
  const sets = async () => (await target.list(object('apps/v1', 'ReplicaSet', '', {}, ns))).length;
  const state = async () => {
    const found = await Promise.all(manifests.map((manifest) => target.get(manifest)));
    return found.map(({ spec, webhooks, rules, data }) => ({ spec, webhooks, rules, data }));
  };
  const rest = async () => {
    await until('the controllers to rest', async () => (await fleet.activity(undefined, 2 * SWEEP_MS)).length === 0);
    expect(await fleet.activity(() => fleet.restart(), 2 * SWEEP_MS)).toEqual([]);
    expect(conditionOf(await fleet.bundle(ns)).status).toBe('True');
  };

  await fleet.deliver(ns, manifests);
  await until('a ReplicaSet each', async () => (await sets()) === workloads.length);
  const delivered = target.proxy.requests.length;
  await target.apply(autoscaler('outside'));
  const injected = { ...shipped, clientConfig: { ...shipped.clientConfig, caBundle: btoa('injected') } };
  await target.apply(
    hooks('invited', { name: WEBHOOK.name, clientConfig: { caBundle: btoa('injected') } }),
    'cainjector',
  );
  await target.patch(hooks('patched', {}), { webhooks: [injected] }, 'kube-webhook-certgen');
  await target.apply(hooks('reapplied', injected), 'operator');
  await target.patch(configMap(ns, 'trust'), { data: { 'service-ca.crt': 'injected' } }, 'service-ca-operator');
  await kubectl(target.plane, ['rollout', 'restart', 'deployment', '--namespace', ns]);
  await until('the restarts', async () => (await sets()) === 2 * workloads.length);
  const replicas = () => Promise.all(workloads.map(async (one) => (await target.get(one)).spec.replicas));
  await expect.poll(replicas, { timeout: 40_000 }).toEqual([3, 3, 3, 1, 1]);
  await expect.poll(async () => (await target.get(aggregated)).rules).toEqual(rules);
  await rest();
  expect(writesSince(delivered)).toEqual([]);

  // A new label has every object written again, with no change to any pod template.
  const before = await state();
  const labelled = manifests.map((one) => ({
    ...one,
    metadata: { ...one.metadata, labels: { ...one.metadata.labels, v: '2' } },
  }));
  await fleet.deliver(ns, labelled);
  const pushed = target.proxy.requests.length;
  await rest();
  expect(await state()).toEqual(before);
  expect([writesSince(pushed), await sets()]).toEqual([[], 2 * workloads.length]);
}, 180_000);

it.each(['Terraform', 'kapp'])('delivers a new CA to a webhook that was adopted from %s', async (manager) => {
  const ns = await fleet.scratch();
  const hooks = (ca: string) =>
    object(ADMISSION, 'ValidatingWebhookConfiguration', ns, {
      webhooks: [{ ...WEBHOOK, clientConfig: { url: 'https://127.0.0.1:1/', caBundle: btoa(ca) } }],
    });
  if (manager === 'Terraform') await fleet.target.apply(hooks('old'), manager);
  else {
    const command = ['create', '--field-manager', manager, '--filename', '-'];
    await kubectl(fleet.target.plane, command, JSON.stringify(hooks('old')));
  }
  for (const ca of ['old', 'new']) await fleet.deliver(ns, [hooks(ca)]);
  expect(atob((await fleet.target.get(hooks(''))).webhooks[0].clientConfig.caBundle)).toBe('new');
});
