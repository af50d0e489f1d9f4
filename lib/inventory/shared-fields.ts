import { digestOf } from '../base/json.ts';
import { formatPointer, keyToken, valueAt } from '../base/pointers.ts';
import type { KubeClient } from '../kube/client.ts';
import { ignoreCodes } from '../kube/errors.ts';
import { isOurApply, ourFields } from '../kube/managed-fields.ts';
import { groupKind, type HasMetadata, type KubeObject, keyOf, type ObjectRef, refOf } from '../kube/objects.ts';
import { invitesController, isController, ownsCaBundle } from '../manifests/field-managers.ts';
import type { Policy } from '../manifests/policy.ts';
import { ignoredPointers } from './ignored-fields.ts';

export const REPLICAS = '/spec/replicas';

/** Without a version, the cluster is asked which one it prefers. */
const AUTOSCALERS = {
  HorizontalPodAutoscaler: { group: 'autoscaling', version: 'v2', plural: 'horizontalpodautoscalers' },
  ScaledObject: { group: 'keda.sh', version: undefined, plural: 'scaledobjects' },
};
type AutoscalerKind = keyof typeof AUTOSCALERS;

function webhookBundles({ webhooks }: KubeObject): string[] {
  if (!Array.isArray(webhooks)) return [];
  return webhooks.map((webhook) =>
    formatPointer(['webhooks', keyToken(webhook, ['name']), 'clientConfig', 'caBundle']),
  );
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

/** Whether a pointer of `ignore-fields` names a CA bundle, which an injector may set only later. */
export function namesCaBundle(manifest: KubeObject, pointer: string): boolean {
  const bundles = caBundlePointers(manifest);
  return ignoredPointers([pointer], manifest, manifest.metadata).some((ignored) => bundles.includes(ignored));
}

export function digestAt(object: unknown, pointer: string): string {
  return digestOf(valueAt(object, pointer)).slice(0, 12);
}

/** Whether an injector has set the object's CA bundles. Until one has, they are ours, whatever the annotations invite. */
function isInjected(live: KubeObject): boolean {
  const owners = (live.metadata.managedFields ?? []).filter((entry) => !isOurApply(entry) && ownsCaBundle(entry));
  return owners.some((entry) => invitesController(live) || isController(entry, live));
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

interface PlannedManifest {
  readonly ref: ObjectRef;
  readonly object: KubeObject;
  readonly policy: Pick<Policy, 'absent'>;
  readonly error?: unknown;
}

/** Tells which contested fields a controller sets. It lists a namespace's autoscalers once, and only when asked. */
export class FieldControllers {
  readonly #client: KubeClient;
  /** The keys of the objects that the manifests' autoscalers scale. */
  readonly #planned: ReadonlySet<string>;
  /** The keys of the autoscalers that are marked absent. */
  readonly #retired: ReadonlySet<string>;
  readonly #lists = new Map<string, Promise<KubeObject[]>>();

  /** `manifests` may hold autoscalers that are about to be created or deleted. */
  constructor(client: KubeClient, manifests: readonly PlannedManifest[] = []) {
    this.#client = client;
    const autoscalers = manifests.filter(({ ref, error }) => !error && Object.hasOwn(AUTOSCALERS, ref.kind));
    const wanted = autoscalers.filter(({ policy }) => !policy.absent);
    this.#planned = new Set(wanted.map(({ object, ref }) => scaledKey(object, ref.namespace)));
    this.#retired = new Set(autoscalers.filter(({ policy }) => policy.absent).map(({ ref }) => keyOf(ref)));
  }

  /** Of `pointers`, those whose field a controller sets on the live object. */
  async controlledAmong(live: KubeObject, pointers: readonly string[]): Promise<string[]> {
    const isControlled = await Promise.all(
      pointers.map((pointer) => (pointer === REPLICAS ? this.#isScaled(live) : isInjected(live))),
    );
    return pointers.filter((_, index) => isControlled[index]);
  }

  /** A HorizontalPodAutoscaler does nothing while its target has no replicas. KEDA scales from and to zero itself. */
  async stopsScalingAtZero(live: KubeObject): Promise<boolean> {
    const autoscalers = await this.#autoscalersOf(live, 'HorizontalPodAutoscaler');
    if (!autoscalers.some((autoscaler) => valueAt(autoscaler, '/spec/minReplicas') !== 0)) return false;
    return (await this.#autoscalersOf(live, 'ScaledObject')).length === 0;
  }

  async #isScaled(live: KubeObject): Promise<boolean> {
    if (this.#planned.has(keyOf(refOf(live)))) return true;
    if ((await this.#autoscalersOf(live, 'HorizontalPodAutoscaler')).length > 0) return true;
    // A ScaledObject that is paused has no HorizontalPodAutoscaler, and KEDA sets the replicas itself.
    return (await this.#autoscalersOf(live, 'ScaledObject')).length > 0;
  }

  async #autoscalersOf(live: KubeObject, kind: AutoscalerKind): Promise<KubeObject[]> {
    const { namespace } = live.metadata;
    if (!namespace) return [];
    const listed = await this.#lists.getOrInsertComputed(`${kind}/${namespace}`, () => this.#list(kind, namespace));
    return listed.filter((autoscaler) => scaledKey(autoscaler, namespace) === keyOf(refOf(live)));
  }

  async #list(kind: AutoscalerKind, namespace: string): Promise<KubeObject[]> {
    const { group, version, plural } = AUTOSCALERS[kind];
    const apiVersion = version ? `${group}/${version}` : await this.#preferredVersion(group);
    if (!apiVersion) return [];
    const found = (await this.#client.list({ apiVersion, plural, namespace }).catch(ignoreCodes(403, 404))) ?? [];
    return found.filter(({ metadata: { name } }) => !this.#retired.has(keyOf({ apiVersion, kind, namespace, name })));
  }

  async #preferredVersion(group: string): Promise<string | undefined> {
    const served = await this.#client.request('GET', `/apis/${group}`).catch(ignoreCodes(403, 404));
    return valueAt(served, '/preferredVersion/groupVersion') as string | undefined;
  }
}

/** The contested fields on which the manifest and the object may disagree. Dropping `replicas` would scale to one. */
export function disputedPointers(object: KubeObject, live: HasMetadata): string[] {
  const named = contestedPointers(object);
  const dropsReplicas = !named.includes(REPLICAS) && ourFields(live.metadata)['f:spec']?.['f:replicas'] !== undefined;
  return dropsReplicas ? [REPLICAS, ...named] : named;
}
