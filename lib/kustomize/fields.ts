import { isRecord, type JsonObject } from '../base/json.ts';

/**
 * What kustomize does with the text of a field. `resource`: a manifest file or a folder. `plugin`: the settings of a
 * built-in plugin, inline or as a resource. `patch`: a file, or an inline patch. `env`: a file of variables.
 * `data`: a file whose bytes a generator copies. `keyedFile`: the same, as `path` or `key=path`. `file`: any other file.
 */
export type Use = 'resource' | 'plugin' | 'patch' | 'env' | 'data' | 'keyedFile' | 'file';

/** `plain` names no file. A nested table applies to a mapping, or to each mapping of a list. */
type Field = Use | 'plain' | FieldTable;
export interface FieldTable {
  readonly [lowerCaseName: string]: Field;
}

function plain(names: string): FieldTable {
  return Object.fromEntries(names.split(' ').map((name) => [name.toLowerCase(), 'plain']));
}

const HEADER = plain('apiVersion kind metadata');
const PATCH: FieldTable = { ...plain('patch target options'), path: 'file' };
const REPLACEMENT: FieldTable = { ...plain('source sourceValue targets'), path: 'file' };
const GENERATOR: FieldTable = {
  ...plain('name namespace behavior literals options type'),
  files: 'keyedFile',
  envs: 'env',
  env: 'env',
};

export const KUSTOMIZATION: FieldTable = {
  ...HEADER,
  ...plain('namePrefix nameSuffix namespace commonLabels labels commonAnnotations images imageTags replicas vars'),
  ...plain('sortOptions generatorOptions buildMetadata helmGlobals'),
  resources: 'resource',
  bases: 'resource',
  components: 'resource',
  crds: 'file',
  configurations: 'file',
  openapi: { version: 'plain', path: 'file' },
  patches: PATCH,
  patchesjson6902: PATCH,
  patchesstrategicmerge: 'patch',
  replacements: REPLACEMENT,
  configmapgenerator: GENERATOR,
  secretgenerator: GENERATOR,
  generators: 'plugin',
  transformers: 'plugin',
  validators: 'plugin',
};

/** A folder of plugin settings may only list them. A patch there could put a URL in them after they were checked. */
export const PLUGIN_FOLDER: FieldTable = {
  ...HEADER,
  ...plain('namePrefix nameSuffix namespace'),
  resources: 'plugin',
  bases: 'plugin',
};

/** The plugins that are built into kustomize, by kind. `plain` where no setting names a file. */
export const PLUGINS: Readonly<Record<string, FieldTable | 'plain'>> = {
  AnnotationsTransformer: 'plain',
  HashTransformer: 'plain',
  IAMPolicyGenerator: 'plain',
  ImageTagTransformer: 'plain',
  LabelTransformer: 'plain',
  NamespaceTransformer: 'plain',
  PrefixSuffixTransformer: 'plain',
  PrefixTransformer: 'plain',
  ReplicaCountTransformer: 'plain',
  SortOrderTransformer: 'plain',
  SuffixTransformer: 'plain',
  ConfigMapGenerator: { ...HEADER, ...GENERATOR },
  SecretGenerator: { ...HEADER, ...GENERATOR },
  PatchTransformer: { ...HEADER, ...PATCH },
  PatchJson6902Transformer: { ...HEADER, ...PATCH, jsonop: 'plain' },
  PatchStrategicMergeTransformer: { ...HEADER, patches: 'plain', paths: 'patch' },
  ReplacementTransformer: { ...HEADER, replacements: REPLACEMENT },
  ValueAddTransformer: { ...HEADER, ...plain('value targets'), targetfilepath: 'file' },
};

export interface FieldVisitor {
  /** Returns the text that takes the reference's place. */
  reference(text: string, use: Use): string;
  unknown(field: string): void;
}

function mapField(value: unknown, field: Field, visitor: FieldVisitor, path: string): unknown {
  if (field === 'plain') return value;
  if (Array.isArray(value)) return value.map((item) => mapField(item, field, visitor, path));
  if (typeof field !== 'string') return isRecord(value) ? mapReferences(value, field, visitor, `${path}.`) : value;
  if (value === null || value === '') return value;
  return visitor.reference(String(value), field);
}

/** A copy of `settings` with each reference replaced. Names match in any case, as they do for kustomize. */
export function mapReferences(settings: JsonObject, table: FieldTable, visitor: FieldVisitor, path = ''): JsonObject {
  return Object.fromEntries(
    Object.entries(settings).map(([name, value]) => {
      const field = Object.hasOwn(table, name.toLowerCase()) ? table[name.toLowerCase()] : undefined;
      const isEmpty = value === null || (Array.isArray(value) && value.length === 0);
      if (!field && !isEmpty) visitor.unknown(path + name);
      return [name, field ? mapField(value, field, visitor, path + name) : value];
    }),
  );
}
