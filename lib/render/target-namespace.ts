import { PRUNE_ANNOTATION, UPDATE_ANNOTATION } from '../api/names.ts';
import { digest, toJson } from '../base/json.ts';
import { groupKind } from '../kube/objects.ts';
import type { Manifest } from '../manifests/manifest.ts';
import type { Snapshot } from '../revisions/snapshot.ts';

/** For `targets.createNamespace`: a Namespace that is created if it is missing, and never changed or pruned. */
export function targetNamespaceManifests({ settings, manifests }: Snapshot): Manifest[] {
  const { createNamespace, namespace: name } = settings;
  const isIt = ({ object }: Manifest): boolean => groupKind(object) === 'Namespace' && object.metadata.name === name;
  if (!createNamespace || name === undefined || manifests.some(isIt)) return [];
  const annotations = { [UPDATE_ANNOTATION]: 'CreateOnly', [PRUNE_ANNOTATION]: 'None' };
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } };
  const json = toJson(object);
  return [{ object, json, digest: digest(json) }];
}
