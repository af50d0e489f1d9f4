import type { DeliveryKey } from '../shared/api/names.ts';
import type { HealthCheck, TargetCluster } from '../shared/api/types.ts';
import type { KubeClient } from '../shared/kube/client.ts';
import type { Connection } from '../shared/kube/clusters.ts';
import type { KubeObject, ObjectRef } from '../shared/kube/objects.ts';
import type { Kinds } from '../shared/plan/kinds.ts';
import type { Observed } from '../shared/plan/observe.ts';
import type { Rendered } from '../shared/plan/render.ts';
import type { Controllers } from '../shared/plan/shared-fields.ts';
import type { RevisionStore } from '../shared/revisions/store.ts';
import type { SourceReader } from '../shared/sources/source-reader.ts';
import type { Action } from '../shared/telemetry/events.ts';
import type { Ledger } from './ledger.ts';
import type { Neighbours } from './neighbours.ts';
import type { OwnAccess } from './own-access.ts';

export const WRITES_AT_ONCE = 32;

export interface Hub extends Connection {
  readonly revisions: RevisionStore;
  readonly sources: SourceReader;
}

/** One Delivery's way to its cluster. */
export interface Target {
  readonly key: DeliveryKey;
  readonly cluster: TargetCluster;
  /** As the cluster's own identity, which keeps the inventories. */
  readonly connection: Connection;
  /** As the tenant, if there is one. Every object of the Bundle is read and written through it. */
  readonly client: KubeClient;
}

/** What a pass did to one object, or in a dry run, would do. */
export interface Change {
  readonly action: Action;
  readonly ref: ObjectRef;
  readonly uid?: string;
  readonly note?: string;
  /** Only a dry run keeps the object as it is and as it would be. */
  readonly before?: KubeObject;
  readonly after?: KubeObject;
}

export interface PassOptions {
  readonly dryRun: boolean;
  readonly now: () => number;
  /** No write starts after this time. */
  readonly stopAt: number;
}

/** What the steps of one pass share. */
export interface Pass extends Target, PassOptions {
  readonly hub: Hub;
  readonly kinds: Kinds;
  readonly healthChecks?: readonly HealthCheck[];
  readonly ledger: Ledger;
  /** By key, kept current as the pass writes. */
  readonly live: Map<string, Observed>;
  /** The keys of objects that something depends on, which stay in `live` whole. */
  readonly keepsWhole: ReadonlySet<string>;
  /** The manifests whose update is planned or under way, and may become a delete and a create. */
  readonly replaceable: Set<Rendered>;
  readonly changes: Map<string, Change>;
  /** The keys of objects whose delete or hand-over got no answer in this pass. */
  readonly unanswered: Set<string>;
  readonly controllers: Controllers;
  readonly neighbours: Neighbours;
  readonly ownAccess: OwnAccess;
}

/** Runs `load` when it is first asked for, and only then. */
export function once<T>(load: () => Promise<T>): () => Promise<T> {
  let loaded: Promise<T> | undefined;
  return () => {
    loaded ??= load();
    return loaded;
  };
}
