// The parts of an apply's body that depend on what the target has. A body without them costs no request.
import { isRecord } from '../../base/json.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import { staleGroupError } from '../../kube/discovery.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { groupOf, type KubeObject, keyOf } from '../../kube/objects.ts';
import { isPathSegment, type Location, pathOf } from '../../kube/paths.ts';
import { crdNameOf, locationOf } from '../../render/kinds.ts';
import type { Pass } from '../pass/pass.ts';
import { hasNullField, schemaOf, withStorableNulls } from '../plan/nulls.ts';

const CRDS = { apiVersion: 'apiextensions.k8s.io/v1', plural: 'customresourcedefinitions' };

const answers = new WeakMap<Pass, Map<string, Promise<unknown>>>();

/** Many objects share a kind or an owner, so a pass asks each question once. */
function onceInPass<T>(pass: Pass, question: string, ask: () => Promise<T>): Promise<T> {
  return answers.getOrInsertComputed(pass, () => new Map()).getOrInsertComputed(question, ask) as Promise<T>;
}

/** Whether the garbage collector would not find this owner, or would find it on its way out. */
async function isDangling(pass: Pass, reference: unknown, namespace: string | undefined): Promise<boolean> {
  const { apiVersion, kind, name, uid } = isRecord(reference) ? reference : {};
  // The API server refuses an incomplete reference, and says what is missing.
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || typeof name !== 'string' || !uid) return false;
  const type = { apiVersion, kind };
  const mapper = await onceInPass(pass, `kind ${apiVersion} ${kind}`, () => pass.discovery.mapperFor([type]));
  const mapping = mapper.findAnyVersion(type);
  if (!mapping && mapper.isStale(apiVersion)) throw staleGroupError(apiVersion);
  if (!mapping || !isPathSegment(name) || (mapping.namespaced && !namespace)) return true;
  const at = locationOf({ ...type, name, namespace: mapping.namespaced ? namespace : undefined }, mapping);
  // A tenant need not be able to read the owner, and learns no more than the garbage collector would show it.
  const owner = await onceInPass(pass, pathOf(at), () => pass.adminClient.get(at, { metadataOnly: true }));
  return owner?.metadata.uid !== uid || owner.metadata.deletionTimestamp !== undefined;
}

/** Rule 7: leaves out the `ownerReferences` that name no object on the target, for which the object would be collected. */
export async function withoutDanglingOwners(pass: Pass, object: KubeObject): Promise<KubeObject> {
  const { ownerReferences, namespace } = object.metadata;
  if (!Array.isArray(ownerReferences)) return object;
  const dangling = await Promise.all(ownerReferences.map((reference) => isDangling(pass, reference, namespace)));
  const kept = ownerReferences.filter((_, index) => !dangling[index]);
  return { ...object, metadata: { ...object.metadata, ownerReferences: kept.length > 0 ? kept : undefined } };
}

/** Undefined for a kind of an aggregated API, and without the right to read CRDs. */
async function readCrd(pass: Pass, at: Location): Promise<KubeObject | undefined> {
  const predicted = pass.changes.get(
    keyOf({ apiVersion: CRDS.apiVersion, kind: 'CustomResourceDefinition', name: crdNameOf(at) }),
  )?.after;
  if (predicted) return predicted;
  const crd = { ...CRDS, name: crdNameOf(at) };
  return onceInPass(pass, `CRD ${crd.name}`, () => pass.adminClient.get(crd).catch(ignoreCodes(403)));
}

/** The body as this target can take it: with no dangling owner, and only the nulls that its CRD can store. */
export async function resolveBody(pass: Pass, at: Location, body: KubeObject): Promise<KubeObject> {
  const owned = await withoutDanglingOwners(pass, body);
  if (isBuiltInGroup(groupOf(body.apiVersion)) || !hasNullField(owned)) return owned;
  return withStorableNulls(owned, schemaOf(await readCrd(pass, at), body.apiVersion));
}
