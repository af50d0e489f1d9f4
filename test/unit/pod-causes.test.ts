import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/health.ts';
import { podCauseOf, summarizeEvent, summarizePod } from '../../lib/health/pod-causes.ts';
import { unhealthyWorkloads } from '../../lib/inventory/unhealthy-workloads.ts';

const web = { kind: 'Deployment', name: 'web', uid: 'w', selector: { matchLabels: { app: 'web' } } };
const at = (minute) => `2026-01-01T00:0${minute}:00Z`;

function pod(status, { owner = 'web-abc', minute = 1, ...metadata } = {}) {
  const ownerReferences = [{ kind: 'ReplicaSet', name: owner, controller: true }];
  return summarizePod({
    metadata: {
      name: 'p',
      uid: 'p',
      labels: { app: 'web' },
      creationTimestamp: at(minute),
      ownerReferences,
      ...metadata,
    },
    spec: { restartPolicy: 'Always' },
    status: { phase: 'Pending', ...status },
  });
}

const container = (state, lastState?) => ({ containerStatuses: [{ name: 'main', state, lastState }] });
const waiting = (reason, message?) => container({ waiting: { reason, message } });
const killed = { terminated: { exitCode: 137, reason: 'OOMKilled' } };
const unschedulable = (message) => ({
  conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }],
});
const event = (reason, uid, message, minute = 2) =>
  summarizeEvent({ metadata: {}, reason, message, involvedObject: { uid }, lastTimestamp: at(minute) });

test.each([
  [
    'container main cannot pull its image: ErrImagePull/ImagePullBackOff',
    [waiting('ErrImagePull'), waiting('ImagePullBackOff')],
  ],
  [
    'container main keeps exiting (CrashLoopBackOff), last with exit code 137: OOMKilled',
    [
      container(killed),
      container({ waiting: { reason: 'CrashLoopBackOff' } }, killed),
      container({ running: {} }, killed),
    ],
  ],
  [
    'a pod cannot be scheduled: Unschedulable (Insufficient cpu)',
    [3, 4].map((nodes) => unschedulable(`0/${nodes} nodes are available: ${nodes} Insufficient cpu. preemption: none`)),
  ],
  [
    'container main cannot start: CreateContainerConfigError (configmap "settings" not found)',
    [waiting('CreateContainerConfigError', 'configmap "settings" not found')],
  ],
  ['container main cannot start: RunContainerError', [waiting('RunContainerError', 'bad variable TOKEN=hunter2')]],
])('says "%s" at every turn of the fault', (cause, statuses) => {
  for (const status of statuses) expect(podCauseOf(web, [pod(status)], [])).toBe(cause);
});

test.each([
  ['of another workload', [pod(waiting('ErrImagePull'), { owner: 'web-canary-abc' })]],
  ['with other labels', [pod(waiting('ErrImagePull'), { labels: {} })]],
  ['that is being deleted', [pod(waiting('ErrImagePull'), { deletionTimestamp: at(2) })]],
  ['that was evicted', [pod({ phase: 'Failed', reason: 'Evicted' })]],
  ['of an earlier ReplicaSet', [pod(waiting('ErrImagePull')), pod({}, { owner: 'web-def', minute: 2 })]],
])('a pod %s gives no cause', (_, pods) => {
  expect(podCauseOf(web, pods, [])).toBeUndefined();
});

test('an Event gives the cause only while its fault lasts', () => {
  const mount = [event('FailedMount', 'p', 'MountVolume.SetUp failed: secret "tls" not found')];
  expect(podCauseOf(web, [pod(waiting('ContainerCreating'))], mount)).toContain('secret "tls" not found');
  expect(podCauseOf(web, [pod({ phase: 'Running' })], mount)).toBeUndefined();
  const quota = [event('FailedCreate', 'w', 'pods "web-0" is forbidden: exceeded quota: small, requested: pods=1')];
  expect(podCauseOf(web, [], quota)).toBe('pods cannot be made: FailedCreate (exceeded quota: small)');
  expect(podCauseOf(web, [pod({}, { minute: 3 })], quota)).toBeUndefined();
});

test.each([[[]], [[{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }]]])(
  'a Deployment with %j names the quota that stops its ReplicaSet',
  (others) => {
    const failure = {
      type: 'ReplicaFailure',
      status: 'True',
      reason: 'FailedCreate',
      message: 'exceeded quota: small, used',
    };
    const status = { observedGeneration: 1, conditions: [failure, ...others] };
    expect(healthOf({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: {}, status }).message).toContain(
      'quota: small',
    );
  },
);

test('a thousand unhealthy workloads need the lists of five namespaces', () => {
  const entries = Array.from({ length: 1000 }, (_, index) => ({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    namespace: `n${index % 500}`,
    name: `w${index}`,
    state: 'applied',
    health: { state: 'Progressing', selector: { matchLabels: { app: `w${index}` } } },
  }));
  expect(unhealthyWorkloads({ entries }).map(({ pods }) => pods.labelSelector)).toEqual(
    [0, 1, 2, 3, 4].map((index) => `app in (w${index},w50${index})`),
  );
});
