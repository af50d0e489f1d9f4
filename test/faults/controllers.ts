// What kubelets, a volume provisioner and an operator would do on one site. The garbage collector is the real one.
import type { Any, Cluster } from '../support/cluster.ts';
import { object } from '../support/objects.ts';
import type { ProxiedRequest } from '../support/proxy.ts';
import type { ClusterModel } from './cluster-model.ts';
import { sortOf } from './sorts.ts';

/** How long a pod takes to start, and an operator to remove its finalizer. A prune that does not wait comes sooner. */
const REACTION_MS = 150;
const FINALIZER = 'faults.example/cleanup';

const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }: Any) => ({ apiVersion, kind, name, uid });

export class Controllers {
  readonly #server: Cluster;
  readonly #model: ClusterModel;
  readonly #namespace: string;
  readonly #note: (line: string) => void;
  /** The names to look at, and when. */
  readonly #due = new Map<string, number>();
  /** The running pod of each workload, with the uid of that workload. */
  readonly #pods = new Map<string, { pod: Any; ownerUid: string }>();
  readonly #provisioned = new Set<string>();
  readonly #unanswered = new Map<ProxiedRequest, string>();
  #working?: Promise<void>;

  constructor(server: Cluster, model: ClusterModel, namespace: string, note: (line: string) => void) {
    this.#server = server;
    this.#model = model;
    this.#namespace = namespace;
    this.#note = note;
  }

  get isIdle(): boolean {
    this.#collect();
    return this.#due.size === 0 && !this.#working;
  }

  /** Looks at the object once the API server has answered this write, which stands in for a watch. */
  afterWrite(name: string, request: ProxiedRequest): void {
    this.#unanswered.set(request, name);
  }

  wake(name: string): void {
    const { isWorkload, isFinalized, staysBecause } = sortOf(name);
    if (isWorkload || isFinalized || staysBecause === 'holds data')
      this.#due.getOrInsert(name, Date.now() + REACTION_MS);
  }

  onTick(): void {
    this.#collect();
    const [name] = this.#due.entries().find(([, at]) => at <= Date.now()) ?? [];
    if (!name || this.#working) return;
    this.#due.delete(name);
    this.#working = this.#reconcile(name)
      .catch((error) => {
        this.#note(`the controller of ${name} tries again: ${error}`);
        this.wake(name);
      })
      .finally(() => (this.#working = undefined));
  }

  async stop(): Promise<void> {
    await this.#working;
  }

  /**
   * The operator gives each wanted object its dependents and its finalizer. It runs only at a checkpoint: no engine
   * could know of a claim that appears between its last check and its delete.
   */
  async provision(): Promise<void> {
    for (const [name, { uid }] of this.#model.seen) {
      const { owns, isFinalized, manifest } = sortOf(name);
      if (!owns || !this.#model.wanterOf(name) || this.#provisioned.has(uid)) continue;
      this.#provisioned.add(uid);
      const owner = manifest(this.#namespace, name, '');
      if (isFinalized) await this.#server.patch(owner, { metadata: { finalizers: [FINALIZER] } }, 'operator');
      const family = [{ ...owner, metadata: { name, uid } }];
      for (const sort of owns) {
        const dependent = sortOf(sort).manifest(this.#namespace, `${sort}-of-${name}-${uid.slice(0, 4)}`, 'v0');
        dependent.metadata.ownerReferences = [referenceTo(family.at(-1))];
        family.push(await this.#server.apply(dependent, 'operator'));
      }
      this.#note(`the operator makes ${name} the owner of a ${owns.join(' that owns a ')}`);
      for (const { metadata } of owns.includes('claim') ? family : []) {
        this.#model.protect(metadata.name, metadata.uid, 'holds data');
      }
    }
  }

  #collect(): void {
    for (const [request, name] of this.#unanswered) {
      if (request.status !== undefined && this.#unanswered.delete(request)) this.wake(name);
    }
  }

  async #reconcile(name: string): Promise<void> {
    const { isWorkload, isFinalized, manifest } = sortOf(name);
    const live = await this.#server.get(manifest(this.#namespace, name, ''));
    if (isWorkload) return this.#runPods(name, live);
    if (isFinalized && live?.metadata.deletionTimestamp) {
      this.#note(`the operator removes the finalizer of ${name}`);
      await this.#server.patch(live, { metadata: { uid: live.metadata.uid, finalizers: null } }, 'operator');
    }
    if (live?.status?.phase === 'Pending') await this.#setStatus(live, { phase: 'Bound' });
  }

  /** A rolling update of one replica. The old pod stops only once the new one runs, and on a full cluster never. */
  async #runPods(name: string, live: Any): Promise<void> {
    if (this.#pods.get(name)?.ownerUid !== live?.metadata.uid) {
      this.#pods.delete(name);
      this.#model.run(name, undefined);
    }
    if (!live) return;
    const value = sortOf(name).valueOf(live);
    if (this.#model.running.get(name) !== value && !this.#model.isFull) await this.#replacePod(name, live, value);
    const available = this.#model.running.has(name) ? 1 : 0;
    await this.#setStatus(live, {
      observedGeneration: live.metadata.generation,
      replicas: available + (this.#model.running.get(name) === value ? 0 : 1),
      updatedReplicas: 1,
      readyReplicas: available,
      availableReplicas: available,
    });
  }

  async #replacePod(name: string, live: Any, value: string): Promise<void> {
    const { metadata, spec } = live.spec.template;
    const content = { metadata: { labels: metadata.labels, ownerReferences: [referenceTo(live)] }, spec };
    const pod = object('v1', 'Pod', `${name}-${live.metadata.resourceVersion}`, content, this.#namespace);
    await this.#server.apply(pod, 'controller');
    const old = this.#pods.get(name)?.pod;
    if (old) await this.#server.delete(old);
    this.#pods.set(name, { pod, ownerUid: live.metadata.uid });
    this.#model.run(name, value);
    this.#note(`a pod of ${name} runs ${value}`);
  }

  async #setStatus(live: Any, status: Any): Promise<void> {
    const { resourceVersion } = live.metadata;
    await this.#server.patch(live, { metadata: { resourceVersion }, status }, 'controller', 'status');
  }
}
