// An ApplicationSet's generators, as rows of parameters.
import { posix } from 'node:path';
import { globMatcher } from '../../base/glob.ts';
import { toJson } from '../../base/json.ts';
import { type LabelSelector, matchesSelector } from '../../kube/selector.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { parseYaml } from '../../manifests/read.ts';
import { asName, unlessEmpty } from '../app.ts';
import { type Checkout, cleanPath } from '../checkout.ts';
import type { Fields } from '../fields.ts';
import { type Filler, flattened, type Parameters } from './parameters.ts';
import { asCondition, SECRET_TYPE, selectorName, split } from './selectors.ts';

const MAX_ROWS = 10_000;

/** A cluster as Argo CD's Secret describes it. */
export interface ArgoCluster {
  readonly name: string;
  readonly server: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
}

export interface Row extends Parameters {
  /** The row stands for all these clusters. */
  readonly selector?: LabelSelector;
  /** What tells it from the other rows of a split selector. */
  readonly suffix?: string;
}

export interface Generation {
  readonly filler: Filler;
  readonly checkout?: Checkout;
  /**
   * `conditions`: a merge that gives some clusters other values writes a condition. `split`: it splits the selector, for
   * fields that take no template. A list of clusters: each gets a row of its own.
   */
  readonly by: 'conditions' | 'split' | readonly ArgoCluster[];
}

type Generator = (fields: Fields, generation: Generation) => Row[];

function withValues(row: Row, fields: Fields, { filler }: Generation): Row {
  return { ...row, values: new Map([...row.values, ...flattened(filler.fill(fields.map('values'), row), 'values')]) };
}

const clusters: Generator = (fields, generation) => {
  const { by, filler } = generation;
  const given: LabelSelector = fields.map('selector');
  if (fields.flag('flatList')) fields.at('flatList').refuse('import from the cluster, which has its Applications');
  if (typeof by !== 'string') {
    return by
      .filter(({ labels }) => matchesSelector(given, labels))
      .map(({ name, server, ...metadata }) => ({
        values: new Map(flattened({ name, nameNormalized: asName(name), server, metadata })),
      }))
      .map((row) => withValues(row, fields, generation));
  }
  const { [SECRET_TYPE]: _, ...labels } = given.matchLabels ?? {};
  const matchLabels = unlessEmpty(
    Object.fromEntries(Object.entries(labels).map(([key, value]) => [key, String(value)])),
  );
  const selector = {
    matchLabels,
    matchExpressions: unlessEmpty(given.matchExpressions?.filter(({ key }) => key !== SECRET_TYPE)),
  };
  const name = filler.markers.for('cluster.name');
  const values = new Map(
    flattened({ name, nameNormalized: name, server: filler.markers.for('cluster.annotations.server') }),
  );
  return [withValues({ values, selector, readsCluster: true }, fields, generation)];
};

const list: Generator = (fields) => {
  if (fields.text('elementsYaml'))
    fields.at('elementsYaml').refuse('write them as elements, or import from the cluster');
  return fields.list('elements').map((element) => ({ values: new Map(flattened(element.take())) }));
};

function pathParameters(folder: string, prefix: string | undefined, file?: string): [string, string][] {
  const basename = posix.basename(folder);
  const named = file && { filename: posix.basename(file), filenameNormalized: asName(posix.basename(file)) };
  const path = { path: folder, basename, basenameNormalized: asName(basename), segments: folder.split('/'), ...named };
  const key = prefix ? `${prefix}.path` : 'path';
  return [[key, folder], ...flattened(path, key)];
}

function chosen(paths: Iterable<string>, patterns: readonly Fields[], separator: string): string[] {
  const tests = patterns.map((one) => {
    const glob = cleanPath(one.required('path'));
    const matchers = [glob, glob.replaceAll('**/', '')].map((text) => globMatcher(text, separator));
    return {
      matches: (path: string) => matchers.some((lengths) => lengths(path).includes(path.length)),
      excludes: one.flag('exclude'),
    };
  });
  const isChosen = (path: string): boolean => {
    const matching = tests.filter(({ matches }) => matches(path));
    return matching.length > 0 && !matching.some(({ excludes }) => excludes);
  };
  return [...paths].filter(isChosen).sort();
}

function documentsOf(bytes: Buffer | undefined, file: string, fields: Fields): unknown[] {
  try {
    return parseYaml(bytes ?? '', file).flat();
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    return fields.refuse(`${file} is not valid YAML`);
  }
}

const git: Generator = (fields, generation) => {
  const tree = generation.checkout?.tree ?? new Map<string, Buffer>();
  const prefix = fields.text('pathParamPrefix');
  fields.take('revision');
  const ancestors = (file: string): string[] => [...file.matchAll(/\//g)].map(({ index }) => file.slice(0, index));
  const folders = new Set(
    tree
      .keys()
      .flatMap(ancestors)
      .filter((folder) => !/(^|\/)\./.test(folder)),
  );
  const rows = [
    ...chosen(folders, fields.list('directories'), '/').map((folder) => pathParameters(folder, prefix)),
    // In the pattern for files, `*` also matches a slash.
    ...chosen(tree.keys(), fields.list('files'), '\0').flatMap((file) =>
      documentsOf(tree.get(file), file, fields).map((document) => [
        ...flattened(document),
        ...pathParameters(posix.dirname(file), prefix, file),
      ]),
    ),
  ];
  if (rows.length === 0 || generation.checkout?.isOf(fields.text('repoURL')) === false)
    fields.refuse("its repository's files were not found: import from a checkout of that, or from the cluster");
  fields.note('it is read once: a folder or file that is added later needs a Bundle of its own');
  return rows.map((entries) => withValues({ values: new Map(entries) }, fields, generation));
};

const matrix: Generator = (fields, generation) => {
  const [first, second, ...others] = fields.list('generators');
  if (!first || !second || others.length > 0) return fields.refuse('a matrix has two generators');
  return rowsOf(first, generation).flatMap((left) =>
    rowsOf(
      second.changed((value) => generation.filler.fillKnown(value, left)),
      generation,
    ).map((right) => {
      if (left.selector && right.selector) fields.refuse('it pairs clusters with clusters: import from the cluster');
      return { ...right, ...left, values: new Map([...right.values, ...left.values]) };
    }),
  );
};

/** What `base` becomes where the clusters of `over` get other values. */
function overlaid(base: Row, over: Row, { filler: { markers }, by }: Generation): Row[] {
  const changed = [...over.values].filter(([key, value]) => base.values.get(key) !== value);
  const { inside, outside } = split(base.selector ?? {}, over.selector ?? {});
  if (changed.length === 0 || inside.length === 0) return [base];
  const withChanges = (entries: readonly [string, string][]): Row => ({
    ...base,
    values: new Map([...base.values, ...entries]),
  });
  if (outside.length === 0) return [withChanges(changed)];
  if (by === 'split') {
    const suffix = [base.suffix ?? [], selectorName(over.selector ?? {})].flat().join('-');
    return [
      ...outside.map((selector) => ({ ...base, selector })),
      ...inside.map((selector) => ({ ...withChanges(changed), selector, suffix })),
    ];
  }
  const either = (key: string, value: string): string =>
    `(${asCondition(over.selector ?? {})} ? ${markers.expressionOf(value)} : ${markers.expressionOf(base.values.get(key) ?? '')})`;
  return [withChanges(changed.map(([key, value]) => [key, markers.for(either(key, value))]))];
}

const merge: Generator = (fields, generation) => {
  const keys = fields.texts('mergeKeys');
  const [bases = [], ...others] = fields.list('generators').map((one) => rowsOf(one, generation));
  const keyOf = ({ values }: Row): string => toJson(keys.map((key) => values.get(key) ?? null));
  const { markers } = generation.filler;
  const mergeOne = (base: Row, over: Row): Row[] => {
    if (keyOf(base) === keyOf(over)) return overlaid(base, over, generation);
    // A list that is matched with a cluster's name or label gives its values to the clusters that have that.
    const [key = '', ...more] = keys;
    const [own, wanted] = [base.values.get(key), over.values.get(key)];
    if (!base.selector || wanted === undefined || (own !== undefined && !own.includes('kubeferryvariable')))
      return [base];
    const expression = own === undefined ? '' : markers.expressionOf(own);
    const label =
      /^cluster\.labels(?:\.(\w+)|\['(.+)'\])$/.exec(expression)?.slice(1).join('') ??
      /^metadata\.labels\.(.+)$/.exec(key)?.[1];
    if (!label || more.length > 0 || over.selector)
      return fields
        .at('mergeKeys')
        .refuse(
          "they can be matched only with the clusters' own data: import from the cluster, or add Argo CD's cluster Secrets with -f",
        );
    const values = new Map(over.values.entries().filter(([name]) => name !== key));
    return overlaid(base, { values, selector: { matchLabels: { [label]: wanted } } }, generation);
  };
  return others.flat().reduce((rows, over) => {
    if (rows.length > MAX_ROWS) fields.refuse(`it gives more than ${MAX_ROWS} Applications`);
    return rows.flatMap((base) => mergeOne(base, over));
  }, bases);
};

const GENERATORS: Readonly<Record<string, Generator>> = { clusters, list, git, matrix, merge };

export function rowsOf(generator: Fields, generation: Generation): Row[] {
  const [name, generate] =
    Object.entries(GENERATORS).find(([key]) => generator.at(key).exists) ??
    generator.refuse(
      `only ${Object.keys(GENERATORS).join(', ')} are read: import from the cluster, which has its Applications`,
    );
  const fields = generator.at(name);
  if (fields.at('template.spec.source').exists || fields.at('template.spec.sources').exists)
    fields.at('template').refuse('import from the cluster, which has its Applications');
  const rows = generate(fields, generation);
  if (rows.length > MAX_ROWS) fields.refuse(`it gives more than ${MAX_ROWS} Applications`);
  const filter = unlessEmpty(generator.map('selector'));
  if (filter && rows.some(({ selector }) => selector))
    generator.at('selector').refuse('move it into the clusters generator, or import from the cluster');
  return filter ? rows.filter(({ values }) => matchesSelector(filter, Object.fromEntries(values))) : rows;
}
