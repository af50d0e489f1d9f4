import { type LabelSelector, matchesSelector } from '../../kube/selector.ts';
import { unlessEmpty } from '../app.ts';
import { literal, member } from '../expressions.ts';

type Requirement = NonNullable<LabelSelector['matchExpressions']>[number];

const OPPOSITE = { In: 'NotIn', NotIn: 'In', Exists: 'DoesNotExist', DoesNotExist: 'Exists' } as const;
/** Every cluster's Secret has this label, so a selector names it only to leave out Argo CD's own cluster. */
export const SECRET_TYPE = 'argocd.argoproj.io/secret-type';

function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  const equal = Object.entries(matchLabels).map(
    ([key, value]): Requirement => ({ key, operator: 'In', values: [value] }),
  );
  return [...equal, ...matchExpressions];
}

/** For each label it is enough to try its absence, each value that is named, and one that is not. */
function canMatch(selector: LabelSelector): boolean {
  return Map.groupBy(requirementsOf(selector), ({ key }) => key)
    .entries()
    .every(([key, matchExpressions]) => {
      const tried = [
        {},
        ...['\0', ...matchExpressions.flatMap(({ values = [] }) => values)].map((value) => ({ [key]: value })),
      ];
      return tried.some((labels) => matchesSelector({ matchExpressions }, labels));
    });
}

/** The clusters of `selector` that meet `more` too. Empty if there can be none. */
function narrowed(selector: LabelSelector, more: readonly Requirement[]): LabelSelector[] {
  const both = { ...selector, matchExpressions: unlessEmpty([...(selector.matchExpressions ?? []), ...more]) };
  return canMatch(both) ? [both] : [];
}

/** Cuts a selector into those of its clusters that `by` matches, and selectors for the rest that do not overlap. */
export function split(
  selector: LabelSelector,
  by: LabelSelector,
): { inside: LabelSelector[]; outside: LabelSelector[] } {
  const requirements = requirementsOf(by);
  const inside = narrowed(selector, requirements);
  if (inside.length === 0) return { inside, outside: [selector] };
  const outside = requirements.flatMap((one, index) =>
    narrowed(selector, [...requirements.slice(0, index), { ...one, operator: OPPOSITE[one.operator] }]),
  );
  return { inside, outside };
}

/** The selector as CEL over `cluster`. */
export function asCondition(selector: LabelSelector): string {
  const tests = requirementsOf(selector).map(({ key, operator, values = [] }) => {
    const has = `${literal(key)} in cluster.labels`;
    const test = operator.endsWith('In')
      ? `${has} && ${member('cluster.labels', key)} in [${values.map(literal).join(', ')}]`
      : has;
    return operator === 'In' || operator === 'Exists' ? test : `!(${test})`;
  });
  return tests.join(' && ') || 'true';
}

export function selectorName(selector: LabelSelector): string {
  return requirementsOf(selector)
    .flatMap(({ key, values }) => values ?? key)
    .join('-');
}
