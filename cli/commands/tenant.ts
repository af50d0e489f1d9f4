import { listSome } from '../../lib/base/words.ts';
import type { LabelSelector } from '../../lib/kube/selector.ts';
import { addTenant, type TenantResult } from '../../lib/operations/clusters/tenant.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { lazyEks } from '../input/eks.ts';
import { type HubOptions, openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { print, printError, wrap } from '../output/terminal.ts';

export interface TenantOptions extends HubOptions {
  readonly tenant: string;
  readonly selector?: LabelSelector;
  readonly allClusters?: boolean;
  readonly group?: string[];
  readonly user?: string[];
  readonly approverGroup?: string[];
  readonly allowUrl?: string[];
  readonly output?: Format;
}

function describe({ namespace, members, approvers, allowedUrls, clusters }: TenantResult): string[] {
  const who = (subjects: TenantResult['members']): string =>
    listSome(subjects.map(({ kind, name }) => `the ${kind.toLowerCase()} ${name}`));
  const byUser = Map.groupBy(
    clusters.filter(({ error }) => !error),
    ({ impersonate }) => impersonate,
  );
  return [
    `${namespace}: ${who(members)} may push Bundles with -n ${namespace}`,
    approvers.length > 0
      ? `${namespace}: ${who(approvers)} may approve them`
      : `${namespace}: only an administrator may approve them; --approver-group adds others`,
    `${namespace}: they may fetch from ${allowedUrls.join(', ') || 'no URL; --allow-url adds one'}`,
    ...Array.from(
      byUser,
      ([user, group]) =>
        `${namespace}: on ${listSome(
          group.map(({ cluster }) => cluster),
          8,
        )} they deliver as ${user}`,
    ),
  ];
}

export async function run(options: TenantOptions): Promise<number> {
  const { tenant: namespace, group: groups, user: users, approverGroup: approvers, allowUrl: allowedUrls } = options;
  const selector = options.allClusters ? {} : options.selector;
  if (!selector) throw new UsageError('say which clusters the tenant may use, with -l or --all-clusters');
  const result = await addTenant(openHub(options), lazyEks, {
    namespace,
    selector,
    groups,
    users,
    approvers,
    allowedUrls,
  });
  const failed = result.clusters.filter(({ error }) => error);
  const example = `kubeferry push NAME -n ${namespace} -f DIR --all-clusters --target-namespace ${namespace}`;
  if (options.output) await printData(result, options.output);
  else
    print(
      [...describe(result), ...(failed.length > 0 ? [] : [`Next: ${example}`])].flatMap((line) => wrap(line, 0, 2)),
    );
  if (failed.length === 0) return 0;
  printError(
    [
      'some clusters were not set up; run this again once they can be:',
      ...failed.map(({ cluster, error }) => `${cluster}: ${error}`),
    ].join('\n'),
  );
  return 1;
}
