// Version 0.1.0 left a default in place when the manifest no longer led to it, such as a dropped `serviceAccountName`.
// Mending that would restart pods, which an upgrade must not do. So status names the field until a revision or a `sync`.
import { toJson } from '../../base/json.ts';
import type { Entry, Notices } from '../../inventory/inventory.ts';
import { type FieldPath, fieldAt, nameOfPath } from '../../kube/field-paths.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { applyBody } from '../plan/body.ts';
import { staleDefaults } from '../plan/history.ts';
import { previewCreate } from './preflight.ts';

/** Whether a revision or a `sync` has come since the entry's old defaults were found. */
export function endsOldDefaults(entry: Entry | undefined, requestId: string): boolean {
  const found = entry?.notices?.oldDefaults;
  return found !== undefined && found.until !== requestId;
}

/** Whether this write only repairs an object that may have old defaults. */
export function keepsOldDefaults({ requestId }: Pass, { digest }: Rendered, entry: Entry | undefined): boolean {
  return entry?.hasOldDefaults === true && (entry.digest ?? digest) === digest && !endsOldDefaults(entry, requestId);
}

/** The body has the live image if `ignore-fields` names it. The pull policy is still the one that the manifest's image gives. */
function followsIgnoredImage(path: FieldPath, manifest: KubeObject, body: KubeObject): boolean {
  const image = [...path.slice(0, -1), 'f:image'];
  return path.at(-1) === 'f:imagePullPolicy' && fieldAt(manifest, image) !== fieldAt(body, image);
}

/** The defaults of `live` that may be left from an earlier manifest. */
export function suspectDefaults(manifest: Rendered, live: KubeObject, body: KubeObject): FieldPath[] {
  return staleDefaults(live, body).filter((path) => !followsIgnoredImage(path, manifest.object, body));
}

/** If only the object's metadata was read, the object is as it was, and so is the answer. */
export async function findOldDefaults(
  pass: Pass,
  manifest: Rendered,
  entry: Entry,
  live: KubeObject | undefined,
): Promise<Notices['oldDefaults']> {
  if (!entry.hasOldDefaults || entry.state !== 'applied' || !manifest.mapping) return undefined;
  const before = entry.notices?.oldDefaults;
  if (!live) return before;
  const body = applyBody(manifest, { ...pass.key, created: true }, live);
  const suspects = suspectDefaults(manifest, live, body);
  if (suspects.length === 0) return undefined;
  const fresh = await previewCreate(pass.tenantClient, locationOf(manifest.ref, manifest.mapping), body, live);
  const fields = suspects.filter((path) => !fresh || toJson(fieldAt(live, path)) !== toJson(fieldAt(fresh, path)));
  return fields.length > 0 ? { fields: fields.map(nameOfPath), until: before?.until ?? pass.requestId } : undefined;
}
