import type { BundleKey } from '../../lib/api/names.ts';
import type { HubOptions } from '../input/hub.ts';

export interface BundleOptions extends HubOptions {
  readonly name: string;
}

export function keyFor({ namespace, name }: BundleOptions): BundleKey {
  return { namespace, bundle: name };
}
