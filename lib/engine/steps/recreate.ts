import { setTimeout as sleep } from 'node:timers/promises';
import { valueAt } from '../../base/pointers.ts';
import { LATE_WRITE_MS } from '../../inventory/inventory.ts';
import { type ApiError, hasCode, isKubeError } from '../../kube/errors.ts';
import { groupKind, type KubeObject, keyOf, refOf } from '../../kube/objects.ts';
import { present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { waitForDeletion } from '../plan/decide.ts';
import { ApplyError, classifyError, failure, serverCause } from '../plan/errors.ts';
import { checkDeletable, deleteObject } from './deletion.ts';

const CREATE_TRIES = 4;

/** An update that static validation refused. */
export interface Refused {
  readonly manifest: Rendered;
  readonly at: Location;
  readonly body: KubeObject;
  readonly live: KubeObject;
  readonly error: ApiError;
}

/** For some refusals, a merge patch that lets the update through with no delete. */
const MENDS: readonly { readonly kind: string; readonly field: string; readonly strategy: string }[] = [
  { kind: 'Deployment.apps', field: 'spec.strategy.rollingUpdate', strategy: 'strategy' },
  { kind: 'StatefulSet.apps', field: 'spec.updateStrategy.rollingUpdate', strategy: 'updateStrategy' },
];

/** The server's default for the old strategy stands in the way of the new one, and no apply can remove a default. */
export function strategyPatch({ body, error }: Refused): Record<string, unknown> | undefined {
  const isOnly = (field: string): boolean => error.details.causes?.every((cause) => cause.field === field) ?? false;
  const mend = MENDS.find(({ kind, field }) => kind === groupKind(body) && isOnly(field));
  const type = mend && valueAt(body, `/spec/${mend.strategy}/type`);
  return mend && type ? { spec: { [mend.strategy]: { type, rollingUpdate: null } } } : undefined;
}

function hasFinished(job: KubeObject): boolean {
  const conditions = (valueAt(job, '/status/conditions') ?? []) as { type: string; status: string }[];
  return conditions.some(({ type, status }) => (type === 'Complete' || type === 'Failed') && status === 'True');
}

/** Rules 3, 4 and 7: all that must hold before the delete, but for the proof that the replacement would be accepted. */
async function whyKept(pass: Pass, { manifest, at, live }: Refused): Promise<string | undefined> {
  const { policy } = manifest;
  if (pass.ledger.entries.get(manifest.key)?.refused === manifest.digest)
    return 'it was put back when its replacement was refused after the delete: mend the cause, then run kubeferry sync';
  if (policy.recreate === 'Never')
    return 'to delete it and create it again, annotate it kubeferry.dev/recreate: IfImmutable';
  if (policy.recreate === 'IfFinished' && !hasFinished(live)) {
    return 'it is recreated once it has finished, or at once if annotated kubeferry.dev/recreate: IfImmutable';
  }
  const objection = await checkDeletable(pass, live, policy.allowDataLoss);
  if (objection) return `it is not recreated, as ${objection.message}`;
  try {
    await pass.tenantClient.delete(at, live.metadata, { dryRun: true });
    return undefined;
  } catch (error) {
    if (classifyError(error).state === 'Pending') throw error;
    return `it is not recreated, as the delete would be refused: ${classifyError(error).message}`;
  }
}

/** What the old object held, such as its ports, may take a moment to come free. */
async function createAgain(pass: Pass, at: Location, body: KubeObject): Promise<KubeObject> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await pass.tenantClient.apply(at, body, undefined);
    } catch (error) {
      if (attempt === CREATE_TRIES || !hasCode(error, 403, 422)) throw error;
      await sleep(100 * attempt);
    }
  }
}

/** The proof held and the create was still refused, so the cluster changed in between. The old object is better than none. */
async function restore(pass: Pass, at: Location, { status, ...old }: KubeObject): Promise<boolean> {
  const { name, namespace, labels, annotations, ownerReferences, managedFields } = old.metadata;
  const metadata = { name, namespace, labels, annotations, ownerReferences, managedFields };
  try {
    pass.live.set(keyOf(refOf(old)), present(await pass.tenantClient.create(at, { ...old, metadata })));
    return true;
  } catch (error) {
    if (isKubeError(error)) return false;
    throw error;
  }
}

/** Rule 6: the inventory has the intent first. What makes one object immutable often does the same to others of its kind. */
function intendReplacement({ ledger, replaceable, now }: Pass, { key, ref }: Rendered): Promise<void> {
  const likely = replaceable.values().filter((other) => groupKind(other.ref) === groupKind(ref));
  return ledger.intendReplacement(
    key,
    likely.map((other) => other.key),
    now() + LATE_WRITE_MS,
  );
}

/** Replaces an object whose change is immutable. The caller has proved that the replacement would be accepted. */
export async function recreate(pass: Pass, refused: Refused): Promise<KubeObject> {
  const { manifest, at, body, live, error } = refused;
  const kept = await whyKept(pass, refused);
  if (kept) throw failure('Immutable', `${serverCause(error)}; ${kept}`);
  await intendReplacement(pass, manifest);
  await deleteObject(pass, at, live, groupKind(live) === 'StatefulSet.apps' ? 'Orphan' : undefined);
  const change = { action: 'recreated', ref: manifest.ref, uid: live.metadata.uid, note: serverCause(error) } as const;
  pass.changes.set(manifest.key, change);
  if (pass.dryRun) return body;
  const remains = pass.live.get(manifest.key);
  if (remains?.state === 'present') throw new ApplyError(waitForDeletion(remains.metadata));
  try {
    const created = await createAgain(pass, at, body);
    pass.changes.set(manifest.key, { ...change, uid: created.metadata.uid });
    return created;
  } catch (refusal) {
    const hold = classifyError(refusal);
    if (hold.state !== 'Failed' || !(await restore(pass, at, live))) throw refusal;
    throw new ApplyError({ ...hold, message: `${hold.message}; the old object was put back`, wasPutBack: true });
  }
}
