// Builds the inventory entry for each way in which the work on a manifest can end.

import { LABEL } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { addedTo, namesOf } from '../../inventory/added-fields.ts';
import { blankFields } from '../../inventory/blank-fields.ts';
import { changedSharedFields, specVersion, unhealthyStatus } from '../../inventory/drift.ts';
import { ignoredPointers } from '../../inventory/ignored-fields.ts';
import { imageFields, NO_IMAGES } from '../../inventory/images.ts';
import type { Entry, EntryIn, EntryState } from '../../inventory/inventory.ts';
import { isOwnedBy, parseOwner } from '../../inventory/marks.ts';
import { contestedPointers, digestAt } from '../../inventory/shared-fields.ts';
import type { RESTMapping } from '../../kube/discovery.ts';
import { fingerprintOf } from '../../kube/managed-fields.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Observed, Present } from '../../kube/observe.ts';
import type { Pass } from '../pass/pass.ts';
import { isDataKind } from '../plan/data-kinds.ts';
import { skipsUpdate } from '../plan/decide.ts';
import { narrowSpared, removableAmong, sparedIn } from '../plan/hand-edits.ts';
import type { OrderedManifest } from '../plan/order.ts';
import type { Written } from './write.ts';

type Context = Pick<Pass, 'key' | 'healthChecks' | 'requestId'>;

/** A manifest with a valid name, whose kind the cluster serves or one of the Bundle's CRDs defines. */
export interface MappedManifest extends OrderedManifest {
  readonly mapping: RESTMapping;
}

/** The entry for a manifest, with what `before` knew of the object's last good apply. */
export function newEntry<State extends EntryState>(
  state: State,
  { manifest, mapping, rank }: MappedManifest,
  before?: Entry,
): EntryIn<State> {
  const { ref, policy, copyFor, manifestKey } = manifest;
  const { apiVersion, plural } = mapping;
  return {
    ...(!before?.hook && before),
    ...ref,
    apiVersion,
    plural,
    state,
    rank,
    prune: policy.prune,
    copyFor,
    manifestKey,
    hasStatus: mapping.hasStatus || undefined,
    kept: undefined,
    stamp: undefined,
  };
}

/** Whether the object is a Job that is deleted some time after it has finished. */
export function hasTtl(object: KubeObject): boolean {
  return groupKind(object) === 'Job.batch' && valueAt(object, '/spec/ttlSecondsAfterFinished') !== undefined;
}

/** The health and the images of a live object. An unhealthy object's entry remembers whether the object was ever healthy. */
function withHistory(
  live: KubeObject,
  health: Entry['health'],
  before: Entry | undefined,
): Pick<Entry, 'health' | 'wasHealthy' | 'images' | 'oldImages'> {
  const wasDelivered = before?.digest !== undefined || before?.state === 'present';
  return {
    ...imageFields(live, health, before),
    health,
    wasHealthy: (health && (before?.wasHealthy || (wasDelivered && !before.health))) || undefined,
  };
}

/** Controllers fill in the blanks of a ServiceAccount, and of a claim or another object that holds data. */
function blanksOf({ manifest }: MappedManifest, { shared = {} }: Entry, live: KubeObject): Entry['blanks'] {
  if (groupKind(live) === 'ServiceAccount' || isDataKind(live)) return undefined;
  const blanks = blankFields(live, manifest.object, Object.keys(shared));
  return blanks.length > 0 ? blanks : undefined;
}

/** Completes an entry with what its fingerprint does not say of the object. */
function withFieldsOf<E extends Entry>({ key }: Context, mapped: MappedManifest, entry: E, live: KubeObject): E {
  const isApplied = entry.state === 'applied';
  const added = isApplied ? addedTo(entry, live) : [];
  return {
    ...entry,
    added: namesOf(added),
    spared: narrowSpared(entry.spared, removableAmong(added, live)),
    blanks: isApplied ? (entry.blanks ?? blanksOf(mapped, entry, live)) : undefined,
    isUnlabelled: (entry.uid !== undefined && live.metadata.labels?.[LABEL.cluster] !== key.cluster) || undefined,
  };
}

/** After a create, update or adoption. */
export function writtenEntry(
  context: Context,
  mapped: MappedManifest,
  before: Entry | undefined,
  { object, created, leftToControllers, records, unreached = [] }: Written,
): EntryIn<'applied' | 'present'> {
  const { manifest, mapping } = mapped;
  const wantedAt = (pointer: string): string =>
    digestAt(leftToControllers.includes(pointer) ? manifest.object : object, pointer);
  const shared = Object.fromEntries([
    ...[...contestedPointers(manifest.object), ...leftToControllers].map((pointer) => [pointer, wantedAt(pointer)]),
    ...ignoredPointers(manifest.policy.ignoreFields, manifest.object, object.metadata).map((pointer) => [
      pointer,
      null,
    ]),
  ]);
  const entry = {
    ...newEntry(manifest.policy.update === 'CreateOnly' ? 'present' : 'applied', mapped, before),
    ...records,
    blanks: undefined,
    unreached: unreached.length > 0 ? unreached : undefined,
    uid: object.metadata.uid,
    created,
    digest: manifest.digest,
    fingerprint: fingerprintOf(object, Object.keys(shared)),
    shared: Object.keys(shared).length > 0 ? shared : undefined,
    ...withHistory(object, unhealthyStatus(object, context.healthChecks, mapping.hasStatus), before),
    expires: (created && hasTtl(object)) || undefined,
    // With no version, every pass reads the whole object, and so notices when the controller gives the field up.
    version: leftToControllers.length > 0 ? undefined : object.metadata.resourceVersion,
  };
  return withFieldsOf(context, mapped, entry, object);
}

/** For a manifest that needed no write. */
export function unchangedEntry(
  context: Context,
  mapped: MappedManifest,
  before: Entry | undefined,
  live: Observed,
): EntryIn<'applied' | 'present' | 'absent'> {
  if (live.state === 'present') return refreshedEntry(context, mapped, before, live);
  if (mapped.manifest.policy.absent) return newEntry('absent', mapped);
  // A Job that its TTL has deleted. If the Job was seen to fail, it has still failed.
  const health = before?.health?.state === 'Failed' ? before.health : undefined;
  return { ...newEntry('applied', mapped, before), ...NO_IMAGES, version: undefined, health };
}

function refreshedEntry(
  context: Context,
  mapped: MappedManifest,
  before: Entry | undefined,
  live: Present,
): EntryIn<'applied' | 'present'> {
  const { key, healthChecks, requestId } = context;
  const { rank, manifest, mapping } = mapped;
  const { object, metadata } = live;
  const state = skipsUpdate(manifest, live) ? 'present' : 'applied';
  const isSame =
    before?.state === state &&
    before.rank === rank &&
    before.prune === manifest.policy.prune &&
    before.manifestKey === manifest.manifestKey &&
    before.copyFor === manifest.copyFor;
  // Giving `before` itself back spares `isSameInventory` a comparison of the entry's content.
  if (isSame && !object) return before as EntryIn<typeof state>;
  const entry = newEntry(state, mapped, before);
  if (!object) return entry;
  const owner = parseOwner(metadata);
  const isOurs = owner ? isOwnedBy(key, owner) : state === 'applied' && before?.uid === metadata.uid;
  const hasControlledField = state === 'applied' && changedSharedFields(entry, object).length > 0;
  const refreshed = {
    ...entry,
    uid: isOurs ? metadata.uid : undefined,
    spared: sparedIn({ manifest, entry: before, requestId }, metadata),
    version: hasControlledField ? undefined : metadata.resourceVersion,
    ...withHistory(object, unhealthyStatus(object, healthChecks, mapping.hasStatus), before),
  };
  return withFieldsOf(context, mapped, refreshed, object);
}

/** For a manifest that is pending or has failed. */
export function notAppliedEntry(
  { healthChecks }: Pick<Context, 'healthChecks'>,
  mapped: MappedManifest,
  before: Entry | undefined,
  live: Observed,
): EntryIn<'held'> {
  const entry = newEntry('held', mapped, before);
  if (live.state !== 'present') {
    return { ...entry, ...(live.state === 'absent' && { ...NO_IMAGES, uid: undefined }), version: undefined };
  }
  const { metadata, object } = live;
  // The watcher compares the object with `stamp` and `health`, since no fingerprint describes it.
  return {
    ...entry,
    uid: metadata.uid === before?.uid ? before?.uid : undefined,
    version: metadata.resourceVersion,
    stamp: specVersion(metadata),
    ...(object && withHistory(object, unhealthyStatus(object, healthChecks, mapped.mapping.hasStatus), before)),
  };
}
