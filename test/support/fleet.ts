import { basename } from 'node:path/posix';
import { setTimeout as sleep } from 'node:timers/promises';
import { ChangeMessageVisibilityCommand, GetQueueAttributesCommand } from '@aws-sdk/client-sqs';
import { startControlPlane } from '../../infra/local/control-plane.ts';
import { type Pipeline, type PipelineOptions, startPipeline } from '../../infra/local/pipeline.ts';
import { type LocalQueues, startQueues } from '../../infra/local/queues.ts';
import { FUNCTIONS_GROUP } from '../../lib/api/names.ts';
import { deliveryAt } from '../../lib/api/resources.ts';
import { storedCredentials } from '../../lib/clusters/kubeconfig.ts';
import { install } from '../../lib/operations/install/install.ts';
import { WORK_QUEUE_NAMES } from '../../lib/queue/table.ts';
import type { TelemetryEvent } from '../../lib/telemetry/events.ts';
import { type Any, Cluster, until } from './cluster.ts';
import { bundle, namespace, secret, targetCluster } from './objects.ts';
import { type ApiProxy, startProxy } from './proxy.ts';

export interface FleetOptions
  extends Pick<PipelineOptions, 'sweepMs' | 'silenceMs' | 'passSeconds' | 'now' | 'renderer'> {
  /** A real API server each, joined under these names. By default one, `a`. */
  targets?: string[];
  /** Garbage collection and namespace deletion: on the targets, or on the hub too. `workloads` adds those controllers. */
  controllers?: boolean | 'everywhere' | 'workloads';
}

/** An API server, with the proxy through which the functions reach it. */
export type Proxied = Cluster & { proxy: ApiProxy };

export async function startProxied(controllers: boolean | 'workloads' = false): Promise<Proxied> {
  const plane = await startControlPlane({ controllers });
  return Object.assign(new Cluster(plane), { proxy: await startProxy(plane) });
}

export async function stopProxied({ client, proxy, plane }: Proxied): Promise<void> {
  client.close();
  await proxy.stop().finally(plane.stop);
}

export function conditionOf(object: Any, type = 'Applied'): Any {
  const found = object?.status?.conditions?.find((condition: Any) => condition.type === type);
  return found?.observedGeneration === object?.metadata.generation ? found : undefined;
}

/** A hub, targets, queues and the four handlers. The handlers run under the role that `install` creates. */
export class Fleet {
  hub!: Proxied;
  targets: Record<string, Proxied> = {};
  queues!: LocalQueues;
  events: TelemetryEvent[] = [];
  /** The bodies of the messages that the handlers have sent. */
  messages: string[] = [];
  options: FleetOptions;
  #pipeline?: Pipeline;
  #names = 0;

  constructor(options: FleetOptions = {}) {
    this.options = options;
  }

  /** The first target. */
  get target(): Proxied {
    return Object.values(this.targets)[0]!;
  }

  async start(): Promise<void> {
    const { targets = ['a'], controllers = false } = this.options;
    const [hub, ...planes] = await Promise.all([
      startProxied(controllers === 'everywhere'),
      ...targets.map(() => startProxied(controllers === 'everywhere' || controllers)),
    ]);
    this.hub = hub!;
    this.targets = Object.fromEntries(targets.map((name, index) => [name, planes[index]!]));
    await install(this.hub.client);
    for (const [name, target] of Object.entries(this.targets)) await this.join(name, target.proxy.kubeconfig);
    await this.replaceQueues();
    await this.resume();
  }

  async stop(): Promise<void> {
    await this.pause();
    await this.queues?.stop();
    await Promise.all([this.hub ?? [], Object.values(this.targets)].flat().map(stopProxied));
  }

  /** Stops the handlers. The queues keep what they hold. */
  async pause(): Promise<void> {
    await this.#pipeline?.stop();
    this.#pipeline = undefined;
  }

  /** A poller that stops may have been handed messages, which would block their groups for the visibility timeout. */
  async #releaseMessages(): Promise<void> {
    const { endpoint, client, urls } = this.queues;
    for (const QueueUrl of Object.values(urls)) {
      const queue: Any = await fetch(`${endpoint}/_fauxqs/queues/${basename(QueueUrl)}`).then((answer) =>
        answer.json(),
      );
      for (const { receiptHandle: ReceiptHandle } of queue.messages.inflight) {
        // A batch that outlived its poller may have deleted the message meanwhile.
        await client
          .send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 }))
          .catch(() => {});
      }
    }
  }

  /** Starts the handlers cold. */
  async resume(): Promise<void> {
    await this.#releaseMessages();
    const admin = storedCredentials(this.hub.proxy.kubeconfig, 'the hub');
    const as = { 'impersonate-user': 'kubeferry', 'impersonate-group': FUNCTIONS_GROUP };
    this.#pipeline = startPipeline({
      ...this.options,
      hub: async (renew) => admin(renew).then((endpoint) => ({ ...endpoint, headers: { ...endpoint.headers, ...as } })),
      eks: () => () => Promise.reject(new Error('there is no EKS here')),
      queues: this.queues,
      telemetry: (event) => this.events.push(event),
    });
    await this.#pipeline.ready;
  }

  webhook: Pipeline['webhook'] = (request) => this.#pipeline!.webhook(request);

  async ensureRunning(): Promise<void> {
    if (!this.#pipeline) await this.resume();
  }

  async restart(): Promise<void> {
    await this.pause();
    await this.resume();
  }

  /** Loses every message. Call it while the handlers are paused. */
  async replaceQueues(): Promise<void> {
    await this.queues?.stop();
    this.queues = await startQueues({ visibilitySeconds: 70 });
    const record = (next: Any) => (args: Any) => {
      this.messages.push(...(args.input.Entries ?? []).flatMap((entry: Any) => entry.MessageBody ?? []));
      return next(args);
    };
    this.queues.client.middlewareStack.add(record, { step: 'initialize' });
  }

  async join(name: string, kubeconfig: string, labels: Record<string, string> = {}, spec: Any = {}): Promise<void> {
    await this.hub.apply(secret('kubeferry', `${name}-kubeconfig`, { value: kubeconfig }));
    await this.hub.apply(targetCluster(name, { kubeconfigSecretRef: { name: `${name}-kubeconfig` }, ...spec }, labels));
  }

  /** A name that no other test of the file has, for a Bundle, and as a namespace on every target. */
  async scratch(): Promise<string> {
    const name = `t${++this.#names}`;
    await Promise.all(Object.values(this.targets).map((target) => target.apply(namespace(name))));
    return name;
  }

  /** Writes a Bundle of inline manifests, by default for the first target. */
  put(name: string, manifests: Any[], spec: Any = {}, ns?: string): Promise<Any> {
    const targets = { clusterNames: Object.keys(this.targets).slice(0, 1) };
    return this.hub.apply(bundle(name, { sources: [{ manifests }], targets, ...spec }, ns));
  }

  /** Writes a Bundle and waits until it is applied. */
  async deliver(name: string, manifests: Any[], spec: Any = {}, ns?: string): Promise<Any> {
    await this.put(name, manifests, spec, ns);
    return this.reaches(name, 'Applied', 'Applied', ns);
  }

  /** Writes a Bundle, waits until a manifest has failed, and gives the failures. */
  async fails(name: string, manifests: Any[], spec: Any = {}, ns?: string): Promise<Any[]> {
    await this.put(name, manifests, spec, ns);
    return (await this.reaches(name, 'ManifestsFailed', 'Applied', ns)).status.failures;
  }

  bundle(name: string, ns?: string): Promise<Any> {
    return this.hub.get(bundle(name, {}, ns));
  }

  delivery(name: string, cluster = Object.keys(this.targets)[0]!, ns = 'kubeferry'): Promise<Any> {
    return this.hub.client.get(deliveryAt({ namespace: ns, bundle: name, cluster }));
  }

  /** Waits until the Bundle passes the test, and gives it. */
  async when(name: string, test: (bundle: Any) => unknown, ns?: string): Promise<Any> {
    let last: Any;
    const errors = () => JSON.stringify(this.events.filter(({ type }) => type === 'error').slice(-3));
    const what = () => `${name}: ${test}\nstatus: ${JSON.stringify(last?.status, null, 1)}\nerrors: ${errors()}`;
    return until(what, async () => {
      last = await this.bundle(name, ns);
      return last?.status?.observedGeneration === last?.metadata.generation && last && test(last) && last;
    });
  }

  /** Waits until a condition has this reason at the Bundle's present generation. */
  reaches(name: string, reason: string, type = 'Applied', ns?: string): Promise<Any> {
    return this.when(name, (found) => conditionOf(found, type)?.reason === reason, ns);
  }

  async remove(name: string, ns?: string): Promise<void> {
    await this.hub.delete(bundle(name, {}, ns));
    await until(`${name} to go`, async () => !(await this.bundle(name, ns)));
  }

  /** Waits until no message has been sent, queued or in flight for a while. Retries that wait for their time do not count. */
  async settled(calmMs = 300): Promise<void> {
    const isEmpty = async (QueueUrl: string) => {
      const { Attributes = {} } = await this.queues.client.send(
        new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }),
      );
      return Attributes.ApproximateNumberOfMessages === '0' && Attributes.ApproximateNumberOfMessagesNotVisible === '0';
    };
    const areEmpty = async () =>
      (await Promise.all(WORK_QUEUE_NAMES.map((name) => isEmpty(this.queues.urls[name])))).every(Boolean);
    await until('the queues to be calm', async () => {
      const sent = this.messages.length;
      return (await areEmpty()) && (await sleep(calmMs, true)) && sent === this.messages.length && areEmpty();
    });
  }

  /**
   * All that the handlers write and send from now until they are calm again after `act`, but for the heartbeat. An
   * earlier retry that comes out of its delay does not count, though whatever its pass writes and sends does.
   */
  async activity(act: () => Promise<unknown> = async () => {}, calmMs = 600): Promise<string[]> {
    const proxies = [this.hub, ...Object.values(this.targets)].map(({ proxy }) => proxy);
    const marks = proxies.map(({ requests }) => requests.length);
    const sent = this.messages.length;
    await act();
    await this.settled(calmMs);
    const requests = proxies.flatMap((proxy, index) => proxy.requests.slice(marks[index]));
    const writes = requests.filter(({ isWrite, path }) => isWrite && !path.includes('/leases'));
    const delayed = new Set(this.messages.slice(0, sent).filter((body) => JSON.parse(body).reason === 'retry'));
    const messages = this.messages.slice(sent).filter((body) => !delayed.has(body));
    return [...writes.map(({ method, path }) => `${method} ${path}`), ...messages];
  }
}
