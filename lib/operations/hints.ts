import type { BundleKey } from '../api/names.ts';
import { ADMIN_NAMESPACE } from '../api/names.ts';

/** For users of kubectl and Helm, where `-n` is the namespace of the objects. */
export const NAMESPACE_HINT = "-n is the Bundle's namespace on the hub, and --target-namespace that of its objects";

/** The command line to suggest in a message, with `-n` if the Bundle is in a tenant's namespace. */
export function commandFor(verb: string, { namespace, bundle }: BundleKey, flags = ''): string {
  return ['kubeferry', verb, bundle, namespace === ADMIN_NAMESPACE ? '' : `-n ${namespace}`, flags]
    .filter(Boolean)
    .join(' ');
}
