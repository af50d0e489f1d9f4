import { listSome, pluralize } from '../../lib/base/words.ts';
import { planRollback, type RollbackPlan, rollback } from '../../lib/operations/rollback.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { type ConfirmOptions, confirm } from '../input/confirm.ts';
import { openHub } from '../input/hub.ts';
import { type Line, say, warn, wrap } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export interface RollbackOptions extends BundleOptions, WaitOptions, ConfirmOptions {
  readonly to?: number;
}

function planLines(name: string, { to, skipsGates, clusters, effects }: RollbackPlan): Line[] {
  const listed = (verb: string, names: readonly string[], shown = 8): string[] =>
    names.length > 0 ? [`${verb} ${listSome(names, shown)}`] : [];
  const where =
    clusters.length > 0
      ? `on ${pluralize(clusters.length, 'cluster')} (${listSome(clusters, 8)})`
      : 'which every cluster has';
  const details = [
    ...listed('changes', effects.changed),
    ...listed('brings back', effects.restored),
    ...listed('drops', effects.dropped),
    ...listed('reverts the values of', effects.secrets, Infinity),
    ...listed('reverts the values of the secret input', effects.secretInputs, Infinity),
    ...effects.leftCrds.map(
      ({ name, versions }) =>
        `leaves CustomResourceDefinition ${name} as it is, since the older one would drop the stored version ${versions.join(', ')}`,
    ),
    ...(skipsGates && clusters.length > 0 ? ['skips soaks and approvals, and keeps to maxUnavailable'] : []),
  ];
  return [
    ...wrap(`${name}: goes back to revision ${to.number}${to.note ? ` (${to.note})` : ''}, ${where}`, 0, 2),
    ...details.flatMap((text) => wrap(text, 2, 2)),
  ];
}

export async function run(options: RollbackOptions): Promise<number> {
  const hub = openHub(options);
  const key = keyFor(options);
  const { name } = options;
  const plan = await planRollback(hub, key, { to: options.to, awaitedStage: awaitedStageOf(options) });
  const revision = plan.to.number;
  plan.warnings.forEach(warn);
  if (!(await confirm(options, planLines(name, plan), `Roll ${name} back to revision ${revision}?`))) return 0;
  return withWait(hub, key, options, async () => {
    const result = await rollback(hub, key, plan);
    say(
      `${name}: ${result.written ? 'rolling back to' : 'already at'} revision ${revision}, pinned until there is new content`,
    );
    return result;
  });
}
