// Tells apart the other writers of a live object: a person with kubectl, a deployment tool and a controller.
import { OWNER_ANNOTATION } from '../api/names.ts';
import { valueAt } from '../base/pointers.ts';
import { FIELD_MANAGER, fieldValues, unionFields } from '../kube/managed-fields.ts';
import type { FieldSet, KubeObject, ManagedFields } from '../kube/objects.ts';
import { isKnownTool } from './other-tools.ts';

/** Annotations that ask a controller to fill in an object's CA bundles or data. */
const INVITATIONS = [
  /^cert-manager\.io\/(inject-|allow-direct-injection$)/,
  /\/inject-cabundle$/,
  /^kubernetes\.io\/service-account\.name$/,
  /^replicator\.v1\.mittwald\.de\/replicate-from$/,
  /^secret-generator\.v1\.mittwald\.de\//,
  /^reflector\.v1\.k8s\.emberstack\.com\/reflects$/,
];

/** Controllers set these in any object, so owning them says nothing about who deployed it. */
const SET_BY_CONTROLLERS = /^\.status\b|\.(replicas|suspend|paused|caBundle)$| \(order\)$/;
/** A plugin such as `kubectl-argo-rollouts` writes what its controller asks for, and is not among these. */
const KUBECTL =
  /^kubectl(-(annotate|apply|autoscale|client-side-apply|create|edit|expose|label|last-applied|patch|replace|rollout|run|scale|set|taint))?$/;
const DATA = /^\.(data|binaryData)\b/;

/** Whether the entry records a kubectl command, such as `edit`, `patch`, `scale` or `apply`. */
export function isKubectl({ manager }: ManagedFields): boolean {
  return KUBECTL.test(manager);
}

export function invitesController({ metadata }: KubeObject): boolean {
  return Object.keys(metadata.annotations ?? {}).some((name) => INVITATIONS.some((pattern) => pattern.test(name)));
}

export function ownsCaBundle({ fieldsV1 = {} }: ManagedFields): boolean {
  return JSON.stringify(fieldsV1).includes('"f:caBundle"');
}

/** Some injectors apply the whole object. On one that kubeferry created, they cannot be the tool that deployed it. */
function injects(entry: ManagedFields, { metadata }: KubeObject): boolean {
  return (metadata.annotations?.[OWNER_ANNOTATION] ?? '').split(' ').includes('created') && ownsCaBundle(entry);
}

/** Whether the manager reports the object's status, or made the object for an owner that it controls. */
function reconciles({ manager, fieldsV1 }: ManagedFields, { metadata }: KubeObject): boolean {
  const references = fieldsV1?.['f:metadata']?.['f:ownerReferences'] ?? {};
  const isItsOwner = (owner: unknown): boolean =>
    valueAt(owner, '/controller') === true && `k:${JSON.stringify({ uid: valueAt(owner, '/uid') })}` in references;
  return (
    (metadata.ownerReferences ?? []).some(isItsOwner) ||
    (metadata.managedFields ?? []).some((entry) => entry.manager === manager && entry.subresource === 'status')
  );
}

/**
 * Whether the entry records a tool that deployed a whole manifest. Such a tool owns at least half of the live fields that
 * `manifest` names, whereas a controller owns a few, or those that the object invites it to set. Without a manifest,
 * all the fields of the live object count.
 */
export function isDeploymentTool(entry: ManagedFields, live: KubeObject, manifest: KubeObject = live): boolean {
  if (entry.subresource || entry.manager === FIELD_MANAGER) return false;
  // A known tool is still one after it has lost most of its fields to us.
  if (isKnownTool(entry.manager)) return true;
  if (isKubectl(entry) || reconciles(entry, live) || injects(entry, live)) return false;
  const isInvited = invitesController(live) || invitesController(manifest);
  const count = (set: FieldSet): number =>
    [...fieldValues(manifest, set).keys()].filter(
      (path) => !SET_BY_CONTROLLERS.test(path) && !(isInvited && DATA.test(path)) && !path.includes('.kubeferry.dev/'),
    ).length;
  const owned = count(entry.fieldsV1 ?? {});
  if (owned === 0) return false;
  const sets = (live.metadata.managedFields ?? []).map(({ fieldsV1 }) => fieldsV1 ?? {});
  return 2 * owned >= count(sets.reduce(unionFields, {}));
}

/** Whether the entry records a writer that is neither kubeferry, kubectl nor a deployment tool. */
export function isController(entry: ManagedFields, live: KubeObject, manifest?: KubeObject): boolean {
  return !entry.manager.startsWith(FIELD_MANAGER) && !isKubectl(entry) && !isDeploymentTool(entry, live, manifest);
}
