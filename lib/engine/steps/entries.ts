import { LABEL } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { changedSharedFields, specVersion, unhealthyStatus } from '../../inventory/drift.ts';
import type { Entry, EntryState } from '../../inventory/inventory.ts';
import { isOwnedBy, parseOwner } from '../../inventory/marks.ts';
import { contestedPointers, digestAt } from '../../inventory/shared-fields.ts';
import type { RESTMapping } from '../../kube/discovery.ts';
import { fingerprintOf } from '../../kube/managed-fields.ts';
import { groupKind } from '../../kube/objects.ts';
import type { Observed, Present } from '../../kube/observe.ts';
import type { Pass } from '../pass/pass.ts';
import { skipsUpdate } from '../plan/decide.ts';
import type { OrderedManifest } from '../plan/order.ts';
import type { Written } from './write.ts';

/** A manifest that has a place on the cluster. */
export interface MappedManifest extends OrderedManifest {
  readonly served: RESTMapping;
}

/** Carries over what the entry knew of the object's last good apply. */
export function entryIn(
  state: EntryState,
  { manifest, served, rank }: MappedManifest,
  before: Entry | undefined,
): Entry {
  const { ref, policy, copyFor } = manifest;
  const { apiVersion, plural } = served;
  const hasStatus = served.hasStatus || undefined;
  return {
    ...before,
    ...ref,
    apiVersion,
    plural,
    state,
    rank,
    prune: policy.prune,
    copyFor,
    hasStatus,
    kept: undefined,
    stamp: undefined,
  };
}

export function writtenEntry(
  pass: Pass,
  located: MappedManifest,
  before: Entry | undefined,
  { object, created, left }: Written,
): Entry {
  const { manifest, served } = located;
  const contested = contestedPointers(manifest.object);
  const shared = [
    ...[...contested, ...left].map(
      (pointer) => [pointer, digestAt(left.includes(pointer) ? manifest.object : object, pointer)] as const,
    ),
    ...manifest.policy.ignoreFields.map((pointer) => [pointer, null] as const),
  ];
  const entry = {
    ...entryIn(manifest.policy.update === 'CreateOnly' ? 'present' : 'applied', located, before),
    uid: object.metadata.uid,
    created,
    digest: manifest.digest,
    fingerprint: fingerprintOf(
      object,
      shared.map(([pointer]) => pointer),
    ),
    shared: shared.length > 0 ? Object.fromEntries(shared) : undefined,
    health: unhealthyStatus(object, pass.healthChecks, served.hasStatus),
    expires:
      (created &&
        groupKind(object) === 'Job.batch' &&
        valueAt(object, '/spec/ttlSecondsAfterFinished') !== undefined) ||
      undefined,
  };
  // Without a version the next pass looks again, and so learns when the controller has let go.
  return { ...entry, version: left.length > 0 ? undefined : object.metadata.resourceVersion };
}

function standingEntry(pass: Pass, located: MappedManifest, before: Entry | undefined, live: Present): Entry {
  const state = skipsUpdate(located.manifest, live) ? 'present' : 'applied';
  const { object: whole, metadata } = live;
  const { rank, manifest } = located;
  const isSame =
    before?.state === state &&
    before.rank === rank &&
    before.prune === manifest.policy.prune &&
    before.copyFor === manifest.copyFor;
  if (isSame && !whole) return before;
  const entry = entryIn(state, located, before);
  if (!whole) return entry;
  const isMarked = isOwnedBy(pass.key, parseOwner(metadata)) && metadata.labels?.[LABEL.cluster] === pass.key.cluster;
  return {
    ...entry,
    uid: isMarked ? metadata.uid : undefined,
    version: state === 'applied' && changedSharedFields(entry, whole).length > 0 ? undefined : metadata.resourceVersion,
    health: unhealthyStatus(whole, pass.healthChecks, located.served.hasStatus),
  };
}

/** For a manifest that needed no write. */
export function unchangedEntry(pass: Pass, located: MappedManifest, before: Entry | undefined, live: Observed): Entry {
  if (live.state === 'present') return standingEntry(pass, located, before, live);
  if (located.manifest.policy.absent) return entryIn('absent', located, undefined);
  // A Job that has cleaned itself up. If it was seen to fail, it has still failed.
  return {
    ...entryIn('applied', located, before),
    version: undefined,
    health: before?.health?.state === 'Failed' ? before.health : undefined,
  };
}

/** What the watcher compares an object with while our manifest is not on it. */
export function sighting(pass: Pass, live: Observed, hasStatus: boolean): Pick<Entry, 'version' | 'stamp' | 'health'> {
  if (live.state !== 'present') return { version: undefined, stamp: undefined };
  const health = live.object && { health: unhealthyStatus(live.object, pass.healthChecks, hasStatus) };
  return { version: live.metadata.resourceVersion, stamp: specVersion(live.metadata), ...health };
}

export function heldEntry(pass: Pass, located: MappedManifest, before: Entry | undefined, live: Observed): Entry {
  const isSame = live.state === 'unreadable' || (live.state === 'present' && live.metadata.uid === before?.uid);
  const uid = isSame ? before?.uid : undefined;
  return { ...entryIn('held', located, before), uid, ...sighting(pass, live, located.served.hasStatus) };
}
