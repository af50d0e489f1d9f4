import type { BundleSpec } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import type { Targets } from '../placement/select.ts';

export type RevisionSpec = Pick<
  BundleSpec,
  'sources' | 'inputs' | 'overrides' | 'policy' | 'dependsOn' | 'healthChecks'
> &
  Pick<Targets, 'namespace' | 'namespaceSelector' | 'createNamespace'>;

/**
 * The fields of a Bundle's spec from which a revision is made. A change to any other field makes no new revision.
 * `spec.revision` is not among them: it picks a revision that exists.
 */
export function revisionSpec(spec: BundleSpec): RevisionSpec {
  const { sources, inputs, overrides, policy, dependsOn, healthChecks } = spec;
  const { namespace, namespaceSelector, createNamespace } = spec.targets ?? {};
  return { sources, inputs, overrides, policy, dependsOn, healthChecks, namespace, namespaceSelector, createNamespace };
}

/** Two specs with the same result deliver the same revision. */
export function deliveredContent(spec: BundleSpec): string {
  return toJson([revisionSpec(spec), spec.revision]);
}
