import { isRecord } from '../base/json.ts';
import { valueAt } from '../base/pointers.ts';
import { groupKind, type KubeObject, type TypeMeta } from './objects.ts';

export function isCrdKind(type: TypeMeta): boolean {
  return groupKind(type) === 'CustomResourceDefinition.apiextensions.k8s.io';
}

function listAt(crd: KubeObject, pointer: string): unknown[] {
  const list = valueAt(crd, pointer);
  return Array.isArray(list) ? list : [];
}

/** The versions that `other` stores or has stored, and that `crd` lacks. The API server refuses to drop them. */
export function droppedStoredVersions(crd: KubeObject, other: KubeObject): string[] {
  const versionsOf = (one: KubeObject): Record<string, unknown>[] => listAt(one, '/spec/versions').filter(isRecord);
  const storing = versionsOf(other).flatMap(({ name, storage }) => (storage === true ? [name] : []));
  const stored = new Set([...listAt(other, '/status/storedVersions'), ...storing]);
  return [...stored.difference(new Set(versionsOf(crd).map(({ name }) => name)))].map(String);
}
