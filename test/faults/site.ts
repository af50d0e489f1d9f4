import { ignoreCodes } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { type Any, until } from '../support/cluster.ts';
import type { Proxied } from '../support/fleet.ts';
import { configMap, namespace, object, secret } from '../support/objects.ts';
import type { ClusterModel, Live, Owner } from './cluster-model.ts';
import { Controllers } from './controllers.ts';
import { sortOf } from './sorts.ts';

export function liveOf(found: Any): Live {
  const { name, uid, annotations, deletionTimestamp } = found.metadata;
  const owner = /x-([ab])\//.exec(annotations?.['kubeferry.dev/owner'] ?? '')?.[1] as Owner | undefined;
  return { uid, owner, value: sortOf(name).valueOf(found), ...(deletionTimestamp && { isTerminating: true }) };
}

/** One trial's part of one target: a namespace for its objects, a state namespace, and the model of both. */
export class Site {
  readonly server: Proxied;
  readonly model: ClusterModel;
  readonly controllers: Controllers;
  readonly namespace: string;
  readonly stateNamespace: string;
  /** Every name that it has rightly been joined under. */
  readonly names = new Set<string>();
  /** The TargetCluster that it is joined as now. */
  member?: Any;
  #isOpen = false;
  readonly #note: (line: string) => void;

  constructor(server: Proxied, model: ClusterModel, id: string, note: (line: string) => void) {
    this.server = server;
    this.model = model;
    this.namespace = id;
    this.stateNamespace = `${id}-state`;
    this.controllers = new Controllers(server, model, id, note);
    this.#note = note;
  }

  get name(): string {
    return this.member?.metadata.name;
  }

  async open(): Promise<void> {
    if (!this.#isOpen) await this.server.apply(namespace(this.namespace));
    this.#isOpen = true;
  }

  /** What is left would slow the lists of later trials. */
  async close(): Promise<void> {
    await this.controllers.stop();
    if (!this.#isOpen) return;
    const pods = this.model.running.size > 0 ? [object('v1', 'Pod', '', {}, this.namespace)] : [];
    for (const kind of [...this.#samples(this.model.names), ...pods]) await this.#deleteAll(kind);
    await this.deleteInventories();
  }

  manifest(name: string, value = ''): Any {
    return sortOf(name).manifest(this.namespace, name, value);
  }

  /** Reads the named objects directly. */
  async read(names = this.model.names): Promise<Any[]> {
    const lists = this.#samples(names).map(async (sample) => {
      const { apiVersion, kind } = sample;
      return (await this.server.list(sample)).map((one) => ({ ...one, apiVersion, kind }));
    });
    return (await Promise.all(lists)).flat().filter(({ metadata }) => names.includes(metadata.name));
  }

  async look(names?: string[]): Promise<Map<string, Live>> {
    return new Map((await this.read(names)).map((one) => [one.metadata.name, liveOf(one)]));
  }

  inventories(): Promise<Any[]> {
    return this.server.list(secret(this.stateNamespace, '', {}), 'kubeferry.dev/holds=inventory');
  }

  deleteInventories(): Promise<void> {
    return this.#deleteAll(secret(this.stateNamespace, '', {}));
  }

  async drift(name: string, how: 'edit' | 'delete'): Promise<void> {
    this.#note(`drift: ${how} ${name}`);
    this.model.pastOf(name).isDisturbed = true;
    if (how === 'edit') {
      await this.server.patch(this.manifest(name), { data: { value: 'drifted' } }).catch(ignoreCodes(404));
      return;
    }
    this.model.protections.delete(name);
    await this.server.delete(this.manifest(name));
  }

  /** Someone else's ConfigMap takes the place of one that is no longer wanted. */
  async squat(name: string): Promise<void> {
    const theirs = configMap(this.namespace, name, { value: 'theirs' });
    const made = await until(`room for ${name}`, async () => {
      await this.drift(name, 'delete');
      return this.create(theirs, 'stranger').catch(ignoreCodes(409));
    });
    this.#note(`a stranger creates ${name}`);
    this.model.foreign.set(name, liveOf(made));
  }

  /** Creates an object under another field manager than the engine's. */
  async create(body: Any, fieldManager: string): Promise<Any> {
    const path = pathOf({ ...(await this.server.at(body)), name: undefined }, { fieldManager });
    return this.server.client.request('POST', path, { body });
  }

  /** One manifest of each kind that the names have. */
  #samples(names: readonly string[]): Any[] {
    return [...new Map(names.map((name) => this.manifest(name)).map((one) => [one.kind, one])).values()];
  }

  async #deleteAll(kind: Any): Promise<void> {
    await this.server.client.request('DELETE', pathOf({ ...(await this.server.at(kind)), name: undefined }));
  }
}
