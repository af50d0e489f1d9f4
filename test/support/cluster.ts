import type { ControlPlane } from '../../infra/local/control-plane.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { KubeClient } from '../../lib/kube/client.ts';
import { Discovery } from '../../lib/kube/discovery.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { readManifests } from '../../lib/manifests/read.ts';

// biome-ignore lint/suspicious/noExplicitAny: tests reach freely into objects of any kind
export type Any = any;

/** A test's own hands on an API server, as its administrator and never through a proxy. Objects are named by manifests. */
export class Cluster {
  readonly plane: ControlPlane;
  readonly client: KubeClient;
  readonly #discovery: Discovery;

  constructor(plane: ControlPlane) {
    this.plane = plane;
    this.client = new KubeClient(storedCredentials(plane.kubeconfig, 'the test kubeconfig'));
    this.#discovery = new Discovery(this.client);
  }

  async at(object: Any) {
    const served = (await this.#discovery.mapperFor([object])).findExact(object);
    if (!served) throw new Error(`${object.kind} is not served`);
    const namespace = served.namespaced ? (object.metadata?.namespace ?? 'default') : undefined;
    return { apiVersion: served.apiVersion, plural: served.plural, namespace, name: object.metadata?.name };
  }

  async get(object: Any): Promise<Any> {
    return this.client.get(await this.at(object));
  }

  async uid(object: Any): Promise<string | undefined> {
    return (await this.get(object))?.metadata.uid;
  }

  async list(object: Any, labelSelector?: string): Promise<Any[]> {
    return this.client.list(await this.at(object), { labelSelector });
  }

  async #patch(object: Any, body: unknown, type: string, query: Any, subresource?: string): Promise<Any> {
    const path = pathOf({ ...(await this.at(object)), subresource }, query);
    return this.client.request('PATCH', path, { body, contentType: `application/${type}` });
  }

  /** A forced server-side apply. A CRD is served when this returns. */
  async apply(object: Any, fieldManager = 'someone'): Promise<Any> {
    const applied = await this.#patch(object, object, 'apply-patch+yaml', { fieldManager, force: 'true' });
    const version = object.kind === 'CustomResourceDefinition' && object.spec.versions.find((one: Any) => one.served);
    const type = version && { apiVersion: `${object.spec.group}/${version.name}`, kind: object.spec.names.kind };
    if (type) await until(`${type.kind} to be served`, () => this.list(type).catch(() => undefined));
    return applied;
  }

  patch(object: Any, patch: unknown, fieldManager = 'kubectl-patch', subresource?: string): Promise<Any> {
    return this.#patch(object, patch, 'merge-patch+json', { fieldManager }, subresource);
  }

  setStatus(object: Any, status: unknown): Promise<Any> {
    return this.patch(object, { status }, 'controller', 'status');
  }

  /** What a kubelet and the controllers would bring about. */
  async makeAvailable(deployment: Any, available?: number): Promise<void> {
    const { metadata, spec } = await this.get(deployment);
    const ready = available ?? spec.replicas;
    const counts = {
      replicas: spec.replicas,
      updatedReplicas: spec.replicas,
      readyReplicas: ready,
      availableReplicas: ready,
    };
    await this.setStatus(deployment, { observedGeneration: metadata.generation, ...counts });
  }

  async delete(object: Any): Promise<void> {
    await this.client.delete(await this.at(object), {});
  }
}

export function objectsIn(yaml: string | Uint8Array): Any[] {
  return readManifests(yaml, 'a test').map(({ manifest }) => structuredClone(manifest.object));
}

/** Polls until `probe` gives something truthy. */
export async function until<T>(what: string | (() => string), probe: () => T | Promise<T>, timeoutMs = 30_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const found = await probe();
    if (found) return found as NonNullable<T>;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${typeof what === 'string' ? what : what()}`);
    await new Promise((resolve) => setTimeout(resolve, 15));
  }
}
