// Moves one app from another tool to its Bundle. Each step can be repeated, and none deletes anything.
import { setTimeout as sleep } from 'node:timers/promises';
import type { BundleKey } from '../../api/names.ts';
import { bundleAt, keyOfBundle } from '../../api/resources.ts';
import type { Bundle } from '../../api/types.ts';
import { isRecord, toJson } from '../../base/json.ts';
import { listSome } from '../../base/words.ts';
import type { Clusters, Connection, EksAccess } from '../../clusters/clusters.ts';
import { type App, type HubObject, titleOf, UNKNOWN_REPOSITORY } from '../../import/app.ts';
import { chartTreeOf, RELEASE_KIND, type Release } from '../../import/helm.ts';
import { argoParentOf, asBeforeImport, IMPORTED_ANNOTATION, isLetGo, letGoPatch } from '../../import/let-go.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { CONFIG_MAPS, type Location, SECRETS } from '../../kube/paths.ts';
import { newSecret } from '../../kube/secrets.ts';
import type { Renderer } from '../../renderer/renderer.ts';
import { isObserved } from '../../status/delivery.ts';
import { packTree } from '../../trees/archive.ts';
import { readBundle, retryOnConflict } from '../bundles.ts';
import { type BundleDiff, diffBundle } from '../diff/diff.ts';
import type { PushInput } from '../push/proposal.ts';
import { type PushResult, push } from '../push/push.ts';
import type { ImportedBundle } from './bundles.ts';
import { connectTo, readRecords } from './live.ts';
import { beyondMarks } from './marks.ts';

const POLL_MS = 250;

export interface MoveServices {
  readonly clusters: Clusters;
  readonly eks: EksAccess;
  readonly renderer: Renderer;
  readonly timeoutMs: number;
}

/** The app stays with the other tool. Other apps can still be moved. */
export class MoveStopped extends Error {
  override readonly name = 'MoveStopped';
}

/** One of the other tool's objects, as it was converted. */
interface Holder {
  readonly connection: Connection;
  readonly at: Location;
  readonly object: KubeObject;
}

export class Move {
  readonly key: BundleKey;
  readonly #imported: ImportedBundle;
  readonly #services: MoveServices;
  readonly #hub: KubeClient;

  constructor(imported: ImportedBundle, services: MoveServices) {
    this.key = keyOfBundle(imported.bundle);
    this.#imported = imported;
    this.#services = services;
    this.#hub = services.clusters.hub.client;
  }

  #connect(app: App): Promise<Connection> {
    return connectTo(this.#services.clusters, app.home ?? app.cluster ?? '');
  }

  async #holders(): Promise<Holder[]> {
    const holders = new Map<string | undefined, Holder>();
    for (const app of this.#imported.apps) {
      const connection = await this.#connect(app);
      const isRelease = app.from.kind === RELEASE_KIND;
      const objects = isRelease ? await readRecords(connection, app.from.metadata, 'all') : (app.holders ?? [app.from]);
      const mapper = await connection.discovery.mapperFor(objects);
      for (const object of objects) {
        const { namespace, name, uid } = object.metadata;
        const mapping = mapper.findAnyVersion(object);
        if (!mapping) throw new MoveStopped(`the kind of ${titleOf(object)} is no longer served`);
        holders.set(uid, { connection, object, at: { ...mapping, namespace, name } });
      }
    }
    return [...holders.values()];
  }

  /** Without a repository, a release's chart and values are uploaded from its record, as by `push --chart`. */
  async #input(mode?: 'Report'): Promise<PushInput> {
    const { bundle, apps } = this.#imported;
    const annotations = { [IMPORTED_ANNOTATION]: apps[0]?.id ?? '' };
    const file = { origin: this.key.bundle, annotations, spec: { ...bundle.spec, mode } };
    if (!this.#isUploaded()) return { file };
    const [record, ...others] = apps.flatMap(({ from }) => (from as Release).record ?? []);
    const tree = record && chartTreeOf(record);
    if (!record || !tree)
      throw new MoveStopped("Helm does not record a chart's dependencies: name its repository with --repo");
    if (others.some(({ config }) => toJson(config ?? {}) !== toJson(record.config ?? {})))
      throw new MoveStopped("its values differ between the clusters: name the chart's repository with --repo");
    const { name, version } = record.chart.metadata;
    const chart = {
      archive: await packTree(tree),
      name,
      version,
      values: record.config ?? undefined,
      releaseName: apps[0]?.from.metadata.name,
    };
    return { file: { ...file, spec: { ...file.spec, sources: undefined, inputs: undefined } }, chart };
  }

  #isUploaded(): boolean {
    return this.#imported.bundle.spec.sources?.[0]?.chart?.repository === UNKNOWN_REPOSITORY;
  }

  async #copyToHub({ kind, name, from, data = {} }: HubObject, connection: Connection): Promise<void> {
    const resource = kind === 'Secret' ? SECRETS : CONFIG_MAPS;
    const metadata = { namespace: this.key.namespace, name };
    const bytes = Object.fromEntries(Object.entries(data).map(([key, text]) => [key, Buffer.from(text)]));
    const original = from
      ? await connection.client.get({ ...resource, ...from })
      : newSecret(metadata, 'Opaque', bytes);
    // It may be optional. If it is not, the Bundle's status names it.
    if (!original) return;
    const present = await this.#hub.get({ ...resource, ...metadata });
    const copy = { apiVersion: 'v1', kind, metadata, data: original.data, binaryData: original.binaryData };
    if (!present) await this.#hub.create({ ...resource, namespace: metadata.namespace }, copy);
    else if (toJson(present.data ?? {}) !== toJson(original.data ?? {}))
      throw new MoveStopped(
        `the hub has a ${kind} ${name} with other data: remove it, or import into another namespace with -n`,
      );
  }

  async #requireNoParent({ connection, object }: Holder): Promise<void> {
    const name = object.apiVersion.startsWith('argoproj.io/') ? argoParentOf(object) : undefined;
    if (!name || (name === object.metadata.name && object.kind === 'Application')) return;
    const at = { apiVersion: object.apiVersion, plural: 'applications', namespace: object.metadata.namespace, name };
    const spec = (await connection.client.get(at))?.spec;
    if (isRecord(spec) && isRecord(spec.syncPolicy) && spec.syncPolicy.automated)
      throw new MoveStopped(
        `the Application ${name} would undo the move: move that first, or switch off its automated sync`,
      );
  }

  /** Whether an earlier run has moved it. Throws MoveStopped if a Bundle of its name is in the way. */
  async isDone(): Promise<boolean> {
    const present = await this.#hub.get<Bundle>(bundleAt(this.key));
    if (!present) return false;
    const isOurs = present.metadata.annotations?.[IMPORTED_ANNOTATION] === this.#imported.apps[0]?.id;
    if (isOurs && present.spec.mode === 'Report') return false;
    if (isOurs && (await this.#holders()).every(({ object }) => isLetGo(object))) return true;
    throw new MoveStopped(
      'a Bundle of this name exists: add this app to it by hand, or import into another namespace with -n',
    );
  }

  async #awaitPulls(): Promise<void> {
    const deadline = Date.now() + this.#services.timeoutMs;
    for (;;) {
      const bundle = await readBundle(this.#hub, this.key);
      if (isObserved(bundle) && !bundle.status?.origins?.some(({ state }) => state === 'Pulling')) return;
      if (Date.now() > deadline)
        throw new Error(`the hub has not read the sources of ${this.key.bundle} in time; see kubeferry doctor`);
      await sleep(POLL_MS);
    }
  }

  /** Puts the Bundle on the hub in Report mode, in which it writes to no cluster, and compares it with its clusters. */
  async preview(): Promise<BundleDiff> {
    const { bundle, apps, needs } = this.#imported;
    const { spec } = bundle;
    if (spec.mode === 'Report' || spec.suspend)
      throw new MoveStopped('it is suspended, synced by hand or converted with a guess: move it by hand');
    if (!spec.targets?.clusterNames && !spec.targets?.clusterSelector)
      throw new MoveStopped('its cluster is not known');
    for (const holder of await this.#holders()) await this.#requireNoParent(holder);
    const [staged, final] = [await this.#input('Report'), await this.#input()];
    const [first] = apps;
    if (first && !this.#isUploaded()) for (const need of needs) await this.#copyToHub(need, await this.#connect(first));
    await (await push(this.#hub, this.key, {}, async () => staged)).cleanup;
    await this.#awaitPulls();
    return diffBundle(this.#hub, this.#services.eks, this.key, {}, async () => final, this.#services.renderer);
  }

  /** Throws MoveStopped unless the diff covers each of the app's clusters, and shows nothing but marks. */
  requireOnlyMarks({ clusters, refusal }: BundleDiff): void {
    const wanted = this.#imported.apps.flatMap(({ cluster, destinations = [cluster] }) => destinations);
    const reasons = [
      ...wanted
        .filter((name) => !clusters.some(({ cluster }) => cluster === name))
        .map((name) => `${name ?? 'one of its clusters'} has not joined, or is not selected`),
      ...clusters.flatMap(beyondMarks),
      ...(refusal ? [refusal] : []),
    ];
    if (reasons.length > 0) throw new MoveStopped(`more than marks would change: ${listSome(reasons)}`);
  }

  /** Makes the other tool let go on every cluster, and only then lets the Bundle write. */
  async handOver(): Promise<PushResult> {
    for (const { connection, at, object } of await this.#holders()) {
      await retryOnConflict(async () => {
        const live = await connection.client.get(at);
        if (
          !live ||
          live.metadata.deletionTimestamp ||
          toJson(asBeforeImport(live).spec ?? {}) !== toJson(object.spec ?? {})
        )
          throw new MoveStopped(`${titleOf(object)} has changed since it was read: run this again`);
        await connection.client.mergePatch(at, letGoPatch(live), live.metadata);
      });
    }
    return push(this.#hub, this.key, { note: 'imported' }, () => this.#input());
  }
}
