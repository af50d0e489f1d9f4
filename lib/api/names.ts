import { digest } from '../base/json.ts';

export const GROUP = 'kubeferry.dev';
export const API_VERSION = 'kubeferry.dev/v1alpha1';
export const ADMIN_NAMESPACE = 'kubeferry';
export const DEFAULT_STATE_NAMESPACE = 'kubeferry-state';
export const FINALIZER = 'kubeferry.dev/removal';
/** The Kubernetes group that `install` binds to the functions' roles on the hub. */
export const FUNCTIONS_GROUP = 'kubeferry:functions';
/** The groups of the pull and webhook functions, which have fewer rights. */
export const PULL_GROUP = 'kubeferry:pull';
export const WEBHOOK_GROUP = 'kubeferry:webhook';
/** In each namespace that takes webhooks: the Secret whose key `token` they are signed with. */
export const WEBHOOK_SECRET = 'kubeferry-webhook';
/** One Lease per watch shard, in the admin namespace, is named by this prefix and the shard's index. */
export const HEARTBEAT_PREFIX = 'kubeferry-watch-';
export const HEARTBEAT_SECONDS = 60;
/** On a shard's Lease: how many shards there are. */
export const SHARDS_ANNOTATION = 'kubeferry.dev/shards';

/** `push` keeps manifests in immutable Secrets named by this prefix, the Bundle and their content. */
export const SOURCE_PREFIX = 'kubeferry.source.';

export const LABEL = {
  bundle: 'kubeferry.dev/bundle',
  cluster: 'kubeferry.dev/cluster',
  /** On a Delivery: lets a watch shard select its own. */
  bucket: 'kubeferry.dev/bucket',
  /** On a Secret of ours: `source`, `rotation`, or `revision`, `inventory` or `report`, each also with `-part`. */
  holds: 'kubeferry.dev/holds',
} as const;

/** What the command line, or anyone with kubectl, writes on a Bundle to steer it. */
export const CONTROL_ANNOTATIONS = {
  /** `true`: deleting the Bundle leaves its objects on every cluster. */
  orphan: 'kubeferry.dev/orphan',
  /** Any new value runs a fresh pass on every cluster. */
  sync: 'kubeferry.dev/sync',
  /** A time. A later one than a target has seen lets the hub overwrite a target that is ahead of it. */
  force: 'kubeferry.dev/force',
  /** `REVISION/GENERATION`: while the Bundle is at both, its prunes do not wait for the revision to be proven. */
  pruneFirst: 'kubeferry.dev/prune-first',
  /** A new value, given together with a new `sync`, runs the hooks of each cluster's revision again. */
  rerunHooks: 'kubeferry.dev/rerun-hooks',
  /** Stored with the next revision. */
  note: 'kubeferry.dev/note',
  /** Digests of the paths of the files that held no manifests at the last push. */
  blankFiles: 'kubeferry.dev/blank-files',
} as const;

/** It names the generation too, so that a later rollback to the same revision does not prune first unasked. */
export function pruneFirstValue(revision: number | undefined, generation: number | undefined): string {
  return `${revision}/${generation}`;
}

export const LIMITS = {
  objects: 10_000,
  manifestBytes: 64 * 1024 * 1024,
  /** Objects of one Bundle on one cluster, once `namespaceSelector` has multiplied them. */
  copies: 50_000,
  clusters: 1000,
  deliveries: 100_000,
  listedInStatus: 100,
  /** Each rollout makes workloads unhealthy for a while, and the API server checks each line of each status write. */
  unhealthyInStatus: 20,
  imagesInStatus: 500,
  /** Of approvals, and of suspensions. */
  records: 64,
  reasonLength: 500,
} as const;

/** Clusters are hashed into this many buckets, which are dealt out to the watch shards. */
export const BUCKETS = 240;

export interface BundleKey {
  readonly namespace: string;
  readonly bundle: string;
}

export interface DeliveryKey extends BundleKey {
  readonly cluster: string;
}

export function bundleId(key: BundleKey): string {
  return `${key.namespace}/${key.bundle}`;
}

export function deliveryId(key: DeliveryKey): string {
  return `${key.namespace}/${key.bundle}/${key.cluster}`;
}

/** A name of at most 63 characters that reads like `words` and is unique to `identity`. */
export function hashedName(words: string, identity: string): string {
  return `${words.slice(0, 50).replace(/[.-]+$/, '')}-${digest(identity).slice(0, 12)}`;
}

export function deliveryName(bundle: string, cluster: string): string {
  return hashedName(`${bundle}-${cluster}`, `${bundle}/${cluster}`);
}

export function bucketOf(cluster: string): number {
  return Number.parseInt(digest(cluster).slice(0, 8), 16) % BUCKETS;
}

export function bucketsOfShard(shard: number, shards: number): number[] {
  return Array.from({ length: BUCKETS }, (_, bucket) => bucket).filter((bucket) => bucket % shards === shard);
}

/** On a manifest: how an object that exists is updated. */
export const UPDATE_ANNOTATION = 'kubeferry.dev/update';

/** On a TargetCluster: which cluster the name stands for. It is not in the status, so that a backup as YAML keeps it. */
export const IDENTITY_ANNOTATION = 'kubeferry.dev/identity';

/** On a TargetCluster: when `join --replace` last made the name stand for another cluster. */
export const REPLACED_ANNOTATION = 'kubeferry.dev/replaced-at';

/** On a TargetCluster, with the value `true`: it is a copy of another cluster, and may have that cluster's identity. */
export const CLONE_ANNOTATION = 'kubeferry.dev/clone';

/** On a ClusterRole of the hub, with the value `true`: its rules let `hubObjects` sources read more kinds. */
export const HUB_OBJECTS_LABEL = 'kubeferry.dev/hub-objects';

/** On a TargetCluster, with the value `true`: no Bundle selects it, and each prunes its objects there. */
export const LEAVING_ANNOTATION = 'kubeferry.dev/leaving';

/** On every delivered object: names the Delivery that owns it. */
export const OWNER_ANNOTATION = 'kubeferry.dev/owner';

/** On an object that holds data, with the value `true`: it may be deleted all the same. */
export const DATA_LOSS_ANNOTATION = 'kubeferry.dev/allow-data-loss';

/** On a manifest or a live object: whether the object is deleted once no manifest names it. */
export const PRUNE_ANNOTATION = 'kubeferry.dev/prune';

/** On a live object, with the value `true`: nothing is written to it. */
export const PAUSED_ANNOTATION = 'kubeferry.dev/paused';

/** On a delivered object: JSON pointers to the fields that may hold a value from a secret input. */
export const SECRET_FIELDS_ANNOTATION = 'kubeferry.dev/secret-fields';

/** Added to a live object and removed again, only to move its resourceVersion. */
export const FENCE_ANNOTATION = 'kubeferry.dev/fence';
/** On the object of a hook: which run it was made for. */
export const HOOK_RUN_ANNOTATION = 'kubeferry.dev/hook-run';

/** On a Bundle: `GENERATION:UID:USER`, the user who pushed that generation. The hub refuses any name but the writer's. */
export const AUTHOR_ANNOTATION = 'kubeferry.dev/author';

export const CLAIMED_AT_ANNOTATION = 'kubeferry.dev/claimed-at';
