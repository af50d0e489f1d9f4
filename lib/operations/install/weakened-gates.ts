// The changes to a Bundle with stages that would let a revision reach a cluster sooner, as CEL for the admission policy.

/** CEL before Kubernetes 1.32 has no loop with an index. A rollout has at most 32 stages. */
const STAGE_INDEXES = JSON.stringify(Array.from({ length: 32 }, (_, index) => index));

function both(path: string, fallback: string): [before: string, after: string] {
  const optional = path.replaceAll('.', '.?');
  return [`variables.before.?${optional}.orValue(${fallback})`, `object.spec.?${optional}.orValue(${fallback})`];
}

function changed(path: string, fallback: string): string {
  return both(path, fallback).join(' != ');
}

/** For a limit that is a number or a percentage. A change from one form to the other may raise it, and so counts. */
function raised(path: string): string {
  const [before, after] = both(path, "dyn('25%')");
  const amount = (value: string): string => `int(string(${value}).replace('%', ''))`;
  return `type(${before}) != type(${after}) || ${amount(after)} > ${amount(before)}`;
}

/** Tests each stage against the one that now has its place. */
function someStage(test: (before: string, after: string) => string): string {
  const exists = 'i < size(variables.stagesBefore) && i < size(variables.stages)';
  return `${STAGE_INDEXES}.exists(i, ${exists} && (${test('variables.stagesBefore[i]', 'variables.stages[i]')}))`;
}

const [NAMES_BEFORE, NAMES] = both('targets.clusterNames', '[]');
const [INPUTS_BEFORE, INPUTS] = both('inputs', '[]');
const SAME_NAME = 'one.name == old.name';
const SAME_SECRET = "one.?secretRef.?name.orValue('') == old.?secretRef.?name.orValue('-')";
const isTracked = (input: string): string => `(${input}.?track.orValue('') == 'Revision')`;

/** By the words that end "you may not". A cluster belongs to the first stage that matches, so only a new last stage is harmless. */
export const WEAKENINGS: Readonly<Record<string, string>> = {
  'remove a stage': 'size(variables.stages) < size(variables.stagesBefore)',
  'rename, reorder or insert a stage': someStage((before, after) => `${before}.name != ${after}.name`),
  'change the clusters of a stage': someStage(
    (before, after) => `${before}.clusterSelector != ${after}.clusterSelector`,
  ),
  'turn off an approval': someStage(
    (before, after) => `${before}.?approval.orValue(false) && !${after}.?approval.orValue(false)`,
  ),
  'shorten a soak': someStage(
    (before, after) => `duration(${after}.?soak.orValue('0s')) < duration(${before}.?soak.orValue('0s'))`,
  ),
  'make a stage optional': someStage(
    (before, after) => `${after}.?optional.orValue(false) && !${before}.?optional.orValue(false)`,
  ),
  'raise maxUnavailable': raised('rollout.maxUnavailable'),
  'raise maxPrune': raised('policy.maxPrune'),
  'change healthChecks': changed('healthChecks', '[]'),
  // A cluster that is left out for a while does not hold its stage, and comes back to a revision that has completed.
  'narrow the targets': [
    changed('targets.clusterSelector', 'dyn(false)'),
    changed('targets.count', '0'),
    changed('targets.spreadBy', "''"),
    `!sets.contains(${NAMES}, ${NAMES_BEFORE})`,
  ].join(' || '),
  // A rotation follows the Secret, under whichever name the spec has come to read it.
  'let an input skip the gates': `${INPUTS_BEFORE}.exists(old, ${isTracked('old')}
    && !${INPUTS}.exists(one, ${SAME_NAME} && ${SAME_SECRET} && ${isTracked('one')})
    && ${INPUTS}.exists(one, (${SAME_NAME} || ${SAME_SECRET}) && !${isTracked('one')}))`,
};
