import type { BundleKey } from '../../lib/api/names.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { HubOptions } from '../input/hub.ts';

export interface SuspendOptions extends HubOptions {
  readonly name?: string;
  readonly all?: boolean;
  readonly cluster?: string[];
}

/** The Bundle that `suspend` or `resume` names. Undefined for `--all`, which is about whole clusters. */
export function suspendedKey({ name, namespace, all, cluster }: SuspendOptions): BundleKey | undefined {
  if (Boolean(name) === Boolean(all)) throw new UsageError('name one Bundle, or give --all with --cluster');
  if (all && !cluster) throw new UsageError('--all needs --cluster');
  return name ? { namespace, bundle: name } : undefined;
}
