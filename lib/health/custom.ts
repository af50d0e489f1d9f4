import {
  asList,
  asMap,
  describeCondition,
  failed,
  findCondition,
  HEALTHY,
  type Health,
  type HealthRule,
  isStale,
  NOT_OBSERVED,
  type ObjectParts,
  progressing,
  suspended,
  type Unstructured,
  withReason,
} from './status.ts';

/** Configuration whose CRD may declare a status that, in a default install, nothing writes. Matched on `groupKind`. */
const WITHOUT_STATUS: readonly RegExp[] = [
  /^(ServiceMonitor|PodMonitor|Probe|PrometheusRule|ScrapeConfig|AlertmanagerConfig)\.monitoring\.coreos\.com$/,
  /^\w+(Template|Identity)\.(\w+\.)?cluster\.x-k8s\.io$/,
  /^(\w+Policy|ReferenceGrant)\.gateway\.networking\.(x-)?k8s\.io$/,
  /\.(networking|security|telemetry|extensions)\.istio\.io$/,
  /^(IPAddressPool|AddressPool|L2Advertisement|BGPAdvertisement|BGPPeer|BFDProfile|Community)\.metallb\.io$/,
  /^Cilium(Clusterwide)?NetworkPolicy\.cilium\.io$/,
  /^(VolumeSnapshotClass\.snapshot\.storage\.k8s\.io|AppProject\.argoproj\.io|ENIConfig\.crd\.k8s\.amazonaws\.com)$/,
  /^(TargetGroupBinding|IngressClassParams)\.elbv2\.k8s\.aws$/,
  /^(Cluster)?TriggerAuthentication\.keda\.sh$/,
  /^PlacementBinding\.policy\.open-cluster-management\.io$/,
  /^(Provider|Alert)\.notification\.toolkit\.fluxcd\.io$/,
  /^(SecretProviderClass\.secrets-store\.csi\.x-k8s\.io|Instrumentation\.opentelemetry\.io)$/,
  /^(Cluster)?ProviderConfig\..*\b(crossplane|upbound)\.io$/,
];

function mayLackStatus(groupKind: string, spec: Unstructured): boolean {
  // Flux treats an OCI repository as plain data.
  if (groupKind === 'HelmRepository.source.toolkit.fluxcd.io') return spec.type === 'oci';
  return WITHOUT_STATUS.some((pattern) => pattern.test(groupKind));
}

/** The first of these conditions that an object has stands for its overall health. */
const SUMMARY_CONDITIONS = ['Ready', 'Available', 'Healthy', 'Programmed', 'Succeeded', 'Established', 'Accepted'];
/** If present, these must be True as well. Otherwise the current spec has not taken effect. */
const REQUIRED_CONDITIONS = ['Synced', 'Reconciled', 'Accepted', 'ResolvedRefs'];

function byConditions({ metadata, status }: ObjectParts): Health {
  const present = (types: readonly string[]): Unstructured[] =>
    asList(types.map((type) => findCondition(status, type)));
  const findTrue = (...types: string[]): Unstructured | undefined =>
    present(types).find((condition) => condition.status === 'True' && !isStale(condition, metadata));

  const failure = findTrue('Stalled', 'Degraded', 'Failed');
  if (failure) return failed(describeCondition(failure));
  const [summary] = present(SUMMARY_CONDITIONS);
  const required = summary ? [summary, ...present(REQUIRED_CONDITIONS)] : present(REQUIRED_CONDITIONS);
  const all = asList(status.conditions);
  const decisive = required.length > 0 ? required.slice(0, 1) : all;
  if (decisive.length > 0 && decisive.every((condition) => isStale(condition, metadata))) return NOT_OBSERVED;
  if (summary?.type === 'Succeeded' && summary.status === 'False') return failed(describeCondition(summary));
  const unmet = findTrue('Reconciling') ?? required.find((condition) => condition.status !== 'True');
  if (unmet) return progressing(describeCondition(unmet));
  // Work that is under way, with no summary yet, is not done.
  const inProgress = summary ? undefined : findTrue('Progressing', 'Issuing');
  return inProgress ? progressing(describeCondition(inProgress)) : HEALTHY;
}

const FAILED_PHASES: readonly unknown[] = ['Failed', 'Error', 'Degraded'];
const PROGRESSING_PHASES: readonly unknown[] = ['Pending', 'Progressing', 'Provisioning', 'Creating', 'Updating'];

function byConventions(parts: ObjectParts): Health {
  const { status } = parts;
  const health = byConditions(parts);
  if (health.state !== 'Healthy' || findCondition(status, 'Ready')) return health;
  if (FAILED_PHASES.includes(status.phase)) return failed(`the phase is ${status.phase}`);
  if (PROGRESSING_PHASES.includes(status.phase)) return progressing(`the phase is ${status.phase}`);
  return status.ready === false || status.readyToUse === false ? progressing('not ready') : HEALTHY;
}

function compliance({ metadata, spec, status }: ObjectParts): Health {
  if (spec.disabled === true) return suspended('the policy is disabled');
  if (isStale({ observedGeneration: status.lastEvaluatedGeneration }, metadata)) return NOT_OBSERVED;
  if (status.compliant === 'Compliant') return HEALTHY;
  if (status.compliant === 'NonCompliant') return failed('the policy is NonCompliant');
  return progressing(withReason('no verdict on the policy yet', status.compliant));
}

/** A route has conditions for each Gateway that it attaches to. */
function route({ metadata, spec, status }: ObjectParts): Health {
  const parents = asList(status.parents);
  if (parents.length === 0 && asList(spec.parentRefs).length > 0) return progressing('no Gateway has accepted it yet');
  const parentHealths = parents.map((parent) => byConditions({ metadata, spec, status: parent }));
  return parentHealths.find(({ state }) => state !== 'Healthy') ?? HEALTHY;
}

function argoApplication({ status }: ObjectParts): Health {
  const { status: reported } = asMap(status.health);
  if (reported === 'Healthy') return HEALTHY;
  const message = withReason('Argo CD does not report it healthy', reported);
  if (reported === 'Suspended') return suspended(message);
  return reported === 'Degraded' ? failed(message) : progressing(message);
}

const RULES: readonly (readonly [groupKind: RegExp, rule: HealthRule])[] = [
  [/^\w*Policy\.policy\.open-cluster-management\.io$/, compliance],
  [/^\w+Route\.gateway\.networking\.k8s\.io$/, route],
  [/^Application\.argoproj\.io$/, argoApplication],
];

/** The rule of a custom kind that does not use the usual conditions. */
export function specialRule(groupKind: string): HealthRule | undefined {
  return RULES.find(([pattern]) => pattern.test(groupKind))?.[1];
}

/** The health of a custom resource that has no rule of its own, by its conditions, phase and ready flags. */
export function customHealth(groupKind: string, parts: ObjectParts, expectsStatus: boolean): Health {
  const hasStatus = Object.entries(parts.status).some(
    ([key, value]) => value !== null && (key !== 'conditions' || asList(value).length > 0),
  );
  if (hasStatus) return byConventions(parts);
  if (!expectsStatus || mayLackStatus(groupKind, parts.spec)) return HEALTHY;
  return progressing('no status yet; if this kind never gets one, give it a healthChecks entry with healthy: "true"');
}
