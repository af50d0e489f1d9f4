import { valueAt } from '../../base/pointers.ts';
import { groupKind, type KubeObject, type TypeMeta } from '../../kube/objects.ts';

/** By API group, the kinds whose deletion loses what no manifest can bring back. */
const DATA_KINDS: Readonly<Record<string, readonly string[]>> = {
  '': ['Namespace', 'PersistentVolume', 'PersistentVolumeClaim'],
  'apiextensions.k8s.io': ['CustomResourceDefinition'],
  // Volumes and buckets.
  'snapshot.storage.k8s.io': ['VolumeSnapshot', 'VolumeSnapshotContent'],
  'longhorn.io': ['Volume'],
  'ceph.rook.io': ['CephCluster', 'CephBlockPool', 'CephFilesystem', 'CephObjectStore'],
  'cdi.kubevirt.io': ['DataVolume'],
  'minio.min.io': ['Tenant'],
  'objectbucket.io': ['ObjectBucketClaim'],
  'objectstorage.k8s.io': ['Bucket', 'BucketClaim'],
  // Databases and message brokers.
  'postgresql.cnpg.io': ['Cluster', 'Database'],
  'acid.zalan.do': ['postgresql'],
  'postgres-operator.crunchydata.com': ['PostgresCluster'],
  'pgv2.percona.com': ['PerconaPGCluster'],
  'pxc.percona.com': ['PerconaXtraDBCluster'],
  'psmdb.percona.com': ['PerconaServerMongoDB'],
  'mysql.oracle.com': ['InnoDBCluster'],
  'k8s.mariadb.com': ['MariaDB', 'Database'],
  'mongodbcommunity.mongodb.com': ['MongoDBCommunity'],
  'elasticsearch.k8s.elastic.co': ['Elasticsearch'],
  'opensearch.opster.io': ['OpenSearchCluster'],
  'cassandra.datastax.com': ['CassandraDatacenter'],
  'k8ssandra.io': ['K8ssandraCluster'],
  'clickhouse.altinity.com': ['ClickHouseInstallation'],
  'crdb.cockroachlabs.com': ['CrdbCluster'],
  'pingcap.com': ['TidbCluster'],
  'databases.spotahome.com': ['RedisFailover'],
  'kafka.strimzi.io': ['Kafka', 'KafkaNodePool', 'KafkaTopic'],
  'rabbitmq.com': ['RabbitmqCluster', 'Queue', 'Vhost'],
  // Whole clusters.
  'cluster.x-k8s.io': ['Cluster'],
  'eks.services.k8s.aws': ['Cluster'],
  'eks.aws.upbound.io': ['Cluster'],
  // Cloud resources, through AWS Controllers for Kubernetes, Crossplane and Config Connector.
  's3.services.k8s.aws': ['Bucket'],
  'rds.services.k8s.aws': ['DBCluster', 'DBInstance'],
  'dynamodb.services.k8s.aws': ['Table'],
  'efs.services.k8s.aws': ['FileSystem'],
  'ecr.services.k8s.aws': ['Repository'],
  'kms.services.k8s.aws': ['Key'],
  'sqs.services.k8s.aws': ['Queue'],
  's3.aws.upbound.io': ['Bucket'],
  'rds.aws.upbound.io': ['Cluster', 'Instance'],
  'dynamodb.aws.upbound.io': ['Table'],
  'efs.aws.upbound.io': ['FileSystem'],
  'kms.aws.upbound.io': ['Key'],
  's3.aws.m.upbound.io': ['Bucket'],
  'rds.aws.m.upbound.io': ['Cluster', 'Instance'],
  'dynamodb.aws.m.upbound.io': ['Table'],
  's3.aws.crossplane.io': ['Bucket'],
  'database.aws.crossplane.io': ['RDSInstance'],
  'storage.cnrm.cloud.google.com': ['StorageBucket'],
  'sql.cnrm.cloud.google.com': ['SQLInstance', 'SQLDatabase'],
};

const GROUP_KINDS = new Set(
  Object.entries(DATA_KINDS).flatMap(([group, kinds]) => kinds.map((kind) => (group ? `${kind}.${group}` : kind))),
);

/** Whether every object of this kind holds data. */
export function isDataKind(type: TypeMeta): boolean {
  return GROUP_KINDS.has(groupKind(type));
}

/** Whether the object holds data by its own kind and spec. What the garbage collector would take with it is not counted. */
export function holdsData(object: KubeObject): boolean {
  if (groupKind(object) !== 'StatefulSet.apps') return isDataKind(object);
  return valueAt(object, '/spec/persistentVolumeClaimRetentionPolicy/whenDeleted') === 'Delete';
}
