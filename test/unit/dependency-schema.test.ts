import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { dependency } from '../../lib/api/bundle-spec.ts';
import { evaluatePredicate } from '../../lib/cel/expression.ts';
import { parseDependencies } from '../../lib/manifests/policy-values.ts';

const gate = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'web', name: 'gate' };
const withObject = (change) => ({ object: { ...gate, ...change } });

/** As the API server checks `spec.dependsOn`: the schema, then its CEL rules. */
function specAccepts(entry) {
  const rules = dependency.meta()['x-kubernetes-validations'];
  return (
    dependency.safeParse(entry).success && rules.every(({ rule }) => evaluatePredicate(rule, entry).value === true)
  );
}

const annotationAccepts = (entry) => parseDependencies(JSON.stringify([entry])) !== undefined;

describe('spec.dependsOn and the depends-on annotation', () => {
  test('have the same fields', () => {
    const { properties } = z.toJSONSchema(dependency);
    expect(Object.keys(properties)).toEqual(['bundle', 'object', 'ready']);
    expect(Object.keys(properties.object.properties)).toEqual(Object.keys(gate));
  });

  test.each([
    [true, { bundle: 'crds' }],
    [true, { bundle: 'a.b-c' }],
    [true, { bundle: 'a'.repeat(63) }],
    [true, { object: gate }],
    [true, withObject({ namespace: undefined })],
    [true, withObject({ apiVersion: 'rbac.authorization.k8s.io/v1', name: 'system:view' })],
    [true, { object: gate, ready: 'a'.repeat(4096) }],
    [false, {}],
    [false, null],
    [false, 'crds'],
    [false, { bundle: '' }],
    [false, { bundle: 'CRDs' }],
    [false, { bundle: 'a-' }],
    [false, { bundle: 'a'.repeat(64) }],
    [false, { bundle: 'crds', object: gate }],
    [false, { bundle: 'crds', ready: 'true' }],
    [false, { bundle: 'crds', other: 1 }],
    [false, { ready: 'true' }],
    [false, { object: gate, ready: '' }],
    [false, { object: gate, ready: true }],
    [false, { object: gate, ready: 'a'.repeat(4097) }],
    [false, withObject({ other: 1 })],
    [false, withObject({ name: 'a/b' })],
    [false, withObject({ name: '50%' })],
    [false, withObject({ namespace: 'a/b' })],
    ...['apiVersion', 'kind', 'name'].flatMap((field) =>
      [undefined, '', 1].map((value) => [false, withObject({ [field]: value })]),
    ),
  ])('agree on entry %# (valid: %s)', (isValid, entry) => {
    expect([specAccepts(entry), annotationAccepts(entry)]).toEqual([isValid, isValid]);
  });

  // Stored revisions hold annotations, so a stricter rule would fail manifests that are applied today.
  test.each([withObject({ namespace: '' }), withObject({ namespace: 'Web' }), { bundle: 'a..b' }])(
    'differ in that only the annotation accepts %j',
    (entry) => expect([specAccepts(entry), annotationAccepts(entry)]).toEqual([false, true]),
  );

  test.each([withObject({ name: '..' }), withObject({ kind: 'a/b' }), withObject({ apiVersion: 'a/b/c' })])(
    'differ in that only the annotation refuses %j, which cannot be part of a URL',
    (entry) => expect([specAccepts(entry), annotationAccepts(entry)]).toEqual([true, false]),
  );
});
