import { z } from 'zod';
import { API_VERSION, FUNCTIONS_GROUP, LABEL, LIMITS } from '../../lib/api/names.ts';
import { clusterAt, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import { targetClusterSpec } from '../../lib/api/schema.ts';
import type { TargetCluster, TargetClusterSpec } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { parseKubeconfig, selectAccess, storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { secretOf } from '../../lib/kube/secrets.ts';
import { CONNECT_DEADLINE_MS } from '../../lib/kube/transport.ts';
import { retryingConflicts } from '../../lib/operations/bundles.ts';
import {
  dropCredentials,
  HOLDS_KUBECONFIG,
  HUB_TARGET_BINDING,
  kubeconfigAt,
} from '../../lib/operations/clusters/credentials.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { locate } from '../../lib/operations/install/install.ts';
import type { Setting } from '../args/parsers.ts';
import { flatten } from '../input/flatten-kubeconfig.ts';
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
  readonly label?: Setting[];
  readonly tenant?: Setting[];
  readonly stateNamespace?: string;
}

type Route = Pick<TargetClusterSpec, 'eks' | 'hub' | 'kubeconfigSecretRef'>;

function routeOf({ name, fromKubeconfig, fromContext, eks, region, roleArn, hub }: JoinOptions): Route | undefined {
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

function settled(before: Iterable<readonly [string, string]>, settings: readonly Setting[] = []): [string, string][] {
  const all = new Map<string, string | undefined>([...before, ...settings]);
  return [...all].filter((pair): pair is [string, string] => pair[1] !== undefined);
}

/** Flags that are left out keep their values. */
function joined(options: JoinOptions, route: Route | undefined, before: TargetCluster | undefined): TargetCluster {
  if (!route && !before) throw new UsageError(`say how to reach ${options.name}: --from-kubeconfig, --eks or --hub`);
  const { eks, hub, kubeconfigSecretRef, stateNamespace, tenants: listed = [] } = before?.spec ?? {};
  const labels = settled(Object.entries(before?.metadata.labels ?? {}), options.label);
  const tenants = settled(
    listed.map(({ namespace, impersonate }) => [namespace, impersonate]),
    options.tenant,
  );
  return {
    apiVersion: API_VERSION,
    kind: 'TargetCluster',
    metadata: {
      ...before?.metadata,
      name: options.name,
      labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
    },
    spec: {
      ...(route ?? { eks, hub, kubeconfigSecretRef }),
      stateNamespace: options.stateNamespace ?? stateNamespace,
      tenants: tenants.length > 0 ? tenants.map(([namespace, impersonate]) => ({ namespace, impersonate })) : undefined,
    },
  };
}

async function requireRoom(hub: KubeClient): Promise<void> {
  const fleet = await hub.list<HasMetadata>(TARGET_CLUSTERS, { metadataOnly: true });
  if (fleet.length >= LIMITS.clusters)
    throw new Error(`the hub is at its limit of ${LIMITS.clusters.toLocaleString('en-US')} clusters`);
}

async function storeKubeconfig(hub: KubeClient, cluster: string, text: string): Promise<void> {
  const at = kubeconfigAt(cluster);
  const metadata = { name: at.name, labels: { [LABEL.holds]: HOLDS_KUBECONFIG } };
  await hub.apply(at, secretOf(metadata, 'Opaque', { value: Buffer.from(text) }), {}, { metadataOnly: true });
}

/** Only a warning: the functions may reach a private endpoint that this machine cannot. */
async function probe(name: string, kubeconfig: string): Promise<void> {
  const client = new KubeClient(storedCredentials(kubeconfig, name));
  await client
    .request('GET', '/api', { deadlineMs: CONNECT_DEADLINE_MS })
    .catch((error: unknown) => warn(`${name} cannot be reached from here: ${messageOf(error)}`));
  client.close();
}

function serverIn(kubeconfig: string): unknown {
  return selectAccess([parseKubeconfig(kubeconfig, 'a kubeconfig')], 'a kubeconfig').cluster.server;
}

/** Without --from-context a file's current context is taken, which is often the hub's, or last week's. */
function tellServer(options: JoinOptions, kubeconfig: string): void {
  const { name, fromContext } = options;
  const server = serverIn(kubeconfig);
  say(`${name}: its API server is ${server}`);
  if (fromContext === undefined && server === hubAccess(options).cluster.server)
    warn(`that is the hub's own server; if another cluster was meant, join ${name} again with --from-context`);
}

export async function run(options: JoinOptions): Promise<void> {
  const { name, fromKubeconfig, fromContext } = options;
  const route = routeOf(options);
  const kubeconfig = fromKubeconfig === undefined ? undefined : flatten(fromKubeconfig, fromContext);
  const hub = openHub(options);
  const at = clusterAt(name);
  const [before, cluster] = await retryingConflicts(async () => {
    const found = await hub.get<TargetCluster>(at);
    const wanted = joined(options, route, found);
    if (!found) await requireRoom(hub);
    if (kubeconfig) await storeKubeconfig(hub, name, kubeconfig);
    if (route?.hub) await hub.apply(locate(HUB_TARGET_BINDING), HUB_TARGET_BINDING, {}, { metadataOnly: true });
    await (found ? hub.update(at, wanted) : hub.apply(at, wanted, undefined));
    return [found, wanted] as const;
  });
  const labels = Object.entries(cluster.metadata.labels ?? {}).map((pair) => pair.join('='));
  say(`${name}: ${before ? 'updated' : 'joined'}${labels.length > 0 ? `, labelled ${labels.join(', ')}` : ''}`);
  if (kubeconfig) tellServer(options, kubeconfig);
  if (route?.hub) {
    say(
      `${name}: the group ${FUNCTIONS_GROUP} is now cluster-admin on the hub, through the ClusterRoleBinding ${HUB_TARGET_BINDING.metadata.name}; kubeferry leave ${name} undoes that`,
    );
  }
  const dropped = before && toJson(before.spec) !== toJson(cluster.spec) && (await dropCredentials(hub, before));
  if (dropped) say(`${name}: ${dropped}`);
  if (kubeconfig) await probe(name, kubeconfig);
}
