import { z } from 'zod';
import { FUNCTIONS_GROUP } from '../../lib/api/names.ts';
import { targetClusterSpec } from '../../lib/api/schema.ts';
import { parseKubeconfig, selectContext } from '../../lib/clusters/kubeconfig.ts';
import { HUB_TARGET_BINDING, kubeconfigAt } from '../../lib/operations/clusters/credentials.ts';
import type { ClusterRoute, KeyUpdate, Registration } from '../../lib/operations/clusters/join.ts';
import { joinCluster } from '../../lib/operations/clusters/join.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { flattenKubeconfig } from '../input/flatten-kubeconfig.ts';
import { type HubOptions, hubAccess, openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';

export interface JoinOptions extends HubOptions {
  readonly name: string;
  readonly fromKubeconfig?: string;
  readonly fromContext?: string;
  readonly eks?: string;
  readonly region?: string;
  readonly roleArn?: string;
  readonly hub?: boolean;
  readonly label?: KeyUpdate[];
  readonly annotation?: KeyUpdate[];
  readonly tenant?: KeyUpdate[];
  readonly stateNamespace?: string;
  readonly replace?: boolean;
  readonly clone?: boolean;
}

function parseRoute({
  name,
  fromKubeconfig,
  fromContext,
  eks,
  region,
  roleArn,
  hub,
}: JoinOptions): ClusterRoute | undefined {
  if (eks === undefined && (region ?? roleArn) !== undefined)
    throw new UsageError('--region and --role-arn go with --eks');
  if (fromKubeconfig === undefined && fromContext !== undefined)
    throw new UsageError('--from-context goes with --from-kubeconfig');
  if (fromKubeconfig !== undefined) return { kubeconfigSecretRef: { name: kubeconfigAt(name).name } };
  if (eks === undefined) return hub ? { hub } : undefined;
  if (region === undefined) throw new UsageError('--eks needs --region');
  if (roleArn !== undefined && !/^arn:[a-z-]+:iam::\d{12}:role\/\S+$/.test(roleArn)) {
    throw new UsageError('--role-arn takes an ARN such as arn:aws:iam::111122223333:role/kubeferry');
  }
  const { data, error } = targetClusterSpec.safeParse({ eks: { name: eks, region, roleArn } });
  if (!data) throw new UsageError(z.prettifyError(error));
  return data;
}

function serverIn(kubeconfig: string): unknown {
  return selectContext([parseKubeconfig(kubeconfig, 'a kubeconfig')], 'a kubeconfig').cluster.server;
}

/** Prints the server that was stored. Without --from-context it is the current context's, often the wrong one. */
function printServer(options: JoinOptions, kubeconfig: string): void {
  const { name, fromContext } = options;
  const server = serverIn(kubeconfig);
  say(`${name}: its API server is ${server}`);
  if (fromContext === undefined && server === hubAccess(options).cluster.server)
    warn(
      `that is the hub's own server; if another cluster was meant, join ${name} again with --from-context and --replace`,
    );
}

function printRegistration(
  options: JoinOptions,
  { cluster, isNew }: Registration,
  kubeconfig: string | undefined,
): void {
  const { name } = options;
  const labels = Object.entries(cluster.metadata.labels ?? {}).map((pair) => pair.join('='));
  say(`${name}: ${isNew ? 'joined' : 'updated'}${labels.length > 0 ? `, labelled ${labels.join(', ')}` : ''}`);
  for (const [key, value] of options.annotation ?? [])
    say(`${name}: the annotation ${key} is ${value === undefined ? 'removed' : 'set'}`);
  for (const [tenant, user] of options.tenant ?? [])
    say(
      `${name}: Bundles of the namespace ${tenant} ${user ? `may deliver here, as ${user}` : 'may no longer deliver here; their objects stay'}`,
    );
  if (kubeconfig) printServer(options, kubeconfig);
  if (options.hub) {
    say(
      `${name}: the group ${FUNCTIONS_GROUP} is now cluster-admin on the hub, through the ClusterRoleBinding ${HUB_TARGET_BINDING.metadata.name}; kubeferry leave ${name} undoes that`,
    );
  }
}

export async function run(options: JoinOptions): Promise<void> {
  const { name, fromKubeconfig, fromContext, label: labels, tenant: tenants, stateNamespace, replace, clone } = options;
  const route = parseRoute(options);
  const kubeconfig = fromKubeconfig === undefined ? undefined : flattenKubeconfig(fromKubeconfig, fromContext);
  const request = {
    name,
    route,
    kubeconfig,
    labels,
    annotations: options.annotation,
    tenants,
    stateNamespace,
    replace,
    clone,
  };
  const { removed, warning } = await joinCluster(openHub(options), request, (registration) =>
    printRegistration(options, registration, kubeconfig),
  );
  if (removed) say(`${name}: ${removed}`);
  if (warning) warn(warning);
}
