// An update can leave an object other than a create of the same manifest would: the API server keeps some dropped values
// and never works a default out again, and a webhook can put an old value back. This file finds where that may be so.
import { isRecord, toJson } from '../../base/json.ts';
import { valueAt } from '../../base/pointers.ts';
import {
  childrenOf,
  type FieldPath,
  fieldAt,
  isBlank,
  isHeldBy,
  isItem,
  leavesOf,
  nameOfPath,
  othersFields,
  setAt,
} from '../../kube/field-paths.ts';
import { ourFields, selectElement } from '../../kube/managed-fields.ts';
import { type FieldSet, groupKind, type KubeObject, type Metadata } from '../../kube/objects.ts';

/** Finds the defaults that no longer follow from the fields that the server once worked them out from. */
type StaleDefaults = (object: KubeObject, body: KubeObject) => FieldPath[];

const pathOf = (fields: string): FieldPath => fields.split('.').map((field) => `f:${field}`);

const TEMPLATE = pathOf('spec.template.spec');
const POD_SPECS: Readonly<Record<string, FieldPath>> = {
  'Deployment.apps': TEMPLATE,
  'StatefulSet.apps': TEMPLATE,
  'DaemonSet.apps': TEMPLATE,
  'ReplicaSet.apps': TEMPLATE,
  ReplicationController: TEMPLATE,
  'Job.batch': TEMPLATE,
  'CronJob.batch': pathOf('spec.jobTemplate.spec.template.spec'),
};
/** Two names of one field. The server fills each in from the other. */
const ACCOUNT_FIELDS = ['f:serviceAccountName', 'f:serviceAccount'];
const ROLLING_UPDATE = pathOf('spec.updateStrategy.rollingUpdate');
const CLUSTER_IP = pathOf('spec.clusterIP');
/** A Service keeps what was allocated to it, whoever chose the value. */
const ALLOCATED = new Set(['f:clusterIP', 'f:clusterIPs', 'f:nodePort', 'f:healthCheckNodePort']);
/** The server counts a DaemonSet's templates in this annotation, whatever a manifest says. */
const TEMPLATE_COUNTER = 'f:deprecated.daemonset.template.generation';
/** The server rewrites a quantity or a duration in its shortest form. */
const QUANTITY = /^[+-]?[\d.]+[\w.+-]{0,8}$/;

function hasStalePullPolicy(container: unknown): boolean {
  const [name = '', digest] = String(valueAt(container, '/image')).split('@');
  const tag = /:([^/:]*)$/.exec(name)?.[1] ?? (digest ? '' : 'latest');
  return (valueAt(container, '/imagePullPolicy') === 'Always') !== (tag === 'latest');
}

function stalePodDefaults(object: KubeObject, body: KubeObject): FieldPath[] {
  const spec = POD_SPECS[groupKind(object)];
  if (!spec) return [];
  const policies = ['f:initContainers', 'f:containers'].flatMap((list) =>
    ((fieldAt(object, [...spec, list]) ?? []) as { name: string }[])
      .filter(hasStalePullPolicy)
      .map(({ name }) => [...spec, list, `k:${JSON.stringify({ name })}`, 'f:imagePullPolicy']),
  );
  const account = ACCOUNT_FIELDS.map((field) => [...spec, field]);
  const isTaken = (path: FieldPath): boolean => !!fieldAt(body, path) || isHeldBy(othersFields(object.metadata), path);
  return account.some(isTaken) ? policies : [...policies, ...account];
}

const STALE_DEFAULTS: Readonly<Record<string, StaleDefaults>> = {
  'NetworkPolicy.networking.k8s.io': (policy) => {
    const hasEgressType = toJson(valueAt(policy, '/spec/policyTypes')).includes('Egress');
    return hasEgressType === isBlank(valueAt(policy, '/spec/egress')) ? [pathOf('spec.policyTypes')] : [];
  },
  'DaemonSet.apps': (set) => (valueAt(set, '/spec/updateStrategy/type') === 'OnDelete' ? [ROLLING_UPDATE] : []),
  'StatefulSet.apps': (_, body) => (valueAt(body, '/spec/updateStrategy/type') ? [ROLLING_UPDATE] : []),
};

/** The defaults of `object` that may be left from an earlier manifest. Without them, the server works them out again. */
export function staleDefaults(object: KubeObject, body: KubeObject): FieldPath[] {
  const paths = [...stalePodDefaults(object, body), ...(STALE_DEFAULTS[groupKind(object)]?.(object, body) ?? [])];
  return paths.filter((path) => isLeftOver(object, body, path));
}

function isLeftOver(object: KubeObject, body: KubeObject, path: FieldPath): boolean {
  return !isBlank(fieldAt(object, path)) && !fieldAt(body, path) && !isHeldBy(othersFields(object.metadata), path);
}

/**
 * The fields to claim before the apply, because the server would restore a pod's service account from whichever of its
 * two names stays. Mending that afterwards would change the pod template a second time.
 */
export function accountAliases({ metadata }: KubeObject, body: KubeObject): FieldPath[] {
  const spec = POD_SPECS[groupKind(body)];
  if (!spec || fieldAt(body, [...spec, 'f:serviceAccountName'])) return [];
  const paths = ACCOUNT_FIELDS.map((field) => [...spec, field]);
  const isOurs = (path: FieldPath): boolean => setAt(ourFields(metadata), path) !== undefined;
  return paths.some(isOurs) ? paths.filter((path) => fieldAt(body, path) === undefined) : [];
}

/** The outermost fields and list items that an apply of `body` removes, by the managedFields that it meets. */
export function droppedFields(metadata: Metadata, body: KubeObject): FieldPath[] {
  const others = othersFields(metadata);
  const search = (set: FieldSet, wanted: unknown, above: FieldPath): FieldPath[] =>
    childrenOf(set).flatMap(([element, inner]) => {
      const [path, value] = [[...above, element], selectElement(wanted, element)];
      if (value !== undefined) return search(inner, value, path);
      if (!isHeldBy(others, path)) return [path];
      return isItem(element) ? [] : search(inner, undefined, path);
    });
  return search(ourFields(metadata), body, []);
}

/** The names of the fields outside metadata that an apply of `body` has taken from `before`, and that no default restored. */
export function removedFields(before: KubeObject, body: KubeObject, after: KubeObject): string[] {
  const hasGone = (path: FieldPath): boolean => !isBlank(fieldAt(before, path)) && fieldAt(after, path) === undefined;
  return droppedFields(before.metadata, body)
    .filter((path) => !path.includes('f:metadata') && hasGone(path))
    .map(nameOfPath);
}

/** The maps that `body` sets to `{}` and that `object` lacks: an apply that drops a map's last field drops the map too. */
export function emptiedFields(object: KubeObject, body: KubeObject, before: Metadata): FieldPath[] {
  return droppedFields(before, body)
    .map((path) => path.slice(0, -1))
    .filter((path) => toJson(fieldAt(body, path)) === '{}' && fieldAt(object, path) === undefined);
}

/** The fields that the apply dropped, by the managedFields `before` it, or that `earlier` ones did, and that `object` has. */
export function retainedFields(
  object: KubeObject,
  body: KubeObject,
  before: Metadata,
  earlier: readonly FieldPath[],
): FieldPath[] {
  const dropped = droppedFields(before, body).flatMap((path) => leavesOf(setAt(ourFields(before), path), path));
  const isAllocated = (path: FieldPath): boolean => groupKind(object) === 'Service' && ALLOCATED.has(path.at(-1) ?? '');
  return [...dropped, ...earlier].filter(
    (path) =>
      path[0] !== 'f:status' &&
      !path.includes(TEMPLATE_COUNTER) &&
      !isAllocated(path) &&
      isLeftOver(object, body, path),
  );
}

/** Whether `fixedAtCreation` may find a field that our last apply named. */
export function dropsClusterIp(metadata: Metadata, manifest: KubeObject): boolean {
  const spec = groupKind(manifest) === 'Service' ? (ourFields(metadata)['f:spec'] ?? {}) : {};
  return ('f:clusterIP' in spec || 'f:clusterIPs' in spec) && !fieldAt(manifest, CLUSTER_IP);
}

/** The fields of `object` that no update can make as a create would: a Service that was made headless stays so. */
export function fixedAtCreation(object: KubeObject, body: KubeObject): FieldPath[] {
  const isHeadless = groupKind(object) === 'Service' && fieldAt(object, CLUSTER_IP) === 'None';
  const wantsHeadless = valueAt(body, '/spec/clusterIPs/0') === 'None';
  return isHeadless && !wantsHeadless && isLeftOver(object, body, CLUSTER_IP) ? [CLUSTER_IP] : [];
}

/** Whether `stored` is `wanted`, but for the defaults that the server adds and the blanks that it leaves out. */
function satisfies(stored: unknown, wanted: unknown, isSame: (a: unknown, b: unknown) => boolean): boolean {
  if (wanted === undefined || wanted === null || (isBlank(wanted) && isBlank(stored))) return true;
  if (Array.isArray(wanted) && Array.isArray(stored))
    return wanted.length === stored.length && wanted.every((item, index) => satisfies(stored[index], item, isSame));
  if (!isRecord(wanted)) return isSame(stored, wanted);
  return Object.entries(wanted).every(([field, value]) =>
    satisfies(selectElement(stored, `f:${field}`), value, isSame),
  );
}

/** Whether the server may have stored `wanted` as `stored` with no webhook's doing. */
export function isStoredAs(stored: unknown, wanted: unknown): boolean {
  return satisfies(stored, wanted, (a, b) => a === b || (QUANTITY.test(String(a)) && QUANTITY.test(String(b))));
}

/** The fields that `body` names and that have another value in `object`, which is the answer to its apply. */
export function overriddenFields(object: KubeObject, { status, ...body }: KubeObject): FieldPath[] {
  const search = (stored: unknown, wanted: unknown, set: FieldSet | undefined, path: FieldPath): FieldPath[] => {
    const items = Array.isArray(wanted) ? childrenOf(set).map(([element]) => element) : [];
    const elements = isRecord(wanted) ? Object.keys(wanted).map((field) => `f:${field}`) : items;
    if (elements.length === 0 || stored === undefined)
      return satisfies(stored, wanted, (a, b) => String(a) === String(b)) ? [] : [path];
    return elements.flatMap((element) =>
      search(selectElement(stored, element), selectElement(wanted, element), set?.[element], [...path, element]),
    );
  };
  return search(object, body, ourFields(object.metadata), []).filter((path) => !path.includes(TEMPLATE_COUNTER));
}

/** The names of the fields that admission changed when it created `object` from `body`. */
export function rewrittenFields(object: KubeObject, body: KubeObject): string[] | undefined {
  const paths = overriddenFields(object, body).filter(
    (path) => !isStoredAs(fieldAt(object, path), fieldAt(body, path)),
  );
  return paths.length > 0 ? paths.map(nameOfPath) : undefined;
}
