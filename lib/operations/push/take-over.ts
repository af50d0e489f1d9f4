// `--take-over` covers one push. A `policy.takeOver` that was written in the spec stays.
import type { Bundle, BundleSpec } from '../../api/types.ts';

/** On a Bundle whose last push had `--take-over`: the `policy.takeOver` that the next push goes back to. */
export const TAKE_OVER_ANNOTATION = 'kubeferry.dev/take-over-replaces';

export function takeOverAnnotation({ policy }: BundleSpec, takeOver: boolean | undefined): Record<string, string> {
  return takeOver && policy?.takeOver !== 'Always' ? { [TAKE_OVER_ANNOTATION]: policy?.takeOver ?? 'default' } : {};
}

/** The spec as it would be had the last push not had `--take-over`. */
export function withoutTakeOver({ metadata, spec }: Bundle): BundleSpec {
  const replaced = metadata.annotations?.[TAKE_OVER_ANNOTATION];
  if (replaced === undefined || spec.policy?.takeOver !== 'Always') return spec;
  const takeOver = replaced === 'Never' || replaced === 'IfNoConflict' ? replaced : undefined;
  return { ...spec, policy: { ...spec.policy, takeOver } };
}
