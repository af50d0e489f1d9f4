import { isRecord, type JsonObject } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { type PulledFiles, requireWhole } from '../origins/pulled.ts';
import { normalPath } from '../origins/scope.ts';
import type { Values } from '../revisions/tree-sources.ts';

/** Merges as Helm merges its `--values` files: maps by key, and anything else, a null too, replaces what was there. */
export function mergeValues(base: JsonObject, over: JsonObject): JsonObject {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(over)) {
    const before = merged.get(key);
    merged.set(key, isRecord(before) && isRecord(value) ? mergeValues(before, value) : value);
  }
  return Object.fromEntries(merged);
}

/** Reads a values file, which may have several documents. Throws SourceError. */
export function parseValues(bytes: Uint8Array, origin: string): JsonObject {
  const documents = parseYaml(bytes, origin);
  if (!documents.every(isRecord)) throw new SourceError(`${origin}: values must be a map`);
  return documents.reduce(mergeValues, {});
}

/** The values in a pulled file. `template` is its path as the spec has it. Undefined if it is optional and absent. */
export function valuesAt(files: PulledFiles, template: string, path: string, optional = false): Values | undefined {
  const file = normalPath(path);
  requireWhole(files, template, path, (tree) => new Map(tree.entries().filter(([name]) => name === file)));
  const bytes = files.tree.get(file);
  if (bytes)
    return {
      values: parseValues(bytes, file),
      secrets: Object.hasOwn(files.secrets, file) ? files.secrets[file] : undefined,
    };
  const isFolder = files.tree.keys().some((name) => file === '' || name.startsWith(`${file}/`));
  if (isFolder) throw new SourceError(`valuesFrom: the path ${JSON.stringify(path)} is a folder; name a file`);
  if (!optional) throw new SourceError(`valuesFrom: the file ${JSON.stringify(path)} does not exist`);
  return undefined;
}
