// Makes Bundles of apps: one for all the clusters that have an app, wherever templates can say how they differ.
import { bundleSpec } from '../../api/bundle-spec.ts';
import { API_VERSION } from '../../api/names.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { isRecord, type JsonObject, parseJson, toJson } from '../../base/json.ts';
import {
  type App,
  asName,
  type Conversion,
  failureNote,
  type HubObject,
  Names,
  NotConvertible,
  type Note,
  titleOf,
  unlessEmpty,
} from '../../import/app.ts';
import { literal, misplacedTemplate, TAKES_TEMPLATES, template } from '../../import/expressions.ts';
import { WITHHELD_INPUT, withhold } from '../../import/withhold.ts';
import { TEMPLATE_OPEN } from '../../manifests/template-text.ts';

const LONGEST_EXPRESSION = 4000;
const CANNOT_MERGE = Symbol('cannot merge');

export interface ImportedBundle {
  readonly bundle: Bundle;
  readonly apps: readonly App[];
  readonly needs: readonly HubObject[];
}

export interface Imported {
  /** Each comes after those that it depends on. */
  readonly bundles: ImportedBundle[];
  readonly notes: Note[];
}

interface Variant {
  readonly app: App;
  readonly spec: BundleSpec;
  readonly withheld: Readonly<Record<string, string>>;
}

/** One value for all `clusters`, whose own values are `values`. */
function merged(values: readonly unknown[], clusters: readonly string[], path: string): unknown {
  const [first] = values;
  if (values.every((value) => toJson(value ?? null) === toJson(first ?? null) && typeof value === typeof first))
    return first;
  const isList = Array.isArray(first) && values.every((value) => Array.isArray(value) && value.length === first.length);
  if (isList || values.every(isRecord)) {
    const keys = Object.keys(Object.assign({}, ...values));
    const items = keys.map((key) =>
      merged(
        values.map((value) => (value as JsonObject)[key]),
        clusters,
        path ? `${path}.${key}` : key,
      ),
    );
    if (items.includes(CANNOT_MERGE)) return CANNOT_MERGE;
    return isList ? items : Object.fromEntries(keys.map((key, index) => [key, items[index]]));
  }
  const isValue = path.includes('.helm.values.');
  const areTexts = values.every((value) => typeof value === 'string');
  const present = clusters.flatMap((cluster, index) =>
    values[index] === undefined ? [] : [[cluster, values[index]] as const],
  );
  const table = areTexts
    ? `{${present.map(([cluster, text]) => `${literal(cluster)}: ${literal(String(text))}`).join(', ')}}`
    : `fromJson(${literal(toJson(Object.fromEntries(present)))})`;
  const fits = TAKES_TEMPLATES.test(path) && !path.includes('.manifests.') && (isValue || areTexts);
  if (!fits || table.includes(TEMPLATE_OPEN) || table.length > LONGEST_EXPRESSION) return CANNOT_MERGE;
  return template(`${table}[${present.length < values.length ? '?' : ''}cluster.name]`);
}

function mergedSpec(variants: readonly Variant[]): BundleSpec | undefined {
  const [first] = variants;
  if (variants.length === 1) return first?.spec;
  const clusters = variants.flatMap(({ app }) => app.cluster ?? []);
  if (new Set(clusters).size < variants.length || new Set(variants.map(({ withheld }) => toJson(withheld))).size > 1)
    return undefined;
  const areShared = new Set(variants.map(({ spec }) => toJson(spec.overrides ?? []))).size === 1;
  const overrides = areShared
    ? first?.spec.overrides
    : variants.flatMap(({ spec }, index) =>
        (spec.overrides ?? []).map((one) => ({ ...one, clusterNames: clusters.slice(index, index + 1) })),
      );
  const rest = merged(
    variants.map(({ spec }) => ({ ...spec, overrides: undefined })),
    clusters,
    '',
  );
  const spec = rest === CANNOT_MERGE ? undefined : { ...(rest as BundleSpec), overrides };
  return bundleSpec.safeParse(spec).success ? spec : undefined;
}

function requireValid(spec: BundleSpec): void {
  const field = misplacedTemplate(spec);
  if (field)
    throw new NotConvertible(undefined, `a Bundle's ${field} cannot be a variable: write it out, and import again`);
  const [issue] = bundleSpec.safeParse(spec).error?.issues ?? [];
  if (issue)
    throw new NotConvertible(undefined, `its Bundle would be refused for ${issue.path.join('.')}: ${issue.message}`);
}

function needNote(app: App, { kind, name, from, data = {} }: HubObject): Note {
  const what = from
    ? `a copy of ${from.namespace}/${from.name}`
    : `with the values that are not printed: ${Object.keys(data).join(', ')}`;
  return {
    object: titleOf(app.from),
    advice: `its Bundle needs the ${kind} ${name} in its namespace on the hub, ${what}`,
  };
}

class Assembly {
  readonly result: Imported = { bundles: [], notes: [] };
  readonly #byId: Map<string, App[]>;
  readonly #made = new Map<string, ImportedBundle[]>();
  readonly #names = new Names();
  readonly #namespace: string;
  readonly #secrets: readonly string[];
  /** The ids that want each name. A name that several want goes to none, so that the order of files decides nothing. */
  readonly #wanted = new Map<string, Set<string>>();

  constructor(apps: readonly App[], namespace: string, secrets: readonly string[]) {
    this.#byId = Map.groupBy(apps, ({ id }) => id);
    this.#namespace = namespace;
    this.#secrets = secrets;
    for (const { id, names } of apps)
      for (const name of names) this.#wanted.getOrInsert(asName(name), new Set()).add(id);
  }

  #dependencies(app: App): { bundle: string }[] {
    return [...new Set(app.after)].flatMap((id) => {
      const found = this.bundlesOf(id).find(({ apps }) => apps.some(({ cluster }) => cluster === app.cluster));
      const advice = `${id} has no Bundle here, so it is not waited for: add it to dependsOn once it has one`;
      if (!found) this.result.notes.push({ object: titleOf(app.from), field: 'spec.dependsOn', advice });
      return found ? { bundle: found.bundle.metadata.name } : [];
    });
  }

  #variant(app: App): Variant[] {
    const dependsOn = unlessEmpty([...(app.spec.dependsOn ?? []), ...this.#dependencies(app)]);
    const { spec, data } = withhold(parseJson<BundleSpec>(toJson({ ...app.spec, dependsOn })), this.#secrets);
    try {
      requireValid(spec);
      return [{ app, spec, withheld: data }];
    } catch (error) {
      this.result.notes.push(failureNote(app.from, error));
      return [];
    }
  }

  #bundle(group: readonly [Variant, ...Variant[]], isSplit: boolean): ImportedBundle {
    const [{ app, withheld }] = group;
    const apps = group.map((variant) => variant.app);
    const own = app.names.map(asName).filter((name) => this.#wanted.get(name)?.size === 1);
    const wishes = (own.length > 0 ? own : app.names.slice(-1)).map((name) =>
      asName(isSplit ? `${name}-${app.cluster ?? ''}` : name),
    );
    const name = this.#names.claim(`${app.id}/${this.result.bundles.length}`, wishes);
    const spec = { ...mergedSpec(group) };
    const clusterNames = unlessEmpty(apps.flatMap(({ cluster }) => cluster ?? []).sort());
    const needs = [...app.needs];
    if (unlessEmpty(withheld)) {
      needs.push({ kind: 'Secret', name: `${name}-withheld`, data: withheld });
      spec.inputs = [...(spec.inputs ?? []), { name: WITHHELD_INPUT, secretRef: { name: `${name}-withheld` } }];
    }
    spec.targets = unlessEmpty({ ...spec.targets, clusterNames });
    if (!clusterNames && !spec.targets?.clusterSelector)
      this.result.notes.push({
        object: titleOf(app.from),
        advice: 'its cluster is not known: set targets in its Bundle, or import with --cluster',
      });
    this.result.notes.push(...needs.map((need) => needNote(app, need)));
    const bundle = { apiVersion: API_VERSION, kind: 'Bundle', metadata: { name, namespace: this.#namespace }, spec };
    const made = { bundle: parseJson<Bundle>(toJson(bundle)), apps, needs };
    this.result.bundles.push(made);
    return made;
  }

  /** Empty while the id's own dependencies are being made, which breaks a cycle. */
  bundlesOf(id: string): ImportedBundle[] {
    const known = this.#made.get(id);
    if (known) return known;
    this.#made.set(id, []);
    const groups: [Variant, ...Variant[]][] = [];
    for (const variant of (this.#byId.get(id) ?? []).flatMap((app) => this.#variant(app))) {
      const isSame = ({ app, spec }: Variant): boolean =>
        app.cluster === variant.app.cluster && toJson(spec) === toJson(variant.spec);
      if (groups.flat().some(isSame)) continue;
      const group = groups.find((others) => mergedSpec([...others, variant]));
      if (group) group.push(variant);
      else groups.push([variant]);
    }
    const made = groups.map((group) => this.#bundle(group, groups.length > 1));
    this.#made.set(id, made);
    return made;
  }
}

/** `secrets` are values that are known to be secret, whatever field they stand in. */
export function toBundles({ apps, notes }: Conversion, namespace: string, secrets: readonly string[] = []): Imported {
  const assembly = new Assembly(apps, namespace, secrets);
  for (const { id } of apps) assembly.bundlesOf(id);
  const distinct = new Map([...notes, ...assembly.result.notes].map((note) => [toJson(note), note]));
  return { bundles: assembly.result.bundles, notes: [...distinct.values()] };
}
