// `suspend` and `suspendedClusters` say what is suspended. `suspensions` says who did it, why, and until when.
import { LIMITS } from '../api/names.ts';
import type { Bundle, BundleSpec, Suspension, TargetCluster } from '../api/types.ts';
import { formatTime } from '../base/words.ts';

/** The spec of a Bundle or of a TargetCluster. */
export type Suspendable = Pick<BundleSpec, 'suspend' | 'suspendedClusters' | 'suspensions'>;
export type SuspensionPatch = { readonly [Field in keyof Suspendable]?: Suspendable[Field] | null };

export function isSuspended({ spec }: Bundle, cluster: TargetCluster): boolean {
  return Boolean(spec.suspend || cluster.spec.suspend || spec.suspendedClusters?.includes(cluster.metadata.name));
}

/** The last record about one of a Bundle's clusters, or without `cluster`, about the whole object. */
function lastRecord({ suspensions }: Suspendable, cluster?: string): Suspension | undefined {
  return suspensions?.findLast(({ clusters }) => (cluster === undefined ? !clusters : clusters?.includes(cluster)));
}

/** The record of a suspension that is in force. One that was set with kubectl has none. */
export function recordInForce(spec: Suspendable, cluster?: string): Suspension | undefined {
  const isSet = cluster === undefined ? spec.suspend : spec.suspendedClusters?.includes(cluster);
  const record = isSet ? lastRecord(spec, cluster) : undefined;
  return record?.action === 'Suspend' ? record : undefined;
}

export function recordsInForce(spec: Suspendable): Suspension[] {
  const scopes = [undefined, ...(spec.suspendedClusters ?? [])];
  return [...new Set(scopes.flatMap((cluster) => recordInForce(spec, cluster) ?? []))];
}

/** Carries out a suspension or its end, and records it. A full list loses its oldest record that is not in force. */
export function patchFor(spec: Suspendable, record: Suspension): SuspensionPatch {
  const { action, clusters } = record;
  const others = (spec.suspendedClusters ?? []).filter((cluster) => !clusters?.includes(cluster));
  const listed = action === 'Suspend' ? [...new Set([...others, ...(clusters ?? [])])].sort() : others;
  const suspensions = [...(spec.suspensions ?? []), record];
  if (suspensions.length > LIMITS.records) {
    const inForce = recordsInForce({ ...spec, suspendedClusters: listed, suspensions });
    const oldest = suspensions.findIndex((one) => one !== record && !inForce.includes(one));
    if (oldest < 0) throw new Error(`it is at its limit of ${LIMITS.records} separate suspensions: resume some first`);
    suspensions.splice(oldest, 1);
  }
  if (clusters) return { suspensions, suspendedClusters: listed.length > 0 ? listed : null };
  return { suspensions, suspend: action === 'Suspend' || null };
}

/** Ends one suspension whose time is up. Undefined if there is none. */
export function expiryPatch(spec: Suspendable, now: number): SuspensionPatch | undefined {
  const expired = recordsInForce(spec).find(({ until = '' }) => Date.parse(until) <= now);
  if (!expired) return undefined;
  const clusters = expired.clusters?.filter((cluster) => recordInForce(spec, cluster) === expired);
  return patchFor(spec, { action: 'Resume', at: new Date(now).toISOString(), clusters, reason: 'its time was up' });
}

/**
 * Records the end of a suspension that was lifted with kubectl or a Bundle file. Otherwise the next one that is set that
 * way would inherit its author, its reason and its `until`, and so might end at once. Undefined if there is none.
 */
export function liftedPatch(spec: Suspendable, now: number): SuspensionPatch | undefined {
  const isLifted = (cluster?: string): boolean =>
    lastRecord(spec, cluster)?.action === 'Suspend' && !recordInForce(spec, cluster);
  const named = new Set(spec.suspensions?.flatMap(({ clusters = [] }) => clusters));
  const clusters = isLifted() ? undefined : [...named].filter(isLifted).sort();
  if (clusters?.length === 0) return undefined;
  return { suspensions: patchFor(spec, { action: 'Resume', at: new Date(now).toISOString(), clusters }).suspensions };
}

/** The times at which the suspensions in force end. */
export function expiries(spec: Suspendable): number[] {
  return recordsInForce(spec).flatMap(({ until = '' }) => Date.parse(until) || []);
}

/** `suspended by ana until 2027-01-08 18:00 UTC: a hot fix`. */
export function describeSuspension({ by, until, reason }: Partial<Suspension> = {}): string {
  return `suspended${by ? ` by ${by}` : ''}${until ? ` until ${formatTime(until)} UTC` : ''}${reason ? `: ${reason}` : ''}`;
}

/** Why a Bundle writes nothing to a cluster. A tenant reads this, so a cluster's suspension is given without its author. */
export function suspensionMessage({ spec }: Bundle, name: string, cluster: TargetCluster | undefined): string {
  if (cluster?.spec.suspend)
    return `the cluster is ${describeSuspension({ ...recordInForce(cluster.spec), by: undefined })}`;
  return `it is ${describeSuspension(recordInForce(spec) ?? recordInForce(spec, name))}`;
}
