import { ADMIN_NAMESPACE } from '../api/names.ts';
import type { Bundle, HubObjects, SourceRead } from '../api/types.ts';
import { isRecord } from '../base/json.ts';
import type { Connection } from '../clusters/clusters.ts';
import { hasCode, isUnserved } from '../kube/errors.ts';
import { groupKind, type KubeObject, nameOf, type ObjectRef } from '../kube/objects.ts';
import { matches } from '../kube/selector.ts';
import { SourceError } from '../manifests/manifest.ts';
import { trackingMarks } from '../manifests/other-tools.ts';
import { readInline, type SourcedManifest } from '../manifests/read.ts';
import type { Original } from '../revisions/snapshot.ts';
import { readOf } from './reads.ts';

const UPDATE_ANNOTATION = 'kubeferry.dev/update';
const REFERENCE_FIELDS = new Set(['ref', 'templateRef', 'remediationTemplate']);
/** Free-form parts of a ClusterClass, in which a field called `ref` means something else. */
const FREE_FORM_FIELDS = new Set(['variables', 'patches', 'metadata']);

/** What has been looked at on the hub, so that a change to it is noticed. */
export interface SourceReads {
  readonly reads: SourceRead[];
  /** A kind that cannot be listed cannot be watched either, so only a retry will notice when it can. */
  needsRetry: boolean;
}

export interface Copy {
  readonly located: SourcedManifest;
  readonly original: Original;
}

type Reference = { -readonly [Field in keyof ObjectRef]: ObjectRef[Field] } & Record<string, unknown>;

function referencesIn(value: unknown, field = ''): Reference[] {
  if (Array.isArray(value)) return value.flatMap((item) => referencesIn(item));
  if (!isRecord(value) || FREE_FORM_FIELDS.has(field)) return [];
  const isReference =
    REFERENCE_FIELDS.has(field) && ['apiVersion', 'kind', 'name'].every((key) => typeof value[key] === 'string');
  return isReference ? [value as Reference] : Object.entries(value).flatMap(([key, child]) => referencesIn(child, key));
}

function without(record: Record<string, string> | undefined, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(record ?? {}).filter(([key]) => !keys.includes(key)));
}

/** Reads the `hubObjects` sources of one Bundle, and notes all that it looks at. */
export class HubObjectReader {
  readonly #hub: Connection;
  readonly #bundle: Bundle;
  readonly #trail: SourceReads;
  readonly #lists = new Map<string, Promise<KubeObject[]>>();

  constructor(hub: Connection, bundle: Bundle, trail: SourceReads) {
    this.#hub = hub;
    this.#bundle = bundle;
    this.#trail = trail;
  }

  async read(source: HubObjects): Promise<Copy[]> {
    const objects = await this.#list(source);
    if (objects.length === 0) throw new SourceError(`hubObjects: no ${source.kind} on the hub matches`);
    const copies = objects.map((object) =>
      source.followReferences ? this.#withTemplates(object) : [this.#copy(object)],
    );
    return (await Promise.all(copies)).flat();
  }

  get #moves(): boolean {
    const { namespace, namespaceSelector } = this.#bundle.spec.targets ?? {};
    return namespace !== undefined || namespaceSelector !== undefined;
  }

  /** Rule 1: a copy keeps none of what ties the original to its place. */
  #copy(object: KubeObject, extra?: Original): Copy {
    const { name, namespace, uid, labels, annotations } = object.metadata;
    const marks = trackingMarks(object);
    const metadata = {
      name,
      namespace: this.#moves ? undefined : namespace,
      labels: without(labels, marks.labels),
      annotations: {
        ...(!this.#bundle.spec.policy?.update && { [UPDATE_ANNOTATION]: 'CreateOnly' }),
        ...without(annotations, marks.annotations),
      },
    };
    const origin = `hubObjects ${nameOf({ kind: object.kind, namespace, name })}`;
    const [located] = readInline([{ ...object, metadata }], origin);
    if (!located) throw new SourceError(`${origin} is not an object`);
    return { located, original: { namespace, uid, ...extra } };
  }

  async #withTemplates(owner: KubeObject): Promise<Copy[]> {
    const object = structuredClone(owner);
    const references = referencesIn(object.spec);
    const found = await Promise.all(references.map((reference) => this.#find(reference, owner.metadata.namespace)));
    for (const reference of references) {
      delete reference.uid;
      delete reference.resourceVersion;
      if (reference.namespace && this.#moves) reference.namespace = '{{ferry targetNamespace}}';
    }
    const templates = found.filter((template) => typeof template !== 'string');
    const after = references.map(({ apiVersion, kind, name }) => ({ apiVersion, kind, name }));
    const error = found.find((template) => typeof template === 'string');
    return [...templates.map((template) => this.#copy(template)), this.#copy(object, { after, error })];
  }

  /** The template, or why there is none. That fails its class alone. */
  async #find(reference: ObjectRef, home: string | undefined): Promise<KubeObject | string> {
    const { apiVersion, kind, namespace = home, name } = reference;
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

  #gap(cause: string): SourceError {
    this.#trail.needsRetry = true;
    return new SourceError(`hubObjects: ${cause}`);
  }

  async #fetch(source: HubObjects): Promise<KubeObject[]> {
    const home = this.#bundle.metadata.namespace;
    const served = (await this.#hub.discovery.mapperFor([source])).exactly(source);
    const unserved = `the hub does not serve ${source.kind} in ${source.apiVersion}`;
    if (!served) throw this.#gap(unserved);
    const namespace = served.namespaced ? (source.namespace ?? home) : undefined;
    // Rule 11.
    if (home !== ADMIN_NAMESPACE && namespace !== home) {
      throw new SourceError(
        `hubObjects: a Bundle outside the namespace ${ADMIN_NAMESPACE} reads only its own namespace`,
      );
    }
    const target = {
      apiVersion: served.apiVersion,
      plural: served.plural,
      namespace,
      labelSelector: source.labelSelector,
    };
    const objects = await this.#hub.client.list(target).catch((error: unknown) => {
      if (isUnserved(error)) throw this.#gap(unserved);
      if (!hasCode(error, 403)) throw error;
      const remedy = 'an admin can allow it with a ClusterRole labelled kubeferry.dev/hub-objects=true';
      throw this.#gap(`kubeferry may not list ${groupKind(source)} on the hub; ${remedy}`);
    });
    this.#trail.reads.push(readOf(target, objects));
    return objects.filter(
      ({ metadata }) => !metadata.deletionTimestamp && matches(source.labelSelector ?? {}, metadata.labels),
    );
  }
}
