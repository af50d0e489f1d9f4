import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { healthOf } from '../../lib/health/health.ts';
import { CASES, hasCases } from '../support/cases.ts';

/** Each is `Type=Status`, then optionally `/Reason` and `@generation`. */
function conditions(...list) {
  return {
    conditions: list.map((text) => {
      const [, type, status, reason, seen] = /^([\w.]+)=(\w+)(?:\/(\w+))?(?:@(\d))?$/.exec(text);
      return { type, status, reason, observedGeneration: seen && Number(seen) };
    }),
  };
}

function judge(groupKind, status, spec = {}) {
  const [kind, ...group] = groupKind.split('.');
  const apiVersion = `${group.join('.') || 'example.com'}/v1`;
  return healthOf({ apiVersion, kind, metadata: { name: 'a', generation: 2 }, spec, status }, [], true);
}

const readyAt = (status, hour) => ({ type: 'Ready', status, lastTransitionTime: `2026-01-01T0${hour}:00:00Z` });

describe('the general rules', () => {
  test.each([
    conditions('ResolutionFailed=True'),
    conditions('Ready=True', 'ReconcileError=True'),
    conditions('FailedToCreate=True'),
    conditions('ErrorsFound=True'),
    conditions('Available=True', 'Progressing=False/ProgressDeadlineExceeded'),
    { phase: 'FAILED' },
    { state: 'create-failed' },
    { health: 'red' },
    { updateStatus: 'failed' },
    { phase: 'Failed', ...conditions('Ready=True') },
    { applicationState: { state: 'SUBMISSION_FAILED' } },
    { clusters: { east: { phase: 'Error' } } },
    { errorMessage: 'no such bucket' },
    { validationErrors: ['no name'] },
  ])('find %j failed', (status) => expect(judge('Database', status).state).toBe('Failed'));

  test.each([
    conditions('NotReady=True/TimeoutException'),
    conditions('AllReplicasReady=False', 'ClusterAvailable=False', 'ReconcileSuccess=False'),
    conditions('Ready=True', 'Ready=False'),
    conditions('Deployed=True', 'PodsHealthy=False'),
    conditions('Deployed=True', 'Bucket=False/AccessDenied'),
    conditions('Adopted=False'),
    conditions('ready=false'),
    conditions('Available=True', 'Progressing=True/ReplicaSetUpdated'),
    conditions('Ready=True', 'Upgrading=True'),
    conditions('Ready=True@2', 'Synced=False@1'),
    { conditions: [readyAt('False', 2), readyAt('True', 1)] },
    { conditions: { Ready: { status: false } } },
    { conditions: [{ type: 'Network', status: 'False', severity: 'Error' }] },
    { conditions: [], observedGeneration: 2 },
    { ancestors: [conditions('Accepted=False')] },
    { phase: 'Bootstrapping' },
    { phase: 'Setting up primary' },
    { status: 'IN_PROGRESS' },
    { state: 'DeployedNotReady' },
    { ready: 'false' },
    { replicas: 3, readyReplicas: 2 },
    { racks: { a: { members: 3, readyMembers: 1 } } },
    { desiredNumberScheduled: 2, numberReady: 1 },
    { lastReconciledGeneration: 1, phase: 'Running' },
  ])('find %j unfinished', (status) => expect(judge('Database', status).state).toBe('Progressing'));

  test.each([
    conditions('Ready=Unknown', 'Ready=True', 'Ready=True'),
    conditions('NotReady=True', 'Ready=True'),
    conditions('Ready=True', 'LastBackupSucceeded=False/LastBackupFailed', 'Warning=True', 'Paused=True'),
    conditions('ClusterAvailable=True', 'NoWarnings=False', 'NoErrors=True', 'FailureDomainsReady=True'),
    conditions('Deployed=True', 'UpdateAvailable=False', 'TLSReady=False/TLSDisabled', 'Fallback=False'),
    conditions('Degraded=False', 'DiskPressure=False', 'Deprecated=False'),
    conditions('Progressing=True/NewReplicaSetAvailable'),
    conditions('Completed=True', 'OnFailureHookCompleted=Unknown'),
    { conditions: [readyAt('True', 2), readyAt('False', 1)] },
    { phase: 'Running', lastError: 'a timeout', backup: { state: 'Failed' } },
    { phase: 'Cluster in healthy state' },
    { phase: 'ProvisioningSucceeded' },
    { state: 'Streaming' },
    { lastBackupStatus: 'Failed', desiredState: 'Stopped', runs: [{ phase: 'Failed' }] },
    { error: '', errors: [], errorCount: 0 },
    { addresses: 9, availableAddresses: 2, replicas: 2 },
  ])('do not hold %j back', (status) => expect(judge('Database', status).state).toBe('Healthy'));

  test.each([
    ['Backup', { phase: 'Running' }, {}, 'Progressing'],
    ['TrainingJob', conditions('Created=True', 'Running=True'), {}, 'Progressing'],
    ['ScheduledBackup', { phase: 'Running' }, {}, 'Healthy'],
    ['Database', { phase: 'Paused' }, {}, 'Suspended'],
    ['Database', { phase: 'Paused' }, { lifecycle: { desiredPhase: 'Paused' } }, 'Healthy'],
    ['Database', conditions('Ready=True'), { suspend: true }, 'Healthy'],
    ['Database', conditions('Ready=True@1'), { suspend: true }, 'Suspended'],
    ['Workflow', { phase: 'Suspended' }, { suspend: true }, 'Suspended'],
  ])('judge a %s with %j and %j as %s', (kind, status, spec, state) => {
    expect(judge(kind, status, spec).state).toBe(state);
  });

  test.each([
    { phase: 'failed with hunter2' },
    { error: 'hunter2' },
    { 'x hunter2 state': 'Failed' },
    { conditions: [{ type: 'hunter2 failed', status: 'True', reason: 'it is hunter2' }] },
  ])('quote no free text of %j', (status) => {
    expect(judge('Database', status)).toEqual({ state: 'Failed', message: expect.not.stringContaining('hunter2') });
  });
});

const parent = (name, ...list) => ({ parentRef: { name }, controllerName: 'c', ...conditions(...list) });
const toGateway = { parentRefs: [{ name: 'new' }] };

test.each([
  ['Rollout.argoproj.io', { phase: 'Paused', ...conditions('Available=True', 'Healthy=False') }, 'Suspended'],
  ['Rollout.argoproj.io', { phase: 'Healthy', ...conditions('Completed=False') }, 'Healthy'],
  [
    'Gateway.gateway.networking.k8s.io',
    { ...conditions('Programmed=True'), listeners: [conditions('Accepted=False')] },
    'Progressing',
  ],
  ['HTTPRoute.gateway.networking.k8s.io', { parents: [parent('old', 'Accepted=True')] }, 'Progressing', toGateway],
  [
    'HTTPRoute.gateway.networking.k8s.io',
    { parents: [parent('new', 'Accepted=False@1'), parent('new', 'Accepted=True@2')] },
    'Healthy',
    toGateway,
  ],
  ['Bucket.s3.services.k8s.aws', { ackResourceMetadata: {} }, 'Progressing'],
  ['Bucket.s3.services.k8s.aws', conditions('ACK.Terminal=True'), 'Failed'],
  ['Bucket.s3.services.k8s.aws', conditions('ACK.ResourceSynced=True'), 'Healthy'],
  ['Bucket.s3.aws.upbound.io', conditions('Synced=True'), 'Progressing', { forProvider: {} }],
  ['Composition.apiextensions.crossplane.io', undefined, 'Healthy'],
  ['Subscription.operators.coreos.com', conditions('CatalogSourcesUnhealthy=False'), 'Progressing'],
  [
    'Subscription.operators.coreos.com',
    { installedCSV: 'a', ...conditions('InstallPlanPending=True/RequiresApproval') },
    'Healthy',
  ],
  ['Upstream.gloo.solo.io', { state: 2 }, 'Failed'],
  ['Upstream.gloo.solo.io', { statuses: { gloo: { state: 'Accepted' } } }, 'Healthy'],
  [
    'FlinkDeployment.flink.apache.org',
    { jobManagerDeploymentStatus: 'MISSING', jobStatus: { state: 'SUSPENDED' } },
    'Healthy',
  ],
  ['Tenant.minio.min.io', { revision: 0 }, 'Progressing'],
  [
    'InferenceService.serving.kserve.io',
    { ...conditions('Ready=True'), modelStatus: { transitionStatus: 'InvalidSpec' } },
    'Failed',
  ],
  ['Shoot.core.gardener.cloud', { lastOperation: { state: 'Processing' } }, 'Progressing'],
  ['VerticalPodAutoscaler.autoscaling.k8s.io', conditions('RecommendationProvided=False'), 'Healthy'],
  ['NodeClaim.karpenter.sh', conditions('Launched=True'), 'Progressing'],
  ['CommitStatus.promoter.argoproj.io', { phase: 'failure', ...conditions('Ready=True') }, 'Healthy'],
])('%s with %j is %s', (groupKind, status, state, spec = {}) => {
  expect(judge(groupKind, status, spec).state).toBe(state);
});

test('model-labelled statuses in the style of widely run operators get their verdicts', () => {
  const rows = readFileSync('test/unit/operator-statuses.tsv', 'utf8').trim().split('\n').slice(1);
  const wrong = rows.filter((row) => {
    const [groupKind, verdict, status, spec] = row.split('\t');
    return (judge(groupKind, JSON.parse(status), JSON.parse(spec)).state === 'Healthy') !== (verdict === 'Healthy');
  });
  expect(rows.length).toBeGreaterThan(100);
  expect(wrong).toEqual([]);
});

describe.skipIf(!hasCases)("on the custom resources in Argo CD's test data", () => {
  const lines = (path) => readFileSync(path, 'utf8').trim().split('\n');
  const cases = () => lines(`${CASES}/operators/objects.jsonl`).map((line) => JSON.parse(line));
  const differs = ({ verdict, object }) => (healthOf(object, [], true).state === 'Healthy') !== (verdict === 'Healthy');

  test.each([
    ['Degraded', 0.05],
    ['Progressing', 0.1],
    ['Healthy', 0.05],
  ])('of the %s ones, a share of at most %d gets the opposite verdict', (verdict, bound) => {
    const some = cases().filter((one) => one.verdict === verdict);
    expect(some.filter(differs).length / some.length).toBeLessThanOrEqual(bound);
  });

  test('each opposite verdict is documented with a reason, and no other', () => {
    const documented = lines('docs/health-differences.tsv')
      .slice(1)
      .map((line) => line.split('\t'))
      .filter(([, , reason]) => reason);
    const found = cases().filter((one) => one.verdict !== 'Unknown' && differs(one));
    expect(documented.map(([file, verdict]) => `${file} ${verdict}`).sort()).toEqual(
      found.map(({ file, verdict }) => `${file} ${verdict}`).sort(),
    );
  });
});
