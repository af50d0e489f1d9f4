import { API_VERSION, type BundleKey, bucketOf, deliveryName, LABEL, LIMITS } from '../../lib/api/names.ts';
import { DELIVERIES, deliveryAt, hasCanonicalName, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Delivery, DeliverySpec } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { reportStore } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode } from '../../lib/kube/errors.ts';
import { type Location, pathOf } from '../../lib/kube/paths.ts';
import { FEW_DELIVERIES } from '../../lib/placement/cached-reads.ts';
import { ifTornDown } from './teardown.ts';

export interface Freshness {
  /** The clusters that should have a Delivery. If they are few, theirs are read with GETs, and so are current. */
  readonly expected: readonly string[];
  /** If they are many: whether a list from the API server's cache will do. */
  readonly mayLag: boolean;
}

/** A Bundle's Deliveries by cluster. Without `freshness`, from a consistent list. */
export async function readDeliveries(
  hub: KubeClient,
  key: BundleKey,
  freshness?: Freshness,
): Promise<Map<string, Delivery>> {
  const few = freshness && freshness.expected.length <= FEW_DELIVERIES ? freshness.expected : undefined;
  const options = { labelSelector: `${LABEL.bundle}=${key.bundle}`, cached: few !== undefined || freshness?.mayLag };
  const [listed = [], ...fresh] = await Promise.all([
    hub.list<Delivery>({ ...DELIVERIES, namespace: key.namespace }, options).catch(ifTornDown(hub, key)),
    ...(few ?? []).map((cluster) => hub.get<Delivery>(deliveryAt({ ...key, cluster })).catch(ifTornDown(hub, key))),
  ]);
  const all = [
    ...listed.filter(({ spec }) => !few?.includes(spec.cluster)),
    ...fresh.flatMap((delivery) => delivery ?? []),
  ];
  return new Map(
    all.filter((one) => hasCanonicalName(one) && one.spec.bundle === key.bundle).map((one) => [one.spec.cluster, one]),
  );
}

/** How many more Deliveries the hub may have. */
export async function roomForDeliveries(hub: KubeClient): Promise<number> {
  type Counted = { readonly items: readonly unknown[]; readonly metadata: { readonly remainingItemCount?: number } };
  const { items, metadata } = await hub.request<Counted>('GET', pathOf(DELIVERIES, { limit: '1' }));
  return LIMITS.deliveries - items.length - (metadata.remainingItemCount ?? 0);
}

async function deleteReport(hub: KubeClient, delivery: Delivery): Promise<void> {
  const key = keyOfDelivery(delivery);
  const store = reportStore(hub);
  const stored = await store.read(key);
  if (stored) await store.delete(key, stored);
}

/**
 * Puts back the labels of a Delivery that has lost them. No list finds such a Delivery, so every attempt to create it
 * would meet a conflict.
 */
async function restoreLabels(hub: KubeClient, at: Location, labels: Readonly<Record<string, string>>): Promise<void> {
  const found = await hub.get(at, { metadataOnly: true });
  if (found && found.metadata.labels?.[LABEL.bundle] !== labels[LABEL.bundle])
    await hub.mergePatch(at, { metadata: { labels } }, found.metadata, { metadataOnly: true });
}

/** Creates the Delivery, or updates it if it differs from `before`. Throws a 409 if `before` is out of date. */
export async function writeDelivery(
  hub: KubeClient,
  namespace: string,
  spec: DeliverySpec,
  before: Delivery | undefined,
): Promise<Delivery> {
  const { bundle, cluster } = spec;
  const at = deliveryAt({ namespace, bundle, cluster });
  const labels = {
    ...before?.metadata.labels,
    [LABEL.bundle]: bundle,
    [LABEL.cluster]: cluster,
    [LABEL.bucket]: String(bucketOf(cluster)),
  };
  if (!before) {
    const delivery: Delivery = {
      apiVersion: API_VERSION,
      kind: 'Delivery',
      metadata: { name: deliveryName(bundle, cluster), labels },
      spec,
    };
    // Server-side apply, because the API server delays a POST by two seconds while the CRD is new.
    return hub.apply(at, delivery, undefined).catch(async (error: unknown) => {
      if (hasCode(error, 409)) await restoreLabels(hub, at, labels);
      throw error;
    });
  }
  if (toJson([spec, labels]) === toJson([before.spec, before.metadata.labels])) return before;
  if (before.spec.report && !spec.report) await deleteReport(hub, before);
  return hub.update(at, {
    ...before,
    metadata: { ...before.metadata, labels, managedFields: undefined },
    spec,
    status: undefined,
  });
}

/** Deletes the Delivery and its report from the hub. Its objects stay on the target. */
export async function deleteDelivery(hub: KubeClient, delivery: Delivery): Promise<undefined> {
  if (delivery.spec.report) await deleteReport(hub, delivery);
  await hub.delete(deliveryAt(keyOfDelivery(delivery)), delivery.metadata);
}
