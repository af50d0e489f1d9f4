import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { healthOf } from '../../lib/health/health.ts';

import { CASES, hasCases } from '../support/cases.ts';

function object(type, spec, status, metadata = {}) {
  const [apiVersion, kind] = type.split(' ');
  return { apiVersion, kind, metadata: { name: 'a', generation: 2, ...metadata }, spec, status };
}

/** Each is `Type=Status`, then optionally `/Reason` and `@generation`. */
function conditions(...list) {
  return {
    conditions: list.map((text) => {
      const [, type, status, reason, seen] = /^(\w+)=(\w+)(?:\/(\w+))?(?:@(\d))?$/.exec(text);
      return { type, status, reason, observedGeneration: seen && Number(seen), message: 'at 12:00:01' };
    }),
  };
}

const seen = { observedGeneration: 2 };
const up = { ...seen, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };
const two = { replicas: 2 };
const daemons = { ...seen, desiredNumberScheduled: 2, numberAvailable: 2 };
const waiting = (reason) => [{ name: 'c', state: { waiting: { reason } } }];
const CRD = 'apiextensions.k8s.io/v1 CustomResourceDefinition';
const HPA = 'autoscaling/v2 HorizontalPodAutoscaler';
const POLICY = 'policy.open-cluster-management.io/v1 ConfigurationPolicy';
const ROUTE = 'gateway.networking.k8s.io/v1 HTTPRoute';
const CUSTOM = 'example.com/v1 Database';

const VERDICTS = [
  ['apps/v1 Deployment', two, up, 'Healthy'],
  ['apps/v1 Deployment', { replicas: 0 }, seen, 'Healthy'],
  ['apps/v1 Deployment', { replicas: 0 }, {}, 'Progressing'],
  ['apps/v1 Deployment', two, { ...up, observedGeneration: 1 }, 'Progressing'],
  ['apps/v1 Deployment', two, { ...up, replicas: 3 }, 'Progressing'],
  ['apps/v1 Deployment', two, { ...up, availableReplicas: 1 }, 'Progressing'],
  ['apps/v1 Deployment', two, { ...up, ...conditions('Progressing=False/ProgressDeadlineExceeded') }, 'Failed'],
  [
    'apps/v1 Deployment',
    two,
    { observedGeneration: 1, ...conditions('Progressing=False/ProgressDeadlineExceeded') },
    'Progressing',
  ],
  ['apps/v1 Deployment', { ...two, paused: true }, up, 'Healthy'],
  ['apps/v1 Deployment', { ...two, paused: true }, { ...up, updatedReplicas: 0 }, 'Suspended'],
  ['apps/v1 Deployment', { ...two, paused: true }, { ...up, availableReplicas: 1 }, 'Suspended'],
  ['apps/v1 Deployment', { ...two, paused: true }, { ...up, observedGeneration: 1 }, 'Progressing'],
  ['apps/v1 StatefulSet', two, up, 'Healthy'],
  ['apps/v1 StatefulSet', two, { ...up, updatedReplicas: 1 }, 'Progressing'],
  [
    'apps/v1 StatefulSet',
    { ...two, updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...up, updatedReplicas: 1 },
    'Healthy',
  ],
  ['apps/v1 StatefulSet', { ...two, minReadySeconds: 9 }, { ...up, availableReplicas: 1 }, 'Progressing'],
  ['apps/v1 DaemonSet', {}, { desiredNumberScheduled: 0, numberReady: 0 }, 'Progressing'],
  ['apps/v1 DaemonSet', {}, { ...seen, desiredNumberScheduled: 0 }, 'Healthy'],
  ['apps/v1 DaemonSet', {}, daemons, 'Progressing'],
  ['apps/v1 DaemonSet', { updateStrategy: { type: 'OnDelete' } }, daemons, 'Healthy'],
  ['apps/v1 ReplicaSet', two, up, 'Healthy'],
  ['apps/v1 ReplicaSet', two, { ...seen, ...conditions('ReplicaFailure=True/FailedCreate') }, 'Progressing'],
  ['batch/v1 Job', {}, {}, 'Progressing'],
  ['batch/v1 Job', { suspend: true }, conditions('Complete=True'), 'Healthy'],
  ['batch/v1 Job', { suspend: true }, {}, 'Suspended'],
  ['batch/v1 Job', {}, conditions('FailureTarget=True'), 'Failed'],
  ['batch/v1 CronJob', { suspend: true }, {}, 'Healthy'],
  ['v1 Pod', {}, { phase: 'Running', ...conditions('Ready=True') }, 'Healthy'],
  ['v1 Pod', {}, { phase: 'Pending', initContainerStatuses: waiting('CrashLoopBackOff') }, 'Failed'],
  ['v1 Pod', { restartPolicy: 'Never' }, { phase: 'Pending', containerStatuses: waiting('ErrImagePull') }, 'Failed'],
  ['v1 Pod', {}, { phase: 'Pending', containerStatuses: waiting('ContainerCreating') }, 'Progressing'],
  ['v1 Service', {}, {}, 'Healthy'],
  ['v1 Service', { type: 'LoadBalancer' }, { loadBalancer: {} }, 'Progressing'],
  ['networking.k8s.io/v1 Ingress', {}, { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } }, 'Healthy'],
  ['v1 PersistentVolumeClaim', {}, { phase: 'Lost' }, 'Failed'],
  ['v1 PersistentVolume', {}, { phase: 'Available' }, 'Healthy'],
  ['v1 Namespace', {}, { phase: 'Active' }, 'Healthy'],
  ['v1 ResourceQuota', {}, {}, 'Healthy'],
  ['admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy', {}, {}, 'Healthy'],
  ['policy/v1 PodDisruptionBudget', {}, { disruptionsAllowed: 0 }, 'Progressing'],
  [
    'policy/v1 PodDisruptionBudget',
    {},
    { ...seen, ...conditions('DisruptionAllowed=False/InsufficientPods') },
    'Healthy',
  ],
  [CRD, {}, { conditions: null }, 'Progressing'],
  [CRD, {}, conditions('Established=True'), 'Healthy'],
  [CRD, {}, conditions('NamesAccepted=False', 'Established=False'), 'Failed'],
  [HPA, {}, conditions('AbleToScale=True', 'ScalingActive=False/FailedGetResourceMetric'), 'Healthy'],
  [HPA, {}, conditions('AbleToScale=False/FailedGetScale'), 'Failed'],
  [CUSTOM, {}, undefined, 'Progressing'],
  [CUSTOM, {}, { conditions: [] }, 'Progressing'],
  [CUSTOM, {}, { observedGeneration: -1 }, 'Progressing'],
  [CUSTOM, {}, { observedGeneration: '1' }, 'Progressing'],
  [CUSTOM, {}, { endpoint: 'db' }, 'Healthy'],
  [CUSTOM, {}, { phase: 'Failed' }, 'Failed'],
  [CUSTOM, {}, { phase: 'Pending' }, 'Progressing'],
  [CUSTOM, {}, { ready: false }, 'Progressing'],
  [CUSTOM, {}, conditions('Ready=True@2', 'Degraded=False'), 'Healthy'],
  [CUSTOM, {}, conditions('Ready=True@1'), 'Progressing'],
  [CUSTOM, {}, conditions('Ready=False', 'Available=True'), 'Progressing'],
  [CUSTOM, {}, conditions('Available=True', 'Progressing=True'), 'Healthy'],
  [CUSTOM, {}, conditions('Progressing=True'), 'Progressing'],
  [CUSTOM, {}, conditions('Ready=True', 'Reconciling=True'), 'Progressing'],
  [CUSTOM, {}, conditions('Ready=True', 'Synced=False'), 'Progressing'],
  [CUSTOM, {}, conditions('Ready=False', 'Stalled=True'), 'Failed'],
  [CUSTOM, {}, conditions('Stalled=True@1'), 'Progressing'],
  [CUSTOM, {}, conditions('Available=True', 'Degraded=True'), 'Failed'],
  [CUSTOM, {}, conditions('Succeeded=False'), 'Failed'],
  ['example.com/v1 Deployment', two, conditions('Ready=True'), 'Healthy'],
  ['monitoring.coreos.com/v1 ServiceMonitor', {}, undefined, 'Healthy'],
  ['monitoring.coreos.com/v1 Prometheus', {}, undefined, 'Progressing'],
  ['infrastructure.cluster.x-k8s.io/v1beta2 AWSMachineTemplate', {}, undefined, 'Healthy'],
  ['gateway.networking.k8s.io/v1 BackendTLSPolicy', {}, undefined, 'Healthy'],
  ['gateway.networking.k8s.io/v1 Gateway', {}, conditions('Accepted=Unknown', 'Programmed=Unknown'), 'Progressing'],
  [ROUTE, { parentRefs: [{}] }, undefined, 'Progressing'],
  [ROUTE, { parentRefs: [{}] }, { parents: [conditions('Accepted=True', 'ResolvedRefs=False')] }, 'Progressing'],
  [ROUTE, { parentRefs: [{}] }, { parents: [conditions('Accepted=True', 'ResolvedRefs=True')] }, 'Healthy'],
  [POLICY, {}, undefined, 'Progressing'],
  [POLICY, {}, { compliant: 'Compliant' }, 'Healthy'],
  [POLICY, {}, { compliant: 'Compliant', lastEvaluatedGeneration: 1 }, 'Progressing'],
  [POLICY, {}, { compliant: 'NonCompliant' }, 'Failed'],
  ['argoproj.io/v1alpha1 Application', {}, { health: { status: 'Degraded' } }, 'Failed'],
];

test.each(VERDICTS)('%s with %j and %j is %s', (type, spec, status, state) => {
  const health = healthOf(object(type, spec, status), [], true);
  expect(health.state).toBe(state);
  expect(JSON.stringify(health)).not.toContain('12:00');
});

test('a custom resource whose kind has no status is healthy', () => {
  expect(healthOf(object(CUSTOM, {}))).toEqual({ state: 'Healthy' });
});

test('a terminating object is progressing, whatever its check says', () => {
  const dying = object('v1 ConfigMap', {}, {}, { deletionTimestamp: '2026-01-01T00:00:00Z' });
  expect(healthOf(dying, [{ kind: 'ConfigMap', healthy: 'true' }]).state).toBe('Progressing');
});

test('a built-in kind without a rule is healthy whatever its status says, unlike a custom one', () => {
  const types = ['v1 ConfigMap', 'storage.k8s.io/v1 StorageClass', 'snapshot.storage.k8s.io/v1 VolumeSnapshot'];
  const states = types.map((type) => healthOf(object(type, {}, conditions('Ready=False'))).state);
  expect(states).toEqual(['Healthy', 'Healthy', 'Progressing']);
});

test('any shape of spec and status gets a verdict', () => {
  const keys = fc.constantFrom('conditions', 'type', 'status', 'reason', 'phase', 'replicas', 'parents', 'toString');
  const { junk } = fc.letrec((tie) => ({
    junk: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, 1, 2n ** 60n, 'Ready', 'True'),
      fc.array(tie('junk')),
      fc.dictionary(keys, tie('junk')),
    ),
  }));
  const property = fc.property(fc.constantFrom(...VERDICTS.map(([type]) => type)), junk, junk, (type, spec, status) => {
    expect(healthOf(object(type, spec, status), [], true).state).toMatch(/^(Healthy|Progressing|Suspended|Failed)$/);
  });
  return fc.assert(property, { seed: 1, numRuns: 500 });
});

describe('a health check', () => {
  const check = { group: 'apps', kind: 'Deployment', healthy: 'self.status.ready >= 2', failed: 'self.status.bad' };

  test.each([
    [{}, { ready: 2 }, 'Healthy'],
    [{}, { ready: 1 }, 'Progressing'],
    [{}, { ready: 2, bad: true }, 'Failed'],
    [{}, undefined, 'Progressing'],
    [{}, { ready: 2, observedGeneration: 1 }, 'Progressing'],
    [{}, { ready: 2, bad: 'yes' }, 'Progressing'],
    [{ healthy: 'self.status.observedGeneration > 0' }, { observedGeneration: 1 }, 'Healthy'],
    [{ healthy: 'true', failed: undefined }, { observedGeneration: -1 }, 'Healthy'],
    [{ healthy: 'self.status ==' }, up, 'Failed'],
    [{ group: undefined }, { ready: 2 }, 'Progressing'],
  ])('with %j judges %j as %s', (changes, status, state) => {
    expect(healthOf(object('apps/v1 Deployment', two, status), [{ ...check, ...changes }]).state).toBe(state);
  });
});

test.skipIf(!hasCases)("agrees with the verdicts in Argo CD's test data", () => {
  const read = (file) => readFileSync(`${CASES}/health/${file}`, 'utf8');
  const rows = read('expected.tsv')
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => line.split('\t'));
  const judged = rows.filter((row) => row[3] !== 'None');
  expect(judged).toHaveLength(46);
  expect(
    judged.map(([file]) => `${file} ${healthOf(parse(read(file), { uniqueKeys: false }), [], true).state}`),
  ).toEqual(judged.map(([file, , , verdict]) => `${file} ${verdict.replace('Degraded', 'Failed')}`));
});
