import type { HealthCheck } from '../api/types.ts';
import { type Health, healthOf } from '../health/health.ts';
import { asList, asMap } from '../health/status.ts';
import { groupKind, type KubeObject } from '../kube/objects.ts';

export interface Verdict {
  readonly kind: string;
  /** Empty for an object without a name. */
  readonly name: string;
  readonly state: Health['state'];
  /** Empty for a healthy object. */
  readonly message: string;
}

/** The kinds, by `groupKind`, that a CRD among the objects defines without a status subresource. */
function kindsWithoutStatus(objects: readonly KubeObject[]): Set<string> {
  const specs = objects
    .filter((object) => groupKind(object) === 'CustomResourceDefinition.apiextensions.k8s.io')
    .map(({ spec }) => asMap(spec))
    .filter(({ versions }) => !asList(versions).some(({ subresources }) => asMap(subresources).status));
  return new Set(specs.map(({ names, group }) => `${asMap(names).kind}.${group}`));
}

/** Judges objects as a pass would, with no cluster. A custom kind is taken to get a status unless its CRD is given. */
export function judgeHealth(objects: readonly KubeObject[], checks: readonly HealthCheck[] = []): Verdict[] {
  const withoutStatus = kindsWithoutStatus(objects);
  return objects.map((object) => {
    const health = healthOf(object, checks, !withoutStatus.has(groupKind(object)));
    const message = health.state === 'Healthy' ? '' : health.message;
    return { kind: object.kind, name: object.metadata.name, state: health.state, message };
  });
}
