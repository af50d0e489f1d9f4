import type { Location, Resource } from '../kube/paths.ts';
import { API_VERSION, type BundleKey, type DeliveryKey, deliveryName } from './names.ts';
import type { Bundle, Delivery } from './types.ts';

export const BUNDLES: Resource = { apiVersion: API_VERSION, plural: 'bundles' };
export const DELIVERIES: Resource = { apiVersion: API_VERSION, plural: 'deliveries' };
export const TARGET_CLUSTERS: Resource = { apiVersion: API_VERSION, plural: 'targetclusters' };
export const TENANTS: Resource = { apiVersion: API_VERSION, plural: 'tenants' };

export function bundleAt({ namespace, bundle }: BundleKey): Location {
  return { ...BUNDLES, namespace, name: bundle };
}

export function deliveryAt({ namespace, bundle, cluster }: DeliveryKey): Location {
  return { ...DELIVERIES, namespace, name: deliveryName(bundle, cluster) };
}

export function clusterAt(name: string): Location {
  return { ...TARGET_CLUSTERS, name };
}

export function keyOfBundle({ metadata }: Pick<Bundle, 'metadata'>): BundleKey {
  return { namespace: metadata.namespace ?? '', bundle: metadata.name };
}

export function keyOfDelivery({ metadata, spec }: Delivery): DeliveryKey {
  return { namespace: metadata.namespace ?? '', bundle: spec.bundle, cluster: spec.cluster };
}

/** Whether a Delivery has the name that place would give it. One under any other name is ignored. */
export function hasCanonicalName({ metadata, spec }: Delivery): boolean {
  return metadata.name === deliveryName(spec.bundle, spec.cluster);
}
