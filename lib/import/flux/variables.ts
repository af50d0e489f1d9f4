// Flux's `postBuild`, whose variables are either known or read from an input when the Bundle is rendered.
import { toJson } from '../../base/json.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { substitutingReader } from '../../kustomize/substitute.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { newParseBudget } from '../../yaml/budget.ts';
import { literal, Markers, mapStrings, member, template } from '../expressions.ts';
import type { Fields } from '../fields.ts';
import type { FluxReading } from './cluster.ts';

const DEFAULT = /^:?[-=]/;
const VARIABLE = /\$\$|\$\{([A-Za-z_]\w*)([^}]*)\}/g;

/** The expressions that may have the variable, strongest first, and the value to use if none has. */
interface Variable {
  readonly inputs: readonly string[];
  readonly value?: string;
}

/** Without a value or a `fallback`, a key that no input has fails the render, and does not become empty text. */
function expressionOf(name: string, { inputs, value }: Variable, fallback?: string): string {
  const reads = inputs.map((input) => member(input, name));
  const text = value ?? fallback;
  const last = text === undefined ? (reads.pop() ?? '') : literal(text);
  return reads.reduceRight((otherwise, read) => `default(${read}, ${otherwise})`, last);
}

function hasOptedOut({ metadata: { labels, annotations } }: KubeObject): boolean {
  return [labels, annotations].some((map) => map?.['kustomize.toolkit.fluxcd.io/substitute'] === 'disabled');
}

export class Variables {
  readonly #reading: FluxReading;
  readonly #variables = new Map<string, Variable>();
  /** The variables that have a default wherever they are used. */
  readonly #optional: ReadonlySet<string>;

  /** `objects` are what the Kustomization builds. They say which variables to ask of an object whose keys are not known. */
  constructor(reading: FluxReading, objects: readonly KubeObject[] | undefined) {
    this.#reading = reading;
    const uses = [...toJson(objects?.filter((one) => !hasOptedOut(one)) ?? []).matchAll(VARIABLE)];
    const namesOf = (found: typeof uses): Set<string> => new Set(found.flatMap(([, name]) => name ?? []));
    const used = objects && namesOf(uses);
    this.#optional = namesOf(uses).difference(namesOf(uses.filter(([, , rest = '']) => !DEFAULT.test(rest))));
    for (const entry of reading.spec.list('postBuild.substituteFrom')) this.#add(entry, used);
    this.#set(reading.spec.map('postBuild.substitute'));
  }

  #add(entry: Fields, used: ReadonlySet<string> | undefined): void {
    const { cluster, namespace } = this.#reading;
    const [kind, name] = [
      entry.required('kind') === 'Secret' ? 'Secret' : 'ConfigMap',
      entry.required('name'),
    ] as const;
    const isOptional = entry.flag('optional');
    const known = kind === 'ConfigMap' && cluster.configMap(namespace, name);
    if (known) {
      entry.note(`the ConfigMap ${name} is copied into substitute: change the variables there from now on`);
      this.#set(known);
      return;
    }
    const found = cluster.find(kind, namespace, name);
    const keys = found ? Object.keys({ ...(found.data as object), ...(found.stringData as object) }) : used;
    if (!keys && !isOptional)
      entry.refuse(
        `neither the ${kind} ${name} nor the files were found, so the variables are not known: import from the cluster`,
      );
    if (!keys) entry.note(`the ${kind} ${name} was not found, so it gives no variables`);
    for (const key of keys ?? []) {
      const before = found ? undefined : this.#variables.get(key);
      this.#variables.set(key, { ...before, inputs: [this.#reading.input(kind, name), ...(before?.inputs ?? [])] });
    }
  }

  #set(values: Readonly<Record<string, unknown>>): void {
    for (const [name, value] of Object.entries(values))
      this.#variables.set(name, { inputs: [], value: String(value ?? '') });
  }

  /** A source's `substitute`. */
  get substitute(): Record<string, string> {
    const text = (name: string, variable: Variable): string =>
      variable.inputs.length > 0
        ? template(expressionOf(name, variable, this.#optional.has(name) ? '' : undefined))
        : (variable.value ?? '');
    return Object.fromEntries(this.#variables.entries().map(([name, variable]) => [name, text(name, variable)]));
  }

  /** The object with known variables filled in, and templates in place of the others. */
  fill(object: KubeObject): KubeObject {
    if (this.#variables.size === 0 || hasOptedOut(object) || !toJson(object).includes('$')) return object;
    const markers = new Markers();
    const postBuild = this.#reading.spec.at('postBuild');
    // A parent's secret variable may have left a template in a value, which must not be parsed as YAML either.
    const marked = (text: string): string =>
      text.replace(/\{\{ferry (.*?) \}\}/g, (_, expression) => markers.for(expression));
    const mark = (whole: string, name = '', rest = ''): string => {
      const variable = this.#variables.get(name);
      if (!variable?.inputs.length) return whole;
      if (!/^(:?[-=].*)?$/s.test(rest))
        postBuild.refuse(
          `${name} is secret, and is cut or changed where it is used: write the result as a variable of its own`,
        );
      return markers.for(expressionOf(name, variable, rest ? rest.replace(DEFAULT, '') : undefined));
    };
    const values = this.#variables.entries().map(([name, { value = '' }]) => [name, marked(value)]);
    try {
      const read = substitutingReader(Object.fromEntries(values), newParseBudget());
      const text = toJson(mapStrings(object, (one) => marked(one).replace(VARIABLE, mark)));
      return markers.toTemplates(read(text, `${object.kind} ${object.metadata.name}`)[0]?.manifest.object ?? object);
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      return postBuild.refuse(error.message);
    }
  }
}
