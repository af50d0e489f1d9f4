import { type ConditionState, currentCondition } from '../../lib/api/conditions.ts';
import { FUNCTIONS_GROUP, IDENTITY_ANNOTATION } from '../../lib/api/names.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import type { Clusters } from '../../lib/clusters/clusters.ts';
import { formatIdentity, type Identity, judgeIdentity, recordedIdentity } from '../../lib/clusters/identity.ts';
import { readIdentity } from '../../lib/clusters/verify.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { UnreachableError, type UnreachableReason } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { stateNamespaceOf } from '../../lib/placement/select.ts';
import { type Diagnosis, denied, fault, ok, type ResourceAttributes } from './check.ts';

const NETWORK =
  "let the functions reach its API server's port; a private endpoint needs vpc in the stack, and a security group that admits it";
const AWS_SERVICES = 'in a VPC, give the functions a way to EKS and STS; otherwise wait for the service to recover';
const REJOIN = 'join it again with a kubeconfig that works';

/** By cause: the remedy for a cluster that has a stored kubeconfig, and for one on EKS. */
const REMEDIES: Readonly<Record<UnreachableReason, readonly [string, string]>> = {
  DNS: ['see that the cluster exists, and that the functions can resolve its name', NETWORK],
  Timeout: [NETWORK, NETWORK],
  AWS: [AWS_SERVICES, AWS_SERVICES],
  Connection: ['see that its API server is up', 'see that the cluster is ACTIVE'],
  TLS: [`its certificate is not the one that was stored: ${REJOIN}`, 'see that no proxy stands before it'],
  Unauthorized: [REJOIN, 'give the role an access entry on the cluster, as KubeferryTarget does'],
  Forbidden: [
    "bind the kubeconfig's user to a role on the cluster",
    'list the role in targetRoleArns, let it trust the stack, and give its access entry a policy or groups',
  ],
  Credentials: [REJOIN, 'join it again with the right --eks, --region and --role-arn'],
};

const IDENTITY_REMEDIES: Readonly<Record<string, string>> = {
  ClusterReplaced: 'find out which cluster is meant; it gets nothing until then',
  DuplicateCluster: 'keep one name for each cluster; the second gets nothing',
  IdentityUnknown: "let kubeferry's identity on the cluster get the Namespace kube-system",
};

function identityProblem({ status, reason, message }: ConditionState<string>): Diagnosis | undefined {
  if (!Object.hasOwn(IDENTITY_REMEDIES, reason)) return undefined;
  const state = status === 'False' ? 'fault' : 'warning';
  return { state, message: `${reason}: ${message}`, remedy: IDENTITY_REMEDIES[reason] };
}

function unreachable({ spec }: TargetCluster, reason: string, message: string): Diagnosis {
  const remedies = Object.hasOwn(REMEDIES, reason) ? REMEDIES[reason as UnreachableReason] : REMEDIES.Connection;
  return fault(`${reason}: ${message}`, remedies[spec.eks ? 1 : 0]);
}

function impersonationOf(user: string): ResourceAttributes {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(user) ?? [];
  return {
    verb: 'impersonate',
    group: '',
    resource: name ? 'serviceaccounts' : 'users',
    namespace,
    name: name ?? user,
  };
}

async function checkPermissions(client: KubeClient, cluster: TargetCluster): Promise<Diagnosis> {
  const { hub, tenants = [] } = cluster.spec;
  const group = hub ? FUNCTIONS_GROUP : undefined;
  const lacksSome = (await denied(client, [{ verb: '*', group: '*', resource: '*' }], group)).length > 0;
  if (!lacksSome) return ok('it answers, and any kind can be delivered');
  const namespace = stateNamespaceOf(cluster);
  const verbs = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];
  const inventories = verbs.map((verb) => ({ verb, group: '', resource: 'secrets', namespace }));
  const missing = await denied(
    client,
    [...inventories, ...tenants.map(({ impersonate }) => impersonationOf(impersonate))],
    group,
  );
  const rejoin = hub && `run kubeferry join ${cluster.metadata.name} --hub`;
  if (missing.length > 0)
    return fault(
      `kubeferry may not ${listSome(missing)}`,
      rejoin ?? "grant that to kubeferry's identity on the cluster",
    );
  return {
    state: 'warning',
    message: 'kubeferry is not its administrator, so some kinds may be refused',
    remedy: rejoin ?? 'grant every verb on each kind that Bundles hold',
  };
}

/** What this machine finds when it connects to a cluster. */
interface Probe {
  readonly identity?: Identity;
  readonly permissions: Diagnosis;
}

async function probe(clusters: Clusters, cluster: TargetCluster): Promise<Probe> {
  const connection = await clusters.connect(cluster);
  if (connection instanceof UnreachableError) throw connection;
  const { client } = connection;
  const [identity, permissions] = await Promise.all([readIdentity(client, cluster), checkPermissions(client, cluster)]);
  return { identity, permissions };
}

/** Checks the clusters of one hub. */
export class TargetChecker {
  readonly #clusters: Clusters;
  /** Gains the identities that the functions have not recorded yet, so that two such names for one cluster show. */
  readonly #fleet: HasMetadata[];

  constructor(clusters: Clusters, fleet: readonly TargetCluster[]) {
    this.#clusters = clusters;
    this.#fleet = [...fleet];
  }

  /**
   * Checks that a cluster is reachable, that it is the one that its name stands for, and that kubeferry has the rights
   * it needs there. The Reachable condition takes priority over a request from here, since this machine may have
   * another network and another AWS identity.
   */
  async check(cluster: TargetCluster): Promise<Diagnosis> {
    const seen = currentCondition(cluster, 'Reachable');
    const reported = seen && identityProblem(seen);
    if (seen?.status === 'False') return reported ?? unreachable(cluster, seen.reason, seen.message);
    const unchecked = (why: string): Diagnosis =>
      reported ?? {
        state: 'skipped',
        message: `${seen ? 'the functions last found it reachable' : 'the functions have not tried it yet'}; its rights were not checked: ${why}`,
      };
    const { eks } = cluster.spec;
    if (eks && !eks.roleArn) return unchecked("only the functions can act as the stack's role");
    try {
      const { identity, permissions } = await probe(this.#clusters, cluster);
      return worseOf(permissions, this.#checkIdentity(cluster, identity) ?? reported);
    } catch (error) {
      if (!(error instanceof UnreachableError)) throw error;
      // A stored kubeconfig that is refused here is refused for the functions too.
      const isLocal = eks || (seen && ['DNS', 'Timeout', 'Connection'].includes(error.reason));
      return isLocal ? unchecked(`from here, ${error.message}`) : unreachable(cluster, error.reason, error.message);
    }
  }

  #checkIdentity(cluster: TargetCluster, identity: Identity | undefined): Diagnosis | undefined {
    const verdict = judgeIdentity(cluster, identity, this.#fleet);
    if (identity && verdict.status === 'True' && !recordedIdentity(cluster)) {
      const { name, annotations } = cluster.metadata;
      const value = formatIdentity(name, identity, Date.now());
      this.#fleet.push({ metadata: { name, annotations: { ...annotations, [IDENTITY_ANNOTATION]: value } } });
    }
    return identityProblem(verdict);
  }
}

/** Two warnings are both told. */
function worseOf(permissions: Diagnosis, identity: Diagnosis | undefined): Diagnosis {
  if (!identity || (permissions.state === 'fault' && identity.state !== 'fault')) return permissions;
  if (permissions.state !== 'warning' || identity.state !== 'warning') return identity;
  const [message, remedy] = [
    `${permissions.message}; ${identity.message}`,
    `${permissions.remedy}; ${identity.remedy}`,
  ];
  return { state: 'warning', message, remedy };
}
