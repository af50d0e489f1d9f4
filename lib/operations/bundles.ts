import { setTimeout as sleep } from 'node:timers/promises';
import { type BundleKey, LABEL } from '../api/names.ts';
import { bundleAt, DELIVERIES, hasCanonicalName, keyOfBundle, TARGET_CLUSTERS } from '../api/resources.ts';
import type { Bundle, BundleSpec, Delivery, TargetCluster } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode, ignoreCodes } from '../kube/errors.ts';
import type { Metadata } from '../kube/objects.ts';
import { NoSuchBundle } from './errors.ts';

const CONFLICT_TRIES = 20;
const OBSERVED_WITHIN_MS = 5000;

/** A JSON merge patch for a Bundle, in which null removes a field. */
export interface BundlePatch {
  readonly metadata?: { readonly annotations: Readonly<Record<string, string | null>> };
  readonly spec?: { readonly [Field in keyof BundleSpec]?: BundleSpec[Field] | null };
}

/** The outcome of `editBundle`. */
export interface BundleEdit {
  readonly before: Bundle;
  /** The Bundle's metadata after the write. Undefined if there was nothing to write. */
  readonly written?: Metadata;
}

/** What an operation did to a Bundle. A caller that waits uses it to tell which status reflects the change. */
export interface BundleChange extends Pick<BundleEdit, 'written'> {
  /** Undefined if the operation created the Bundle. */
  readonly before: Bundle | undefined;
  /** The spec after the change. */
  readonly spec: BundleSpec;
  /** Source Secrets were created, which can change the revision without changing the spec. */
  readonly hasUploaded?: boolean;
  readonly warnings: readonly string[];
}

export interface ChangeRequest {
  /** A rollout stage that the caller will wait for. If the Bundle has no such stage, nothing is written. */
  readonly awaitedStage?: string;
}

export async function readBundle(hub: KubeClient, key: BundleKey): Promise<Bundle> {
  const bundle = await hub.get<Bundle>(bundleAt(key));
  if (!bundle) throw new NoSuchBundle(key);
  return bundle;
}

/**
 * Polls a Bundle until its status is about its current generation, since status lags a push by a moment. Returns
 * undefined if the status does not catch up in time.
 */
export async function waitUntilObserved(hub: KubeClient, bundle: Bundle): Promise<Bundle | undefined> {
  const deadline = Date.now() + OBSERVED_WITHIN_MS;
  let latest = bundle;
  while (latest.status?.observedGeneration !== latest.metadata.generation) {
    if (Date.now() > deadline) return undefined;
    await sleep(100);
    latest = await readBundle(hub, keyOfBundle(bundle));
  }
  return latest;
}

/** Lists the TargetClusters. Returns undefined for a tenant, who may not list them. */
export function readFleet(hub: KubeClient): Promise<TargetCluster[] | undefined> {
  return hub.list<TargetCluster>(TARGET_CLUSTERS).catch(ignoreCodes(403));
}

export async function readDeliveries(hub: KubeClient, { namespace, bundle }: BundleKey): Promise<Delivery[]> {
  const listed = await hub.list<Delivery>({ ...DELIVERIES, namespace }, { labelSelector: `${LABEL.bundle}=${bundle}` });
  return listed.filter(hasCanonicalName);
}

/** Repeats a read and its conditional write after a 409, which a concurrent status update is enough to cause. */
export async function retryOnConflict<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt(tries > 1);
    } catch (error) {
      if (tries === CONFLICT_TRIES || !hasCode(error, 409)) throw error;
      await sleep(Math.random() * 10 * tries);
    }
  }
}

/** Reads a Bundle and patches it at that resourceVersion. `change` returns undefined if there is nothing to write. */
export function editBundle(
  hub: KubeClient,
  key: BundleKey,
  change: (bundle: Bundle) => BundlePatch | undefined,
): Promise<BundleEdit> {
  return retryOnConflict(async () => {
    const before = await readBundle(hub, key);
    const patch = change(before);
    const answer =
      patch && (await hub.mergePatch(bundleAt(key), { ...patch }, before.metadata, { metadataOnly: true }));
    return { before, written: answer?.metadata };
  });
}

/**
 * Returns the current time, or a time just after `last` if this machine's clock is behind. A force annotation takes
 * effect only if it sorts after the previous one.
 */
export function timeAfter(last: string | undefined, now = Date.now()): string {
  return new Date(Math.max(now, (Date.parse(last ?? '') || 0) + 1)).toISOString();
}

/** Updates the Bundle at its resourceVersion, or creates the Bundle if it has none. */
export async function writeBundle(hub: KubeClient, bundle: Bundle, dryRun = false): Promise<Metadata> {
  const at = bundleAt(keyOfBundle(bundle));
  const options = { dryRun, metadataOnly: true };
  // Create by server-side apply: the API server delays a POST by two seconds while the CRD is new.
  const answer = bundle.metadata.resourceVersion
    ? hub.update(at, bundle, options)
    : hub.apply(at, bundle, undefined, options);
  return (await answer).metadata;
}
