// Keeps a revision whose renderings drop too much from being given to any cluster.

import { keyOfBundle } from '../../lib/api/resources.ts';
import type { DeliverySpec } from '../../lib/api/types.ts';
import { manifestKey, mayBeDropped } from '../../lib/drops/compare.ts';
import { judgeDrop } from '../../lib/drops/judge.ts';
import { redact } from '../../lib/redact/redact.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import type { PlaceContext } from './context.ts';
import type { HeldSources } from './large-drop.ts';
import type { Need } from './render-needs.ts';
import type { AssignInput } from './rollout-input.ts';

function blankFilesOf({ renderings = [] }: Snapshot): Set<string> {
  return new Set(renderings.flatMap(({ blankFiles }) => blankFiles));
}

/** The Deliveries that have put objects on a selected cluster. */
export function enforcedSpecs({ clusters, deliveries }: AssignInput): DeliverySpec[] {
  const specs = clusters.flatMap(({ metadata }) => deliveries.get(metadata.name)?.spec ?? []);
  return specs.filter(({ remove, report }) => !remove && !report);
}

/**
 * Compares what each cluster has with its rendering of the target. Clusters whose objects have the same names on both
 * sides are judged once. `needs` is undefined for a target that has nothing to render.
 */
export async function holdRenderings(
  { services, sources, revisions }: PlaceContext,
  input: AssignInput,
  needs: ReadonlyMap<string, Need> | undefined,
): Promise<HeldSources | undefined> {
  const { bundle, target, clusters, deliveries } = input;
  const key = keyOfBundle(bundle);
  const steps = enforcedSpecs(input).flatMap((spec) => {
    const next = needs?.get(spec.cluster)?.rendering;
    return (needs && !next) || spec.rendering?.names === next?.names ? [] : { spec, next };
  });
  const held: HeldSources[] = [];
  for (const alike of Map.groupBy(steps, ({ spec, next }) =>
    [spec.revision, spec.rendering?.names, next?.names].join(),
  ).values()) {
    const { spec, next } = alike[0] as (typeof steps)[number];
    const [from, to] = await Promise.all([
      revisions.loadIfIntact(key, { number: spec.revision, digest: spec.digest, renderings: spec.rendering?.ids }),
      revisions.loadIfIntact(key, { ...target, rotatedAt: undefined, renderings: next?.ids }),
    ]);
    if (!from || !to) continue;
    const { comparison, large } = await judgeDrop({
      ...{ hub: services.clusters.hub, sources, bundle, from, to },
      // An approval may have been given with the change, or since the target was made.
      earliest: Math.min(spec.latest, target.number),
      latest: target.number,
      newlyBlank: [...blankFilesOf(to).difference(blankFilesOf(from))],
      readTargets: async () => ({
        fleet: clusters,
        deliveries: alike.flatMap((one) => deliveries.get(one.spec.cluster) ?? []),
      }),
    });
    if (large)
      held.push({
        ...large,
        keys: mayBeDropped(from, to, comparison).map(({ manifest }) => manifestKey(manifest)),
        secrets: from.settings.renderedSecrets,
      });
  }
  const [first] = held;
  const secrets = [...new Set(held.flatMap((one) => one.secrets ?? []))];
  const hide = (text: string): string => redact(text, secrets);
  const lost = [...new Map(held.flatMap((one) => one.lost).map((one) => [one.key, one])).values()].map((one) => ({
    ...one,
    name: hide(one.name),
    namespace: one.namespace && hide(one.namespace),
  }));
  return first && { why: first.why, lost, keys: [...new Set(held.flatMap(({ keys }) => keys))], secrets };
}
