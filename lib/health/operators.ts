// Rules for custom kinds whose status the general rules would misread. Each follows its operator's API reference.
import { byConditions } from './conditions.ts';
import { byConventions } from './conventions.ts';
import { byPhase } from './fields.ts';
import {
  asCount,
  asList,
  asMap,
  conditionsOf,
  describeCondition,
  failed,
  fewerThan,
  findCondition,
  HEALTHY,
  type Health,
  type HealthRule,
  isStale,
  NOT_OBSERVED,
  type ObjectParts,
  progressing,
  requireCondition,
  suspended,
  withReason,
  worstOf,
} from './status.ts';

/** The general rules, and `rule` on top. */
function also(rule: (parts: ObjectParts) => Health | undefined): HealthRule {
  return (parts) => worstOf([byConventions(parts), rule(parts)]) ?? HEALTHY;
}

/** For a controller that writes other conditions first, and this one when it is done. */
function requires(type: string): HealthRule {
  return also(({ status }) => requireCondition(status, type));
}

function compliance({ metadata, spec, status }: ObjectParts): Health {
  if (spec.disabled === true) return HEALTHY;
  if (isStale({ observedGeneration: status.lastEvaluatedGeneration }, metadata)) return NOT_OBSERVED;
  if (status.compliant === 'Compliant') return HEALTHY;
  if (status.compliant === 'NonCompliant') return failed('the policy is NonCompliant');
  // A root policy that is placed on no cluster gets no verdict.
  if (!status.compliant && asList(status.placement).length > 0 && asList(status.status).length === 0) return HEALTHY;
  return progressing(withReason('no verdict on the policy yet', status.compliant));
}

/**
 * A route has conditions for each Gateway that it attaches to. An entry is left over if the spec no longer names its
 * Gateway, or if its controller has written another for this generation.
 */
function route({ metadata, spec, status }: ObjectParts): Health {
  const wanted = asList(spec.parentRefs);
  const named = asList(status.parents).filter(({ parentRef }) =>
    wanted.some(({ name }) => name === asMap(parentRef).name),
  );
  const current = named.filter((parent) => !conditionsOf(parent).some((condition) => isStale(condition, metadata)));
  const parents = named.filter(
    (parent) =>
      current.includes(parent) || !current.some(({ controllerName }) => controllerName === parent.controllerName),
  );
  if (parents.length === 0 && wanted.length > 0) return progressing('no Gateway has accepted it yet');
  return worstOf(parents.map((parent) => byConditions(parent, metadata))) ?? HEALTHY;
}

function listeners({ metadata, status }: ObjectParts): Health | undefined {
  return worstOf(asList(status.listeners).map((listener) => byConditions(listener, metadata)));
}

function argoApplication({ status }: ObjectParts): Health {
  const { status: reported } = asMap(status.health);
  if (reported === 'Healthy') return HEALTHY;
  const message = withReason('Argo CD does not report it healthy', reported);
  if (reported === 'Suspended') return suspended(message);
  return reported === 'Degraded' ? failed(message) : progressing(message);
}

/** A Rollout's phase is its controller's own verdict. Paused means that a canary or a preview awaits promotion. */
function argoRollout(parts: ObjectParts): Health {
  const { phase } = parts.status;
  return phase === 'Healthy' ? HEALTHY : (byPhase('status.phase', phase) ?? byConventions(parts));
}

/** An AWS Controllers for Kubernetes resource. Terminal means that only a change of the spec helps. */
function ackResource({ status }: ObjectParts): Health {
  const terminal = findCondition(status, 'ACK.Terminal');
  if (terminal?.status === 'True') return failed(describeCondition(terminal));
  return requireCondition(status, findCondition(status, 'Ready') ? 'Ready' : 'ACK.ResourceSynced');
}

/** An install plan that is gone, or an upgrade that awaits approval, leaves the installed operator as it is. */
function olmSubscription(parts: ObjectParts): Health {
  const { status } = parts;
  const awaitsApproval = findCondition(status, 'InstallPlanPending')?.reason === 'RequiresApproval';
  const health = byConventions(parts);
  if (health.state === 'Failed') return health;
  if (status.installedCSV && (status.state === 'AtLatestKnown' || awaitsApproval)) return HEALTHY;
  return health.state === 'Healthy' ? progressing('the operator is not installed yet') : health;
}

/** Gloo Edge reports for each installation's namespace, and older versions write the state's number. */
const GLOO_STATES = ['Pending', 'Accepted', 'Rejected', 'Warning'];

function glooResource({ status }: ObjectParts): Health {
  const reports = status.statuses ? asList(Object.values(asMap(status.statuses))) : [status];
  const states = reports.map(({ state = 0 }) => (typeof state === 'number' ? GLOO_STATES[state] : state));
  return worstOf(states.map((state) => byPhase('the state', state))) ?? HEALTHY;
}

/**
 * A Flink job that the spec suspends has no JobManager. The job's state is then FINISHED, or SUSPENDED with an older
 * operator. A job that was rolled back runs well, but on an earlier spec.
 */
function flinkJob(parts: ObjectParts): Health {
  const { lifecycleState, jobStatus } = parts.status;
  if (lifecycleState === 'ROLLED_BACK') return failed('status.lifecycleState is ROLLED_BACK');
  const health = byConventions(parts);
  const isSuspended =
    (lifecycleState ?? asMap(jobStatus).state) === 'SUSPENDED' && asMap(parts.spec.job).state !== 'running';
  return isSuspended && health.state !== 'Failed' ? HEALTHY : health;
}

/** Every state of a MinIO Tenant but Initialized is a sentence about what the operator waits for. */
function minioTenant({ status }: ObjectParts): Health | undefined {
  return status.currentState === 'Initialized' ? undefined : progressing('status.currentState is not Initialized');
}

/** Ready tells only that the controller has run. The verdicts on the commits are in each environment. */
function promoterResource({ status }: ObjectParts): Health | undefined {
  const phases = asList(status.environments).map(({ phase }) => byPhase("an environment's phase", phase));
  return worstOf([requireCondition(status, 'Ready'), ...phases]);
}

function kserveModel({ status }: ObjectParts): Health | undefined {
  return byPhase('status.modelStatus.transitionStatus', asMap(status.modelStatus).transitionStatus);
}

function gardenerShoot({ metadata, status }: ObjectParts): Health | undefined {
  const label = asMap(metadata.labels)['shoot.gardener.cloud/status'];
  return worstOf([
    byPhase('status.lastOperation.state', asMap(status.lastOperation).state),
    byPhase('its status label', label),
  ]);
}

/** A Crossplane managed resource is Synced as soon as its creation is requested, and Ready when it can be used. */
function crossplaneResource({ spec, status }: ObjectParts): Health | undefined {
  return spec.forProvider ? requireCondition(status, 'Ready') : undefined;
}

/** For a kind that is well in only some phases, and whose other phases do not say so in words. */
function inPhase(...wanted: readonly string[]): HealthRule {
  return also(({ status: { phase } }) =>
    wanted.some((one) => one === phase)
      ? undefined
      : progressing(withReason(`status.phase is not ${wanted[0]}`, phase)),
  );
}

/** Conditions that mean trouble when they are True, though their names do not say so. */
function failsOn(...types: readonly string[]): HealthRule {
  return also(({ status }) => failedIfTrue(status, types));
}

function failedIfTrue(status: ObjectParts['status'], types: readonly string[]): Health | undefined {
  const found = types.map((type) => findCondition(status, type)).find((condition) => condition?.status === 'True');
  return found && failed(describeCondition(found));
}

/** For a kind whose other conditions say nothing of its health. */
function failsOnlyOn(...types: readonly string[]): HealthRule {
  return ({ status }) => failedIfTrue(status, types) ?? HEALTHY;
}

/** The conditions of a KubeDB operation are a log of its steps. */
function kubedbOperation(parts: ObjectParts): Health {
  return parts.status.phase === 'Successful' ? HEALTHY : byConventions(parts);
}

function elasticsearchNodes({ spec, status }: ObjectParts): Health | undefined {
  const wanted = asList(spec.nodeSets).reduce((sum, { count }) => sum + asCount(count), 0);
  return fewerThan(status.availableNodes, wanted, 'nodes are available');
}

/** A machine that its spec turns off has no instance, and so is not Ready. */
function isTurnedOff({ spec, status }: ObjectParts): boolean {
  const isOff = spec.running === false || spec.runStrategy === 'Halted' || spec.runStrategy === 'Manual';
  return isOff && status.printableStatus === 'Stopped';
}

/** A streaming application runs for ever, so running counts as well once no executor is pending. Lost executors are replaced. */
function sparkApplication({ status }: ObjectParts): Health {
  const { state } = asMap(status.applicationState);
  if (state === 'COMPLETED') return HEALTHY;
  if (state !== 'RUNNING') return byPhase('status.applicationState.state', state) ?? progressing('it does not run yet');
  return Object.values(asMap(status.executorState)).includes('PENDING')
    ? progressing('an executor is pending')
    : HEALTHY;
}

function machineHealthCheck({ status }: ObjectParts): Health | undefined {
  return fewerThan(status.currentHealthy, asCount(status.expectedMachines), 'machines are healthy');
}

type Row = readonly [groupKind: RegExp, rule: HealthRule];

/** These rules also judge an object that has no status. */
const FROM_THE_START: readonly Row[] = [
  [/^\w*Policy\.policy\.open-cluster-management\.io$/, compliance],
  [/^\w+Route\.gateway\.networking\.k8s\.io$/, route],
  [/^Application\.argoproj\.io$/, argoApplication],
];

const WITH_STATUS: readonly Row[] = [
  [/^(Gateway|ListenerSet)\.gateway\.networking\.k8s\.io$/, also(listeners)],
  [/^Rollout\.argoproj\.io$/, argoRollout],
  // A CommitStatus's phase is the value that it publishes.
  [
    /^CommitStatus\.promoter\.argoproj\.io$/,
    ({ metadata, status }) => byConditions(status, metadata) ?? requireCondition(status, 'Ready'),
  ],
  [/\.promoter\.argoproj\.io$/, also(promoterResource)],
  [/^\w+\.\w+\.services\.k8s\.aws$/, ackResource],
  [/\.(crossplane|upbound)\.io$/, also(crossplaneResource)],
  [/^Subscription\.operators\.coreos\.com$/, olmSubscription],
  [/\.(gateway|gloo)\.solo\.io$/, glooResource],
  [/^Flink(Deployment|SessionJob)\.flink\.apache\.org$/, flinkJob],
  [/^Tenant\.minio\.min\.io$/, also(minioTenant)],
  [/^InferenceService\.serving\.kserve\.io$/, also(kserveModel)],
  [/^Shoot\.core\.gardener\.cloud$/, also(gardenerShoot)],
  // As with a HorizontalPodAutoscaler, missing metrics are normal, and the workload runs without a recommendation.
  [/^VerticalPodAutoscaler\.autoscaling\.k8s\.io$/, failsOnlyOn('ConfigUnsupported')],
  // A pool publishes its counts of addresses as conditions that are always Unknown.
  [/^CiliumLoadBalancerIPPool\.cilium\.io$/, failsOnlyOn('cilium.io/PoolConflict')],
  // The verdict is on the Kafka. A pool's conditions are warnings, so the list is usually empty.
  [/^KafkaNodePool\.kafka\.strimzi\.io$/, ({ metadata, status }) => byConditions(status, metadata) ?? HEALTHY],
  [/\.ops\.kubedb\.com$/, kubedbOperation],
  [/^NodeClaim\.karpenter\.sh$/, requires('Ready')],
  [/^MariaDB\.(k8s\.mariadb\.com|mariadb\.mmontes\.io)$/, requires('Ready')],
  [/^(Cluster)?(Issuer|Certificate|CertificateRequest)\.cert-manager\.io$/, requires('Ready')],
  [/^Elasticsearch\.elasticsearch\.k8s\.elastic\.co$/, also(elasticsearchNodes)],
  [/^ScaledObject\.keda\.sh$/, failsOn('Fallback')],
  [/\.grafana\.integreatly\.org$/, failsOn('NoMatchingInstance', 'NoMatchingFolder')],
  [/^VirtualMachine\.kubevirt\.io$/, (parts) => (isTurnedOff(parts) ? HEALTHY : byConventions(parts))],
  [/^SparkApplication\.sparkoperator\.k8s\.io$/, sparkApplication],
  [/^Machine\.cluster\.x-k8s\.io$/, inPhase('Running')],
  [/^MachineHealthCheck\.cluster\.x-k8s\.io$/, also(machineHealthCheck)],
  [/^ClusterServiceVersion\.operators\.coreos\.com$/, inPhase('Succeeded')],
  [/^\w+Job\.kubeflow\.org$/, requires('Succeeded')],
  [/^TrainJob\.trainer\.kubeflow\.org$/, requires('Complete')],
  [/^JobSet\.jobset\.x-k8s\.io$/, requires('Completed')],
];

/** KubeDB sets `status.observedGeneration` when it provisions a database, and keeps that of Ready current. */
function isReadyAtGeneration({ metadata, status }: ObjectParts): boolean {
  return findCondition(status, 'Ready')?.observedGeneration === asCount(metadata.generation);
}

/** Kinds whose `status.observedGeneration` can stay behind for good, and when their status is current all the same. */
const CURRENT_WHEN: readonly (readonly [groupKind: RegExp, isCurrent: (parts: ObjectParts) => boolean])[] = [
  // KubeVirt records the generation that the machine last started with.
  [/^VirtualMachine\.kubevirt\.io$/, isTurnedOff],
  [/^\w+\.kubedb\.com$/, isReadyAtGeneration],
];

export function isCurrentAnyway(groupKind: string, parts: ObjectParts): boolean {
  return CURRENT_WHEN.some(([pattern, isCurrent]) => pattern.test(groupKind) && isCurrent(parts));
}

export function operatorRule(groupKind: string, hasStatus: boolean): HealthRule | undefined {
  const rows = hasStatus ? [...FROM_THE_START, ...WITH_STATUS] : FROM_THE_START;
  return rows.find(([pattern]) => pattern.test(groupKind))?.[1];
}
