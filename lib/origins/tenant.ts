import { ADMIN_NAMESPACE } from '../api/names.ts';
import { TENANTS } from '../api/resources.ts';
import type { Tenant } from '../api/types.ts';
import type { AllowedUrls } from '../http/allowed.ts';
import type { KubeClient } from '../kube/client.ts';

/** What the functions may reach for one namespace. */
export interface Allowance {
  readonly urls: AllowedUrls;
  readonly kmsKeys: 'any' | readonly string[];
}

export const UNRESTRICTED: Allowance = { urls: 'any', kmsKeys: 'any' };

/** The admin namespace may reach anything. Another may reach what the Tenant of its name lists, and without one nothing. */
export async function readAllowance(hub: KubeClient, namespace: string): Promise<Allowance> {
  if (namespace === ADMIN_NAMESPACE) return UNRESTRICTED;
  const tenant = await hub.get<Tenant>({ ...TENANTS, name: namespace });
  return { urls: tenant?.spec.allowedUrls ?? [], kmsKeys: tenant?.spec.allowedKmsKeys ?? [] };
}
