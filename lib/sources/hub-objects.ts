import { ADMIN_NAMESPACE, HUB_OBJECTS_LABEL, UPDATE_ANNOTATION } from '../api/names.ts';
import type { Bundle, HubObjects } from '../api/types.ts';
import type { Connection } from '../clusters/clusters.ts';
import { hasCode, isNotServed } from '../kube/errors.ts';
import { groupKind, type KubeObject, nameOf, type ObjectRef } from '../kube/objects.ts';
import { matchesSelector } from '../kube/selector.ts';
import { SourceError } from '../manifests/manifest.ts';
import { trackingKeys } from '../manifests/other-tools.ts';
import { readInline, type SourcedManifest } from '../manifests/read.ts';
import type { Original } from '../revisions/snapshot.ts';
import { templateReferences, withPortableReferences } from './cluster-class.ts';
import { type SourceReads, toSourceRead } from './reads.ts';

/** A manifest made from an object on the hub. */
export interface HubObjectCopy {
  readonly sourced: SourcedManifest;
  readonly original: Original;
}

function without(record: Record<string, string> | undefined, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(record ?? {}).filter(([key]) => !keys.includes(key)));
}

/** Reads the `hubObjects` sources of one Bundle, and adds each list that it makes to `log`. */
export class HubObjectReader {
  readonly #hub: Connection;
  readonly #bundle: Bundle;
  readonly #log: SourceReads;
  readonly #lists = new Map<string, Promise<KubeObject[]>>();

  constructor(hub: Connection, bundle: Bundle, log: SourceReads) {
    this.#hub = hub;
    this.#bundle = bundle;
    this.#log = log;
  }

  async read(source: HubObjects): Promise<HubObjectCopy[]> {
    const objects = await this.#list(source);
    if (objects.length === 0) throw new SourceError(`hubObjects: no ${source.kind} on the hub matches`);
    const copies = objects.map((object) =>
      source.followReferences ? this.#withTemplates(object) : [this.#copy(object)],
    );
    return (await Promise.all(copies)).flat();
  }

  get #changesNamespace(): boolean {
    const { namespace, namespaceSelector } = this.#bundle.spec.targets ?? {};
    return namespace !== undefined || namespaceSelector !== undefined;
  }

  /** Rule 1: a copy has no uid, owners or finalizers, and none of the labels by which other tools track the original. */
  #copy(object: KubeObject, extra?: Original): HubObjectCopy {
    const { name, namespace, uid, labels, annotations } = object.metadata;
    const marks = trackingKeys(object);
    const metadata = {
      name,
      namespace: this.#changesNamespace ? undefined : namespace,
      labels: without(labels, marks.labels),
      annotations: {
        ...(!this.#bundle.spec.policy?.update && { [UPDATE_ANNOTATION]: 'CreateOnly' }),
        ...without(annotations, marks.annotations),
      },
    };
    const origin = `hubObjects ${nameOf({ kind: object.kind, namespace, name })}`;
    const [sourced] = readInline([{ ...object, metadata }], origin);
    if (!sourced) throw new SourceError(`${origin} is not an object`);
    return { sourced, original: { namespace, uid, ...extra } };
  }

  /** Copies a ClusterClass and the templates that it refers to. */
  async #withTemplates(clusterClass: KubeObject): Promise<HubObjectCopy[]> {
    const references = templateReferences(clusterClass);
    const found = await Promise.all(references.map((reference) => this.#findTemplate(reference)));
    const object = withPortableReferences(clusterClass, this.#changesNamespace);
    const templates = found.filter((template) => typeof template !== 'string');
    const after = references.map(({ apiVersion, kind, name }) => ({ apiVersion, kind, name }));
    const error = found.find((template) => typeof template === 'string');
    return [...templates.map((template) => this.#copy(template)), this.#copy(object, { after, error })];
  }

  /** The template, or a message that says why there is none. A missing template fails its ClusterClass, not the Bundle. */
  async #findTemplate({ apiVersion, kind, namespace, name }: ObjectRef): Promise<KubeObject | string> {
    try {
      const template = (await this.#list({ apiVersion, kind, namespace })).find(
        ({ metadata }) => metadata.name === name,
      );
      return template ?? `it refers to ${nameOf({ kind, namespace, name })}, which is not on the hub`;
    } catch (error) {
      if (error instanceof SourceError) return error.message;
      throw error;
    }
  }

  #list(source: HubObjects): Promise<KubeObject[]> {
    const id = JSON.stringify([source.apiVersion, source.kind, source.namespace, source.labelSelector]);
    const list = this.#lists.get(id) ?? this.#fetch(source);
    this.#lists.set(id, list);
    return list;
  }

  /** A kind that cannot be listed cannot be watched either, so the Bundle needs a retry to notice when it can. */
  #cannotList(cause: string): SourceError {
    this.#log.needsRetry = true;
    return new SourceError(`hubObjects: ${cause}`);
  }

  async #fetch(source: HubObjects): Promise<KubeObject[]> {
    const bundleNamespace = this.#bundle.metadata.namespace;
    const mapping = (await this.#hub.discovery.mapperFor([source])).findExact(source);
    const unserved = `the hub does not serve ${source.kind} in ${source.apiVersion}`;
    if (!mapping) throw this.#cannotList(unserved);
    const namespace = mapping.namespaced ? (source.namespace ?? bundleNamespace) : undefined;
    // Rule 11.
    if (bundleNamespace !== ADMIN_NAMESPACE && namespace !== bundleNamespace) {
      throw new SourceError(
        `hubObjects: a Bundle outside the namespace ${ADMIN_NAMESPACE} reads only its own namespace`,
      );
    }
    const target = {
      apiVersion: mapping.apiVersion,
      plural: mapping.plural,
      namespace,
      labelSelector: source.labelSelector,
    };
    const objects = await this.#hub.client.list(target).catch((error: unknown) => {
      if (isNotServed(error)) throw this.#cannotList(unserved);
      if (!hasCode(error, 403)) throw error;
      const remedy = `an admin can allow it with a ClusterRole labelled ${HUB_OBJECTS_LABEL}=true`;
      throw this.#cannotList(`kubeferry may not list ${groupKind(source)} on the hub; ${remedy}`);
    });
    this.#log.reads.push(toSourceRead(target, objects));
    return objects.filter(
      ({ metadata }) => !metadata.deletionTimestamp && matchesSelector(source.labelSelector ?? {}, metadata.labels),
    );
  }
}
