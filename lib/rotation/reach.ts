// How far new values of secret inputs reach into a revision's objects.

import type { TargetCluster } from '../api/types.ts';
import { isRecord, toJson } from '../base/json.ts';
import { valueAt, withValueAt } from '../base/pointers.ts';
import { RESTMapper } from '../kube/discovery.ts';
import { groupKind, type KubeObject, nameOf, refOf, shownRef } from '../kube/objects.ts';
import { redact } from '../redact/redact.ts';
import { holdsFor } from '../render/override.ts';
import { type Rendered, render } from '../render/render.ts';
import { hasTemplate, readsVariable } from '../render/template.ts';
import { type Snapshot, secretInputValues } from '../revisions/snapshot.ts';

const DATA_FIELDS: Readonly<Record<string, readonly string[] | undefined>> = {
  Secret: ['/data', '/stringData'],
  ConfigMap: ['/data', '/binaryData'],
};

/** Where the built-in workloads, a CronJob, a PodTemplate and most custom workloads keep their pod template. */
const POD_TEMPLATES = ['/spec/template', '/spec/jobTemplate/spec/template', '/template'];

/** Why new values cannot be delivered as a rotation. `message` holds no secret value. */
export interface Refusal {
  /** `Render`: a template fails with them. `Revision`: they change more than a rotation may. */
  readonly cause: 'Render' | 'Revision';
  readonly message: string;
}

/** The object without the fields that a rotation may change. */
function withoutRotatable(object: KubeObject): KubeObject {
  const annotations = POD_TEMPLATES.filter(
    (pointer) =>
      Array.isArray(valueAt(object, `${pointer}/spec/containers`)) && isRecord(valueAt(object, `${pointer}/metadata`)),
  ).map((pointer) => `${pointer}/metadata/annotations`);
  const pointers = DATA_FIELDS[groupKind(object)] ?? annotations;
  return pointers.reduce((rest, pointer) => withValueAt(rest, pointer, undefined), object);
}

/** Only the manifests that a template can change, so that a large Bundle is not rendered whole for each cluster. */
function templatedPart(snapshot: Snapshot): Snapshot {
  const patched = snapshot.settings.overrides?.filter((override) => hasTemplate(toJson(override))) ?? [];
  const manifests = snapshot.manifests.filter(
    ({ json, object: { kind, metadata } }) =>
      hasTemplate(json) ||
      patched.some(({ target }) => (target.kind ?? kind) === kind && (target.name ?? metadata.name) === metadata.name),
  );
  return { ...snapshot, manifests };
}

/** One cluster for each way in which the snapshot can render. With no cluster, one that has no labels. */
function distinctClusters({ settings, manifests }: Snapshot, clusters: readonly TargetCluster[]): TargetCluster[] {
  if (clusters.length === 0) return [{ apiVersion: '', kind: 'TargetCluster', metadata: { name: 'any' }, spec: {} }];
  const { overrides = [] } = settings;
  if ([...manifests.map(({ object }) => object), overrides].some((value) => readsVariable(value, 'cluster')))
    return [...clusters];
  const overridesOf = (cluster: TargetCluster): string =>
    overrides.map((override) => holdsFor(override, cluster)).join();
  return [...new Map(clusters.map((cluster) => [overridesOf(cluster), cluster])).values()];
}

function compare(
  before: Rendered | undefined,
  after: Rendered,
  changed: readonly string[],
): Refusal['cause'] | undefined {
  const [was, is] = [before && withoutRotatable(before.object), withoutRotatable(after.object)];
  if (after.error && !before?.error) return 'Render';
  // A field that fails with either value keeps its template. It may still render for some namespace of the cluster.
  return toJson(was) !== toJson(is) || (after.error && readsVariable(is, 'inputs', changed)) ? 'Revision' : undefined;
}

function describe(
  cause: Refusal['cause'],
  { ref, object, error, derived = [] }: Rendered,
  values: readonly string[],
): string {
  const name = nameOf(shownRef({ ...ref, namespace: refOf(object).namespace }));
  return redact(cause === 'Render' ? `${name}: ${error?.message}` : `it would change ${name}`, [...values, ...derived]);
}

/**
 * Renders one revision with its last values and with new ones. Undefined if, on every cluster, the new values change
 * only the data of Secrets and ConfigMaps and the annotations of pod templates. It reads nothing from the clusters.
 */
export function refusalOf(last: Snapshot, next: Snapshot, clusters: readonly TargetCluster[]): Refusal | undefined {
  return refusalOfRenderings(templatedPart(last), templatedPart(next), clusters);
}

/** Like `refusalOf`, over all the manifests, since a chart can put a value anywhere. */
export function refusalOfRenderings(
  from: Snapshot,
  to: Snapshot,
  clusters: readonly TargetCluster[],
): Refusal | undefined {
  const changed = (to.settings.secretInputs ?? []).filter(
    (name) => toJson(from.settings.inputs?.[name]) !== toJson(to.settings.inputs?.[name]),
  );
  const values = [from, to].flatMap(({ settings }) => secretInputValues(settings));
  const mapper = new RESTMapper([]);
  const refusals = distinctClusters(from, clusters).flatMap((cluster): Refusal[] => {
    const [before = [], after = []] = [from, to].map((snapshot) => render(snapshot, { cluster, mapper }).manifests);
    const byKey = new Map(before.map((manifest) => [manifest.key, manifest]));
    const found = after.flatMap((manifest): Refusal | [] => {
      const cause = compare(byKey.get(manifest.key), manifest, changed);
      return cause ? { cause, message: describe(cause, manifest, values) } : [];
    });
    return after.length < before.length ? [...found, { cause: 'Revision', message: 'it would drop an object' }] : found;
  });
  return refusals.find(({ cause }) => cause === 'Render') ?? refusals[0];
}
