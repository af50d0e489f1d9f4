import type { BundleKey } from '../api/names.ts';

/** The request itself is wrong, so repeating it cannot help. The command line exits with 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

export class NoSuchBundle extends Error {
  override readonly name = 'NoSuchBundle';

  constructor({ namespace, bundle }: BundleKey) {
    super(`there is no Bundle ${bundle} in the namespace ${namespace}; kubeferry status lists them`);
  }
}
