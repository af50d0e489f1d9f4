import { type ChildProcess, fork, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { startControlPlane } from '../../infra/local/control-plane.ts';
import { toolPath } from '../../infra/local/toolchain.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import { Informer } from '../../lib/kube/informer.ts';
import { nameSelector } from '../../lib/kube/paths.ts';
import { install } from '../../lib/operations/install/install.ts';
import { type Any, Cluster, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, namespace, object, secret, targetCluster } from '../support/objects.ts';
import { command } from './measure.ts';

export const BIN = join(import.meta.dirname, '../../dist/kubeferry.js');
const PATIENCE_MS = 300_000;

export type Counts = Record<
  'requests' | 'targetRequests' | 'watches' | 'writes' | 'hubBytes' | 'messages' | 'peakMiB' | 'descriptors',
  number
>;

/** A hub and targets with nothing in between, and the pipeline in a process of its own. */
export class Rig {
  hub!: Cluster;
  targets: Cluster[] = [];
  readonly #stop = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #bundles!: Informer<Any, Any>;
  #pipeline?: ChildProcess;
  #names = 0;

  /** The targets are joined as c0, c1 and so on. */
  static async with(targets: number, use: (rig: Rig) => Promise<void>, controllers = false): Promise<void> {
    const rig = new Rig();
    const planes = [await startControlPlane()];
    try {
      for (let n = 0; n < targets; n++) planes.push(await startControlPlane({ controllers }));
      [rig.hub, ...rig.targets] = planes.map((plane) => new Cluster(plane)) as [Cluster, ...Cluster[]];
      await install(rig.hub.client);
      for (const [n, { plane }] of rig.targets.entries()) await rig.join(`c${n}`, plane.kubeconfig);
      const onChange = (now: Any, before: Any) => rig.#changes.emit((now ?? before).metadata.name);
      rig.#bundles = new Informer(rig.hub.client, BUNDLES, {
        signal: rig.#stop.signal,
        summarize: (object) => object,
        onChange,
      });
      await rig.#bundles.synced;
      await use(rig);
    } finally {
      rig.#stop.abort();
      await rig.stopPipeline();
      await Promise.all(planes.map((plane) => plane.stop()));
    }
  }

  get target(): Cluster {
    return this.targets[0]!;
  }

  name(prefix: string): string {
    return `${prefix}${++this.#names}`;
  }

  file(path: string, content: string): string {
    const file = join(this.hub.plane.directory, 'bench', path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }

  async join(name: string, kubeconfig: string, labels: Record<string, string> = {}, spec: Any = {}): Promise<void> {
    await this.hub.apply(secret('kubeferry', `${name}-kubeconfig`, { value: kubeconfig }));
    await this.hub.apply(targetCluster(name, { kubeconfigSecretRef: { name: `${name}-kubeconfig` }, ...spec }, labels));
  }

  async namespaces(names: string[], targets = this.targets, labels?: Record<string, string>): Promise<void> {
    for (const target of targets)
      await pMap(names, (name) => target.apply(namespace(name, labels)), { concurrency: 16 });
  }

  /** The built `kubeferry run`. Gives what it has printed by the time that it is ready and has printed `awaited`. */
  async run(flags: string[] = [], awaited = ''): Promise<string> {
    const child = spawn(
      process.execPath,
      [...process.execArgv, BIN, 'run', '--kubeconfig', this.hub.plane.kubeconfigPath, ...flags],
      { stdio: ['ignore', 'pipe', 'inherit'] },
    );
    this.#pipeline = child;
    let printed = '';
    const isReady = () => printed.includes('ready') && printed.includes(awaited);
    child.stdout.on('data', (chunk) => {
      if (!isReady()) printed += chunk;
    });
    await until('run to be ready', isReady);
    return printed;
  }

  /** The same pipeline, with counters. */
  async host(queueDelayMs = 0): Promise<void> {
    this.#pipeline = fork(join(import.meta.dirname, 'host.ts'), [this.hub.plane.kubeconfigPath, String(queueDelayMs)]);
    await once(this.#pipeline, 'message');
  }

  /** Starts a second watcher in the host, or stops it. */
  toggleSuccessor(): void {
    this.#pipeline!.send('successor');
  }

  async counts(): Promise<Counts> {
    this.#pipeline!.send('counts');
    return (await once(this.#pipeline!, 'message'))[0];
  }

  /** The counts once they have stood still for a while. */
  async calm(forMs = 500): Promise<Counts> {
    for (let last = await this.counts(); ;) {
      await sleep(forMs);
      const now = await this.counts();
      if (now.requests === last.requests && now.messages === last.messages) return now;
      last = now;
    }
  }

  async stopPipeline(): Promise<void> {
    const child = this.#pipeline;
    this.#pipeline = undefined;
    if (child?.connected) child.disconnect();
    else child?.kill('SIGINT');
    if (child && child.exitCode === null) await once(child, 'exit');
  }

  /** Resolves on the watch event that makes the test true. */
  async when(name: string, test: (bundle: Any) => unknown): Promise<void> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const read = () => this.#bundles.get(`kubeferry/${name}`);
    while (!test(read())) {
      await once(this.#changes, name, { signal }).catch(() => {
        throw new Error(`gave up on ${name}: ${JSON.stringify(read()?.status)}`);
      });
    }
  }

  applied(name: string, revision = 1): Promise<void> {
    return this.when(name, (found) => conditionOf(found)?.status === 'True' && found.status.revision === revision);
  }

  /** Plain YAML in Secrets of at most 900 KB. Only those that differ from `before` are written. */
  async writeSources(name: string, yaml: string, before = ''): Promise<Any[]> {
    const cut = (text: string) => text.match(/[\s\S]{1,880000}?(?=$)|[\s\S]{1,880000}\n(?=---\n)/g) ?? [];
    const [texts, old] = [yaml.length < 880_000 ? [yaml] : cut(yaml), before.length < 880_000 ? [before] : cut(before)];
    const write = async (text: string, n: number) => {
      const source = object(
        'v1',
        'Secret',
        `${name}-${n}`,
        { data: { 'all.yaml': Buffer.from(text).toString('base64') } },
        'kubeferry',
      );
      if (text !== old[n])
        await this.hub.client[before ? 'update' : 'create'](await this.hub.at(source), source, { metadataOnly: true });
      return { secretRef: { name: source.metadata.name } };
    };
    return Promise.all(texts.map(write));
  }

  /** From the first write to the hub until the Bundle says Applied. */
  async deliver(name: string, yaml: string, spec: Any = {}): Promise<void> {
    await this.hub.apply(
      bundle(name, { sources: await this.writeSources(name, yaml), targets: { clusterNames: ['c0'] }, ...spec }),
    );
    await this.applied(name);
  }

  /** Watches one object. The function that it gives resolves, with the time, on the event that makes its test true. */
  async follow(
    manifest: Any,
    signal: AbortSignal,
    target = this.target,
  ): Promise<(test: (live: Any) => unknown) => Promise<number>> {
    const events = new EventEmitter();
    const at = await target.at(manifest);
    const options = {
      signal,
      fieldSelector: nameSelector(at.name),
      summarize: (object: Any) => object,
      onChange: (now: Any) => events.emit('change', now),
    };
    await new Informer(target.client, at, options).synced;
    return (test) =>
      new Promise((resolve) => {
        const listener = (live: Any) => test(live) && events.off('change', listener) && resolve(performance.now());
        events.on('change', listener);
      });
  }

  cli(args: string[], codes?: number[]): Promise<string> {
    return command(process.execPath, [BIN, ...args], { KUBECONFIG: this.hub.plane.kubeconfigPath }, codes);
  }

  /** kubectl keeps its discovery cache between calls, as it does for its users. */
  async peer(
    tool: 'kubectl' | 'helm',
    args: string[],
    kubeconfig = this.target.plane.kubeconfigPath,
    codes?: number[],
  ): Promise<string> {
    return command(await toolPath(tool), args, { KUBECONFIG: kubeconfig, HOME: this.hub.plane.directory }, codes);
  }
}
