import {
  API_VERSION,
  type BundleKey,
  bucketOf,
  deliveryName,
  FEW_DELIVERIES,
  LABEL,
  LIMITS,
} from '../../lib/api/names.ts';
import { DELIVERIES, deliveryAt, hasCanonicalName, keyOfDelivery } from '../../lib/api/resources.ts';
import type { Delivery, DeliverySpec } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { reportStore } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { ifTornDown } from './teardown.ts';

export interface Freshness {
  /** The Deliveries on other clusters than these may lag by a moment. */
  readonly expected: readonly string[];
  /** So may these. */
  readonly mayLag: boolean;
}

/** A Bundle's Deliveries by cluster. */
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

async function dropReport(hub: KubeClient, delivery: Delivery): Promise<void> {
  const key = keyOfDelivery(delivery);
  const store = reportStore(hub);
  const stored = await store.read(key);
  if (stored) await store.delete(key, stored);
}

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
    // A POST would be held for two seconds while the CRD is new.
    return hub.apply(at, delivery, undefined);
  }
  if (toJson([spec, labels]) === toJson([before.spec, before.metadata.labels])) return before;
  if (before.spec.report && !spec.report) await dropReport(hub, before);
  return hub.update(at, {
    ...before,
    metadata: { ...before.metadata, labels, managedFields: undefined },
    spec,
    status: undefined,
  });
}

/** Changes nothing on the cluster. */
export async function deleteDelivery(hub: KubeClient, delivery: Delivery): Promise<undefined> {
  if (delivery.spec.report) await dropReport(hub, delivery);
  await hub.delete(deliveryAt(keyOfDelivery(delivery)), delivery.metadata);
}
