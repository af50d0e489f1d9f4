import { setTimeout as sleep } from 'node:timers/promises';
import type { HubOptions } from '../../cli/input/hub.ts';
import { ADMIN_NAMESPACE, type BundleKey, LABEL } from '../api/names.ts';
import { bundleAt, DELIVERIES, hasCanonicalName, keyOfBundle, TARGET_CLUSTERS } from '../api/resources.ts';
import type { Bundle, BundleSpec, Delivery, TargetCluster } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoring } from '../kube/errors.ts';
import type { Metadata } from '../kube/objects.ts';

const CONFLICT_TRIES = 20;
const SEEN_WITHIN_MS = 5000;

export interface BundleOptions extends HubOptions {
  readonly name: string;
}

/** A merge patch, in which null removes a field. */
export interface BundlePatch {
  readonly metadata?: { readonly annotations: Readonly<Record<string, string | null>> };
  readonly spec?: { readonly [Field in keyof BundleSpec]?: BundleSpec[Field] | null };
}

export interface Edit {
  readonly before: Bundle | undefined;
  /** As it is after the write. Undefined if there was nothing to write. */
  readonly written?: Metadata;
}

export function keyFor({ namespace, name }: BundleOptions): BundleKey {
  return { namespace, bundle: name };
}

export class NoSuchBundle extends Error {
  override readonly name = 'NoSuchBundle';

  constructor({ namespace, bundle }: BundleKey) {
    super(`there is no Bundle ${bundle} in the namespace ${namespace}; kubeferry status lists them`);
  }
}

export async function readBundle(hub: KubeClient, key: BundleKey): Promise<Bundle> {
  const bundle = await hub.get<Bundle>(bundleAt(key));
  if (!bundle) throw new NoSuchBundle(key);
  return bundle;
}

/** For a command that goes by the status, which lags a push by a moment. Undefined if it does not catch up. */
export async function onceSeen(hub: KubeClient, bundle: Bundle): Promise<Bundle | undefined> {
  const deadline = Date.now() + SEEN_WITHIN_MS;
  let latest = bundle;
  while (latest.status?.observedGeneration !== latest.metadata.generation) {
    if (Date.now() > deadline) return undefined;
    await sleep(100);
    latest = await readBundle(hub, keyOfBundle(bundle));
  }
  return latest;
}

/** Undefined for a tenant, who may not list clusters. */
export function readFleet(hub: KubeClient): Promise<TargetCluster[] | undefined> {
  return hub.list<TargetCluster>(TARGET_CLUSTERS).catch(ignoring(403));
}

export async function readDeliveries(hub: KubeClient, { namespace, bundle }: BundleKey): Promise<Delivery[]> {
  const listed = await hub.list<Delivery>({ ...DELIVERIES, namespace }, { labelSelector: `${LABEL.bundle}=${bundle}` });
  return listed.filter(hasCanonicalName);
}

/** Runs a read and its guarded write again when someone else, such as a status update, wrote in between. */
export async function retryingConflicts<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt(tries > 1);
    } catch (error) {
      if (tries === CONFLICT_TRIES || !hasCode(error, 409)) throw error;
      await sleep(Math.random() * 10 * tries);
    }
  }
}

/** Patches a Bundle as it was read. `change` gives undefined when there is nothing to write. */
export function editBundle(
  hub: KubeClient,
  key: BundleKey,
  change: (bundle: Bundle) => BundlePatch | undefined,
): Promise<Edit & { readonly before: Bundle }> {
  return retryingConflicts(async () => {
    const before = await readBundle(hub, key);
    const patch = change(before);
    const answer =
      patch && (await hub.mergePatch(bundleAt(key), { ...patch }, before.metadata, { metadataOnly: true }));
    return { before, written: answer?.metadata };
  });
}

/** Targets compare these as text, so a clock that is behind the last one's must still give a later time. */
export function timeAfter(last: string | undefined, now = Date.now()): string {
  return new Date(Math.max(now, (Date.parse(last ?? '') || 0) + 1)).toISOString();
}

/** A command to suggest, for the Bundle's own namespace. */
export function commandFor(verb: string, { namespace, bundle }: BundleKey, flags = ''): string {
  return ['kubeferry', verb, bundle, namespace === ADMIN_NAMESPACE ? '' : `-n ${namespace}`, flags]
    .filter(Boolean)
    .join(' ');
}

/** Replaces the Bundle at the resourceVersion that it carries, or with none, creates it. */
export async function writeBundle(hub: KubeClient, bundle: Bundle, dryRun = false): Promise<Metadata> {
  const at = bundleAt(keyOfBundle(bundle));
  const options = { dryRun, metadataOnly: true };
  // A POST would be held for two seconds while the CRD is new.
  const answer = bundle.metadata.resourceVersion
    ? hub.update(at, bundle, options)
    : hub.apply(at, bundle, undefined, options);
  return (await answer).metadata;
}
