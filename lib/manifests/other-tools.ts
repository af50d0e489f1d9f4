/** What other deployment tools write on objects, and what it means here. */
import {
  groupOf,
  type HasMetadata,
  type KubeObject,
  LAST_APPLIED,
  type ManagedFields,
  type Metadata,
} from '../kube/objects.ts';
import { BEFORE_HOOKS_WAVE, hookNames, hookOf, parseWave } from './hooks.ts';
import type { Policy } from './policy.ts';

type ImpliedPolicy = Partial<Pick<Policy, 'update' | 'recreate' | 'prune' | 'wave' | 'skippedHook'>>;

/** Gardener reads its switches with Go's ParseBool. */
export const GO_TRUE = /^(1|t|T|true|True|TRUE)$/;
const FLUX = 'kustomize.toolkit.fluxcd.io/';
const RANCHER_PRUNE = 'objectset.rio.cattle.io/prune';

const IMPLIED_POLICIES: readonly (readonly [key: string, value: RegExp, policy: ImpliedPolicy])[] = [
  ['resources.gardener.cloud/delete-on-invalid-update', GO_TRUE, { recreate: 'IfImmutable' }],
  ['resources.gardener.cloud/ignore', GO_TRUE, { update: 'CreateOnly' }],
  ['resources.gardener.cloud/keep-object', GO_TRUE, { prune: 'None' }],
  ['resources.gardener.cloud/mode', /^Ignore$/, { skippedHook: 'mode: Ignore', prune: 'None' }],
  [`${FLUX}force`, /^enabled$/i, { recreate: 'IfImmutable' }],
  [`${FLUX}prune`, /^disabled$/i, { prune: 'None' }],
  [`${FLUX}ssa`, /^IfNotPresent$/i, { update: 'CreateOnly' }],
  [`${FLUX}ssa`, /^Ignore$/i, { skippedHook: 'ssa: Ignore', prune: 'None' }],
  [`${FLUX}reconcile`, /^disabled$/i, { skippedHook: 'reconcile: disabled', prune: 'None' }],
  // Nobody is there to confirm a deletion, so `confirm` keeps the object too.
  ['argocd.argoproj.io/sync-options', /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/, { prune: 'None' }],
  ['helm.sh/resource-policy', /^\s*keep\s*$/i, { prune: 'None' }],
  ['kapp.k14s.io/delete-strategy', /^orphan$/, { prune: 'None' }],
  // Config Sync and kpt.
  ['client.lifecycle.config.k8s.io/deletion', /^detach$/, { prune: 'None' }],
  ['cli-utils.sigs.k8s.io/on-remove', /^keep$/, { prune: 'None' }],
  ['configmanagement.gke.io/managed', /^disabled$/, { prune: 'None' }],
  ['fluxcd.controlplane.io/prune', /^disabled$/i, { prune: 'None' }],
  ['action.timoni.sh/prune', /^disabled$/i, { prune: 'None' }],
  ['kluctl.io/skip-delete', GO_TRUE, { prune: 'None' }],
  ['werf.io/resource-policy', /(^|,)\s*(keep|skip-delete)\s*(,|$)/, { prune: 'None' }],
  ['werf.io/ownership', /^anyone$/, { prune: 'None' }],
  ['apps.open-cluster-management.io/do-not-delete', /^true$/i, { prune: 'None' }],
  [RANCHER_PRUNE, /^false$/, { prune: 'None' }],
];

function hookPolicy(metadata: Metadata): ImpliedPolicy {
  const wave = parseWave(metadata.annotations?.['argocd.argoproj.io/sync-wave']);
  const names = hookNames(metadata.annotations);
  if (names.length === 0 || hookOf(metadata, {})) return { wave };
  // Helm 2's word for a CRD that comes first. It is an ordinary object.
  if (names.includes('crd-install')) return { wave: BEFORE_HOOKS_WAVE };
  return { skippedHook: names.join(',').slice(0, 63) };
}

/** The policy that other tools' annotations ask for. An unknown value is ignored, as those tools ignore it. */
export function otherToolsPolicy(metadata: Metadata): ImpliedPolicy {
  const { annotations, labels } = metadata;
  const policy = annotations ? hookPolicy(metadata) : {};
  for (const [key, pattern, implied] of IMPLIED_POLICIES) {
    const annotation = annotations?.[key];
    // Flux and Rancher read their switches from labels.
    const label = key.startsWith(FLUX) || key === RANCHER_PRUNE ? labels?.[key] : undefined;
    if ((annotation && pattern.test(annotation)) || (label && pattern.test(label))) Object.assign(policy, implied);
  }
  return policy;
}

const MANAGERS = {
  kubectl: /^(kubectl(-(client-side-apply|last-applied|create|replace))?|before-first-apply)$/,
  helm: /^(helm(\.exe|-controller)?|terraform-provider-helm.*)$/i,
  argo: /^argocd(-application)?-controller$/,
  flux: /^(kustomize|helm)-controller$/,
  gardener: /^gardener-resource-manager$/,
};

const HELM_RELEASE = 'meta.helm.sh/release-name';
const MANAGED_BY = 'app.kubernetes.io/managed-by';
const ARGO_ID = 'argocd.argoproj.io/tracking-id';
const ARGO_INSTANCE = 'argocd.argoproj.io/instance';
const INSTANCE = 'app.kubernetes.io/instance';
const FLUX_NAMES = [`${FLUX}name`, 'helm.toolkit.fluxcd.io/name'];

const TRACKING_LABELS = [
  'applyset.kubernetes.io/part-of',
  ARGO_INSTANCE,
  ...FLUX_NAMES,
  `${FLUX}namespace`,
  'helm.toolkit.fluxcd.io/namespace',
  'resources.gardener.cloud/managed-by',
];
const TRACKING_ANNOTATIONS = [
  LAST_APPLIED,
  HELM_RELEASE,
  'meta.helm.sh/release-namespace',
  ARGO_ID,
  'argocd.argoproj.io/installation-id',
  `${FLUX}checksum`,
  'resources.gardener.cloud/origin',
  'resources.gardener.cloud/description',
];

/** Whether a field manager has the name of a tool whose marks this file knows. `isDeploymentTool` needs no name. */
export function isKnownTool(manager: string): boolean {
  return Object.values(MANAGERS).some((pattern) => pattern.test(manager));
}

function managedFieldsOf({ managedFields = [] }: Metadata, tool: RegExp): ManagedFields[] {
  return managedFields.filter(({ manager, subresource }) => !subresource && tool.test(manager));
}

function argoWroteLabel(metadata: Metadata, label: string): boolean {
  const wrote = ({ fieldsV1 }: ManagedFields): boolean => !!fieldsV1?.['f:metadata']?.['f:labels']?.[`f:${label}`];
  return metadata.labels?.[label] !== undefined && managedFieldsOf(metadata, MANAGERS.argo).some(wrote);
}

/** The labels and annotations by which another tool tracks a live object as its own. */
export function trackingKeys({ metadata }: HasMetadata): { labels: string[]; annotations: string[] } {
  const labels = TRACKING_LABELS.filter((key) => metadata.labels?.[key] !== undefined);
  if (metadata.labels?.[MANAGED_BY] === 'Helm') labels.push(MANAGED_BY);
  if (argoWroteLabel(metadata, INSTANCE)) labels.push(INSTANCE);
  return { labels, annotations: TRACKING_ANNOTATIONS.filter((key) => metadata.annotations?.[key] !== undefined) };
}

/** Argo CD's id is `app:group/Kind:namespace/name`, with the app's namespace for a cluster-scoped object. */
function argoIdMatches({ apiVersion, kind, metadata }: KubeObject, id: string): boolean {
  const [, type, namespace, name] = /^[^:]+:([^:]*):([^/]*)\/(.*)$/.exec(id) ?? [];
  const isSameNamespace = !metadata.namespace || namespace === metadata.namespace;
  return type === `${groupOf(apiVersion)}/${kind}` && name === metadata.name && isSameNamespace;
}

/**
 * Whether Helm, Argo CD or Flux deployed this object itself. Controllers copy tracking labels onto the objects that
 * they create, not always with an owner reference (Endpoints, a StatefulSet's claims), so the tool must also be among
 * the field managers.
 */
export function wasDeployedByTool(object: KubeObject): boolean {
  const { metadata } = object;
  const { labels = {}, annotations = {} } = metadata;
  if (metadata.ownerReferences?.length) return false;
  const wrote = (tool: RegExp): boolean => managedFieldsOf(metadata, tool).length > 0;
  const id = annotations[ARGO_ID];
  const isArgo =
    id === undefined
      ? argoWroteLabel(metadata, INSTANCE) || argoWroteLabel(metadata, ARGO_INSTANCE)
      : argoIdMatches(object, id);
  const isHelm = annotations[HELM_RELEASE] !== undefined && wrote(MANAGERS.helm);
  return isArgo || isHelm || (FLUX_NAMES.some((key) => key in labels) && wrote(MANAGERS.flux));
}

/** Whether the object is part of another tool's installation, and not one that Helm kept when it uninstalled that. */
export function isOfRelease(object: KubeObject): boolean {
  const { metadata } = object;
  if (otherToolsPolicy(metadata).prune === 'None' && metadata.annotations?.['helm.sh/resource-policy']) return false;
  return metadata.annotations?.[HELM_RELEASE] !== undefined || wasDeployedByTool(object);
}
