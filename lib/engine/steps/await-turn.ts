import { isRecord } from '../../base/json.ts';
import { type KubeObject, nameOf } from '../../kube/objects.ts';
import { wholeObject } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { skipsUpdate } from '../plan/decide.ts';

/** Ends a pass before its first write. */
export class AwaitsTurnError extends Error {}

/** Whether `live` has every value of `wanted`. Lists must match item by item, so any doubt counts as a difference. */
function contains(live: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    const items = live ?? [];
    return (
      Array.isArray(items) &&
      items.length === wanted.length &&
      wanted.every((item, index) => contains(items[index], item))
    );
  }
  if (!isRecord(wanted)) return (live ?? null) === wanted || (live === undefined && !wanted);
  const fields = live ?? {};
  return isRecord(fields) && Object.entries(wanted).every(([field, value]) => contains(fields[field], value));
}

/** What applying the manifest would set, other than our own marks. */
function contentOf({ apiVersion, metadata, status, ...content }: KubeObject): object {
  const { stringData, data, ...rest } = content;
  const { labels = {}, annotations = {} } = metadata;
  const own = Object.entries(annotations).filter(([name]) => !name.startsWith('kubeferry.dev/'));
  const encoded = Object.entries(content.kind === 'Secret' && isRecord(stringData) ? stringData : {}).map(
    ([key, text]) => [key, Buffer.from(String(text)).toString('base64')],
  );
  return {
    ...rest,
    data: encoded.length > 0 ? { ...(isRecord(data) && data), ...Object.fromEntries(encoded) } : data,
    metadata: { labels, annotations: Object.fromEntries(own) },
  };
}

/** Whether `live` has all that `wanted` sets. */
export function hasContentOf(live: KubeObject | undefined, wanted: KubeObject): boolean {
  return contains(live, contentOf(wanted));
}

export function changesExisting(pass: Pass, manifest: Rendered): boolean {
  const live = pass.live.get(manifest.key);
  if (live?.state !== 'present' || skipsUpdate(manifest, live) || manifest.policy.takeOver === 'Never') return false;
  return manifest.policy.absent || !hasContentOf(wholeObject(live), manifest.object);
}

/**
 * A first delivery that only creates objects, or adopts them as they are, goes to every open cluster at once. One that
 * would change an existing object can break what runs there, so it throws AwaitsTurnError until `maxUnavailable` has
 * room for the cluster and place clears `awaitsTurn`. So does any pass on a cluster whose inventory has another revision.
 */
export function awaitTurn(pass: Pass, desired: DesiredState, manifests: readonly Rendered[]): void {
  if (!desired.awaitsTurn) return;
  const [held, { digest, history, revision }] = [desired.stored?.inventory?.provenance, desired.provenance];
  if (held && held.digest !== digest && (held.history !== history || held.revision !== revision))
    throw new AwaitsTurnError(`it waits its turn, since it would replace revision ${held.revision}`);
  if (held || desired.hadInventory) return;
  const changed = manifests.find((manifest) => changesExisting(pass, manifest));
  if (changed) throw new AwaitsTurnError(`it waits its turn, since it would change ${nameOf(changed.ref)}`);
}
