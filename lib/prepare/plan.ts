// What a revision's charts and folders are rendered from for one cluster, as far as the hub can tell.
import type { TargetCluster } from '../api/types.ts';
import { digestOf, toJson } from '../base/json.ts';
import { newBudget } from '../cel/budget.ts';
import type { ChartTraits } from '../helm/traits.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { PulledFiles } from '../origins/pulled.ts';
import { redact } from '../redact/redact.ts';
import { fillValue } from '../render/template.ts';
import { chartTraits } from '../renderer/chart-traits.ts';
import type { RenderRequest } from '../renderer/renderer.ts';
import { type RevisionSettings, secretInputValues } from '../revisions/snapshot.ts';
import type { ChartSettings, TreeSource, Values } from '../revisions/tree-sources.ts';
import { checkContents, reachedAt } from '../sources/tree-source.ts';
import { valuesAt } from '../sources/values.ts';
import { treeDigest } from '../trees/tree.ts';

/** A shorter value, such as `true` or a port, is too common to hide wherever it shows. */
const SHORTEST_SECRET = 5;

export type ReadFiles = (digest: string) => Promise<PulledFiles>;

/** One TreeSource, with its templates filled in. */
export interface TreePlan extends Pick<ChartSettings, 'crds' | 'lookupSecretsIn'> {
  readonly request: RenderRequest;
  /** Undefined unless it is a chart. */
  readonly traits?: ChartTraits;
  /** A digest of its files and path. */
  readonly content: string;
  /** A digest of all the above. It must be salted before it is shown. */
  readonly inputs: string;
  readonly readSecrets: boolean;
}

interface Reached extends PulledFiles {
  readonly digest: string;
}

/** Most clusters reach the same files, which are then walked and hashed once. */
const reachedByPath = new WeakMap<PulledFiles, Map<string, Reached>>();

function reach(files: PulledFiles, template: string, path: string, valuesFiles?: readonly string[]): Reached {
  return reachedByPath
    .getOrInsertComputed(files, () => new Map())
    .getOrInsertComputed(toJson([template, path, valuesFiles]), () => {
      const reached = reachedAt(files, template, path, valuesFiles);
      return { ...reached, digest: treeDigest(reached.tree) };
    });
}

/** Fills in the templates of one source for one cluster, and collects what they made of secret inputs. */
class Filler {
  readonly derived: string[] = [];
  readonly #context: Parameters<typeof fillValue>[2];
  readonly #budget = newBudget();

  constructor(
    { inputs = {}, secretInputs = [], namespace = 'default' }: RevisionSettings,
    { metadata }: TargetCluster,
  ) {
    this.#context = { cluster: metadata, inputs, secretInputs, targetNamespace: namespace };
  }

  value<T>(value: T, field: string): T {
    const filled = fillValue(value, field, this.#context, this.#budget);
    this.derived.push(...filled.derived);
    if (filled.error) throw new SourceError(filled.error);
    return filled.value as T;
  }

  text(text: string, field: string): string {
    const filled: unknown = this.value(text, field);
    if (typeof filled === 'object' || filled === undefined) throw new SourceError(`${field}: the result is not text`);
    return String(filled);
  }

  /** An empty result would name the root, and so deliver every environment's files. */
  path(text: string, field: string): string {
    const filled = this.text(text, field);
    if (filled !== text && /(^|\/)\.{0,2}(\/|$)/.test(filled.replace(/^\.?\/|\/$/g, '')) && !text.includes('..'))
      throw new SourceError(
        `${field}: its templates give ${JSON.stringify(filled)}, in which a name is empty or only dots`,
      );
    return filled;
  }
}

async function layersOf({ layers }: ChartSettings, fill: Filler, readFiles: ReadFiles): Promise<Values[]> {
  const found: Values[] = [];
  for (const layer of layers) {
    const read =
      'values' in layer
        ? layer
        : valuesAt(await readFiles(layer.files), layer.path, fill.path(layer.path, 'valuesFrom'), layer.optional);
    if (read) found.push({ ...read, values: fill.value(read.values, 'values') });
  }
  return found;
}

async function planTree(
  source: TreeSource,
  settings: RevisionSettings,
  fill: Filler,
  readFiles: ReadFiles,
): Promise<TreePlan> {
  const { crds, lookupSecretsIn } = source.helm;
  const path = fill.path(source.path, 'path');
  const valuesFiles = source.helm.valuesFiles?.map((file) => fill.path(file, 'valuesFiles'));
  const files = reach(await readFiles(source.files), source.path, path, valuesFiles);
  const isChart = checkContents(files, path, source);
  if (isChart && settings.namespaceSelector)
    throw new SourceError(
      'a chart is released into one namespace: use targets.namespace in place of namespaceSelector',
    );
  const layers = isChart ? await layersOf(source.helm, fill, readFiles) : [];
  const helm = isChart
    ? {
        releaseName: fill.text(source.helm.releaseName, 'releaseName'),
        namespace: settings.namespace ?? 'default',
        valuesFiles,
        values: layers.map(({ values }) => values),
      }
    : undefined;
  const variables = Object.entries(source.substitute ?? {}).map(([name, text]) => [
    name,
    fill.text(text, `substitute.${name}`),
  ]);
  const substitute = source.substitute && Object.fromEntries(variables);
  const [given, decrypted] = [layers.flatMap(({ secrets = [] }) => secrets), Object.values(files.secrets).flat()];
  const secrets = [
    ...new Set([...fill.derived, ...[...given, ...decrypted].filter(({ length }) => length >= SHORTEST_SECRET)]),
  ];
  const content = digestOf([files.digest, path]);
  const readSecrets = fill.derived.length + given.length > 0 || (isChart && decrypted.length > 0);
  return {
    request: { tree: files.tree, path, helm, substitute, secrets },
    traits: helm && (await chartTraits(files.tree, path, helm)),
    inputs: digestOf([content, helm, substitute, crds, lookupSecretsIn, readSecrets]),
    ...{ content, crds, lookupSecretsIn, readSecrets },
  };
}

/** It reads nothing from the cluster, and runs no program. Throws SourceError, with no secret value in its message. */
export async function planTrees(
  settings: RevisionSettings,
  cluster: TargetCluster,
  readFiles: ReadFiles,
): Promise<TreePlan[]> {
  const plans: TreePlan[] = [];
  for (const source of settings.trees ?? []) {
    const fill = new Filler(settings, cluster);
    try {
      plans.push(await planTree(source, settings, fill, readFiles));
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      const given = source.helm.layers.flatMap((layer) => ('secrets' in layer && layer.secrets) || []);
      const secrets = [
        ...secretInputValues(settings),
        ...fill.derived,
        ...given.filter(({ length }) => length >= SHORTEST_SECRET),
      ];
      throw new SourceError(redact(error.message, secrets));
    }
  }
  return plans;
}

/** Whether rendering reads from the cluster. */
export function readsCluster({ traits }: TreePlan): boolean {
  return Boolean(traits?.capabilities || traits?.upgrade || traits?.revision);
}

/** Whether the rendering belongs to one cluster, since it may hold a generated secret or what was read there. */
export function isPerCluster({ traits }: TreePlan): boolean {
  return Boolean(traits?.varies || traits?.lookup);
}
