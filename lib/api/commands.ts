import { ADMIN_NAMESPACE, type BundleKey } from './names.ts';

/** The command line to suggest in a message, with `-n` if the Bundle is in a tenant's namespace. */
export function commandFor(verb: string, { namespace, bundle }: BundleKey, flags = ''): string {
  return ['kubeferry', verb, bundle, namespace === ADMIN_NAMESPACE ? '' : `-n ${namespace}`, flags]
    .filter(Boolean)
    .join(' ');
}
