// What `join` checks before it writes. The functions check again, since they may reach what this machine cannot.
import pMap from 'p-map';
import { CLONE_ANNOTATION, IDENTITY_ANNOTATION, REPLACED_ANNOTATION } from '../../api/names.ts';
import { TARGET_CLUSTERS } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import { kubeconfigSecretOf } from '../../clusters/clusters.ts';
import {
  describeChange,
  findFirstName,
  formatIdentity,
  type Identity,
  isClone,
  isSameIdentity,
  judgeIdentity,
  recordedIdentity,
} from '../../clusters/identity.ts';
import { parseKubeconfig, selectContext, storedCredentials } from '../../clusters/kubeconfig.ts';
import { namesWithInventories, readIdentity } from '../../clusters/verify.ts';
import { KubeClient } from '../../kube/client.ts';
import { ignoreCodes, isKubeError, UnreachableError } from '../../kube/errors.ts';
import { decodeData } from '../../kube/secrets.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { stateNamespaceOf } from '../../placement/select.ts';

const READS_AT_ONCE = 32;

export interface AdmitRequest {
  /** A self-contained kubeconfig, to store in the Secret that `kubeconfigAt` names. */
  readonly kubeconfig?: string;
  /** The name may come to stand for another cluster. */
  readonly replace?: boolean;
  /** The cluster is a copy of one that has joined, and has that one's uid. */
  readonly clone?: boolean;
}

export interface Admission {
  /** The TargetCluster to write, with its identity if that could be read. */
  readonly cluster: TargetCluster;
  readonly warning?: string;
}

/** How a TargetCluster is reached. An EKS cluster has no client: only the functions are sure to have its role. */
interface Access {
  readonly address?: string;
  readonly client?: KubeClient;
}

interface Probe {
  readonly address?: string;
  readonly identity?: Identity;
  /** The names under which the cluster has inventories. */
  readonly names?: ReadonlySet<string>;
  readonly warning?: string;
}

async function storedKubeconfig(hub: KubeClient, cluster: TargetCluster): Promise<string | undefined> {
  const at = kubeconfigSecretOf(cluster);
  const secret = at && (await hub.get(at).catch(ignoreCodes(403)));
  const key = cluster.spec.kubeconfigSecretRef?.key ?? 'value';
  return secret && decodeData(secret).get(key)?.toString();
}

async function accessTo(hub: KubeClient, cluster: TargetCluster, kubeconfig?: string): Promise<Access> {
  const { eks } = cluster.spec;
  if (eks) return { address: `EKS ${eks.name} in ${eks.region} ${eks.roleArn?.split(':')[4] ?? ''}` };
  if (cluster.spec.hub) return { address: 'the hub', client: hub };
  const text = kubeconfig ?? (await storedKubeconfig(hub, cluster));
  if (!text) return {};
  try {
    const origin = cluster.metadata.name;
    const { server, 'proxy-url': proxy = '' } = selectContext([parseKubeconfig(text, origin)], origin).cluster;
    const address = `${URL.parse(String(server))?.href ?? server} ${proxy}`;
    return { address, client: new KubeClient(storedCredentials(text, origin)) };
  } catch (error) {
    if (error instanceof SourceError || error instanceof UnreachableError) return {};
    throw error;
  }
}

async function probe(hub: KubeClient, cluster: TargetCluster, kubeconfig?: string): Promise<Probe> {
  const { address, client } = await accessTo(hub, cluster, kubeconfig);
  if (!client) return { address };
  try {
    const identity = await readIdentity(client, cluster);
    if (!identity) return { address, warning: judgeIdentity(cluster, identity, []).message };
    return { address, identity, names: await namesWithInventories(client, identity.stateNamespace) };
  } catch (error) {
    if (!isKubeError(error)) throw error;
    return { address, warning: `${cluster.metadata.name} cannot be reached from here: ${error.message}` };
  } finally {
    if (client !== hub) client.close();
  }
}

/** What the name has stood for until now. The cluster is asked only if the name has no recorded identity. */
async function probeBefore(hub: KubeClient, before: TargetCluster): Promise<Probe> {
  const identity = recordedIdentity(before);
  return identity ? { address: (await accessTo(hub, before)).address, identity } : probe(hub, before);
}

/** Says how the name would come to stand for another cluster, as far as that can be told from here. */
function findChange(
  before: TargetCluster,
  wanted: TargetCluster,
  was?: Identity,
  found?: Identity,
): string | undefined {
  if (was && found) return isSameIdentity(was, found) ? undefined : describeChange(was, found);
  const [from, to] = [before.spec.eks, wanted.spec.eks];
  if (from && to && (from.name !== to.name || from.region !== to.region))
    return `it was the EKS cluster ${from.name} in ${from.region}`;
  const stateNamespace = stateNamespaceOf(wanted);
  return was && was.stateNamespace !== stateNamespace ? describeChange(was, { ...was, stateNamespace }) : undefined;
}

async function refuseSecondName(hub: KubeClient, wanted: TargetCluster, found: Probe): Promise<void> {
  const { name } = wanted.metadata;
  const { identity, address, names } = found;
  const others = (await hub.list<TargetCluster>(TARGET_CLUSTERS)).filter(
    (other) => other.metadata.name !== name && stateNamespaceOf(other) === stateNamespaceOf(wanted),
  );
  const refuse = (first: string, hint = ''): never => {
    const remedy = `to rename it, run kubeferry leave ${first} first, which deletes nothing there${hint}`;
    throw new Error(`${name} is not joined, as that cluster is already joined as ${first}: ${remedy}`);
  };
  const suspects = others.filter((other) => {
    const recorded = recordedIdentity(other);
    return !identity || !recorded || isSameIdentity(recorded, identity);
  });
  const accesses = await pMap(suspects, (other) => accessTo(hub, other), { concurrency: READS_AT_ONCE });
  const atSameAddress = suspects.find((_, index) => address !== undefined && accesses[index]?.address === address);
  if (atSameAddress)
    refuse(atSameAddress.metadata.name, isClone(wanted) ? '; --clone is for a copy at another address' : '');
  if (!identity || isClone(wanted)) return;

  const hint = '; if this is a copy of it, add --clone';
  const first = findFirstName({ metadata: { name } }, identity, suspects);
  if (first !== undefined) refuse(first, hint);
  // A name that has delivered here, and whose identity the functions have not recorded yet.
  for (const other of suspects.filter((one) => !recordedIdentity(one) && names?.has(one.metadata.name))) {
    if (isSameIdentity((await probe(hub, other)).identity, identity)) refuse(other.metadata.name, hint);
  }
}

function withAnnotation(cluster: TargetCluster, key: string, value: string | undefined): TargetCluster {
  const { [key]: _, ...others } = cluster.metadata.annotations ?? {};
  const annotations = value === undefined ? others : { ...others, [key]: value };
  return { ...cluster, metadata: { ...cluster.metadata, annotations } };
}

function withCloneMark(cluster: TargetCluster, isMarked: boolean): TargetCluster {
  return withAnnotation(cluster, CLONE_ANNOTATION, isMarked ? 'true' : undefined);
}

/** With another state namespace alone it is the same cluster, which keeps its renderings. */
function withReplacedMark(
  before: TargetCluster,
  wanted: TargetCluster,
  was?: Identity,
  found?: Identity,
): TargetCluster {
  const isOther = was && found ? was.uid !== found.uid : findChange(before, wanted) !== undefined;
  return isOther ? withAnnotation(wanted, REPLACED_ANNOTATION, new Date().toISOString()) : wanted;
}

function withIdentity(cluster: TargetCluster, identity: Identity | undefined): TargetCluster {
  const value = identity && formatIdentity(cluster.metadata.name, identity, Date.now());
  return withAnnotation(cluster, IDENTITY_ANNOTATION, value);
}

/** Throws if the name would come to point at another cluster without `replace`, or be a cluster's second name. */
export async function admit(
  hub: KubeClient,
  { kubeconfig, replace, clone }: AdmitRequest,
  before: TargetCluster | undefined,
  wanted: TargetCluster,
): Promise<Admission> {
  const { name } = wanted.metadata;
  const [found, old] = await Promise.all([probe(hub, wanted, kubeconfig), before && probeBefore(hub, before)]);
  const change = before && findChange(before, wanted, old?.identity, found.identity);
  if (change && !replace)
    throw new Error(
      `${name} is not changed, as it would point at another cluster (${change}): to accept that, add --replace`,
    );

  const marked = before ? withReplacedMark(before, wanted, old?.identity, found.identity) : wanted;
  const cluster = withCloneMark(marked, clone || (isClone(before) && !change));
  const isAsBefore = !change && !clone && old !== undefined && old.address === found.address;
  if (!isAsBefore) await refuseSecondName(hub, cluster, found);

  // The functions record an identity that is left out here, and decide between two names that both have none.
  const isConfirmed = !change && (found.identity !== undefined || !replace);
  const keepsRecord = recordedIdentity(before) ? isConfirmed : isAsBefore;
  return { cluster: keepsRecord ? cluster : withIdentity(cluster, found.identity), warning: found.warning };
}
