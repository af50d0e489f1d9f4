import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { FleetScope } from '../../lib/operations/fleet/read.ts';
import type { HubOptions } from './hub.ts';

/** A query about clusters covers every namespace that the user may read, unless `-n` names a tenant's. */
export function fleetScope({ namespace, cluster }: HubOptions & { readonly cluster?: string }): FleetScope {
  return { namespace, cluster, isNarrowed: namespace !== ADMIN_NAMESPACE };
}
