import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { UninstallStep } from '../../lib/operations/install/uninstall.ts';
import { uninstall } from '../../lib/operations/install/uninstall.ts';
import type { HubOptions } from '../input/hub.ts';
import { hubAccess, openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

function describeStep(step: UninstallStep, server: unknown): string {
  if (step.done === 'remove')
    return `removed the CRDs, the roles, the history and the stored kubeconfigs from ${server}`;
  return `orphaned ${pluralize(step.bundles, 'Bundle')} on ${pluralize(step.clusters, 'cluster')}; every delivered object stays`;
}

export async function run(options: HubOptions): Promise<void> {
  const hub = openHub(options);
  const { server } = hubAccess(options).cluster;
  const { wasInstalled, namespaceKeptBecause: cause } = await uninstall(hub, (step) => say(describeStep(step, server)));
  if (!wasInstalled) return say(`kubeferry is not installed on ${server}, so nothing was removed`);
  say(cause ? `kept the namespace ${ADMIN_NAMESPACE}, as ${cause}` : `removed the namespace ${ADMIN_NAMESPACE}`);
}
