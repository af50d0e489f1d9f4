import {
  conditionOf,
  describe,
  type Fields,
  failed,
  fieldsOf,
  HEALTHY,
  type Health,
  type HealthRule,
  isStale,
  itemsOf,
  progressing,
  type Subject,
  suspended,
  UNSEEN,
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

function mayLackStatus(groupKind: string, spec: Fields): boolean {
  // Flux treats an OCI repository as plain data.
  if (groupKind === 'HelmRepository.source.toolkit.fluxcd.io') return spec.type === 'oci';
  return WITHOUT_STATUS.some((pattern) => pattern.test(groupKind));
}

/** The first of these that an object has is its summary. */
const SUMMARIES = ['Ready', 'Available', 'Healthy', 'Programmed', 'Succeeded', 'Established', 'Accepted'];
/** Beside a summary that is True, these say that the present spec has not taken effect. */
const ALSO_NEEDED = ['Synced', 'Reconciled', 'Accepted', 'ResolvedRefs'];

function byConditions({ metadata, status }: Subject): Health {
  const present = (types: readonly string[]): Fields[] => itemsOf(types.map((type) => conditionOf(status, type)));
  const raised = (...types: string[]): Fields | undefined =>
    present(types).find((condition) => condition.status === 'True' && !isStale(condition, metadata));

  const fault = raised('Stalled', 'Degraded', 'Failed');
  if (fault) return failed(describe(fault));
  const [summary] = present(SUMMARIES);
  const judged = summary ? [summary, ...present(ALSO_NEEDED)] : present(ALSO_NEEDED);
  const all = itemsOf(status.conditions);
  const dating = judged.length > 0 ? judged.slice(0, 1) : all;
  if (dating.length > 0 && dating.every((condition) => isStale(condition, metadata))) return UNSEEN;
  if (summary?.type === 'Succeeded' && summary.status === 'False') return failed(describe(summary));
  const open = raised('Reconciling') ?? judged.find((condition) => condition.status !== 'True');
  if (open) return progressing(describe(open));
  // Work that is under way, with no summary yet, is not done.
  const busy = summary ? undefined : raised('Progressing', 'Issuing');
  return busy ? progressing(describe(busy)) : HEALTHY;
}

const FAILED_PHASES: readonly unknown[] = ['Failed', 'Error', 'Degraded'];
const BUSY_PHASES: readonly unknown[] = ['Pending', 'Progressing', 'Provisioning', 'Creating', 'Updating'];

function usual(subject: Subject): Health {
  const { status } = subject;
  const health = byConditions(subject);
  if (health.state !== 'Healthy' || conditionOf(status, 'Ready')) return health;
  if (FAILED_PHASES.includes(status.phase)) return failed(`the phase is ${status.phase}`);
  if (BUSY_PHASES.includes(status.phase)) return progressing(`the phase is ${status.phase}`);
  return status.ready === false || status.readyToUse === false ? progressing('not ready') : HEALTHY;
}

function compliance({ metadata, spec, status }: Subject): Health {
  if (spec.disabled === true) return suspended('the policy is disabled');
  if (isStale({ observedGeneration: status.lastEvaluatedGeneration }, metadata)) return UNSEEN;
  if (status.compliant === 'Compliant') return HEALTHY;
  if (status.compliant === 'NonCompliant') return failed('the policy is NonCompliant');
  return progressing(withReason('no verdict on the policy yet', status.compliant));
}

/** A route has conditions for each Gateway that it attaches to. */
function route({ metadata, spec, status }: Subject): Health {
  const parents = itemsOf(status.parents);
  if (parents.length === 0 && itemsOf(spec.parentRefs).length > 0) return progressing('no Gateway has accepted it yet');
  const verdicts = parents.map((parent) => byConditions({ metadata, spec, status: parent }));
  return verdicts.find(({ state }) => state !== 'Healthy') ?? HEALTHY;
}

function argoApplication({ status }: Subject): Health {
  const { status: verdict } = fieldsOf(status.health);
  if (verdict === 'Healthy') return HEALTHY;
  const message = withReason('Argo CD does not report it healthy', verdict);
  if (verdict === 'Suspended') return suspended(message);
  return verdict === 'Degraded' ? failed(message) : progressing(message);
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

export function customHealth(groupKind: string, subject: Subject, expectsStatus: boolean): Health {
  const isWritten = Object.entries(subject.status).some(
    ([key, value]) => value !== null && (key !== 'conditions' || itemsOf(value).length > 0),
  );
  if (isWritten) return usual(subject);
  if (!expectsStatus || mayLackStatus(groupKind, subject.spec)) return HEALTHY;
  return progressing('no status yet; if this kind never gets one, give it a healthChecks entry with healthy: "true"');
}
