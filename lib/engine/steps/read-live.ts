import type { Entry } from '../../inventory/inventory.ts';
import { digestAt, disputedPointers } from '../../inventory/shared-fields.ts';
import { staleGroupError } from '../../kube/discovery.ts';
import { hasCode } from '../../kube/errors.ts';
import { type KubeObject, keyOf, type Metadata, type ObjectRef, refOf } from '../../kube/objects.ts';
import { type ObjectRequest, type Observed, observe, observeOne, type Present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { ConflictError } from '../plan/errors.ts';
import { endsSparing } from '../plan/hand-edits.ts';
import { mayKeepSecretFields } from '../plan/held-secrets.ts';
import { endsOldDefaults } from './old-defaults.ts';

/** An object that is still at its entry's resourceVersion is as the entry says, so its metadata is usually enough. */
function needsWhole(pass: Pass, manifest: Rendered | undefined, entry: Entry | undefined, metadata: Metadata): boolean {
  if (!manifest) return entry?.state !== 'left';
  const settled = manifest.policy.update === 'CreateOnly' ? 'present' : 'applied';
  if (entry?.state !== settled || entry.version !== metadata.resourceVersion) return true;
  if (settled === 'present') return false;
  if (endsSparing({ manifest, entry, requestId: pass.requestId }) || endsOldDefaults(entry, pass.requestId))
    return true;
  if (entry.digest === manifest.digest) return false;
  // The manifest has changed. Its update needs the live values of fields that others may set, and a diff needs them all.
  const disputed = disputedPointers(manifest.object, { metadata });
  const isDisputed = disputed.some((pointer) => entry.shared?.[pointer] !== digestAt(manifest.object, pointer));
  return (
    pass.dryRun ||
    isDisputed ||
    entry.added !== undefined ||
    mayKeepSecretFields(metadata) ||
    manifest.policy.ignoreFields.length > 0
  );
}

interface ReadLiveOptions {
  readonly dependencies?: readonly ObjectRequest[];
  /** Read whole objects even where the inventory says that nothing has changed. */
  readonly allWhole: boolean;
}

/** Reads into `pass.live` the objects of the manifests, the inventory and the dependencies that are not in it yet. */
export async function readLive(
  pass: Pass,
  manifests: readonly Rendered[],
  { dependencies = [], allWhole }: ReadLiveOptions,
): Promise<void> {
  const { mapper } = pass.kinds;
  const wanted = new Map(manifests.map((manifest) => [manifest.key, manifest]));
  const requests = new Map(dependencies.map((request) => [request.key, request]));
  const request = (key: string, ref: ObjectRef): void => {
    const mapping = mapper.findAnyVersion(ref);
    if (mapping) requests.set(key, { key, at: locationOf(ref, mapping) });
    else if (mapper.isStale(ref.apiVersion))
      pass.live.set(key, { state: 'unreadable', cause: staleGroupError(ref.apiVersion) });
  };
  for (const [key, entry] of pass.inventory.entries) if (!wanted.has(key)) request(key, entry);
  for (const { key, ref, isNameless } of manifests) if (!isNameless) request(key, ref);
  const isWhole = (key: string, metadata: Metadata): boolean =>
    allWhole ||
    pass.dependedOn.has(key) ||
    needsWhole(pass, wanted.get(key), pass.inventory.entries.get(key), metadata);
  const unread = [...requests.values()].filter(({ key }) => !pass.live.has(key));
  for (const [key, live] of await observe(pass.tenantClient, unread, isWhole)) {
    pass.live.set(key, live);
    // The cached discovery lists a version that the server no longer serves.
    if (live.state === 'unreadable' && hasCode(live.cause, 404)) pass.discovery.invalidate();
  }
}

/** Reads one object again, into `pass.live`. */
export async function refreshLive(pass: Pass, key: string, at: Location): Promise<Observed> {
  const live = await observeOne(pass.tenantClient, at);
  pass.live.set(key, live);
  return live;
}

/** The whole object, at the resourceVersion that was observed. Throws ConflictError if it has changed since. */
export async function readObserved(pass: Pass, at: Location, live: Present): Promise<KubeObject> {
  const object = live.object ?? (await pass.tenantClient.get(at));
  if (object && !live.object) pass.live.remember(keyOf(refOf(object)), object);
  if (!object || object.metadata.resourceVersion !== live.metadata.resourceVersion) throw new ConflictError();
  return object;
}
