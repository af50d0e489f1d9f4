import { describe, expect, it } from 'vitest';
import { readInline } from '../../lib/manifests/read.ts';
import { diffBundle } from '../../lib/operations/diff/diff.ts';
import { type Any, until } from '../support/cluster.ts';
import { annotated, configMap, crd, deployment, object, secret } from '../support/objects.ts';
import { kubectl } from '../support/planes.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet({ controllers: true });
const recreates = { policy: { recreate: 'IfImmutable' } };

/** What `diff` says that a push of `manifests` would do to the Bundle's cluster. */
async function predict(name: string, manifests: Any[]): Promise<Any> {
  const input = { manifests: readInline(manifests, name).map(({ manifest }) => manifest) };
  const file = { origin: name, spec: { targets: { clusterNames: ['a'] }, ...recreates } };
  const noEks = () => () => Promise.reject(new Error('there is no EKS here'));
  const key = { namespace: 'kubeferry', bundle: name };
  return (await diffBundle(fleet.hub.client, noEks, key, {}, async () => ({ ...input, file }))).clusters[0];
}

/** Someone's strategic merge patch, or for a custom resource, merge patch. */
function edit(manifest: Any, patch: unknown, manager = 'kubectl-edit'): Promise<string> {
  const type = /\.example\.com\//.test(manifest.apiVersion) ? 'merge' : 'strategic';
  const flags = [`--type=${type}`, `--field-manager=${manager}`, `--patch=${JSON.stringify(patch)}`];
  return kubectl(fleet.target.plane, ['patch', '-f', '-', ...flags], JSON.stringify(manifest));
}

async function freshSpec({ metadata, ...manifest }: Any): Promise<Any> {
  const copy = JSON.stringify({ ...manifest, metadata: { ...metadata, name: 'fresh' } });
  return JSON.parse(await kubectl(fleet.target.plane, ['create', '--dry-run=server', '-ojson', '-f-'], copy)).spec;
}

const web = (container: Any = {}, spec: Any = {}, pod: Any = {}) => {
  const manifest = deployment('default', 'web', spec, container);
  Object.assign(manifest.spec.template.spec, pod);
  return manifest;
};
const inPod = (spec: Any) => ({ spec: { template: { spec } } });
const inMain = (container: Any) => inPod({ containers: [{ name: 'main', ...container }] });
const as = (kind: string, { spec: { replicas, ...spec }, ...manifest }: Any) => ({ ...manifest, kind, spec });
const service = (spec: Any) =>
  object('v1', 'Service', 'web', { spec: { ports: [{ name: 'http', port: 80 }], ...spec } }, 'default');
const budget = (spec: Any) => object('policy/v1', 'PodDisruptionBudget', 'web', { spec }, 'default');
const fromSecret = { valueFrom: { secretKeyRef: { name: 's', key: 'k' } } };
const mounted = { volumeMounts: [{ name: 'data', mountPath: '/data' }] };
const probed = (handler: Any) => web({ livenessProbe: handler, image: 'app:2' });

/** The manifest before, someone's edit, and the manifest after if that changes too. */
const CLASHES: Record<string, [before: Any, edit: Any, after?: Any]> = {
  'a value set over valueFrom': [
    web({ env: [{ name: 'TOKEN', ...fromSecret }] }),
    inMain({ env: [{ name: 'TOKEN', value: 'debug', valueFrom: null }] }),
  ],
  'another probe handler': [
    probed({ httpGet: { port: 80 } }),
    inMain({ livenessProbe: { httpGet: null, exec: { command: ['true'] } } }),
  ],
  'three edits at once': [
    web({ env: ['A', 'B'].map((name) => ({ name, value: 'x' })), lifecycle: { preStop: { sleep: { seconds: 1 } } } }),
    inMain({
      env: ['A', 'B'].map((name) => ({ name, value: null, ...fromSecret })),
      lifecycle: { preStop: { sleep: null, exec: { command: ['true'] } } },
    }),
  ],
  'a renumbered port that keeps its name': [
    web({ ports: [{ name: 'http', containerPort: 80 }] }),
    inMain({ ports: [{ $patch: 'replace' }, { name: 'http', containerPort: 81 }] }),
  ],
  'a defaulted emptyDir': [
    web(mounted, {}, { volumes: [{ name: 'data' }] }),
    undefined,
    web({ ...mounted, image: 'app:2' }, {}, { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'c' } }] }),
  ],
  'a mount of a volume that is dropped': [web({}, {}, { volumes: [{ name: 'data' }] }), inMain(mounted), web()],
  'a defaulted rollingUpdate': [web(), undefined, web({ image: 'app:2' }, { strategy: { type: 'Recreate' } })],
  'a strategy that was applied empty': [
    web({}, { strategy: {} }),
    undefined,
    web({}, { strategy: { type: 'Recreate' } }),
  ],
  "a StatefulSet's strategy": [
    as('StatefulSet', web()),
    undefined,
    as('StatefulSet', web({}, { updateStrategy: { type: 'OnDelete' } })),
  ],
  "a load balancer's source ranges": [
    service({ type: 'LoadBalancer', clusterIP: '' }),
    { spec: { loadBalancerSourceRanges: ['10.0.0.0/8'] } },
    service({ type: 'ExternalName', externalName: 'example.com' }),
  ],
  'the other half of a disruption budget': [
    budget({ minAvailable: 1 }),
    { spec: { minAvailable: null, maxUnavailable: 1 } },
  ],
};

const ruled = (group: string, spec: Any) =>
  crd(`${group}.example.com`, 'Box', { schema: { type: 'object', properties: { spec: { type: 'object', ...spec } } } });
const box = (group: string, spec: Any, version = 'v1') =>
  object(`${group}.example.com/${version}`, 'Box', 'b', { spec }, group);
const fields = (type: string, ...names: string[]) => Object.fromEntries(names.map((name) => [name, { type }]));

function versioned(group: string, ...names: string[]): Any {
  const { spec, ...manifest } = crd(`${group}.example.com`, 'Box');
  const versions = names.map((name, index) => ({ ...spec.versions[0], name, storage: index === 0 }));
  return { ...manifest, spec: { ...spec, versions } };
}

describe('a field that clashes with ours', () => {
  it.each(Object.entries(CLASHES))(
    'is removed in one write, as diff says: %s',
    async (_, [first, patch, next = first]) => {
      const ns = await fleet.scratch();
      const [before, after] = [first, next].map((one) => ({ ...one, metadata: { ...one.metadata, namespace: ns } }));
      await fleet.deliver(ns, [before], recreates);
      await fleet.pause();
      if (patch) await edit(before, patch);
      const { metadata } = await fleet.target.get(before);
      expect(await predict(ns, [after])).toMatchObject({ changes: [{ action: 'update' }], failures: [] });
      expect((await fleet.target.get(before)).metadata).toEqual(metadata);
      await fleet.put(ns, [after], recreates);
      await fleet.resume();
      await expect.poll(async () => (await fleet.target.get(after))?.spec).toEqual(await freshSpec(after));
      const { uid, generation } = (await fleet.target.get(after)).metadata;
      expect([uid, generation]).toEqual([metadata.uid, metadata.generation && metadata.generation + 1]);
      await fleet.reaches(ns, 'Applied');
    },
  );

  it("goes alone: others' fields beside it and around it stay theirs", async () => {
    const ns = await fleet.scratch();
    const manifest = (container: Any, pod?: Any) => ({
      ...web(container, {}, pod),
      metadata: { name: 'web', namespace: ns },
    });
    const before = manifest({}, { volumes: [{ name: 'data' }] });
    await fleet.deliver(ns, [before], recreates);
    const own = { name: 'own', mountPath: '/own' };
    const sidecar = { name: 'proxy', image: 'proxy:1', volumeMounts: [...mounted.volumeMounts, own] };
    const main = { name: 'main', resources: { limits: { cpu: '1', memory: '1Gi' } } };
    await edit(before, inPod({ containers: [main, sidecar], volumes: [{ name: 'own', emptyDir: {} }] }), 'injector');
    await fleet.deliver(ns, [manifest({ resources: { requests: { cpu: '2' } } })], recreates);
    const { spec, metadata } = await fleet.target.get(before);
    expect(spec.template.spec).toMatchObject({
      containers: [{}, { ...sidecar, volumeMounts: [own] }],
      volumes: [{ name: 'own' }],
    });
    expect(spec.template.spec.containers[0].resources).toEqual({ requests: { cpu: '2' }, limits: { memory: '1Gi' } });
    expect(JSON.stringify(metadata.managedFields.find(({ manager }: Any) => manager === 'injector'))).toMatch(
      /f:memory.*proxy/,
    );
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);
  });

  it('stops an adoption, and is removed in place by a take-over', async () => {
    const ns = await fleet.scratch();
    const manifest = (env: Any) => deployment(ns, 'web', {}, { env: [{ name: 'TOKEN', ...env }] });
    const { metadata } = await fleet.target.apply(manifest({ value: 'theirs' }));
    expect(await fleet.fails(ns, [manifest(fromSecret)], recreates)).toMatchObject([{ reason: 'Conflict' }]);
    await fleet.deliver(ns, [manifest(fromSecret)], { policy: { ...recreates.policy, takeOver: 'Always' } });
    const live = await fleet.target.get(manifest({}));
    expect([live.metadata.uid, live.spec]).toEqual([metadata.uid, await freshSpec(manifest(fromSecret))]);
  });

  it("is removed from a CRD that drops its conversion webhook, though it is an injector's", async () => {
    const ns = await fleet.scratch();
    const plain = versioned(ns, 'v1');
    const webhook = { conversionReviewVersions: ['v1'], clientConfig: { url: 'https://127.0.0.1:1/' } };
    await fleet.deliver(ns, [{ ...plain, spec: { ...plain.spec, conversion: { strategy: 'Webhook', webhook } } }]);
    const caBundle = btoa(fleet.target.plane.ca);
    await fleet.target.patch(
      plain,
      { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } },
      'cainjector',
    );
    expect(await predict(ns, [plain])).toMatchObject({ changes: [{ action: 'update' }], failures: [] });
    await fleet.deliver(ns, [plain]);
    expect((await fleet.target.get(plain)).spec.conversion).toEqual({ strategy: 'None' });
  });

  it("is found under a custom resource's rule, but a lock or a scale is not removed", async () => {
    const ns = await fleet.scratch();
    const rules = [
      '!(has(self.a) && has(self.b))',
      '!has(oldSelf.id) || has(self.id)',
      '!has(self.lock) || self.size == oldSelf.size',
      '!has(self.replicas) || self.replicas >= self.least',
    ];
    const properties = fields('integer', 'a', 'b', 'id', 'lock', 'size', 'least', 'replicas');
    await fleet.target.apply(ruled(ns, { properties, 'x-kubernetes-validations': rules.map((rule) => ({ rule })) }));
    const base = { size: 1, least: 1 };
    await fleet.deliver(ns, [box(ns, base)]);
    await edit(box(ns, {}), { spec: { b: 1, id: 1, lock: 1, replicas: 1 } }, 'operator');
    await fleet.deliver(ns, [box(ns, { ...base, a: 1 })]);
    expect(await fleet.fails(ns, [box(ns, { ...base, a: 1, size: 2 })])).toMatchObject([{ reason: 'Immutable' }]);
    expect(await fleet.fails(ns, [box(ns, { ...base, a: 1, least: 2 })], recreates)).toMatchObject([
      { reason: 'Conflict', message: expect.stringContaining('spec.replicas') },
    ]);
    expect((await fleet.target.get(box(ns, {}))).spec).toEqual({ ...base, a: 1, id: 1, lock: 1, replicas: 1 });
  });
});

describe("a CRD's versions", () => {
  it('are not dropped while stored, whatever the annotations; after a migration they go, and its objects still change', async () => {
    const ns = await fleet.scratch();
    const instance = (size: number, version?: string) => box(ns, { size }, version);
    await fleet.deliver(ns, [versioned(ns, 'v1alpha1', 'v1beta1'), instance(1, 'v1alpha1')]);
    await fleet.target.patch(instance(1, 'v1alpha1'), { metadata: { finalizers: ['example.com/hold'] } }, 'operator');
    await fleet.target.patch(instance(1, 'v1beta1'), { metadata: { labels: { seen: 'yes' } } }, 'operator');
    const uid = await fleet.target.uid(instance(1, 'v1alpha1'));
    await fleet.deliver(ns, [versioned(ns, 'v1', 'v1alpha1', 'v1beta1'), instance(2)]);
    const forced = annotated(versioned(ns, 'v1'), { recreate: 'IfImmutable', 'allow-data-loss': 'true' });
    const [{ message }] = await fleet.fails(ns, [forced, instance(2)]);
    expect(message).toContain('storage migration');
    expect(message).not.toMatch(/delet|recreate|annotat/);

    await fleet.target.setStatus(forced, { storedVersions: ['v1'] });
    await fleet.deliver(ns, [versioned(ns, 'v1'), instance(2)]);
    const at = await fleet.target.at(instance(2));
    await until('applies to fail', () =>
      fleet.target.client.apply(at, instance(2), {}, { dryRun: true }).then(
        () => false,
        () => true,
      ),
    );
    const last = [versioned(ns, 'v1'), instance(3)];
    expect(await predict(ns, last)).toMatchObject({ changes: [{ action: 'update', kind: 'Box' }], failures: [] });
    await fleet.deliver(ns, last);
    const { spec, metadata } = await fleet.target.get(instance(3));
    expect([spec, metadata.uid, metadata.finalizers]).toEqual([{ size: 3 }, uid, ['example.com/hold']]);
    expect(JSON.stringify(metadata.managedFields.filter(({ manager }: Any) => manager === 'operator'))).toMatch(
      /hold.*seen/,
    );
  });
});

describe('what a manifest brings from elsewhere', () => {
  const ownedBy = (manifest: Any, ...ownerReferences: Any[]) => ({
    ...manifest,
    metadata: { ...manifest.metadata, ownerReferences },
  });
  const claim = (ns: string, storageClassName = 'a') => {
    const spec = { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: '1Gi' } } };
    return object('v1', 'PersistentVolumeClaim', 'data', { spec }, ns);
  };

  it('keeps only the owners that the target has, in a create, an update, an adoption and an override', async () => {
    const [ns, other] = [await fleet.scratch(), await fleet.scratch()];
    const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }: Any) => ({ apiVersion, kind, name, uid });
    const real = referenceTo(await fleet.target.apply(configMap(ns, 'parent')));
    const elsewhere = referenceTo(await fleet.target.apply(configMap(other, 'parent')));
    const unknownKind = { apiVersion: 'example.com/v1', kind: 'Database', name: 'db', uid: crypto.randomUUID() };
    const existing = await fleet.target.apply(claim(ns));
    const manifests = (value: string) => [
      ownedBy(secret(ns, 'tls', { value }), elsewhere, unknownKind),
      ownedBy(claim(ns), { ...elsewhere, name: 'gone' }),
      configMap(ns, 'patched', { value }),
      ownedBy(configMap(ns, 'child', { value }), elsewhere, real),
    ];
    const overrides = [{ target: { name: 'patched' }, patch: { metadata: { ownerReferences: [elsewhere] } } }];
    for (const value of ['1', '2']) {
      await fleet.deliver(ns, manifests(value), { overrides });
      const live = await Promise.all(manifests(value).map((one) => fleet.target.get(one)));
      expect(live.map(({ metadata }) => metadata.ownerReferences)).toEqual([undefined, undefined, undefined, [real]]);
    }
    expect(await fleet.target.uid(existing)).toBe(existing.metadata.uid);
    const { changes } = await predict(ns, [...manifests('2'), ownedBy(configMap(ns, 'new'), elsewhere)]);
    expect(changes.find(({ name }: Any) => name === 'new').diff.join()).not.toContain('ownerReferences');
  });

  it('is never told to delete a claim whose class it changes', async () => {
    const ns = await fleet.scratch();
    await fleet.deliver(ns, [claim(ns)]);
    for (const spec of [{}, recreates]) {
      const [{ reason, message }] = await fleet.fails(ns, [claim(ns, 'b')], spec);
      expect([reason, message]).toEqual(['Immutable', expect.stringContaining('it holds data')]);
      expect(message).not.toMatch(/delet|recreate|annotat|allow-data-loss/);
    }
  });

  it('keeps the nulls that a custom resource can store, and drops the rest', async () => {
    const ns = await fleet.scratch();
    const properties = {
      values: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
      maybe: { type: 'string', nullable: true },
      text: { type: 'string' },
      defaulted: { type: 'string', default: 'fallback' },
      map: { type: 'object', additionalProperties: { type: 'string' } },
    };
    const release = (values: Any) => box(ns, { values, maybe: null, text: null, defaulted: null, map: { a: null } });
    for (const values of [
      { cpu: null, list: [{ a: null }] },
      { cpu: 1, limits: { a: 1 } },
      { cpu: null, limits: null },
    ]) {
      await fleet.deliver(ns, [ruled(ns, { properties }), release(values)]);
      expect((await fleet.target.get(release({}))).spec).toEqual({
        values,
        maybe: null,
        defaulted: 'fallback',
        map: {},
      });
    }
    await fleet.settled();
    expect(await fleet.activity()).toEqual([]);
  });
});
