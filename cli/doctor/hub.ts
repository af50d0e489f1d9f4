import { crds } from '../../lib/api/crds.ts';
import type { Lease } from '../../lib/api/heartbeat.ts';
import { HEARTBEATS } from '../../lib/api/heartbeat.ts';
import { bucketOf, FUNCTIONS_GROUP } from '../../lib/api/names.ts';
import type { TargetCluster } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { admissionPolicies } from '../../lib/operations/install/admission.ts';
import { installedObjects, locate } from '../../lib/operations/install/objects.ts';
import { shardHealth } from '../../lib/operations/status/watcher-health.ts';
import { type Diagnosis, denied, fault, ok, type ResourceAttributes } from './check.ts';

export const INSTALL = 'run kubeferry install';
const MAX_CLUSTERS_PER_SHARD = 100;

interface RbacObject extends KubeObject {
  readonly rules?: readonly Partial<Record<'apiGroups' | 'resources' | 'verbs' | 'resourceNames', string[]>>[];
  readonly roleRef?: { readonly name: string };
}

/** A dry run tells whether `install` would change a CRD, whatever defaults the server has filled in. */
export async function checkCrds(hub: KubeClient): Promise<Diagnosis> {
  for (const crd of crds()) {
    const { name } = crd.metadata;
    const live = await hub.get(locate(crd), { metadataOnly: true });
    if (!live) return fault(`${name} is not installed`, INSTALL);
    if (live.metadata.deletionTimestamp)
      return fault(`${name} is being deleted`, `finish with kubeferry uninstall, then ${INSTALL}`);
    const applied = await hub.apply(locate(crd), crd, {}, { dryRun: true, metadataOnly: true });
    if (applied.metadata.generation !== live.metadata.generation) {
      return fault(`${name} differs from this version's`, `${INSTALL} from the version that is deployed`);
    }
  }
  return ok('installed and current');
}

/** Without the admission policies nothing fails, and anyone who may write a Bundle may approve it in any name. */
export async function checkPolicies(hub: KubeClient): Promise<Diagnosis> {
  const found = await Promise.all(admissionPolicies().map((object) => hub.get(locate(object), { metadataOnly: true })));
  return found.every(Boolean)
    ? ok('the hub checks approvals and their authors')
    : fault('an admission policy is missing, so the hub does not check approvals', INSTALL);
}

function rightsIn({ rules = [], metadata: { namespace } }: RbacObject): ResourceAttributes[] {
  return rules.flatMap(({ apiGroups: [group = ''] = [], resources = [], verbs = [], resourceNames = [undefined] }) =>
    resources.flatMap((path) => {
      const [resource = '', subresource] = path.split('/');
      return verbs.flatMap((verb) =>
        resourceNames.map((name) => ({ verb, group, resource, subresource, namespace, name })),
      );
    }),
  );
}

export async function checkPermissions(hub: KubeClient): Promise<Diagnosis> {
  const objects: RbacObject[] = installedObjects();
  const bound = objects.filter(({ metadata }) => objects.some(({ roleRef }) => roleRef?.name === metadata.name));
  const missing = await denied(hub, bound.flatMap(rightsIn), FUNCTIONS_GROUP);
  return missing.length > 0
    ? fault(`the group ${FUNCTIONS_GROUP} may not ${listSome(missing)}`, INSTALL)
    : ok(`the group ${FUNCTIONS_GROUP} has all that it needs`);
}

export async function checkWatcher(hub: KubeClient, fleet: readonly TargetCluster[]): Promise<Diagnosis> {
  const { count: shards, silence } = shardHealth(await hub.list<Lease>(HEARTBEATS), Date.now());
  if (silence) {
    const remedy =
      'start kubeferry run; or, on AWS, read the saved query Errors, and see that the schedules are enabled and the functions can reach the hub';
    return fault(silence.cause, remedy);
  }
  const loads = Map.groupBy(fleet, ({ metadata }) => bucketOf(metadata.name) % shards).values();
  const most = Math.max(0, ...loads.map(({ length }) => length));
  if (most <= MAX_CLUSTERS_PER_SHARD) return ok(shards === 1 ? 'it is running' : `all ${shards} shards are running`);
  const enough = Math.max(shards + 1, Math.ceil(fleet.length / 80));
  return {
    state: 'warning',
    message: `one shard watches ${most} clusters`,
    remedy: `on AWS, deploy with shards set to ${enough}`,
  };
}
