// Inputs for the engine's pure functions.
import { marksFor } from '../../lib/inventory/marks.ts';
import { ApiError } from '../../lib/kube/errors.ts';
import { keyOf, refOf } from '../../lib/kube/objects.ts';
import { present } from '../../lib/kube/observe.ts';
import { policyOf } from '../../lib/manifests/policy.ts';
import type { Any } from './cluster.ts';
import { configMap } from './objects.ts';

export const OWNER = { namespace: 'kubeferry', bundle: 'web', cluster: 'a' };
const OBJECT = configMap('ns', 'c');

/** A manifest as `render` gives it, for a cluster that serves its kind. */
export function rendered(object: Any = OBJECT, { policy, ...rest }: Any = {}): Any {
  const ref = refOf(object);
  const mapping = { apiVersion: ref.apiVersion, kind: ref.kind, plural: `${ref.kind.toLowerCase()}s` };
  return { key: keyOf(ref), ref, object, digest: 'new', mapping, policy: { ...policyOf(object), ...policy }, ...rest };
}

export function entry(fields: Any = {}): Any {
  return { ...refOf(OBJECT), plural: 'configmaps', state: 'applied', rank: 1, prune: 'IfCreated', uid: 'u', ...fields };
}

/** A live object. With `mark: null` it has no owner mark. */
export function live({ mark = {}, annotations, ...metadata }: Any = {}): Any {
  const marks = mark && marksFor({ ...OWNER, created: true, ...mark }).annotations;
  return present({
    ...OBJECT,
    metadata: { ...OBJECT.metadata, uid: 'u', annotations: { ...marks, ...annotations }, ...metadata },
  });
}

export function unreadable(code: number, details: Any = { name: 'c' }): Any {
  return { state: 'unreadable', cause: new ApiError(code, JSON.stringify({ kind: 'Status', message: 'no', details })) };
}
