import { describe, expect, test } from 'vitest';
import { dependency } from '../../lib/api/bundle-spec.ts';
import { isKnownTool, trackingKeys, wasDeployedByTool } from '../../lib/manifests/other-tools.ts';
import { forbidsPrune, PolicyError, policyOf } from '../../lib/manifests/policy.ts';

const object = (metadata, apiVersion = 'v1', kind = 'Service') => ({
  apiVersion,
  kind,
  metadata: { name: 'web', namespace: 'shop', ...metadata },
});
const annotated = (annotations) => object({ annotations });
const ours = (name, value) => annotated({ [`kubeferry.dev/${name}`]: value });

describe('policy', () => {
  test('has the documented defaults', () => {
    expect(policyOf(object())).toEqual({
      update: 'Apply',
      recreate: 'Never',
      prune: 'IfCreated',
      takeOver: 'IfNoConflict',
      onBlocked: 'Keep',
      dependsOn: [],
      ignoreFields: [],
      absent: false,
      allowDataLoss: false,
    });
    expect(policyOf(object(), { update: 'CreateOnly' }).prune).toBe('None');
  });

  test.each([
    ['batch/v1', 'Job', { recreate: 'IfFinished' }],
    ['example.com/v1', 'Job', { recreate: 'Never' }],
    ['rbac.authorization.k8s.io/v1', 'RoleBinding', { recreate: 'IfImmutable' }],
    ['rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', { recreate: 'IfImmutable' }],
    ['policy.open-cluster-management.io/v1', 'ConfigurationPolicy', { onBlocked: 'Withdraw' }],
  ])('has defaults for %s %s', (apiVersion, kind, expected) => {
    expect(policyOf(object({}, apiVersion, kind))).toMatchObject(expected);
  });

  test("ranks our annotation, then another tool's, then the Bundle", () => {
    const keep = { 'helm.sh/resource-policy': 'keep' };
    const prunes = [{ ...keep, 'kubeferry.dev/prune': 'IfCreated' }, keep, {}].map(
      (annotations) => policyOf(annotated(annotations), { prune: 'All' }).prune,
    );
    expect(prunes).toEqual(['IfCreated', 'None', 'All']);
  });

  test.each([
    ['kubeferry.dev/take-over', 'Always', { takeOver: 'Always' }],
    ['kubeferry.dev/wave', '-2', { wave: -2 }],
    ['kubeferry.dev/absent', 'true', { absent: true }],
    ['kubeferry.dev/allow-data-loss', 'false', { allowDataLoss: false }],
    ['kubeferry.dev/ignore-fields', '/spec/a, /b~1c\n/d', { ignoreFields: ['/spec/a', '/b~1c', '/d'] }],
    ['kubeferry.dev/ignore-fields', '["/a,b"]', { ignoreFields: ['/a,b'] }],
    ['resources.gardener.cloud/delete-on-invalid-update', 'true', { recreate: 'IfImmutable' }],
    ['resources.gardener.cloud/delete-on-invalid-update', 'false', { recreate: 'Never' }],
    ['resources.gardener.cloud/ignore', '1', { update: 'CreateOnly', prune: 'None' }],
    ['resources.gardener.cloud/keep-object', 'True', { prune: 'None' }],
    ['kustomize.toolkit.fluxcd.io/force', 'Enabled', { recreate: 'IfImmutable' }],
    ['kustomize.toolkit.fluxcd.io/prune', 'disabled', { prune: 'None' }],
    ['kustomize.toolkit.fluxcd.io/ssa', 'IfNotPresent', { update: 'CreateOnly' }],
    ['kustomize.toolkit.fluxcd.io/ssa', 'Ignore', { skippedHook: 'ssa: Ignore', prune: 'None' }],
    ['argocd.argoproj.io/sync-wave', '3', { wave: 3 }],
    ['argocd.argoproj.io/sync-options', 'Validate=false, Delete=false', { prune: 'None' }],
    ['argocd.argoproj.io/sync-options', 'PruneLast=false', { prune: 'IfCreated' }],
    ['argocd.argoproj.io/hook', 'SyncFail', { skippedHook: 'SyncFail' }],
    ['argocd.argoproj.io/hook', 'Skip', { skippedHook: 'Skip' }],
    ['helm.sh/hook', 'test', { skippedHook: 'test' }],
    ['helm.sh/hook', 'pre-delete, post-delete', { skippedHook: 'pre-delete,post-delete' }],
    ['helm.sh/hook', 'pre-delete,post-install', { skippedHook: undefined }],
  ])('reads %s: %s', (key, value, expected) => {
    expect(policyOf(annotated({ [key]: value }))).toMatchObject(expected);
  });

  test.each([
    [
      { 'helm.sh/hook': 'Post-Install, pre-upgrade' },
      { stages: { install: ['post'], upgrade: ['pre'], rollback: [] } },
    ],
    [
      { 'helm.sh/hook': 'pre-rollback', 'helm.sh/hook-weight': ' -5' },
      { weight: -5, deletes: ['beforeCreation'] },
    ],
    [{ 'helm.sh/hook': 'pre-install', 'helm.sh/hook-weight': 'x' }, { weight: 0 }],
    [
      { 'helm.sh/hook': 'pre-install', 'helm.sh/hook-delete-policy': 'hook-failed, hook-succeeded' },
      { deletes: ['succeeded', 'failed'] },
    ],
    [
      { 'argocd.argoproj.io/hook': 'PostSync', 'helm.sh/hook': 'test' },
      { style: 'argo', stages: { rollback: ['healthy'] } },
    ],
    [
      { 'kubeferry.dev/run': 'Once', 'kubeferry.dev/wave': '2' },
      { run: 'Once', weight: 2, stages: { upgrade: ['sync'] } },
    ],
    [{ 'kubeferry.dev/run': 'OnChange', 'helm.sh/hook': 'pre-install' }, { stages: { upgrade: ['pre'] } }],
  ])('reads the hook %j', (annotations, expected) => {
    expect(policyOf(annotated(annotations)).hook).toMatchObject(expected);
  });

  test.each([
    ['wave', '1.5'],
    ['wave', ''],
    ['wave', '2147483648'],
    ['recreate', 'IfFinished'],
    ['absent', 'yes'],
    ['ignore-fields', 'spec.replicas'],
    ['ignore-fields', '/metadata/name'],
    ['depends-on', 'crds'],
    ['depends-on', '[{}]'],
    ['depends-on', '[{"bundle": "a", "ready": "true"}]'],
    ['depends-on', '[{"object": {"apiVersion": "v1", "kind": "Pod", "name": ".."}}]'],
    ['depends-on', '[{"object": {"apiVersion": "v1", "kind": "Pod", "name": "a", "nmespace": "b"}}]'],
    ['orphan', 'true'],
  ])('refuses %s: %s', (name, value) => {
    expect(() => policyOf(ours(name, value))).toThrow(PolicyError);
  });

  test("reads dependencies in the shape of a Bundle's", () => {
    const list = [
      { bundle: 'crds' },
      { object: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'a' }, ready: 'true' },
    ];
    expect(policyOf(ours('depends-on', JSON.stringify(list))).dependsOn).toEqual(
      list.map((each) => dependency.parse(each)),
    );
  });

  test('lets a Bundle carry steering annotations', () => {
    const annotations = { 'kubeferry.dev/orphan': 'true', 'kubeferry.dev/owner': 'x' };
    expect(policyOf(object({ annotations }, 'kubeferry.dev/v1alpha1', 'Bundle'))).toEqual(policyOf(object()));
  });

  test.each([
    [object(), false],
    [ours('prune', 'None'), true],
    [ours('prune', 'none'), true],
    [ours('unknown', 'x'), false],
    [annotated({ 'helm.sh/resource-policy': 'keep' }), true],
    [annotated({ 'helm.sh/resource-policy': 'keep', 'kubeferry.dev/prune': 'All' }), false],
    [object({ labels: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } }), true],
  ])('knows whether an object asks to be kept (%#)', (live, expected) => {
    expect(forbidsPrune(live)).toBe(expected);
  });
});

describe('adoption', () => {
  const INSTANCE = 'app.kubernetes.io/instance';
  const by = (manager) => [
    { manager, operation: 'Update', fieldsV1: { 'f:metadata': { 'f:labels': { [`f:${INSTANCE}`]: {} } } } },
  ];
  const helm = {
    labels: { 'app.kubernetes.io/managed-by': 'Helm', [INSTANCE]: 'web' },
    annotations: { 'meta.helm.sh/release-name': 'web', note: 'x' },
  };
  const flux = { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } };
  const legacy = { labels: { [INSTANCE]: 'web' } };
  const argo = (id) => ({ annotations: { 'argocd.argoproj.io/tracking-id': id } });

  test('lists tracking marks, and common labels only where a tool tracks by them', () => {
    expect(trackingKeys(object({ ...helm, managedFields: by('helm') }))).toEqual({
      labels: ['app.kubernetes.io/managed-by'],
      annotations: ['meta.helm.sh/release-name'],
    });
    expect(trackingKeys(object({ ...legacy, managedFields: by('argocd-controller') })).labels).toEqual([INSTANCE]);
    expect(trackingKeys(object({ labels: { 'app.kubernetes.io/managed-by': 'us' } })).labels).toEqual([]);
  });

  test.each([
    [{ ...helm, managedFields: by('helm') }, true],
    [{ ...helm, managedFields: by('reflector') }, false],
    [{ ...helm, managedFields: by('helm'), ownerReferences: [{}] }, false],
    [{ ...flux, managedFields: by('kustomize-controller') }, true],
    [{ ...flux, managedFields: by('kube-controller-manager') }, false],
    [{ ...legacy, managedFields: by('argocd-controller') }, true],
    [{ ...legacy, managedFields: by('kubectl') }, false],
    [argo('app:/Service:shop/web'), true],
    [argo('app:apps/Deployment:shop/web'), false],
    [argo('app:/Service:other/web'), false],
  ])('tells what a tool deployed from what inherited its marks (%#)', (metadata, expected) => {
    expect(wasDeployedByTool(object(metadata))).toBe(expected);
  });

  test('knows the names of the tools whose marks it reads', () => {
    const tools =
      'kubectl kubectl-client-side-apply kubectl-create kubectl-replace before-first-apply helm helm-controller argocd-controller kustomize-controller gardener-resource-manager';
    const others =
      'kubectl-edit kubectl-patch kubectl-scale kubectl-label kubectl-rollout kube-controller-manager helmet kubeferry';
    expect(`${tools} ${others}`.split(' ').filter(isKnownTool)).toEqual(tools.split(' '));
  });
});
