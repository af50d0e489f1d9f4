import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import { type Any, objectsIn, until } from '../support/cluster.ts';
import { useJobRunner } from '../support/hook-runs.ts';
import { configMap, object } from '../support/objects.ts';
import { usePulls } from '../support/pulls.ts';
import { useFleet } from '../support/use-fleet.ts';
import { useUser } from './cli.ts';

const fleet = useFleet();
const pulls = usePulls(fleet);
const user = useUser(() => fleet.hub.plane.kubeconfig);
useJobRunner(fleet);
const SLOW = { timeout: 240_000 };

const TEMPLATES = `
{{- $old := lookup "v1" "Secret" .Release.Namespace "app" }}
apiVersion: v1
kind: Secret
metadata: {name: app}
data:
  generated: {{ if $old }}{{ $old.data.generated }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
  given: {{ .Values.given | b64enc }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app, app.kubernetes.io/managed-by: {{ .Release.Service }} }}
    spec: {containers: [{name: app, image: "app:{{ .Chart.Version }}"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
data: {version: "{{ .Chart.Version }}"}
`;

async function run(tool: 'helm' | 'flux', line: string): Promise<string> {
  const kubeconfig = user.write('target.kubeconfig', fleet.target.proxy.kubeconfig);
  const env = { KUBECONFIG: kubeconfig, HOME: user.folder };
  return (await promisify(execFile)(await toolPath(tool), line.split(' '), { env, maxBuffer: 2 ** 26 })).stdout;
}

function chartAt(version: string): string {
  user.write('chart/Chart.yaml', `{apiVersion: v2, name: app, version: ${version}}`);
  user.write('chart/templates/all.yaml', TEMPLATES);
  return join(user.folder, 'chart');
}

const writesSince = (from: number) => fleet.target.proxy.requests.slice(from).filter(({ isWrite }) => isWrite);

const openCrd = (kind: string) =>
  object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${kind.toLowerCase()}s.argoproj.io`, {
    spec: {
      group: 'argoproj.io',
      scope: 'Namespaced',
      names: { kind, plural: `${kind.toLowerCase()}s` },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        },
      ],
    },
  });

beforeAll(async () => {
  const ofFlux = objectsIn(await run('flux', 'install --export')).filter(
    ({ kind }) => kind === 'CustomResourceDefinition',
  );
  for (const crd of [...ofFlux, openCrd('Application'), openCrd('ApplicationSet')]) await fleet.target.apply(crd);
  await until('the kinds to be served', () =>
    fleet.target.list(object('argoproj.io/v1alpha1', 'ApplicationSet', '', {}, 'default')).catch(() => undefined),
  );
}, SLOW.timeout);

/** A repository with one ConfigMap, which `manager` has applied with its marks. */
async function deployed(ns: string, manager: string, marks: Any, live = 'git') {
  const repository = pulls.git.repository(ns);
  const manifest = { ...configMap(ns, 'app'), data: { from: 'git' } };
  repository.commit({ 'app/a.yaml': JSON.stringify(manifest) });
  const applied = await fleet.target.apply(
    { ...manifest, data: { from: live }, metadata: { ...manifest.metadata, ...marks } },
    manager,
  );
  return { url: repository.url, applied };
}

test('a Helm release moves with its objects and passwords as they are, and can then be upgraded', SLOW, async () => {
  const ns = await fleet.scratch();
  await run('helm', `install ${ns} ${chartAt('1.0.0')} --namespace ${ns} --set given=chosen-by-hand`);
  const types = [
    object('v1', 'Secret', 'app', {}, ns),
    object('apps/v1', 'Deployment', 'app', {}, ns),
    configMap(ns, 'hook'),
  ];
  const read = async () =>
    (await Promise.all(types.map((one) => fleet.target.get(one)))).map(({ metadata, data, spec }) => ({
      uid: metadata.uid,
      data,
      spec,
    }));
  const before = await read();
  expect(await user.runs(`import helm ${ns}/${ns} --cluster a`)).toContain(`releaseName: ${ns}`);

  const from = fleet.target.proxy.requests.length;
  await user.runs(`import helm ${ns}/${ns} --cluster a --apply --yes`);
  expect(await read()).toEqual(before);
  expect(writesSince(from).filter(({ method }) => method === 'DELETE')).toEqual([]);
  expect(await run('helm', `list --short --namespace ${ns}`)).toBe('');
  expect(user.transcript).not.toContain('chosen-by-hand');

  await user.runs(`push ${ns} --chart ${chartAt('2.0.0')} --wait applied`);
  const [secret, deployment, hook] = await read();
  expect([secret, deployment?.spec.template.spec.containers[0].image, hook?.data]).toEqual([
    before[0],
    'app:2.0.0',
    { version: '2.0.0' },
  ]);
  expect(await user.runs(`import helm ${ns}/${ns} --cluster a --apply --yes`)).toContain('moved before');
});

test(
  'a Kustomization stays with Flux if a value would change, and else lets go first, through a cut',
  SLOW,
  async () => {
    const ns = await fleet.scratch();
    const labels = { 'kustomize.toolkit.fluxcd.io/name': ns, 'kustomize.toolkit.fluxcd.io/namespace': ns };
    const { url, applied } = await deployed(ns, 'kustomize-controller', { labels }, 'elsewhere');
    await fleet.target.apply(
      object(
        'source.toolkit.fluxcd.io/v1',
        'GitRepository',
        'git',
        { spec: { url, interval: '1m', ref: { branch: 'main' } } },
        ns,
      ),
    );
    const spec = { interval: '1m', prune: true, path: './app', sourceRef: { kind: 'GitRepository', name: 'git' } };
    const kustomization = await fleet.target.apply(
      object('kustomize.toolkit.fluxcd.io/v1', 'Kustomization', ns, { spec }, ns),
    );
    const move = 'import flux --cluster a --apply --yes';
    expect(await user.exits(1, move)).toContain('more than marks would change');
    expect((await fleet.target.get(kustomization)).spec.suspend).toBeUndefined();

    await fleet.target.apply(
      { ...configMap(ns, 'app'), metadata: { name: 'app', namespace: ns, labels }, data: { from: 'git' } },
      'kustomize-controller',
    );
    const from = fleet.target.proxy.requests.length;
    fleet.target.proxy.intercept(({ isWrite, path }) =>
      isWrite && path.includes('/kustomizations/') ? 'reset-after' : undefined,
    );
    await user.exits(1, move);
    expect((await fleet.bundle(ns)).spec.mode).toBe('Report');
    fleet.target.proxy.intercept();
    await user.runs(move);

    expect((await fleet.target.get(kustomization)).spec).toMatchObject({ suspend: true, prune: false });
    const moved = (await fleet.bundle(ns)).spec;
    expect([moved.suspend, moved.policy, moved.mode]).toEqual([undefined, undefined, undefined]);
    expect(await fleet.target.get(applied)).toMatchObject({
      metadata: { uid: applied.metadata.uid },
      data: { from: 'git' },
    });
    const writes = writesSince(from).filter(
      ({ path }) => path.includes(`/namespaces/${ns}/`) && !path.includes('/events'),
    );
    expect([...new Set(writes.map(({ method, path }) => `${method} ${path.split('/').at(-2)}`))]).toEqual([
      'PATCH kustomizations',
      'PATCH configmaps',
    ]);
  },
);

test(
  'an ApplicationSet lets go before its Application, and that before the objects are adopted, through cuts',
  SLOW,
  async () => {
    const ns = await fleet.scratch();
    const annotations = { 'argocd.argoproj.io/tracking-id': `${ns}:/ConfigMap:${ns}/app` };
    const { url, applied } = await deployed(ns, 'argocd-controller', { annotations });
    const specFor = (name: string) => ({
      source: { repoURL: url, path: 'app' },
      destination: { name, namespace: ns },
      syncPolicy: { automated: { prune: true } },
    });
    const template = { metadata: { name: `${ns}-{{name}}` }, spec: specFor('{{name}}') };
    const set = await fleet.target.apply(
      object('argoproj.io/v1alpha1', 'ApplicationSet', ns, { spec: { generators: [{ clusters: {} }], template } }, ns),
    );
    const metadata = {
      name: `${ns}-a`,
      namespace: ns,
      finalizers: ['resources-finalizer.argocd.argoproj.io'],
      ownerReferences: [{ apiVersion: set.apiVersion, kind: set.kind, name: ns, uid: set.metadata.uid }],
    };
    const application = await fleet.target.apply({
      apiVersion: set.apiVersion,
      kind: 'Application',
      metadata,
      spec: specFor('a'),
    });
    const from = fleet.target.proxy.requests.length;
    const move = 'import argocd --cluster a --apply --yes';
    const { proxy } = fleet.target;
    for (const part of ['/applicationsets/', '/applications/']) {
      proxy.intercept(({ isWrite, path }) => (isWrite && path.includes(part) ? 'reset-after' : undefined));
      await user.exits(1, move);
      proxy.intercept();
      expect((await fleet.bundle(ns)).spec.mode).toBe('Report');
    }
    await user.runs(move);

    const live = await fleet.target.get(application);
    expect([live.metadata.finalizers ?? [], live.spec.syncPolicy]).toEqual([[], {}]);
    expect((await fleet.bundle(ns)).spec.targets.clusterSelector).toEqual({});
    expect(await fleet.target.uid(applied)).toBe(applied.metadata.uid);
    const writes = writesSince(from).filter(
      ({ path }) => path.includes(`/namespaces/${ns}/`) && !path.includes('/events'),
    );
    expect([...new Set(writes.map(({ method, path }) => `${method} ${path.split('/').at(-2)}`))]).toEqual([
      'PATCH applicationsets',
      'PATCH applications',
      'PATCH configmaps',
    ]);
  },
);
