import { groupOf, type KubeObject, type TypeMeta } from '../../kube/objects.ts';
import { decodeData } from '../../kube/secrets.ts';
import { type App, asName, type HubObject, type Input, type Names, type Note, unlessEmpty } from '../app.ts';
import { member } from '../expressions.ts';
import { Fields } from '../fields.ts';

export const FLUX_NAMESPACE = 'flux-system';

export function isOfFlux({ apiVersion }: TypeMeta): boolean {
  return /\.(toolkit|extensions)\.fluxcd\.io$/.test(groupOf(apiVersion));
}

export function isFluxKind(object: KubeObject, kind: string): boolean {
  return object.kind === kind && isOfFlux(object);
}

export function namespaceOf({ metadata }: KubeObject): string {
  return metadata.namespace ?? FLUX_NAMESPACE;
}

export function idOf(kind: string, namespace: string, name: string): string {
  return `${kind} ${namespace}/${name}`;
}

export function idOfObject(object: KubeObject): string {
  return idOf(object.kind, namespaceOf(object), object.metadata.name);
}

/** The objects that Flux has on one cluster. */
export class FluxCluster {
  readonly name: string | undefined;
  /** The URL of the checkout, which stands for a GitRepository that `flux bootstrap` has not written yet. */
  readonly url: string | undefined;
  readonly hubNames: Names;
  readonly objects = new Map<string, KubeObject>();
  /** Objects as they are written in files. They are used where no build gave one. */
  readonly #written: readonly KubeObject[];

  constructor(name: string | undefined, hubNames: Names, written: readonly KubeObject[] = [], url?: string) {
    this.name = name;
    this.hubNames = hubNames;
    this.#written = written;
    this.url = url;
  }

  add(objects: readonly KubeObject[]): void {
    for (const object of objects) this.objects.set(idOfObject(object), object);
  }

  find(kind: string, namespace: string, name: string): KubeObject | undefined {
    const built = this.objects.get(idOf(kind, namespace, name));
    if (built) return built;
    const fitting = this.#written.filter(
      (one) => one.kind === kind && one.metadata.name === name && (one.metadata.namespace ?? namespace) === namespace,
    );
    return new Set(fitting.map(({ spec, data }) => JSON.stringify([spec, data]))).size === 1 ? fitting[0] : undefined;
  }

  ofKind(kind: string): KubeObject[] {
    return [...this.objects.values(), ...this.#written].filter((object) => isFluxKind(object, kind));
  }

  /** Undefined if the ConfigMap is not known, or is encrypted. */
  configMap(namespace: string, name: string): Record<string, string> | undefined {
    const found = this.find('ConfigMap', namespace, name);
    const entries =
      found &&
      [...decodeData({ ...found, data: stringsOf(found.data) })].map(([key, bytes]) => [key, bytes.toString()]);
    return entries?.some(([, text]) => text?.startsWith('ENC[')) ? undefined : entries && Object.fromEntries(entries);
  }
}

function stringsOf(data: unknown): Record<string, string> {
  return Object.fromEntries(Object.entries(data ?? {}).map(([key, value]) => [key, String(value ?? '')]));
}

/** The conversion of one Kustomization or HelmRelease, with the other objects that it reads. */
export class FluxReading {
  readonly cluster: FluxCluster;
  readonly object: KubeObject;
  readonly namespace: string;
  readonly spec: Fields;
  readonly #read: Fields[];
  readonly #needs = new Map<string, HubObject>();
  readonly #inputs = new Map<string, Input>();

  constructor(cluster: FluxCluster, object: KubeObject) {
    this.cluster = cluster;
    this.object = object;
    this.namespace = namespaceOf(object);
    this.spec = Fields.of(object);
    this.#read = [this.spec];
  }

  open(object: KubeObject): Fields {
    const fields = Fields.of(object);
    this.#read.push(fields);
    return fields;
  }

  /** The hub's name for a copy. Clusters share a copy of `credentials`, but each has its own of any other object. */
  copy(kind: HubObject['kind'], namespace: string, name: string, use?: 'credentials'): { name: string } {
    const cluster = use ? '' : (this.cluster.name ?? '');
    const wishes = [name, asName(`${cluster}-${name}`), asName(`${cluster}-${namespace}-${name}`)];
    const copy = this.cluster.hubNames.claim(`${cluster}/${idOf(kind, namespace, name)}`, wishes);
    this.#needs.set(copy, { kind, name: copy, from: { namespace, name } });
    return { name: copy };
  }

  /** The expression for the keys of a Secret or ConfigMap. */
  input(kind: HubObject['kind'], name: string, namespace = this.namespace): string {
    const ref = this.copy(kind, namespace, name);
    const input = asName(ref.name);
    this.#inputs.set(input, { name: input, [kind === 'Secret' ? 'secretRef' : 'configMapRef']: ref });
    return member('inputs', input);
  }

  /** Takes on the inputs of the Kustomization that built this object, where its templates read them. */
  inherit(parent: FluxReading): void {
    const text = JSON.stringify(this.object);
    for (const [name, input] of parent.#inputs) {
      const need = parent.#needs.get((input.secretRef ?? input.configMapRef)?.name ?? '');
      if (need?.from && text.includes(member('inputs', name)))
        this.input(need.kind, need.from.name, need.from.namespace);
    }
  }

  /** The ids in `dependsOn`. */
  dependencies(): string[] {
    return this.spec
      .list('dependsOn')
      .map((one) => idOf(this.object.kind, one.text('namespace') ?? this.namespace, one.required('name')));
  }

  app(spec: App['spec'], names: readonly string[]): App {
    if (this.spec.at('kubeConfig').exists)
      this.spec
        .at('kubeConfig')
        .refuse('it delivers to another cluster: join that one, remove the field, and import with --cluster');
    const whole = {
      ...spec,
      inputs: unlessEmpty([...this.#inputs.values()]),
      suspend: this.spec.flag('suspend') || undefined,
    };
    const { object: from, cluster } = this;
    return { id: idOfObject(from), names, cluster: cluster.name, spec: whole, needs: [...this.#needs.values()], from };
  }

  notes(): Note[] {
    return this.#read.flatMap((fields) => fields.notes());
  }
}
