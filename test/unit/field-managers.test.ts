import { expect, test } from 'vitest';
import { allFieldsOf } from '../../lib/kube/managed-fields.ts';
import { isController, isDeploymentTool } from '../../lib/manifests/field-managers.ts';
import type { Any } from '../support/cluster.ts';
import { object } from '../support/objects.ts';

const SPEC = { replicas: 2, image: 'a', port: 80, user: 'b', caBundle: 'c' };
const DATA = { data: { key: 'value' } };
const by = (manager: string, content: Any, rest: Any = {}) => ({ manager, fieldsV1: allFieldsOf(content), ...rest });
const owner = (controller: boolean) => ({ ownerReferences: [{ uid: 'u', controller }] });
const withOwner = {
  fieldsV1: { ...allFieldsOf({ spec: SPEC }), 'f:metadata': { 'f:ownerReferences': { 'k:{"uid":"u"}': {} } } },
};
const deployer = by('deployer', { spec: SPEC });
const invitation = { annotations: { 'kubernetes.io/service-account.name': 'robot' } };

test.each<[string, Any[], string, Any?]>([
  ['owns the whole spec', [deployer], 'tool'],
  ['has lost one field to an edit', [by('x', { spec: { port: 80, user: 'b' } }), deployer], 'tool'],
  ['owns one field of three', [by('x', { spec: { image: 'a' } }), deployer], 'controller'],
  ['owns only replicas and a CA bundle', [by('x', { spec: { replicas: 2, caBundle: 'c' } })], 'controller'],
  ['owns only what the manifest does not name', [by('x', { spec: { other: 1 } })], 'controller'],
  ['also writes the status', [deployer, by('deployer', { status: {} }, { subresource: 'status' })], 'controller'],
  ['made the object for an owner that it controls', [by('x', {}, withOwner)], 'controller', owner(true)],
  ['tracks the object by a plain owner reference', [by('x', {}, withOwner)], 'tool', owner(false)],
  ['owns the data', [by('x', DATA)], 'tool'],
  ['owns data that an annotation invites it to set', [by('x', DATA)], 'controller', invitation],
  ['is a known tool with one field left', [by('helm', { spec: { other: 1 } })], 'tool'],
  ['is kubectl edit', [by('kubectl-edit', { spec: SPEC })], 'neither'],
  ['is kubeferry', [by('kubeferry', { spec: SPEC })], 'neither'],
])('classifies a manager that %s', (_, managedFields, expected, metadata = {}) => {
  const manifest = object('example.com/v1', 'Thing', 'a', { spec: SPEC, ...DATA });
  const live = { ...manifest, spec: { ...SPEC, other: 1 }, metadata: { name: 'a', managedFields, ...metadata } };
  const verdicts = [isDeploymentTool, isController].map((is) => is(managedFields[0], live, manifest));
  expect(verdicts).toEqual([expected === 'tool', expected === 'controller']);
});
