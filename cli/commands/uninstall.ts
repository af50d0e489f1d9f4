import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import type { UninstallPlan, UninstallStep } from '../../lib/operations/install/uninstall.ts';
import { planUninstall, uninstall } from '../../lib/operations/install/uninstall.ts';
import { type ConfirmOptions, confirm } from '../input/confirm.ts';
import type { HubOptions } from '../input/hub.ts';
import { hubAccess, openHub } from '../input/hub.ts';
import { type Line, say, wrap } from '../output/terminal.ts';

function describeStep(step: UninstallStep, server: unknown): string {
  if (step.done === 'remove')
    return `removed the CRDs, the roles, the history and the stored kubeconfigs from ${server}`;
  return `orphaned ${pluralize(step.bundles, 'Bundle')} on ${pluralize(step.clusters, 'cluster')}; every delivered object stays`;
}

function uninstallLines({ bundles, clusters, objects, revisions }: UninstallPlan, server: unknown): Line[] {
  const named = (names: readonly string[]): string => (names.length > 0 ? ` (${listSome(names)})` : '');
  const namesOf = (some: readonly Bundle[]): string[] => some.map(({ metadata }) => metadata.name);
  const stops = (what: string, some: readonly Bundle[]): string[] =>
    some.length > 0 ? [`stops the ${what} of ${listSome(namesOf(some))} half way`] : [];
  const [deleting, rollingOut] = [
    bundles.filter(({ metadata }) => metadata.deletionTimestamp),
    bundles.filter(({ metadata, status }) => !metadata.deletionTimestamp && status?.rollout?.waitsFor),
  ];
  const effects = [
    `deletes ${pluralize(bundles.length, 'Bundle')}${named(namesOf(bundles))} and a history of ${pluralize(revisions, 'revision')}`,
    `unregisters ${pluralize(clusters.length, 'cluster')}${named(clusters)}, and deletes the stored kubeconfigs`,
    `leaves ${pluralize(objects, 'delivered object')}, no longer updated or repaired`,
    ...stops('rollout', rollingOut),
    ...stops('deletion', deleting),
  ];
  return [...wrap(`Removing kubeferry from ${server}:`), ...effects.flatMap((effect) => wrap(effect, 2, 2))];
}

export async function run(options: HubOptions & ConfirmOptions): Promise<void> {
  const hub = openHub(options);
  const { server } = hubAccess(options).cluster;
  const plan = await planUninstall(hub);
  if (!plan) return say(`kubeferry is not installed on ${server}, so nothing was removed`);
  if (!(await confirm(options, uninstallLines(plan, server), 'Uninstall kubeferry?'))) return;
  const { namespaceKeptBecause: cause } = await uninstall(hub, (step) => say(describeStep(step, server)));
  say(cause ? `kept the namespace ${ADMIN_NAMESPACE}, as ${cause}` : `removed the namespace ${ADMIN_NAMESPACE}`);
}
