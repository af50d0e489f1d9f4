import { once } from 'node:events';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { pipeline } from 'node:stream';
import pMap from 'p-map';
import { expect, onTestFinished, test } from 'vitest';
import { TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import { parseYaml } from '../../lib/manifests/read.ts';
import { type Any, Cluster } from '../support/cluster.ts';
import { binding, configMap, namespace, object, secret, targetCluster } from '../support/objects.ts';
import { usePlanes } from '../support/planes.ts';
import { startProxy } from '../support/proxy.ts';
import { kubeconfig, useUser } from './cli.ts';
import { codeOf, readPage } from './pages.ts';

const planes = usePlanes({ hub: {}, staging: {}, prod: {} });
const user = useUser(() => planes.hub.kubeconfig);
const hub = () => new Cluster(planes.hub);
const crd = (plural: string) =>
  object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.kubeferry.dev`);

async function remainsOnHub(): Promise<string[]> {
  const kinds = [
    crd('any'),
    binding(undefined, 'any', 'any'),
    object('rbac.authorization.k8s.io/v1', 'ClusterRole', 'any'),
    secret('kubeferry', 'any', {}),
  ];
  const all = await Promise.all(kinds.map((kind) => hub().list(kind)));
  return all
    .flat()
    .map(({ metadata }) => metadata.name)
    .filter((name) => name.includes('kubeferry'));
}

test('the commands of the getting-started page work as written, and leave the hub bare', async () => {
  expect(await user.exits(1, 'run')).toContain('run kubeferry install');
  user.write('staging.yaml', planes.staging.kubeconfig);
  user.write('prod.yaml', planes.prod.kubeconfig);
  const text = await user.shell(codeOf(readPage('docs/getting-started.md'), 'sh').join('\n'));
  expect(text).toContain('Hello from prod');
  expect(text).toContain('+  text: Goodbye from staging');
  expect(text).toMatch(/Left in place:\n {2}Namespace hello/);
  expect(readFileSync(join(user.folder, 'kubeferry.log'), 'utf8')).toMatch(
    /\bready\b.*hello on prod: repaired ConfigMap/s,
  );
  expect(await remainsOnHub()).toEqual([]);
  expect(await hub().get(namespace('kubeferry'))).toBeUndefined();
  expect(await user.runs('uninstall')).toBe(
    `kubeferry is not installed on ${planes.hub.url}, so nothing was removed\n`,
  );
});

test('the hub is found through merged files, relative paths and an exec plugin', async () => {
  await user.runs('install');
  const { url, ca, token } = planes.hub;
  const { clusters, ...rest } = kubeconfig(
    { server: url, 'certificate-authority': 'ca.pem' },
    { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: './token' } },
  );
  user.write('one/ca.pem', ca);
  chmodSync(
    user.write('two/token', `#!/bin/sh\necho '${JSON.stringify({ kind: 'ExecCredential', status: { token } })}'`),
    0o755,
  );
  const files = ['missing', user.write('one/config', [{ clusters }]), user.write('two/config', [rest])];
  expect(await user.runs('status', [], { KUBECONFIG: files.join(delimiter) })).toContain('No Bundles');
  expect(await user.exits(1, 'status --context other')).toContain('no context named "other"');
});

test('join embeds files, refuses plugins and keeps omitted flags, and leave removes what it made', async () => {
  await user.runs('install');
  const { url, ca, token } = planes.prod;
  user.write('lab/ca.pem', ca);
  user.write('lab/token', `${token}\n`);
  user.write('lab/config', [kubeconfig({ server: url, 'certificate-authority': 'ca.pem' }, { tokenFile: 'token' })]);
  user.write('lab/plugin', [kubeconfig({ server: url }, { exec: { command: 'aws' } })]);
  expect(await user.exits(1, 'join lab --from-kubeconfig lab/plugin')).toContain('join with --eks');
  expect(await user.exits(2, 'join lab')).toContain('say how to reach lab');
  expect(
    await user.runs('join lab --from-kubeconfig lab/config --label a=1,b=2 --state-namespace books --tenant team=dev'),
  ).not.toContain('warning');
  const stored = secret('kubeferry', 'kubeferry.cluster.lab', {});
  expect(JSON.parse(atob((await hub().get(stored)).data.value)).users[0].user).toEqual({ token });
  await user.runs('join lab --label a- --label c=3');
  const { metadata, spec } = await hub().get(targetCluster('lab'));
  expect(metadata.labels).toEqual({ b: '2', c: '3' });
  expect(spec).toMatchObject({ stateNamespace: 'books', tenants: [{ namespace: 'team', impersonate: 'dev' }] });

  await user.runs('join lab --eks lab --region eu-west-1');
  expect(await hub().get(stored)).toBeUndefined();
  expect(await user.runs('join lab --hub --replace')).toContain('is now cluster-admin on the hub');
  const admin = binding(undefined, 'kubeferry:hub-target', 'cluster-admin');
  expect((await hub().get(admin)).roleRef.name).toBe('cluster-admin');
  await user.runs('leave lab');
  expect([await hub().get(admin), await hub().get(targetCluster('lab'))]).toEqual([undefined, undefined]);
  await user.exits(1, 'leave lab');
});

test("join names the server, reads UTF-16, and warns when the file's current context is the hub", async () => {
  await user.runs('install');
  writeFileSync(join(user.folder, 'wide.yaml'), `\uFEFF${planes.prod.kubeconfig}`, 'utf16le');
  expect(await user.runs('join lab --from-kubeconfig wide.yaml')).toBe(
    `lab: joined\nlab: its API server is ${planes.prod.url}\n`,
  );
  expect(await user.runs('join lab --from-kubeconfig .kubeconfig --replace')).toContain(
    "warning: that is the hub's own server",
  );
  await user.runs('leave lab');
});

test('join refuses a second name and a name that would move, and doctor reports both', async () => {
  await user.runs('install');
  const elsewhere = await startProxy(planes.prod);
  onTestFinished(elsewhere.stop);
  const [prod, staging] = [planes.prod.kubeconfigPath, planes.staging.kubeconfigPath];
  const copy = user.write('copy.yaml', elsewhere.kubeconfig);
  await user.runs(`join one --from-kubeconfig ${prod}`);
  expect(await user.exits(1, `join two --from-kubeconfig ${prod} --clone`)).toMatch(/joined as one.*another address/s);
  expect(await user.exits(1, `join two --from-kubeconfig ${copy}`)).toMatch(/joined as one.*--clone/s);
  expect(await hub().get(secret('kubeferry', 'kubeferry.cluster.two', {}))).toBeUndefined();
  await user.runs(`join two --from-kubeconfig ${copy} --clone`);
  await user.runs(`join books --from-kubeconfig ${prod} --state-namespace books`);

  const stored = secret('kubeferry', 'kubeferry.cluster.one', {});
  const { data } = await hub().get(stored);
  expect(await user.exits(1, `join one --from-kubeconfig ${staging}`)).toContain('--replace');
  expect(await user.exits(1, 'join one --state-namespace other')).toContain('--replace');
  expect((await hub().get(stored)).data).toEqual(data);

  await hub().patch(stored, { stringData: { value: planes.staging.kubeconfig } });
  const { spec } = await hub().get(targetCluster('books'));
  await hub().apply(targetCluster('three', spec));
  const clusterChecks = async () =>
    Object.fromEntries(
      (await user.json('doctor')).checks.map(({ subject, state, message }: Any) => [subject, `${state} ${message}`]),
    );
  expect(await clusterChecks()).toMatchObject({
    'cluster books': expect.stringMatching(/^ok/),
    'cluster one': expect.stringMatching(/^fault ClusterReplaced.*join one --replace/),
    'cluster two': expect.stringMatching(/^ok/),
    'cluster three': expect.stringMatching(/^fault DuplicateCluster.*joined as books/),
  });
  await user.runs('join one --replace');
  expect((await clusterChecks())['cluster one']).toMatch(/^ok/);
  for (const name of ['one', 'two', 'three', 'books']) await hub().delete(targetCluster(name));
});

test('run refuses the CRDs of another version', async () => {
  await user.runs('install');
  const { spec } = await hub().get(crd('deliveries'));
  delete spec.versions[0].schema.openAPIV3Schema.properties.status.properties.objects;
  await hub().patch(crd('deliveries'), { spec });
  expect(await user.exits(1, 'run')).toContain('run kubeferry install');
});

test.each(['going', 'stopped'])('uninstall orphans everything and leaves no finalizer with run %s', async (state) => {
  await user.runs('install');
  await user.runs(`join prod --from-kubeconfig ${planes.prod.kubeconfigPath}`);
  const running = user.start('run');
  await running.prints(/\bready\b/);
  const delivered = configMap('default', state);
  user.write('prunes.yaml', [{ targets: { clusterSelector: {}, onDeselect: 'Prune' } }]);
  await user.runs(`push ${state} -f - --bundle prunes.yaml --wait applied`, [delivered]);
  if (state === 'stopped') {
    running.signal('SIGINT');
    expect((await running.done).code).toBe(0);
    await user.runs(`delete ${state} --no-wait`);
  }
  const theirs = await hub().apply(configMap('kubeferry', 'theirs'));
  expect(await user.runs('uninstall')).toMatch(/kept the namespace kubeferry, as it holds .*ConfigMap theirs/);
  expect(await remainsOnHub()).toEqual([]);
  expect(await hub().uid(theirs)).toBe(theirs.metadata.uid);
  expect(await new Cluster(planes.prod).get(delivered)).toBeDefined();
});

test('the 1,001st cluster is refused, and one that has joined can still be changed', async () => {
  await user.runs('install');
  const { client } = hub();
  const register = (name: string) =>
    client.apply({ ...TARGET_CLUSTERS, name }, targetCluster(name, { hub: true }), undefined);
  await pMap(
    Array.from({ length: 1000 }, (_, index) => `c${index}`),
    register,
    { concurrency: 32 },
  );
  expect(await user.exits(1, 'join more --hub')).toContain('limit of 1,000 clusters');
  await user.runs('join c7 --label env=prod');
});

test("a kubeconfig's proxy-url carries every request", async () => {
  const { port } = new URL(planes.hub.url);
  const tunnels: (string | undefined)[] = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(socket, connect(Number(port), '127.0.0.1'), socket, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  // Nothing listens on port 1, so only the proxy can reach the hub.
  const [config] = parseYaml(planes.hub.kubeconfig.replace(`:${port}`, ':1'), 'the hub') as Any[];
  config.clusters[0].cluster['proxy-url'] = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  await user.runs(['install', '--kubeconfig', user.write('proxied', [config])]);
  expect(new Set(tunnels)).toEqual(new Set(['127.0.0.1:1']));
  expect(await hub().get(crd('bundles'))).toBeDefined();
});
