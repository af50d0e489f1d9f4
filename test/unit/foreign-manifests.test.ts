import { expect, test } from 'vitest';
import { contestedPointers } from '../../lib/inventory/shared-fields.ts';
import { forbidsPrune, policyOf } from '../../lib/manifests/policy.ts';
import { readInline } from '../../lib/manifests/read.ts';
import { readsVariable } from '../../lib/render/template.ts';
import { object } from '../support/objects.ts';

test.each([
  ['annotations', 'kapp.k14s.io/delete-strategy', 'orphan', ''],
  ['annotations', 'client.lifecycle.config.k8s.io/deletion', 'detach', 'delete'],
  ['annotations', 'cli-utils.sigs.k8s.io/on-remove', 'keep', 'delete'],
  ['annotations', 'configmanagement.gke.io/managed', 'disabled', 'enabled'],
  ['annotations', 'fluxcd.controlplane.io/prune', 'disabled', 'enabled'],
  ['annotations', 'action.timoni.sh/prune', 'disabled', 'enabled'],
  ['annotations', 'kluctl.io/skip-delete', 'true', 'false'],
  ['annotations', 'werf.io/resource-policy', 'skip-update, skip-delete', 'skip-update'],
  ['annotations', 'werf.io/ownership', 'anyone', 'release'],
  ['annotations', 'apps.open-cluster-management.io/do-not-delete', 'true', 'false'],
  ['labels', 'objectset.rio.cattle.io/prune', 'false', 'true'],
])('in %s, %s: %s keeps a manifest and a live object from being pruned', (field, key, keeps, other) => {
  const marked = (value: string) => object('v1', 'ConfigMap', 'a', { metadata: { [field]: { [key]: value } } });
  expect([policyOf(marked(keeps), { prune: 'All' }).prune, forbidsPrune(marked(keeps))]).toEqual(['None', true]);
  expect([policyOf(marked(other), { prune: 'All' }).prune, forbidsPrune(marked(other))]).toEqual(['All', false]);
});

test("a custom resource's null replicas are not a value to defend against its operator", () => {
  const [{ manifest }] = readInline([object('example.com/v1', 'Thing', 'a', { spec: { replicas: null } })], 'f.yaml');
  expect([manifest.object.spec, contestedPointers(manifest.object)]).toEqual([{ replicas: null }, []]);
});

const encrypted = 'ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]';
const sops = { mac: encrypted, version: '3.10.0' };

test.each([
  ["a Secret's values", object('v1', 'Secret', 'a', { stringData: { a: encrypted }, sops })],
  ['a custom resource', object('helm.toolkit.fluxcd.io/v2', 'HelmRelease', 'a', { sops })],
  ['every field', object(encrypted, encrypted, encrypted, { sops })],
  ['a List', { kind: 'List', items: [object('v1', 'Secret', 'a')], sops }],
  ['an item of a List', { kind: 'List', items: [object('v1', 'Secret', 'a', { sops })] }],
  ['a whole file as bytes', { data: encrypted, sops }],
])('a document in which SOPS has encrypted %s is refused', (_, document) => {
  expect(() => readInline([document], 'f.yaml')).toThrow(/^f.yaml:1: .*encrypted with SOPS; decrypt it/);
});

test.each([
  ['an operator decrypts on the cluster', object('isindir.github.com/v1alpha3', 'SopsSecret', 'a', { sops })],
  ['has a field of that name for another purpose', object('example.com/v1', 'Thing', 'a', { sops: { enabled: true } })],
])('a document that %s is read whole', (_, document) => {
  expect(readInline([document], 'f.yaml')[0].manifest.object).toEqual(document);
});

test.each([
  ['{{ferry targetNamespace }}', true],
  ["a {{ferry cluster.name }} {{ferry 'x-' + targetNamespace }}", true],
  ['{{ferry targetNamespace + }}', true],
  ['{{ferry targetNamespace', true],
  ['{{ferry cluster.name }} targetNamespace', false],
  ['{{ferry inputs.settings.targetNamespace }}', false],
  ["{{ferry cluster.labels['targetNamespace'] }}", false],
  ['{{ .Values.targetNamespace }}', false],
])('whether %s reads targetNamespace, beside a field of that name', (text, expected) => {
  const release = object('example.com/v1', 'Release', 'a', { spec: { targetNamespace: 'web', values: [{ text }] } });
  expect(readsVariable(release, 'targetNamespace')).toBe(expected);
});
