import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { install } from '../../lib/operations/install/install.ts';
import { installedObjects } from '../../lib/operations/install/objects.ts';
import { type HubOptions, hubAccess, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { say } from '../output/terminal.ts';

export interface InstallOptions extends HubOptions {
  readonly dryRun?: boolean;
  readonly output?: Format;
}

export async function run(options: InstallOptions): Promise<void> {
  if (options.dryRun)
    return printData({ apiVersion: 'v1', kind: 'List', items: installedObjects() }, options.output ?? 'yaml');
  await install(openHub(options));
  if (options.output) return printData({ apiVersion: 'v1', kind: 'List', items: installedObjects() }, options.output);
  say(
    `installed the CRDs, the roles, the admission policies and the namespace ${ADMIN_NAMESPACE} on ${hubAccess(options).cluster.server}`,
  );
}
