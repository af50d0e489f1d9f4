import type { Entry } from '../../inventory/inventory.ts';
import { digestAt, disputedPointers } from '../../inventory/shared-fields.ts';
import { staleGroupError } from '../../kube/discovery.ts';
import type { Metadata } from '../../kube/objects.ts';
import { type ObjectRequest, observe } from '../../kube/observe.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';

/** An object at its entry's resourceVersion is as the entry says, so its metadata is enough. */
function needsWhole(pass: Pass, manifest: Rendered | undefined, entry: Entry | undefined, metadata: Metadata): boolean {
  if (!manifest) return entry?.state !== 'left';
  const settled = manifest.policy.update === 'CreateOnly' ? 'present' : 'applied';
  if (entry?.state !== settled || entry.version !== metadata.resourceVersion) return true;
  if (settled === 'present' || entry.digest === manifest.digest) return false;
  const disputed = disputedPointers(manifest.object, { metadata });
  const isDisputed = disputed.some((pointer) => entry.shared?.[pointer] !== digestAt(manifest.object, pointer));
  return pass.dryRun || isDisputed || manifest.policy.ignoreFields.length > 0;
}

/** What is to be read besides the manifests' own objects. */
export interface Others {
  readonly entries?: Iterable<readonly [string, Entry]>;
  readonly sought?: readonly ObjectRequest[];
}

/** Reads into `pass.live` the objects that are not there yet. */
export async function readLive(
  pass: Pass,
  manifests: readonly Rendered[],
  others: Others,
  readsAllWhole: boolean,
): Promise<void> {
  const wanted = new Map(manifests.map((manifest) => [manifest.key, manifest]));
  const sought = new Map(others.sought?.map((one) => [one.key, one]));
  const seek = (key: string, ref: Rendered['ref']): void => {
    const served = pass.kinds.mapper.inAnyVersion(ref);
    if (served) sought.set(key, { key, at: locationOf(ref, served) });
    else if (pass.kinds.mapper.isStale(ref.apiVersion))
      pass.live.set(key, { state: 'unreadable', cause: staleGroupError(ref.apiVersion) });
  };
  for (const [key, entry] of others.entries ?? []) if (!wanted.has(key)) seek(key, entry);
  for (const { key, ref, isNameless } of manifests) if (!isNameless) seek(key, ref);
  const isWhole = (key: string, metadata: Metadata): boolean =>
    readsAllWhole ||
    pass.keepsWhole.has(key) ||
    needsWhole(pass, wanted.get(key), pass.ledger.entries.get(key), metadata);
  const unseen = [...sought.values()].filter(({ key }) => !pass.live.has(key));
  for (const [key, live] of await observe(pass.tenantClient, unseen, isWhole)) pass.live.set(key, live);
}
