import { digestOf } from '../base/json.ts';
import { valueAt } from '../base/pointers.ts';
import type { KubeClient } from '../kube/client.ts';
import { ignoreCodes } from '../kube/errors.ts';
import { ourFields } from '../kube/managed-fields.ts';
import { groupKind, type HasMetadata, type KubeObject, keyOf, type ObjectRef, refOf } from '../kube/objects.ts';
import { isController } from '../manifests/field-managers.ts';

export const REPLICAS = '/spec/replicas';

const AUTOSCALERS = { apiVersion: 'autoscaling/v2', plural: 'horizontalpodautoscalers' };
const INJECTION_ANNOTATION = /^cert-manager\.io\/inject-|\/inject-cabundle$/;

function webhookBundles({ webhooks }: KubeObject): string[] {
  return Array.isArray(webhooks) ? webhooks.map((_, index) => `/webhooks/${index}/clientConfig/caBundle`) : [];
}

const CA_BUNDLES: Readonly<Record<string, (object: KubeObject) => string[]>> = {
  'MutatingWebhookConfiguration.admissionregistration.k8s.io': webhookBundles,
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io': webhookBundles,
  'CustomResourceDefinition.apiextensions.k8s.io': () => ['/spec/conversion/webhook/clientConfig/caBundle'],
  'APIService.apiregistration.k8s.io': () => ['/spec/caBundle'],
};

export function caBundlePointers(object: KubeObject): string[] {
  return CA_BUNDLES[groupKind(object)]?.(object) ?? [];
}

/** Empty, or the base64 of a newline, which charts use to mean "to be injected". */
export function isPlaceholder(caBundle: unknown): boolean {
  return !caBundle || caBundle === 'Cg==';
}

/** The fields that the manifest sets and that a controller may set too: replicas and CA bundles. */
export function contestedPointers(manifest: KubeObject): string[] {
  const bundles = caBundlePointers(manifest).filter((pointer) => !isPlaceholder(valueAt(manifest, pointer)));
  return (valueAt(manifest, REPLICAS) ?? undefined) === undefined ? bundles : [REPLICAS, ...bundles];
}

export function digestAt(object: KubeObject, pointer: string): string {
  return digestOf(valueAt(object, pointer)).slice(0, 12);
}

/** Whether an injector sets the object's CA bundles. Any writer but kubectl or a deployment tool counts as one. */
function isInjected(live: KubeObject): boolean {
  const { metadata } = live;
  return (
    Object.keys(metadata.annotations ?? {}).some((name) => INJECTION_ANNOTATION.test(name)) ||
    (metadata.managedFields ?? []).some(
      (entry) => isController(entry, live) && JSON.stringify(entry.fieldsV1 ?? {}).includes('"f:caBundle"'),
    )
  );
}

function scaledKey(autoscaler: KubeObject, namespace: string | undefined): string {
  const { apiVersion, kind, name } = (valueAt(autoscaler, '/spec/scaleTargetRef') ?? {}) as Partial<ObjectRef>;
  return keyOf({
    apiVersion: String(apiVersion ?? 'apps/v1'),
    kind: kind ?? 'Deployment',
    name: name ?? '',
    namespace,
  });
}

/** Tells which contested fields a controller sets. It lists a namespace's autoscalers once, and only when asked. */
export class FieldControllers {
  readonly #client: KubeClient;
  readonly #planned: ReadonlySet<string>;
  readonly #scaled = new Map<string | undefined, Promise<Set<string>>>();

  /** `manifests` may hold autoscalers that are about to be created. */
  constructor(client: KubeClient, manifests: readonly { readonly ref: ObjectRef; readonly object: KubeObject }[] = []) {
    this.#client = client;
    const autoscalers = manifests.filter(
      ({ ref }) => ref.kind === 'HorizontalPodAutoscaler' || ref.kind === 'ScaledObject',
    );
    this.#planned = new Set(autoscalers.map(({ object, ref }) => scaledKey(object, ref.namespace)));
  }

  /** Of `pointers`, those whose field a controller sets on the live object. */
  async controlledAmong(live: KubeObject, pointers: readonly string[]): Promise<string[]> {
    const isControlled = await Promise.all(
      pointers.map((pointer) => (pointer === REPLICAS ? this.#isScaled(live) : isInjected(live))),
    );
    return pointers.filter((_, index) => isControlled[index]);
  }

  async #isScaled(live: KubeObject): Promise<boolean> {
    const key = keyOf(refOf(live));
    if (this.#planned.has(key)) return true;
    const { namespace } = live.metadata;
    const scaled = this.#scaled.get(namespace) ?? this.#listScaled(namespace);
    this.#scaled.set(namespace, scaled);
    return (await scaled).has(key);
  }

  async #listScaled(namespace: string | undefined): Promise<Set<string>> {
    const found = namespace ? await this.#client.list({ ...AUTOSCALERS, namespace }).catch(ignoreCodes(403, 404)) : [];
    return new Set(found?.map((autoscaler) => scaledKey(autoscaler, namespace)));
  }
}

/** The contested fields on which the manifest and the object may disagree. Dropping `replicas` would scale to one. */
export function disputedPointers(object: KubeObject, live: HasMetadata): string[] {
  const named = contestedPointers(object);
  const dropsReplicas = !named.includes(REPLICAS) && ourFields(live.metadata)['f:spec']?.['f:replicas'] !== undefined;
  return dropsReplicas ? [REPLICAS, ...named] : named;
}
