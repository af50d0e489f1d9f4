import { byConventions } from './conventions.ts';
import { operatorRule } from './operators.ts';
import { HEALTHY, type Health, type ObjectParts, progressing, type Unstructured } from './status.ts';

/** Configuration whose CRD may declare a status that, in a default install, nothing writes. Matched on `groupKind`. */
const WITHOUT_STATUS: readonly RegExp[] = [
  /^(ServiceMonitor|PodMonitor|Probe|PrometheusRule|ScrapeConfig|AlertmanagerConfig)\.monitoring\.coreos\.com$/,
  /^\w+(Template|Identity)\.(\w+\.)?cluster\.x-k8s\.io$/,
  /^(\w+Policy|ReferenceGrant)\.gateway\.networking\.(x-)?k8s\.io$/,
  /\.(networking|security|telemetry|extensions)\.istio\.io$/,
  /^(IPAddressPool|AddressPool|L2Advertisement|BGPAdvertisement|BGPPeer|BFDProfile|Community)\.metallb\.io$/,
  /^Cilium((Clusterwide)?Network|L2Announcement)Policy\.cilium\.io$/,
  /^(VolumeSnapshotClass\.snapshot\.storage\.k8s\.io|AppProject\.argoproj\.io|ENIConfig\.crd\.k8s\.amazonaws\.com)$/,
  /^(TargetGroupBinding|IngressClassParams)\.elbv2\.k8s\.aws$/,
  /^(Cluster)?TriggerAuthentication\.keda\.sh$/,
  /^PlacementBinding\.policy\.open-cluster-management\.io$/,
  /^(Provider|Alert)\.notification\.toolkit\.fluxcd\.io$/,
  /^(SecretProviderClass\.secrets-store\.csi\.x-k8s\.io|Instrumentation\.opentelemetry\.io)$/,
  /^(Cluster)?ProviderConfig\..*\b(crossplane|upbound)\.io$/,
  /^(Composition|EnvironmentConfig|DeploymentRuntimeConfig|ControllerConfig|ImageConfig)\.\w+\.crossplane\.io$/,
  /^(ExecHook|Schedule)\.(astra|protect\.trident)\.netapp\.io$/,
  /^(Cluster)?(Workflow|Analysis)Template\.argoproj\.io$/,
  /^CronWorkflow\.argoproj\.io$/,
  /^(Task|Pipeline|StepAction|(Cluster)?TriggerBinding|TriggerTemplate)\.(triggers\.)?tekton\.dev$/,
  /^VolumeSnapshotLocation\.velero\.io$/,
  /\.generators\.external-secrets\.io$/,
  /^EnvoyProxy\.gateway\.envoyproxy\.io$/,
  /^Kong(Cluster)?Plugin\.configuration\.konghq\.com$/,
  /^(BackendConfig\.cloud\.google\.com|FrontendConfig\.networking\.gke\.io)$/,
  /^(Cluster)?(Input|Filter|Output)\.fluentd\.fluent\.io$/,
  /^FluentbitAgent\.logging\.banzaicloud\.io$/,
  /^(APIServer|Build|ClusterMonitoring|DNS|OAuth|Project|Scheduler)\.config\.openshift\.io$/,
  /^Image(Content(Source)?Policy|(Digest|Tag)MirrorSet)\.(config|operator)\.openshift\.io$/,
  /^Console(CLIDownload|ExternalLogLink|Link|Notification)\.console\.openshift\.io$/,
];

function mayLackStatus(groupKind: string, spec: Unstructured): boolean {
  // Flux treats an OCI repository as plain data.
  if (groupKind === 'HelmRepository.source.toolkit.fluxcd.io') return spec.type === 'oci';
  return WITHOUT_STATUS.some((pattern) => pattern.test(groupKind));
}

function isEmpty(value: unknown): boolean {
  return value === null || value === undefined || (Array.isArray(value) && value.length === 0);
}

/** The health of a custom resource: by its operator's rule, else by the general rules. */
export function customHealth(groupKind: string, parts: ObjectParts, expectsStatus: boolean): Health {
  const hasStatus = Object.entries(parts.status).some(([key, value]) =>
    key === 'conditions' ? !isEmpty(value) : value !== null,
  );
  const rule = operatorRule(groupKind, hasStatus);
  if (rule) return rule(parts);
  if (hasStatus) return byConventions(parts);
  if (!expectsStatus || mayLackStatus(groupKind, parts.spec)) return HEALTHY;
  return progressing('no status yet; if this kind never gets one, give it a healthChecks entry with healthy: "true"');
}
