import pLimit from 'p-limit';
import { LABEL } from '../../api/names.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import type { RESTMapper, RESTMapping } from '../../kube/discovery.ts';
import { ApiError, hasCode } from '../../kube/errors.ts';
import {
  groupKind,
  groupOf,
  type HasMetadata,
  type KubeObject,
  type Metadata,
  type ObjectRef,
  type TypeMeta,
} from '../../kube/objects.ts';
import { CRD_KIND, crdNameOf } from '../../render/kinds.ts';
import { isDataKind } from '../plan/data-kinds.ts';
import { ApplyError } from '../plan/errors.ts';
import type { Target } from './target.ts';

const READS_AT_ONCE = 16;

interface OwnerReference extends TypeMeta {
  readonly name: string;
  readonly uid: string;
}

/** An object that must not be deleted as a side effect: it holds data, or a Bundle delivered it. */
export interface Dependent {
  readonly ref: ObjectRef;
  readonly metadata: Metadata;
}

export interface Cascade {
  readonly dependents: readonly Dependent[];
  /** Set if some objects could not be read, so that `dependents` may lack some. */
  readonly unreadable?: ApiError;
}

interface OwnerIndex {
  /** By the uid of each direct or indirect owner, and by the name of that owner's CRD. */
  readonly dependents: Map<string, Set<Dependent>>;
  unreadable?: ApiError;
}

/**
 * Finds what the garbage collector would delete along with an object. Kubernetes has no lookup from an owner to its
 * dependents, so this lists the kinds that matter and follows their `ownerReferences` upwards, once for each namespace.
 */
export class CascadeFinder {
  readonly #target: Target;
  readonly #mapper: RESTMapper;
  readonly #entries: () => Promise<readonly Entry[]>;
  readonly #limit = pLimit(READS_AT_ONCE);
  readonly #indexes = new Map<string | undefined, Promise<OwnerIndex>>();
  readonly #owners = new Map<string, Promise<HasMetadata | undefined>>();

  /** `entries` gives the inventory entries whose kinds are searched, beside the kinds that hold data. */
  constructor(target: Target, mapper: RESTMapper, entries: () => Promise<readonly Entry[]>) {
    this.#target = target;
    this.#mapper = mapper;
    this.#entries = entries;
  }

  async find(object: KubeObject): Promise<Cascade> {
    // A namespaced object can own only what is in its namespace. A cluster-scoped one can own anything.
    const { namespace, uid = '', name } = object.metadata;
    const index = this.#indexes.get(namespace) ?? this.#buildIndex(namespace);
    this.#indexes.set(namespace, index);
    const { dependents, unreadable } = await index;
    const ofInstances = groupKind(object) === CRD_KIND ? dependents.get(name) : undefined;
    return { dependents: [...(dependents.get(uid) ?? []), ...(ofInstances ?? [])], unreadable };
  }

  /** What the Namespace or CRD holds that has a mark or holds data. A kept object may be in no inventory any more. */
  async findContents(container: ObjectRef): Promise<Cascade> {
    const namespace = groupKind(container) === CRD_KIND ? undefined : container.name;
    const mappings = this.#mapper
      .kinds()
      .filter(
        (mapping) => mapping.listable && (namespace ? mapping.namespaced : crdNameOf(mapping) === container.name),
      );
    const found = await Promise.all(
      mappings.map(async (mapping): Promise<Cascade> => {
        const index: OwnerIndex = { dependents: new Map() };
        return { dependents: await this.#list(mapping, namespace, index), unreadable: index.unreadable };
      }),
    );
    // kubeferry lists every kind that it delivers, so a kind that it may not list has no object of a Bundle.
    const unreadable = found.find((one) => one.unreadable && one.unreadable.code !== 403)?.unreadable;
    return { dependents: found.flatMap(({ dependents }) => dependents), unreadable };
  }

  async #buildIndex(namespace: string | undefined): Promise<OwnerIndex> {
    const index: OwnerIndex = { dependents: new Map() };
    const isDelivered = await this.#deliveredKinds(namespace);
    const mappings = this.#mapper
      .kinds()
      .filter((mapping) => mapping.listable && (mapping.namespaced || !namespace))
      .filter((mapping) => isDataKind(mapping) || isDelivered(mapping));
    const found = await Promise.all(mappings.map((mapping) => this.#list(mapping, namespace, index)));
    const owned = found.flat().filter(({ metadata }) => metadata.ownerReferences?.length);
    await Promise.all(owned.map((dependent) => this.#addToOwners(dependent, index)));
    return index;
  }

  /** An inventory that cannot be read may list any kind. The objects' own marks still say whose they are. */
  async #deliveredKinds(namespace: string | undefined): Promise<(type: TypeMeta) => boolean> {
    try {
      const entries = (await this.#entries()).filter((entry) => !namespace || entry.namespace === namespace);
      const kinds = new Set(entries.map(groupKind));
      return (type) => kinds.has(groupKind(type));
    } catch (error) {
      if (error instanceof ApplyError) return () => true;
      throw error;
    }
  }

  async #list(mapping: RESTMapping, namespace: string | undefined, index: OwnerIndex): Promise<Dependent[]> {
    const isData = isDataKind(mapping);
    const options = { metadataOnly: true, labelSelector: isData ? undefined : LABEL.cluster };
    const list = (): Promise<HasMetadata[]> => this.#target.adminClient.list({ ...mapping, namespace }, options);
    return ((await this.#read(mapping, list, index)) ?? []).flatMap(({ metadata }): Dependent | [] => {
      const owner = wasWrittenByUs(metadata) ? parseOwner(metadata) : undefined;
      if (metadata.deletionTimestamp || !(isData || owner)) return [];
      const { apiVersion, kind } = mapping;
      return {
        metadata,
        ref: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, secretParts: owner?.secretParts },
      };
    });
  }

  /** A dependent goes only when all its owners have, but any one counts here: the others may be deleted next. */
  async #addToOwners(dependent: Dependent, index: OwnerIndex): Promise<void> {
    const add = (id: string): unknown =>
      index.dependents.set(id, (index.dependents.get(id) ?? new Set()).add(dependent));
    const references = new Map<string, OwnerReference>();
    const follow = ({ ownerReferences = [] }: Metadata): void => {
      for (const reference of ownerReferences as OwnerReference[]) references.set(reference.uid, reference);
    };
    follow(dependent.metadata);
    // The loop also visits what `follow` adds, and visits no uid twice.
    for (const [uid, reference] of references) {
      add(uid);
      const mapping =
        this.#mapper.findAnyVersion(reference) ??
        (await this.#target.discovery.mapperFor([reference])).findAnyVersion(reference);
      if (!mapping) continue;
      add(crdNameOf(mapping));
      const at = {
        ...mapping,
        name: reference.name,
        namespace: mapping.namespaced ? dependent.ref.namespace : undefined,
      };
      const get = (): Promise<HasMetadata | undefined> => this.#target.adminClient.get(at, { metadataOnly: true });
      const reading = this.#owners.get(uid) ?? this.#read(mapping, get, index);
      this.#owners.set(uid, reading);
      const owner = await reading;
      if (owner?.metadata.uid === uid) follow(owner.metadata);
    }
  }

  /** A missing right, or a custom kind whose conversion webhook is down, may last, so it is noted and not thrown. */
  async #read<T>(mapping: RESTMapping, request: () => Promise<T>, index: OwnerIndex): Promise<T | undefined> {
    try {
      return await this.#limit(request);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      if (!(error instanceof ApiError) || (error.code !== 403 && isBuiltInGroup(groupOf(mapping.apiVersion))))
        throw error;
      index.unreadable ??= error;
      return undefined;
    }
  }
}
