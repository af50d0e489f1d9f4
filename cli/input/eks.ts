import { once } from '../../lib/base/once.ts';
import type { EksAccess } from '../../lib/clusters/clusters.ts';

const loadAccess = once(async () => (await import('../../lib/aws/eks.ts')).eksAccess());

/** The AWS SDK is loaded only when an EKS cluster is met. */
export const lazyEks: EksAccess = (cluster) => {
  const credentials = once(async () => (await loadAccess())(cluster));
  return async (renew) => (await credentials())(renew);
};
