import type { Dependency } from '../api/types.ts';
import { PolicyError, policyOf } from '../manifests/policy.ts';
import type { Snapshot } from './snapshot.ts';

/** Every dependency of a revision, before templates. */
export function dependenciesOf({ settings, manifests }: Snapshot): Dependency[] {
  const own = manifests.flatMap(({ object }) => {
    try {
      return object.metadata.annotations ? policyOf(object).dependsOn : [];
    } catch (error) {
      if (error instanceof PolicyError) return [];
      throw error;
    }
  });
  return [...(settings.dependsOn ?? []), ...own];
}
