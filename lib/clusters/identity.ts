// A cluster is known by the uid of its kube-system, with its state namespace. This file decides, and does no I/O.
import type { ConditionState } from '../api/conditions.ts';
import { CLONE_ANNOTATION, IDENTITY_ANNOTATION } from '../api/names.ts';
import type { HasMetadata } from '../kube/objects.ts';

export interface Identity {
  readonly uid: string;
  readonly stateNamespace: string;
}

export interface RecordedIdentity extends Identity {
  /** When it was recorded. If two names have recorded one identity, the earlier one keeps it. */
  readonly since: string;
}

/** The Reachable condition of a cluster that answers. While it is False, the cluster gets nothing. */
export type IdentityVerdict = ConditionState<'Reachable' | 'IdentityUnknown' | 'ClusterReplaced' | 'DuplicateCluster'>;

export const VERIFIED: IdentityVerdict = { status: 'True', reason: 'Reachable', message: 'its API server answers' };

/** The value of IDENTITY_ANNOTATION. It holds the name, so that a copy of a TargetCluster's YAML has no identity. */
export function formatIdentity(name: string, { uid, stateNamespace }: Identity, now: number): string {
  return `${name} ${uid} ${stateNamespace} ${new Date(now).toISOString()}`;
}

export function recordedIdentity(cluster: HasMetadata | undefined): RecordedIdentity | undefined {
  const [name, uid, stateNamespace, since = ''] =
    cluster?.metadata.annotations?.[IDENTITY_ANNOTATION]?.split(' ') ?? [];
  return name === cluster?.metadata.name && uid && stateNamespace ? { uid, stateNamespace, since } : undefined;
}

export function isSameIdentity(a: Identity | undefined, b: Identity | undefined): boolean {
  return a !== undefined && a.uid === b?.uid && a.stateNamespace === b.stateNamespace;
}

/** `join --clone` has admitted it as a copy of another cluster, with that cluster's uid. */
export function isClone(cluster: HasMetadata | undefined): boolean {
  return cluster?.metadata.annotations?.[CLONE_ANNOTATION] === 'true';
}

/** Says how `found` differs from what the name stood for. */
export function describeChange(recorded: Identity, found: Identity): string {
  return recorded.uid === found.uid
    ? `its state namespace is ${found.stateNamespace}, and was ${recorded.stateNamespace}`
    : `its kube-system has the uid ${found.uid}, and had ${recorded.uid}`;
}

/** The other name that had recorded `identity` before `cluster` did. */
export function findFirstName(
  cluster: HasMetadata,
  identity: Identity,
  fleet: readonly HasMetadata[],
): string | undefined {
  if (isClone(cluster)) return undefined;
  const orderOf = (one: HasMetadata): string => `${recordedIdentity(one)?.since} ${one.metadata.name}`;
  const holds = (one: HasMetadata): boolean => isSameIdentity(recordedIdentity(one), identity);
  const [first] = fleet
    .filter((other) => other.metadata.name !== cluster.metadata.name && holds(other) && !isClone(other))
    .sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));
  return first && (!holds(cluster) || orderOf(first) < orderOf(cluster)) ? first.metadata.name : undefined;
}

export function identityUnknown(name: string, cause: string): IdentityVerdict {
  const message = `kubeferry would not notice if ${name} came to point at another cluster: ${cause}`;
  return { status: 'True', reason: 'IdentityUnknown', message };
}

/** Whether a TargetCluster may be delivered to. `found` is undefined if the uid cannot be read. */
export function judgeIdentity(
  cluster: HasMetadata,
  found: Identity | undefined,
  fleet: readonly HasMetadata[],
): IdentityVerdict {
  const { name } = cluster.metadata;
  if (!found) return identityUnknown(name, 'it needs the right to get the Namespace kube-system there');
  const recorded = recordedIdentity(cluster);
  if (recorded && !isSameIdentity(recorded, found)) {
    const remedy = `point it back, or accept the change with kubeferry join ${name} --replace`;
    const message = `it points at another cluster now (${describeChange(recorded, found)}): ${remedy}`;
    return { status: 'False', reason: 'ClusterReplaced', message };
  }
  const first = findFirstName(cluster, found, fleet);
  if (first === undefined) return VERIFIED;
  const remedy = `run kubeferry leave ${name}, or if it is a copy at another address, kubeferry join ${name} --clone`;
  return { status: 'False', reason: 'DuplicateCluster', message: `it is already joined as ${first}: ${remedy}` };
}
