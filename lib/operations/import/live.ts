// Reads another tool's objects from a joined cluster.
import pMap from 'p-map';
import { clusterAt } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import { isRecord } from '../../base/json.ts';
import type { Clusters, Connection } from '../../clusters/clusters.ts';
import { SECRET_TYPE } from '../../import/argocd/selectors.ts';
import { isOfFlux } from '../../import/flux/cluster.ts';
import { asBeforeImport, IMPORTED_OWNER } from '../../import/let-go.ts';
import { UnreachableError } from '../../kube/errors.ts';
import type { KubeObject, TypeMeta } from '../../kube/objects.ts';
import { CONFIG_MAPS, isPathSegment, SECRETS } from '../../kube/paths.ts';

const READS_AT_ONCE = 8;
/** A record holds a whole chart. */
const RECORDS_PER_PAGE = 50;

export async function connectTo(clusters: Clusters, name: string): Promise<Connection> {
  const cluster = await clusters.hub.client.get<TargetCluster>(clusterAt(name));
  if (!cluster)
    throw new Error(`there is no cluster ${name}; kubeferry clusters lists them, and kubeferry join adds one`);
  const connection = await clusters.connect(cluster);
  if (connection instanceof UnreachableError) throw new Error(`cannot reach ${name}: ${connection.message}`);
  return connection;
}

async function listKinds(
  { client, discovery }: Connection,
  isWanted: (type: TypeMeta) => boolean,
): Promise<KubeObject[]> {
  const kinds = (await discovery.mapperFor([])).kinds().filter((kind) => kind.listable && isWanted(kind));
  return (await pMap(kinds, (kind) => client.list<KubeObject>(kind), { concurrency: READS_AT_ONCE }))
    .flat()
    .map(asBeforeImport);
}

/** Flux's objects, with the ConfigMaps and Secrets from which they take variables and values. */
export async function readFlux(connection: Connection): Promise<KubeObject[]> {
  const objects = await listKinds(connection, isOfFlux);
  const named = objects.flatMap(({ spec, metadata: { namespace } }) => {
    if (!isRecord(spec)) return [];
    const refs = [spec.valuesFrom, isRecord(spec.postBuild) && spec.postBuild.substituteFrom].flat().filter(isRecord);
    return refs
      .filter(({ name }) => isPathSegment(name))
      .map(({ kind, name }) => ({ ...(kind === 'Secret' ? SECRETS : CONFIG_MAPS), namespace, name: String(name) }));
  });
  const distinct = new Map(named.map((at) => [`${at.plural}/${at.namespace}/${at.name}`, at])).values();
  const read = await pMap(distinct, (at) => connection.client.get<KubeObject>(at), { concurrency: READS_AT_ONCE });
  return [...objects, ...read.filter((object) => object !== undefined)];
}

/** Applications and ApplicationSets, with the Secrets that describe Argo CD's clusters and repositories. */
export async function readArgo(connection: Connection): Promise<KubeObject[]> {
  const isWanted = ({ apiVersion, kind }: TypeMeta): boolean =>
    apiVersion.startsWith('argoproj.io/') && /^Application(Set)?$/.test(kind);
  const lists = await Promise.all([
    listKinds(connection, isWanted),
    connection.client.list<KubeObject>(SECRETS, { labelSelector: SECRET_TYPE }),
  ]);
  return lists.flat();
}

const RECORDS = {
  current: 'owner=helm,status!=superseded',
  withImported: `owner in (helm,${IMPORTED_OWNER}),status!=superseded`,
  all: `owner in (helm,${IMPORTED_OWNER})`,
};

/** Helm's records of one release or of all, oldest first, so that Helm never takes an older one for the latest. */
export async function readRecords(
  { client }: Connection,
  only: { namespace?: string; name: string } | undefined,
  which: keyof typeof RECORDS,
): Promise<KubeObject[]> {
  const labelSelector = `${RECORDS[which]}${only ? `,name=${only.name}` : ''}`;
  const lists = [SECRETS, CONFIG_MAPS].map((resource) =>
    client.list<KubeObject>({ ...resource, namespace: only?.namespace }, { labelSelector, pageSize: RECORDS_PER_PAGE }),
  );
  return (await Promise.all(lists))
    .flat()
    .sort((a, b) => Number(a.metadata.labels?.version) - Number(b.metadata.labels?.version));
}
